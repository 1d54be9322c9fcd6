"""The analyser of pauses in breathing and of desaturations."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Final

import numpy as np

from hypnod.messages import Episode
from hypnod.pipeline.breaths import CLEAR, breath_rates
from hypnod.pipeline.desaturations import DesaturationDetector
from hypnod.pipeline.pauses import LONGEST_S, Pause, PauseDetector
from hypnod.pipeline.reading import Job, Reading
from hypnod.sensors.signals import Samples, Window
from hypnod.terms import EPOCH_S

# A sensor shows pauses only if it has shown breathing since the longest pause could have begun.
_BREATHED_WITHIN: Final = LONGEST_S // EPOCH_S + 1


def analyse(jobs: Sequence[Job]) -> list[dict[str, Any]]:
    _count_breaths([reading for job in jobs for reading in job.feeding("resp")])
    parts = []
    for job in jobs:
        sensor, pauses = _pauses(job)
        parts.append({"pause_sensor": sensor, "episodes": (*pauses, *_desaturations(job))})
    return parts


def _count_breaths(readings: Sequence[Reading]) -> None:
    usable = [(reading, reading.series) for reading in readings if reading.series is not None]
    rates = breath_rates([series for _, series in usable])
    for (reading, _), rate in zip(usable, rates, strict=True):
        reading.breaths_per_min, reading.clarity = rate


def _pauses(job: Job) -> tuple[str | None, list[Episode]]:
    """From one sensor, by preference airflow: in an obstruction the chest goes on moving."""
    chosen, episodes = None, []
    for reading in job.feeding("resp"):
        detector, pauses, watching = _follow(job, reading)
        if watching and chosen is None:
            chosen, reading.depths = reading.name, detector.depths
            episodes = [
                Episode(kind="breathing_pause", sensor=chosen, **asdict(pause))
                for pause in pauses
                if pause.duration_s <= LONGEST_S
            ]
    return chosen, episodes


def _follow(job: Job, reading: Reading) -> tuple[PauseDetector, list[Pause], bool]:
    """A sensor's detector after this epoch, its pauses, and whether they are to be believed."""
    memory, key, from_s = job.night.memory, f"pauses/{reading.name}", job.epoch * EPOCH_S
    breathed_at = float(memory[key][0]) if key in memory else -np.inf
    detector = PauseDetector.unpack(memory[key][1:]) if key in memory else PauseDetector()
    breathes = reading.typical or reading.clarity >= CLEAR
    if breathes and detector.paused_s > LONGEST_S:
        detector.forget()
    samples = _off_the_rails(reading.window) if reading.window else np.zeros(0)
    pauses = detector.add(samples, from_s, from_s + EPOCH_S)
    reading.paused_s = detector.paused_since(from_s, pauses)
    # Between apnoeas the breaths are too few for a rhythm, but noise does not stop and start.
    if breathes or (pauses and reading.state == "ok"):
        breathed_at = job.epoch
    memory[key] = np.concatenate([[breathed_at], detector.pack()])
    believed = job.epoch - breathed_at <= _BREATHED_WITHIN and detector.paused_s <= LONGEST_S
    if not (breathes or (believed and reading.evidence > -1)):
        reading.breaths_per_min = None
    # A window that fails the check may be the very stillness that is looked for.
    shows = reading.state == "ok" or detector.paused_s > 0 or bool(pauses)
    return detector, pauses, shows and believed


def _off_the_rails(window: Window) -> Samples:
    """A signal that is held at the converter's limit is unknown, and not still."""
    if window.sensor.rails is None:
        return window.samples
    low, high = sorted(window.sensor.rails)
    margin = 1e-4 * (high - low)
    clipped = np.minimum(abs(window.samples - low), abs(window.samples - high)) <= margin
    return np.where(clipped, np.nan, window.samples)


def _desaturations(job: Job) -> list[Episode]:
    if (reading := job.oximeter) is None:
        return []
    memory, key = job.night.memory, f"desaturations/{reading.name}"
    detector = DesaturationDetector.unpack(memory[key]) if key in memory else DesaturationDetector()
    percents = reading.sound_series
    found = detector.add(
        np.full(EPOCH_S, np.nan) if percents is None else percents, job.epoch * EPOCH_S
    )
    memory[key] = detector.pack()
    return [Episode(kind="desaturation", sensor=reading.name, **asdict(each)) for each in found]
