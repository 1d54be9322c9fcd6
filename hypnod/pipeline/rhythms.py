"""The rhythms of the heart and of breathing, which decide whether these can tell of sleep."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from hypnod.models import rhythm
from hypnod.models.breathing import mismatch
from hypnod.models.rhythm.intervals import summary
from hypnod.pipeline.breaths import breath_rates
from hypnod.pipeline.job import Job
from hypnod.pipeline.reading import Reading
from hypnod.sensors.signals import Floats
from hypnod.terms import Rhythm, View

# A machine gives breaths of one length, and holds its rate from epoch to epoch. A row has a number
# of epochs, the largest SD of the breaths' lengths in any of them, and the widest range of their
# rates, both as shares of the mean. The longer the rate holds, the more noise is allowed for.
_MACHINE: Final = ((2, 0.018, 0.015), (4, 0.05, 0.007))
# One window is enough if its breaths are this even, and also alike in depth and shape.
_UNEVENNESS_OF_ONE, _MISMATCH_OF_ONE = 0.01, 0.018


def judge(jobs: Sequence[Job]) -> None:
    """Give each working sensor of the heart or of breathing its `rhythm`, and count breaths."""
    if hearts := _working(jobs, "ecg"):
        summaries = [_remember(job, each, summary(each.series)) for job, each in hearts]
        for (_, reading), found in zip(hearts, rhythm.judge(np.array(summaries)), strict=True):
            reading.rhythm = found
    breathing = _working(jobs, "resp")
    series = [reading.series for _, reading in breathing if reading.series is not None]
    for (job, reading), own, counted in zip(breathing, series, breath_rates(series), strict=True):
        reading.breaths_per_min = counted[0]
        recent = _remember(job, reading, np.array(counted, dtype=np.float64))
        reading.rhythm = "fixed" if _is_a_machines(own, *recent.T) else "usual"
    # All sensors of a view measure the same rhythm, so an unusual one applies to all of them.
    for job in jobs:
        for view in "ecg", "resp":
            if (found := rhythm_in(job, view)) not in (None, "usual"):
                for reading in job.feeding(view):
                    reading.rhythm = reading.rhythm and found


def rhythm_in(job: Job, view: View) -> Rhythm | None:
    """What the preferred working sensor shows, unless any sensor shows a fixed rhythm.

    A poor signal can make a rhythm look irregular, but cannot make it look fixed.
    """
    found = [reading.rhythm for reading in job.feeding(view) if reading.rhythm]
    return "fixed" if "fixed" in found else next(iter(found), None)


def _is_a_machines(series: Floats, rates: Floats, unevenness: Floats) -> bool:
    """Whether the breathing is as regular as a ventilator's.

    `series` is the newest window. The others are of the last epochs, with NaN where unknown.
    """
    if unevenness[-1] < _UNEVENNESS_OF_ONE and mismatch([series])[0] < _MISMATCH_OF_ONE:
        return True
    return any(
        unevenness[-epochs:].max() < most and np.ptp(rates[-epochs:]) < widest * rates[-1]
        for epochs, most, widest in _MACHINE
    )


def _working(jobs: Sequence[Job], view: View) -> list[tuple[Job, Reading]]:
    return [(job, each) for job in jobs for each in job.feeding(view) if each.series is not None]


def _remember(job: Job, reading: Reading, newest: Floats) -> Floats:
    """A row for each of the sensor's last epochs, with NaN for one in which it did not work."""
    memory, key = job.night.memory, f"rhythm/{reading.view}/{reading.name}"
    rows = np.full((rhythm.EPOCHS, len(newest)), np.nan)
    if key in memory:
        passed = min(max(job.epoch - int(memory[f"{key}/epoch"][0]), 1), rhythm.EPOCHS)
        rows[:-passed] = memory[key][passed:]
    rows[-1] = newest
    memory[key], memory[f"{key}/epoch"] = rows, np.array([job.epoch])
    return rows
