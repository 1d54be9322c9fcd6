"""Pauses in one breathing signal: its excursions fall by 90% or more, for 10 s or more.

That is the AASM's rule for an apnoea's signal. The raw samples are used, because a filter over a
30 s window bends a still stretch that lies beside deep breaths.
"""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hypnod.sensors.labels import meaning_of, names_nasal_pressure
from hypnod.sensors.signals import Floats, Samples

SHORTEST_S: Final = 10
LONGEST_S: Final = 180
"""A longer pause is far more likely a fault of the sensor than an apnoea."""
KEPT_S: Final = 180
BASELINE_S: Final = 120

_RATE_HZ: Final = 4
# Peak to trough is taken over 4 s, which hold most of a slow breath.
_BREATH: Final = 4 * _RATE_HZ
_SPAN: Final = SHORTEST_S * _RATE_HZ
_STILL, _RESUMED = 0.1, 0.2
# The baseline is this quantile of the last two minutes' excursions. It is high enough to pick the
# breaths between one apnoea and the next.
_BASELINE_QUANTILE: Final = 0.8
_LEAST_BASELINE_S: Final = 20

_THERMAL: Final = re.compile(r"th?erm|ther\b|trm", re.IGNORECASE)


@lru_cache(maxsize=4096)
def pause_order(name: str) -> int:
    """A sort key for breathing sensors, in the AASM's order of preference for apnoeas.

    A thermal sensor comes first. Nasal pressure goes roughly with the square of the flow, so it
    shows a pause where the flow has only fallen by 70%. A belt goes on moving in an obstruction.
    """
    if _THERMAL.search(name):
        return 0
    if names_nasal_pressure(name):
        return 2
    meaning = meaning_of(name)
    return 1 if meaning.kind and meaning.rank == 0 else 3


def hypopnoea_order(name: str) -> int:
    """The same for hypopnoeas, which nasal pressure shows best and a thermal sensor understates."""
    return (2, 1, 0, 3)[pause_order(name)]


@dataclass(frozen=True, slots=True)
class Pause:
    start_s: float
    duration_s: float


@dataclass(slots=True)
class PauseDetector:
    """Finds pauses in whole seconds of signal.

    How the signal is split into calls makes no difference.
    """

    end_s: int = 0
    start_s: float | None = None
    """The start of the pause in progress, if there is one."""
    limit: float = 0.0
    """The excursion above which that pause ends."""
    tail: Floats = field(default_factory=lambda: np.full(_SPAN - 1, np.nan))
    depths: Floats = field(default_factory=lambda: np.full(KEPT_S, np.nan))
    """The excursion at each recent second, NaN in a gap."""

    @property
    def paused_s(self) -> float:
        return 0.0 if self.start_s is None else self.end_s - self.start_s

    def paused_since(self, from_s: float, ended: list[Pause]) -> float:
        """How many seconds after `from_s` were in these pauses, or the one that goes on."""
        pauses = [*ended, Pause(self.end_s - self.paused_s, self.paused_s)]
        return sum(min(each.duration_s, each.start_s + each.duration_s - from_s) for each in pauses)

    def pack(self) -> Floats:
        start_s = np.nan if self.start_s is None else self.start_s
        return np.concatenate([[self.end_s, start_s, self.limit], self.tail, self.depths])

    @classmethod
    def unpack(cls, packed: Floats) -> "PauseDetector":
        end_s, start_s, limit = packed[:3].tolist()
        start_s = None if math.isnan(start_s) else start_s
        return cls(int(end_s), start_s, limit, packed[3:-KEPT_S], packed[-KEPT_S:])

    def forget(self) -> None:
        """Start afresh, as for a belt that has slipped and shows the same breathing, smaller."""
        self.start_s, self.depths = None, np.full(KEPT_S, np.nan)

    def add(self, samples: Samples, from_s: int, to_s: int) -> list[Pause]:
        """The pauses that end in these seconds. One that runs into a gap has no known end."""
        if gap_s := from_s - self.end_s:
            self.start_s, self.tail = None, np.full(_SPAN - 1, np.nan)
            missed = np.full(min(abs(gap_s), KEPT_S), np.nan)
            self.depths = np.concatenate([self.depths[len(missed) :], missed])
        count = (to_s - from_s) * _RATE_HZ
        signal = np.concatenate([self.tail, _means(samples, count)])
        excursions = _excursions(signal)
        latest = excursions[-count:]
        depths = np.concatenate([self.depths, latest[_RATE_HZ - 1 :: _RATE_HZ]])
        self.end_s, self.tail, self.depths = to_s, signal[1 - _SPAN :], depths[-KEPT_S:]

        largest = _running(np.maximum, excursions, len(excursions) - count + 1)
        if self.start_s is None and not (largest < _STILL * np.fmax.reduce(depths)).any():
            return []
        levels = baselines(depths[KEPT_S - BASELINE_S : -1]).repeat(_RATE_HZ)
        pauses = []
        rows = zip(latest.tolist(), largest.tolist(), levels.tolist(), strict=True)
        for index, (excursion, of_span, baseline) in enumerate(rows):
            time_s = from_s + index / _RATE_HZ
            if self.start_s is None:
                if of_span < _STILL * baseline:
                    self.start_s = time_s - (_SPAN - 1) / _RATE_HZ
                    self.limit = _RESUMED * baseline
            elif not excursion <= self.limit:
                if excursion > self.limit:
                    pauses.append(Pause(self.start_s, time_s - self.start_s))
                self.start_s = None
        return pauses


def _means(samples: Samples, count: int) -> Floats:
    """The means of `count` equal parts of the samples, with NaN for a part that has a gap."""
    if not len(samples):
        return np.full(count, np.nan)
    edges = np.arange(count + 1) * len(samples) // count
    with np.errstate(invalid="ignore"):
        sums = np.add.reduceat(samples, edges[:-1], dtype=np.float64)
    sums /= np.maximum(edges[1:] - edges[:-1], 1)
    return np.where(np.isfinite(sums), sums, np.nan)


def _excursions(signal: Floats) -> Floats:
    """From peak to trough over each 4 s, or NaN if more than half of that is unknown."""
    # The heartbeat shows in a still chest, and is faster than breathing.
    smooth = (signal[:-2] + signal[1:-1] + signal[2:]) / 3
    excursions = _running(np.fmax, smooth, _BREATH) - _running(np.fmin, smooth, _BREATH)
    if (unknown := np.isnan(smooth)).any():
        excursions[np.convolve(unknown, np.ones(_BREATH), "valid") > _BREATH / 2] = np.nan
    return excursions


def _running(extreme: np.ufunc, values: Floats, width: int) -> Floats:
    """The maximum or minimum of each `width` values."""
    covered = 1
    while step := min(covered, width - covered):
        values = extreme(values[:-step], values[step:])
        covered += step
    return values


def baselines(depths: Floats) -> Floats:
    """The size of normal breaths in each two minutes of `depths`."""
    ordered = np.sort(sliding_window_view(depths, BASELINE_S))
    known = np.isfinite(ordered).sum(axis=1)
    levels = ordered[np.arange(len(known)), (_BASELINE_QUANTILE * known).astype(int)]
    return np.where(known >= _LEAST_BASELINE_S, levels, np.nan)
