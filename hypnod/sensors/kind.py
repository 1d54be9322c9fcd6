"""What hypnod knows of a kind of sensor. Each file in `kinds/` defines one, as `KIND`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

from hypnod.sensors.signals import Checked, Floats, Window
from hypnod.terms import View

SCALP: Final = r"(?:fp|af|fc|ft|cp|tp|po|f|c|t|p|o)(?:10|[1-9]|z)"
MASTOID: Final = r"[am][12]"
ELECTRODE: Final = f"{SCALP}|{MASTOID}"


@dataclass(frozen=True)
class Labels:
    """How channels of a kind are named. Each pattern matches a whole word, in lower case."""

    words: tuple[str, ...]
    """Any of these names the kind. Those of the best sensors come first."""
    beside: str = ""
    """Words that may come with those. Any other makes the label doubtful."""
    alone: str = ""
    """Words that name the kind only when they are the whole label."""
    unless: str = ""
    """Words that make the label something else."""
    phrases: str = ""
    """Pairs of words, joined, that count as one word."""
    rank: Callable[[Sequence[str]], int] | None = None
    """Ranks a label by its words, lowest first, where the order of `words` will not do."""
    yields: bool = False
    """Whether other kinds' words take precedence, since some systems put these before every
    label.
    """


@dataclass(frozen=True)
class Features:
    """What a view's encoder is given. Bundles depend on these values, so they never change."""

    names: tuple[str, ...]
    measure: Callable[[Sequence[Floats]], Floats]
    """From the quality check's series to a row each: the features, then any course."""
    waveform: Callable[[Floats], Floats] = lambda series: series
    """One series, as tsfresh's calculators are to see it."""
    lags: tuple[int, ...] = (1, 4, 8)
    """The lags, in samples of the waveform, of the autocorrelations that training may choose."""
    has_course: bool = False
    """Whether the features are followed by a time course through the window, at 2 Hz."""
    unitless: tuple[str, ...] = ()
    """The features in the sensor's own unit, of which only the change means anything."""
    signed: bool = False
    """Whether the waveform's sign is the same however the sensor is attached."""
    frames: Callable[[Floats], Floats] | None = None
    """From a series to a row for each 2 s, for the redundancy matrix."""


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    """The kind's name as it is written within a sentence, such as "EEG" or "breathing"."""
    order: int
    """Sensors and views are listed by this, lowest first."""
    view: View | None
    """The view that its sensors feed, if any."""
    unit: str
    """The unit of a sensor's samples. It is empty if any unit will do."""
    labels: Labels
    min_rate_hz: float
    check: Callable[[Sequence[Window]], list[Checked]]
    """Judges windows of one length, each by itself. See `waveform_check.WaveformCheck`."""
    check_beats: Callable[[Window], Checked] | None = None
    """The check of beat times. Only the kind whose sensors may deliver them has one."""
    features: Features | None = None
    """The view's features. Only the kind that has the same name as its view defines them."""
    optional: bool = False
    """Whether a result names its view only on a bed that has such a sensor."""
    shows_stages: bool = False
    """Whether it tells the stages of sleep apart, and not only sleep from wake."""
    referenced: bool = False
    """Whether a single electrode is taken against a reference electrode."""
    device: str = "sensor"
    """What a nurse would look for: "EEG lead"."""
    trace_s: int = 10
    """How much of the signal a live trace shows."""
    finest_scale: float = 0
    """A trace's least height, in the unit, so that an amplifier's own noise is drawn flat."""
    edf_type: str = ""
    """The word that begins its labels in EDF+."""
    full_scale: float | None = None
    """The largest value that a recording must hold, where the unit is fixed."""
