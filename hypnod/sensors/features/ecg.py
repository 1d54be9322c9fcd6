"""Heart rate and its variability over 30 s, from beat times alone."""

from collections.abc import Sequence

import numpy as np

from hypnod.sensors.features.common import (
    as_columns,
    band_matrix,
    changes,
    entropy,
    log,
    mean,
    rms,
    running_median,
)
from hypnod.sensors.signals import Floats

_GRID_S = np.arange(60) / 2 + 0.25
_EDGES_HZ = (0.02, 0.06, 0.15, 0.25, 0.4, 0.7)
_BINS_HZ = np.arange(0, _EDGES_HZ[-1], 2 / 128)
_BANDS = band_matrix(_BINS_HZ, _EDGES_HZ)
_BREATHING = slice(*_BINS_HZ.searchsorted([0.15, 0.5]))
_RAMP = np.linspace(-1, 1, 60)
_TREND = _RAMP / (_RAMP @ _RAMP)
# Takes out the trend, tapers, and gives each bin's real and imaginary part.
_FOURIER = (np.eye(60) - np.outer(_TREND, _RAMP)) * np.hanning(62)[1:-1]
_FOURIER = (_FOURIER @ np.exp(-2j * np.pi * np.outer(_GRID_S, _BINS_HZ))).view(np.float64)

NAMES = (
    *("rr", "rr_short", "rr_long", "sdnn", "rmssd", "median_step", "irregular", "roughness"),
    *("trend", "drift", "surge", "lopsided"),
    *(f"power_{low}hz" for low in _EDGES_HZ[:-1]),
    *("lf_hf", "breath_rate", "breath_focus"),
)


def _intervals(beats_s: Floats) -> tuple[Floats, Floats, float]:
    """Times and lengths of the normal intervals, and the share that were not normal."""
    rr = changes(beats_s)
    if len(rr) < 4:
        return _GRID_S[:4], np.ones(4), 1.0
    local = running_median(rr, 2)
    normal = np.abs(rr - local) <= 0.2 * local
    if np.count_nonzero(normal) < 4:
        return beats_s[1:], rr, 1.0
    return beats_s[1:][normal], rr[normal], 1 - np.count_nonzero(normal) / len(rr)


def waveform(series: Floats) -> Floats:
    """The intervals, in seconds, on a grid of 2 Hz."""
    times_s, rr, _ = _intervals(series)
    return np.interp(_GRID_S, times_s, rr)


def measure(series: Sequence[Floats]) -> Floats:
    """The features, then the course of the intervals."""
    grids, per_beat = [], []
    for beats_s in series:
        times_s, rr, irregular = _intervals(beats_s)
        steps = np.sort(np.abs(changes(rr)))
        grids.append(np.interp(_GRID_S, times_s, rr))
        usual = steps[len(steps) // 4 :].tolist()
        per_beat.append((steps @ steps / len(steps), sum(usual) / len(usual), irregular))
    square_step, usual_step, irregular_share = np.array(per_beat).T
    grid = np.array(grids)
    level = mean(grid)
    x = grid / level[:, None] - 1
    least, short, shortish, median, long, most = np.sort(x).take([0, 1, 2, 30, -3, -1], axis=1).T
    trend = x @ _TREND
    spectrum = np.abs((x @ _FOURIER).view(np.complex128)) ** 2
    # Each floor is about what beat times on a 4 ms grid add, so that the rate matters little.
    power = np.log(spectrum @ _BANDS + 1e-3).T
    breathing = (spectrum[:, _BREATHING] + 1e-5) ** 2
    breathing /= breathing.sum(axis=1, keepdims=True)
    sdnn = np.log(rms(x) + 0.003)
    rmssd = np.log(np.sqrt(square_step) / level + 0.005)
    columns = (
        log(level),
        log(level * (1 + shortish)),
        log(level * (1 + long)),
        sdnn,
        rmssd,
        np.log(usual_step / level + 0.005),
        np.sqrt(irregular_share),
        rmssd - sdnn,
        np.arcsinh(trend * 50),
        np.log(np.abs(trend) + 0.005),
        np.log(median - short + 0.005),
        (shortish + long - 2 * median) / (most - least + 0.01),
        *power,
        power[1] - np.logaddexp(power[2], power[3]),
        breathing @ _BINS_HZ[_BREATHING],
        entropy(breathing),
    )
    return np.concatenate([as_columns(columns), log(grid)], axis=1)
