"""Fitting the networks of `models.wake`, which tell a sleep period from being awake and about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from hypnod.models import context, wake
from hypnod.models.encoder import Encoder, EncoderSettings
from hypnod.models.multiview.fitting import Training, fitted, tensor
from hypnod.models.multiview.layers import Initial, Weights
from hypnod.models.networks import ensemble, initial_ensemble, squared_weights, stacked
from hypnod.models.spectral import has_spectrum
from hypnod.sensors.signals import Floats
from hypnod.terms import View, stage_of
from hypnod.training.data.background import Background
from hypnod.training.data.examples import Ints, Track
from hypnod.training.data.sequences import FeatureRun, unroll
from hypnod.training.fit.encoders import Piece, pieces_of
from hypnod.training.fit.recipe import Recipe

# The two classes are weighted equally in training, but most recordings are of nights.
_PRIOR_LOG_ODDS = 1.5
# A window's answers are added up over epochs, and so would be any leaning towards sleep.
_WINDOW_CAUTION = 0.25
# The rate itself differs more between people than between their days and nights.
_ABSOLUTE_RATE = ("rr", "rr_short", "rr_long", "c3__lag_2", "mean_abs_change", "absolute_maximum")
# The share of odd intervals tells a strap from an ECG, and all the days are from a few devices.
_OF_THE_DEVICE = ("irregular",)
_START_EVERY_EPOCHS = 160
_LIVE_LENGTHS, _HINDSIGHT_LENGTHS = (60, 240, 960), (24, 120, 480, 960)
_NIGHT_EPOCHS, _EVENING_EPOCHS = 960, 120
_KEPT_SHARE = 0.3
# Nobody scored wake in the taught nights, but it is rare once these epochs have passed.
_SETTLING_EPOCHS, _RISING_EPOCHS = 40, 30
_HIDDEN = 32
# By whether a day has a diary. Without one, its classes follow from the heart rate and say less.
_DAY_WEIGHTS = {True: 1.0, False: 0.25}
_NIGHT_WEIGHT = 1.5
# Sleep has about a night's shares. Scored wake counts as much as the waking recordings do.
_STAGE_WEIGHTS = {"W": 1.0, "N1": 0.3, "N2": 2.0, "N3": 0.8, "R": 0.8}


@dataclass(frozen=True)
class LabelledRun:
    """One sensor through one recording. Its classes are 0 for awake and 1 for a sleep period."""

    source: str
    """Within each class, a source counts by its `weight`, however many epochs it has."""
    fold: int
    run: FeatureRun
    weight: float = 1.0


@dataclass(frozen=True)
class _Rows:
    inputs: Floats
    classes: Ints
    odds: Floats
    folds: Ints

    @classmethod
    def of(cls, parts: Sequence[tuple[LabelledRun, Floats, Ints]]) -> "_Rows":
        inputs = np.concatenate([x[y >= 0] for _, x, y in parts], dtype="f4")
        classes = np.concatenate([y[y >= 0] for _, _, y in parts])
        counts = [np.count_nonzero(y >= 0) for _, _, y in parts]
        _, sources = np.unique([labelled.source for labelled, _, _ in parts], return_inverse=True)
        groups = 2 * sources.repeat(counts) + classes
        odds = (
            np.repeat([each.weight for each, _, _ in parts], counts) / np.bincount(groups)[groups]
        )
        odds /= np.bincount(classes, odds)[classes]
        return cls(inputs, classes, odds, np.repeat([each.fold for each, _, _ in parts], counts))


def planned(view: View, settings: EncoderSettings, background: Background) -> EncoderSettings:
    """With a network, if the background shows people awake in this view."""
    if settings.components or settings.borrows:
        return settings
    if any(day.track.view == view for day in background.days):
        return replace(settings, wake_hidden=_HIDDEN, wake_by_rest=True)
    tracks = (track for example in background.awake for track in example.tracks)
    if has_spectrum(view) and any(track.view == view and track.ok.any() for track in tracks):
        return replace(settings, wake_hidden=_HIDDEN)
    return settings


def fit_wake(
    encoder: Encoder, scored: Sequence[Piece], background: Background, recipe: Recipe
) -> None:
    if encoder.settings.wake_by_rest:
        _fit_by_heart(encoder, list(_heart_runs(encoder, scored, background)), recipe)
    else:
        _fit_by_window(encoder, list(_window_runs(encoder, scored, background, recipe)), recipe)


def _heart_runs(
    encoder: Encoder, scored: Sequence[Piece], background: Background
) -> Iterator[LabelledRun]:
    """Wake within a night is left to the encoder, which was taught by scorers to find it."""

    def labelled(
        source: str, number: int, track: Track, classes: Ints, weight: float
    ) -> LabelledRun:
        run = FeatureRun(track.columns(encoder.settings.features.names), track.ok, classes)
        return LabelledRun(source, number % encoder.settings.members, run, weight)

    for number, day in enumerate(background.days):
        yield labelled(day.source, number, day.track, day.classes, _DAY_WEIGHTS[day.has_diary])
    for number, night in enumerate(background.taught):
        classes = np.full(len(night.track.ok), -1)
        classes[_SETTLING_EPOCHS:-_RISING_EPOCHS] = 1
        yield labelled("taught", number, night.track, classes, _NIGHT_WEIGHT)
    for piece in scored:
        run = replace(piece.run, classes=np.where(piece.run.classes > 0, 1, -1))
        yield LabelledRun("scored", int(piece.folds[0]), run, _NIGHT_WEIGHT)


def _window_runs(
    encoder: Encoder, scored: Sequence[Piece], background: Background, recipe: Recipe
) -> Iterator[LabelledRun]:
    """Every piece comes under several amplifiers' gains and filters, so none stands for wake."""
    folds = [np.array([at % encoder.settings.members]) for at in range(len(background.awake))]
    for piece in pieces_of(encoder.settings.features, background.awake, folds, recipe):
        yield LabelledRun("awake", int(piece.folds[0]), piece.run)
    for piece in scored:
        for number in np.unique(piece.run.classes[piece.run.classes >= 0]).tolist():
            stage = stage_of(recipe.classes[number])
            run = replace(
                piece.run, classes=np.where(piece.run.classes == number, min(number, 1), -1)
            )
            yield LabelledRun(stage, int(piece.folds[0]), run, _STAGE_WEIGHTS[stage])


