"""Fitting a model to a site, from a few scored and many unscored nights, by CMV-MED.

Each view learns a correction to the starting model's log-probabilities. The scored epochs pull the
corrections towards the site's scorer, and the unscored ones make the views agree on them.

A review checks the epochs that are likely to be wrong. They are used in the fit like any scored
epoch, but cannot prove a gain alone, since almost any change improves on them. So the gain must
also hold over the whole night, with `_expected` as the truth of the unchecked epochs. These hard
epochs would also bias the calibration, so the prior's variance, the sharpness and `reliable` are
fitted to complete scorings only.
"""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Literal

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from hypnod.errors import HypnodError
from hypnod.models.adaptation import Adaptation, log_of
from hypnod.models.agreement import kappa
from hypnod.models.decision import decide
from hypnod.models.model import Model
from hypnod.models.multiview.cmv_med import CmvMed, CmvMedSettings
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, StageGroup
from hypnod.training.data.examples import Ints, Mask
from hypnod.training.data.folds import subject_digest
from hypnod.training.evaluation.metrics import RESAMPLES
from hypnod.training.fit.calibrating import RELIABLE_ACCURACY, reliable_from
from hypnod.training.fit.site import SiteEpochs

FOLDS = 4
LEAST_EPOCHS = 12
SETTINGS = CmvMedSettings(c=1.5, rounds=20)
VARIANCES = (0.1, 0.01, 1.0)
# With fewer scored epochs than this, the variance is not chosen by cross-validation.
FEW_EPOCHS, FEW_VARIANCE = 200, 0.03
# A gain counts if it is this large, and holds in this share of resamples of five-minute stretches.
# With few stretches, one try in ten reached the usual share by chance.
LEAST_GAIN, LEAST_SUPPORT, FEW_SUPPORT = 0.01, 0.9, 0.99
_STRETCH_EPOCHS = 10

Split = Literal["subject", "recording", "time"]


@dataclass(frozen=True)
class HeldOutScore:
    kappa: float
    accuracy: float


@dataclass(frozen=True)
class Adapted:
    """The outcome of `adapt`. `after` is cross-validated."""

    model: Model
    """Fitted to all the data if `gained`, and otherwise the starting model."""
    gained: bool
    before: HeldOutScore
    after: HeldOutScore
    split: Split
    folds: int
    scored_epochs: int
    unscored_epochs: int


@dataclass(frozen=True)
class Staged:
    """What the stager would say of scored epochs, beside the scorer. Stages are by number."""

    truth: Ints
    stages: Ints
    labels: list[StageGroup]
    confidence: Floats
    reliable: Mask

    @classmethod
    def of(cls, model: Model, scored: SiteEpochs, probabilities: Floats) -> "Staged":
        rules = [model.calibration_for(views) for views in scored.views]
        by_stage = (_with_noise(model, scored, probabilities) @ model.stages_of_classes).tolist()
        said = [decide(row, rule) for row, rule in zip(by_stage, rules, strict=True)]
        confidence = np.array([each["confidence"] for each in said])
        return cls(
            model.stages_of_classes.argmax(1)[scored.classes],
            np.array([STAGES.index(each["stage"]) for each in said]),
            [each["label"] for each in said],
            confidence,
            confidence >= np.array([rule.reliable_from or np.inf for rule in rules]),
        )


def _with_noise(model: Model, site: SiteEpochs, probabilities: Floats) -> Floats:
    noisy = np.empty_like(probabilities)
    for views, rows in site.rows_by_views.items():
        noisy[rows] = model.calibration_for(views).with_noise(
            probabilities[rows], model.chain.prior
        )
    return noisy


