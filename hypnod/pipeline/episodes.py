"""The analyser of pauses in breathing, hypopnoeas and desaturations."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Final

import numpy as np

from hypnod.messages import Episode
from hypnod.pipeline import hypopnoeas
from hypnod.pipeline.desaturations import DesaturationDetector
from hypnod.pipeline.job import Job
from hypnod.pipeline.pauses import LONGEST_S, Pause, PauseDetector, hypopnoea_order, pause_order
from hypnod.pipeline.reading import Reading
from hypnod.sensors.signals import Floats, Samples, Window
from hypnod.terms import EPOCH_S

# A sensor shows pauses only if it has shown breathing since the longest pause could have begun.
_BREATHED_WITHIN: Final = LONGEST_S // EPOCH_S + 1


@dataclass(frozen=True, slots=True)
class _Followed:
    """One breathing sensor after an epoch."""

    reading: Reading
    depths: Floats
    pauses: list[Pause]
    believed: bool
    """Whether it shows a sleeper's breathing, so that a fall in it means something."""


def analyse(jobs: Sequence[Job]) -> list[dict[str, Any]]:
    parts = []
    for job in jobs:
        followed = [_follow(job, reading) for reading in job.feeding("resp")]
        pause_sensor, pauses = _pauses(followed)
        falls = _desaturations(job)
        hypopnoea_sensor, shallow = _hypopnoeas(job, followed, pauses, falls)
        sensors = {"pause_sensor": pause_sensor, "hypopnoea_sensor": hypopnoea_sensor}
        parts.append({**sensors, "episodes": (*pauses, *shallow, *falls)})
    return parts


def _pauses(followed: Sequence[_Followed]) -> tuple[str | None, list[Episode]]:
    """The best sensor for pauses, and the pauses that have ended in it."""
    believed = (each for each in followed if each.believed)
    chosen = min(believed, key=lambda each: pause_order(each.reading.name), default=None)
    if chosen is None:
        return None, []
    chosen.reading.depths, name = chosen.depths, chosen.reading.name
    pauses = (pause for pause in chosen.pauses if pause.duration_s <= LONGEST_S)
    return name, [Episode(kind="breathing_pause", sensor=name, **asdict(each)) for each in pauses]


def _hypopnoeas(
    job: Job, followed: Sequence[_Followed], pauses: list[Episode], falls: list[Episode]
) -> tuple[str | None, list[Episode]]:
    """The best sensor for hypopnoeas, and those that this epoch's desaturations confirm."""
    if job.oximeter is None:
        return None, []
    depths = {each.reading.name: _longer_depths(job, each) for each in followed}
    paused = _recent_spans(job, "pauses", pauses)
    believed = (each.reading.name for each in followed if each.believed)
    name = min(believed, key=hypopnoea_order, default=None)
    if name is None or not (falls or job.oximeter.sound_series is not None):
        return None, []
    found: list[Episode] = []
    end_s = (job.epoch + 1) * EPOCH_S
    for fall in falls:
        counted = _recent_spans(job, "hypopnoeas", [])
        if span := hypopnoeas.hypopnoea_before(fall.start_s, depths[name], end_s, paused, counted):
            times = {"start_s": float(span[0]), "duration_s": float(span[1] - span[0])}
            found.append(fall.model_copy(update={"kind": "hypopnoea", "sensor": name, **times}))
            _recent_spans(job, "hypopnoeas", found[-1:])
    return name, found


def _longer_depths(job: Job, followed: _Followed) -> Floats:
    """A sensor's excursions, further back than its pause detector keeps them."""
    memory, key = job.night.memory, f"depths/{followed.reading.name}"
    kept = memory.get(key)
    if kept is not None and kept[0] == job.epoch - 1:
        earlier, latest = kept[1 + EPOCH_S :], followed.depths[-EPOCH_S:]
    else:
        earlier, latest = np.full(hypopnoeas.KEPT_S - len(followed.depths), np.nan), followed.depths
    memory[key] = np.concatenate([[job.epoch], earlier, latest])
    return memory[key][1:]


def _recent_spans(job: Job, name: str, new: Sequence[Episode]) -> list[hypopnoeas.Span]:
    """Remember these events, and give all of their kind that the kept excursions still show."""
    memory, key = job.night.memory, f"recent/{name}"
    spans = [(start_s, end_s) for start_s, end_s in memory[key].tolist()] if key in memory else []
    if new:
        spans = [span for span in spans if span[1] > job.epoch * EPOCH_S - hypopnoeas.KEPT_S]
        spans += [(event.start_s, event.start_s + event.duration_s) for event in new]
        memory[key] = np.array(spans)
    return spans


def _follow(job: Job, reading: Reading) -> _Followed:
    memory, key, from_s = job.night.memory, f"pauses/{reading.name}", job.epoch * EPOCH_S
    breathed_at = float(memory[key][0]) if key in memory else -np.inf
    detector = PauseDetector.unpack(memory[key][1:]) if key in memory else PauseDetector()
    breathes = reading.shows_breaths
    if breathes and detector.paused_s > LONGEST_S:
        detector.forget()
    samples = _off_the_rails(reading.window) if reading.window else np.zeros(0)
    pauses = detector.add(samples, from_s, from_s + EPOCH_S)
    reading.paused_s = detector.paused_since(from_s, pauses)
    # Between apnoeas there may be too few breaths to recognise. A pause that has ended is evidence
    # of breathing too, since noise does not stop and start.
    if breathes or (pauses and reading.state == "ok"):
        breathed_at = job.epoch
    memory[key] = np.concatenate([[breathed_at], detector.pack()])
    believed = job.epoch - breathed_at <= _BREATHED_WITHIN and detector.paused_s <= LONGEST_S
    if not (breathes or (believed and reading.evidence > -1)):
        reading.breaths_per_min = None
    # A window may fail the quality check because it holds a pause, so that does not rule it out.
    shows = reading.state == "ok" or detector.paused_s > 0 or bool(pauses)
    return _Followed(reading, detector.depths, pauses, shows and believed)


def _off_the_rails(window: Window) -> Samples:
    """The samples, with NaN where they are clipped, so that clipping is not taken for a pause."""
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