def _fit_by_window(encoder: Encoder, labelled_runs: Sequence[LabelledRun], recipe: Recipe) -> None:
    parts = []
    for labelled in labelled_runs:
        known = labelled.run.ok & (labelled.run.classes >= 0)
        features = labelled.run.features[known]
        parts.append(
            (labelled, encoder.standardise(features, features), labelled.run.classes[known])
        )
    _fit_members(encoder, _Rows.of(parts), np.ones(encoder.size), 2e-3, recipe)
    network = encoder.weights / "wake"
    network.update({"biases.1": network["biases.1"] - _WINDOW_CAUTION})


def _fit_by_heart(encoder: Encoder, labelled_runs: Sequence[LabelledRun], recipe: Recipe) -> None:
    rng, parts = np.random.default_rng(recipe.seed), []
    for labelled in labelled_runs:
        starts = len(labelled.run.ok) // _START_EVERY_EPOCHS
        for run in _stretches(labelled.run, starts, _LIVE_LENGTHS, rng):
            kept = rng.random(run.ok.sum()) < _KEPT_SHARE
            parts.append((labelled, _live_inputs(encoder, run)[0][kept], run.classes[run.ok][kept]))
    hidden = np.isin(encoder.settings.features.extended_names, _ABSOLUTE_RATE + _OF_THE_DEVICE)
    shown = np.ones(wake.heart_width(encoder.size))
    shown[: (len(context.HALF_LIVES) - 1) * encoder.size].reshape(-1, encoder.size)[:, hidden] = 0
    _fit_members(encoder, _Rows.of(parts), shown, 1e-3, recipe)
    _fit_hindsight(encoder, labelled_runs, recipe, rng)


