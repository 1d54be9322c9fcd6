"""One epoch after the quality check, as the analysers are given it."""

from dataclasses import dataclass

from hypnod.pipeline.night import NightState
from hypnod.pipeline.reading import Reading
from hypnod.terms import View


@dataclass(frozen=True, slots=True)
class Job:
    """One epoch of one night. The preferred sensor of each kind comes first."""

    night: NightState
    epoch: int
    readings: list[Reading]

    def feeding(self, view: View) -> list[Reading]:
        return [reading for reading in self.readings if reading.view == view]

    @property
    def oximeter(self) -> Reading | None:
        """The first SpO2 sensor that works, or else the first."""
        readings = (reading for reading in self.readings if reading.kind == "spo2")
        return min(readings, key=lambda reading: reading.sound_series is None, default=None)
