"""Fitting one view's encoder to every recording that has the view.

Each member of its ensemble leaves out one fold. Later steps are fitted to codes from the member
that did not see the subject, so those codes err as much as they will on a new person.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from hypnod.models import context
from hypnod.models.encoder import Encoder, EncoderSettings
from hypnod.models.features import FeatureSet
from hypnod.models.multiview.fitting import Training, fitted, tensor
from hypnod.models.multiview.layers import Initial, Weights
from hypnod.models.networks import ensemble, initial_ensemble, squared_weights, stacked
from hypnod.models.spectral import has_spectrum
from hypnod.sensors.kinds import FEATURES
from hypnod.sensors.signals import Floats
from hypnod.terms import View
from hypnod.training.data.beats import TaughtNight
from hypnod.training.data.composing import Composer
from hypnod.training.data.examples import (
    Example,
    Ints,
    Mask,
    class_numbers,
    offered_features,
    spread_over,
)
from hypnod.training.data.hypnograms import usual_odds
from hypnod.training.data.sequences import FeatureRun, extended, unroll
from hypnod.training.fit.distilling import distil
from hypnod.training.fit.recipe import Recipe, Tuning, tuning_of
from hypnod.training.fit.relevance import select_calculators

THESIS_COMPONENTS = 30
_YOUNG_EPOCHS = 40
_MOST_ROWS = 60_000
COMPOSED_NIGHTS = 150
_COMPOSED_STRIDE = 8
_STEADYING_SHARE = 0.01
# With fewer subjects than this, a view borrows the encoder of an earlier one with its features.
_OWN_ENCODER_SUBJECTS = 8
# With fewer epochs than this, the contamination network would learn to reject clean leads.
_LEAST_SPOILT_EPOCHS = 1000
_SPECTRAL_SHARE, _BORROWER_SPECTRAL_SHARE = 0.6, 1.0
# With taught nights there is far more to learn from.
_TAUGHT = Tuning(hidden=48, steps=700, penalty=0.001, absolute_emphasis=0.25)
_TAUGHT_SHARE = 4.0

Rows = tuple[Floats, Floats]
"""A network's inputs, and the classes' probabilities that it is to give. Wake's may be NaN."""


@dataclass(frozen=True)
class Piece:
    """One variant of one sensor in one recording."""

    subject: str
    variant: int
    patchy: bool
    run: FeatureRun
    folds: Ints

    def within(self, kept: Mask) -> "Piece":
        """The same piece, with only the `kept` epochs scored."""
        return replace(self, run=replace(self.run, classes=np.where(kept, self.run.classes, -1)))


def plan_encoders(
    views: Sequence[View],
    examples: Sequence[Example],
    members: int,
    recipe: Recipe,
    taught: Sequence[TaughtNight],
) -> dict[View, EncoderSettings]:
    plans: dict[View, EncoderSettings] = {}
    folds = [np.zeros(len(example.labels), dtype=np.int64) for example in examples]
    for view in views:
        offered, spectral = (
            offered_features(recipe.features)[view],
            bool(recipe.pretrained) and has_spectrum(view),
        )
        pieces = pieces_of(offered, examples, folds, recipe)
        lender = next((other for other in plans if FEATURES[other] is FEATURES[view]), None)
        if recipe.features == "thesis":
            plans[view] = EncoderSettings(offered, members, 0, components=THESIS_COMPONENTS)
        elif lender and len({piece.subject for piece in pieces}) < _OWN_ENCODER_SUBJECTS:
            share = _BORROWER_SPECTRAL_SHARE * spectral
            plans[view] = replace(plans[lender], borrows=lender, spectral_share=share)
        else:
            features, classes = _scored_rows([piece.run for piece in pieces if piece.variant == 0])
            plans[view] = EncoderSettings(
                select_calculators(offered, features, classes),
                members,
                _tuning(view, taught).hidden,
                spectral_share=_SPECTRAL_SHARE * spectral,
                contamination_hidden=32 if _has_spoilt_copies(view, examples) else None,
            )
            if recipe.teacher and has_spectrum(view) and not lender:
                plans[view] = replace(plans[view], taught_hidden=128, taught_share=(0.35, 0.7))
    return plans


def _has_spoilt_copies(view: View, examples: Sequence[Example]) -> bool:
    tracks = (track for example in examples for track in example.tracks if track.view == view)
    return sum(t.ok.sum() for t in tracks if t.copies is not None) >= _LEAST_SPOILT_EPOCHS


