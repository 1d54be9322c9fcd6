"""The kinds of record in the signal log, and one bed's way to append and read them."""

from enum import IntEnum
from typing import Final, TypeVar

import msgspec
from msgspec import Struct

from hypnod.sensors.intake import Marker
from hypnod.sensors.signals import Sensor
from hypnod.store.log import HEADER_BYTES, SignalLog
from hypnod.store.shards import bed_hash

T = TypeVar("T")

# The hook converts numpy scalars, which msgspec cannot encode.
pack: Final = msgspec.msgpack.Encoder(enc_hook=lambda value: value.item()).encode

Extent = tuple[int, int]
"""A record's address and size."""


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind)


class RecordKind(IntEnum):
    """The first three are what a bed has received, and are read again after a crash."""

    BLOCK = 1
    COMMAND = 2
    NOTE = 3
    INDEX = 4
    SNAPSHOT = 5
    IMPORTED = 6
    """A block that an earlier format held outside the log."""


class BlockRecord(Struct, array_like=True, gc=False):
    """The samples come last, so that they are the end of the record and are read undecoded."""

    arrived_s: float
    wall_s: float
    name: str
    kind: str
    rate_hz: float | None
    rails: tuple[float, float] | None
    unit: str
    stamp_s: float
    in_order: bool
    redelivered: bool
    age_s: float | None
    played: bool
    samples: bytes
    """Little-endian: float32, or float64 for beat times."""

    @property
    def sensor(self) -> Sensor:
        return Sensor(self.name, self.kind, self.rate_hz, self.rails, self.unit)


class CommandRecord(Struct, array_like=True):
    arrived_s: float
    wall_s: float
    payload: bytes
    packet_id: int = 0
    redelivered: bool = False
    origin: str = "MQTT"


class NoteRecord(Struct, array_like=True):
    """What a source delivers besides blocks."""

    arrived_s: float
    wall_s: float
    source: int
    """The source's index among the bed's sources."""
    until_s: float | None = None
    played: bool = False
    ends_night: bool = False
    markers: tuple[Marker, ...] = ()


class BedLog:
    """One bed's records, of which `last` is the newest."""

    def __init__(self, log: SignalLog, bed: str, last: int) -> None:
        self.log = log
        self.read = log.read
        self.bed_hash = bed_hash(bed)
        self.last = last

    def append(self, kind: RecordKind, body: bytes) -> Extent:
        self.last = self.log.append(self.bed_hash, self.last, kind, body)
        return self.last, HEADER_BYTES + len(body)
