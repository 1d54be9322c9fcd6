"""One night in the daemon: its stored progress, and what is rebuilt from that after a restart."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

from hypnod.daemon.metrics import BedFigures
from hypnod.formats.recorder import Recorder
from hypnod.pipeline.events import EventDetector
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.result import RankedSensor
from hypnod.store.beds import NightProgress
from hypnod.store.nights import StoredNight
from hypnod.store.samples import NightSamples
from hypnod.timeline.night import SETTLE_S, NightTiming

LATE_LONGEST_S: Final = 300.0
"""Late signal is staged once it has stopped coming, or after this long at most."""


@dataclass(slots=True, eq=False)
class NightRun:
    """`monitor` has analysed the epochs before `cursor`, which never passes `progress.staged`."""

    progress: NightProgress
    timing: NightTiming
    samples: NightSamples
    figures: BedFigures
    recording: Path | None
    monitor: Monitor | None = None
    """It is made from a snapshot when it is needed."""
    cursor: int = 0
    closed_s: float | None = None
    """The Unix time since which closed epochs have been waiting."""
    is_released: bool = False
    """Whether an ended night has given up the samples that it does not need."""
    events: EventDetector = field(default_factory=EventDetector)
    ranking: tuple[RankedSensor, ...] | None = None
    recorder: Recorder | None = None
    advised: set[str] = field(default_factory=set)
    """The sensors for which a wrong unit has been logged."""

    @property
    def night(self) -> StoredNight:
        return self.progress.night

    @property
    def row(self) -> StoredNight:
        """The night's row for the store. Its end is never before its last result."""
        night = self.progress.night
        is_ending = night.end and not self.progress.is_finished
        return replace(night, end=None, ended_by=None) if is_ending else night

    @property
    def first_unsettled(self) -> int:
        """The first epoch whose result is being worked out, or is yet to be."""
        progress = self.progress
        return progress.staged if progress.revising_from is None else progress.revising_from

    @property
    def waiting(self) -> int:
        """How many epochs are to be staged or staged again, now."""
        return self.timing.closed - self.first_unsettled

    @property
    def is_settled(self) -> bool:
        return not self.waiting and self.timing.dirty_from is None

    def take_late_signal(self, time_s: float) -> None:
        """Rewind to the first epoch that late signal has changed, once that is due."""
        timing, progress = self.timing, self.progress
        if timing.dirty_from is None:
            return
        if timing.dirty_from < self.first_unsettled:
            # A new epoch should not be staged in a context that is about to change.
            due_s = timing.late_due_s - (SETTLE_S if self.waiting else 0)
            is_ending = timing.ending and not progress.is_finished
            if time_s < min(due_s, timing.late_first_s + LATE_LONGEST_S) and not is_ending:
                return
            progress.revising_from = timing.dirty_from
            self.samples.drop_snapshots_after(timing.dirty_from)
            if timing.dirty_from < self.cursor:
                self.monitor = None
        timing.dirty_from = None