def _fit_hindsight(
    encoder: Encoder, labelled_runs: Sequence[LabelledRun], recipe: Recipe, rng: np.random.Generator
) -> None:
    """On live answers from the member that never met the person, which err as on a new one."""
    parts = []
    for labelled in labelled_runs:
        for run in (labelled.run, *_stretches(labelled.run, 3, _HINDSIGHT_LENGTHS, rng)):
            inputs, intervals = _live_inputs(encoder, run)
            live = ensemble(encoder.weights / "wake", inputs, labelled.fold)[:, 0]
            epochs = np.flatnonzero(run.ok).astype(float)
            parts.append(
                (labelled, wake.hindsight_inputs(epochs, live, intervals), run.classes[run.ok])
            )
    rows, own = _Rows.of(parts), encoder.weights / "wake_hindsight"
    own.update(_fit_one(rows, rows.odds, own["weights.0"].shape[-1], 5e-4, recipe, recipe.seed))


def _stretches(
    run: FeatureRun, starts: int, lengths: Sequence[int], rng: np.random.Generator
) -> Iterator[FeatureRun]:
    """The whole recording, parts that begin at any time and, of a whole day, its night alone."""
    firsts = rng.integers(len(run.ok), size=starts)
    parts = [slice(None), *(slice(first, first + rng.choice(lengths)) for first in firsts)]
    if (run.classes == 0).any() and (run.classes == 1).any():
        bedtimes = np.argmax(run.classes == 1) - rng.integers(_EVENING_EPOCHS, size=1 + starts // 8)
        parts += [slice(first, first + _NIGHT_EPOCHS) for first in bedtimes.clip(0)]
    return (run[part] for part in parts if run.ok[part].any())


def _live_inputs(encoder: Encoder, run: FeatureRun) -> tuple[Floats, Floats]:
    """For each usable epoch, the network's inputs and the standardised beat interval."""
    (x, sums), epochs = unroll(encoder, run), np.flatnonzero(run.ok).astype(float)
    maxima = np.maximum.accumulate(wake.extreme_terms(sums, epochs))
    return wake.heart_inputs(sums, epochs, maxima), x[:, 0]


def _fit_members(
    encoder: Encoder, rows: _Rows, shown: Floats, penalty: float, recipe: Recipe
) -> None:
    """Each member leaves out one fold. An input that is not `shown` gets a weight of zero."""
    rows.inputs[:] *= shown
    members = []
    for member in range(encoder.settings.members):
        others = rows.odds * (rows.folds != member)
        odds = others if len(np.unique(rows.classes[others > 0])) == 2 else rows.odds
        seed = recipe.seed + member
        members.append(_fit_one(rows, odds, encoder.settings.wake_hidden, penalty, recipe, seed))
    joined = stacked(members)
    (encoder.weights / "wake").update(joined | {"weights.0": joined["weights.0"] * shown[:, None]})


def _fit_one(
    rows: _Rows, odds: Floats, hidden: int, penalty: float, recipe: Recipe, seed: int
) -> Initial:
    inputs, targets = tensor(rows.inputs), tensor(rows.classes)

    def loss(weights: Weights, batch: Tensor) -> Tensor:
        size: Tensor = squared_weights(weights)
        logits = ensemble(weights, inputs[batch])[:, 0]
        return (
            nn.functional.binary_cross_entropy_with_logits(logits, targets[batch]) + penalty * size
        )

    initial = initial_ensemble(1, (inputs.shape[1], hidden, 1), seed)
    network = fitted(initial, loss, odds, Training(recipe.scaled(700), weight_decay=0, seed=seed))
    return network | {"biases.1": network["biases.1"] + _PRIOR_LOG_ODDS}
