"""The rate of breathing in a window: breaths are counted in a band around its strongest rhythm."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np
from scipy import fft

from hypnod.sensors.conditioning import RESP
from hypnod.sensors.features.common import centred, changes, mean, rms
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S

_SLOWEST_PER_MIN, _FASTEST_PER_MIN = 4, 65
_BINS: Final = 2 * EPOCH_S * RESP.rate_hz
_HZ: Final = fft.rfftfreq(_BINS, 1 / RESP.rate_hz)
# Drift outweighs breathing in many sensors, and has its power at the slowest rates.
_WEIGHTS: Final = _HZ * (60 * _HZ >= _SLOWEST_PER_MIN) * (60 * _HZ <= _FASTEST_PER_MIN)
# A breath swings both ways by this share of the signal's standard deviation.
_SWING: Final = 0.3
_EDGE: Final = 2 * RESP.rate_hz
# A signal rests where its slope is under this share of the usual one. A sine does so for a tenth
# of the time.
_AT_REST: Final = 0.2
_RESTING_SHARE: Final = 0.22
_WIDE_GAINS: Final = 1 / (1 + (_HZ / 1.0) ** 6)


def breath_rates(series: Sequence[Floats]) -> list[tuple[float | None, float]]:
    """Each window's breaths a minute, and the SD of their lengths as a share of the mean."""
    if not series:
        return []
    rows = centred(np.array(series))
    # A movement may be many times a breath's size.
    limit = 3 * np.sort(np.abs(rows))[:, 3 * rows.shape[1] // 4, None]
    spectra = fft.rfft(np.minimum(np.maximum(rows, -limit), limit), _BINS)
    power = np.abs(spectra) ** 2 * _WEIGHTS
    rhythm_hz = np.maximum(_HZ[power.argmax(axis=1, keepdims=True)], _HZ[1])

    # The band runs from 0.4 to 1.7 times the rhythm, which keeps out drift and the heartbeat.
    ratio = (_HZ / rhythm_hz) ** 2
    gains = ratio / (ratio + 0.4**2) / (1 + (ratio / 1.7**2) ** 3)
    # A rest after each breath can make a harmonic the strongest rhythm, and the narrow band would
    # then add false breaths within the rests. Such a signal is clean enough for a wide band.
    slopes = np.abs(changes(rows, 2))
    resting = mean(slopes < _AT_REST * rms(slopes)[:, None]) > _RESTING_SHARE
    gains[resting] = _WIDE_GAINS
    breaths = fft.irfft(spectra * gains)[:, : rows.shape[1]]
    breaths /= _SWING * rms(centred(breaths))[:, None] + 1e-300
    return [_count(row) for row in breaths]


def _count(breaths: Floats) -> tuple[float | None, float]:
    """The rate and the unevenness, from the crossings of +1 and −1 in turn (a Schmitt trigger)."""
    (beyond,) = (np.abs(breaths) > 1).nonzero()
    side = np.sign(breaths[beyond])
    turned = side[1:] != side[:-1]
    at, threshold = beyond[1:][turned], side[1:][turned]
    turns = at - (breaths[at] - threshold) / (breaths[at] - breaths[at - 1])
    # Each length is that of a whole breath, measured from rising and from falling crossings.
    lengths = turns[2:] - turns[:-2]
    if lengths.sum() < 0.6 * len(breaths):
        return None, math.inf
    rate = 60 * RESP.rate_hz / float(lengths.mean())
    # The filters distort the breaths at the window's ends.
    inner = lengths[(turns[:-2] > _EDGE) & (turns[2:] < len(breaths) - _EDGE)]
    unevenness = float(inner.std() / inner.mean()) if len(inner) >= 3 else math.inf
    return rate if rate <= _FASTEST_PER_MIN else None, unevenness