def _tuning(view: View, taught: Sequence[TaughtNight]) -> Tuning:
    return _TAUGHT if taught and taught[0].track.view == view else tuning_of(view)


def pieces_of(
    features: FeatureSet, examples: Sequence[Example], folds: Sequence[Ints], recipe: Recipe
) -> list[Piece]:
    pieces = []
    for example, fold in zip(examples, folds, strict=True):
        classes, patchy = class_numbers(example.labels, recipe.classes), example.patchy
        for track in example.tracks:
            if track.view == features.view and (ok := track.ok).any():
                for variant in range(len(track.features)):
                    run = FeatureRun(track.columns(features.names, variant), ok, classes)
                    pieces.append(Piece(example.subject, variant, patchy, run, fold))
    return pieces


def fit_encoder(
    encoder: Encoder,
    pieces: Sequence[Piece],
    hypnograms: Sequence[Ints],
    taught: Sequence[TaughtNight],
    recipe: Recipe,
    on_step: Callable[[], object],
) -> None:
    rng = np.random.default_rng(recipe.seed)
    _fit_scaling(encoder, pieces)
    if encoder.settings.components:
        return
    tuning, members = _tuning(encoder.settings.features.view, taught), []
    extra = (
        [(_taught_rows(encoder, taught, recipe, rng), _TAUGHT_SHARE)] if tuning is _TAUGHT else []
    )
    for member in range(encoder.settings.members):
        others = [p.within(p.folds != member) for p in pieces if (p.folds != member).any()]
        parts = _member_rows(encoder, others or pieces, hypnograms, recipe, rng)
        members.append(_fit_member(encoder, parts + extra, tuning, recipe, rng))
        on_step()
    (encoder.weights / "scored").update(stacked(members))
    if encoder.settings.taught_hidden:
        (encoder.weights / "taught").update(
            distil(encoder, composer_of(pieces, hypnograms), recipe, rng)
        )
        on_step()


def _scored_rows(runs: Sequence[FeatureRun]) -> tuple[Floats, Ints]:
    features = np.concatenate([run.features[run.ok] for run in runs])
    classes = np.concatenate([run.classes[run.ok] for run in runs])
    return features[classes >= 0], classes[classes >= 0]


def _fit_scaling(encoder: Encoder, pieces: Sequence[Piece]) -> None:
    """Fit the features' centre and scale to a night with the usual share of each stage."""
    runs = []
    for run in (piece.run for piece in pieces if piece.variant == 0):
        rows = extended(encoder.settings.features, run)
        rows = rows - np.where(encoder.unitless, rows[0], 0)
        runs.append(FeatureRun(rows, run.ok[run.ok], run.classes[run.ok]))
    features, classes = _scored_rows(runs)
    weights = np.exp(encoder.weights["log_prior"])[classes] / (np.bincount(classes)[classes] + 50)
    finite = np.isfinite(features)
    shares = finite * weights[:, None] / ((finite * weights[:, None]).sum(0) + 1e-12)
    features = np.where(finite, features, 0)
    centre = (shares * features).sum(0)
    spread = np.sqrt((shares * (features - centre) ** 2).sum(0))
    # A constant feature is given a scale that keeps it near zero for ever.
    scale = np.where(spread > 1e-7, spread, 1e6)
    encoder.weights.update({"centre": centre, "scale": scale})
    if components := encoder.settings.components:
        x = np.where(finite, (features - centre) / scale, 0).clip(-5, 5)
        variances, axes = np.linalg.eigh(x.T @ x / len(x))
        whitened = axes[:, ::-1] / np.sqrt(variances[::-1].clip(1e-3))
        encoder.weights.update({"axes": whitened[:, :components]})


def composer_of(pieces: Sequence[Piece], hypnograms: Sequence[Ints]) -> Composer:
    return Composer(((f"{p.subject}/{p.variant}", p.run) for p in pieces), hypnograms)


