"""What the quality check measures, on one window's cosine terms or its series at 100 Hz."""

import math

import numpy as np

from hypnod.sensors.conditioning import TERMS_PER_HZ, Mask, mains_in
from hypnod.sensors.features.common import changes, neighbours, rms, running_median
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


def rms_by_part(series: Floats, parts: int) -> list[float]:
    """From the calmest part to the loudest."""
    return sorted(rms(series.reshape(parts, -1)).tolist())


def quartiles(series: Floats) -> tuple[float, float]:
    """The amplitude of a calm second and of a loud one."""
    ordered = rms_by_part(series, parts=EPOCH_S)
    return ordered[EPOCH_S // 4], ordered[3 * EPOCH_S // 4]


def changes_over(series: Floats, lag: int) -> Floats:
    return np.concatenate([np.zeros(lag), changes(series, lag)])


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
    least = max(least, 2 * recurring(peaks), 1.5 * recurring(peaks_of(np.pad(lasting, 10))))
    # The first flank of a large beat goes on rising, and a step does not.
    steps[10:-10] -= np.maximum(np.sign(at_once) * change(2, 5), 0)
    lone = stand_alone(peaks, times) & (peaks_of(steps) > least)
    sizes: list[float] = peaks[lone].tolist()
    return sizes


def peaks_of(series: Floats) -> Floats:
    """The largest value in each quarter of a second."""
    return np.maximum.reduceat(series, np.arange(0, len(series), 25))


def recurring(peaks: Floats) -> float:
    """The peak that comes back in nearly every two seconds, as a heartbeat does."""
    return float(sorted(peaks.reshape(-1, 8).max(axis=1).tolist())[3])


def usual_around(peaks: Floats) -> Floats:
    """The usual peak in the second before or in the second after, whichever is higher."""
    usual = running_median(peaks, 2).take(neighbours(len(peaks), 3))
    around: Floats = np.maximum(usual[:, 0], usual[:, -1])
    return around


def stand_alone(peaks: Floats, times: float) -> Mask:
    """Which peaks are so many times those around. One that straddles two places counts once."""
    alone = peaks > times * usual_around(peaks)
    rising = peaks[1:] > peaks[:-1]
    alone[1:] &= rising
    alone[:-1] &= ~rising
    return alone
