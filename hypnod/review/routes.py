"""The review screen under `/review/`, for the daemon's server or for a server of its own."""

import asyncio
from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Final
from urllib.parse import quote

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from hypnod.errors import HypnodError
from hypnod.web.access import Access
from hypnod.web.replies import refuse, refuse_change, respond, zone_of

if TYPE_CHECKING:
    from hypnod.review.screen import Screen

STATIC: Final = Path(__file__).with_name("static")
MAX_OPEN: Final = 4
"""The most nights that are held in memory. An evicted one is reopened when it is asked for."""


class ReviewRoutes:
    """`open_screen` takes the night and the viewer's zone. It may block or raise `HypnodError`."""

    def __init__(
        self, access: Access, open_screen: Callable[[str, tzinfo | None], "Screen"]
    ) -> None:
        self._access = access
        self._open_screen = open_screen
        self._open: dict[str, Screen] = {}
        self._opening = asyncio.Lock()

    def add_to(self, app: web.Application) -> None:
        app.add_routes(
            [
                web.get("/review/", _index),
                web.static("/review/static", STATIC),
                web.get("/review/api/{what:night|answers|spectrogram|page}", self._read),
                web.post("/review/api/answers", self._answer),
            ]
        )

    async def _read(self, request: web.Request) -> web.Response:
        what = request.match_info["what"]

        def read(screen: "Screen") -> web.Response:
            from hypnod.review.screen import PageRequest

            if what == "page":
                return web.Response(body=screen.page(PageRequest.model_validate({**request.query})))
            if what == "spectrogram":
                return web.Response(body=screen.spectrogram())
            return respond(screen.night() if what == "night" else screen.answers())

        # Loading the screen reads the night anew, since it may have grown or been revised.
        return await self._with_screen(request, read, anew=what == "night")

    async def _answer(self, request: web.Request) -> web.Response:
        if refusal := refuse_change(request, self._access):
            return refusal
        body = await request.read()

        def answer(screen: "Screen") -> web.Response:
            from hypnod.review.screen import AnswerRequest

            return respond(screen.answer(TypeAdapter(AnswerRequest).validate_json(body)))

        return await self._with_screen(request, answer)

    async def _with_screen(
        self, request: web.Request, use: Callable[["Screen"], web.Response], *, anew: bool = False
    ) -> web.Response:
        try:
            screen = await self._screen(request, anew)
            return await asyncio.to_thread(use, screen)
        except ValidationError as error:
            fault = error.errors()[0]
            return refuse(400, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
        except HypnodError as error:
            return refuse(409, str(error))

    async def _screen(self, request: web.Request, anew: bool) -> "Screen":
        night = request.query.get("night", "")
        if not anew and night in self._open:
            return self._open[night]
        async with self._opening:
            screen = await asyncio.to_thread(self._open_screen, night, zone_of(request))
        others = [(name, each) for name, each in self._open.items() if name != night]
        self._open = dict([*others, (night, screen)][-MAX_OPEN:])
        return screen


def stored_screen(state_dir: Path, night_id: str, zone: tzinfo | None) -> "Screen":
    """The screen of a stored night.

    Its imports are lazy, so that the daemon loads the code of reports only once a night is
    reviewed.
    """
    from hypnod.reports.stored import of_store
    from hypnod.review.keeping import keeper_of
    from hypnod.review.screen import Screen
    from hypnod.review.session import Review

    night = of_store(state_dir, night_id, zone=zone)
    report = f"../api/nights/{quote(night.name)}/report.html"
    return Screen(Review(night, keeper_of(night)), report)


async def _index(_: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html")
