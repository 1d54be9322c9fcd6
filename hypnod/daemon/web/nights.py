"""The API of the stored nights: their list, stages, files and marks."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Final, TypeVar

from aiohttp import web
from pydantic import AwareDatetime, TypeAdapter, ValidationError

from hypnod.daemon.corrections import correct_ended
from hypnod.daemon.web.accounts import NightLists, account_of
from hypnod.daemon.web.ward import Ward
from hypnod.errors import HypnodError
from hypnod.reports import downloads
from hypnod.store.nights import Mark, Store, StoredNight, open_store
from hypnod.web.access import Access
from hypnod.web.replies import (
    REPORT_POLICY,
    refuse,
    refuse_change,
    respond,
    respond_with_each,
    zone_of,
)

MAX_WAITING: Final = 16
COMPARED_NIGHTS: Final = 30
_MARKS: Final = TypeAdapter(dict[Mark, AwareDatetime | None])
_Read = TypeVar("_Read")

CorrectOpen = Callable[[str, str, Mapping[Mark, datetime | None]], Awaitable[None]]
"""Takes a bed, its open night and marks. Returns once they are stored, or raises `HypnodError`."""

# Each thread keeps the memory that it has once used, so all files are made on one.
_thread: Final = ThreadPoolExecutor(1, "files")
log = logging.getLogger(__name__)


class NightRoutes:
    def __init__(
        self, ward: Ward, state_dir: Path, access: Access, correct_open: CorrectOpen
    ) -> None:
        self._ward = ward
        self._state_dir = state_dir
        self._access = access
        self._correct_open = correct_open
        self._lists = NightLists()
        self._making = asyncio.Lock()
        self._waiting = 0

    def routes(self) -> list[web.RouteDef]:
        names = "|".join(map(re.escape, downloads.MEDIA_TYPES))
        return [
            web.get("/api/beds/{bed}/nights", self._list),
            web.get("/api/beds/{bed}/nights.html", self._comparison),
            web.get(f"/api/nights/{{id:.+}}/{{file:{names}}}", self._file),
            web.get("/api/nights/{id:.+}/account", self._account),
            web.post("/api/nights/{id:.+}/marks", self._marks),
            web.get("/api/nights/{id:.+}", self._stages),
        ]

    @property
    def busy(self) -> bool:
        return self._waiting > 0

    async def _list(self, request: web.Request) -> web.Response:
        if (bed := request.match_info["bed"]) not in self._ward.beds:
            return refuse(404, "no such bed")
        return await self._from_store(lambda store: respond(self._lists.of(store, bed)))

    async def _stages(self, request: web.Request) -> web.Response:
        night, first = request.match_info["id"], request.query.get("from", "0")
        if not (first.isdecimal() and len(first) < 10):
            return refuse(400, "from takes an epoch number")

        def read(store: Store) -> web.Response:
            if store.find(night) is None:
                return refuse(404, "no such night")
            return respond_with_each(store.stages_from(night, int(first)))

        return await self._from_store(read)

    async def _account(self, request: web.Request) -> web.Response:
        night = request.match_info["id"]
        return await self._make(lambda: respond(account_of(self._state_dir, night)), night)

    async def _file(self, request: web.Request) -> web.Response:
        night, name = request.match_info["id"], request.match_info["file"]

        def make() -> web.Response:
            return _sent(downloads.render(self._state_dir, night, name, zone_of(request)), request)

        return await self._make(make, night)

    async def _comparison(self, request: web.Request) -> web.Response:
        if (bed := request.match_info["bed"]) not in self._ward.beds:
            return refuse(404, "no such bed")

        def make() -> web.Response:
            page = downloads.render_trend(self._state_dir, bed, COMPARED_NIGHTS, zone_of(request))
            return _sent(page, request)

        return await self._make(make)

    async def _marks(self, request: web.Request) -> web.Response:
        if refusal := refuse_change(request, self._access):
            return refusal
        try:
            marks = _MARKS.validate_json(await request.read())
        except ValidationError:
            return refuse(400, "lights_off and lights_on take a time with its zone, or null")
        night = await self._find(request.match_info["id"])
        if not isinstance(night, StoredNight):
            return night
        try:
            if night.end:
                await asyncio.to_thread(correct_ended, self._state_dir, night.id, marks)
            else:
                await self._correct_open(night.bed, night.id, marks)
        except HypnodError as error:
            return refuse(409, str(error))
        origin = self._access.origin_of(request)
        log.info("night %s: %s corrected from %s", night.id, " and ".join(marks), origin)
        return respond({"done": True})

    async def _make(
        self, make: Callable[[], web.Response], night: str | None = None
    ) -> web.Response:
        """One at a time, so that the page never takes more than one core from staging."""
        if self._waiting >= MAX_WAITING:
            return refuse(503, f"{MAX_WAITING} files are being made: try again shortly")
        self._waiting += 1
        try:
            if night is not None and not isinstance(found := await self._find(night), StoredNight):
                return found
            async with self._making:
                return await asyncio.wrap_future(_thread.submit(make))
        except HypnodError as error:
            return refuse(409, str(error))
        finally:
            self._waiting -= 1

    async def _find(self, night: str) -> StoredNight | web.Response:
        return await self._from_store(
            lambda store: store.find(night) or refuse(404, "no such night")
        )

    async def _from_store(self, read: Callable[[Store], _Read]) -> _Read | web.Response:
        def opened() -> _Read:
            with open_store(self._state_dir) as store:
                return read(store)

        try:
            return await asyncio.to_thread(opened)
        except HypnodError:
            return refuse(503, "the store cannot be read")


def _sent(download: downloads.Download, request: web.Request) -> web.Response:
    is_shown = download.media_type == "text/html" and "download" not in request.query
    how = "inline" if is_shown else "attachment"
    headers = {
        "Content-Disposition": f'{how}; filename="{download.filename}"',
        "Content-Security-Policy": REPORT_POLICY,
    }
    return web.Response(body=download.content, content_type=download.media_type, headers=headers)
