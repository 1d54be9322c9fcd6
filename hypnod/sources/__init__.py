"""Where signals come from. A source is one file here, and one line in `_PULLED`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

from hypnod.config.sources import Limits, SourceSettings
from hypnod.sensors.labels import Role
from hypnod.sources.bluetooth import Bluetooth
from hypnod.sources.brainflow import Brainflow
from hypnod.sources.lsl import Lsl
from hypnod.sources.mqtt import MqttSource
from hypnod.sources.playing import Ensemble
from hypnod.sources.replay import Follow, Replay, open_replay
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

    def identity(self) -> str:
        parts = [self.mqtt is not None, *(source.identity() for source in self.pulled)]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    @property
    def followed(self) -> list[Follow]:
        return [source for source in self.pulled if isinstance(source, Follow)]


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
    return Sources(pulled, mqtt, played, "simulated" in types)
