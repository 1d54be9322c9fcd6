"""Fitting a model's calibration, and the threshold for `reliable`."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from hypnod.models.calibration import Calibration, Chain, calibration_name
from hypnod.models.decision import decide
from hypnod.models.model import Model
from hypnod.pipeline.hindsight import combined, neighbours
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, View
from hypnod.training.data.coded import Coded
from hypnod.training.data.examples import Ints, Mask

RELIABLE_ACCURACY = 0.75
_LEAST_SUBJECTS, _LEAST_SUBJECT_EPOCHS = 3, 5
# Below this, a person who is unlike those in training can be wrong in most `reliable` epochs.
_LEAST_CONFIDENCE_PERCENT = 85
_LEAST_EPOCHS, _SHORT_EPOCHS = 30, 100
# These are keyed by whether the best view is an EEG or EOG. Other views vary more between people.
_SUPPORTED = {True: (0.62, 0.75), False: (0.75, 0.82)}
_MEAN_ACCURACY = {True: 0.85, False: 0.92}
# Such a view seldom makes N3 or R likelier than N2, so without these it would give none.
_EMPHASIS = {True: None, False: (1.0, 1.0, 2.5, 2.5)}
# The spectral network is recurrent. More memory on top of its own prolongs its mistakes.
_MEMORY_BESIDE_NETWORK = 0.2
HINDSIGHT_EPOCHS, _HINDSIGHT_DECAY = 6, 0.6


def calibrate(model: Model, nights: Coded) -> None:
    calibration, places = {}, np.arange(len(model.views))
    for best, view in enumerate(model.views):
        with_others = [
            places >= best,
            *((places == best) | (places == p) for p in places[best + 1 :]),
        ]
        bounded = model.settings.auxiliary_bound and KINDS[view].shows_stages
        cases = [([view], [places == best]), ([view, view], with_others)]
        for views, masks in cases[:1] if bounded else cases:
            parts: list[Coded] = []
            for shown in masks:
                part = replace(nights, available=nights.available & shown)
                enough = part.available.sum(1) >= len(views)
                part = part[part.available[:, best] & enough]
                parts.append(replace(part, recordings=part.recordings * len(masks) + len(parts)))
            rows = Coded.joined(parts)
            if (rows.classes >= 0).sum() >= _LEAST_EPOCHS:
                calibration[calibration_name(views)] = _fit(model, view, rows)
        if bounded and (alone := calibration.get(calibration_name([view]))):
            # A calibration of their own would let the other views do more than their bound.
            calibration[calibration_name([view, view])] = alone
    model.settings = replace(model.settings, calibration=calibration)


def _fit(model: Model, best: View, rows: Coded) -> Calibration:
    evidence, scored = model.evidence(rows.codes, rows.available), rows.classes >= 0
    most = _MEMORY_BESIDE_NETWORK if model.encoders[best].settings.spectral_share else 1.0
    calibration, posterior = fit_filter(model.chain, evidence, rows.classes, rows.recordings, most)
    by_stage = posterior @ model.stages_of_classes
    truth = model.stages_of_classes.argmax(1)[rows.classes[scored]]
    direct = KINDS[best].shows_stages
    calibration = replace(calibration, emphasis=_EMPHASIS[direct], supported=_SUPPORTED[direct])
    said = [decide(row, calibration) for row in by_stage[scored].tolist()]
    confidence = np.array([each["confidence"] for each in said])
    right = np.array([STAGES.index(each["stage"]) for each in said]) == truth
    ends = np.flatnonzero(np.diff(rows.recordings)) + 1
    nights = np.split(calibration.without_noise(by_stage, model.stage_prior), ends)
    parts = zip(nights, np.split(rows.network[:, model.views.index(best)], ends), strict=True)
    windows = np.concatenate([neighbours(*part, HINDSIGHT_EPOCHS) for part in parts])
    # A short recording has little context, and must be as accurate when `reliable` as a whole night
    # is. So it counts as a subject of its own.
    short = np.concatenate([np.full(len(night), len(night) < _SHORT_EPOCHS) for night in nights])
    people = 2 * rows.subjects + short * (len(np.unique(rows.subjects)) >= _LEAST_SUBJECTS)
    least = reliable_from(confidence, right, people[scored], _MEAN_ACCURACY[direct])
    # Thresholds for the heart alone or breathing alone did not hold on new people.
    vouched = direct or (rows.available.sum(1) > 1).all()
    calibration = replace(calibration, reliable_from=least if vouched else None)
    return fit_hindsight(calibration, windows[scored], truth, model.stage_prior)


def fit_filter(
    chain: Chain, evidence: Floats, classes: Ints, recordings: Ints, most_memory: float = 1.0
) -> tuple[Calibration, Floats]:
    """The calibration and its posterior, from held-out evidence in each recording's order."""
    starts = np.flatnonzero(np.diff(recordings, prepend=-1))
    lengths = np.diff(starts, append=len(recordings))
    # For speed, the filter runs over all stretches of 120 epochs in parallel.
    step = (np.arange(len(recordings)) - starts.repeat(lengths)) % 120
    by_step = [np.flatnonzero(step == at) for at in range(step.max() + 1)]
    scored = np.flatnonzero(classes >= 0)
    truth = np.eye(len(chain.prior))[classes[scored]]

    def filtered(calibration: Calibration) -> Floats:
        posterior = np.empty_like(evidence)
        for at, rows in enumerate(by_step):
            expected = chain.expect(posterior[rows - 1]) if at else chain.prior
            posterior[rows] = chain.update(evidence[rows], expected, calibration)
        return posterior

    def loss(parameters: Floats) -> float:
        """The Brier score.

        Under the log loss, one misjudged person would lower every epoch's confidence.
        """
        return float(((filtered(Calibration(*parameters))[scored] - truth) ** 2).sum(1).mean())

    bounds = [(0.1, 2.0), (0.0, most_memory), (0.001, 0.1)]
    best = minimize(loss, [0.8, 0.2, 0.05], bounds=bounds, options={"ftol": 1e-6})
    calibration = Calibration(*best.x.round(4).tolist())
    return calibration, filtered(calibration)


