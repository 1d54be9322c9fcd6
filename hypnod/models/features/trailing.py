"""Rhythms too slow for one window: cycles of apnoea and arousal, in heart rate or in breathing.

A view may give, beside its features, the course of one quantity through the window at 2 Hz. These
features are of the courses of a sensor's last two and last five minutes, joined.
"""

import numpy as np
from scipy import fft

from hypnod.sensors.features.common import (
    as_columns,
    band_matrix,
    centred,
    changes,
    entropy,
    lag_matrix,
    mean,
    moments,
)
from hypnod.sensors.signals import Floats

COURSE_SAMPLES = 60
EPOCHS = 10
_SPANS = (4, EPOCHS)
_EDGES_HZ = (0.003, 0.012, 0.025, 0.045, 0.08, 0.15, 0.4, 1)
_KINDS = (
    *(f"power_{low}hz" for low in _EDGES_HZ[:-1]),
    *("fast_entropy", "slow_entropy", "skew", "kurt", "lean", "spread", "cyclic", "dip", "now"),
)
NAMES = tuple(f"{kind}_over_{span}" for span in _SPANS for kind in _KINDS)


def recent_courses(courses: Floats) -> Floats:
    """For each of a sensor's (n, samples), its last `EPOCHS`; the first stands in for earlier."""
    rows = np.maximum(0, np.arange(len(courses))[:, None] + np.arange(1 - EPOCHS, 1))
    recent: Floats = courses[rows]
    return recent


class _Span:
    def __init__(self, epochs: int) -> None:
        self._length = length = epochs * COURSE_SAMPLES
        hz = fft.rfftfreq(length, 0.5)
        self._taper = np.sqrt(np.hanning(length) / length)
        self._bands = band_matrix(hz, _EDGES_HZ)
        self._fast = slice(*hz.searchsorted([0.15, 0.45]))
        self._slow = slice(*hz.searchsorted([0.008, 0.08]))
        self._lags = lag_matrix(length, [0, *range(40, 120)])[self._slow].copy()

    def measure(self, courses: Floats) -> list[Floats]:
        x = centred(courses[:, -self._length :])
        power = np.abs(fft.rfft(x * self._taper)) ** 2 + 1e-8
        bands, fast, slow = power @ self._bands + 1e-4, power[:, self._fast], power[:, self._slow]
        variance, skew, kurtosis = moments(x)
        spread = np.sqrt(variance) + 0.003
        correlation = slow @ self._lags
        return [
            *np.log(bands.T / bands.sum(axis=1)),
            entropy(fast / fast.sum(axis=1, keepdims=True)),
            entropy(slow / slow.sum(axis=1, keepdims=True)),
            skew,
            np.log(kurtosis + 0.1),
            moments(changes(x, 8))[1],
            np.log(spread),
            correlation[:, 1:].max(axis=1) / correlation[:, 0],
            np.log(0.01 - x.min(axis=1)),
            mean(x[:, -COURSE_SAMPLES:]) / spread,
        ]


_MEASURES = [_Span(epochs) for epochs in _SPANS]


def measure(recent: Floats) -> Floats:
    """From (n, `EPOCHS`, `COURSE_SAMPLES`) logarithms, the newest last."""
    courses = recent.reshape(len(recent), -1)
    return as_columns([column for span in _MEASURES for column in span.measure(courses)])
