"""Heartbeats in a window of ECG.

Beats are the peaks of the smoothed energy in the QRS band. Energy has no polarity and is taken at
one rate, and its peak is a steadier mark than the R wave, which may swap places with the S wave.
Only the window's own samples are used, and at most five candidates a second are examined.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Final

import numpy as np
from scipy import ndimage

from hypnod.sensors.conditioning import Band
from hypnod.sensors.features.common import running_median
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, SensorState

QRS: Final = Band(100, rise_hz=(4.0, 10.0), fall_hz=(20.0, 30.0), trend_degree=2)
_SMOOTHING_S: Final = 0.025
_GAUSSIAN: Final = np.exp(-0.5 * (np.arange(-10, 11) / (_SMOOTHING_S * QRS.rate_hz)) ** 2)
_SMOOTHER: Final = _GAUSSIAN / _GAUSSIAN.sum()
_REFRACTORY_S: Final = 0.2
# Nearer to the window's end than this, a beat merges with its mirror image and its time is off.
_MARGIN_S: Final = 0.06
# Rates from 25 to 220 a minute, and their swing from beat to beat.
_SHORTEST_INTERVAL_S: Final = 0.24
_PAUSE_S: Final = 3.0
# Long enough to hold a beat.
_STRETCH_S: Final = 2


@dataclass(frozen=True, slots=True)
class Beats:
    times_s: Floats
    height: float
    """Of the typical beat's envelope, in the signal's unit."""
    contrast: float
    """That height over what lies between beats. The peaks of noise reach about 2.5."""

    @property
    def clear(self) -> bool:
        """Fast, wide beats leave little calm between them, but keep time as noise cannot."""
        if not 3 < self.contrast <= 4.5:
            return self.contrast > 4.5
        return _middle(np.abs(np.diff(self.times_s, 2)).tolist()) < 0.02


def find_beats(series: Floats, samples: int) -> Beats:
    """The beats in a band such as `QRS`, timed from the first of a window's so many samples."""
    return beats_in(np.sqrt(ndimage.correlate1d(series * series, _SMOOTHER)), samples)


def beats_in(envelope: Floats, samples: int) -> Beats:
    """The beats among the peaks of an envelope at 100 Hz, from a window of so many samples."""
    envelope = envelope + 1e-30
    reach, margin = round(_REFRACTORY_S * QRS.rate_hz), round(_MARGIN_S * QRS.rate_hz)
    peaks = envelope == ndimage.maximum_filter1d(envelope, 2 * reach + 1)
    peaks[1:] &= envelope[1:] > envelope[:-1]
    at = peaks[margin:-margin].nonzero()[0] + margin

    stretch = _STRETCH_S * QRS.rate_hz
    tallest = envelope.reshape(-1, stretch).max(axis=1)
    # Inside a gap there are no beats nearby to compare with, only the filter's ripple.
    levels = np.maximum(running_median(tallest, 2), 0.15 * sorted(tallest.tolist())[-4])
    floor = float(np.sort(envelope[::5])[len(envelope) // 15])

    at = at[_choose((at / QRS.rate_hz).tolist(), (envelope[at] / levels[at // stretch]).tolist())]
    before, top, after = np.log(envelope[np.add.outer((-1, 0, 1), at)])
    shift = (after - before) / np.maximum(2 * (2 * top - before - after), 1e-12)
    # The cosine transform places each sample in the middle of its period.
    times_s = (at + shift + 0.5) / QRS.rate_hz - 0.5 * EPOCH_S / samples
    height = _middle(envelope[at].tolist())
    return Beats(times_s, height, contrast=height / floor)


def rhythm_state(times_s: Floats, needed_s: float) -> SensorState:
    """Whether a heart could have beaten at these times, for so many seconds of the window."""
    intervals_s = [b - a for a, b in pairwise(times_s.tolist())]
    possible_s = [each for each in intervals_s if _SHORTEST_INTERVAL_S < each < _PAUSE_S]
    if 2 * len(possible_s) < len(intervals_s):
        return "no_beats"
    if sum(possible_s) < needed_s:
        return "missing"
    # Ectopic beats may repeat at every second or third beat, and even atrial fibrillation is more
    # orderly than chance.
    allowed_s = 0.3 * _middle(possible_s)
    for lag in 1, 2, 3:
        pairs = zip(possible_s, possible_s[lag:], strict=False)
        if _middle([abs(b - a) for a, b in pairs]) < allowed_s:
            return "ok"
    return "no_beats"


def _choose(time: list[float], height: list[float]) -> list[int]:
    """Which candidates are beats, by the rhythm and their height relative to beats nearby."""
    tall = [i for i, value in enumerate(height) if value > 0.45]
    if len(tall) < 3:
        return tall
    usual_s = _middle([time[b] - time[a] for a, b in pairwise(tall)])

    beats: list[int] = []
    for i in tall:
        if beats and time[i] - time[beats[-1]] < 0.36 and height[i] < 0.6 * height[beats[-1]]:
            continue  # a T wave
        if len(beats) > 1 and time[i] - time[beats[-2]] < 1.25 * usual_s:
            beats.pop()  # an artefact inside an interval of the usual length
        beats.append(i)

    missed: list[int] = []
    for first, last in pairwise([-1, *beats, len(time)]):
        start = time[first] if first >= 0 else -0.5 * usual_s
        stop = time[last] if last < len(time) else EPOCH_S + 0.5 * usual_s
        if stop - start > 1.5 * usual_s:
            for i in sorted(range(first + 1, last), key=lambda i: -height[i]):
                others = [start, stop, *(time[j] for j in missed)]
                if height[i] > 0.2 and min(abs(time[i] - t) for t in others) > 0.6 * usual_s:
                    missed.append(i)
    return sorted(beats + missed)


def _middle(values: list[float]) -> float:
    return sorted(values)[len(values) // 2] if values else 0.0
