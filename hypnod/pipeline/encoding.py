"""Readings to one code a view, by way of what the night remembers of each sensor."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from hypnod.models import context, spectral, two_way
from hypnod.models.model import Model
from hypnod.pipeline.night import SensorPast
from hypnod.pipeline.reading import Job, Reading
from hypnod.sensors.signals import Floats
from hypnod.terms import View


def encode(
    model: Model, view: View, examined: Sequence[tuple[Job, Reading]], used: Sequence[bool]
) -> Floats:
    """Add a view's readings to their sensors' pasts, and give the codes of those that are used."""
    encoder = model.encoders[view]
    kind = encoder.settings.features
    measured = np.array([reading.features for _, reading in examined], dtype=np.float64)
    pasts = [job.night.pasts.setdefault(f"{view}/{r.name}", SensorPast()) for job, r in examined]
    recent = [past.add_course(c) for past, c in zip(pasts, kind.courses(measured), strict=True)]
    features = kind.extend(measured, np.array(recent))
    first = [past.first_or(row) for past, row in zip(pasts, features, strict=True)]
    x = encoder.standardise(features, np.array(first))
    sums = [
        past.add_terms(newest, job.epoch)
        for (job, _), past, newest in zip(examined, pasts, context.begin(x), strict=True)
    ]
    if not any(used):
        return np.empty((0, encoder.dim))
    logits = None
    if encoder.settings.spectral_share:
        leads = [past.lead for past in compress(pasts, used)]
        jobs, readings = zip(*compress(examined, used), strict=True)
        frames = spectral.spectrogram(np.array([r.series for r in readings], dtype=np.float64))
        by_stage = model.read_spectra(view, leads, [job.epoch for job in jobs], frames)
        for reading, own, said in zip(readings, frames, by_stage, strict=True):
            reading.spectrum = two_way.record(reading.name, own, said)
        logits = model.by_class(by_stage)
    return encoder(x[used], np.array(sums)[used], logits)
