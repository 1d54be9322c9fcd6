"""The analyser of heart rate, breathing rate and SpO2: each from the best sensor that shows it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hypnod.messages import Oxygen, Vitals
from hypnod.pipeline.desaturations import without_spikes
from hypnod.pipeline.heart_rate import heart_rate
from hypnod.pipeline.job import Job
from hypnod.pipeline.pauses import SHORTEST_S
from hypnod.pipeline.rhythms import rhythm_in
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S


def analyse(jobs: Sequence[Job]) -> list[dict[str, Any]]:
    """This must run after `episodes.analyse`, which drops the breathing rates that it doubts."""
    parts = []
    for job in jobs:
        mean_percent, oxygen = _oxygen(job.oximeter.sound_series if job.oximeter else None)
        vitals = Vitals(
            heart_rate_bpm=_heart_rate(job),
            breath_rate_per_min=_breath_rate(job),
            spo2_percent=mean_percent,
        )
        parts.append(
            {
                "vitals": vitals,
                "oxygen": oxygen,
                "heart_rhythm": rhythm_in(job, "ecg"),
                "breathing_rhythm": rhythm_in(job, "resp"),
            }
        )
    return parts


def _heart_rate(job: Job) -> float | None:
    hearts = ((reading.sound_series, reading.window) for reading in job.feeding("ecg"))
    return _first(heart_rate(times_s, window) for times_s, window in hearts if times_s is not None)


def _breath_rate(job: Job) -> float | None:
    """The breathing rate, or None if a pause fills nearly all of the epoch.

    During a pause a sensor shows only the heartbeat, noise, or effort against a closed airway.
    """
    readings = job.feeding("resp")
    most_s = EPOCH_S - SHORTEST_S
    if any(each.depths is not None and each.paused_s > most_s for each in readings):
        return None
    return _first(each.breaths_per_min for each in readings if each.paused_s <= most_s)


def _oxygen(percents: Floats | None) -> tuple[float | None, Oxygen | None]:
    if percents is None:
        return None, None
    known = percents[np.isfinite(percents)].round(1)
    lowest = np.fmin.reduce(without_spikes(percents))
    oxygen = Oxygen(
        lowest_percent=round(float(np.median(known) if np.isnan(lowest) else lowest), 1),
        under_90_s=int((known < 90).sum()),
        measured_s=len(known),
    )
    return round(float(known.mean()), 1), oxygen


def _first(rates: Iterable[float | None]) -> float | None:
    return next((round(rate, 1) for rate in rates if rate is not None), None)
