"""The beds that a daemon runs: at its start, after a reload, and as time passes."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Collection, Sequence
from typing import Final

from hypnod.daemon.bed import Bed, ended
from hypnod.daemon.flow import Flow
from hypnod.daemon.jobs import Note
from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.plans import CANNOT_WORK, Examined
from hypnod.errors import HypnodError
from hypnod.store.ledger import Change
from hypnod.store.shards import BedLocks, Shard

_RECENT_EPOCHS: Final = 10_000
"""Stored epochs that are read back at a start, over all beds, for the page and the events."""

log = logging.getLogger(__name__)


class Roster:
    def __init__(self, flow: Flow, shard: Shard, locks: BedLocks) -> None:
        self._flow = flow
        self._shard = shard
        self.locks = locks
        self.beds = flow.beds

    async def add(self, examined: Sequence[Examined]) -> list[Bed]:
        """The beds hear MQTT from now on. Their other sources wait for `start`."""
        flow = self._flow
        recent = min(max(_RECENT_EPOCHS // max(len(examined), 1), 20), 200)
        histories = await flow.outbox.call(
            lambda: [flow.outbox.ledger.history(one.plan.name, recent) for one in examined]
        )
        for one, history in zip(examined, histories, strict=True):
            name = one.plan.name
            if one.fault:
                log.error("%s: %s", name, CANNOT_WORK)
            for note in one.notes:
                log.warning("%s: %s", name, note)
            figures = flow.metrics.beds.setdefault(name, BedFigures())
            self.beds[name] = Bed(one, history, figures, flow.around)
        self._listen()
        return [self.beds[one.plan.name] for one in examined]

    async def remove(self, names: Collection[str], *, for_good: bool) -> None:
        await asyncio.gather(*(self.beds.pop(name).stop(for_good=for_good) for name in names))
        if for_good:
            for name in names:
                del self._flow.metrics.beds[name]
                self._flow.around.ward.remove(name)
                self.locks.release(name)

    async def dismiss_forgotten(self) -> None:
        """End the open nights of beds that left the configuration while no daemon ran."""
        outbox, around = self._flow.outbox, self._flow.around
        for name in await outbox.call(outbox.ledger.beds_with_open_nights):
            if name in self.beds or not self._shard.has(name) or not self.locks.take(name):
                continue
            if unfinished := (await outbox.call(outbox.ledger.history, name, 0)).unfinished:
                night, checkpoint = unfinished
                offline = around.status(name, "offline", None, night.simulated).change.messages
                change = Change(name, offline, ended(night, checkpoint.next_epoch))
                around.waiting.put(name, Note(change))
                around.waiting.put(name, around.discovery(name, withdraw=True))
            self.locks.release(name)

    def poll(self) -> None:
        for bed in self.beds.values():
            try:
                bed.poll()
            except Exception:
                text = "%s: a fault in hypnod"
                warn_rarely(
                    log, (bed.name, "poll"), text, bed.name, level=logging.ERROR, exc_info=True
                )

    async def apply_retention(self, days: float) -> None:
        outbox, limit_s = self._flow.outbox, time.time() - days * 86400
        try:
            store = await outbox.call(lambda: outbox.ledger.store)
            for night in await outbox.call(store.ended_before, limit_s):
                if self._shard.has(night.bed):
                    await outbox.call(store.delete, night.id)
                    log.info("night %s is deleted after %g days", night.id, days)
        except (sqlite3.Error, OSError, HypnodError) as error:
            log.error("cannot delete old nights: %s", error)

    def _listen(self) -> None:
        """A shard hears its own beds only. Commands are QoS 0, so that none is kept for later."""
        topics = self._flow.around.topics
        names = self.beds if self._shard.name else ["+"]
        signals = {topics.signal(name, "#"): 1 for name in names}
        self._flow.link.listen(signals | {topics.night(name): 0 for name in names})
