"""The values that carry signals from a source to the pipeline."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hypnod.terms import SensorState

Floats = NDArray[np.float64]
Samples = NDArray[np.float32] | NDArray[np.float64]

OTHER: Final = "other"
"""The `kind` of a channel that is only recorded. It is not in `KINDS`."""
NEUTRAL: Final = 0.2
"""The `evidence` that, if repeated, keeps a sensor typical but never makes it so."""


@dataclass(frozen=True, slots=True)
class Sensor:
    """One channel, whose samples are in the unit of its kind."""

    name: str
    kind: str
    """A name in `hypnod.sensors.kinds.KINDS`."""
    rate_hz: float | None
    """The native sampling rate, or None for a sensor that delivers beat times."""
    rails: tuple[float, float] | None = None
    """The lowest and highest value that the converter can give, where the source knows them."""
    unit: str = ""
    """As the source states it. Given only for `OTHER`."""


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive samples, with NaN for a missing one.

    For a sensor without a rate, `samples` are beat times in seconds after `start_s`.
    """

    sensor: Sensor
    start_s: float
    samples: Samples


@dataclass(frozen=True, slots=True)
class Window:
    """One sensor's 30 s: `round(30 * rate_hz)` samples, with NaN where none came.

    For a sensor without a rate, `samples` are beat times in seconds after the epoch's start.
    """

    sensor: Sensor
    samples: Samples


@dataclass(frozen=True, slots=True)
class Epoch:
    """One window for each sensor that the night has seen so far, silent ones included."""

    number: int
    windows: tuple[Window, ...]


@dataclass(frozen=True, slots=True)
class Checked:
    """The quality check's verdict on a window."""

    state: SensorState
    series: Floats | None = None
    """None unless the state is "ok". The kind's file says what it holds."""
    evidence: float = 0.0
    """From -1 to 1: against or for a living source of this kind. `quality.pool` adds it up."""
    suspected: SensorState | None = None
    """A fault that a real window may also show now and then. `quality.settled` decides."""

    @property
    def typical(self) -> bool:
        """Whether this window alone shows a living source of its kind."""
        return self.evidence >= 1
