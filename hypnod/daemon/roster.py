"""The beds that a daemon runs: at its start, after a reload, and as time passes."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Final

from hypnod.daemon import clock
from hypnod.daemon.bed import Bed
from hypnod.daemon.flow import Flow
from hypnod.daemon.inbox import Inbox, delivery_entry
from hypnod.daemon.logs import log_fault
from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.nights import ended
from hypnod.daemon.plans import CANNOT_WORK, CheckedBed, without_paths
from hypnod.daemon.saved import SavedBed
from hypnod.daemon.status import STOPPED_CURE
from hypnod.errors import HypnodError
from hypnod.messages import BedStatus
from hypnod.sources.source import Source
from hypnod.store.changes import Change, Progress
from hypnod.store.history import History
from hypnod.store.nights import at
from hypnod.store.shards import BedLocks, Shard

DRAIN_S: Final = 3
"""How long a bed that stops goes on with its inbox. The rest stays in the journal."""
_RECENT_EPOCHS: Final = 10_000
"""Stored epochs that are read back at a start, over all beds, for the page and the events."""

log = logging.getLogger(__name__)


class Roster:
    def __init__(self, flow: Flow, shard: Shard, locks: BedLocks) -> None:
        self._flow, self._shard, self._writer = flow, shard, flow.writer
        self.locks = locks
        self.beds = flow.beds
        self._pulls: dict[str, list[asyncio.Task[None]]] = {}

    @property
    def has_finished(self) -> bool:
        """Whether every bed only plays, and all that it had to play is stored."""
        return all(
            bed.has_played
            and bed.inbox.is_empty
            and not bed.handle.tasks
            and not self._flow.is_busy(name)
            for name, bed in self.beds.items()
        )

    async def add(self, checked: Sequence[CheckedBed]) -> list[Bed]:
        """The beds take messages from now on. Their other sources wait for `start`."""
        flow, ledger, topics = self._flow, self._writer.ledger, self._flow.shared.topics
        recent = min(max(_RECENT_EPOCHS // max(len(checked), 1), 20), 200)

        def read(name: str) -> tuple[History, tuple[int, int]]:
            retained = (topics.stage(name), topics.sensors(name))
            return ledger.history(name, recent, retained), ledger.journal.extent(name)

        stored = await self._writer.call(lambda: [read(one.plan.name) for one in checked])
        for one, (history, journaled) in zip(checked, stored, strict=True):
            name, now = one.plan.name, clock.now()
            if one.fault:
                log.error("%s: %s", name, CANNOT_WORK)
            for note in one.notes:
                log.warning("%s: %s", name, without_paths(note, one.plan))
            inbox = flow.inboxes.by_bed.get(name) or Inbox(
                name, one.plan.limits, SavedBed.load(history.state).handled, journaled, now
            )
            inbox.limits = one.plan.limits
            figures = flow.metrics.beds.setdefault(name, BedFigures())
            self.beds[name] = Bed(one, history, inbox, figures, flow.shared, now)
            flow.inboxes.add(inbox)
        return [self.beds[one.plan.name] for one in checked]

    def start(self, bed: Bed) -> None:
        if bed.has_played:
            log.info("%s: not played again, as its last night is undelivered", bed.name)
        else:
            pulls = (self._pull(bed, source) for source in bed.sources.pulled)
            self._pulls[bed.name] = [asyncio.create_task(pull) for pull in pulls]

    async def remove(self, names: Collection[str], *, for_good: bool) -> None:
        """Returns when all that they have handed on is stored."""
        await asyncio.gather(*(self._stop(self.beds[name], for_good) for name in names))
        if for_good:
            for name in names:
                self._flow.inboxes.remove(name)
                del self._flow.metrics.beds[name]
                self._flow.shared.ward.remove(name)
            await self._writer.commit([Change(name, progress=Progress(0, None)) for name in names])
            for name in names:
                self.locks.release(name)

    async def close_removed_beds(self) -> None:
        """End the open nights of beds that left the configuration while no daemon ran."""
        ledger, shared = self._writer.ledger, self._flow.shared
        for name in await self._writer.call(ledger.active_beds):
            if name in self.beds or not self._shard.has(name) or not self.locks.take(name):
                continue
            history = await self._writer.call(ledger.history, name, 0)
            changes = [
                shared.discovery(name, withdraw=True),
                Change(name, progress=Progress(0, None)),
            ]
            if history.nights and not (night := history.nights[0]).end:
                epochs = history.checkpoint.next_epoch if history.checkpoint else night.epochs
                offline = BedStatus(
                    bed=name,
                    state="offline",
                    since=at(time.time()),
                    night=None,
                    simulated=night.simulated,
                    daemon_topic=shared.daemon_topic,
                )
                changes += [
                    Change(name, night=ended(night, epochs, "removed")),
                    shared.status(offline),
                ]
            await self._writer.commit(changes)
            self.locks.release(name)

    def poll(self) -> None:
        now = clock.now()
        for bed in self.beds.values():
            try:
                if now.now_s >= bed.poll_s:
                    bed.poll(now)
            except Exception:
                log_fault(log, bed.name, "poll")

    async def forget_deleted(self) -> None:
        """Nights are also deleted by other processes."""
        for night in await self._writer.call(self._writer.ledger.tidy):
            self._writer.news.set()
            self._flow.shared.ward.forget(night)
            bed = self.beds.get(night.partition("/")[0])
            if bed and bed.nights.last and bed.nights.last.night.id == night:
                bed.nights.last = None

    async def apply_retention(self, days: float) -> None:
        call, limit_s = self._writer.call, time.time() - days * 86400
        try:
            store = await call(lambda: self._writer.ledger.store)
            for night in await call(store.ended_before, limit_s):
                if self._shard.has(night.bed):
                    await call(store.delete, night.id)
                    log.info("night %s is deleted after %g days", night.id, days)
        except (sqlite3.Error, OSError, HypnodError) as error:
            log.error("cannot delete old nights: %s", error)

    async def _pull(self, bed: Bed, source: Source) -> None:
        flow = self._flow
        try:
            async for delivery in source.deliveries(bed.state.played_s):
                if bed.has_played:
                    break
                if not (source.played or source in bed.sources.followed):
                    flow.put(bed.inbox, delivery_entry(delivery, clock.now()))
                    continue
                bed.play(delivery, clock.now())
                while flow.shared.waiting.is_full(bed.name) or not bed.inbox.is_empty:
                    await flow.wait_for_progress()
        except Exception as error:
            bed.failed = True
            bed.figures.source_errors += 1
            expected = isinstance(error, HypnodError)
            cause = without_paths(str(error), bed.plan) if expected else "a fault in hypnod"
            log.error("%s: a source has stopped: %s", bed.name, cause, exc_info=not expected)
            flow.shared.ward.trouble(bed.name, "stopped", cause, STOPPED_CURE)
        if bed.sources.played:
            bed.play(None, clock.now())

    async def _stop(self, bed: Bed, for_good: bool) -> None:
        flow, pulls = self._flow, self._pulls.pop(bed.name, [])
        for task in pulls:
            task.cancel()
        await asyncio.gather(*pulls, return_exceptions=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                while not bed.inbox.is_empty:
                    await flow.wait_for_progress()
        await asyncio.gather(*bed.handle.tasks, return_exceptions=True)
        bed.stop(clock.now(), for_good=for_good)
        while flow.is_busy(bed.name):
            await flow.wait_for_progress()
        bed.handle.close()
        for task in bed.handle.tasks:
            task.cancel()
        del self.beds[bed.name]
