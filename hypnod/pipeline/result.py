"""What the pipeline says about one epoch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hypnod.messages import Episode, Oxygen, Vitals
from hypnod.sensors.signals import Floats
from hypnod.terms import Rhythm, SensorState, Stage, StageGroup, View, ViewState


@dataclass(frozen=True, slots=True)
class RankedSensor:
    name: str
    view: View
    score: float
    """From 0 to 1: how much the sensor has told about the stage over recent epochs."""
    selected: bool


@dataclass(frozen=True, slots=True)
class Result:
    """With no usable sensor, `stage`, `confidence`, `probabilities` and `asleep` are None."""

    epoch: int
    stage: Stage | None
    confidence: float | None
    reliable: bool
    probabilities: Mapping[Stage, float] | None
    asleep: float | None
    """The probability of any stage but W."""
    views: Mapping[View, ViewState]
    sensors: Mapping[str, SensorState]
    ranking: tuple[RankedSensor, ...]
    """Best first. It changes only when the sensors are reselected."""
    by_class: tuple[float, ...] | None = None
    """The probabilities of the model's own classes, which may split N3 in two."""
    codes: Mapping[View, Floats] = field(default_factory=dict, compare=False)
    """What the encoders made of the observed views."""
    spectrum: bytes | None = field(default=None, compare=False, repr=False)
    """What hindsight needs: the best EEG or EOG lead's spectrogram, then the stager's `notes`."""
    label: StageGroup | None = None
    """The smallest group of stages that the probabilities support."""
    typical: bool | None = None
    """Whether the signal that it rests on most has lately looked like a living sleeper's."""
    vitals: Vitals = field(default_factory=Vitals)
    p_apnoea: float | None = None
    heart_rhythm: Rhythm | None = None
    """While it is irregular or fixed, the heart counts neither for the stage nor for `p_apnoea`."""
    breathing_rhythm: Rhythm | None = None
    """Usual or fixed. While it is fixed, the same holds for breathing."""
    oxygen: Oxygen | None = None
    pause_sensor: str | None = None
    """The sensor in which pauses in breathing were looked for, if any could show one."""
    hypopnoea_sensor: str | None = None
    """The sensor in which hypopnoeas were looked for, which takes an oximeter too."""
    episodes: tuple[Episode, ...] = ()
    """The pauses, hypopnoeas and desaturations that were found to be over in this epoch."""
