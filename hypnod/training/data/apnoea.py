"""Nights with apnoea labels, as the features that the daemon would compute from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np

from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.models.apnoea import beats, breaths
from hypnod.pipeline.pauses import SHORTEST_S, PauseDetector
from hypnod.sensors.conditioning import Mask
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Floats, Window
from hypnod.terms import EPOCH_S
from hypnod.training.data.beats import windows_of_beats
from hypnod.training.data.databases import files_like, person_of

_CODES: Final = frozenset({"H", "HA", "OA", "X", "CA", "CAA"})
# Apnea-ECG's published training set. The rest are its test records.
_LAST_OF_TRAINING: Final = {"a": 20, "b": 5, "c": 10}
_STEADY_BEATS: Final = 301


@dataclass(frozen=True)
class BeatNight:
    name: str
    subject: str
    beats_s: Floats
    labels: Floats
    """For each epoch 1 if its breathing was disturbed, 0 if not, and NaN if it was not scored."""
    by_epoch: bool
    """Whether epochs were labelled by the events in them, and not whole minutes."""


@dataclass(frozen=True)
class Excerpt:
    """Each epoch's features, NaN where a signal was of no use."""

    subject: str
    labels: Floats
    beats: Floats
    breaths: list[Floats]
    """Of each breathing sensor, the preferred one first."""
    paused: Mask
    """The epochs in which that one shows a pause."""


def apnea_ecg(folder: Path, *, test: bool = False) -> list[BeatNight]:
    nights = []
    for path in files_like(folder, "[abc][0-9][0-9].npz"):
        if (int(path.stem[1:]) > _LAST_OF_TRAINING[path.stem[0]]) == test:
            # These two are cuts of one recording.
            subject = path.stem.replace("c06", "c05")
            with np.load(path) as arrays:
                labels = arrays["apnoea_minute"].repeat(60 // EPOCH_S).astype(float)
                nights.append(BeatNight(path.stem, subject, arrays["beat_s"], labels, False))
    return nights


def slpdb_nights(folder: Path) -> list[BeatNight]:
    import wfdb

    nights = []
    for path in files_like(folder, "slp*.ecg"):
        marks = wfdb.read_annotations(path.with_suffix(".ecg"))
        is_beat = [symbol not in '~|+"' for symbol in marks.symbol]
        beats_s = marks.sample[is_beat] / marks.fs
        nights.append(BeatNight(path.stem, person_of(path), beats_s, _slpdb_labels(path), True))
    return nights


def slpdb_excerpts(folder: Path) -> Iterator[Excerpt]:
    for path in files_like(folder, "slp*.hea"):
        epochs = list(epochs_of(open_recording(path), ("ecg", "resp")))
        labels = np.append(_slpdb_labels(path), [np.nan] * len(epochs))[: len(epochs)]
        tracks = list(zip(*(epoch.windows for epoch in epochs), strict=True))
        hearts = [track for track in tracks if track[0].sensor.kind == "ecg"]
        breathing = [_breath_rows(track) for track in tracks if track[0].sensor.kind == "resp"]
        if hearts and breathing:
            rows, paused = zip(*breathing, strict=True)
            yield Excerpt(person_of(path), labels, _beat_rows(hearts[0], ()), [*rows], paused[0])


def beat_rows(night: BeatNight, rng: np.random.Generator | None = None) -> Floats:
    """With `rng`, as of another heart and sensor, and in recordings that start at any time."""
    beats_s, restarts = night.beats_s, np.zeros(0, int)
    if rng:
        beats_s = _altered(beats_s, rng)
        restarts = np.cumsum(rng.geometric(1 / 80, len(night.labels) // 10))
    windows = tuple(windows_of_beats(beats_s, len(night.labels)))
    return _beat_rows(windows, tuple(restarts.tolist()))


def _altered(beats_s: Floats, rng: np.random.Generator) -> Floats:
    """With more or less variation and some jitter, at the same rate, so the labels still fit."""
    gain, jitter_s = rng.uniform(0.6, 1.4), rng.uniform(0, 0.012)
    stretches = []
    for times_s in np.split(beats_s, np.flatnonzero(np.diff(beats_s) > 3) + 1):
        padded = np.pad(times_s, _STEADY_BEATS // 2, mode="reflect", reflect_type="odd")
        steady = np.convolve(padded, np.ones(_STEADY_BEATS) / _STEADY_BEATS, "valid")
        stretches.append(steady + gain * (times_s - steady))
    return np.sort(rng.normal(np.concatenate(stretches), jitter_s))


def _beat_rows(windows: tuple[Window, ...], restarts: tuple[int, ...]) -> Floats:
    memory: beats.Memory = {}
    usable = []
    for epoch, checked in enumerate(check(windows)):
        if epoch in restarts:
            memory = {}
        if checked.series is not None:
            usable.append((memory, epoch, checked.series))
    rows = np.full((len(windows), beats.WIDTH), np.nan)
    if usable:
        rows[[epoch for _, epoch, _ in usable]] = beats.features(usable)
    return rows


def _breath_rows(windows: tuple[Window, ...]) -> tuple[Floats, Mask]:
    detector, depths, paused_s = PauseDetector(), [], []
    for epoch, window in enumerate(windows):
        pauses = detector.add(window.samples, epoch * EPOCH_S, (epoch + 1) * EPOCH_S)
        paused_s.append(detector.paused_since(epoch * EPOCH_S, pauses))
        depths.append(detector.depths)
    return breaths.features(np.array(depths)), np.array(paused_s) >= SHORTEST_S


def _slpdb_labels(path: Path) -> Floats:
    import wfdb

    notes = wfdb.read_annotations(path.with_suffix(".st"))
    epochs = notes.sample // round(EPOCH_S * notes.fs)
    labels = np.full(epochs.max() + 1, np.nan)
    labels[epochs] = [not _CODES.isdisjoint(note.strip("\0").split()) for note in notes.aux_note]
    return labels
