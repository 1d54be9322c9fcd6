"""What is remembered of a bed beyond its results. It is stored with the bed's state.

Nothing here is a judgement: `alerts.py` makes those from these facts and the time, so it gives the
same answer after a restart as before. All times are Unix seconds.
"""

from typing import Final, Self

import msgspec

from hypnod.messages import VALID_FOR_S, Event, StageMessage
from hypnod.sensors.signals import Sensor
from hypnod.terms import EPOCH_S

QUIET_S: Final = 4.0
"""A sensor has stopped when its next block is overdue by this long."""
LONGEST_BLOCK_S: Final = 120.0
"""A longer block is taken for a backlog, and not for the device's usual pace."""
STEADY_RESTARTS: Final = 2
"""A sensor that has stopped and started more often than this is not back: it is failing."""
LOW_SPO2_PERCENT: Final = 90
WHOLE_BED: Final = ""
"""The key of a refusal that concerns the whole bed rather than one sensor."""
MAX_SENSORS: Final = 128
MAX_REFUSALS: Final = 8
MAX_DETAIL: Final = 300


class Heard(msgspec.Struct, array_like=True):
    """When and how a sensor has sent."""

    kind: str
    at_s: float = 0.0
    block_s: float = 0.0
    """The length of its last block. A device is silent for that long between its blocks."""
    flowing_since_s: float = 0.0
    restarts: int = 0
    """How often it has begun to send since an epoch of it last passed the quality check."""
    bed_sent_s: float = 0.0
    """The bed's `sent_s` at `at_s`."""

    @property
    def patience_s(self) -> float:
        return QUIET_S + 1.2 * self.block_s

    def is_quiet(self, now_s: float) -> bool:
        return now_s - self.at_s > self.patience_s


class Failing(msgspec.Struct, array_like=True):
    """A run of epochs in which a sensor has failed the quality check."""

    state: str
    epochs: int
    since_s: float


class Refusal(msgspec.Struct, array_like=True):
    reason: str
    detail: str
    since_s: float
    last_s: float
    interval_s: float
    """The time between the last two refusals."""


class Trouble(msgspec.Struct, array_like=True):
    """A problem that another part of the daemon has named."""

    text: str
    remedy: str
    since_s: float


class OngoingPause(msgspec.Struct, array_like=True):
    """A long pause in breathing, whose end has not been seen."""

    sensor: str
    since_s: float
    start_s: float
    """Its start on the night's own axis, which runs ahead of the clock in a fast replay."""
    was_current: bool
    """False if it was found in a backlog."""


class LowOxygen(msgspec.Struct, array_like=True):
    percent: float
    since_s: float
    last_s: float


class WaitingMark(msgspec.Struct, array_like=True):
    """A lights-off that was given before any signal."""

    pressed_s: float
    until_s: float


