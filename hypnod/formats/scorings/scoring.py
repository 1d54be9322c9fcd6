"""A scorer's stages in time, and on a grid of 30 s epochs."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from hypnod.errors import HypnodError, option
from hypnod.formats.answers import Answers
from hypnod.formats.starts import NO_DATE, has_clock
from hypnod.formats.tables.cells import DAY_S
from hypnod.terms import EPOCH_S, Label

EXPORTED = "staged-by-hypnod"
UNSTAGED = ("sleep", "Sleep stage asleep")
"""How hypnod's exports write sleep whose stage is not known."""
EPOCH_OPTION = option("epoch_s")


class Span(NamedTuple):
    start_s: float
    end_s: float
    label: Label
    staged: bool = True  # False for sleep of unknown stage. Its label is then only a stand-in.


@dataclass(frozen=True, slots=True)
class Scoring:
    """Times in seconds count from the start of the first epoch."""

    format: str  # The format's name, worded to follow "read as".
    labels: tuple[Label | None, ...]  # One for each 30 s; None where the scorer gave no stage.
    start: datetime | None  # Of the first epoch, on `NO_DATE` where the file gives no date.
    dated: bool  # Whether that date is fit to align by.
    offset_s: float | None  # From the recording's first sample; None if only the clock tells.
    spans: tuple[Span, ...] = field(repr=False)
    lights_off_s: float | None = None
    lights_on_s: float | None = None
    assumed_epoch: bool = False  # Whether the file has no times, so that 30 s were assumed.
    empty_line: int | None = None  # The first empty line in a list, which may mean an epoch.
    automatic: bool = False  # Whether these are a program's stages, not a person's.
    exported: bool = False  # Whether hypnod wrote them, and no correction shows.
    answers: Answers | None = None  # Of a review: they tell which stages are a person's.
    notes: tuple[str, ...] = ()

    def offset_in(self, start: datetime | None, duration_s: float) -> float:
        """The time from the first sample of a recording to the first epoch of this scoring."""
        length_s = len(self.labels) * EPOCH_S
        if self.start and start and has_clock(start):
            offset_s = _between(start, self.start)
            # Equal times of day that lie months apart are the same start with a disguised date.
            if offset_s % DAY_S == 0 and abs(offset_s) > 60 * DAY_S:
                offset_s = 0
            elif not self.dated or start.date() == NO_DATE:  # The day on which they overlap most.
                offset_s -= DAY_S * round(
                    (offset_s - min(duration_s - length_s, DAY_S) / 2) / DAY_S
                )
        elif self.offset_s is not None or abs(length_s - duration_s) <= EPOCH_S:
            offset_s = self.offset_s or 0
        else:
            raise HypnodError("the scoring gives clock times, and the recording has no start time")
        first_s, last_s = offset_s + self.spans[0].start_s, offset_s + self.spans[-1].end_s
        if first_s >= duration_s or last_s <= 0:
            away = f"{abs(first_s) / 3600:.1f} h {'after' if first_s > 0 else 'before'}"
            raise HypnodError(f"the scoring starts {away} the recording, and they do not overlap")
        if self.empty_line and length_s <= duration_s - EPOCH_S:
            raise HypnodError(
                f"the scoring is shorter than the recording, so its empty line {self.empty_line}"
                " may be an epoch; delete it, or write ? for an unscored epoch"
            )
        # A scoring that begins before its recording is of the night from which that was cut.
        too_long = offset_s > -EPOCH_S and last_s > max(duration_s + 2 * EPOCH_S, 1.2 * duration_s)
        halved = abs(2 * length_s - duration_s) <= 2 * EPOCH_S and len(self.labels) >= 20
        if too_long or (halved and self.assumed_epoch):
            each = f"they suggest {duration_s / len(self.labels):.0f} s epochs; see {EPOCH_OPTION}"
            cause = each if self.assumed_epoch else "its times are misread, or of another night"
            lengths = f"{last_s / 60:.0f} min of stages for a recording of {duration_s / 60:.0f}"
            raise HypnodError(f"{lengths} min: {cause}")
        return offset_s

    def aligned(self, start: datetime | None, duration_s: float) -> tuple[Label | None, ...]:
        """One label for each whole epoch of a recording."""
        return on_grid(self.spans, self.offset_in(start, duration_s), int(duration_s // EPOCH_S))


def on_grid(spans: tuple[Span, ...], offset_s: float, epochs: int) -> tuple[Label | None, ...]:
    """Give each epoch the label at its middle."""
    labels: list[Label | None] = [None] * epochs
    for span in spans:
        edges = (math.ceil((time_s + offset_s) / EPOCH_S - 0.5) for time_s in span[:2])
        first, end = (min(max(edge, 0), epochs) for edge in edges)
        labels[first:end] = [span.label if span.staged else None] * (end - first)
    return tuple(labels)


def unstaged_on_grid(spans: tuple[Span, ...], offset_s: float, epochs: int) -> list[bool]:
    """Whether each epoch is sleep of unknown stage, to which `on_grid` gives no label."""
    unstaged = tuple(span._replace(staged=True) for span in spans if not span.staged)
    return [label is not None for label in on_grid(unstaged, offset_s, epochs)]


def signature(stages: Sequence[str | None]) -> str:
    """A word with a checksum of the stages. An export holds it, so that a correction shows."""
    return f"{EXPORTED}-{zlib.crc32(' '.join(s or '?' for s in stages).strip('? ').encode()):08x}"


def _between(*moments: datetime) -> float:
    if not all(moment.tzinfo for moment in moments):
        # A time without a zone is local, and so is one with an offset. Only UTC must be converted.
        local = (m.astimezone() if m.utcoffset() == timedelta() else m for m in moments)
        moments = tuple(moment.replace(tzinfo=None) for moment in local)
    return (moments[1] - moments[0]).total_seconds()
