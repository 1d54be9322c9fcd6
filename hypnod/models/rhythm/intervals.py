"""What one epoch's intervals between beats show of the rhythm."""

from typing import Final

import numpy as np

from hypnod.sensors.signals import Floats

_FEWEST_INTERVALS: Final = 6
# Longer than this, an interval is more often a gap in the recording than a pause.
_LONGEST_S: Final = 3.5
# About what the timing of beats adds to the log of an interval.
_JITTER: Final = 0.005
_QUANTILES: Final = np.array([0.25, 0.5, 0.75, 0.9])
_EARLY: Final = np.array([[0.08], [0.16], [0.32]])
_LAGS: Final = (1, 2, 3, 4)
# A paced beat is this near to its time, even in a pulse wave or on a recorder's uneven tape.
_ON_TIME_S: Final = 0.06
_BEATS_AVERAGED: Final = 6

PATTERN_WIDTH: Final = 27
WIDTH: Final = PATTERN_WIDTH + 2


def summary(times_s: Floats | None) -> Floats:
    """`PATTERN_WIDTH` features for the network, then the two numbers of `_steadiness`.

    All are NaN for an epoch with too few beats.
    """
    intervals_s = np.zeros(0) if times_s is None else times_s[1:] - times_s[:-1]
    intervals_s = intervals_s[intervals_s < _LONGEST_S]
    if len(intervals_s) < _FEWEST_INTERVALS:
        return np.full(WIDTH, np.nan)
    usual_s = float(np.sort(intervals_s)[len(intervals_s) // 2])
    pattern = _pattern(np.log(intervals_s / usual_s))
    return np.concatenate([[np.log(usual_s)], pattern, _steadiness(intervals_s, usual_s)])


def _pattern(x: Floats) -> Floats:
    """From the logs of the intervals over their median.

    Breathing moves the intervals in smooth waves. Fibrillation leaves no order among them. An
    ectopic beat gives a short interval and then a long one, and a missed beat only a double one.
    """
    steps = x[1:] - x[:-1]
    # The change over two and over three beats is small in bigeminy and in trigeminy.
    sizes = [x, steps, x[2:] - x[:-2], x[3:] - x[:-3]]
    quantiles = [np.sort(np.abs(each))[(_QUANTILES * len(each)).astype(int)] for each in sizes]
    clipped = np.clip(x, -0.4, 0.4)
    clipped -= clipped.sum() / len(x)
    power = clipped @ clipped + len(x) * _JITTER**2
    correlations = [clipped[lag:] @ clipped[:-lag] / power for lag in _LAGS]
    dips = np.minimum(-steps[:-1], steps[1:])
    early = ((dips > _EARLY) & (x[1:-1] < -_EARLY / 4)).sum(axis=1)
    turns = np.count_nonzero(steps[1:] * steps[:-1] < 0)
    doubled = np.count_nonzero(np.abs(x - np.log(2)) < 0.12)
    long = np.count_nonzero(x > 0.3)
    shares = np.sqrt(np.array([*early, turns, doubled, long]) / len(x))
    return np.concatenate([np.log(np.concatenate(quantiles) + _JITTER), correlations, shares])


def _steadiness(intervals_s: Floats, usual_s: float) -> list[float]:
    """The SD of the mean of six intervals, and the mean of them all, in seconds.

    Means leave out the jitter of the beats' times. Both are infinite unless most beats are on time.
    """
    on_time_s = intervals_s[np.abs(intervals_s - usual_s) < _ON_TIME_S]
    if len(on_time_s) < max(0.75 * len(intervals_s), 2 * _BEATS_AVERAGED):
        return [np.inf, np.inf]
    sums_s = on_time_s.cumsum()
    means_s = (sums_s[_BEATS_AVERAGED:] - sums_s[:-_BEATS_AVERAGED]) / _BEATS_AVERAGED
    return [float(means_s.std()), float(sums_s[-1]) / len(sums_s)]