class BedFacts(msgspec.Struct, omit_defaults=True):
    night: str | None = None
    """The night that `epoch`, `failing`, `pause` and `low_oxygen` are of."""
    began_s: float = 0.0
    epoch: int = -1
    """The last epoch that was processed. Earlier ones are shown again after a restart."""
    staged_s: float = 0.0
    """When that epoch was staged."""
    failing: dict[str, Failing] = {}
    pause: OngoingPause | None = None
    low_oxygen: LowOxygen | None = None

    sensors: dict[str, Heard] = {}
    heard_s: float = 0.0
    lag_s: float = 0.0
    """How old the newest sample was then, if it had been held up."""
    sent_s: float = 0.0
    """For how long any sensor has sent in this night. It stands still through an outage."""
    was_silent: bool = False
    """Whether the present silence was seen while the daemon could have heard the bed."""
    refusals: dict[str, Refusal] = {}
    troubles: dict[str, Trouble] = {}

    lights_off: WaitingMark | None = None
    closed: str | None = None
    """The last night that a person has ended, or has acknowledged as over."""
    ended_s: float = 0.0
    """When `end` was given, or 0 once `new` has followed it."""
    dismissed: str | None = None
    """The last night that `new` has taken off the bed's screen."""
    run_on: str | None = None
    """A night that began only because a device was still on when `closed` was ended."""

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def unpack(cls, packed: bytes | None) -> Self:
        try:
            return msgspec.msgpack.decode(packed, type=cls) if packed else cls()
        except msgspec.DecodeError:
            return cls()

    @property
    def block_s(self) -> float:
        return max((heard.block_s for heard in self.sensors.values()), default=0.0)

    def sending(self, now_s: float) -> dict[str, Heard]:
        return {name: heard for name, heard in self.sensors.items() if not heard.is_quiet(now_s)}

    def begin_night(self, night: str, now_s: float) -> None:
        self.night, self.began_s, self.epoch = night, now_s, -1
        self.failing, self.pause, self.low_oxygen = {}, None, None
        self.sensors = self.sending(now_s)
        for heard in self.sensors.values():
            heard.bed_sent_s, heard.restarts = 0.0, 1
        self.sent_s, self.was_silent, self.lights_off = 0.0, False, None
        if now_s - self.ended_s < EPOCH_S + self.block_s:
            self.run_on = night

    def close_night(self, night: str | None, now_s: float, *, new_sleeper: bool) -> None:
        self.was_silent, self.pause, self.low_oxygen, self.lights_off = False, None, None, None
        self.refusals.clear()
        self.closed = night
        self.ended_s = 0.0 if new_sleeper else now_s
        if new_sleeper:
            self.dismissed = night
            self.sensors.clear()

    def hear(self, sensor: Sensor, length_s: float, at_s: float, now_s: float) -> None:
        heard = self.sensors.get(sensor.name)
        if heard is None:
            heard = self.sensors[sensor.name] = Heard(sensor.kind)
            if len(self.sensors) > MAX_SENSORS:
                del self.sensors[next(iter(self.sensors))]
        elif at_s < heard.at_s <= now_s:
            # After a crash, the blocks since the last stored epoch are read again.
            return
        if heard.is_quiet(at_s):
            heard.flowing_since_s = at_s
            heard.restarts += 1
        heard.kind, heard.at_s, heard.block_s = sensor.kind, at_s, min(length_s, LONGEST_BLOCK_S)
        self.sent_s += min(max(at_s - self.heard_s, 0.0), heard.block_s)
        heard.bed_sent_s, self.heard_s, self.was_silent = self.sent_s, at_s, False

    def refuse(self, sensor: str | None, reason: str, detail: str, now_s: float) -> None:
        # These are faults of the bed's traffic, or of a name that is not fit to be shown.
        key = WHOLE_BED if reason in ("rate", "sensor_name") or not sensor else sensor[:64]
        refusals, before = self.refusals, self.refusals.get(key)
        since_s, interval_s = now_s, float(EPOCH_S)
        if before and before.reason == reason and now_s - before.last_s < 2 * VALID_FOR_S:
            since_s, interval_s = before.since_s, now_s - before.last_s
        refusals[key] = Refusal(reason, detail[:MAX_DETAIL], since_s, now_s, interval_s)
        if len(refusals) > MAX_REFUSALS:
            del refusals[min(refusals, key=lambda name: refusals[name].last_s)]

    def take_result(self, message: StageMessage, now_s: float) -> None:
        """The newest epoch, or a revision of it, which does not lengthen a run."""
        if message.epoch < self.epoch:
            return
        is_new = message.epoch > self.epoch
        if is_new:
            self.epoch, self.staged_s = message.epoch, now_s
        end_s = signal_end_s(message)
        for name, state in message.sensors.items():
            if state == "ok":
                self.failing.pop(name, None)
                if name in self.sensors:
                    self.sensors[name].restarts = 0
            elif state != "missing" or not self._was_away(name, end_s):
                run = self.failing.get(name)
                if run is None:
                    self.failing[name] = Failing(state, 1, end_s - EPOCH_S)
                else:
                    run.state, run.epochs = state, run.epochs + is_new
        percent = message.vitals.spo2_percent
        if percent is not None and round(percent) < LOW_SPO2_PERCENT:
            since_s = self.low_oxygen.since_s if self.low_oxygen else end_s - EPOCH_S
            self.low_oxygen = LowOxygen(percent, since_s, end_s)
        elif percent is not None:
            self.low_oxygen = None

    def take_event(self, event: Event, now_s: float) -> None:
        start_s = event.since.timestamp()
        if event.kind == "breathing_resumed":
            self.pause = None
        elif event.kind == "breathing_pause_ongoing" and not (
            self.pause and self.pause.start_s == start_s
        ):
            since_s = signal_end_s(event) - (event.duration_s or 0)
            is_current = event.valid_until.timestamp() + self.block_s >= now_s
            self.pause = OngoingPause(event.sensor or "", since_s, start_s, is_current)

    def _was_away(self, name: str, end_s: float) -> bool:
        """Whether an epoch lacks a sensor only because it had stopped sending.

        That is known sooner and more exactly from when it was heard.
        """
        heard = self.sensors.get(name)
        if heard is None or not self.sending(end_s):
            return True
        has_stopped = heard.is_quiet(end_s) or heard.flowing_since_s > end_s - EPOCH_S
        return has_stopped and heard.restarts <= STEADY_RESTARTS


def signal_end_s(message: StageMessage | Event) -> float:
    """When, on the daemon's clock, the signal that a message rests on ended."""
    return message.valid_until.timestamp() - VALID_FOR_S
