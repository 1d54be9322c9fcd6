"""One bed's nights: their rows in the store, their order, and how long their samples are kept."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from typing import Final

from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.night_run import NightRun
from hypnod.daemon.plans import CheckedBed
from hypnod.daemon.site import Site
from hypnod.messages import night_id
from hypnod.sensors.intake import Marker
from hypnod.store.beds import BedState, NightProgress
from hypnod.store.changes import Change
from hypnod.store.history import History
from hypnod.store.nights import Mark, StoredNight, at, recording_path
from hypnod.store.records import BedLog
from hypnod.store.samples import NightSamples
from hypnod.terms import EPOCH_S
from hypnod.timeline.context import LASTING_S, EndCause
from hypnod.timeline.ended import awaits_buffer, first_needed
from hypnod.timeline.night import NightTiming

RECENT_EPOCHS: Final = 4
"""The staged epochs that stay readable in any case, for `now`, pauses and the page."""
MAX_ENDED: Final = 8
"""How many ended nights can take late signal."""
LONGEST_OUTAGE_S: Final = 86400.0
"""How long an ended night waits for the buffer of a device that went silent."""

log = logging.getLogger(__name__)


class BedNights:
    """The timeline says when nights begin and end, and may be well ahead of their results.

    Subscribers hear of them in order: a night is announced, its epochs are staged, it is finished,
    and only then is the next announced.
    """

    def __init__(
        self,
        checked: CheckedBed,
        state: BedState,
        history: History,
        bed_log: BedLog,
        figures: BedFigures,
        site: Site,
    ) -> None:
        self._plan, self._sources = checked.plan, checked.sources
        self._state, self._log, self._figures, self._site = state, bed_log, figures, site
        self._ids = {night.id for night in history.nights}
        self._ids.update(progress.night.id for progress in state.nights.values())
        timings = filter(None, (*state.timeline.ended, state.timeline.open))
        self.runs = {timing.serial: self._run(timing) for timing in timings}
        """The nights, oldest first. Other threads read the dict, so it is replaced, not changed."""
        ending = (run.night for run in self.runs.values() if not run.progress.is_finished)
        nights = (*reversed(list(ending)), *history.nights)
        self.last: StoredNight | None = next((night for night in nights if night.end), None)
        """The last night that has ended."""
        if (run := self.current) and history.nights and history.nights[0].id == run.night.id:
            for message in history.recent:
                run.events.update(history.replaced.get(message.epoch, message))
            run.events.restore(history.events)

    @property
    def open(self) -> NightRun | None:
        """The night that takes the signal."""
        timing = self._state.timeline.open
        return self.runs.get(timing.serial) if timing else None

    @property
    def current(self) -> NightRun | None:
        """The night that subscribers know as open."""
        for run in self.runs.values():
            if not run.progress.is_finished:
                return run if run.progress.is_announced else None
        return None

    def begin(self, serial: int, start_s: float) -> float:
        state, start, timing = self._state, at(start_s), self._state.timeline.open
        assert timing
        # Signals that are sent again have the start time of an earlier night, so add a suffix.
        usual = night_id(self._plan.name, start)
        names = (usual if n == 1 else f"{usual}-{n}" for n in count(1))
        wall_s = timing.heard_s + state.skew_s
        is_dark = wall_s - (state.lights_off_s or -math.inf) < self._plan.idle_end_s
        night = StoredNight(
            next(name for name in names if name not in self._ids),
            self._plan.name,
            start,
            self._sources.simulated,
            lights_off=start if is_dark else None,
            model=self._site.model.id,
        )
        self._ids.add(night.id)
        state.nights[serial] = NightProgress(night, wall_s)
        state.lights_off_s, state.went_silent = None, False
        if self._sources.followed:
            # The file may have appeared, or become the next sleeper's, since the bed started.
            state.sources = self._sources.identity()
        self.runs = self.runs | {serial: self._run(timing)}
        self.settle()
        return math.inf if self._sources.played else _longest_s(start)

    def samples(self, serial: int) -> NightSamples:
        return self.runs[serial].samples

    def redate(self, serial: int, by_s: float) -> None:
        run, by = self.runs[serial], timedelta(seconds=by_s)
        night = run.night
        off, on = (mark and mark + by for mark in (night.lights_off, night.lights_on))
        run.progress.night = replace(night, start=night.start + by, lights_off=off, lights_on=on)
        self._store(run, redated=True)

    def end(self, serial: int, cause: EndCause) -> None:
        run = self.runs[serial]
        run.progress.night = self.last = replace(run.night, end=_end_of(run), ended_by=cause)
        self._state.went_silent = cause == "idle"
        self._site.to_save.add(self._plan.name)
        if run.progress.is_announced:
            self._site.tell(self._site.ward.night, self._plan.name, run.night)

    def update(self, night: StoredNight, mark: Mark | None = None) -> None:
        """Store a change to the open night or the last one: of a mark, or of why it ended."""
        if self.last and self.last.id == night.id:
            self.last = night
        run = next((run for run in self.runs.values() if run.night.id == night.id), None)
        if run:
            run.progress.night = night
        if run and not run.progress.is_finished:
            self._store(run)
            return
        # Another process may have changed the other mark of a finished night.
        change = Change(night.bed, mark=(night.id, mark, getattr(night, mark))) if mark else None
        self._site.put(change or Change(night.bed, night=night))
        self._site.tell(self._site.ward.night, night.bed, night)

    def store_markers(self) -> None:
        """Store the waiting markers with the open night, once there is one."""
        state, run = self._state, self.open
        if state.markers and run and run.progress.is_announced:
            zero_s = self.zero_s(run) or run.night.start.timestamp()
            markers = [Marker(m.time_s - zero_s, m.text, m.source) for m in state.markers]
            markers, state.markers = [marker for marker in markers if marker.time_s >= 0], []
            self._site.put(Change(run.night.bed, night=run.row, markers=markers))

    def zero_s(self, run: NightRun) -> float | None:
        """The Unix time of a live night's first sample. It follows our clock's steps, and drift."""
        if run.timing.is_played:
            return None
        zero_s, start_s = run.timing.time_of(0) + self._state.skew_s, run.night.start.timestamp()
        return start_s if abs(zero_s - start_s) < 0.1 else zero_s

    def settle(self) -> None:
        """Announce and finish the nights whose turn it is."""
        for run in self.runs.values():
            if not run.progress.is_announced:
                self._announce(run)
            if run.timing.ending and run.is_settled:
                self._finish(run)
            elif run.progress.is_finished:
                run.is_released = False
            else:
                break

    def expire(self, time_s: float, forget: Callable[[int], None]) -> None:
        """Forget the ended nights that can take no more signal.

        One whose devices may still return with a buffer only gives up its samples. It is forgotten
        once a later night has run for `idle_end_s`, or after `LONGEST_OUTAGE_S`.
        """
        idle_s, wall_s = self._plan.idle_end_s, time_s + self._state.skew_s
        has_moved_on = self.open is not None and wall_s > self.open.progress.opened_s + idle_s
        ended = [run for run in self.runs.values() if run.is_released and run.is_settled]
        for index, run in enumerate(ended):
            timing, ending = run.timing, run.timing.ending
            assert ending
            may_return = awaits_buffer(timing) and not has_moved_on
            is_over = time_s > ending.heard_s + (LONGEST_OUTAGE_S if may_return else idle_s)
            if is_over or timing.is_played or index < len(ended) - MAX_ENDED:
                forget(timing.serial)
            elif time_s > ending.heard_s + idle_s and not ending.is_expired:
                run.samples.forget_before(math.ceil(timing.furthest_s / EPOCH_S))
                run.samples.drop_snapshots_after(-1)
                ending.is_expired = self._state.must_erase = True
                self._site.to_save.add(self._plan.name)

    def forget(self, serial: int) -> None:
        self.runs = {other: run for other, run in self.runs.items() if other != serial}
        del self._state.nights[serial]
        self._state.must_erase = True
        self._site.to_save.add(self._plan.name)

    def keep_results_of_lost_samples(self) -> None:
        """Prevent restaging of epochs whose samples are lost, which would erase their results."""
        for run in self.runs.values():
            if run.samples.oldest_address() < self._log.log.intact_from:
                run.samples.forget_before(run.progress.staged)
                run.progress.revising_from = run.timing.dirty_from = None
                if run.cursor < run.progress.staged:
                    run.monitor = None

    def flush(self, time_s: float) -> float:
        """Complete the state for storing. Returns the lowest address that the nights need."""
        for each in self.runs.values():
            each.samples.flush()
        if run := self.open:
            timing = run.timing
            needed = [run.first_unsettled - RECENT_EPOCHS, timing.dirty_from]
            if run.monitor:
                needed.append(run.cursor)
            if not timing.is_played:
                # Samples stay for as long as another sensor's may still come to join them.
                before_s = time_s - self._plan.idle_end_s - LASTING_S
                needed.append(run.samples.first_touched_since(before_s))
            run.samples.release(min(epoch for epoch in needed if epoch is not None))
        return min((run.samples.oldest_address() for run in self.runs.values()), default=math.inf)

    def _announce(self, run: NightRun) -> None:
        run.progress.is_announced = True
        self._figures.latest, self._figures.sensors = None, []
        log.info("night %s begins", run.night.id)
        self._site.put(
            Change(run.night.bed, [], run.row, begins=True, hindsight=self._site.hindsight)
        )
        for night in dict.fromkeys((run.row, run.night)):
            self._site.tell(self._site.ward.night, night.bed, night)

    def _finish(self, run: NightRun) -> None:
        """Store the end of a night whose results are complete. Late signal may have moved it."""
        progress, timing = run.progress, run.timing
        if not progress.is_finished or run.night.end != _end_of(run):
            if not progress.is_finished:
                log.info("night %s ends after %d epochs", run.night.id, timing.closed)
            progress.is_finished = True
            self.update(replace(run.night, end=_end_of(run)))
        if not run.is_released:
            if run.monitor and run.cursor == timing.closed:
                run.samples.keep_snapshot(timing.closed, run.monitor.dump())
            needed = first_needed(timing)
            if needed is None and timing.closed not in progress.samples.snapshots:
                run.samples.keep_snapshot(timing.closed, b"")
            run.samples.release(timing.closed if needed is None else needed, keep_indexes=True)
            run.monitor = run.recorder = None
            run.is_released = self._state.must_erase = True
            self._site.to_save.add(self._plan.name)

    def _store(self, run: NightRun, *, redated: bool = False) -> None:
        self._site.to_save.add(self._plan.name)
        if run.progress.is_announced:
            self._site.put(Change(run.night.bed, night=run.row, redated=redated))
            self._site.tell(self._site.ward.night, run.night.bed, run.night)

    def _run(self, timing: NightTiming) -> NightRun:
        progress = self._state.nights[timing.serial]
        samples = NightSamples(progress.samples, timing, self._log)
        path = recording_path(self._site.state_dir, progress.night.id)
        return NightRun(
            progress, timing, samples, self._figures, path if self._plan.record else None
        )


def _end_of(run: NightRun) -> datetime:
    return run.night.start + timedelta(seconds=run.timing.closed * EPOCH_S)


def _longest_s(start: datetime) -> float:
    """A device that is never switched off gets a new night at the first local noon after 24 h."""
    earliest = (start + timedelta(days=1)).astimezone().replace(tzinfo=None)
    noon = earliest.replace(hour=12, minute=0, second=0, microsecond=0)
    noon += timedelta(days=noon < earliest)
    return math.ceil((noon.timestamp() - start.timestamp()) / EPOCH_S) * EPOCH_S
