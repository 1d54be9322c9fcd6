"""The heart rate of one epoch, from its beats.

A long interval is either the heart's own pause, which counts, or a stretch in which beats went
unseen, which does not. The pattern of the intervals tells which, and so does the ECG between them.
"""

from typing import Final

import numpy as np

from hypnod.sensors.conditioning import Mask
from hypnod.sensors.signals import Floats, Window
from hypnod.terms import EPOCH_S

# An interval of more than this many usual ones could hide a beat.
_LONG: Final = 1.6
_LONGEST_PAUSE_S: Final = 6.5
# Without a waveform, a lone interval that is longer than this is taken for a gap.
_LONGEST_UNSEEN_PAUSE_S: Final = 3.0
# A beat's T wave is over this long after it, and the next beat's P wave begins this long before.
_AFTER_S: Final = 0.5
_BEFORE_S: Final = 0.3


def heart_rate(times_s: Floats, window: Window | None = None) -> float | None:
    """Beats a minute. `window` holds the samples in which the beats were found."""
    intervals_s = times_s[1:] - times_s[:-1]
    if not len(intervals_s):
        return None
    usual_s = float(np.sort(intervals_s)[len(intervals_s) // 2])
    long = intervals_s > _LONG * usual_s
    if long.any():
        intervals_s = intervals_s[~_gaps(times_s, long, usual_s, window)]
    return 60 * len(intervals_s) / float(intervals_s.sum())


def _gaps(times_s: Floats, long: Mask, usual_s: float, window: Window | None) -> Mask:
    """Which of the long intervals hide beats."""
    intervals_s = times_s[1:] - times_s[:-1]
    gaps = long & (intervals_s > _LONGEST_PAUSE_S)
    quiet = np.zeros_like(long)
    if window is not None and window.sensor.rate_hz:
        for i in np.flatnonzero(long):
            gaps[i] |= not np.isfinite(_between(window, times_s[i], times_s[i + 1])).all()
            quiet[i] = window.sensor.kind == "ecg" and _is_quiet(window, *times_s[i : i + 2])
    pauses = long & ~gaps
    count = np.count_nonzero(pauses)
    # Bigeminy, trigeminy and heart block repeat more often than a sensor loses beats.
    if 4 * count > len(long):
        return gaps
    multiples = intervals_s[pauses] / usual_s
    whole = np.count_nonzero(np.abs(multiples - multiples.round()) < 0.15)
    steady = np.median(np.abs(intervals_s - usual_s)) < 0.06 * usual_s
    if steady and 3 * whole >= 2 * count:
        return gaps | (long & ~quiet)
    if count > 2:
        return gaps
    # An early beat often gives no pulse, so a pulse wave's lone long interval hides one.
    is_pulse = window is not None and window.sensor.kind == "ppg"
    longest_s = 0 if is_pulse else min(_LONGEST_UNSEEN_PAUSE_S, 3 * usual_s)
    return gaps | (long & ~quiet & (intervals_s > longest_s))


def _between(window: Window, from_s: float, to_s: float) -> Floats:
    rate_hz = len(window.samples) / EPOCH_S
    part = window.samples[max(0, round(from_s * rate_hz)) : round(to_s * rate_hz)]
    return np.asarray(part, dtype=np.float64)


def _is_quiet(window: Window, beat_s: float, next_s: float) -> bool:
    """Whether the ECG between two beats is not flat, and yet too small to hide a beat like them."""
    inside = _between(window, beat_s + _AFTER_S, next_s - _BEFORE_S)
    beats = [_between(window, each - 0.08, each + 0.08) for each in (beat_s, next_s)]
    if min(map(len, [inside, *beats])) < 2:
        return False
    # The change within a tenth of a second leaves out the drift of the baseline.
    lag = min(round(0.1 * len(window.samples) / EPOCH_S), len(inside) - 1)
    swing = np.abs(inside[lag:] - inside[:-lag]).max()
    return bool(0.01 < swing / (min(map(np.ptp, beats)) + 1e-30) < 0.3)
