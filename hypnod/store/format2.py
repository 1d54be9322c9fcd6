"""A bed as formats 1 and 2 left it, in the tables `checkpoints`, `beds`, `signals` and `journal`.

Only a daemon that knows the bed's sources can decode its journal. So the migration leaves these
tables, and a bed's rows are removed with the first state that it stores in format 3.
"""

import sqlite3
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct

from hypnod.sensors.intake import Delivery, Marker
from hypnod.sensors.signals import Block, Sensor
from hypnod.store.records import unpack


class PackedBlock(Struct, array_like=True):
    sensor: Sensor
    start_s: float
    dtype: str
    data: bytes

    def block(self, by_s: float = 0.0) -> Block:
        return Block(self.sensor, self.start_s + by_s, np.frombuffer(self.data, self.dtype))


class SavedClock(Struct):
    origin_s: float
    bias_s: float
    reach_s: float
    block_s: float
    blocks: int
    jitters: bool
    gaps_s: list[tuple[float, float]]


class SavedSensor(Struct):
    clock: SavedClock
    heard_s: float
    in_order: bool
    live: bool
    was_on_time: bool


class SavedNight(Struct):
    began_s: float
    drift_s: float
    verified: bool
    members: dict[str, SavedSensor]
    blocks: list[PackedBlock]
    """The content of the open epochs, at its positions."""


class SavedArrival(Struct):
    block: PackedBlock
    in_order: bool
    wall_s: float


class SavedIntake(Struct):
    night: SavedNight | None = None
    unplaced: list[SavedArrival] = []


class SavedBed(Struct):
    handled: int = 0
    night: str | None = None
    sources: str = ""
    intake: SavedIntake | None = None
    played_s: float = 0.0
    followed_s: float = 0.0
    went_silent: bool = False
    lights_off_s: float | None = None
    markers: list[Marker] = []
    commands: list[tuple[int, bytes]] = []


class _DeliveryFields(Struct):
    in_order: bool
    ends_night: bool
    markers: tuple[Marker, ...]


class JournalEntry(Struct, array_like=True):
    kind: Literal["signal", "command", "delivery"]
    sensor: str
    payload: bytes
    now_s: float
    wall_s: float
    redelivered: bool = False
    packet_id: int = 0
    number: int = 0

    def delivery(self) -> Delivery:
        fields, packed = unpack(self.payload, tuple[_DeliveryFields, list[PackedBlock]])
        blocks = tuple(block.block() for block in packed)
        return Delivery(blocks, fields.in_order, 0.0, fields.ends_night, fields.markers)


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The checkpoint of the bed's last night."""

    night: str
    sources: str
    next_epoch: int
    origin_s: float
    context: bytes
    followed_s: float


@dataclass(slots=True)
class Format2Bed:
    checkpoint: Checkpoint | None
    saved: SavedBed = field(default_factory=SavedBed)
    epochs: list[tuple[int, bytes | None, list[PackedBlock]]] = field(default_factory=list)
    """The last night's epochs that could be revised, some with the monitor before them."""
    journal: list[JournalEntry] = field(default_factory=list)
    """What had been acknowledged, and is not accounted for by `saved`."""


def read_format2(connection: sqlite3.Connection, bed: str) -> Format2Bed | None:
    execute = connection.execute
    checkpoint = execute(
        "SELECT id, sources, next_epoch, origin_s, context, followed_s FROM checkpoints"
        " JOIN nights ON night = key WHERE checkpoints.bed = ?",
        (bed,),
    ).fetchone()
    state = execute("SELECT state FROM beds WHERE bed = ?", (bed,)).fetchone()
    chunks = execute("SELECT entries FROM journal WHERE bed = ? ORDER BY last", (bed,)).fetchall()
    if not (checkpoint or state or chunks):
        return None
    found = Format2Bed(checkpoint and Checkpoint(*checkpoint))
    with suppress(msgspec.DecodeError):
        found.saved = unpack(state[0], SavedBed) if state else found.saved
    select = "SELECT number, signals.context, windows FROM signals JOIN checkpoints USING (night)"
    for number, context, windows in execute(f"{select} WHERE bed = ? ORDER BY number", (bed,)):
        with suppress(msgspec.DecodeError):
            found.epochs.append((number, context, unpack(windows, list[PackedBlock])))
    for (chunk,) in chunks:
        with suppress(msgspec.DecodeError):
            entries = unpack(chunk, list[JournalEntry])
            found.journal += [entry for entry in entries if entry.number > found.saved.handled]
    return found


def remove_format2(connection: sqlite3.Connection, bed: str) -> None:
    nights = "SELECT key FROM nights WHERE bed = ?"
    connection.execute(f"DELETE FROM signals WHERE night IN ({nights})", (bed,))
    for table in ("checkpoints", "beds", "journal"):
        connection.execute(f"DELETE FROM {table} WHERE bed = ?", (bed,))
