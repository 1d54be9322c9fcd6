"""What has come for one bed and waits to be handled: in memory if it is little, else on disk."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Final, Literal

import msgspec
from pydantic import ValidationError

from hypnod.config.sources import Limits
from hypnod.daemon.clock import Moment
from hypnod.messages import NightCommand
from hypnod.sensors.intake import Delivery, Marker
from hypnod.sensors.packing import PackedBlock, pack, unpack
from hypnod.sources.payloads import Refused
from hypnod.store.journal import Chunk

MEMORY_BYTES: Final = 2**18
MAX_REPEATS: Final = 10
QOS_0_BYTES: Final = 64 * 2**20
"""The largest backlog from a QoS 0 sender, which acknowledgements cannot slow down."""
_REMEMBERED_BLOCKS: Final = 128
_SMALLEST_MESSAGE: Final = 2000
"""Handling any message costs about as much as decoding this many bytes."""
_COMMANDS_PER_S: Final = 2
_COMMAND_BURST: Final = 100

log = logging.getLogger(__name__)


class Entry(msgspec.Struct, array_like=True, gc=False):
    """This is the journal's format."""

    kind: Literal["signal", "command", "delivery"]
    """A message on a signal or night topic, or what a source has delivered."""
    sensor: str
    payload: bytes
    now_s: float
    wall_s: float
    redelivered: bool = False
    packet_id: int = 0
    number: int = 0


def delivery_entry(delivery: Delivery, now: Moment) -> Entry:
    blocks = [PackedBlock.of(block) for block in delivery.blocks]
    return Entry("delivery", "", pack((replace(delivery, blocks=()), blocks)), *now)


class _DeliveryFields(msgspec.Struct):
    in_order: bool
    ends_night: bool
    markers: tuple[Marker, ...]


def delivery_of(entry: Entry) -> Delivery:
    fields, blocks = unpack(entry.payload, tuple[_DeliveryFields, list[PackedBlock]])
    unpacked = tuple(packed.block() for packed in blocks)
    return Delivery(unpacked, fields.in_order, ends_night=fields.ends_night, markers=fields.markers)


def command_of(entry: Entry) -> NightCommand:
    """JSON, or the bare word that a button sends."""
    text = entry.payload.decode(errors="replace").strip()
    try:
        if text.startswith("{"):
            return NightCommand.model_validate_json(text)
        return NightCommand.model_validate({"action": text.strip('"').lower()})
    except ValidationError:
        raise Refused("command", "a command is new, end, lights-off or lights-on") from None


@dataclass(slots=True)
class _TokenBucket:
    left: float = 0.0
    at_s: float = -math.inf

    def spend(self, cost: float, per_s: float, burst: float, now_s: float) -> bool:
        self.left, self.at_s = min(self.left + (now_s - self.at_s) * per_s, burst), now_s
        if cost > self.left:
            return False
        self.left -= cost
        return True


class Inbox:
    """Entries are numbered, and each is handled once. The inbox outlives a reload of its bed."""

    def __init__(
        self, bed: str, limits: Limits, handled: int, journaled: tuple[int, int], now: Moment
    ) -> None:
        """`journaled` is the last number and the size of what an earlier run has left."""
        self.bed, self.limits = bed, limits
        self.entries: deque[Entry] = deque()
        self.handled = self.loaded = handled
        """The numbers of the last entry that has left `entries`, and of the last that joined it."""
        self.unsealed: list[Entry] = []
        self.sealed = self._last = self._inherited = max(handled, journaled[0])
        self.waiting_bytes = journaled[1] if journaled[0] > handled else 0
        self.refused_s = -math.inf
        self._opened = now
        # Above any earlier number, even if the store could not be read.
        self._next = max(self._last + 1, round(now.wall_s * 1e6))
        self._signals, self._commands = _TokenBucket(), _TokenBucket()
        self._repeats: dict[int, int] = {}

    @property
    def is_empty(self) -> bool:
        return self.handled == self._last

    @property
    def needs_loading(self) -> bool:
        return not self.entries and self.loaded < self._last

    def wait_s(self, now_s: float) -> float:
        """For how long this run has kept the next entry waiting."""
        return now_s - max(self.entries[0].now_s, self._opened.now_s) if self.entries else 0.0

    def excess(self, entry: Entry) -> str | None:
        """The limit that the entry would exceed, or None once it is counted against them."""
        limits, payload = self.limits, entry.payload
        if entry.kind == "command":
            allowed = self._commands.spend(1, _COMMANDS_PER_S, _COMMAND_BURST, entry.now_s)
            return None if allowed else f"more than {_COMMANDS_PER_S} commands a second"
        if entry.kind == "signal":
            # The burst allowance is for backlogs, so a sender stuck in a loop is refused early.
            fingerprint = hash((entry.sensor, payload))
            repeats = self._repeats[fingerprint] = self._repeats.get(fingerprint, -1) + 1
            if repeats > MAX_REPEATS:
                return "the same block again and again"
            if len(self._repeats) > _REMEMBERED_BLOCKS:
                self._repeats = {}
            if not entry.packet_id and self.waiting_bytes > QOS_0_BYTES:
                return "too much at once for QoS 0"
            cost = max(len(payload) + len(entry.sensor), _SMALLEST_MESSAGE)
            per_s, burst = limits.rate_mb_per_s * 1e6, limits.burst_mb * 1e6
            if not self._signals.spend(cost, per_s, burst, entry.now_s):
                return f"more than limits.rate_mb_per_s, {limits.rate_mb_per_s:g}"
        if self.waiting_bytes > limits.burst_mb * 1e6:
            return f"limits.burst_mb, {limits.burst_mb:g}, is already waiting"
        return None

    def put(self, entry: Entry) -> None:
        entry.number = self._next
        if self.loaded == self._last and self.waiting_bytes < MEMORY_BYTES:
            self.entries.append(entry)
            self.loaded = entry.number
        self.unsealed.append(entry)
        self._last, self._next = entry.number, entry.number + 1
        self.waiting_bytes += len(entry.payload)

    def pop(self) -> Entry:
        entry = self.entries.popleft()
        self.handled = entry.number
        self.waiting_bytes = 0 if self.is_empty else self.waiting_bytes - len(entry.payload)
        return entry

    def seal(self) -> Iterator[Chunk]:
        """The entries since the last call, for the journal."""
        entries, self.unsealed, self.sealed = self.unsealed, [], self._last
        first = size = 0
        for index, entry in enumerate(entries, 1):
            size += len(entry.payload)
            if size >= MEMORY_BYTES or index == len(entries):
                data = pack(entries[first:index])
                yield Chunk(self.bed, entry.number, len(data), data)
                first, size = index, 0

    def load(self, chunks: list[tuple[int, bytes]], sealed: int) -> None:
        """Take the journal's next chunks. No chunks means none are left up to number `sealed`."""
        for last, data in chunks:
            try:
                self._admit(unpack(data, list[Entry]))
            except msgspec.DecodeError:
                log.error("%s: a part of the journal is damaged, and its signal is lost", self.bed)
                self.loaded = last
        if not chunks:
            self.loaded = max(self.loaded, sealed)
        if self.loaded >= self.sealed:
            self._admit(self.unsealed)
        if not self.entries:
            self.handled = self.loaded

    def _admit(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.number > self.loaded:
                if entry.number <= self._inherited:
                    # The monotonic clock of an earlier run means nothing now.
                    entry.now_s = min(entry.wall_s - self._opened.skew_s, self._opened.now_s - 1e-3)
                self.entries.append(entry)
                self.loaded = entry.number
