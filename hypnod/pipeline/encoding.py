"""Encodes readings as one code for each view, using each sensor's history in the night."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from hypnod.models import context, spectral, two_way, wake
from hypnod.models.encoder import Encoder
from hypnod.models.model import Model
from hypnod.models.networks import ensemble
from hypnod.pipeline.job import Job
from hypnod.pipeline.night import SensorPast
from hypnod.pipeline.reading import Reading
from hypnod.sensors.signals import Floats
from hypnod.terms import View


def encode(
    model: Model, view: View, examined: Sequence[tuple[Job, Reading]], used: Sequence[bool]
) -> tuple[Floats, list[wake.SleepSigns]]:
    """Add a view's readings to their sensors' histories.

    Returns the codes and the signs of sleep of the readings that are `used`.
    """
    encoder = model.encoders[view]
    kind = encoder.settings.features
    measured = np.array([reading.features for _, reading in examined], dtype=np.float64)
    pasts = [job.night.pasts.setdefault(f"{view}/{r.name}", SensorPast()) for job, r in examined]
    recent = [past.add_course(c) for past, c in zip(pasts, kind.courses(measured), strict=True)]
    features = kind.extend(measured, np.array(recent))
    first = [past.first_or(row) for past, row in zip(pasts, features, strict=True)]
    x = encoder.standardise(features, np.array(first))
    sums = np.array(
        [
            past.add_terms(newest, job.epoch)
            for (job, _), past, newest in zip(examined, pasts, context.begin(x), strict=True)
        ]
    )
    signs = list(compress(_signs(encoder, examined, x, sums), used))
    if not any(used):
        return np.empty((0, encoder.dim)), signs
    logits = None
    if encoder.settings.spectral_share:
        leads = [past.lead for past in compress(pasts, used)]
        jobs, readings = zip(*compress(examined, used), strict=True)
        frames = spectral.spectrogram(np.array([r.series for r in readings], dtype=np.float32))
        by_stage = model.read_spectra(view, leads, [job.epoch for job in jobs], frames)
        records = two_way.records([reading.name for reading in readings], frames, by_stage)
        for reading, record in zip(readings, records, strict=True):
            reading.spectrum = record
        logits = model.by_class(by_stage)
    return encoder(x[used], sums[used], logits), signs


def _signs(
    encoder: Encoder, examined: Sequence[tuple[Job, Reading]], x: Floats, sums: Floats
) -> list[wake.SleepSigns]:
    columns, network = [context.seen(sums)], encoder.weights / "wake"
    if encoder.settings.wake_by_rest:
        epochs, maxima = np.array([job.epoch for job, _ in examined], dtype=float), []
        for (job, reading), terms in zip(examined, wake.extreme_terms(sums, epochs), strict=True):
            key, memory = f"rest/{reading.name}", job.night.memory
            memory[key] = np.maximum(memory.get(key, terms), terms)
            maxima.append(memory[key])
        inputs = wake.heart_inputs(sums, epochs, np.array(maxima))
        columns += [ensemble(network, inputs)[:, 0], x[:, 0]]
    elif encoder.settings.wake_hidden:
        columns.append(ensemble(network, x)[:, 0])
    rows = zip(examined, np.column_stack(columns).tolist(), strict=True)
    return [wake.SleepSigns(reading.evidence < 0, *row) for (_, reading), row in rows]
