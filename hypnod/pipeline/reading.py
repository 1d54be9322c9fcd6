"""One sensor's window after the quality check, and what the analysers find in it."""

from dataclasses import dataclass

from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Floats, Window
from hypnod.terms import Rhythm, SensorState, View


@dataclass(slots=True, eq=False)
class Reading:
    """One sensor's 30 s. The analysers fill in what they find, for those that run after them."""

    name: str
    kind: str
    state: SensorState
    series: Floats | None = None
    features: Floats | None = None
    probabilities: Floats | None = None
    """The class probabilities from this window alone.

    They are set only when the sensor is probed.
    """
    contamination: float = 0.0
    """Set when the sensor is probed.

    It also varies with the stage and the sleeper, so it can only be compared between leads in the
    same epoch.
    """
    spectrum: bytes | None = None
    """One of `two_way.records`, if the spectral network has read it."""
    window: Window | None = None
    """The samples as they came, whatever its state."""
    evidence: float = 1.0
    """Below 0 if this window passed the check, but looks like noise or another kind of signal."""
    typical: bool = True
    """Whether the sensor's recent windows together look like a living source of its kind."""
    rhythm: Rhythm | None = None
    """Set for a working sensor of the heart or of breathing."""
    breaths_per_min: float | None = None
    shows_breaths: bool = False
    """For breathing: whether this window by itself is likelier breaths than noise."""
    paused_s: float = 0.0
    """For breathing: how much of the epoch was in a pause."""
    depths: Floats | None = None
    """For the breathing sensor that pauses are taken from: its recent excursions, one a second."""

    @property
    def view(self) -> View | None:
        return KINDS[self.kind].view

    @property
    def tells_of_sleep(self) -> bool:
        """Whether the sensor works, and its rhythm is one that still shows sleep and apnoea."""
        return self.state == "ok" and self.rhythm in (None, "usual")

    @property
    def sound_series(self) -> Floats | None:
        """The series, if the window passed the quality check and does not look like noise."""
        return self.series if self.state == "ok" and self.evidence >= 0 else None
