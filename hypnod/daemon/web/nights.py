"""The API of the stored nights."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import Final

from aiohttp import web

from hypnod.daemon.web import downloads
from hypnod.daemon.web.ward import Ward
from hypnod.errors import HypnodError
from hypnod.store.nights import Store, open_store
from hypnod.web.replies import refuse, respond

MAX_WAITING: Final = 16
_LISTED: Final = ("id", "bed", "start", "end", "lights_off", "lights_on", "simulated", "epochs")
_REPORT_POLICY: Final = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)


class Nights:
    def __init__(self, ward: Ward, state_dir: Path) -> None:
        self._ward = ward
        self._state_dir = state_dir
        self._making = asyncio.Lock()
        self._waiting = 0

    def routes(self) -> list[web.RouteDef]:
        names = "|".join(map(re.escape, downloads.MEDIA_TYPES))
        return [
            web.get("/api/beds/{bed}/nights", self._list),
            web.get(f"/api/nights/{{id:.+}}/{{file:{names}}}", self._file),
            web.get("/api/nights/{id:.+}", self._stages),
        ]

    @property
    def busy(self) -> bool:
        return self._waiting > 0

    async def _list(self, request: web.Request) -> web.Response:
        bed = request.match_info["bed"]
        if bed not in self._ward.beds:
            return refuse(404, "no such bed")

        def read(store: Store) -> web.Response:
            nights = store.nights(bed)
            return respond(
                [
                    {key: getattr(night, key) for key in _LISTED}
                    | {"stub": bool(night.end and not night.epochs)}
                    for night in nights
                ]
            )

        return await self._from_store(read)

    async def _stages(self, request: web.Request) -> web.Response:
        night, first = request.match_info["id"], request.query.get("from", "0")
        if not (first.isdecimal() and len(first) < 10):
            return refuse(400, "from takes an epoch number")

        def read(store: Store) -> web.Response:
            if store.find(night) is None:
                return refuse(404, "no such night")
            return respond([m for m in store.stages(night) if m.epoch >= int(first)])

        return await self._from_store(read)

    async def _file(self, request: web.Request) -> web.Response:
        night, name = request.match_info["id"], request.match_info["file"]
        if self._waiting >= MAX_WAITING:
            return refuse(503, f"{MAX_WAITING} files are being made: try again shortly")
        self._waiting += 1
        try:
            found = await self._from_store(
                lambda store: respond(None) if store.find(night) else refuse(404, "no such night")
            )
            if found.status != 200:
                return found
            async with self._making:
                zone = request.query.get("zone", "")
                body = await downloads.make(self._state_dir, night, name, zone)
        except HypnodError as error:
            return refuse(409, f"{name} cannot be made: {error}")
        finally:
            self._waiting -= 1
        media_type = downloads.MEDIA_TYPES[name]
        shown = media_type == "text/html" and "download" not in request.query
        saved_as = re.sub(r"[^\w.-]", "", f"{night}/{name}".replace("/", "_"), flags=re.ASCII)
        headers = {
            "Content-Disposition": f'{"inline" if shown else "attachment"}; filename="{saved_as}"',
            "Content-Security-Policy": _REPORT_POLICY,
        }
        return web.Response(body=body, content_type=media_type, headers=headers)

    async def _from_store(self, read: Callable[[Store], web.Response]) -> web.Response:
        def opened() -> web.Response:
            with open_store(self._state_dir) as store:
                return read(store)

        try:
            return await asyncio.to_thread(opened)
        except HypnodError:
            return refuse(503, "the store cannot be read")
