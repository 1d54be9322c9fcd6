"""What the reader of each file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hypnod.sensors.signals import Floats

# The samples in one read, over all channels. It is large enough to hide the fixed cost of a read.
READ_SAMPLES = 2**19


@dataclass(frozen=True, slots=True)
class Channel:
    """A signal as the file describes it. One without a rate holds beat times."""

    label: str
    unit: str
    rate_hz: float | None
    rails: tuple[float, float] | None = None
    stated_type: str = ""
    """Such as "ecg" or "emg", where the source gives a type apart from the label."""
    unfit: str = ""
    """If not empty, why the channel is left out whatever its label, unless a user names it."""


@dataclass(frozen=True, slots=True)
class Stretch:
    """A span of time that is read at once. A channel that ends within it is shorter, or absent."""

    start_s: float
    end_s: float
    samples: Mapping[int, Floats]
    """By channel number, in the channel's own unit. Beat times count from `start_s`."""


class Reader(ABC):
    format: str
    channels: Sequence[Channel]
    start: datetime | None = None
    duration_s: float
    notes: list[str]
    files: list[Path]
    """The file that was opened comes first."""

    @abstractmethod
    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        """The samples of the numbered channels in time order, from `start_s` or a little before."""

    def annotations(self) -> Iterable[tuple[float, str]]:
        """The time and the text of each annotation, if the format has annotations."""
        return ()


def unpack_24(raw: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Signed 24-bit samples. Each is read as the top of a 32-bit number and shifted down."""
    padded: NDArray[np.int32] = np.ndarray(len(raw) // 3, "<i4", np.pad(raw, (1, 0)), strides=3)
    return padded >> 8


def cut_short(found_s: float, claimed_s: float) -> str:
    return f"cut short: read as far as it goes, {found_s:g} s of the {claimed_s:g} s in its header"


def gap_notes(gaps_s: float) -> list[str]:
    note = f"discontinuous: {gaps_s:g} s were not recorded, and stay gaps"
    return [note] if gaps_s > 1e-3 else []
