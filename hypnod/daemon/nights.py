"""One bed's nights: their beginning, marks and end, and the work that they make."""

import logging
from dataclasses import replace
from datetime import timedelta
from itertools import count

from hypnod.daemon.marks import is_for_ended, mark_at, mark_now
from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.plans import CheckedBed
from hypnod.daemon.shared import Shared
from hypnod.daemon.work import NightRun, NightWork
from hypnod.errors import HypnodError
from hypnod.messages import NightCommand, night_id
from hypnod.sensors.intake import NightStarted
from hypnod.sensors.signals import Epoch
from hypnod.store.changes import Change, Checkpoint
from hypnod.store.history import History
from hypnod.store.nights import Mark, Night, at, recording_path
from hypnod.terms import EPOCH_S

log = logging.getLogger(__name__)


def ended(night: Night, epochs: int, cause: str) -> Night:
    return replace(night, end=night.start + timedelta(seconds=epochs * EPOCH_S), ended_by=cause)


class Nights:
    def __init__(
        self, checked: CheckedBed, history: History, figures: BedFigures, shared: Shared
    ) -> None:
        self._bed, self._plan, self._sources = checked.plan.name, checked.plan, checked.sources
        self._figures, self._shared = figures, shared
        self._ids = {night.id for night in history.nights}
        self._steps: list[Change | NightWork] = []
        self._work: dict[NightRun, NightWork] = {}
        self.open: NightRun | None = None
        self.last: NightRun | None = None
        """The last one that has ended."""
        if last := next((night for night in history.nights if night.end), None):
            assert last.end
            epochs = round((last.end - last.start).total_seconds() / EPOCH_S)
            self.last = self._run(last, Checkpoint("", epochs, 0, b""))
        if history.nights and not (night := history.nights[0]).end:
            self.open = self._run(night, history.checkpoint or Checkpoint("", night.epochs, 0, b""))
            for message in history.recent:
                self.open.events.update(history.replaced.get(message.epoch, message))
            self.open.events.restore(history.events)
        figures.night_active = self.open is not None

    @property
    def open_id(self) -> str | None:
        return self.open.night.id if self.open else None

    def put(self, change: Change) -> None:
        """Queue a change, in order with the bed's epochs."""
        self._steps.append(change)
        if change.night:
            self._shared.ward.night(self._bed, change.night)
        self._shared.waiting.put(self._bed)

    def take(self) -> list[Change | NightWork]:
        for run, work in self._work.items():
            work.night, work.zero_s = run.night, run.zero_s
            work.followed_s = self._sources.followed_s
        steps, self._steps, self._work = self._steps, [], {}
        return steps

    def begin(self, started: NightStarted, identity: str, lights_off: bool) -> NightRun:
        start = at(started.start_s)
        # Signals that are sent again have the start time of an earlier night, so add a suffix.
        usual = night_id(self._bed, start)
        names = (usual if n == 1 else f"{usual}-{n}" for n in count(1))
        night = Night(
            next(name for name in names if name not in self._ids),
            self._bed,
            start,
            self._sources.simulated,
            lights_off=start if lights_off else None,
            model=self._shared.model.id,
        )
        self._ids.add(night.id)
        checkpoint = Checkpoint(identity, 0, started.origin_s, b"", self._sources.followed_s)
        self.open, self._figures.night_active = self._run(night, checkpoint), True
        self._figures.latest, self._figures.sensors = None, []
        log.info("night %s begins", night.id)
        hindsight = self._shared.hindsight
        self.put(Change(self._bed, night=night, checkpoint=checkpoint, hindsight=hindsight))
        return self.open

    def close(self, epoch: Epoch, wall_s: float) -> None:
        assert self.open
        self.open.next_epoch = epoch.number + 1
        work = self._work_of(self.open)
        work.closed.append(epoch)
        work.closed_s.append(wall_s)
        self._shared.waiting.put(self._bed, 1)

    def add_late(self, run: NightRun, late: list[Epoch]) -> None:
        if late:
            self._work_of(run).late += late

    def redate(self, by_s: float) -> None:
        assert self.open
        night, by = self.open.night, timedelta(seconds=by_s)
        off, on = (mark and mark + by for mark in (night.lights_off, night.lights_on))
        self.open.night = replace(night, start=night.start + by, lights_off=off, lights_on=on)
        self.put(Change(self._bed, night=self.open.night, redated=True))

    def end(self, cause: str) -> None:
        assert self.open
        self.last, self.open = self.open, None
        self.last.night = ended(self.last.night, self.last.next_epoch, cause)
        self._figures.night_active = False
        log.info("night %s ends after %d epochs", self.last.night.id, self.last.next_epoch)
        self.put(Change(self._bed, night=self.last.night))

    def mark(self, command: NightCommand, position_s: float) -> tuple[str, str]:
        """Returns the night's id, and what was done. `position_s` is in the open night."""
        mark: Mark = "lights_off" if command.action == "lights-off" else "lights_on"
        run, last = self.open, self.last
        if last and command.at:
            is_last = run is None or is_for_ended(mark, command.at, last.night, run.night)
            run = last if is_last else run
        elif last and not run and last.night.ended_by != "new" and not last.night.lights_on:
            run = last
        if run is None:
            raise HypnodError("no night is open")
        reached = run.night.end or run.night.start + timedelta(seconds=position_s)
        if command.at:
            run.night, text = mark_at(run.night, mark, command.at, reached)
        else:
            run.night, text = mark_now(run.night, mark, reached)
        if run is self.open:
            self.put(Change(self._bed, night=run.night))
        else:
            self.put(Change(self._bed, mark=(run.night.id, mark, getattr(run.night, mark))))
        return run.night.id, text

    def _work_of(self, run: NightRun) -> NightWork:
        if run not in self._work:
            self._work[run] = NightWork(run, run.night, run.zero_s)
            self._steps.append(self._work[run])
        return self._work[run]

    def _run(self, night: Night, checkpoint: Checkpoint) -> NightRun:
        recording = recording_path(self._shared.state_dir, night.id) if self._plan.record else None
        zero_s = None if self._sources.played else night.start.timestamp()
        return NightRun(night, self._figures, recording, zero_s, checkpoint.next_epoch, checkpoint)
