"""A made-up sleeper, for trying the system out. It shows nothing about accuracy."""

import math
from collections.abc import Iterator
from typing import Final

import numpy as np

from hypnod.config.sources import SimulatedSettings
from hypnod.sensors.intake import Delivery
from hypnod.sensors.labels import kind_of
from hypnod.sensors.signals import Block, Floats, Sensor
from hypnod.sources.playing import paced, step_for
from hypnod.sources.sleeper import ECG_HZ, EEG_HZ, HYPNOGRAM, RESP_HZ, signals_of
from hypnod.sources.source import Deliveries, Source, Wiring
from hypnod.terms import EPOCH_S

__all__ = ["HYPNOGRAM", "SENSORS", "Simulated"]

SENSORS: Final = (
    Sensor("C4-M1", "eeg", EEG_HZ),
    Sensor("ECG", "ecg", ECG_HZ),
    Sensor("Flow", "resp", RESP_HZ),
)


class Simulated(Source):
    played = True

    def __init__(self, settings: SimulatedSettings, wiring: Wiring) -> None:
        self._settings = settings
        self._sensors = [s for s in SENSORS if kind_of(s.name, wiring.sensors) == s.kind]

    def identity(self) -> str:
        return self._settings.model_dump_json(exclude={"speed"})

    def check(self) -> list[str]:
        left_out = [sensor.name for sensor in SENSORS if sensor not in self._sensors]
        return [f"`sensors:` leaves out the simulated {', '.join(left_out)}"] if left_out else []

    def deliveries(self, from_s: float = 0) -> Deliveries:
        return paced(self.steps(from_s), self._settings.speed, from_s)

    def steps(self, from_s: float = 0) -> Iterator[Delivery]:
        step_s = step_for(self._settings.speed)
        epochs = math.ceil(round(self._settings.hours * 3600) / EPOCH_S)
        for number in range(int(from_s // EPOCH_S), epochs):
            signals, start_s = self._epoch(number), number * EPOCH_S
            for at_s in range(0, EPOCH_S, step_s):
                blocks = (
                    Block(sensor, start_s + at_s, by_second[at_s : at_s + step_s].ravel())
                    for sensor, by_second in signals.items()
                )
                if start_s + at_s + step_s > from_s:
                    yield Delivery(tuple(blocks), in_order=True, until_s=start_s + at_s + step_s)

    def _epoch(self, number: int) -> dict[Sensor, Floats]:
        """Each sensor's samples, with one row per second."""
        waves = signals_of(self._settings.seed, number)
        signals = {sensor: waves[sensor.kind].reshape(EPOCH_S, -1) for sensor in self._sensors}
        minutes = (number * EPOCH_S + np.arange(EPOCH_S)) / 60
        for off in self._settings.lead_offs:
            for sensor, by_second in signals.items():
                if sensor.kind == off.view:
                    by_second[(off.from_min <= minutes) & (minutes < off.to_min)] = 0
        return signals
