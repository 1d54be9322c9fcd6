"""The beds that a daemon runs, at its start and after a reload, and the sources that it pulls."""

import asyncio
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Final

from hypnod.daemon import clock
from hypnod.daemon.bed import Bed
from hypnod.daemon.inbox import Inbox
from hypnod.daemon.loop import StagingLoop
from hypnod.daemon.plans import CANNOT_WORK, CheckedBed, without_paths
from hypnod.daemon.runner import Runner
from hypnod.daemon.stager import BATCH
from hypnod.daemon.status import STOPPED_REMEDY
from hypnod.daemon.worker import Worker
from hypnod.errors import HypnodError
from hypnod.sensors.intake import Delivery
from hypnod.sources.source import Source
from hypnod.store.shards import BedLocks

DRAIN_S: Final = 3
"""How long a bed that stops goes on staging. The rest stays in the log for its next start."""

log = logging.getLogger(__name__)


class Roster:
    def __init__(
        self, staging: StagingLoop, inbox: Inbox, runner: Runner, worker: Worker, locks: BedLocks
    ) -> None:
        self._staging, self._inbox, self._runner, self._worker = staging, inbox, runner, worker
        self.locks = locks
        self._pulls: dict[str, list[asyncio.Task[None]]] = {}
        staging.on_bed_gone = self._forget

    @property
    def beds(self) -> dict[str, Bed]:
        return {name: bed for name, bed in self._staging.beds.items() if not bed.is_leaving}

    async def have_played(self) -> bool:
        """Whether all beds play files or simulations, and all of their results are stored."""
        if not all(bed.has_played or bed.is_leaving for bed in self._staging.beds.values()):
            return False
        has_finished = await self._are_idle(list(self._staging.beds))
        # The step that staged the last epoch has not woken the outbox yet.
        await self._runner.next_step()
        return has_finished

    async def add(
        self, checked: Sequence[CheckedBed], leaving: Sequence[CheckedBed] = ()
    ) -> list[Bed]:
        """Start beds, in place of any that run under their names. Their sources wait for `start`.

        The `leaving` ones were removed while no daemon ran, and only finish their last nights.
        """
        staging, names = self._staging, {one.plan.name for one in checked}
        while any(staging.beds[name].is_leaving for name in names if name in staging.beds):
            await self._runner.next_step()
        for one in checked:
            if one.fault:
                log.error("%s: %s", one.plan.name, CANNOT_WORK)
            for note in one.notes:
                log.warning("%s: %s", one.plan.name, without_paths(note, one.plan))
        running = [name for name in names if name in staging.beds]
        await self._wind_down(running)

        def swap() -> None:
            # No step comes between the two, so no message finds its bed absent.
            staging.stop(running)
            staging.add([*checked, *leaving], clock.now(), {one.plan.name for one in leaving})

        await self._worker.call(swap)
        for plan in (one.plan for one in checked):
            self._inbox.open(plan.name, plan.limits, is_urgent=plan.bed.now is not None)
        self._worker.news.set()
        return [staging.beds[one.plan.name] for one in checked]

    def start(self, bed: Bed) -> None:
        if bed.has_played:
            log.info("%s: not played again, as its last night is undelivered", bed.name)
        else:
            pulls = (self._pull(bed, *numbered) for numbered in enumerate(bed.sources.pulled))
            self._pulls[bed.name] = [asyncio.create_task(pull) for pull in pulls]

    async def remove(self, names: Collection[str]) -> None:
        """Returns when all that the beds have acknowledged is staged, and they have gone."""
        await self._stop_pulls(names)
        for name in names:
            self._inbox.close(name)
        await self._until(lambda: not any(map(self._inbox.waiting, names)))
        await self._worker.call(self._staging.remove, names)
        await self._until(lambda: self._staging.beds.keys().isdisjoint(names))

    async def stop_all(self) -> None:
        """Stop every bed. The open nights resume at the next start."""
        names = list(self._staging.beds)
        await self._wind_down(names)
        await self._until(lambda: not any(map(self._inbox.waiting, names)))
        await self._worker.call(self._staging.stop, names)
        self._worker.news.set()

    async def _wind_down(self, names: Collection[str]) -> None:
        await self._stop_pulls(names)
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_S):
                while names and not await self._are_idle(names):
                    await self._runner.next_step()

    async def _are_idle(self, names: Collection[str]) -> bool:
        def are_idle() -> bool:
            beds = self._staging.beds
            return all(beds[name].is_idle for name in names if name in beds)

        return not any(map(self._inbox.waiting, names)) and await self._worker.call(are_idle)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._runner.next_step()

    async def _stop_pulls(self, names: Collection[str]) -> None:
        pulls = [task for name in names for task in self._pulls.pop(name, [])]
        for task in pulls:
            task.cancel()
        await asyncio.gather(*pulls, return_exceptions=True)

    def _forget(self, name: str) -> None:
        site = self._staging.site
        site.metrics.beds.pop(name, None)
        site.ward.remove(name)
        self.locks.release(name)

    async def _pull(self, bed: Bed, number: int, source: Source) -> None:
        inbox = self._inbox

        def has_room() -> bool:
            run = bed.nights.open
            return inbox.waiting(bed.name) + (run.waiting if run else 0) < BATCH

        try:
            async for delivery in source.deliveries(bed.state.played_s.get(number, 0.0)):
                if bed.has_played:
                    break
                inbox.deliver(bed.name, number, delivery)
                # Backpressure applies only to files, since a device cannot be paused.
                if source.played or source in bed.sources.followed:
                    await self._until(has_room)
        except Exception as error:
            bed.failed = True
            bed.figures.source_errors += 1
            expected = isinstance(error, HypnodError)
            cause = without_paths(str(error), bed.plan) if expected else "a fault in hypnod"
            log.error("%s: a source has stopped: %s", bed.name, cause, exc_info=not expected)
            self._staging.site.ward.trouble(bed.name, "stopped", cause, STOPPED_REMEDY)
        if bed.sources.played:
            inbox.deliver(bed.name, number, Delivery((), ends_night=True))
