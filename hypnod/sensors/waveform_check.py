"""What the checks of all waveforms share: the faults that show before any filtering."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from hypnod.sensors.conditioning import Mask, bridged, cosine_terms, mirrored_into_gaps, runs
from hypnod.sensors.signals import Checked, Floats, Window
from hypnod.terms import EPOCH_S, SensorState

# A signal counts as flat if it is constant for this long, which exceeds a slow heart's pause.
_HELD_S: Final = 2.5
_FLAT_TOP_S: Final = 6
# Beyond this a sample is no measurement, and its square could overflow.
_LARGEST_SAMPLE: Final = 1e30
_FEWEST_SAMPLES: Final = 15
NUMERIC_HZ: Final = 2
"""The highest rate at which a bedside monitor gives numeric readings, unless it repeats them."""
# What a file's scaling may add to a whole number.
_ROUNDING: Final = 0.05


@dataclass(frozen=True)
class WaveformCheck:
    """A kind's `check`: rejects windows that are missing, railed or flat, and judges the rest."""

    judge: Callable[[Floats, Mask], Iterable[Checked]]
    """Takes a row of cosine terms for each window, and which of its samples came.

    It filters the rows together, and may measure them together. Its rules take one at a time.
    """
    held_share: float = 1 / 3
    """The share of a window for which the signal may be constant."""
    may_clip: bool = False
    """Whether a wave can still be read when its top and bottom are cut off."""
    rates: tuple[float, float] | None = None
    """The range of the rate that a monitor shows under the same label as the waveform."""

    def __call__(self, windows: Sequence[Window]) -> list[Checked]:
        rows = np.array([window.samples for window in windows], dtype=np.float64)
        present = np.abs(rows) < _LARGEST_SAMPLE
        states = [self._raw_state(*each) for each in zip(windows, rows, present, strict=True)]
        live = [i for i, state in enumerate(states) if state == "ok"]
        results = [Checked(state) for state in states]
        if not live:
            return results
        if len(live) < len(rows):
            rows, present = rows[live], present[live]
        for row, came in zip(rows, present, strict=True):
            if not is_whole(came):
                row[:] = bridged(row, came)
        for i, result in zip(live, self.judge(cosine_terms(rows), present), strict=True):
            results[i] = result
        return results

    def is_rate(self, samples: Floats) -> bool:
        """Whether an epoch's samples are a monitor's readings of the rate, and no waveform."""
        if not self.rates or not self.rates[0] <= samples.max() <= self.rates[1]:
            return False
        changes = np.count_nonzero(samples[1:] != samples[:-1])
        # A monitor renews its reading about once a second, and shows 0 while it has none.
        slow = len(samples) <= NUMERIC_HZ * EPOCH_S or 1 < changes <= EPOCH_S
        if not slow or samples.min() < -_ROUNDING:
            return False
        if changes <= EPOCH_S and np.abs(samples - samples.round()).max() < _ROUNDING:
            return True
        readings = samples[samples > _ROUNDING]
        return readings.min() >= self.rates[0] and not _oscillates(readings, len(samples))

    def _raw_state(self, window: Window, row: Floats, present: Mask) -> SensorState:
        known = row if is_whole(present) else row[present]
        if 2 * len(known) < len(row) or len(row) < _FEWEST_SAMPLES:
            return "missing"
        if self.is_rate(known):
            return "implausible"
        low, high = float(known.min()), float(known.max())
        # A clipped signal rests at its own extremes, whatever the source says of its range.
        limits = [(low, high)] if low < high else []
        if rails := window.sensor.rails:
            limits.append((min(rails), max(rails)))
        for bottom, top in limits:
            near = 1e-4 * (top - bottom)
            if bottom + near >= low or top - near <= high:
                at_rail = (known <= bottom + near) | (known >= top - near)
                if low < bottom or high > top:
                    at_rail &= (known >= bottom - near) & (known <= top + near)
                clipped = 3 * np.count_nonzero(at_rail) > len(row)
                if clipped and not self._is_legible(known, at_rail):
                    return "railed"
        held = known[1:] == known[:-1]
        most = self.held_share * len(known)
        if np.count_nonzero(held) > most and _lasting(held, _HELD_S, len(row)) > most:
            return "flat"
        return "ok"

    def _is_legible(self, samples: Floats, at_rail: Mask) -> bool:
        """Whether the waves only have flat tops, or pause at the level to which they all return."""
        if not self.may_clip or at_rail.mean() > 0.85:
            return False
        if 3 * _lasting(at_rail, _FLAT_TOP_S, len(samples)) <= len(samples):
            return True
        level = np.median(samples[at_rail])
        return len(runs(np.abs(samples - level) < 0.1 * np.ptp(samples))) >= 3


def _lasting(mask: Mask, seconds: float, length: int) -> int:
    """How many samples lie in stretches of the mask that last longer than `seconds`."""
    lengths = np.diff(runs(mask))
    return int(lengths[lengths > seconds * length / EPOCH_S].sum())


def _oscillates(samples: Floats, length: int) -> bool:
    """Whether they swing to the other side within 5 s, as breaths do. A rate only drifts."""
    centred = samples - samples.mean()
    lags = {max(round(half_s * length / EPOCH_S / 2), 1) for half_s in range(1, 11)}
    return any(centred[lag:] @ centred[:-lag] < -0.4 * (centred @ centred) for lag in lags)


def passed(series: Floats, *signs: float) -> Checked:
    """The verdict on a window that passed.

    Its evidence is the lowest of the `signs`, each of which is 0 at its limit and 1 where it is
    beyond doubt.
    """
    return Checked("ok", series, max(-1.0, min(1.0, *signs)))


def filled(series: Floats, present: Mask) -> Floats:
    return series if is_whole(present) else mirrored_into_gaps(series, present)


def is_whole(present: Mask) -> bool:
    return bool(np.count_nonzero(present) == len(present))
