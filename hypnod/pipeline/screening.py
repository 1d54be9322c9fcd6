"""From a night's windows to readings: what each sensor shows, and whether it can tell of sleep.

Everything that keeps a sensor from the stager is decided here, with no bundle, so `hypnod inspect`
gives the same verdicts as staging does.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hypnod.pipeline import oximetry, presence, rhythms
from hypnod.pipeline.job import Job
from hypnod.pipeline.night import NightState
from hypnod.pipeline.reading import Reading
from hypnod.sensors.quality import Checked, check, pool, settled
from hypnod.sensors.signals import Epoch, Window


def screen(batch: Sequence[tuple[NightState, Epoch]]) -> list[Job]:
    """A night's epochs come in order, and may share a batch with other nights'."""
    checks = iter(check([window for _, epoch in batch for window in epoch.windows]))
    jobs = [
        Job(night, epoch.number, [_reading(night, each, next(checks)) for each in epoch.windows])
        for night, epoch in batch
    ]
    oximetry.drop_artefacts(jobs)
    presence.confirm(jobs)
    rhythms.judge(jobs)
    return jobs


def screen_night(batches: Iterable[Sequence[Epoch]]) -> Iterator[Job]:
    """One night's epochs, for a caller that stages nothing."""
    night = NightState(model="", posterior=np.zeros(0))
    for batch in batches:
        yield from screen([(night, epoch) for epoch in batch])


def _reading(night: NightState, window: Window, checked: Checked) -> Reading:
    sensor = window.sensor
    key = f"evidence/{sensor.name}"
    (level,) = night.memory.get(key, [0.0])
    checked = settled(float(level), checked)
    level, typical = pool(float(level), checked)
    night.memory[key] = np.array([level])
    return Reading(
        sensor.name,
        sensor.kind,
        checked.state,
        checked.series,
        window=window,
        evidence=checked.evidence,
        typical=typical,
    )
