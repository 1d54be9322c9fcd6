"""What a night was, whether it comes from the store, a recording or a scorer's file.

The report, the exports, the study's table, the ward page's downloads and Home Assistant's totals
all read `Night.epochs`, `Night.events` and `Night.lights`. None of them decides a stage itself.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np

from hypnod.formats.answers import Answers
from hypnod.formats.recordings import Recording
from hypnod.formats.starts import NO_DATE
from hypnod.messages import Episode
from hypnod.reports.epochs import (
    Measured,
    NightEpoch,
    Stages,
    epochs_of_results,
    epochs_of_scoring,
    with_answers,
)
from hypnod.sensors.intake import Marker
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, STAGES

# Lights marks that are closer together than this are taken to be a mistake.
_LEAST_IN_BED_S: Final = 60


@dataclass(frozen=True, slots=True)
class StoredPart:
    """One of the stored nights that a dropout has split a night into."""

    id: str
    first_epoch: int


@dataclass(frozen=True, slots=True)
class Lights:
    """The lights marks that are used, and a note on any mark that was ignored."""

    off_s: float | None
    on_s: float | None
    note: str | None = None


@dataclass(frozen=True, eq=False)
class Night:
    """The fields hold what the sources gave. The properties hold what a report makes of that.

    Times in seconds count from the start of the first epoch.
    """

    name: str
    said: Stages
    """For each epoch, hypnod's best guess or the stage in the scoring."""
    start: datetime | None
    """Without a zone it is local time."""
    lights_off_s: float | None = None
    lights_on_s: float | None = None
    results: Mapping[int, Measured] = field(default_factory=dict)
    """hypnod's own results by epoch. A scoring has none."""
    found_events: tuple[Episode, ...] = ()
    """The breathing events and desaturations that hypnod found."""
    answers: Answers = field(default_factory=Answers)
    markers: tuple[Marker, ...] = ()
    notes: tuple[str, ...] = ()
    automatic: bool = True
    """Whether `said` is a program's, and not a person's."""
    model: str | None = None
    hindsight: bool = False
    simulated: bool = False
    format: str | None = None
    """The format of the file that was read."""
    offset_s: float = 0
    """The time from the recording's first sample to the first epoch."""
    rate_hz: float | None = None
    """The rate at which annotations count samples, if the night is a WFDB recording."""
    recording: Recording | None = None
    bed: str | None = None
    state_dir: Path | None = None
    parts: tuple[StoredPart, ...] = ()
    zone: tzinfo | None = None
    """The reader's time zone, if it is not this machine's."""

    @cached_property
    def epochs(self) -> tuple[NightEpoch, ...]:
        if self.results:
            epochs = epochs_of_results(self.results, len(self.said))
        else:
            epochs = epochs_of_scoring(self.said, self.automatic)
        return tuple(with_answers(epochs, self.answers))

    @cached_property
    def stages(self) -> Stages:
        return tuple(epoch.stage for epoch in self.epochs)

    @cached_property
    def labels(self) -> tuple[str | None, ...]:
        return tuple(epoch.label for epoch in self.epochs)

    @cached_property
    def probabilities(self) -> Floats:
        """(epochs, stages). A person's stage is certain, and an epoch without a signal is NaN."""
        rows = np.full((len(self.epochs), len(STAGES)), np.nan)
        for number, epoch in enumerate(self.epochs):
            result = self.results.get(number)
            if epoch.basis == "person":
                rows[number] = [stage == epoch.stage for stage in STAGES]
            elif epoch.basis not in (None, "neighbours") and result and result.probabilities:
                rows[number] = [result.probabilities.get(stage, 0) for stage in STAGES]
        return rows

    @cached_property
    def events(self) -> tuple[Episode, ...]:
        """In time order, after a reviewer's edits."""
        return tuple(self.answers.events_over(self.found_events))

    @cached_property
    def lights(self) -> Lights:
        off_s, on_s = self.lights_off_s, self.lights_on_s
        if off_s is not None and on_s is not None and 0 <= on_s - off_s < _LEAST_IN_BED_S:
            apart = f"lights off and lights on are only {on_s - off_s:.0f} s apart"
            return Lights(None, None, f"{apart}, so neither mark is used")
        if off_s is not None and off_s > self.duration_s - EPOCH_S:
            return Lights(None, None, "lights off comes after the last signal, so it is not used")
        if on_s is not None and on_s < max(off_s or 0, 0) + EPOCH_S:
            return Lights(off_s, None, "lights on comes before any time in bed, so it is not used")
        return Lights(off_s, on_s)

    def reviewed(self, answers: Answers) -> "Night":
        """The night under these answers, in place of any earlier ones."""
        return replace(self, answers=answers)

    @property
    def duration_s(self) -> int:
        return len(self.said) * EPOCH_S

    @property
    def title(self) -> str:
        """The night's name for a reader.

        It is in local time, whereas a stored night's id is in UTC.
        """
        start = self.clock(0)
        return f"{self.bed}, {start:%a %Y-%m-%d %H:%M}" if self.bed and start else self.name

    @property
    def file_stem(self) -> str:
        """A name for its files, in local time like the title."""
        start = self.clock(0)
        return safe_stem(f"{self.bed}_{start:%Y-%m-%d_%H%M}" if self.bed and start else self.name)

    @property
    def dated(self) -> bool:
        return self.start is not None and self.start.date() != NO_DATE

    @cached_property
    def in_local_zone(self) -> bool:
        if self.start is None or not self.dated:
            return False
        return self.start.utcoffset() in (None, timedelta(), self.start.astimezone().utcoffset())

    def clock(self, time_s: float) -> datetime | None:
        """What a clock on the wall showed, in the local zone unless the night names another."""
        if self.start is None:
            return None
        passed = timedelta(seconds=time_s)
        if not self.in_local_zone:
            return self.start + passed
        return (self.start.astimezone(UTC) + passed).astimezone(self.zone)

    def iso_time(self, time_s: float) -> str | None:
        """With the date and the zone as far as the night gives them."""
        if self.start is None or (clock := self.clock(time_s)) is None:
            return None
        if not self.dated:
            return clock.timetz().isoformat("seconds")
        clock = clock if self.start.tzinfo else clock.replace(tzinfo=None)
        return clock.isoformat(timespec="seconds")

    def time_text(self, time_s: float) -> str:
        """A moment as a sentence gives it: on the clock, or else counted from the start."""
        clock = self.clock(time_s)
        if clock is None:
            return f"minute {time_s / 60:.0f}"
        return f"{clock:%a %H:%M}" if self.duration_s > 86_400 and self.dated else f"{clock:%H:%M}"


def safe_stem(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).lstrip(".")