def adapt(
    model: Model,
    site: SiteEpochs,
    subjects: Collection[str],
    on_fit: Callable[[], object] = lambda: None,
) -> Adapted:
    scored = site.classes >= 0
    if scored.sum() < LEAST_EPOCHS:
        raise HypnodError(
            f"adapting needs at least {LEAST_EPOCHS} scored epochs with a usable signal,"
            f" and there are {scored.sum()}"
        )
    split, folds = deal(site)
    logits, unselected = _held_out(site, fit, on_fit), scored & ~site.reviewed
    sharpness = _sharpness(model, site[unselected], logits[unselected])
    probabilities = softmax(sharpness * logits, axis=1)
    both = site.probabilities, probabilities
    truth = np.where(scored[:, None], _one_hot(site), _expected(site)) @ model.stages_of_classes

    def confusions(rows: Mask) -> list[Floats]:
        said = (Staged.of(model, site[rows], each[rows]).stages for each in both)
        return [_confusions(truth[rows], stages) for stages in said]

    before, after = confusions(scored)
    gained = _is_gain(before, after)
    if gained and site.reviewed.any():
        gained = _is_gain(*confusions(scored | site.reviewed))
    if gained:
        adaptation = replace(fit(site), sharpness=sharpness)
        # It was not fitted on top of earlier adaptations that need further views, so it does not
        # apply where they do.
        others = [e.views for e in model.settings.adaptations if {*e.views} - {*adaptation.views}]
        adaptation = replace(adaptation, unless=(*adaptation.unless, *others))
        model = copy.copy(model)
        model.settings = replace(
            model.settings,
            name=model.settings.name.removesuffix("-adapted") + "-adapted",
            adaptations=(*model.settings.adaptations, adaptation),
            subjects=tuple(sorted({*model.settings.subjects, *map(subject_digest, subjects)})),
        )
        if unselected.any():
            held_out = Staged.of(model, site[unselected], probabilities[unselected])
            _keep_reliable_true(model, held_out, site.subjects[unselected])
    counts = int(folds.max() + 1), int(scored.sum()), int((~scored).sum())
    return Adapted(model, gained, _agreement(before), _agreement(after), split, *counts)


def deal(site: SiteEpochs) -> tuple[Split, Ints]:
    """Each row's fold, or −1 if it may join every fit.

    A held-out subject's unscored nights are held out with the scored ones.
    """
    scored = site.classes >= 0
    units: dict[Split, Ints] = {"subject": site.subjects, "recording": site.recordings}
    for split, unit in units.items():
        if len(known := np.unique(unit[scored])) > 1:
            return split, np.where(np.isin(unit, known), np.searchsorted(known, unit) % FOLDS, -1)
    folds = (scored.cumsum() - 1).clip(0) * FOLDS // scored.sum()
    return "time", np.where(site.recordings == site.recordings[scored][0], folds, -1)


def _held_out(
    site: SiteEpochs,
    fitter: Callable[[SiteEpochs], Adaptation],
    on_fit: Callable[[], object] = lambda: None,
) -> Floats:
    """Each row's log-probabilities.

    Scored and reviewed rows get those of a fit without their fold.
    """
    scored, folds, logits = site.classes >= 0, deal(site)[1], log_of(site.probabilities)
    for fold in np.unique(folds[scored]):
        rows = (scored | site.reviewed) & (folds == fold)
        if (scored & ~rows).any():
            logits[rows] = corrected(fitter(site[folds != fold]), site[rows])
        on_fit()
    return logits


def fit(site: SiteEpochs) -> Adaptation:
    return fit_with(site, replace(SETTINGS, variance=choose_variance(site)))


def choose_variance(site: SiteEpochs) -> float:
    """The variance of the prior on the corrections, chosen by κ on held-out epochs."""
    scored = site[(site.classes >= 0) & ~site.reviewed]
    if len(scored.classes) < FEW_EPOCHS:
        return FEW_VARIANCE

    def held_out_kappa(variance: float) -> float:
        logits = _held_out(scored, partial(fit_with, settings=replace(SETTINGS, variance=variance)))
        return _agreement(_confusions(_one_hot(scored), logits.argmax(1))).kappa

    return max(VARIANCES, key=held_out_kappa)


def fit_with(site: SiteEpochs, settings: CmvMedSettings) -> Adaptation:
    """For the views that have scored epochs, on the epochs that have the site's usual views."""
    views = [*site.codes]
    scored = site[site.classes >= 0].rows_by_views
    needs, *beside = max(scored, key=lambda each: scored[each].sum())
    better = tuple((view,) for view in views[: views.index(needs)])
    blank = Adaptation({}, needs, beside=tuple(beside), unless=better)
    site = site[np.any([rows for own, rows in site.rows_by_views.items() if blank.fits(own)], 0)]
    seen = [view[site.classes >= 0].any() for view in site.observed.T]
    site = replace(site, codes=dict(compress(site.codes.items(), seen)))
    med = CmvMed(site.probabilities.shape[1], settings)
    med.fit(list(site.codes.values()), site.observed, site.classes, log_of(site.probabilities))
    weights = {view: w.round(5).tolist() for view, w in zip(site.codes, med.weights, strict=True)}
    return replace(blank, weights=weights)


