"""Vectorised versions of tsfresh's cheap calculators, for an array with a waveform in each row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hypnod.sensors.features.common import centred, changes, mean, rms
from hypnod.sensors.signals import Floats


def _autocorrelation(x: Floats, lag: int) -> Floats:
    x, pairs = centred(x), max(x.shape[1] - lag, 0)
    variance = np.vecdot(x, x) / x.shape[1]
    return np.where(variance > 1e-8, np.vecdot(x[:, :pairs], x[:, lag:]) / pairs / variance, np.nan)


def _complexity(x: Floats, normalize: bool) -> Floats:
    steps = changes(x)
    length: Floats = np.sqrt(np.vecdot(steps, steps))
    if not normalize:
        return length
    scale = rms(centred(x))
    return np.where(scale != 0, length / scale, 0)


def _mean_of_largest(x: Floats, number_of_maxima: int) -> Any:
    if x.shape[1] <= number_of_maxima:
        return np.full(len(x), np.nan)
    return mean(np.partition(np.abs(x), -number_of_maxima)[:, -number_of_maxima:])


def _share_beyond(x: Floats, r: float) -> Floats:
    x = centred(x)
    return mean(np.abs(x) > r * rms(x)[:, None])


def _over_triples(term: Callable[[Floats, Floats, Floats], Floats]) -> Callable[..., Any]:
    """A calculator that averages `term` over all triples of samples that lie `lag` apart."""

    def calculate(x: Floats, lag: int) -> Any:
        n = max(x.shape[1] - 2 * lag, 0)
        return term(x[:, :n], x[:, lag : lag + n], x[:, 2 * lag :]).sum(axis=1) / max(n, 1)

    return calculate


CALCULATORS: dict[str, Callable[..., Any]] = {
    "absolute_maximum": lambda x: np.abs(x).max(axis=1),
    "autocorrelation": _autocorrelation,
    "c3": _over_triples(lambda a, b, c: a * b * c),
    "cid_ce": _complexity,
    "count_above_mean": lambda x: (centred(x) > 0).sum(axis=1),
    "mean_abs_change": lambda x: mean(np.abs(changes(x))),
    "mean_n_absolute_max": _mean_of_largest,
    "number_crossing_m": lambda x, m: np.diff(x > m).sum(axis=1),
    "ratio_beyond_r_sigma": _share_beyond,
    "time_reversal_asymmetry_statistic": _over_triples(lambda a, b, c: b * (c * c - a * a)),
}
