"""One night's stages to events that are steady enough to act on."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, Generic, TypeVar

from hypnod.messages import Event, EventKind, StageMessage
from hypnod.terms import Stage

SLEEP_EPOCHS: Final = 3
SENSOR_EPOCHS: Final = 2
# Below these probabilities an epoch counts neither for a change nor against it.
SURE_OF_STAGE: Final = 0.5
SURE_OF_SLEEP: Final = 0.6

T = TypeVar("T")


@dataclass(slots=True)
class _Steady(Generic[T]):
    """A value that changes once another has been seen `needed` times running."""

    needed: int
    value: T | None = None
    _rival: T | None = None
    _count: int = 0
    _since: datetime | None = None

    def see(self, value: T, start: datetime) -> datetime | None:
        """If the value changes now, return when the new one was first seen."""
        if value != self._rival:
            self._rival, self._count, self._since = value, 0, start
        self._count += 1
        if value == self.value or self._count < self.needed:
            return None
        self.value = value
        return self._since

    def interrupt(self) -> None:
        self._rival = None


class EventDetector:
    """Takes a night's messages in order. The same messages give the same events and ids."""

    def __init__(self) -> None:
        self._next_epoch = 0
        self._stage = _Steady[Stage](SLEEP_EPOCHS)
        self._asleep = _Steady[bool](SLEEP_EPOCHS)
        self._working: dict[str, _Steady[bool]] = defaultdict(lambda: _Steady(SENSOR_EPOCHS, True))

    def update(self, message: StageMessage) -> list[Event]:
        if message.epoch != self._next_epoch or message.stage is None:
            self._stage.interrupt()
            self._asleep.interrupt()
        self._next_epoch = message.epoch + 1
        return self._of_sensors(message) + self._of_sleep(message) + self._of_stage(message)

    def _of_sensors(self, message: StageMessage) -> list[Event]:
        events = []
        for name, state in message.sensors.items():
            if since := self._working[name].see(state == "ok", message.start):
                kind: EventKind = "sensor_recovered" if state == "ok" else "sensor_lost"
                events.append(_event(message, kind, since, sensor=name, state=state))
        return events

    def _of_sleep(self, message: StageMessage) -> list[Event]:
        if message.asleep is None or 1 - SURE_OF_SLEEP < message.asleep < SURE_OF_SLEEP:
            return []
        was_asleep, asleep = self._asleep.value, message.asleep >= SURE_OF_SLEEP
        since = self._asleep.see(asleep, message.start)
        # Someone who is awake when the night begins has not woken.
        if since and (asleep or was_asleep):
            return [_event(message, "sleep_onset" if asleep else "waking", since)]
        return []

    def _of_stage(self, message: StageMessage) -> list[Event]:
        if message.stage is None or (message.confidence or 0) < SURE_OF_STAGE:
            return []
        previous = self._stage.value
        if since := self._stage.see(message.stage, message.start):
            return [_event(message, "stage_changed", since, stage=message.stage, previous=previous)]
        return []


def _event(message: StageMessage, kind: EventKind, since: datetime, **details: Any) -> Event:
    sensor = f"/{details['sensor']}" if "sensor" in details else ""
    return Event(
        id=f"{message.id}/{kind}{sensor}",
        bed=message.bed,
        night=message.night,
        epoch=message.epoch,
        kind=kind,
        since=since,
        valid_until=message.valid_until,
        simulated=message.simulated,
        **details,
    )
