"""What the daemon has told the page of each bed. `state.py` decides what it amounts to."""

import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Final

from hypnod.daemon.web.health import Health
from hypnod.daemon.web.traces import QUIET_S, Trace
from hypnod.daemon.words import label_of
from hypnod.messages import (
    VALID_FOR_S,
    BedStatus,
    Event,
    NightReply,
    Published,
    SensorsMessage,
    StageMessage,
)
from hypnod.sensors.signals import Block
from hypnod.terms import EPOCH_S, Stage, StageGroup

RECENT_EPOCHS: Final = 120
MAX_REFUSALS: Final = 8
MAX_TRACES: Final = 128
MAX_DETAIL: Final = 300


@dataclass(frozen=True, slots=True)
class Need:
    """Something that needs attention."""

    text: str
    since: float
    """Unix seconds, like every time here."""
    cure: str = ""


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: str
    detail: str
    since: float
    last_at: float
    interval_s: float
    """The time between the last two."""


@dataclass(frozen=True, slots=True)
class Failing:
    """A run of epochs in which a sensor has failed the quality check."""

    epochs: int
    since: float


@dataclass(slots=True)
class Bed:
    status: BedStatus
    latest: StageMessage | None = None
    staged_at: float | None = None
    """When the signal of `latest` ended."""
    shown_at: float = 0.0
    """When `latest` was staged, or 0 if it was read back from the store."""
    has_heard: bool = False
    signal_at: float | None = None
    """The last `staged_at` of an epoch that held any signal."""
    revised_at: float | None = None
    """When a stored night last changed otherwise than by growing."""
    ranking: SensorsMessage | None = None
    recent: deque[tuple[Stage | None, StageGroup | None]] = field(
        default_factory=lambda: deque(maxlen=RECENT_EPOCHS)
    )
    failing: dict[str, Failing] = field(default_factory=dict)
    traces: dict[str, Trace] = field(default_factory=dict)
    troubles: dict[str, Need] = field(default_factory=dict)
    refusals: dict[str | None, Refusal] = field(default_factory=dict)
    """By sensor."""
    silent_since: float | None = None
    pause: Event | None = None
    """A long pause in breathing that has not ended."""
    is_vacant: bool = False
    """Whether it waits for a new sleeper."""
    dismissed: str | None = None
    """A night that is not to be shown any more, though its last results may be on their way."""

    @property
    def night(self) -> str | None:
        """The night of the present sleeper."""
        night = self.status.night or (self.latest.night if self.latest else None)
        return None if night == self.dismissed else night

    @property
    def heard_at(self) -> float:
        return max((trace.heard_at for trace in self.traces.values()), default=0.0)

    def sending(self, now: float) -> dict[str, Trace]:
        return {name: trace for name, trace in self.traces.items() if not trace.quiet(now)}

    def is_quiet(self, now: float) -> bool:
        """Statuses come by way of the store, so signal is heard before they say so."""
        if self.status.state == "silent":
            return now - self.heard_at > QUIET_S
        return not self.sending(now)

    def attached(self, now: float) -> dict[str, Trace]:
        """Between nights, a sensor that has stopped is gone rather than at fault."""
        return self.traces if self.status.night else self.sending(now)

    def take_status(self, status: BedStatus, now: float) -> None:
        if status.night and status.night != self.status.night:
            self.traces = self.sending(now)
            self.pause = None
            self.is_vacant = False
        if status.night and self.latest and self.latest.night != status.night:
            self._clear_night()
        self.status = status

    def take_stage(self, message: StageMessage, now: float) -> None:
        if self.latest and self.latest.night != message.night:
            self._clear_night()
        ahead = message.epoch - self.latest.epoch if self.latest else 1
        if ahead > 0:
            self.recent.extend([(None, None)] * min(ahead, RECENT_EPOCHS))
        else:
            self.revised_at = now
        if (place := min(ahead, 0) - 1) >= -len(self.recent):
            self.recent[place] = message.stage, label_of(message)
        if ahead < 0:
            return
        # The same epoch again is a revision, which does not lengthen a run.
        self.latest, step = message, min(ahead, 1)
        self.staged_at = min(now, message.valid_until.timestamp() - VALID_FOR_S)
        self.shown_at = now if self.has_heard else 0.0
        failing = {}
        for name, state in message.sensors.items():
            if state != "missing":
                self.signal_at = self.staged_at
            if state != "ok":
                run = self.failing.get(name) or Failing(1 - step, self.staged_at - EPOCH_S)
                failing[name] = Failing(run.epochs + step, run.since)
            elif trace := self.traces.get(name):
                trace.restarts = 0
        self.failing = failing

    def take_reply(self, reply: NightReply, now: float) -> None:
        self.revised_at = now
        if reply.action not in ("new", "end"):
            return
        self.silent_since = self.pause = None
        self.refusals.clear()
        if reply.action == "new" and self.status.night in (None, reply.night):
            self.dismiss(reply.night or self.night)
            self.traces.clear()

    def dismiss(self, night: str | None) -> None:
        self.dismissed = night or self.dismissed
        self.silent_since, self.is_vacant = None, True
        self._clear_night()

    def _clear_night(self) -> None:
        self.latest = self.staged_at = self.signal_at = None
        self.recent.clear()
        self.failing = {}


