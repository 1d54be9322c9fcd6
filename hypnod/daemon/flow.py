"""The path of an epoch through the daemon, in numbered steps. The event loop only moves data."""

import asyncio
import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Final

from hypnod.daemon import clock, staging
from hypnod.daemon.bed import Bed
from hypnod.daemon.inbox import Entry, Inbox
from hypnod.daemon.inboxes import Inboxes
from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.marks import corrected
from hypnod.daemon.metrics import Metrics
from hypnod.daemon.shared import Shared
from hypnod.daemon.systemd import Watchdog
from hypnod.daemon.work import NightWork
from hypnod.daemon.writer import Writer
from hypnod.errors import HypnodError
from hypnod.messages import NightAction, NightCommand, NightReply
from hypnod.sources.payloads import Refused
from hypnod.store.changes import Change
from hypnod.store.nights import Mark

TURN_ENTRIES: Final = 32
TURN_S: Final = 0.005
REST_S: Final = 0.01
"""A pause between rounds, since messages are cheaper to handle in batches."""
_COMMAND_BYTES: Final = 1024

log = logging.getLogger(__name__)


class Flow:
    def __init__(self, shared: Shared, writer: Writer, metrics: Metrics, memory_bytes: float):
        self.shared, self.writer, self.metrics = shared, writer, metrics
        self.beds: dict[str, Bed] = {}
        self.inboxes = Inboxes(writer, memory_bytes)
        self.watchdog = Watchdog()
        self.in_batch: Sequence[str] = ()
        self._progress = asyncio.Event()
        self._replies: dict[str | None, asyncio.Future[NightReply]] = {}
        self._prefix = len(shared.topics.prefix) + 1

    def receive(
        self, topic: str, payload: bytes, retained: bool, redelivered: bool, packet_id: int
    ) -> None:
        # 1. A message joins its bed's inbox, unless the bed is over a limit.
        name, _, rest = topic[self._prefix :].partition("/")
        level, _, sensor = rest.partition("/")
        inbox = self.inboxes.by_bed.get(name)
        if inbox is None:
            self.shared.ward.stranger(name)
            # The name is not logged, since it may be a patient's.
            self._refuse(None, "", "unknown_bed", "its topic names no bed of this daemon")
        elif retained:
            self._refuse(name, sensor, "retained", "it was retained, so it is of some earlier time")
        elif level == "night":
            command = payload[:_COMMAND_BYTES]
            self.put(inbox, Entry("command", "", command, *clock.now(), redelivered, packet_id))
        elif len(payload) > inbox.limits.payload_mb * 1e6:
            why = f"{len(payload)} bytes; limits.payload_mb is {inbox.limits.payload_mb:g}"
            self._refuse(name, sensor, "oversized", why)
        else:
            self.put(inbox, Entry("signal", sensor, payload, *clock.now(), redelivered, packet_id))

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "staging") as thread:
            async with asyncio.TaskGroup() as tasks:
                # 2. The inboxes go to the journal together. Then their messages are acknowledged.
                tasks.create_task(self.inboxes.run())
                tasks.create_task(self._fill_windows())
                await self._stage_and_store(thread)

    async def _fill_windows(self) -> None:
        # 3. Beds take turns to decode their messages and fill 30 s windows. Closed epochs wait.
        inboxes = self.inboxes
        while await inboxes.filled.wait():
            inboxes.filled.clear()
            has_more, now = False, clock.now()
            for inbox in list(inboxes.pending.values()):
                has_more |= self._take_turn(inbox, now)
                if time.monotonic() > now.now_s + TURN_S:
                    await asyncio.sleep(0)
                    now = clock.now()
            self._notify_progress()
            if has_more:
                inboxes.filled.set()
            await asyncio.sleep(0 if has_more else REST_S)

    async def _stage_and_store(self, thread: ThreadPoolExecutor) -> None:
        loop, ledger = asyncio.get_running_loop(), self.writer.ledger
        while True:
            # 4. Whatever waits, from any mix of beds, is one batch.
            self.in_batch = await self.shared.waiting.take(self.watchdog.round_s)
            now, revise = clock.now(), not ledger.failure
            beds = [self.beds[name] for name in self.in_batch if name in self.beds]
            steps = [step for bed in beds for step in bed.take_steps(now, revise=revise)]
            self.inboxes.filled.set()
            self._notify_progress()
            # 5. Where samples came late, the epochs from there on are read back.
            for work in steps:
                if isinstance(work, NightWork) and work.late:
                    first = min(epoch.number for epoch in work.late)
                    work.kept = await self.writer.call(ledger.kept_epochs, work.night.id, first)
            # 6. Monitors turn epochs into results, which become messages.
            changes = await loop.run_in_executor(thread, self._stage, steps)
            # 7. One transaction stores them with each bed's state, and shortens the journal.
            # 8. `Outbox.deliver` publishes them in order, until the broker has acknowledged them.
            await self.writer.commit(changes)
            self._show(changes)
            self.in_batch = ()
            self._notify_progress()
            self.watchdog.feed()

    def put(self, inbox: Inbox, entry: Entry) -> None:
        if excess := self.inboxes.put(inbox, entry):
            # Refusing must stay cheaper than sending, or the broker drops other beds' messages.
            if entry.now_s - inbox.refused_s < 0.1:
                self.metrics.reject(inbox.bed, "rate")
            else:
                inbox.refused_s = entry.now_s
                self._refuse(inbox.bed, "", "rate", excess)

    async def command(self, bed: str, action: NightAction) -> NightReply:
        """For the page. Returns once the change is stored. Cancelling does not undo it."""
        request = uuid.uuid4().hex
        reply = self._replies[request] = asyncio.Future[NightReply]()
        payload = NightCommand(action=action, request=request).model_dump_json()
        self.receive(self.shared.topics.night(bed), payload.encode(), False, False, 0)
        try:
            return await reply
        finally:
            del self._replies[request]

    async def correct_open(
        self, name: str, night: str, marks: Mapping[Mark, datetime | None]
    ) -> None:
        """For the page. Returns once the marks are stored."""
        bed = self.beds.get(name)
        if bed is None or (run := bed.nights.open) is None or run.night.id != night:
            raise HypnodError("the night is not open in this daemon")
        reached = run.night.start + timedelta(seconds=bed.intake.position_s(clock.now().now_s))
        run.night = corrected(run.night, marks, reached)
        bed.nights.put(Change(name, night=run.night))
        while self.is_busy(name):
            await self.wait_for_progress()

    def is_busy(self, bed: str) -> bool:
        return bed in self.shared.waiting.beds or bed in self.in_batch

    async def wait_for_progress(self) -> None:
        """Wait until entries have been handled, or a batch has been taken or stored."""
        await self._progress.wait()

    def _notify_progress(self) -> None:
        self._progress.set()
        self._progress.clear()

    def _take_turn(self, inbox: Inbox, now: clock.Moment) -> bool:
        """Handle some entries, and return whether more may be ready. A bad one is only skipped."""
        name, is_full = inbox.bed, self.shared.waiting.is_full
        bed = self.beds.get(name)
        for _ in range(TURN_ENTRIES):
            if not inbox.entries:
                if inbox.is_empty:
                    self.inboxes.pending.pop(name, None)
                else:
                    self.inboxes.load_soon()
                return False
            if bed is None or bed.has_stopped or is_full(name):
                return False
            entry = inbox.pop()
            try:
                bed.accept(entry, now)
            except Refused as refusal:
                self._refuse(name, entry.sensor, refusal.reason, str(refusal))
            except Exception:
                self._refuse(name, entry.sensor, "error", "a fault in hypnod")
        return True

    def _stage(self, steps: Sequence[Change | NightWork]) -> list[Change]:
        began_s = time.monotonic()
        changes = staging.stage(steps, self.shared)
        if any(change.epoch for change in changes):
            self.metrics.staging.observe(time.monotonic() - began_s)
        return changes

    def _show(self, changes: Sequence[Change]) -> None:
        for change in changes:
            bed = self.beds.get(change.bed)
            for message in change.published:
                self.shared.ward.show(message)
                if bed and not change.revised:
                    bed.handle.show(message)
                if isinstance(message, NightReply):
                    reply = self._replies.get(message.request)
                    if reply and not reply.done():
                        reply.set_result(message)

    def _refuse(self, bed: str | None, sensor: str, reason: str, why: str) -> None:
        self.metrics.reject(bed, reason)
        if bed:
            self.shared.ward.refuse(bed, sensor or None, reason, why)
        whose, text = f"{bed}: " if bed else "", "%srefused a message (%s): %s"
        key = (whose, "message", reason)
        warn_rarely(log, key, text, whose, reason, why, exc_info=reason == "error")
