"""Cached features through the daemon's stager, with any sensors hidden."""

import zlib
from collections.abc import Collection, Sequence

import numpy as np

from hypnod.pipeline.job import Job
from hypnod.pipeline.reading import Reading
from hypnod.pipeline.result import Result
from hypnod.pipeline.stager import Stager
from hypnod.terms import View
from hypnod.training.data.examples import Example, Mask

_LOSS_EPOCHS = (4, 12)


def jobs_of(stager: Stager, example: Example, shown: Mask | None = None) -> list[Job]:
    """A new night's jobs. `shown` is (tracks, epochs), false where a lead is to be off."""
    night = stager.new_night()
    jobs = [Job(night, epoch, []) for epoch in range(len(example.labels))]
    for index, track in enumerate(example.tracks):
        encoder = stager.model.settings.encoders.get(track.view)
        if encoder is None or (shown is not None and not shown[index].any()):
            continue
        rows = track.columns(encoder.features.names)
        series = iter(() if track.series is None else track.series)
        for job, state, row in zip(jobs, track.states, rows, strict=True):
            reading = Reading(track.name, track.view, state, features=row)
            reading.series = next(series, None) if state == "ok" else None
            reading.typical = track.typical is None or bool(track.typical[job.epoch])
            if shown is not None and not shown[index, job.epoch]:
                reading.state = "missing"
            job.readings.append(reading)
    return jobs


def restage(stager: Stager, example: Example, shown: Mask | None = None) -> list[Result]:
    return stager.decide(jobs_of(stager, example, shown))


def only(example: Example, views: Collection[View]) -> Mask:
    kept = np.array([track.view in views for track in example.tracks])
    return np.repeat(kept[:, None], len(example.labels), axis=1)


def with_dropouts(example: Example, views: Sequence[View]) -> Mask:
    """Some of the views, never all, are lost for 2 to 6 minutes, and come back for as long."""
    rng = np.random.default_rng(zlib.crc32(example.path.stem.encode(errors="replace")))
    shown = only(example, views)
    at = rng.integers(*_LOSS_EPOCHS, endpoint=True)
    while at < len(example.labels):
        lost = rng.permutation(views)[: rng.integers(1, len(views))]
        away, back = rng.integers(*_LOSS_EPOCHS, size=2, endpoint=True)
        shown[[track.view in lost for track in example.tracks], at : at + away] = False
        at += away + back
    return shown
