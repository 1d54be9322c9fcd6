"""The stages, labels and states that every part of hypnod shares."""

from collections.abc import Mapping
from typing import Final, Literal, get_args

EPOCH_S: Final = 30

View = str
"""What the model takes from one or more kinds of sensor. `hypnod.sensors.kinds` lists them."""

Stage = Literal["W", "N1", "N2", "N3", "R"]
STAGES: Final[tuple[Stage, ...]] = get_args(Stage)

# What a scorer can write: Rechtschaffen and Kales split today's N3 into stages 3 and 4.
Label = Literal["W", "N1", "N2", "N3", "N4", "R"]
LABELS: Final[tuple[Label, ...]] = get_args(Label)

StageGroup = Literal["W", "N1", "N2", "N3", "R", "light", "NREM", "sleep", "unsure"]
"""A result's `label`: the most that can be said of an epoch."""
GROUPS: Final[dict[str, tuple[Stage, ...]]] = {
    **{stage: (stage,) for stage in STAGES},
    "light": ("N1", "N2"),
    "NREM": ("N1", "N2", "N3"),
    "sleep": ("N1", "N2", "N3", "R"),
    "unsure": STAGES,
}
"""The stages that each label leaves open, the smallest groups first."""

Rhythm = Literal["usual", "irregular", "fixed"]
"""Of the intervals between beats or breaths. It describes them, and is no diagnosis."""

ViewState = Literal["observed", "imputed", "missing"]

SensorState = Literal[
    "ok",
    "missing",
    "flat",
    "railed",
    "mains",
    "noise",
    "pops",
    "wrong_unit",
    "no_beats",
    "implausible",
    "conflict",
]


def stage_of(label: Label) -> Stage:
    return "N3" if label == "N4" else label


def observed_in(views: Mapping[View, str]) -> list[View]:
    return [view for view, state in views.items() if state == "observed"]
