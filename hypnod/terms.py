"""The words that every part shares."""

from typing import Final, Literal, get_args

EPOCH_S: Final = 30

View = Literal["eeg", "ecg", "resp"]
VIEWS: Final[tuple[View, ...]] = get_args(View)

Stage = Literal["W", "N1", "N2", "N3", "R"]
STAGES: Final[tuple[Stage, ...]] = get_args(Stage)

# What a scorer can write: Rechtschaffen and Kales split today's N3 into stages 3 and 4.
Label = Literal["W", "N1", "N2", "N3", "N4", "R"]
LABELS: Final[tuple[Label, ...]] = get_args(Label)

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
]
SENSOR_STATES: Final[tuple[SensorState, ...]] = get_args(SensorState)


def stage_of(label: Label) -> Stage:
    return "N3" if label == "N4" else label
