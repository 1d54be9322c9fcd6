"""An epoch's stage and label, given the probabilities of the stages."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from hypnod.models.calibration import Calibration
from hypnod.terms import GROUPS, STAGES, Stage, StageGroup


def label_of(probabilities: Mapping[Stage, float], calibration: Calibration) -> StageGroup:
    def supported(group: str) -> bool:
        least = calibration.supported[group not in ("W", "sleep")]
        return sum(probabilities[stage] for stage in GROUPS[group]) >= least

    return cast(StageGroup, next(filter(supported, GROUPS)))


def decide(shares: Sequence[float], calibration: Calibration = Calibration()) -> dict[str, Any]:
    """The fields of a result that follow from the stages' probabilities, in their order."""
    probabilities = dict(zip(STAGES, shares, strict=True))
    label = label_of(probabilities, calibration)
    asleep = min(1.0, max(0.0, 1 - probabilities["W"]))
    weights = dict(zip(STAGES[1:], calibration.emphasis or [1.0] * 4, strict=True))
    stage: Stage = "W"
    # Messages give four decimals, and must not contradict themselves.
    if round(asleep, 4) >= 0.5:
        candidates = (each for each in GROUPS[label] if each != "W")
        stage = max(candidates, key=lambda each: probabilities[each] * weights[each])
    said = {"stage": stage, "label": label, "confidence": probabilities[stage]}
    return said | {"probabilities": probabilities, "asleep": asleep}