def corrected(adaptation: Adaptation, site: SiteEpochs) -> Floats:
    """The log-probabilities that the stager would give with this adaptation."""
    probabilities = site.probabilities.copy()
    for views, rows in site.rows_by_views.items():
        codes = {view: site.codes[view][rows] for view in views}
        probabilities[rows] = adaptation.apply(probabilities[rows], codes)
    return np.log(probabilities + 1e-12)


def _expected(site: SiteEpochs) -> Floats:
    """The starting model's probabilities, corrected by one offset for each class.

    A review picks errors in every direction, and those largely cancel in the offsets. What remains
    is the scorer's own bias towards a class.
    """
    scored = site[site.classes >= 0]
    logs, truth = log_of(scored.probabilities), _one_hot(scored)

    def loss(offsets: Floats) -> float:
        return float(offsets @ offsets / 2 - (truth * log_softmax(logs + offsets, axis=1)).sum())

    offsets = minimize(loss, np.zeros(logs.shape[1])).x
    expected: Floats = softmax(log_of(site.probabilities) + offsets, axis=1)
    return expected


def _one_hot(site: SiteEpochs) -> Floats:
    rows: Floats = np.eye(site.probabilities.shape[1])[site.classes]
    return rows


def _confusions(truth: Floats, said: Ints) -> Floats:
    """One confusion matrix for each stretch of epochs. `truth` has each class's share."""
    stretch, classes = np.arange(len(truth)) // _STRETCH_EPOCHS, truth.shape[1]
    counts = np.zeros((stretch[-1] + 1, classes, classes))
    np.add.at(counts.swapaxes(1, 2), (stretch, said), truth)
    return counts


def _kappa(confusion: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(kappa(confusion))


def _agreement(confusions: Floats) -> HeldOutScore:
    total = confusions.sum(0)
    return HeldOutScore(float(_kappa(total)), float(total.trace() / total.sum()))


def _is_gain(before: Floats, after: Floats) -> bool:
    count = len(before)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    rises = _kappa(np.tensordot(draws, after, 1)) > _kappa(np.tensordot(draws, before, 1))
    old, new = _agreement(before), _agreement(after)
    large = new.kappa >= old.kappa + LEAST_GAIN and new.accuracy >= old.accuracy
    least = FEW_SUPPORT if before.sum() < FEW_EPOCHS else LEAST_SUPPORT
    return large and bool(rises.mean() >= least)


def _sharpness(model: Model, scored: SiteEpochs, logits: Floats) -> float:
    """Margins are not log-odds, so their scale is fitted again, on held-out epochs.

    It is only ever lowered: a few people's epochs would make it too sure of others.
    """
    if len(logits) < FEW_EPOCHS:
        # The narrow prior leaves the scale as it was, and so few epochs would mislead.
        return 1.0

    def loss(sharpness: float) -> float:
        said = _with_noise(model, scored, softmax(sharpness * logits, axis=1))
        return -float(np.log(said[np.arange(len(said)), scored.classes]).mean())

    return round(float(minimize_scalar(loss, bounds=(0.3, 1.0)).x), 4)


def _keep_reliable_true(model: Model, held_out: Staged, subjects: Ints) -> None:
    """Raise the model's thresholds if, at this site, they would break the promise of `reliable`.

    It is withdrawn if no threshold would do, or there are too few people to find one.
    """
    right = held_out.stages == held_out.truth
    if not held_out.reliable.any() or right[held_out.reliable].mean() >= RELIABLE_ACCURACY:
        return
    floor = reliable_from(held_out.confidence, right, subjects)
    raised = {
        name: replace(
            each, reliable_from=floor and each.reliable_from and max(floor, each.reliable_from)
        )
        for name, each in model.settings.calibration.items()
    }
    model.settings = replace(model.settings, calibration=raised)
