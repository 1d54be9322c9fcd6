"""Fitting the classifier over all views, and then the imputer that serves it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from hypnod.models.classifier import EvidenceClassifier
from hypnod.models.model import Model
from hypnod.models.multiview.dsl import DownstreamLoss
from hypnod.models.multiview.imputer import Imputer, Training
from hypnod.training.examples import Example, Ints, class_numbers
from hypnod.training.fitting import Schedule, minimise
from hypnod.training.recipe import GAMMAS, Recipe
from hypnod.training.sequences import Run, unroll

LIKELIHOOD_STEPS = 700
DOWNSTREAM_STEPS = 200
_GLANCES = 8000


@dataclass(frozen=True)
class Coded:
    """Epochs as codes, each made by the ensemble member that did not learn from it."""

    codes: list[Tensor]
    available: Tensor
    classes: Tensor
    folds: Tensor
    recordings: Tensor
    """The index of each row's example. A recording's rows are consecutive epochs."""

    def __getitem__(self, rows: Tensor) -> "Coded":
        fields = self.available, self.classes, self.folds, self.recordings
        return Coded([code[rows] for code in self.codes], *(each[rows] for each in fields))

    @staticmethod
    def joined(parts: Sequence["Coded"]) -> "Coded":
        return Coded(
            [torch.cat(codes) for codes in zip(*(part.codes for part in parts), strict=True)],
            torch.cat([part.available for part in parts]),
            torch.cat([part.classes for part in parts]),
            torch.cat([part.folds for part in parts]),
            torch.cat([part.recordings for part in parts]),
        )


def _blank(model: Model, folds: Ints, recording: int) -> Coded:
    rows = len(folds)
    return Coded(
        [torch.zeros(rows, dim) for dim in model.dims],
        torch.zeros(rows, len(model.dims), dtype=torch.bool),
        torch.full((rows,), -1),
        torch.tensor(folds),
        torch.full((rows,), recording),
    )


@torch.no_grad()
def code_nights(model: Model, examples: Sequence[Example], folds: Sequence[Ints]) -> Coded:
    """Each recording's epochs in order, from its preferred sensor of each view."""
    whole = [index for index, example in enumerate(examples) if not example.patchy]
    parts = []
    for index in whole or range(len(examples)):
        example, fold = examples[index], folds[index]
        part = _blank(model, fold, index)
        classes = class_numbers(example.labels, model.settings.classes)
        part.classes[:] = torch.tensor(classes)
        for place, (view, encoder) in enumerate(model.encoders.items()):
            track = next((t for t in example.tracks if t.view == view and t.ok.any()), None)
            if track is None:
                continue
            ok = track.ok
            x, sums = unroll(
                encoder, Run(track.columns(encoder.settings.features.names), ok, classes)
            )
            for member in np.unique(fold[ok]).tolist():
                own = fold[ok] == member
                part.codes[place][ok & (fold == member)] = encoder(x[own], sums[own], member)[0]
            part.available[:, place] = torch.tensor(ok)
        parts.append(part)
    return Coded.joined(parts)


@torch.no_grad()
def code_glances(model: Model, examples: Sequence[Example], folds: Sequence[Ints]) -> Coded:
    """Single windows of every sensor and variant, from which the flow learns what is plausible."""
    parts = []
    for place, (view, encoder) in enumerate(model.encoders.items()):
        found = [(i, t, t.ok) for i, e in enumerate(examples) for t in e.tracks if t.view == view]
        stride = 1 + sum(int(ok.sum()) * len(track.features) for _, track, ok in found) // _GLANCES
        features, members = [], []
        for index, track, ok in found:
            for variant in range(len(track.features)):
                kept = slice((index + variant) % stride, None, stride)
                features.append(track.columns(encoder.settings.features.names, variant)[ok][kept])
                members.append(folds[index][ok][kept])
        rows, fold = np.concatenate(features), np.concatenate(members)
        part = _blank(model, fold, -1)
        for member in np.unique(fold).tolist():
            part.codes[place][fold == member] = model.glance(view, rows[fold == member], member)[0]
        part.available[:, place] = True
        parts.append(part)
    return Coded.joined(parts)


def fit_classifier(classifier: nn.Module, nights: Coded, recipe: Recipe) -> None:
    """On the scored epochs that have the most views; a view that they lack is left at zero."""
    scored = nights[(nights.classes >= 0) & nights.available.any(1)]
    views = scored.available.sum(1)
    fullest = views == views.max()
    small = isinstance(classifier, EvidenceClassifier)

    def loss(rows: Tensor) -> Tensor:
        logits = classifier([code[rows] for code in scored.codes])
        return nn.functional.cross_entropy(logits, scored.classes[rows])

    schedule = (
        Schedule(200, 3e-2, weight_decay=0)
        if small
        else Schedule(recipe.scaled(300), weight_decay=1)
    )
    minimise(classifier, loss, torch.where(fullest, 1.0, 1e-3), schedule)
    classifier.requires_grad_(False)


def _weights(rows: Coded) -> Tensor:
    """Each pattern of views counts by its number of views, however few rows have it."""
    pattern = rows.available.long() @ 2 ** torch.arange(len(rows.codes))
    pattern = 2 * pattern + (rows.recordings >= 0)
    counts = torch.bincount(pattern)[pattern]
    return rows.available.sum(1) / (counts + 200)


def fit_likelihood(imputer: Imputer, rows: Coded, recipe: Recipe) -> Imputer:
    training = Training(recipe.scaled(LIKELIHOOD_STEPS), weight_decay=0.5, seed=recipe.seed)
    return imputer.fit(rows.codes, rows.available, training, weights=_weights(rows))


def tuned(imputer: Imputer, classifier: nn.Module, rows: Coded, recipe: Recipe) -> Imputer:
    """A copy, trained further on its own loss plus γ × the frozen classifier's cross-entropy."""
    training = Training(
        recipe.scaled(DOWNSTREAM_STEPS), learning_rate=3e-3, weight_decay=0.5, seed=recipe.seed
    )
    task = DownstreamLoss(classifier, rows.classes, recipe.gamma or 0.0)
    return copy.deepcopy(imputer).fit(
        rows.codes, rows.available, training, weights=_weights(rows), task=task
    )


def choose_gamma(model: Model, rows: Coded, recipe: Recipe, on_step: Callable[[], object]) -> float:
    """The γ whose imputations classify best on subjects that the imputer has not seen."""
    held_out = rows.folds % 3 == 0
    fitting, validation = rows[~held_out], rows[held_out & (rows.classes >= 0)]
    if len(model.views) == 1 or not fitting.available.any() or not validation.available.any():
        return 0.0
    trial = copy.deepcopy(model)
    base = fit_likelihood(trial.imputer, fitting, recipe)
    losses = []
    for gamma in GAMMAS:
        trial.imputer = tuned(base, model.classifier, fitting, replace(recipe, gamma=gamma))
        losses.append(_imputed_loss(trial, validation))
        on_step()
    # Past the knee γ only costs likelihood, which the plausibility check needs.
    return next(g for g, loss in zip(GAMMAS, losses, strict=True) if loss <= min(losses) + 0.005)


@torch.no_grad()
def _imputed_loss(model: Model, rows: Coded) -> float:
    """The mean cross-entropy with each view alone."""
    losses = []
    for place, alone in enumerate(torch.eye(len(model.views), dtype=torch.bool)):
        having = rows[rows.available[:, place]]
        if len(having.classes):
            evidence = model.evidence(having.codes, having.available & alone)
            losses.append(nn.functional.nll_loss((evidence + 1e-6).log(), having.classes).item())
    return float(np.mean(losses))
