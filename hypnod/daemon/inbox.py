"""What has arrived since the last step. The limits apply here, before anything is decoded.

The inbox belongs to the event loop.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final, Literal

from msgspec import Struct

from hypnod.config.sources import Limits
from hypnod.daemon.clock import Moment
from hypnod.messages import Topics
from hypnod.sensors.intake import Delivery
from hypnod.sources.payloads import Refused

MAX_REPEATS: Final = 10
"""How often a block may be repeated within a second."""
QOS_0_BYTES: Final = 64 * 2**20
"""The largest backlog from a QoS 0 sender, which acknowledgements cannot slow down."""
TURN_BYTES: Final = 4 * 2**20
"""The most that a step takes from one bed, so that its backlog does not hold up the others."""
STEP_BYTES: Final = 8 * 2**20
"""About the most that a step takes in all. It is less than a batch of epochs holds, so that an
overloaded daemon goes on staging, and leaves its backlog with the broker."""
_SMALLEST_MESSAGE: Final = 2000
"""Handling any message costs about as much as decoding this many bytes."""
_COMMAND_BYTES: Final = 1024
_COMMANDS_PER_S: Final = 2
_COMMAND_BURST: Final = 100

MessageKind = Literal["signal", "device", "night", "status", "source", "refused"]
_KIND_OF_LEVEL: Final[dict[str, MessageKind]] = {
    "night": "night",
    "device": "device",
    "status": "status",
}


class Incoming(Struct, gc=False):
    kind: MessageKind
    """The level of its topic after the bed, or `source` for what another source has delivered."""
    name: str
    """The rest of the topic, a source's number, or where a command has come from."""
    content: bytes | Delivery | Refused | None
    now_s: float
    wall_s: float
    cost: int = 0
    redelivered: bool = False
    packet_id: int = 0


@dataclass(slots=True)
class MessageBatch:
    """The input of one step."""

    messages: dict[str, list[Incoming]] = field(default_factory=dict)
    """By bed, in the order of their arrival."""
    unfinished: dict[str, float] = field(default_factory=dict)
    """The beds that have more in the inbox, with the arrival of the oldest."""
    must_sync: bool = False
    """Whether a sender is waiting for its acknowledgements."""


@dataclass(slots=True)
class _TokenBucket:
    left: float = 0.0
    at_s: float = -math.inf

    def spend(self, cost: float, per_s: float, burst: float, now_s: float) -> bool:
        left = self.left + (now_s - self.at_s) * per_s
        self.left = left if left < burst else burst
        self.at_s = now_s
        if cost > self.left:
            return False
        self.left -= cost
        return True


@dataclass(slots=True)
class _BedQueue:
    limits: Limits
    is_urgent: bool
    messages: list[Incoming] = field(default_factory=list)
    waiting_bytes: int = 0
    signals: _TokenBucket = field(default_factory=_TokenBucket)
    commands: _TokenBucket = field(default_factory=_TokenBucket)
    repeats: dict[int, int] = field(default_factory=dict)
    repeats_since_s: float = -math.inf
    refused_s: float = -math.inf

    def excess(self, message: Incoming, payload: bytes) -> str | None:
        """The limit that a message would exceed, or None once it is counted against them."""
        limits, now_s = self.limits, message.now_s
        if message.kind == "night":
            is_allowed = self.commands.spend(1, _COMMANDS_PER_S, _COMMAND_BURST, now_s)
            return None if is_allowed else f"more than {_COMMANDS_PER_S} commands a second"
        if message.kind == "signal":
            # The burst allowance is for backlogs, so a sender stuck in a loop is refused early.
            if now_s - self.repeats_since_s >= 1:
                self.repeats, self.repeats_since_s = {}, now_s
            key = hash(payload) ^ hash(message.name)
            repeats = self.repeats[key] = self.repeats.get(key, -1) + 1
            if repeats > MAX_REPEATS:
                return "the same block again and again"
        if not message.packet_id and self.waiting_bytes > QOS_0_BYTES:
            return "too much at once for QoS 0"
        burst = limits.burst_mb * 1e6
        if self.waiting_bytes > burst:
            return f"limits.burst_mb, {limits.burst_mb:g}, is already waiting"
        if not self.signals.spend(message.cost, limits.rate_mb_per_s * 1e6, burst, now_s):
            return f"more than limits.rate_mb_per_s, {limits.rate_mb_per_s:g}"
        return None


