"""Whether the last seconds of an EEG show an arousal, compared with the half minute before them.

The detector is a logistic regression on band powers, and does not depend on the amplifier's gain.
The benchmark `now` fits its weights to real N2 and N3, with and without real wake joined to the
end.
"""

from typing import Final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hypnod.sensors.kinds import eeg
from hypnod.sensors.signals import Floats, Samples

KIND: Final = eeg.KIND.name
LAST_S: Final = 3

# Delta, theta, alpha, sigma, beta and muscle. Some amplifiers carry a steady line near 22 Hz.
_BANDS_HZ: Final = ((1, 4), (4, 8), (8, 12), (12, 16), (16, 21), (24, 35))
# Frames last 1 s, and begin every half second.
_LAST_FRAMES: Final = 2 * LAST_S - 1
_FRAMES_AFTER_BASELINE: Final = 10
_FEWEST_BASELINE_FRAMES: Final = 20
_MOST_MISSING: Final = 0.05
_FLAT_UV: Final = 1.0
_LARGEST_UV: Final = 600.0
_MOST_HUM_RISE: Final = 100.0

_WEIGHTS: Final = np.concatenate(
    [
        [-0.65, -1.79, 0.25, 0.16, 1.2, -1.68],
        [0.61, 0.65, 0.39, -0.92, -1.32, 4.21],
        [-0.82, 0.09, 0.17, -0.57, 1.77, -0.65],
    ]
)
_BIAS: Final = -2.01


def probability(samples_uv: Samples, rate_hz: float) -> float | None:
    """The probability of an arousal at the end of 30 s of EEG.

    It is None if the end is not clean, or if there is too little baseline before it.
    """
    row = features(samples_uv, rate_hz)
    return None if row is None else float(0.5 + 0.5 * np.tanh((row @ _WEIGHTS + _BIAS) / 2))


def features(samples_uv: Samples, rate_hz: float) -> Floats | None:
    """For each band's log power: its change, its rise alone, and its relative level."""
    size, present = round(rate_hz), np.isfinite(samples_uv)
    whole = _frames(present, size).mean(axis=1) >= 1 - _MOST_MISSING
    baseline = np.flatnonzero(whole[:-_FRAMES_AFTER_BASELINE])
    if not whole[-_LAST_FRAMES:].all() or len(baseline) < _FEWEST_BASELINE_FRAMES:
        return None
    known = np.flatnonzero(present)
    frames = _frames(np.interp(np.arange(len(present)), known, samples_uv[known]), size)
    # The quality check lets a few bad seconds pass, but a cue must not fall into them.
    last = frames[-_LAST_FRAMES:]
    if np.ptp(last[:, size // 2 :], axis=1).min() < _FLAT_UV:
        return None
    ramp = np.linspace(-1, 1, size)
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames -= np.outer(frames @ ramp / (ramp @ ramp), ramp)
    power = np.abs(np.fft.rfft(frames * np.hanning(size))) ** 2 + 1e-9
    hum = power[:, _BANDS_HZ[-1][1] :].sum(axis=1)
    if (
        np.ptp(frames[-_LAST_FRAMES:], axis=1).max() > _LARGEST_UV
        or hum[-_LAST_FRAMES:].max() > _MOST_HUM_RISE * np.median(hum[baseline]) + size**2
    ):
        return None
    levels = np.log([power[:, low:high].sum(axis=1) for low, high in _BANDS_HZ])
    level = levels[:, -_LAST_FRAMES:].mean(axis=1)
    change = level - np.median(levels[:, baseline], axis=1)
    return np.concatenate([change, change.clip(min=0), level - level.mean()])


def _frames(series: np.ndarray, size: int) -> np.ndarray:
    """Half-overlapping frames, placed so that the last one ends with the series."""
    return sliding_window_view(series, size)[:: -(size // 2)][::-1]
