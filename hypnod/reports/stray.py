"""Long stretches in which a sensor passed its check, but nothing showed a sleeper."""

from dataclasses import replace
from typing import Any

from hypnod.messages import StageMessage
from hypnod.pipeline.result import Result
from hypnod.reports.hypnogram import Hypnogram, runs
from hypnod.sensors.kinds import DIRECT_VIEWS
from hypnod.terms import observed_in

# In the slpdb excerpts, a worn belt went at most 11 epochs without a sign of breathing.
_LEAST_EPOCHS = 20
_UNSTAGED: dict[str, Any] = dict.fromkeys(
    ("stage", "confidence", "probabilities", "asleep", "label", "p_apnoea")
)


def without_stray_signal(night: Hypnogram) -> Hypnogram:
    """The night with such stretches as gaps.

    `typical` alone will not do. A worn belt can lack it all night, though breaths or pauses show
    in it, and so can a waking EEG for 40 minutes.
    """
    results, stages = dict(night.results), list(night.stages)
    each = [results.get(number) for number in range(len(stages))]
    for first, count, living in runs(tuple(map(_shows_life, each))):
        staged = [r for r in each[first : first + count] if r and r.stage and not living]
        indirect = sum(DIRECT_VIEWS.isdisjoint(observed_in(result.views)) for result in staged)
        if indirect >= max(_LEAST_EPOCHS, len(staged) / 2):
            for result in staged:
                results[result.epoch], stages[result.epoch] = _unstaged(result), None
    return replace(night, stages=tuple(stages), results=results)


def _shows_life(result: Result | StageMessage | None) -> bool:
    if result is None or not observed_in(result.views):
        return False
    # An older store's epochs do not say whether they were typical.
    return result.typical is not False or result.pause_sensor is not None


def _unstaged(result: Result | StageMessage) -> Result | StageMessage:
    if isinstance(result, Result):
        return replace(result, **_UNSTAGED)
    return result.model_copy(update=_UNSTAGED)
