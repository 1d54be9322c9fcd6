"""Whether a breathing sensor is on someone who breathes.

An ECG or a pulse wave passes the quality check only with beats, and noise on an EEG is rejected by
`quality.settled`. A belt that lies loose can pass it window by window, so the evidence for breaths
is summed here over its last few windows. While the sum is against them, the sensor is not `ok`, and
so gives no stage, rate or `p_apnoea`.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from hypnod.models.breathing import breathing_logits
from hypnod.pipeline.job import Job
from hypnod.pipeline.reading import Reading
from hypnod.sensors.signals import Window

# A window counts for breaths above these log odds, which one window of noise in thirty reaches. A
# sensor's first window decides alone, and has to show more.
_NEUTRAL_LOGIT: Final = -1.5
_FIRST_NEUTRAL_LOGIT: Final = 1.5
# The steps and the sum are bounded, so that one misleading window among noise cannot get a sensor
# accepted, and two or three windows of noise get it rejected.
_LEAST_STEP, _MOST_STEP = -3.0, 5.0
_LEAST_LEVEL, _MOST_LEVEL = -6.0, 4.0
# A window that fails the check may be a pause, so the evidence only fades.
_FADING: Final = 0.8
# Noise counts as loud above this share of the size of the sensor's breaths, or of its range.
_LOUD_BESIDE_BREATHS, _LOUD_IN_RANGE = 0.5, 0.05
_PARTS: Final = 6


def confirm(jobs: Sequence[Job]) -> None:
    """Reject the breathing sensors that show no breaths, and name loud noise as such."""
    readings = [(job, reading) for job in jobs for reading in job.feeding("resp")]
    series = [reading.series for _, reading in readings if reading.series is not None]
    logits = iter(breathing_logits(series).tolist() if series else ())
    for job, reading in readings:
        memory, key = job.night.memory, f"presence/{reading.name}"
        level, breath_size = memory.get(key, np.zeros(2)).tolist()
        if reading.series is None:
            level *= _FADING if level > 0 else 1
        else:
            neutral = _NEUTRAL_LOGIT if level else _FIRST_NEUTRAL_LOGIT
            logit = next(logits)
            step = min(max(logit - neutral, _LEAST_STEP), _MOST_STEP)
            level = min(max(level + step, _LEAST_LEVEL), _MOST_LEVEL)
            if level <= 0:
                _reject(reading)
            elif logit > 0:
                reading.shows_breaths = True
                size = float(reading.series.std())
                breath_size = 0.7 * breath_size + 0.3 * size if breath_size else size
        if reading.state == "flat" and reading.window and _is_loud(reading.window, breath_size):
            reading.state = "noise"
        memory[key] = np.array([level, breath_size])


def _reject(reading: Reading) -> None:
    reading.state, reading.series, reading.typical = "flat", None, False


def _is_loud(window: Window, breath_size: float) -> bool:
    """Whether most of a window swings as widely as the breaths did, or else as its range allows."""
    samples = np.asarray(window.samples, dtype=np.float64)
    samples = samples[np.isfinite(samples)]
    if len(samples) < 2 * _PARTS:
        return False
    parts = samples[: len(samples) // _PARTS * _PARTS].reshape(_PARTS, -1)
    calm = float(np.sort(parts.std(axis=1))[1])
    if breath_size:
        return calm > _LOUD_BESIDE_BREATHS * breath_size
    rails = window.sensor.rails
    return rails is not None and calm > _LOUD_IN_RANGE * abs(rails[1] - rails[0])
