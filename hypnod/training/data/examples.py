"""Recordings as features: the daemon's windows and quality check, measured once and cached."""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hypnod.atomic import write_atomically
from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording, open_recording
from hypnod.models.features import FeatureSet, generic
from hypnod.models.model import Model
from hypnod.models.spectral import has_spectrum
from hypnod.pipeline.reading import Reading
from hypnod.pipeline.recording import batches_of
from hypnod.pipeline.screening import screen_night
from hypnod.sensors.kinds import KINDS, VIEWS, kinds_named
from hypnod.sensors.labels import Role
from hypnod.sensors.quality import pool, settled
from hypnod.sensors.signals import Checked, Floats, Sensor
from hypnod.terms import LABELS, STAGES, Label, SensorState, View, stage_of
from hypnod.training.data import augmentation, spoiling
from hypnod.training.data.caching import cache_folder, code_digest
from hypnod.training.data.datasets import ScoredRecording
from hypnod.training.fit.recipe import Recipe
from hypnod.workers import SERIAL, Workers

Ints = NDArray[np.int64]
Mask = NDArray[np.bool]


@dataclass(frozen=True)
class Track:
    """One sensor through one recording."""

    name: str
    view: View
    states: tuple[SensorState, ...]
    feature_names: tuple[str, ...]
    features: NDArray[np.float32]
    """(variants, epochs, features); the first variant is the signal as recorded."""
    typical: Mask | None = None
    """Whether it looked like a living source of its kind. None if it always did."""
    series: NDArray[np.float32] | None = None
    """The quality check's series for each usable epoch, if the spectral network is to read them."""
    copies: NDArray[np.float32] | None = None
    """The features of the copies that `spoiling.copies` makes. They are used only in training."""

    @property
    def ok(self) -> Mask:
        return np.array([state == "ok" for state in self.states], dtype=bool)

    def columns(self, names: Sequence[str], variant: int = 0) -> Floats:
        index = {name: column for column, name in enumerate(self.feature_names)}
        return np.array(self.features[variant][:, [index[name] for name in names]], np.float64)


@dataclass(frozen=True)
class Example:
    path: Path
    subject: str
    labels: tuple[Label | None, ...]
    tracks: tuple[Track, ...]
    """The preferred sensor of each view comes first."""

    @property
    def patchy(self) -> bool:
        """Whether over a quarter of the scored epochs have no signal.

        Training uses the epochs of such a night, but not their order or how often each stage
        occurs.
        """
        scored = np.array([label is not None for label in self.labels])
        present = np.any([np.array(track.states) != "missing" for track in self.tracks], axis=0)
        return bool(present[scored].sum() < 0.75 * scored.sum())


def class_numbers(labels: Sequence[Label | None], classes: Sequence[Label]) -> Ints:
    """Each label's place among the classes, or −1."""
    place = {
        label: classes.index(label if label in classes else stage_of(label)) for label in LABELS
    }
    return np.array([-1 if label is None else place[label] for label in labels], dtype=np.int64)


def spread_over(by_stage: Floats, classes: Sequence[Label]) -> Floats:
    """Probabilities of the five stages, shared evenly among each stage's classes."""
    places = [STAGES.index(stage_of(label)) for label in classes]
    by_class: Floats = by_stage[:, places] / np.bincount(places)[places]
    return by_class


def offered_features(kind: str) -> dict[View, FeatureSet]:
    """All that training may choose from."""
    if kind == "thesis":
        return {view: FeatureSet(view, False, generic.wide_set()) for view in VIEWS}
    return {view: FeatureSet(view, True, generic.candidates(view)) for view in VIEWS}