def fit_hindsight(
    calibration: Calibration, windows: Floats, truth: Ints, prior: Floats
) -> Calibration:
    """From `neighbours`. The weights of the epochs before and after decay."""
    offsets = np.arange(-HINDSIGHT_EPOCHS, HINDSIGHT_EPOCHS + 1)
    parts = np.array([offsets < 0, offsets == 0, offsets > 0]) * _HINDSIGHT_DECAY ** np.abs(offsets)

    def rule(weights: Floats, share: float) -> Calibration:
        return replace(calibration, hindsight=tuple(weights.tolist()), network_share=share)

    def loss(parameters: Floats) -> float:
        probabilities = combined(windows, rule(parameters[:3] @ parts, parameters[3]), prior)
        return -float(np.log(probabilities[np.arange(len(truth)), truth]).mean())

    # An epoch's own weight has a lower bound, or short stages would be smoothed away.
    best = minimize(loss, [0, 1, 0, 0], bounds=[(0, 1), (0.4, 2), (0, 1), (0, 1)]).x
    return rule((best[:3] @ parts).round(4), round(float(best[3]), 4))


def reliable_from(
    confidence: Floats, right: Mask, subjects: Ints, mean_accuracy: float = _MEAN_ACCURACY[True]
) -> float | None:
    """The lowest confidence above which nine subjects in ten get the promised accuracy.

    One person's epochs err together, so pooled epochs would promise too much. The subjects' mean
    must reach `mean_accuracy` too, which leaves a margin where they are too few to show a spread.
    """
    for least in np.arange(_LEAST_CONFIDENCE_PERCENT, 99) / 100:
        sure = confidence >= least
        counts, hits = np.bincount(subjects, sure), np.bincount(subjects, sure & right)
        enough = counts >= _LEAST_SUBJECT_EPOCHS
        if enough.sum() < max(_LEAST_SUBJECTS, len(np.unique(subjects)) / 2):
            return None
        accuracy = hits[enough] / counts[enough]
        if np.quantile(accuracy, 0.1) >= RELIABLE_ACCURACY and accuracy.mean() >= mean_accuracy:
            return float(least)
    return None
