"""The rate of breathing in a window: breaths are counted in a band around its strongest rhythm."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from scipy import fft

from hypnod.sensors.conditioning import RESP
from hypnod.sensors.features.common import centred, changes, mean, rms
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S

CLEAR: Final = 0.38
"""The clarity that noise of any colour seldom reaches."""

_SLOWEST_PER_MIN, _FASTEST_PER_MIN = 4, 65
_BINS: Final = 2 * EPOCH_S * RESP.rate_hz
_HZ: Final = fft.rfftfreq(_BINS, 1 / RESP.rate_hz)
# Drift outweighs breathing in many sensors, and has its power at the slowest rates.
_WEIGHTS: Final = _HZ * (60 * _HZ >= _SLOWEST_PER_MIN) * (60 * _HZ <= _FASTEST_PER_MIN)
_PEAK_HZ: Final = 0.045
# Slower than this, a window holds so few cycles that noise looks regular by chance.
_ENOUGH_CYCLES_HZ: Final = 0.2
# A breath swings both ways by this share of the signal's standard deviation.
_SWING: Final = 0.3
# A signal rests where its slope is under this share of the usual one. A sine does so for a tenth
# of the time.
_AT_REST: Final = 0.2
_RESTING_SHARE: Final = 0.22
_WIDE_GAINS: Final = 1 / (1 + (_HZ / 1.0) ** 6)


def breath_rates(series: Sequence[Floats]) -> list[tuple[float | None, float]]:
    """Each window's breaths a minute, and its clarity: the share of its power in that rhythm."""
    if not series:
        return []
    rows = centred(np.array(series))
    # A movement may be many times a breath's size.
    limit = 3 * np.sort(np.abs(rows))[:, 3 * rows.shape[1] // 4, None]
    spectra = fft.rfft(np.minimum(np.maximum(rows, -limit), limit), _BINS)
    power = np.abs(spectra) ** 2 * _WEIGHTS
    rhythm_hz = np.maximum(_HZ[power.argmax(axis=1, keepdims=True)], _HZ[1])
    shares = (power * (abs(_HZ - rhythm_hz) < _PEAK_HZ)).sum(axis=1) / (power.sum(axis=1) + 1e-300)
    clarities = shares * np.minimum(rhythm_hz[:, 0] / _ENOUGH_CYCLES_HZ, 1)

    # The band runs from 0.4 to 1.7 times the rhythm, which keeps out drift and the heartbeat.
    ratio = (_HZ / rhythm_hz) ** 2
    gains = ratio / (ratio + 0.4**2) / (1 + (ratio / 1.7**2) ** 3)
    # A rest after each breath can make a harmonic the strongest rhythm, and so narrow a band would
    # then draw waves across the rests. Such a signal is clean enough to count as it is.
    slopes = np.abs(changes(rows, 2))
    resting = mean(slopes < _AT_REST * rms(slopes)[:, None]) > _RESTING_SHARE
    gains[resting] = _WIDE_GAINS
    breaths = fft.irfft(spectra * gains)[:, : rows.shape[1]]
    swings = _SWING * rms(centred(breaths))[:, None]
    sides = (breaths > swings).astype(np.int8) - (breaths < -swings)
    return list(zip(map(_rate_of, sides), clarities.tolist(), strict=True))


def _rate_of(sides: Floats) -> float | None:
    """From where a signal is above its upper threshold (1) or below its lower one (−1)."""
    (beyond,) = sides.nonzero()
    side = sides[beyond]
    turns = beyond[1:][side[1:] != side[:-1]].tolist()
    # Whole breaths, from each of the two phases.
    spans = [(len(each) - 1, each[-1] - each[0]) for each in (turns[::2], turns[1::2]) if each]
    breaths, samples = sum(count for count, _ in spans), sum(length for _, length in spans)
    if samples < 0.6 * len(sides):
        return None
    rate = 60 * RESP.rate_hz * breaths / samples
    return rate if rate <= _FASTEST_PER_MIN else None