class Inbox:
    def __init__(
        self, topics: Topics, daemon_id: str, memory_bytes: float, clock: Callable[[], Moment]
    ) -> None:
        self.on_message: Callable[[bool], None] = lambda is_urgent: None
        """Called for a bed's first message since the last step, and for each urgent one."""
        self.on_unknown_bed: Callable[[str], None] = lambda name: None
        self.on_excess: Callable[[str], None] = lambda bed: None
        """Called for a message over the rate that follows another too closely to be reported."""
        self._prefix = len(topics.prefix) + 1
        self._daemon_id = daemon_id.encode()
        self._memory_bytes = memory_bytes
        self._clock = clock
        self._queues: dict[str, _BedQueue] = {}
        self._filled: dict[str, _BedQueue] = {}
        self._waiting_bytes = 0

    def open(self, bed: str, limits: Limits, *, is_urgent: bool) -> None:
        """An urgent bed's messages start a step at once. A bed keeps its queue over a reload."""
        queue = self._queues.setdefault(bed, _BedQueue(limits, is_urgent))
        queue.limits, queue.is_urgent = limits, is_urgent

    def close(self, bed: str) -> None:
        """Accept no more for the bed. Its queued messages are still handed over."""
        self._queues.pop(bed, None)

    def waiting(self, bed: str) -> int:
        return len(queue.messages) if (queue := self._filled.get(bed)) else 0

    def receive(
        self, topic: str, payload: bytes, retained: bool, redelivered: bool, packet_id: int
    ) -> None:
        bed, _, rest = topic[self._prefix :].partition("/")
        level, _, name = rest.partition("/")
        kind = _KIND_OF_LEVEL.get(level, "signal")
        queue = self._queues.get(bed)
        if kind == "status":
            if queue and not retained and self._daemon_id not in payload:
                self._put(bed, queue, Incoming(kind, name, payload, *self._clock(), len(payload)))
        elif queue is None:
            self.on_unknown_bed(bed)
        elif retained:
            self._refuse(
                bed, name, Refused("retained", "it was retained, so it is of some earlier time")
            )
        elif kind == "night":
            self.command(bed, payload[:_COMMAND_BYTES], "MQTT", redelivered, packet_id)
        elif len(payload) > queue.limits.payload_mb * 1e6:
            why = f"{len(payload)} bytes; limits.payload_mb is {queue.limits.payload_mb:g}"
            self._refuse(bed, name if kind == "signal" else "", Refused("oversized", why))
        else:
            now_s, wall_s = self._clock()
            cost = max(len(payload) + len(name), _SMALLEST_MESSAGE)
            message = Incoming(kind, name, payload, now_s, wall_s, cost, redelivered, packet_id)
            self._admit(bed, queue, message, payload)

    def command(
        self, bed: str, payload: bytes, origin: str, redelivered: bool = False, packet_id: int = 0
    ) -> None:
        if queue := self._queues.get(bed):
            message = Incoming("night", origin, payload, *self._clock(), 0, redelivered, packet_id)
            self._admit(bed, queue, message, payload)

    def deliver(self, bed: str, source: int, delivery: Delivery) -> None:
        if queue := self._queues.get(bed):
            cost = sum(block.samples.nbytes for block in delivery.blocks)
            message = Incoming("source", str(source), delivery, *self._clock(), cost)
            if delivery.until_s or delivery.ends_night:
                # Playback pauses while its bed is behind, so it needs no limit.
                self._put(bed, queue, message)
            else:
                self._admit(bed, queue, message)

    def take(self) -> MessageBatch:
        """Beds take turns. One that has more than its share goes to the back of the line."""
        batch, room = MessageBatch(), STEP_BYTES
        for bed, queue in list(self._filled.items()):
            if room <= 0:
                break
            count, size = len(queue.messages), queue.waiting_bytes
            if size > TURN_BYTES:
                count = size = 0
                while size < TURN_BYTES:
                    size += queue.messages[count].cost
                    count += 1
            batch.messages[bed], queue.messages = queue.messages[:count], queue.messages[count:]
            queue.waiting_bytes -= size
            self._waiting_bytes -= size
            room -= size
            del self._filled[bed]
            if queue.messages:
                self._filled[bed] = queue
        batch.unfinished = {bed: queue.messages[0].now_s for bed, queue in self._filled.items()}
        return batch

    def _admit(
        self, bed: str, queue: _BedQueue, message: Incoming, payload: bytes | None = None
    ) -> None:
        excess = None if payload is None else queue.excess(message, payload)
        is_full = self._waiting_bytes > self._memory_bytes
        if is_full and queue.waiting_bytes > self._memory_bytes / len(self._queues):
            excess = excess or "queue_mb of signal is already waiting"
        if excess is None:
            self._put(bed, queue, message)
        elif message.now_s - queue.refused_s < 0.1:
            # Refusing must stay cheaper than sending, or the broker drops other beds' messages.
            self.on_excess(bed)
        else:
            queue.refused_s = message.now_s
            self._refuse(bed, "", Refused("rate", excess))

    def _refuse(self, bed: str, sensor: str, refusal: Refused) -> None:
        self._put(bed, self._queues[bed], Incoming("refused", sensor, refusal, *self._clock()))

    def _put(self, bed: str, queue: _BedQueue, message: Incoming) -> None:
        queue.messages.append(message)
        queue.waiting_bytes += message.cost
        self._waiting_bytes += message.cost
        is_urgent = queue.is_urgent or message.kind == "night"
        if is_urgent or len(queue.messages) == 1:
            self._filled[bed] = queue
            self.on_message(is_urgent)
