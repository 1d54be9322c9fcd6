"""One night's messages to events that are steady enough to act on."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Final, Generic, TypeVar

from hypnod.messages import Episode, Event, StageMessage
from hypnod.terms import EPOCH_S, GROUPS, StageGroup

SLEEP_EPOCHS: Final = 3
WITHDRAWN_EPOCHS: Final = 2
SENSOR_EPOCHS: Final = 2
SURE: Final = 0.85
"""A probability of sleep or of wake this high counts even if the stage is not `reliable`."""

T = TypeVar("T")


@dataclass(slots=True)
class _Debounced(Generic[T]):
    """A value that changes once another has been seen `needed` times running."""

    needed: int
    value: T | None = None
    candidate: T | None = None
    _count: int = 0
    _since: datetime | None = None

    def see(self, value: T, start: datetime, *, sure: bool = True) -> datetime | None:
        """If the value changes now, return when the new one was first seen.

        A value that is not `sure` does not count towards a change, but ends the run of any other
        value.
        """
        if value != self.candidate:
            self.candidate, self._count, self._since = value, 0, start
        self._count += sure
        if value == self.value or self._count < self.needed:
            return None
        self.value = value
        return self._since

    def interrupt(self) -> None:
        self.candidate = None


class EventDetector:
    """Takes a night's messages in order. The same messages give the same events and ids."""

    def __init__(self) -> None:
        self._next_epoch = 0
        self._stage = _Debounced[StageGroup](SLEEP_EPOCHS)
        self._unsupported: list[datetime] = []
        """The starts of the latest run of epochs whose label differs from the announced stage."""
        self._asleep = _Debounced[bool](SLEEP_EPOCHS)
        self._working: dict[str, _Debounced[bool]] = defaultdict(
            lambda: _Debounced(SENSOR_EPOCHS, True)
        )

    def update(self, message: StageMessage) -> list[Event]:
        if message.epoch != self._next_epoch or message.stage is None:
            self._stage.interrupt()
            self._asleep.interrupt()
        self._next_epoch = message.epoch + 1
        changes = self._of_sensors(message) + self._of_sleep(message) + self._of_stage(message)
        return changes + [_of_episode(message, episode) for episode in message.episodes]

    def restore(self, said: Iterable[Event]) -> None:
        """After a restart, take up the state that the night's published events have announced."""
        for event in said:
            if event.kind == "stage_changed":
                self._stage.value = event.stage
            elif event.kind in ("sleep_onset", "waking"):
                self._asleep.value = event.kind == "sleep_onset"

    def _of_sensors(self, message: StageMessage) -> list[Event]:
        events = []
        for name, state in message.sensors.items():
            if since := self._working[name].see(state == "ok", message.start):
                kind = "sensor_recovered" if state == "ok" else "sensor_lost"
                events.append(_event(message, kind, since, sensor=name, state=state))
        return events

    def _of_sleep(self, message: StageMessage) -> list[Event]:
        if message.label in (None, "unsure"):
            return []
        was_asleep, asleep = self._asleep.value, message.label != "W"
        clear = message.asleep is not None and max(message.asleep, 1 - message.asleep) >= SURE
        # The model gives noise a high probability of sleep, so an atypical signal does not count.
        sure = message.reliable or (clear and message.typical is not False)
        since = self._asleep.see(asleep, message.start, sure=sure)
        # Someone who is awake when the night begins has not woken.
        if since and (asleep or was_asleep):
            return [_event(message, "sleep_onset" if asleep else "waking", since)]
        return []

    def _of_stage(self, message: StageMessage) -> list[Event]:
        previous, since = self._stage.value, None
        label = message.label or "unsure"
        if label == message.stage:
            since = self._stage.see(label, message.start, sure=message.reliable)
        elif self._stage.candidate not in GROUPS[label]:
            self._stage.interrupt()
        if previous is None or since or label == previous:
            self._unsupported = []
        else:
            self._unsupported.append(message.start)
        if len(self._unsupported) >= WITHDRAWN_EPOCHS:
            self._stage.value, since, self._unsupported = None, self._unsupported[0], []
            if self._stage.candidate == previous:
                self._stage.interrupt()
        if since is None:
            return []
        details = {"stage": self._stage.value, "previous": previous, "label": message.label}
        return [_event(message, "stage_changed", since, **details)]


def _of_episode(message: StageMessage, episode: Episode) -> Event:
    since = message.start + timedelta(seconds=episode.start_s - message.epoch * EPOCH_S)
    if episode.kind == "desaturation":
        detail = f"SpO2 fell by {episode.fall_percent:g} points, to {episode.lowest_percent:g}%"
    elif episode.kind == "hypopnoea":
        detail = (
            f"{episode.sensor} showed shallow breathing for {episode.duration_s:.0f} s,"
            f" and SpO2 fell by {episode.fall_percent:g} points"
        )
    else:
        detail = f"{episode.sensor} showed no breathing for {episode.duration_s:.0f} s"
    details = episode.model_dump(exclude={"kind", "start_s"})
    event = _event(message, episode.kind, since, detail=detail, **details)
    return event.model_copy(update={"id": f"{event.id}/{episode.start_s:.0f}"})


def _event(message: StageMessage, kind: str, since: datetime, **details: Any) -> Event:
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
