"""Nights of beat times with model-labelled stages.

They are used to train, and never to evaluate.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hypnod.errors import HypnodError
from hypnod.models.features import FeatureSet
from hypnod.pipeline.screening import screen_night
from hypnod.sensors.kinds import BEAT_KIND
from hypnod.sensors.signals import Epoch, Floats, Sensor, Window
from hypnod.terms import EPOCH_S, STAGES
from hypnod.training.data.databases import files_like
from hypnod.training.data.examples import Track, as_staged, track_of

STRAP = Sensor("beats", BEAT_KIND, None)


@dataclass(frozen=True)
class TaughtNight:
    track: Track
    if_asleep: Floats
    """For each epoch, the probabilities of the stages of sleep, given sleep."""


def read_taught(folder: Path, features: FeatureSet) -> list[TaughtNight]:
    """Each `.npz` in the folder has `beat_s` and `stage_if_asleep`."""
    nights = []
    for file in files_like(folder, "*.npz"):
        arrays = arrays_in(file, "beat_s", "stage_if_asleep")
        if_asleep = arrays["stage_if_asleep"]
        if if_asleep.shape[1:] != (len(STAGES) - 1,):
            raise HypnodError(f"{file}: stage_if_asleep needs a row of four for each epoch")
        track = track_of_beats(arrays["beat_s"], len(if_asleep), features)
        nights.append(TaughtNight(track, np.nan_to_num(if_asleep)))
    return nights


def arrays_in(file: Path, *needed: str) -> dict[str, Floats]:
    try:
        with np.load(file, allow_pickle=False) as stored:
            return {name: stored[name].astype(float) for name in (*needed, *stored)}
    except (KeyError, ValueError, zipfile.BadZipFile) as error:
        raise HypnodError(f"{file}: it needs the arrays {' and '.join(needed)}") from error


def windows_of_beats(beats_s: Floats, epochs: int) -> list[Window]:
    beats_s = np.sort(beats_s, axis=None)
    starts_s = EPOCH_S * np.arange(epochs + 1)
    parts = np.split(beats_s, np.searchsorted(beats_s, starts_s))[1:-1]
    return [Window(STRAP, part - at_s) for part, at_s in zip(parts, starts_s, strict=False)]


def epochs_of_beats(beats_s: Floats, epochs: int) -> list[Epoch]:
    return [Epoch(at, (window,)) for at, window in enumerate(windows_of_beats(beats_s, epochs))]


def track_of_beats(beats_s: Floats, epochs: int, features: FeatureSet) -> Track:
    jobs = screen_night([epochs_of_beats(beats_s, epochs)])
    return track_of(STRAP, [as_staged(job.readings[0]) for job in jobs], features)