class Ward:
    """Fed by the daemon, on the event loop. Calls for an unknown bed are ignored."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.started_at = 0.0
        self.beds: dict[str, Bed] = {}
        self.troubles: dict[str, Need] = {}
        self.configured: Mapping[str, Mapping[str, str]] = {}
        self.on_broker: Collection[str] = ()
        self.broker_lost_at: float | None = None
        self.broker_back_at: float | None = None
        self.ends_on_report = False
        """Whether viewers are taken to the night's report when the daemon stops."""

    def configure(
        self, sensors: Mapping[str, Mapping[str, str]], on_broker: Collection[str] = ()
    ) -> None:
        """The beds in the file's order, each with the kinds of the sensors that the file names."""
        self.configured, self.on_broker = sensors, on_broker
        self.started_at = self.started_at or self.clock()
        for bed in self.beds.values():
            bed.refusals.clear()
        self._sort()

    def show(self, message: Published) -> None:
        if isinstance(message, BedStatus) and message.bed not in self.beds:
            self.beds[message.bed] = Bed(message)
            self._sort()
        if (bed := self.beds.get(getattr(message, "bed", ""))) is None:
            return
        match message:
            case BedStatus():
                bed.take_status(message, self.clock())
            case StageMessage() if message.night != bed.dismissed:
                bed.take_stage(message, self.clock())
            case SensorsMessage():
                bed.ranking = message
            case NightReply():
                bed.take_reply(message, self.clock())
            case Event(kind="breathing_pause_ongoing") if message.night == bed.night:
                bed.pause = message
            case Event(kind="breathing_resumed"):
                bed.pause = None

    def hear(self, bed: str, block: Block) -> None:
        if bed not in self.beds or not len(block.samples):
            return
        traces, sensor = self.beds[bed].traces, block.sensor
        trace = traces.get(sensor.name)
        if trace is None or (trace.sensor is not sensor and trace.sensor != sensor):
            trace = traces[sensor.name] = Trace(sensor)
            self.beds[bed].has_heard = True
            if len(traces) > MAX_TRACES:
                del traces[next(iter(traces))]
        trace.add(block, self.clock())

    def refuse(self, bed: str, sensor: str | None, reason: str, detail: str) -> None:
        if bed not in self.beds:
            return
        refusals, now = self.beds[bed].refusals, self.clock()
        # These are faults of the bed's traffic, or of a name that is not fit to be shown.
        key = None if reason in ("rate", "sensor_name") or not sensor else sensor[:64]
        before = refusals.get(key)
        if before and before.reason == reason and now - before.last_at < 2 * VALID_FOR_S:
            since, interval_s = before.since, now - before.last_at
        else:
            since, interval_s = now, EPOCH_S
        refusals[key] = Refusal(reason, detail[:MAX_DETAIL], since, now, interval_s)
        if len(refusals) > MAX_REFUSALS:
            del refusals[min(refusals, key=lambda name: refusals[name].last_at)]

    def silence(self, bed: str, since: float | None) -> None:
        """When the last sample came, until signal returns or a person ends the night."""
        if bed in self.beds:
            self.beds[bed].silent_since = since

    def forget(self, night: str) -> None:
        """The night has been deleted."""
        if bed := self.beds.get(night.partition("/")[0]):
            bed.revised_at = self.clock()
            if bed.night == night:
                bed.dismiss(night)

    def trouble(self, bed: str, key: str, text: str | None, cure: str = "") -> None:
        """Show a problem with a bed. None clears it."""
        if bed not in self.beds:
            return
        troubles = self.beds[bed].troubles
        if text is None:
            troubles.pop(key, None)
        else:
            since = troubles[key].since if key in troubles else self.clock()
            troubles[key] = Need(text, since, cure)

    def report(self, health: Health) -> None:
        now, before = self.clock(), self.troubles
        self.troubles = {
            key: Need(text, before[key].since if key in before else now, cure)
            for key, (text, cure) in health.troubles().items()
        }
        if not health.broker_connected:
            self.broker_lost_at, self.broker_back_at = self.troubles["broker"].since, None
        elif "broker" in before:
            self.broker_back_at = now

    def remove(self, bed: str) -> None:
        self.beds.pop(bed, None)

    def _sort(self) -> None:
        self.beds = {n: self.beds[n] for n in self.configured if n in self.beds} | self.beds