@dataclass(frozen=True)
class Measuring:
    """What to measure, and how to read the files."""

    features: Mapping[View, FeatureSet]
    augment: bool = False
    sensors: Mapping[str, Role] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    keep_series: bool = False

    @classmethod
    def for_training(
        cls,
        recipe: Recipe,
        sensors: Mapping[str, Role] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> "Measuring":
        augment = recipe.features == "standard"
        return cls(
            offered_features(recipe.features),
            augment,
            sensors or {},
            units or {},
            bool(recipe.pretrained),
        )

    @classmethod
    def for_model(
        cls,
        model: Model,
        sensors: Mapping[str, Role] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> "Measuring":
        features = {view: each.features for view, each in model.settings.encoders.items()}
        return cls(features, False, sensors or {}, units or {}, model.settings.spectral_members > 0)

    def open(self, path: Path) -> Recording:
        return open_recording(path, sensors=self.sensors, units=self.units)


def _raise(error: HypnodError) -> None:
    raise error


def load_examples(
    recordings: Sequence[ScoredRecording],
    measuring: Measuring,
    workers: Workers = SERIAL,
    *,
    on_done: Callable[[], object] = lambda: None,
    on_error: Callable[[HypnodError], object] = _raise,
) -> list[Example]:
    """In the order given. Without `on_error`, the first recording that fails is raised."""
    folder = cache_folder("features")
    found = []
    for recording in recordings:
        try:
            found.append((recording, folder / f"{_key(recording, measuring)}.npz"))
        except HypnodError as error:
            on_error(error)
    recordings, files = [each for each, _ in found], [file for _, file in found]
    wanted = [index for index, file in enumerate(files) if not file.exists()]
    for _ in range(len(files) - len(wanted)):
        on_done()
    task = partial(_measure, measuring=measuring)
    for at, outcome in workers.as_finished(task, [recordings[index] for index in wanted]):
        if not isinstance(outcome, HypnodError):
            write_atomically(files[wanted[at]], outcome)
        else:
            on_error(outcome)
        on_done()
    return [_read(recording, file, measuring) for recording, file in found if file.exists()]


def _key(scored: ScoredRecording, measuring: Measuring) -> str:
    code = code_digest(
        "sensors/**/*.py",
        "formats/*.py",
        "formats/recordings/*.py",
        "formats/tables/*.py",
        "models/features/*.py",
        "models/perceptron.py",
        "models/rhythm/*.*",
        "models/breathing/*.*",
        "pipeline/breaths.py",
        "pipeline/presence.py",
        "pipeline/reading.py",
        "pipeline/rhythms.py",
        "pipeline/screening.py",
        "training/data/augmentation.py",
        "training/data/examples.py",
        "training/data/spoiling.py",
    )
    fingerprint = measuring.open(scored.path).fingerprint()
    facts = (
        code,
        find_spec("tsfresh") and version("tsfresh"),
        measuring,
        scored.subject,
        fingerprint,
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def track_of(
    sensor: Sensor, checks: Sequence[Checked], features: FeatureSet, subject: str | None = None
) -> Track:
    """A sensor's features.

    With a `subject`, those of its augmented signals are added as variants.
    """
    level, typical, checks = 0.0, np.zeros(len(checks), bool), list(checks)
    for at, checked in enumerate(checks):
        checks[at] = settled(level, checked)
        level, typical[at] = pool(level, checks[at])
    series = [each.series for each in checks if each.series is not None]

    def measured(variants: Sequence[Sequence[Floats]]) -> NDArray[np.float32]:
        rows = np.full((len(variants), len(checks), len(features.names)), np.nan, dtype=np.float32)
        for own, variant in zip(rows, variants, strict=True):
            own[[each.series is not None for each in checks]] = features.measure(variant)
        return rows

    rows = measured(augmentation.variants(features.view, series, subject) if subject else [series])
    copies = None
    if subject and series and has_spectrum(features.view):
        copies = measured(spoiling.copies(series))
    states = tuple(each.state for each in checks)
    # The view comes from the sensor, since one that borrows an encoder has the lender's features.
    view = KINDS[sensor.kind].view or sensor.kind
    return Track(sensor.name, view, states, features.names, rows, typical, copies=copies)


def as_staged(reading: Reading) -> Checked:
    """The reading's verdict as staging treats it.

    A track holds no rhythms, so a rhythm that staging leaves out becomes the state "implausible".
    """
    if reading.tells_of_sleep:
        return Checked("ok", reading.series, reading.evidence)
    return Checked("implausible" if reading.state == "ok" else reading.state)


def _measure(scored: ScoredRecording, measuring: Measuring) -> bytes:
    recording, use = measuring.open(scored.path), kinds_named(measuring.features)
    checks = {
        s: [Checked("missing")] * len(scored.labels) for s in recording.sensors if s.kind in use
    }
    for job in screen_night(batches_of(recording, use)):
        for reading in job.readings:
            if reading.window:
                checks[reading.window.sensor][job.epoch] = as_staged(reading)
    arrays: dict[str, Any] = {"names": [sensor.name for sensor in checks]}
    for at, (sensor, own) in enumerate(checks.items()):
        features = measuring.features[KINDS[sensor.kind].view or sensor.kind]
        track = track_of(sensor, own, features, scored.subject if measuring.augment else None)
        for name in "view", "states", "features", "typical", "copies":
            if (value := getattr(track, name)) is not None:
                arrays[f"{name}{at}"] = value
        if measuring.keep_series and has_spectrum(track.view):
            arrays[f"series{at}"] = np.array(
                [each.series for each in compress(own, track.ok)], "f4"
            )
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def _read(scored: ScoredRecording, file: Path, measuring: Measuring) -> Example:
    with np.load(file, allow_pickle=False) as stored:
        tracks = tuple(
            Track(
                name,
                view := stored[f"view{at}"].item(),
                tuple(stored[f"states{at}"].tolist()),
                measuring.features[view].names,
                stored[f"features{at}"],
                stored[f"typical{at}"],
                stored.get(f"series{at}"),
                stored.get(f"copies{at}"),
            )
            for at, name in enumerate(stored["names"].tolist())
        )
    return Example(scored.path, scored.subject, scored.labels, tracks)
