"""What apnoea does to the heart: it slows in each pause and races after it, about once a minute."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hypnod.sensors.features.common import changes, mean, running_median
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S

Memory = dict[str, NDArray[Any]]

_RATE_HZ: Final = 2
_EACH: Final = EPOCH_S * _RATE_HZ
_EPOCHS: Final = 8
_LENGTH: Final = _EPOCHS * _EACH
_GRID_S: Final = (np.arange(_EACH) + 0.5) / _RATE_HZ
_KEPT: Final = 0.5 ** (1 / np.array([[6], [30]]))
"""The decay per epoch of the running means, whose half-lives are 3 and 15 minutes."""
_SWINGS, _RIPPLES = 18, 12
"""The numbers of recent 5 s steps that are features: of the slow swings, and of the fast ripple."""
_FLOOR: Final = 0.003
"""The variation of the intervals that errors in the timing of beats would cause by themselves."""


def _wavelets(span_s: int, hz: Floats) -> NDArray[np.complex128]:
    """A column for each frequency, which looks at the last `span_s` and most at their end."""
    age = np.arange(_LENGTH)[::-1, None] / (span_s * _RATE_HZ)
    taper = np.sin(np.pi * np.minimum(age + 0.01, 1) ** 0.7)
    taper /= taper.sum()
    waves = np.exp(2j * np.pi * hz * span_s * age)
    columns: NDArray[np.complex128] = taper * (waves - (taper * waves).sum(axis=0))
    return columns


def _bands(span_s: int, edges_hz: Sequence[float]) -> tuple[NDArray[np.complex128], list[int]]:
    each = [np.arange(low, high - 1e-9, 0.8 / span_s) for low, high in pairwise(edges_hz)]
    return _wavelets(span_s, np.concatenate(each)), [len(hz) for hz in each]


_SPECTRA: Final = (
    _bands(240, (0.004, 0.009, 0.014, 0.02, 0.027, 0.036, 0.05, 0.07)),
    _bands(120, (0.01, 0.02, 0.033, 0.05, 0.08, 0.12)),
    _bands(50, (0.02, 0.05, 0.1, 0.15, 0.2, 0.26, 0.33, 0.42, 0.55)),
)
# Each wavelet's real and imaginary part, side by side.
_BANK: Final = np.hstack([columns for columns, _ in _SPECTRA]).view(np.float64)
_BAND_STARTS: Final = 2 * np.cumsum([0, *(size for _, sizes in _SPECTRA for size in sizes)])[:-1]


def features(epochs: Sequence[tuple[Memory, int, Floats]]) -> Floats:
    """A row of features for each (night's memory, epoch number, beat times).

    Each night's epochs must come in order.
    """
    courses = np.array([_remember(*epoch) for epoch in epochs], np.float64)
    lasting, passing = _describe(courses)
    means = np.array([_means(each[0], row) for each, row in zip(epochs, lasting, strict=True)])
    # Only the change in heart rate is a feature. The rate itself would identify the person.
    rates = lasting[:, :1] - means[:, :, 0]
    slow = means[:, :, 1:].reshape(len(epochs), -1)
    return np.concatenate([lasting[:, 1:], slow, rates, passing], axis=1)


def _remember(memory: Memory, epoch: int, times_s: Floats) -> NDArray[np.float32]:
    """The log of the interval between beats over the last four minutes, NaN where unknown."""
    (last,) = memory.get("apnoea/epoch", [-_EPOCHS])
    passed = min(max(epoch - int(last), 1), _EPOCHS)
    course = np.full(_LENGTH, np.nan, np.float32)
    course[: _LENGTH - passed * _EACH] = memory.get("apnoea/course", course)[passed * _EACH :]
    logs = np.log(changes(times_s))
    # Ectopic and missed beats stand out from the median of five intervals.
    normal = np.abs(logs - running_median(logs, 2, "edge")) < 0.2
    course[-_EACH:] = np.interp(_GRID_S, times_s[1:][normal], logs[normal])
    memory["apnoea/course"], memory["apnoea/epoch"] = course, np.array([epoch])
    return course


def _describe(courses: Floats) -> tuple[Floats, Floats]:
    """The features that are worth a running mean, and those of the moment."""
    known = np.isfinite(courses)
    count = known.sum(axis=1, keepdims=True)
    x = np.where(known, courses, 0.0)
    level = x.sum(axis=1, keepdims=True) / count
    x -= level * known
    coverage = count / _LENGTH
    power = np.add.reduceat((x @ _BANK) ** 2, _BAND_STARTS, axis=1)
    spectrum = 0.5 * np.log(power + 0.1 * _FLOOR**2)
    size = mean(spectrum)[:, None]

    # In steps of 5 s: the slow swings, and how much breathing moves the heart.
    steps = x.reshape(len(x), -1, 5 * _RATE_HZ)
    quick = np.log(mean(np.abs(changes(steps, 2))) + _FLOOR)
    seen = known[:, :: 5 * _RATE_HZ].astype(np.float64)
    usual = (np.vecdot(quick, seen) / seen.sum(axis=1))[:, None]
    series = np.zeros((len(x), 3, steps.shape[1]))
    series[:, 0], series[:, 1] = mean(steps), (quick - usual) * seen
    series[:, 2, 1:] = changes(series[:, 0]) * seen[:, 1:]
    covered = coverage * steps.shape[1]
    spread = np.sqrt(np.vecdot(series, series) / covered) + _FLOOR
    unit = series / spread[:, :, None]
    squared = unit * unit
    skew = np.vecdot(squared, unit) / covered
    kurtosis = np.log(np.vecdot(squared, squared) / covered + 0.5)
    coupling = np.vecdot(unit[:, 1:2], unit[:, ::2]) / steps.shape[1]
    lagged = np.array([[np.correlate(each, each, "same") for each in row] for row in unit[:, :2]])
    # Lag 0 is in the middle.
    lagged = lagged[:, :, steps.shape[1] // 2 :] / steps.shape[1]
    rhythm = [lagged[:, :, 1], lagged[:, :, 2:9].min(axis=2), lagged[:, :, 6:20].max(axis=2)]
    shape = [np.log(spread), np.arcsinh(skew), kurtosis, coupling, *rhythm]
    lasting = [level, size, usual, spectrum - size, *shape]
    passing = [coverage, unit[:, 0, -_SWINGS:], unit[:, 1, -_RIPPLES:]]
    return np.concatenate(lasting, axis=1), np.concatenate(passing, axis=1)


def _means(memory: Memory, row: Floats) -> Floats:
    """Running means, which are plain means until the night is as long as their memory."""
    sums = _KEPT * memory.get("apnoea/means", 0.0) + np.concatenate([row, [1.0]])
    memory["apnoea/means"] = sums
    means: Floats = sums[:, :-1] / sums[:, -1:]
    return means


WIDTH: Final = features([({}, 0, np.arange(float(EPOCH_S)))]).shape[1]
LASTING: Final = WIDTH - 1 - _SWINGS - _RIPPLES
"""The number of leading features that describe minutes of signal, and not just the last steps."""
