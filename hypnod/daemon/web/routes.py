"""The page's files, the API of the present, and the stream that keeps the page current."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Final, get_args

from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from hypnod.daemon import words
from hypnod.daemon.web import state
from hypnod.daemon.web.nights import CorrectOpen, NightRoutes
from hypnod.daemon.web.traces import Filters
from hypnod.daemon.web.ward import Ward
from hypnod.messages import NightAction, NightReply
from hypnod.sensors.kinds import KINDS, VIEWS
from hypnod.terms import GROUPS
from hypnod.web.access import Access
from hypnod.web.replies import add_headers, encode, refuse, refuse_change, respond

STATIC: Final = Path(__file__).with_name("static")
FRAME_S: Final = 0.5
REDESCRIBE_S_A_BED: Final = 0.004
"""Seconds per bed between rebuilds of the ward's description, which all viewers share."""
MAX_STREAMS: Final = 100
COMMAND_S: Final = 10
LEAVE_S: Final = 10

Command = Callable[[str, NightAction, str], Awaitable[NightReply]]
"""Takes a bed, an action, and where it came from."""


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: NightAction
    night: str | None = None
    """The open night as the sender knows it."""


class Page:
    def __init__(
        self,
        ward: Ward,
        state_dir: Path,
        access: Access,
        command: Command,
        correct_open: CorrectOpen,
    ) -> None:
        self._ward = ward
        self._access = access
        self._command = command
        self._nights = NightRoutes(ward, state_dir, access, correct_open)
        self._closing = False
        self._leaving_for: str | None = None
        self._streams = 0
        self._described: dict[str, dict[str, Any]] = {}
        self._described_at = 0.0

    def add_to(self, app: web.Application) -> None:
        app.add_routes(
            [
                web.get("/", _index),
                web.static("/static", STATIC),
                web.get("/api/beds", self._beds),
                web.get("/api/beds/{bed}", self._bed),
                web.get("/api/beds/{bed}/signals", self._signals),
                web.post("/api/beds/{bed}/night", self._night_command),
                web.get("/api/stream", self._stream, allow_head=False),
                *self._nights.routes(),
            ]
        )
        app.on_response_prepare.append(add_headers)
        app.on_shutdown.append(self._close)

    async def leave(self) -> None:
        """Where the ward ends on a report, send the viewers there and wait until they have it."""
        nights = [bed.latest.night for bed in self._ward.beds.values() if bed.latest]
        if not (self._ward.ends_on_report and nights and self._streams):
            return
        self._leaving_for = nights[0]
        give_up_s = time.monotonic() + LEAVE_S
        while True:
            await asyncio.sleep(FRAME_S)
            if not self._nights.busy and (not self._streams or time.monotonic() > give_up_s):
                return

    async def _beds(self, _: web.Request) -> web.Response:
        self._describe()
        return respond(self._changes(seen={}))

    async def _bed(self, request: web.Request) -> web.Response:
        if (name := request.match_info["bed"]) not in self._ward.beds:
            return refuse(404, "no such bed")
        self._ward.traces(name).watch(self._ward.clock())
        return respond(state.describe(self._ward, name))

    async def _signals(self, request: web.Request) -> web.Response:
        if (name := request.match_info["bed"]) not in self._ward.beds:
            return refuse(404, "no such bed")
        return respond(state.signals(self._ward, name, _filters(request)))

    async def _night_command(self, request: web.Request) -> web.Response:
        if refusal := refuse_change(request, self._access):
            return refusal
        try:
            asked = _Request.model_validate_json(await request.read())
        except ValidationError:
            return refuse(400, 'send {"action": "new", "end", "lights-off" or "lights-on"}')
        name = request.match_info["bed"]
        if (bed := self._ward.beds.get(name)) is None:
            return refuse(404, "no such bed")
        if "night" in asked.model_fields_set and asked.night != bed.status.night:
            return refuse(409, "the bed's night has changed meanwhile, so nothing was done")
        origin = self._access.origin_of(request)
        try:
            reply = await asyncio.wait_for(self._command(name, asked.action, origin), COMMAND_S)
        except TimeoutError:
            return refuse(504, "the command is taken, but is not stored yet")
        self._described_at = 0
        return respond(reply)

    async def _stream(self, request: web.Request) -> web.StreamResponse:
        """Server-sent events. A frame comes even with no news, so the page can detect a stall.

        Nothing is queued for a viewer: a slow one just gets fewer, larger frames.
        """
        if self._streams >= MAX_STREAMS:
            return refuse(503, f"more than {MAX_STREAMS} viewers")
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        watched, filters = request.query.get("bed", ""), _filters(request)
        seen: dict[str, dict[str, Any]] = {}
        names = None
        self._streams += 1
        try:
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                while not self._closing and self._access.admits(request):
                    frame = self._frame(seen, watched, filters)
                    if names is None:
                        frame["terms"] = self._terms()
                    if names != list(self._described):
                        names = frame["names"] = list(self._described)
                    frame["may_command"] = self._access.may_command(request)
                    await response.write(b"data: " + encode(frame) + b"\n\n")
                    await asyncio.sleep(FRAME_S)
        finally:
            self._streams -= 1
        return response

    async def _close(self, _: web.Application) -> None:
        self._closing = True

    def _frame(
        self, seen: dict[str, dict[str, Any]], watched: str, filters: Filters
    ) -> dict[str, Any]:
        ward = self._ward
        extra = {"signals": state.signals(ward, watched, filters)} if watched in ward.beds else {}
        keep_s = max(FRAME_S / 2, REDESCRIBE_S_A_BED * len(self._described))
        if time.monotonic() - self._described_at > keep_s:
            self._describe()
        return self._changes(seen) | extra | {"report": self._leaving_for}

    def _describe(self) -> None:
        """A description that has not changed stays the same object."""
        ward, before = self._ward, self._described
        fresh = {name: state.describe(ward, name) for name in ward.beds}
        self._described = {
            n: before[n] if before.get(n) == new else new for n, new in fresh.items()
        }
        self._described_at = time.monotonic()

    def _changes(self, seen: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """A frame with the beds that differ from `seen`. Updates `seen`."""
        changed = {n: bed for n, bed in self._described.items() if seen.get(n) is not bed}
        seen.update(changed)
        return {
            "now": self._ward.clock(),
            "needs": [state.describe_alert(alert) for alert in self._ward.own_alerts()],
            "census": state.census(bed["state"] for bed in self._described.values()),
            "beds": list(changed.values()),
        }

    def _terms(self) -> dict[str, Any]:
        return {
            "labels": {k: {"words": v, "stages": GROUPS[k]} for k, v in words.LABELS.items()},
            "kinds": {kind.name: kind.title for kind in KINDS.values()},
            "main_view": VIEWS[0],
            "ends_on_report": self._ward.ends_on_report,
        }


def _filters(request: web.Request) -> Filters:
    choices: dict[str, Filters] = {name: name for name in get_args(Filters)}
    if (asked := request.query.get("filters", "none")) not in choices:
        raise web.HTTPBadRequest(text=f"filters takes {', '.join(choices)}\n")
    return choices[asked]


async def _index(_: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html")
