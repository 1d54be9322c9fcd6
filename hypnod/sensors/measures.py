"""What the quality check measures, on a window's cosine terms or its series at 100 Hz.

The functions that return an array also take several windows, one a row.
"""

import math

import numpy as np

from hypnod.sensors.conditioning import TERMS_PER_HZ, Mask, mains_in
from hypnod.sensors.features.common import neighbours, rms, running_median
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S


def band_power(terms: Floats, low_hz: float, high_hz: float) -> float:
    band = terms[round(low_hz * TERMS_PER_HZ) : round(high_hz * TERMS_PER_HZ)]
    return 2 * float(band.dot(band))


def decades(power: float, other: float) -> float:
    """By how many factors of ten a power is above another."""
    return math.log10((power + 1e-100) / (other + 1e-100))


def hum_amplitude(terms: Floats) -> float:
    return math.sqrt(2 * sum(band_power(terms, hz - 1, hz + 1) for hz in mains_in(len(terms))))


def rms_by_part(series: Floats, parts: int) -> Floats:
    """From the calmest part to the loudest."""
    levels = rms(series.reshape(*series.shape[:-1], parts, -1))
    levels.sort()
    return levels


def quartiles(series: Floats) -> Floats:
    """The amplitude of a calm second and of a loud one."""
    return rms_by_part(series, parts=EPOCH_S)[..., EPOCH_S // 4 :: EPOCH_S // 2]


def changes_over(series: Floats, lag: int) -> Floats:
    """As long as the series, with zeros at its start."""
    differences = np.empty_like(series)
    differences[..., :lag] = 0
    np.subtract(series[..., lag:], series[..., :-lag], out=differences[..., lag:])
    return differences


def lone_steps(series: Floats, times: float, least: float) -> list[float]:
    """Lone changes of level that are made within 20 ms and, unlike a QRS complex, then stay."""

    def change(start: int, stop: int) -> Floats:
        end = len(series) - 10
        return series[10 + stop : end + stop] - series[10 + start : end + start]

    at_once = change(-1, 1)
    lasting = np.minimum(np.abs(at_once), np.sign(at_once) * change(-3, 8))
    # The steep flank of an ectopic beat stays too, but comes after another flank.
    steps = np.zeros(len(series))
    steps[10:-10] = lasting - np.abs(change(-10, -3)) - np.abs(change(-6, -2))
    if steps.max() <= least:
        return []
    peaks = peaks_of(steps)
    # A pacemaker's spike is such a step, and comes with every beat.
    paced = 2 * recurring(peaks), 1.5 * recurring(peaks_of(np.pad(lasting, 10)))
    least = max(least, *map(float, paced))
    # The first flank of a large beat goes on rising, and a step does not.
    steps[10:-10] -= np.maximum(np.sign(at_once) * change(2, 5), 0)
    lone = stand_alone(peaks, times) & (peaks_of(steps) > least)
    sizes: list[float] = peaks[lone].tolist()
    return sizes


def peaks_of(series: Floats) -> Floats:
    """The largest value in each quarter of a second."""
    return np.maximum.reduceat(series, np.arange(0, series.shape[-1], 25), axis=-1)


def recurring(peaks: Floats) -> Floats:
    """The peak that comes back in nearly every two seconds, as a heartbeat does."""
    highest = np.maximum.reduceat(peaks, np.arange(0, peaks.shape[-1], 8), axis=-1)
    highest.sort()
    return highest[..., 3]


def usual_around(peaks: Floats) -> Floats:
    """The usual peak in the second before or in the second after, whichever is higher."""
    usual, places = running_median(peaks, 2), neighbours(peaks.shape[-1], 3)
    around: Floats = np.maximum(usual.take(places[:, 0], -1), usual.take(places[:, -1], -1))
    return around


def stand_alone(peaks: Floats, times: float) -> Mask:
    """Which peaks are `times` as high as those around them. One that spans two bins counts once."""
    alone = peaks > times * usual_around(peaks)
    rising = peaks[..., 1:] > peaks[..., :-1]
    alone[..., 1:] &= rising
    alone[..., :-1] &= ~rising
    return alone
