"""The spectrum and shape of 30 s of EEG.

The first features, `TAUGHT`, follow the definitions of Vallat and Walker (2021), so that their
classifier can be asked about them during training. Skewness is taken without its sign.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray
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
    running_median,
    upright,
)
from hypnod.sensors.signals import Floats

RATE_HZ = 100
Singles = NDArray[np.float32]

BANDS = ("sdelta", "fdelta", "theta", "alpha", "sigma", "beta")
_EDGES_HZ = (0.4, 1, 4, 8, 12, 16, 30)
_FINE_HZ = (0.5, 1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 25, 30)
_BURST_HZ = (0.5, 2, 4, 8, 11.5, 15.5, 30)
_LEADING_HZ = (2, 4, 6, 7.5, 9, 11, 12.5, 15, 20, 30)

TAUGHT = (
    *("std", "iqr", "kurt", "nzc", "hmob", "hcomp"),
    *BANDS,
    *("dt", "ds", "db", "at", "abspow", "skew", "perm", "higuchi", "petrosian"),
)
_BY_BAND = (
    *(f"power_{low}hz" for low in _FINE_HZ[:-1]),
    *(f"{kind}_{low}hz" for kind in ("burst", "spread", "trend") for low in _BURST_HZ[:-1]),
    *(f"together_{low}_{high}hz" for low, high in combinations(_BURST_HZ[:-1], 2)),
    *(f"leading_{low}hz" for low in _LEADING_HZ[:-1]),
)
NAMES = (
    *TAUGHT,
    *_BY_BAND,
    *("alpha_peak", "sigma_peak", "alpha_share", "spindle", "spikiness", "pulse"),
)


def _simpson(low_hz: float, high_hz: float) -> Floats:
    """Weights that integrate a spectrum with 0.2 Hz bins by Simpson's rule."""
    first, last = round(low_hz * 5), round(high_hz * 5)
    weights = np.zeros(151)
    for start in range(first, last - 1, 2):
        weights[start : start + 3] += np.array([1, 4, 1]) / 3
    if (last - first) % 2:
        weights[last - 2 : last + 1] += np.array([-1, 8, 5]) / 12
    return weights / 5


def _for_density(taper: Floats) -> Singles:
    """Scaled so that the squared spectrum is a power density."""
    scaled: Singles = (taper * np.sqrt(2 / (RATE_HZ * (taper @ taper)))).astype(np.float32)
    return scaled


_INTEGRALS = np.stack([_simpson(*band) for band in (*pairwise(_EDGES_HZ), (0.4, 30))], axis=1)
_HAMMING = _for_density(np.hamming(501)[:-1])
_HANN = _for_density(np.hanning(201)[:-1])
_MEDIAN_BIAS = sum((-1) ** (k + 1) / k for k in range(1, 12))
_SHORT_HZ = np.arange(61) / 2
_FINE = band_matrix(_SHORT_HZ, _FINE_HZ)
_BURST = band_matrix(_SHORT_HZ, _BURST_HZ)
# For a squared spectrum, whose usual slope it takes off.
_LEADING = band_matrix(_SHORT_HZ, _LEADING_HZ) * (_SHORT_HZ[:, None] + 0.5) ** 2.4
_PAIRS = np.flatnonzero(~np.tri(len(_BURST_HZ) - 1, dtype=bool))
# The last ten segments less the others.
_TREND = np.repeat([-1 / 19, 1 / 10], [19, 10])
_BESIDE_ALPHA = np.isin(_SHORT_HZ, (5.5, 6, 6.5, 14, 14.5, 15)) / 6
_BESIDE_SIGMA = np.isin(_SHORT_HZ, (10.5, 11, 16.5, 17)) / 4
_LAGS = np.arange(1, 11)
_ONES = np.ones(30 * RATE_HZ, np.float32)
_LOG_LAGS = centred(np.log(_LAGS))
_HEART_LAGS = lag_matrix(800, [0, *range(8, 45)])


def measure(series: Sequence[Floats]) -> Floats:
    x = _without_lines(np.array(series, dtype=np.float32))
    slope = changes(x)
    columns = _waveform(x, slope) | _spectrum(x) | _bursts(x) | _pulse(slope)
    return as_columns([columns[name] for name in NAMES])


def waveform(series: Floats) -> Floats:
    return upright(series)


def _without_lines(x: Singles) -> Singles:
    """Level narrow peaks from 17 Hz up: there they come from equipment and pass for arousal."""
    spectrum = fft.rfft(x)
    spectrum[:, 0] = 0
    fast = spectrum[:, 16 * 30 : 36 * 30]
    power = mean((fast.real**2 + fast.imag**2).reshape(len(x), -1, 6))
    gain = np.sqrt(np.minimum(1, 2.5 * running_median(power, 5) / (power + 1e-20)))
    fast[:, 30:-30] *= gain[:, 5:-5].repeat(6, axis=1)
    levelled: Singles = fft.irfft(spectrum)
    return levelled


