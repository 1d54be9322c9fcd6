"""Arithmetic that the views share. It works along the last axis, unless told otherwise.

On one bed's short rows, numpy's `mean`, `std`, `diff` and `stack` spend several times longer on
their arguments than on the numbers, so plainer ones are here.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hypnod.sensors.signals import Floats, Samples

# A double, so that what it is added to becomes one.
_TINY = np.float64(1e-12)


def log(values: Samples) -> Floats:
    """A logarithm that stays finite at zero."""
    return np.log(np.maximum(values, _TINY))


def mean(x: NDArray[Any], axis: int = -1) -> Floats:
    means: Floats = np.add.reduce(x, axis) / x.shape[axis]
    return means


def centred(x: Samples) -> Floats:
    return x - mean(x)[..., None]


def rms(x: Samples) -> Floats:
    """The standard deviation, if the rows are centred."""
    root: Floats = np.sqrt(np.vecdot(x, x) / x.shape[-1])
    return root


def changes(x: NDArray[Any], lag: int = 1) -> NDArray[Any]:
    differences: NDArray[Any] = x[..., lag:] - x[..., :-lag]
    return differences


def as_columns(columns: Sequence[NDArray[Any]]) -> Floats:
    return np.array(columns, dtype=np.float64).T.copy()


def moments(x: Samples) -> tuple[Floats, Floats, Floats]:
    """Variance, skewness and kurtosis of rows with zero mean."""
    square = x * x
    total = np.vecdot(x, x) + x.shape[-1] * _TINY
    variance = total / x.shape[-1]
    skew = np.vecdot(square, x) / (total * np.sqrt(variance))
    return variance, skew, np.vecdot(square, square) / (total * variance)


def entropy(shares: Floats) -> Floats:
    nats: Floats = -np.vecdot(shares, log(shares))
    return nats


@lru_cache(maxsize=256)
def neighbours(
    length: int, reach: int, ends: Literal["reflect", "edge"] = "reflect"
) -> NDArray[np.intp]:
    """For each index, a row of those within `reach` of it."""
    return sliding_window_view(np.pad(np.arange(length), reach, ends), 2 * reach + 1).copy()


def running_median(x: Samples, reach: int, ends: Literal["reflect", "edge"] = "reflect") -> Floats:
    around: Any = x.take(neighbours(x.shape[-1], reach, ends), axis=-1)
    around.sort()
    medians: Floats = around[..., reach]
    return medians


def lag_matrix(length: int, lags: Sequence[int]) -> Floats:
    """From the power in the `rfft` of an even length to the autocorrelation at these lags."""
    return np.fft.irfft(np.eye(length // 2 + 1)).take(lags, axis=1)


def band_matrix(bins_hz: Floats, edges_hz: Sequence[float]) -> Floats:
    """Sums a spectrum over the bands between consecutive edges."""
    bands = [(bins_hz >= low) & (bins_hz < high) for low, high in pairwise(edges_hz)]
    return np.stack(bands, axis=1).astype(np.float64)


def upright(x: Floats) -> Floats:
    """The same waveform whichever way round the leads were attached."""
    return x if np.vecdot(x * x, x) >= 0 else -x
