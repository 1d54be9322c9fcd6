"""What a scoring file says, before any of it is interpreted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

MAX_BYTES = 32 * 2**20
MAX_MARKS = 200_000
MAX_DAYS = 31


@dataclass(frozen=True, slots=True)
class Mark:
    """A stage or any other event."""

    onset_s: float
    duration_s: float | None
    text: str
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Sheet:
    """The marks of one file."""

    marks: Sequence[Mark]
    zero: datetime | None = None
    """The clock time at onset 0, where the file gives one."""
    dated: bool = True
    """False if only the time of day of `zero` is known."""
    from_recording: bool = True
    """Whether onset 0 is meant to be the recording's first sample."""
    only_stages: bool = False
    """Whether the format rules out other events, so that an unknown text is a mistake."""
    every_epoch: bool = False
    """Whether a stage without a duration is known to last one epoch."""
    assumed_epoch: bool = False
    """Whether the file has no times, so that the length of its epochs was assumed."""
    automatic: bool = False
    notes: tuple[str, ...] = ()
