"""Fitting the classifier over all views, and then the imputer that serves it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from hypnod.models.calibration import normalised
from hypnod.models.classifier import EvidenceClassifier
from hypnod.models.model import Model
from hypnod.models.multiview.dsl import DownstreamLoss
from hypnod.models.multiview.fitting import Training, arrays, fitted, tensor, tensors
from hypnod.models.multiview.imputer import Imputer
from hypnod.models.multiview.layers import Initial, Weights
from hypnod.training.data.coded import Coded
from hypnod.training.data.hypnograms import usual_odds
from hypnod.training.fit.recipe import USEFUL_GAMMAS, Recipe, tuning_of

LIKELIHOOD_STEPS = 250
DOWNSTREAM_STEPS = 150
_WEIGHT_DECAY = 0.6
_COMPOSED_SHARE = 0.4
_TRUST_PENALTY = 3.0
_DROPOUT = 0.2


def fit_classifier(model: Model, nights: Coded, recipe: Recipe) -> Initial:
    """On the scored epochs that have the most views; a view that they lack is left at zero."""
    scored = nights[(nights.classes >= 0) & nights.available.any(1)]
    codes, classes = [tensor(code) for code in scored.codes], torch.tensor(scored.classes)
    views = scored.available.sum(1)
    odds = np.where(views == views.max(), 1, 1e-3)
    if not isinstance(model.classifier, EvidenceClassifier):
        generator = torch.Generator().manual_seed(recipe.seed)

        def loss(weights: Weights, rows: Tensor) -> Tensor:
            kept = (torch.rand(c[rows].shape, generator=generator) > _DROPOUT for c in codes)
            thinned = [c[rows] * each / (1 - _DROPOUT) for c, each in zip(codes, kept, strict=True)]
            return nn.functional.cross_entropy(model.classifier(weights, thinned), classes[rows])

        training = Training(recipe.scaled(300), learning_rate=3e-3, weight_decay=1)
        return fitted(model.classifier.initial(), loss, odds, training)

    usual = np.array([tuning_of(view).trust for view in model.views]) * scored.available.any(0)
    usual *= 0.85 / np.linalg.norm(usual)
    fixed = {"log_prior": np.log(model.chain.prior)}

    def held_loss(weights: Weights, rows: Tensor) -> Tensor:
        logits = model.classifier(
            Weights(weights.arrays | tensors(fixed)), [c[rows] for c in codes]
        )
        strayed: Tensor = (weights["trust"] - tensor(usual)).square().sum()
        return nn.functional.cross_entropy(logits, classes[rows]) + _TRUST_PENALTY * strayed

    training = Training(150, learning_rate=2e-2, weight_decay=0, seed=recipe.seed)
    return fixed | fitted({"trust": usual}, held_loss, odds, training)


def fit_imputer(model: Model, rows: Coded, recipe: Recipe, gamma: float | None = None) -> Model:
    """A copy whose imputer is trained further: on its own loss, plus γ × the classifier's."""
    steps, rate = (LIKELIHOOD_STEPS, 1e-2) if gamma is None else (DOWNSTREAM_STEPS, 3e-3)
    classify = partial(model.classifier, Weights(tensors((model.weights / "classifier").own())))
    composed = rows.recordings < 0
    odds = np.where(composed, _COMPOSED_SHARE * (~composed).sum() / (composed.sum() + 1), 1.0)
    # Wake keeps its share, which depends on who is recorded and from when.
    classes, prior = rows.classes[~composed], model.chain.prior
    awake = np.mean(classes[classes >= 0] == 0)
    odds[~composed] = usual_odds(classes, np.append(awake, (1 - awake) * normalised(prior[1:])))
    imputer = Imputer(model.imputer, (model.weights / "imputer").own()).fit(
        [tensor(code) for code in rows.codes],
        torch.tensor(rows.available),
        Training(recipe.scaled(steps), 256, rate, _WEIGHT_DECAY, recipe.seed),
        weights=tensor(odds),
        task=DownstreamLoss(classify, torch.tensor(rows.classes), gamma or 0.0),
    )
    trained = Model(model.settings, model.weights.arrays)
    (trained.weights / "imputer").update(arrays(imputer.state_dict()))
    return trained


def choose_gamma(model: Model, rows: Coded, recipe: Recipe, on_step: Callable[[], object]) -> float:
    """The γ whose imputations classify best on subjects that the imputer has not seen."""
    held_out = rows.folds % 3 == 0
    fitting, validation = rows[~held_out], rows[held_out & (rows.classes >= 0)]
    if len(model.views) == 1 or not fitting.available.any() or not validation.available.any():
        return 0.0
    base, losses = fit_imputer(model, fitting, recipe), []
    for gamma in USEFUL_GAMMAS:
        losses.append(_imputed_loss(fit_imputer(base, fitting, recipe, gamma), validation))
        on_step()
    return USEFUL_GAMMAS[int(np.argmin(losses))]


def _imputed_loss(model: Model, rows: Coded) -> float:
    """The mean cross-entropy with each view alone."""
    losses = []
    for alone in np.eye(len(model.views), dtype=bool):
        shown = replace(rows, available=rows.available & alone)
        if len((shown := shown[shown.available.any(1)]).classes):
            evidence = model.evidence(shown.codes, shown.available)
            losses.append(-np.log(evidence[np.arange(len(evidence)), shown.classes] + 1e-6).mean())
    return float(np.mean(losses))