def _young(runs: Sequence[FeatureRun], rng: np.random.Generator) -> Iterator[FeatureRun]:
    """Short runs that start in the middle of a night, as after a restart or a change of lead."""
    for run in runs:
        for start in rng.integers(len(run.ok), size=len(run.ok) // 60):
            yield run[start : start + _YOUNG_EPOCHS]


def _rows(encoder: Encoder, runs: Sequence[FeatureRun], targets: Floats, stride: int = 1) -> Rows:
    """For the scored epochs of some runs. `targets` has a row for each of their classes."""
    stride = max(stride, sum(len(run.ok) for run in runs) // _MOST_ROWS)
    inputs, classes = [np.empty((0, context.width(encoder.size)), "f4")], [np.empty(0, int)]
    for place, run in enumerate(runs):
        kept = np.flatnonzero(run.classes[run.ok] >= 0)[place % stride :: stride]
        if len(kept):
            x, sums = unroll(encoder, run)
            inputs.append(context.describe(x[kept], sums[kept]).astype("f4"))
            classes.append(run.classes[run.ok][kept])
    return np.concatenate(inputs, dtype="f4"), targets[np.concatenate(classes)]


def _taught_rows(
    encoder: Encoder, taught: Sequence[TaughtNight], recipe: Recipe, rng: np.random.Generator
) -> Rows:
    """Each epoch is a class of its own, whose target is the teacher's answer."""
    runs, first = [], 0
    for night in taught:
        known = np.where(night.if_asleep.any(1), first + np.arange(len(night.if_asleep)), -1)
        runs.append(
            FeatureRun(night.track.columns(encoder.settings.features.names), night.track.ok, known)
        )
        first += len(known)
    answers = np.insert(np.concatenate([night.if_asleep for night in taught]), 0, np.nan, axis=1)
    return _rows(encoder, [*runs, *_young(runs, rng)], spread_over(answers, recipe.classes), 2)


def _member_rows(
    encoder: Encoder,
    pieces: Sequence[Piece],
    hypnograms: Sequence[Ints],
    recipe: Recipe,
    rng: np.random.Generator,
) -> list[tuple[Rows, float]]:
    """Real, composed and young nights, each with its share of the draws."""
    tuning, targets = tuning_of(encoder.settings.features.view), np.eye(len(recipe.classes))
    real = [piece.run for piece in pieces if not piece.patchy]
    composed = []
    if (tuning.composed_share or not real) and (
        composer := composer_of(pieces, hypnograms)
    ).possible:
        composed = [composer.night(rng) for _ in range(recipe.scaled(COMPOSED_NIGHTS))]
    young = list(_young(real, rng)) if tuning.young_share else []
    return [
        (_rows(encoder, real if real or composed else [p.run for p in pieces], targets), 1.0),
        (_rows(encoder, composed, targets, _COMPOSED_STRIDE), tuning.composed_share or 1.0),
        (_rows(encoder, young, targets), tuning.young_share),
    ]


def _fit_member(
    encoder: Encoder,
    parts: Sequence[tuple[Rows, float]],
    tuning: Tuning,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Initial:
    inputs = tensor(np.concatenate([x for (x, _), _ in parts]))
    targets = tensor(np.concatenate([y for (_, y), _ in parts]))
    prior, odds = np.exp(encoder.weights["log_prior"]), []
    for (_, y), share in parts:
        # Beside taught nights, the scored ones must have the same shares of the stages.
        weighted = tuning is _TAUGHT and np.isfinite(y).all()
        own = usual_odds(y.argmax(1), prior) if weighted else np.ones(len(y))
        odds += list(share * own / own.sum()) if len(y) else []
    emphasis = np.ones(inputs.shape[1])
    emphasis[: len(context.HALF_LIVES) * encoder.size] = tuning.absolute_emphasis
    inputs *= tensor(emphasis)

    def loss(weights: Weights, rows: Tensor) -> Tensor:
        size: Tensor = squared_weights(weights)
        logits, wanted = ensemble(weights, inputs[rows]), targets[rows]
        # The teacher sees neither wake nor N1: there only light sleep, N3 and R compete.
        taught, light = wanted[:, 0].isnan(), slice(1, 3)
        own_split = logits[taught, light].detach().softmax(1)
        wanted[taught, light] = wanted[taught, light].sum(1, keepdim=True) * own_split
        logits = logits.masked_fill(wanted.isnan(), -1e4)
        error = nn.functional.cross_entropy(logits, wanted.nan_to_num())
        return error + tuning.penalty * size

    seed = int(rng.integers(2**31))
    member = initial_ensemble(1, (inputs.shape[1], tuning.hidden, targets.shape[1]), seed)
    if len(odds):
        training = Training(recipe.scaled(tuning.steps), weight_decay=0, seed=seed)
        member = fitted(member, loss, odds, training)
        if tuning is not _TAUGHT:
            # A code is evidence against the prior, whatever share each stage had in these rows.
            shares = np.average(targets.numpy(), axis=0, weights=odds)
            member["biases.1"] += np.log((prior + _STEADYING_SHARE) / (shares + _STEADYING_SHARE))
    return member | {"weights.0": member["weights.0"] * emphasis[:, None]}
