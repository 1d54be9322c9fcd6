"""The rhythms of the heart and of breathing, which decide whether these can tell of sleep."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from hypnod.models import rhythm
from hypnod.models.breathing import mismatch
from hypnod.models.rhythm.intervals import summary
from hypnod.pipeline.reading import Job, Reading
from hypnod.sensors.signals import Floats
from hypnod.terms import Rhythm, View

# Breaths are a machine's if one window repeats itself this closely.
_MISMATCH_OF_ONE: Final = 0.012
# They are also if each recent window stays under this, by the number of those that are known.
_MISMATCH_OF_ALL: Final = {1: 0.02, 2: 0.03, 3: 0.035, 4: 0.04}


def judge(jobs: Sequence[Job]) -> None:
    """Give each working sensor of the heart or of breathing its `rhythm`."""
    if hearts := _working(jobs, "ecg"):
        summaries = [_remember(job, each, summary(each.series)) for job, each in hearts]
        for (_, reading), found in zip(hearts, rhythm.judge(np.array(summaries)), strict=True):
            reading.rhythm = found
    if breathing := _working(jobs, "resp"):
        mismatches = mismatch([each.series for _, each in breathing if each.series is not None])
        for (job, reading), newest in zip(breathing, mismatches[:, None], strict=True):
            recent = _remember(job, reading, newest)
            known = recent[np.isfinite(recent)]
            fixed = newest[0] < _MISMATCH_OF_ONE or known.max() < _MISMATCH_OF_ALL[len(known)]
            reading.rhythm = "fixed" if fixed else "usual"
    # A sleeper has one heart and one breath, and a second sensor may only show them less clearly.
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
