"""Falls of 3 points or more in one oximeter's SpO2, within two minutes."""

import math
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from hypnod.sensors.signals import Floats

# The limit is just under 3, because a file's scaling shifts whole percentages slightly.
_FALL: Final = 2.95
# After a rise of this much, a further fall is a new dip and counts from its own top.
_REBOUND: Final = 1.5
_BASELINE_S: Final = 120
_MEDIAN_S: Final = 5
_OFFSETS: Final = np.arange(_MEDIAN_S)
_LONGEST_GAP_S: Final = 10
# A desaturation that has not deepened for this long becomes the new baseline.
_SETTLED_S: Final = 120
# An oximeter's last digit flickers, so a fall starts where the reading last was near its top.
_NEAR: Final = 0.5


@dataclass(frozen=True, slots=True)
class Desaturation:
    start_s: float
    duration_s: float
    fall_percent: float
    lowest_percent: float


@dataclass(slots=True)
class DesaturationDetector:
    """Finds desaturations in one reading a second, with NaN in a gap."""

    end_s: float = 0
    known_s: float = 0
    """When there last was a reading."""
    top: float = 0
    """The baseline of the desaturation in progress, or 0 if there is none."""
    start_s: float = 0
    lowest: float = 0
    lowest_s: float = 0
    tail: list[float] = field(default_factory=lambda: [math.nan] * (_MEDIAN_S - 1))
    recent: list[float] = field(default_factory=list)
    """Up to two minutes of readings, since the last desaturation's lowest."""

    def pack(self) -> Floats:
        scalars = [self.end_s, self.known_s, self.top, self.start_s, self.lowest, self.lowest_s]
        return np.array([*scalars, *self.tail, *self.recent])

    @classmethod
    def unpack(cls, packed: Floats) -> "DesaturationDetector":
        end_s, known_s, top, start_s, lowest, lowest_s, *rest = packed.tolist()
        tail, recent = rest[: _MEDIAN_S - 1], rest[_MEDIAN_S - 1 :]
        return cls(end_s, known_s, top, start_s, lowest, lowest_s, tail, recent)

    def add(self, percents: Floats, from_s: int) -> list[Desaturation]:
        """The desaturations that end within these readings.

        A long gap ends one at its last reading.
        """
        tail = self.tail if from_s == self.end_s else [math.nan] * len(self.tail)
        values = tail + percents.tolist()
        self.end_s, self.tail = from_s + len(percents), values[1 - _MEDIAN_S :]
        found = []
        for index, percent in enumerate(without_spikes(np.array(values)).tolist()):
            time_s = from_s + index - _MEDIAN_S // 2
            if time_s - self.known_s > _LONGEST_GAP_S:
                found += self._close(self.known_s)
                self.recent = []
            if math.isnan(percent):
                self.recent += self.recent[-1:]
            else:
                self.known_s = time_s
                found += self._step(percent, time_s)
        return found

    def _step(self, percent: float, time_s: float) -> list[Desaturation]:
        self.recent = [*self.recent[1 - _BASELINE_S :], percent]
        highest = max(self.recent)
        if percent - min(self.recent[self.recent.index(highest) :]) >= _REBOUND:
            self.recent, highest = [percent], percent
        if self.top and highest - self.lowest < _FALL:
            if percent < self.lowest:
                self.lowest, self.lowest_s, self.recent = percent, time_s, [percent]
        elif highest - percent >= _FALL:
            ago_s = next(i for i, p in enumerate(reversed(self.recent)) if p > highest - _NEAR)
            # Apnoeas that follow closely leave no time to recover in full.
            found = self._close(time_s - ago_s)
            self.top, self.start_s = highest, time_s - ago_s + 1
            self.lowest, self.lowest_s, self.recent = percent, time_s, [percent]
            return found
        if not self.top:
            return []
        recovered = 3 * (percent - self.lowest) >= 2 * (self.top - self.lowest) - _NEAR
        return self._close(time_s) if recovered or time_s - self.lowest_s >= _SETTLED_S else []

    def _close(self, time_s: float) -> list[Desaturation]:
        top, self.top = self.top, 0
        fall, lowest = round(top - self.lowest, 1), round(self.lowest, 1)
        return [Desaturation(self.start_s, time_s - self.start_s, fall, lowest)] if top else []


def without_spikes(percents: Floats) -> Floats:
    """The median of each 5 s, or NaN where most of them are unknown.

    Saturation cannot change faster than that, so only artefacts are removed.
    """
    ordered = np.sort(percents[np.arange(len(percents) - _MEDIAN_S + 1)[:, None] + _OFFSETS])
    known = np.isfinite(ordered).sum(axis=1)
    return np.where(2 * known > _MEDIAN_S, ordered[np.arange(len(known)), known // 2], np.nan)
