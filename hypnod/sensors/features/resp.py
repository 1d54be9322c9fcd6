"""Breathing rate, depth and regularity over 30 s."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from hypnod.sensors.features.common import (
    as_columns,
    band_matrix,
    centred,
    changes,
    entropy,
    lag_matrix,
    log,
    mean,
    moments,
    rms,
    upright,
)
from hypnod.sensors.signals import Floats

RATE_HZ = 8
_BINS_HZ = fft.rfftfreq(512, 1 / RATE_HZ)
_EDGES_HZ = (0.03, 0.12, 0.2, 0.3, 0.45, 0.8, 1.5)
_BANDS = band_matrix(_BINS_HZ, _EDGES_HZ)
_BREATHING = slice(*_BINS_HZ.searchsorted([0.12, 0.8]))
_BREATH_LAGS = lag_matrix(512, [0, *range(12, 64)])[_BREATHING]
# The spectrum's, and none for the breaths themselves.
_TAPERS = np.array([np.hanning(242)[1:-1] ** 0.5, np.ones(240)])[:, None]

NAMES = (
    *("depth", "rate", "rate_spread", "entropy", "regularity", "kurt", "skew", "lean"),
    *("depth_spread", "shallowest", "deepest", "pause", "depth_trend", "rate_jitter", "mobility"),
    *(f"power_{low}hz" for low in _EDGES_HZ[:-1]),
)
# In the sensor's own unit, so only its change through the night means anything.
UNITLESS = ("depth",)


def waveform(series: Floats) -> Floats:
    return upright(series / (rms(centred(series)) + 1e-30))


def measure(series: Sequence[Floats]) -> Floats:
    """The features, then the course of the depth of breathing."""
    x = centred(np.array(series))
    depth = rms(x) + 1e-30
    x /= depth[:, None]
    _, skew, kurtosis = moments(x)
    slope_variance, lean, _ = moments(changes(x))

    tapered, plain = fft.rfft(x * _TAPERS, 512)
    spectrum = np.abs(tapered) ** 2 + 1e-9
    spectrum /= spectrum.sum(axis=1, keepdims=True)
    share = spectrum[:, _BREATHING] / spectrum[:, _BREATHING].sum(axis=1, keepdims=True)
    rate = share**2 @ _BINS_HZ[_BREATHING] / np.vecdot(share, share)
    spread = np.vecdot(share, np.abs(np.log(_BINS_HZ[_BREATHING] / rate[:, None])))

    breaths = plain[:, _BREATHING]
    correlation = np.abs(breaths) ** 2 @ _BREATH_LAGS
    # The band is moved down to 0 Hz, which changes neither its size nor how steadily it turns.
    analytic = fft.ifft(breaths, 512)[:, :240]
    size = np.abs(analytic)
    envelope = size[:, 8:-8] / (mean(size[:, 8:-8])[:, None] + 1e-12)
    ordered = np.sort(envelope)
    turn = np.vecdot(analytic[:, 8:-16], analytic[:, 16:-8])
    steadiness = np.abs(turn) / (np.vecdot(size[:, 8:-16], size[:, 16:-8]) + 1e-12)
    columns = (
        np.log(depth),
        np.log(rate),
        log(spread),
        entropy(share),
        correlation[:, 1:].max(axis=1) / (correlation[:, 0] + 1e-12),
        log(kurtosis),
        np.log1p(np.abs(skew)),
        np.log1p(np.abs(lean)),
        np.log(rms(centred(envelope)) + 0.02),
        np.log(ordered[:, 22] + 0.05),
        log(ordered[:, -8]),
        np.sqrt(mean(1 / (1 + (2 * envelope) ** 6))),
        mean(envelope[:, 112:]) - 1,
        np.log(1.002 - steadiness),
        np.log(slope_variance),
    )
    course = size[:, ::4]
    course = np.log(depth)[:, None] + log(course + 0.1 * mean(course)[:, None])
    return np.concatenate([as_columns(columns), np.log(spectrum @ _BANDS + 1e-3), course], axis=1)