def _waveform(x: Singles, slope: Singles) -> dict[str, Floats]:
    length = x.shape[1]
    variance, skew, kurtosis = moments(x)
    slope_variance, _, slope_kurtosis = moments(slope)
    mobility = log(slope_variance / variance) / 2
    ordered = np.sort(x, axis=1)
    curve = as_columns([_length_of_curve(x, lag) for lag in _LAGS.tolist()])
    curve /= (length - _LAGS) * _LAGS**2
    positive = x > 0
    crossings = _count(positive[:, 1:] != positive[:, :-1])
    patterns = _patterns(slope > 0, x[:, 2:] > x[:, :-2])
    turns = patterns[:, 2:6].sum(axis=1)
    return {
        "std": np.log(variance) / 2,
        "iqr": log(ordered[:, -length // 4 - 1] - ordered[:, length // 4]),
        "kurt": log(kurtosis),
        "skew": np.log1p(np.abs(skew)),
        "nzc": np.log1p(crossings),
        "hmob": mobility,
        "hcomp": log(rms(centred(changes(slope))) ** 2 / slope_variance) / 2 - mobility,
        "perm": entropy(patterns / (length - 2)) / np.log(6),
        "higuchi": log(curve) @ _LOG_LAGS / -(_LOG_LAGS @ _LOG_LAGS),
        "petrosian": np.log(length) / np.log(length**2 / (length + 0.4 * turns)),
        "spikiness": log(slope_kurtosis),
    }


def _length_of_curve(x: Singles, lag: int) -> Singles:
    steps = changes(x, lag)
    total: Singles = np.vecdot(np.abs(steps, out=steps), _ONES[: steps.shape[1]])
    return total


def _count(mask: NDArray[np.bool]) -> NDArray[np.intp]:
    """How many are true in each row. Packed, they are counted several times faster."""
    counts: NDArray[np.intp] = np.bitwise_count(np.packbits(mask, axis=-1)).sum(-1, np.intp)
    return counts


def _patterns(rising: NDArray[np.bool], above: NDArray[np.bool]) -> NDArray[np.intp]:
    """How often three samples come in each order. Columns 2 to 5 are the troughs and peaks."""
    steps = rising.view(np.uint8)
    orders = 4 * steps[:, :-1] + 2 * steps[:, 1:] + above.view(np.uint8)
    return _count(orders[:, None] == np.arange(8, dtype=np.uint8)[:, None])


def _periodograms(x: Singles, taper: Singles) -> Singles:
    """Power densities up to 30 Hz of half-overlapping segments: (windows, segments, bins)."""
    halves = x.reshape(len(x), -1, len(taper) // 2)
    segments = np.concatenate([halves[:, :-1], halves[:, 1:]], axis=2)
    segments *= taper
    density: Singles = np.abs(fft.rfft(segments)[..., : 30 * len(taper) // RATE_HZ + 1]) ** 2
    return density


def _spectrum(x: Singles) -> dict[str, Floats]:
    median = np.sort(_periodograms(x, _HAMMING), axis=1)[:, 5] / _MEDIAN_BIAS
    power = log(median @ _INTEGRALS).T
    band = dict(zip(BANDS, power[:-1] - power[-1], strict=True))
    delta = np.logaddexp(band["sdelta"], band["fdelta"])
    return band | {
        "dt": delta - band["theta"],
        "ds": delta - band["sigma"],
        "db": delta - band["beta"],
        "at": band["alpha"] - band["theta"],
        "abspow": power[-1],
    }


def _bursts(x: Singles) -> dict[str, Floats]:
    """What comes and goes within the window: spindles, K-complexes, alpha runs and arousals."""
    density = _periodograms(x, _HANN).astype(np.float64)
    fine = mean(log(density @ _FINE), axis=1)
    course = log(_BURST.T @ density.mT)
    _, _, theta, alpha, sigma, beta = course.swapaxes(0, 1)
    ordered, swings = np.sort(course), centred(course)
    spread = rms(swings)
    swings /= spread[..., None] + 1e-6
    together = (swings @ swings.mT).reshape(len(x), -1) / swings.shape[2]
    # Which rhythm stands out of each segment.
    leading = density**2 @ _LEADING + 1e-24
    by_band = [
        centred(fine),
        mean(ordered[..., -2:]) - ordered[..., 14],
        np.log(0.1 + spread),
        course @ _TREND,
        together.take(_PAIRS, axis=1),
        np.log(0.02 + mean(leading / leading.sum(axis=2, keepdims=True), axis=1)),
    ]
    usual = log(mean(density, axis=1))
    return dict(zip(_BY_BAND, np.concatenate(by_band, axis=1).T, strict=True)) | {
        "alpha_peak": usual[:, 16:24].max(axis=1) - usual @ _BESIDE_ALPHA,
        "sigma_peak": usual[:, 24:31].max(axis=1) - usual @ _BESIDE_SIGMA,
        "alpha_share": mean(np.tanh(alpha - theta)),
        "spindle": mean(np.sort(sigma - (theta + beta) / 2)[:, -3:]),
    }


def _pulse(slope: Singles) -> dict[str, Floats]:
    """How far the steep parts repeat at the rate of a heart."""
    envelope = np.abs(slope[:, :2996]).reshape(len(slope), -1, 4) @ np.ones(4)
    correlation = np.abs(fft.rfft(centred(envelope), 800)) ** 2 @ _HEART_LAGS
    contrast = correlation[:, 1:].max(axis=1) - correlation[:, 1:].min(axis=1)
    return {"pulse": np.log(0.05 + contrast / (correlation[:, 0] + 1e-12))}
