"""Fitting one view's encoder to every recording that has the view.

Each member of its ensemble leaves out one fold. Whatever is fitted later then sees codes made by
a member that never met the subject, which are as fallible as they will be on a new person.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from hypnod.models import context
from hypnod.models.encoder import Encoder, EncoderSettings
from hypnod.models.features import FeatureSet
from hypnod.sensors.signals import Floats
from hypnod.terms import View
from hypnod.training import teacher
from hypnod.training.composing import Composer
from hypnod.training.examples import Example, Ints, class_numbers, offered_features
from hypnod.training.fitting import Schedule, minimise, network
from hypnod.training.recipe import Recipe
from hypnod.training.relevance import select_calculators
from hypnod.training.sequences import Run, extended, unroll

THESIS_COMPONENTS = 30
_YOUNG_EPOCHS = 40
_MOST_ROWS = 60_000


@dataclass(frozen=True)
class Tuning:
    hidden: int
    steps: int
    dropout: float
    weight_decay: float
    composed_share: float = 0.0
    young_share: float = 0.2


TUNING: dict[View, Tuning] = {
    "eeg": Tuning(hidden=48, steps=400, dropout=0.3, weight_decay=1.0, composed_share=0.5),
    "ecg": Tuning(hidden=32, steps=300, dropout=0.3, weight_decay=1.0),
    "resp": Tuning(hidden=16, steps=150, dropout=0.3, weight_decay=1.0),
}
COMPOSED_NIGHTS = 40
TAUGHT_NIGHTS = 200
TAUGHT_STEPS = 3000


@dataclass(frozen=True)
class Piece:
    """One variant of one sensor in one recording."""

    subject: str
    variant: int
    patchy: bool
    run: Run
    folds: Ints


def plan_encoder(
    view: View, examples: Sequence[Example], members: int, recipe: Recipe
) -> EncoderSettings:
    offered = offered_features(recipe.features)[view]
    hidden = TUNING[view].hidden
    if recipe.features == "thesis":
        return EncoderSettings(offered, members, hidden, components=THESIS_COMPONENTS)
    folds = [np.zeros(len(example.labels), dtype=np.int64) for example in examples]
    pieces = pieces_of(offered, examples, folds, recipe)
    features, classes = _scored_rows([piece.run for piece in pieces if piece.variant == 0])
    settings = EncoderSettings(select_calculators(offered, features, classes), members, hidden)
    if view == "eeg" and recipe.teacher:
        return replace(settings, taught_hidden=128, taught_share=(0.15, 0.65))
    return settings


def pieces_of(
    features: FeatureSet, examples: Sequence[Example], folds: Sequence[Ints], recipe: Recipe
) -> list[Piece]:
    pieces = []
    for example, fold in zip(examples, folds, strict=True):
        classes, patchy = class_numbers(example.labels, recipe.classes), example.patchy
        for track in example.tracks:
            if track.view == features.view and (ok := track.ok).any():
                for variant in range(len(track.features)):
                    run = Run(track.columns(features.names, variant), ok, classes)
                    pieces.append(Piece(example.subject, variant, patchy, run, fold))
    return pieces


def fit_encoder(
    encoder: Encoder,
    pieces: Sequence[Piece],
    hypnograms: Sequence[Ints],
    recipe: Recipe,
    on_step: Callable[[], object],
) -> None:
    rng = np.random.default_rng(recipe.seed)
    _fit_scaling(encoder, pieces)
    for member in range(encoder.settings.members):
        others = [
            replace(p, run=replace(p.run, classes=np.where(p.folds == member, -1, p.run.classes)))
            for p in pieces
            if (p.folds != member).any()
        ]
        encoder.scored.adopt(
            member, _fit_member(encoder, others or pieces, hypnograms, recipe, rng)
        )
        on_step()
    if encoder.taught is not None:
        encoder.taught.adopt(0, _distil(encoder, _composer(pieces, hypnograms), recipe, rng))
        on_step()


def _scored_rows(runs: Sequence[Run]) -> tuple[Floats, Ints]:
    features = np.concatenate([run.features[run.ok] for run in runs])
    classes = np.concatenate([run.classes[run.ok] for run in runs])
    return features[classes >= 0], classes[classes >= 0]


def _fit_scaling(encoder: Encoder, pieces: Sequence[Piece]) -> None:
    """To the mean and spread of a night with the usual share of each stage."""
    runs = []
    for run in (piece.run for piece in pieces if piece.variant == 0):
        rows = extended(encoder.settings.features, run)
        rows = rows - np.where(encoder.unitless, rows[0], 0)
        runs.append(Run(rows, run.ok[run.ok], run.classes[run.ok]))
    features, classes = _scored_rows(runs)
    weights = encoder.log_prior.exp().numpy()[classes] / (np.bincount(classes)[classes] + 50)
    finite = np.isfinite(features)
    shares = finite * weights[:, None] / ((finite * weights[:, None]).sum(0) + 1e-12)
    features = np.where(finite, features, 0)
    centre = (shares * features).sum(0)
    spread = np.sqrt((shares * (features - centre) ** 2).sum(0))
    encoder.centre.copy_(torch.tensor(centre))
    # A constant feature is given a scale that keeps it near zero for ever.
    encoder.scale.copy_(torch.tensor(np.where(spread > 1e-7, spread, 1e6)))
    if components := encoder.settings.components:
        x = np.where(finite, (features - centre) / encoder.scale.numpy(), 0).clip(-5, 5)
        variances, axes = np.linalg.eigh(x.T @ x / len(x))
        whitened = axes[:, ::-1] / np.sqrt(variances[::-1].clip(1e-3))
        encoder.axes.copy_(torch.tensor(whitened[:, :components].copy()))


def _composer(pieces: Sequence[Piece], hypnograms: Sequence[Ints]) -> Composer:
    return Composer(((f"{p.subject}/{p.variant}", p.run) for p in pieces), hypnograms)


def _young(runs: Sequence[Run], rng: np.random.Generator, each_epochs: int) -> Iterator[Run]:
    """Starts in mid-night, as after a restart or a change of lead."""
    for run in runs:
        for start in rng.integers(len(run.ok), size=len(run.ok) // each_epochs):
            yield run[start : start + _YOUNG_EPOCHS]


def _rows(encoder: Encoder, runs: Sequence[Run], stride: int = 1) -> tuple[Tensor, Tensor]:
    """The network's inputs and the class for the scored epochs of some runs."""
    stride = max(stride, sum(len(run.ok) for run in runs) // _MOST_ROWS)
    inputs, classes = [torch.empty(0, context.width(encoder.size))], [torch.empty(0).long()]
    for place, run in enumerate(runs):
        kept = np.flatnonzero(run.classes[run.ok] >= 0)[place % stride :: stride]
        if len(kept):
            x, sums = unroll(encoder, run)
            inputs.append(torch.tensor(context.describe(x[kept], sums[kept]), dtype=torch.float32))
            classes.append(torch.tensor(run.classes[run.ok][kept]))
    return torch.cat(inputs), torch.cat(classes)


def _fit_member(
    encoder: Encoder,
    pieces: Sequence[Piece],
    hypnograms: Sequence[Ints],
    recipe: Recipe,
    rng: np.random.Generator,
) -> nn.Module:
    tuning = TUNING[encoder.settings.features.view]
    real = [piece.run for piece in pieces if not piece.patchy]
    composed = []
    if (tuning.composed_share or not real) and (composer := _composer(pieces, hypnograms)).possible:
        composed = [composer.night(rng) for _ in range(recipe.scaled(COMPOSED_NIGHTS))]
    parts = [
        (
            _rows(encoder, real if real or composed else [p.run for p in pieces]),
            1 - tuning.composed_share,
        ),
        (_rows(encoder, composed, stride=3), tuning.composed_share or 1),
        (_rows(encoder, list(_young([*real, *composed], rng, 150))), tuning.young_share),
    ]
    inputs = torch.cat([rows for (rows, _), _ in parts])
    classes = torch.cat([labels for (_, labels), _ in parts])
    odds = torch.cat([torch.full((len(y),), share / max(1, len(y))) for (_, y), share in parts])
    member = network((inputs.shape[1], tuning.hidden, len(recipe.classes)), tuning.dropout)

    def loss(rows: Tensor) -> Tensor:
        return nn.functional.cross_entropy(
            member(inputs[rows]), classes[rows], label_smoothing=0.02
        )

    if len(odds):
        minimise(
            member,
            loss,
            odds,
            Schedule(recipe.scaled(tuning.steps), weight_decay=tuning.weight_decay),
        )
    return member


def _distil(
    encoder: Encoder, composer: Composer, recipe: Recipe, rng: np.random.Generator
) -> nn.Module:
    columns = encoder.taught_columns.numpy()
    inputs, answers = [], []
    for _ in range(recipe.scaled(TAUGHT_NIGHTS)):
        night = composer.night(rng)
        features = _blurred(night.features[night.ok], encoder.scale.numpy(), rng)
        night = Run(features, night.ok[night.ok], night.classes[night.ok])
        answer = teacher.ask(features, rng)
        start = int(rng.integers(len(features)))
        for part in (slice(None), slice(start, start + 2 * _YOUNG_EPOCHS)):
            inputs.append(
                context.describe(*unroll(encoder, night[part]))[:, columns].astype(np.float32)
            )
            answers.append(answer[part])
    x, p = torch.tensor(np.concatenate(inputs)), torch.tensor(np.concatenate(answers)).float()
    if "N4" in recipe.classes:
        p = p[:, [0, 1, 2, 3, 3, 4]] * torch.tensor([1, 1, 1, 0.5, 0.5, 1])
    hidden = encoder.settings.taught_hidden or 0
    student = network((x.shape[1], hidden, hidden, p.shape[1]), dropout=0)

    def loss(rows: Tensor) -> Tensor:
        return nn.functional.cross_entropy(student(x[rows]), p[rows])

    minimise(student, loss, torch.ones(len(x)), Schedule(recipe.scaled(TAUGHT_STEPS), 4e-3))
    return student


def _blurred(features: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
    """A teacher can label any night, so these go beyond the few people at hand."""
    shuffled = rng.permutation(features)
    mixed = features + rng.beta(0.3, 3, (len(features), 1)) * (shuffled - features)
    centre = mixed.mean(0)
    blurred: Floats = centre + (mixed - centre) * rng.uniform(0.7, 1.3)
    return blurred + scale * rng.normal(0, 0.1, len(scale))
