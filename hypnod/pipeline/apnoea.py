"""The analyser of disturbed breathing, from beats, from breathing, or from both."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hypnod.models import apnoea
from hypnod.models.apnoea import beats, breaths
from hypnod.pipeline.job import Job
from hypnod.pipeline.pauses import SHORTEST_S


def analyse(jobs: Sequence[Job]) -> list[dict[str, Any]]:
    """This must run after `episodes.analyse`, which chooses the breathing sensor."""
    hearts, depths, paused = {}, {}, np.zeros(len(jobs), bool)
    for index, job in enumerate(jobs):
        for reading in reversed(job.feeding("ecg")):
            if (times_s := reading.sound_series) is not None and reading.tells_of_sleep:
                hearts[index] = (job.night.memory, job.epoch, times_s)
        for reading in job.readings:
            if reading.depths is not None and reading.rhythm != "fixed":
                depths[index], paused[index] = reading.depths, reading.paused_s >= SHORTEST_S
    if not hearts and not depths:
        return [{}] * len(jobs)
    model = apnoea.shipped()
    by_beats, by_breaths = np.full((len(jobs), 2), np.nan), np.full(len(jobs), np.nan)
    if hearts:
        by_beats[[*hearts]] = model.beat_logits(beats.features([*hearts.values()]))
    if depths:
        by_breaths[[*depths]] = model.breath_logits(breaths.features(np.array([*depths.values()])))
    probabilities = model.combine(by_beats, by_breaths, paused).tolist()
    return [{"p_apnoea": None if math.isnan(p) else p} for p in probabilities]
