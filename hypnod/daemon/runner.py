"""The thin asynchronous shell around the step: when to take one, and when to acknowledge."""

import asyncio
import logging
import math
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Final

from hypnod.daemon import clock
from hypnod.daemon.bed_commands import correct_marks
from hypnod.daemon.inbox import Inbox, MessageBatch
from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.loop import StagingLoop
from hypnod.daemon.memory import release_free_memory
from hypnod.daemon.mqtt.session import LARGE_WINDOW
from hypnod.daemon.stager import BATCH
from hypnod.daemon.systemd import Watchdog
from hypnod.daemon.worker import Worker
from hypnod.messages import NightAction, NightCommand, NightReply, Published
from hypnod.store.nights import Mark

IDLE_S: Final = 0.25
REST_S: Final = (0.01, 0.1)
"""The pause between steps: by default, and once the broker has shown a large window."""
LONGEST_REST_S: Final = 0.7
BUSY_MESSAGES: Final = 50
"""A pause in which this many messages arrive is repeated, for up to `LONGEST_REST_S` in all."""
ENOUGH_MESSAGES: Final = 1200
"""A batch of more messages saves little, and delays the results."""
HELD_UP_S: Final = 1.5
SMALLEST_WINDOW: Final = 10
"""With this many messages unacknowledged, a quiet broker may have filled its window."""
MAX_WITHHELD: Final = 30_000
WITHHOLD_S: Final = (2.0, 60.0)
"""While the log fails, acknowledgements are withheld until the sender has been quiet this long:
with a small window, and with a large one."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Receipt:
    """Done when the messages that arrived before `taken_s` may be acknowledged."""

    stored: asyncio.Future[None]
    messages: int = 0
    taken_s: float = math.inf


class Runner:
    def __init__(self, staging: StagingLoop, inbox: Inbox, worker: Worker) -> None:
        self._staging, self._inbox, self._worker = staging, inbox, worker
        self.watchdog = Watchdog()
        self.unlogged = 0
        """Messages that were acknowledged although the log could not take them."""
        self._receipt = _Receipt(asyncio.Future())
        self._withheld: deque[_Receipt] = deque()
        self._must_sync = self._has_given_up = False
        self._asked_s = 0.0
        self._rest_s, self._withhold_s = REST_S[0], WITHHOLD_S[1]
        self._filled, self._urgent, self._stepped = (asyncio.Event() for _ in range(3))
        self._replies: dict[str | None, asyncio.Future[NightReply]] = {}
        metrics = staging.site.metrics
        inbox.on_message = self.wake
        inbox.on_unknown_bed = self._refuse_unknown_bed
        inbox.on_excess = lambda bed: metrics.reject(bed, "rate")
        staging.on_message = self._show

    def wake(self, is_urgent: bool = True) -> None:
        self._filled.set()
        if is_urgent:
            self._urgent.set()

    def stored(self, *, urgent: bool = False) -> asyncio.Future[None]:
        """Done when a message that has just come may be acknowledged. Do not cancel it.

        It is `urgent` if its sender has only a few in flight.
        """
        self._receipt.messages += 1
        if urgent:
            self._must_sync, self._withhold_s = True, WITHHOLD_S[0]
            self.wake()
        return self._receipt.stored

    async def command(self, bed: str, action: NightAction, origin: str) -> NightReply:
        """Run a command from the page and wait until it is stored. Cancelling does not undo it."""
        request = uuid.uuid4().hex
        reply = self._replies[request] = asyncio.Future[NightReply]()
        payload = NightCommand(action=action, request=request).model_dump_json()
        self._inbox.command(bed, payload.encode(), origin)
        try:
            return await reply
        finally:
            del self._replies[request]

    async def correct_open(
        self, bed: str, night: str, marks: Mapping[Mark, datetime | None]
    ) -> None:
        """Correct an open night's marks from the page, and wait until they are stored."""

        def correct() -> None:
            correct_marks(self._staging.beds.get(bed), night, marks)
            self._staging.commit()

        await self._worker.call(correct)

    async def next_step(self) -> None:
        """Wait until a step has ended."""
        self.wake(is_urgent=False)
        await self._stepped.wait()

    async def run(self, caught_up: Callable[[], Awaitable[None]]) -> None:
        """`caught_up` returns once all that the broker has sent has been heard."""
        staging, began_s, commits = self._staging, time.monotonic(), -1
        had_backlog = False
        while True:
            had_backlog = had_backlog or staging.waiting_epochs >= BATCH
            if had_backlog and not staging.waiting_epochs:
                had_backlog = False
                release_free_memory()
            if not staging.has_more:
                await self._rest(began_s)
            if time.monotonic() - began_s > HELD_UP_S:
                # Read pending messages first, or a stall of ours would make beds look silent.
                await caught_up()
            batch = self._take()
            now = clock.now()
            began_s = now.now_s
            await self._worker.call(staging.step, now, batch)
            self._acknowledge(batch)
            if commits != staging.commits:
                commits = staging.commits
                self._worker.news.set()
            self.watchdog.feed()
            self._stepped.set()
            self._stepped.clear()

    async def _rest(self, began_s: float) -> None:
        may_be_awaited = (
            self._unacknowledged() >= SMALLEST_WINDOW and not self._staging.site.writer.failure
        )
        idle_s = self._rest_s if self._staging.waiting_epochs or may_be_awaited else IDLE_S
        await _wait(self._filled, min(idle_s, self.watchdog.round_s))
        # Messages and epochs are cheaper to handle in batches, so a large ward takes fewer steps.
        # A broker whose window is full stops sending, which also ends the pause.
        until_s, counted = began_s + self._rest_s, 0
        while True:
            await _wait(self._urgent, until_s - time.monotonic())
            arrived, counted = self._receipt.messages - counted, self._receipt.messages
            until_s = min(time.monotonic() + self._rest_s, began_s + LONGEST_REST_S)
            is_gathering = arrived >= BUSY_MESSAGES and counted < ENOUGH_MESSAGES
            if not is_gathering or self._urgent.is_set() or until_s <= time.monotonic():
                return

    def _take(self) -> MessageBatch:
        self._filled.clear()
        self._urgent.clear()
        batch, receipt, now_s = self._inbox.take(), self._receipt, time.monotonic()
        if receipt.messages:
            receipt.taken_s = self._asked_s = now_s
            self._withheld.append(receipt)
            self._receipt = _Receipt(asyncio.Future())
        waiting = self._unacknowledged()
        if waiting >= LARGE_WINDOW:
            self._rest_s = REST_S[1]
        batch.must_sync = self._must_sync or (waiting >= SMALLEST_WINDOW and not receipt.messages)
        self._must_sync = self._must_sync and bool(batch.unfinished)
        return batch

    def _acknowledge(self, batch: MessageBatch) -> None:
        """While the log fails, withhold acknowledgements so that senders keep their messages."""
        writer, withheld = self._staging.site.writer, self._withheld
        is_quiet = time.monotonic() - self._asked_s > self._withhold_s
        is_stuck = bool(withheld) and (is_quiet or self._unacknowledged() >= MAX_WITHHELD)
        self._has_given_up = writer.is_log_failing and (self._has_given_up or is_stuck)
        if writer.log.unsynced_bytes and not self._has_given_up:
            return
        ingested_s = min(batch.unfinished.values(), default=math.inf)
        while withheld and withheld[0].taken_s < ingested_s:
            receipt = withheld.popleft()
            self.unlogged += receipt.messages if self._has_given_up else 0
            receipt.stored.set_result(None)

    def _unacknowledged(self) -> int:
        return sum(receipt.messages for receipt in self._withheld)

    def _show(self, message: Published) -> None:
        self._staging.site.ward.show(message)
        if isinstance(message, NightReply):
            reply = self._replies.get(message.request)
            if reply and not reply.done():
                reply.set_result(message)

    def _refuse_unknown_bed(self, name: str) -> None:
        self._staging.site.ward.stranger(name)
        self._staging.site.metrics.reject(None, "unknown_bed")
        # The name is not logged, since it may be a patient's.
        text = "refused a message (unknown_bed): its topic names no bed of this daemon"
        warn_rarely(log, "unknown_bed", text)


async def _wait(event: asyncio.Event, timeout_s: float) -> None:
    if timeout_s > 0 and not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await event.wait()
