"""One sensor in one epoch, on its way through the pipeline."""

from dataclasses import dataclass

from hypnod.sensors.signals import Floats
from hypnod.terms import SensorState, View


@dataclass(slots=True, eq=False)
class Reading:
    """Later fields are filled in only for the sensors that are selected or probed."""

    name: str
    view: View
    state: SensorState
    series: Floats | None = None
    features: Floats | None = None
    plausible: bool | None = None
    glance: Floats | None = None
    """Class probabilities from this window alone, at a probe."""
