"""From one epoch's evidence, and what the night has shown so far, to what is said of the epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hypnod.models import wake
from hypnod.models.adaptation import log_of
from hypnod.models.calibration import Calibration
from hypnod.models.decision import decide
from hypnod.models.model import Model
from hypnod.pipeline.auxiliary import with_auxiliary_views
from hypnod.pipeline.job import Job
from hypnod.pipeline.night import Loss, NightState
from hypnod.pipeline.notes import NOTES
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, View

_LOG_ODDS = "sleep_log_odds"


@dataclass(frozen=True, slots=True)
class Belief:
    by_class: Floats
    said: dict[str, Any]
    """The fields of a result that `decide` gives."""
    confident: bool
    """Whether the stage is sure enough to be `reliable`."""
    notes: bytes


def believe(
    model: Model,
    job: Job,
    codes: Mapping[View, Floats],
    evidence: Floats,
    signs: Sequence[wake.SleepSigns],
) -> Belief:
    """`codes` are of the observed views and `signs` of the sensors in use, the best view first."""
    night, to_stages = job.night, model.stages_of_classes
    calibration, best = model.calibration_for([*codes]), next(iter(codes))
    evidence = with_auxiliary_views(model, night, codes, evidence)
    posterior = _filter(model, job, best, evidence, calibration)
    in_sleep_period, of_sleep = posterior @ to_stages, np.nan
    if model.settings.begins_awake:
        of_sleep = wake.evidence_of(signs[0], in_sleep_period.tolist())
        posterior = _allowing_for_wake(night, best, signs[0], of_sleep, posterior)
    posterior, correction = _adapted(model, posterior, codes, calibration)
    by_stage = posterior @ to_stages
    said = decide(by_stage.tolist(), calibration)
    heart = next(((each.log_odds, each.interval) for each in signs if each.by_heart), np.nan)
    notes = np.array((in_sleep_period, correction, of_sleep, signs[0].by_heart, heart), NOTES)
    return Belief(posterior, said, _is_confident(model, night, said, calibration), notes.tobytes())


def _filter(
    model: Model, job: Job, best: View, evidence: Floats, calibration: Calibration
) -> Floats:
    """The epoch's posterior. The loss of a better view than `best` is no evidence."""
    night, chain, rank = job.night, model.chain, model.views.index

    def with_carried() -> Floats:
        if (loss := night.loss) is None:
            return night.posterior
        return chain.carry(night.posterior, np.array(loss.beliefs), night.staged_at - loss.epoch)

    expected, elapsed = chain.prior, job.epoch - night.staged_at
    if night.staged_at >= 0:
        expected = chain.expect(night.posterior, elapsed)
    posterior = chain.update(evidence, expected, calibration)
    if model.settings.carries and night.best_view and rank(best) > rank(night.best_view):
        beliefs = [chain.expect(with_carried(), elapsed).tolist(), posterior.tolist()]
        night.loss = Loss(night.best_view, job.epoch, beliefs)
    elif night.loss and rank(best) <= rank(night.loss.view):
        night.loss = None
    night.posterior, night.staged_at, night.best_view = posterior, job.epoch, best
    return with_carried()


def _allowing_for_wake(
    night: NightState, best: View, signs: wake.SleepSigns, of_sleep: float, posterior: Floats
) -> Floats:
    """The posterior, allowing for a person who has not gone to sleep or has hardly been seen."""
    (before,) = night.memory.get(_LOG_ODDS, [wake.AT_START])
    log_odds = wake.advance(float(before), of_sleep, signs.by_heart)
    night.memory[_LOG_ODDS] = np.array([log_odds])
    posterior = wake.with_wake(posterior, log_odds)
    if KINDS[best].shows_stages or night.loss:
        return posterior
    return wake.softened(posterior, signs.seen_epochs)


def _adapted(
    model: Model, posterior: Floats, codes: Mapping[View, Floats], calibration: Calibration
) -> tuple[Floats, Floats]:
    """The posterior after the adaptations that fit, and the notes' `correction`."""
    fitting = [each for each in model.settings.adaptations if each.fits(codes)]
    if not fitting:
        return posterior, np.zeros(len(STAGES))
    # The noise caps how sure the model seems, and a correction would overrule it.
    prior, to_stages = model.chain.prior, model.stages_of_classes
    adapted = unadapted = calibration.without_noise(posterior, prior)
    for adaptation in fitting:
        adapted = adaptation.apply(adapted, codes)
    correction = np.log(adapted @ to_stages + 1e-12) - log_of(unadapted @ to_stages)
    return calibration.with_noise(adapted, prior), correction


def _is_confident(
    model: Model, night: NightState, said: Mapping[str, Any], calibration: Calibration
) -> bool:
    """The threshold was set on the observed views' own evidence.

    So they must reach it without what is carried on from a lost view, and without the presumption
    that a night begins awake.
    """
    (log_odds,) = night.memory.get(_LOG_ODDS, [np.inf])
    established, confidence = log_odds >= wake.ESTABLISHED, said["confidence"]
    if calibration.reliable_from is None or (said["stage"] != "W" and not established):
        return False
    if night.loss or not established:
        own = night.posterior @ model.stages_of_classes
        confidence = min(confidence, own[STAGES.index(said["stage"])])
    return bool(confidence >= calibration.reliable_from)
