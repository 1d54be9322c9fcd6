"""Where signals come from. A source is one file here, and one line in `_PULLED`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

from hypnod.config.sources import Limits, SourceSettings
from hypnod.sensors.intake import Intake, LiveIntake, PlayedIntake
from hypnod.sensors.labels import Role
from hypnod.sensors.timing.grid import Timeouts
from hypnod.sources.bluetooth import Bluetooth
from hypnod.sources.brainflow import Brainflow
from hypnod.sources.lsl import Lsl
from hypnod.sources.mqtt import MqttSource
from hypnod.sources.playing import Ensemble
from hypnod.sources.replay import WRITER_PAUSE_S, Follow, Replay, open_replay
from hypnod.sources.simulated import Simulated
from hypnod.sources.source import Source, Wiring

_PULLED: Final[dict[str, Callable[[Any, Wiring], Source]]] = {
    "replay": open_replay,
    "simulated": Simulated,
    "lsl": Lsl,
    "brainflow": Brainflow,
    "bluetooth": Bluetooth,
}


@dataclass(frozen=True, slots=True)
class Sources:
    """All the sources of one bed."""

    pulled: list[Source]
    mqtt: MqttSource | None
    """The daemon's one connection pushes messages to it."""
    played: bool
    """Whether all are files or simulations. They then come as one source, which ends."""
    simulated: bool
    limits: Limits

    def identity(self) -> str:
        parts = [self.mqtt is not None, *(source.identity() for source in self.pulled)]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    @property
    def followed(self) -> list[Follow]:
        return [source for source in self.pulled if isinstance(source, Follow)]

    @property
    def followed_s(self) -> float:
        """How much has been read of every growing file."""
        return min((source.read_s for source in self.followed), default=0.0)

    def skip_followed(self, read_s: float) -> None:
        """An earlier run has staged the growing files this far."""
        for source in self.followed:
            source.read_s = read_s

    def intake(self, grace_s: float, idle_s: float) -> Intake:
        if self.played:
            return PlayedIntake()
        pause_s = WRITER_PAUSE_S if self.followed else 0
        return LiveIntake(Timeouts(grace_s, idle_s, pause_s), self.limits.sensors)


def open_sources(
    settings: Sequence[SourceSettings],
    sensors: Mapping[str, Role],
    units: Mapping[str, str],
    limits: Limits,
    record: bool = False,
) -> Sources:
    """Nothing is read or connected until deliveries are asked for."""
    wiring = Wiring(sensors, units, limits, shared=len(settings) > 1, record=record)
    types = {source.type for source in settings}
    pulled = [_PULLED[source.type](source, wiring) for source in settings if source.type != "mqtt"]
    pushed = [source for source in settings if source.type == "mqtt"]
    mqtt = MqttSource(wiring, pushed) if pushed else None
    played = mqtt is None and all(source.played for source in pulled)
    for source in pulled:
        if isinstance(source, Replay):
            source.beside_devices = not played
    if played and len(pulled) > 1:
        pulled = [Ensemble(pulled)]
    return Sources(pulled, mqtt, played, "simulated" in types, limits)
