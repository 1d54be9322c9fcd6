"""What a daemon asks the store to keep, and the statements that do it."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime
from typing import Literal

from hypnod.messages import Event, Published
from hypnod.sensors.intake import Marker
from hypnod.store.nights import NIGHT_KEY, Mark, Store, StoredNight
from hypnod.store.shards import bed_hash
from hypnod.terms import EPOCH_S


@dataclass(slots=True)
class Outgoing:
    topic: str
    payload: str
    kind: Literal["stage", "revision", "event", "state", "lease"]
    """Revisions and events are not retained. A state is sent again to a broker that may have
    forgotten it. A lease is a state that the broker is to forget unless it is renewed."""
    closed_s: float | None = None
    """For a stage: when its epoch closed."""
    position: int | None = None
    """Its place in the outbox, once it is on disk."""
    night: str | None = None
    """The night that it belongs to. Deleting that night withdraws the message."""
    acknowledged: bool = False

    @property
    def retained(self) -> bool:
        return self.kind not in ("revision", "event")


@dataclass(slots=True)
class Change:
    bed: str
    messages: Sequence[Outgoing] = ()
    night: StoredNight | None = None
    epoch: tuple[int, str] | None = None
    """An epoch's number and its stage message."""
    published: Sequence[Published] = ()
    """What the messages say. The events among them are kept with the night."""
    revised: bool = False
    """Whether `epoch` replaces a stored one."""
    begins: bool = False
    """Whether `night` is new, so that no earlier night of its bed is open any more."""
    redated: bool = False
    markers: Sequence[Marker] = ()
    mark: tuple[str, Mark, datetime | None] | None = None
    """A lights mark to set on an ended night: the night's id, the mark and its time."""
    spectrum: bytes | None = None
    """The epoch's spectrum, for restaging in hindsight."""
    hindsight: bytes | None = None
    """The parameters that restage the nights of this night's model."""


def apply(store: Store, change: Change) -> list[tuple[Outgoing, int | None]]:
    """Returns the messages with their positions in the outbox."""
    execute = store.connection.execute
    if change.night and change.night.end and _is_deleted(store, change.night):
        # Another process has deleted it, and its daemon does not know that yet.
        return []
    if change.night:
        _write_night(store.connection, change.night, change)
    if change.mark:
        store.set_mark(*change.mark)
    placed = []
    for message in change.messages:
        if message.night and message.retained:
            execute(
                "INSERT INTO retained VALUES (?, ?) ON CONFLICT DO UPDATE"
                " SET night = excluded.night WHERE night != excluded.night",
                (message.topic, message.night),
            )
        if not message.acknowledged:
            content = (message.topic, message.payload, message.kind, message.closed_s)
            cursor = execute(
                f"INSERT INTO outbox VALUES (NULL, ?, {NIGHT_KEY}, ?, ?, ?, ?)",
                (bed_hash(change.bed), message.night, *content),
            )
            placed.append((message, cursor.lastrowid))
    return placed


def _is_deleted(store: Store, night: StoredNight) -> bool:
    select = "SELECT 1 FROM deleted WHERE night = ?"
    return bool(store.connection.execute(select, (night.id,)).fetchall())


def _write_night(connection: sqlite3.Connection, night: StoredNight, change: Change) -> None:
    times = (night.start, night.end, night.lights_off, night.lights_on)
    times_s = [moment and moment.timestamp() for moment in times]
    # Once a night has ended, another process may be correcting its marks.
    update = (
        "UPDATE SET written_s = excluded.written_s, ended_by = excluded.ended_by,"
        " start_s = excluded.start_s, end_s = excluded.end_s,"
        " lights_off_s = iif(end_s IS NULL, excluded.lights_off_s, lights_off_s),"
        " lights_on_s = iif(end_s IS NULL, excluded.lights_on_s, lights_on_s)"
    )
    # An epoch leaves its night's row as it is, which saves writing a page for it.
    connection.execute(
        "INSERT INTO nights (id, bed, simulated, written_s, model, ended_by,"
        " start_s, end_s, lights_off_s, lights_on_s) SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10"
        f" WHERE {'NOT EXISTS (SELECT 1 FROM nights WHERE id = ?1)' if change.epoch else 'TRUE'}"
        f" ON CONFLICT (id) DO {update}",
        (night.id, night.bed, night.simulated, time.time(), night.model, night.ended_by, *times_s),
    )
    if change.hindsight:
        insert = "INSERT OR IGNORE INTO models VALUES (?, ?)"
        connection.execute(insert, (night.model, change.hindsight))
    if change.epoch and change.revised:
        connection.execute(
            f"INSERT OR IGNORE INTO replaced SELECT night, number, message FROM epochs"
            f" WHERE night = {NIGHT_KEY} AND number = ?",
            (night.id, change.epoch[0]),
        )
    if change.epoch:
        connection.execute(
            f"INSERT OR {'REPLACE' if change.revised else 'IGNORE'} INTO epochs"
            f" VALUES ({NIGHT_KEY}, ?, ?, ?)",
            (night.id, *change.epoch, change.spectrum),
        )
    if change.begins:
        _end_earlier_nights(connection, night)
    if change.redated:
        connection.execute(
            "UPDATE epochs SET message = json_set(message, '$.start',"
            " strftime('%Y-%m-%dT%H:%M:%fZ', ? + ? * number, 'unixepoch'))"
            f" WHERE night = {NIGHT_KEY}",
            (night.start.timestamp(), EPOCH_S, night.id),
        )
    for event in change.published:
        if isinstance(event, Event):
            connection.execute(
                f"INSERT OR IGNORE INTO events VALUES ({NIGHT_KEY}, ?, ?, ?)",
                (night.id, event.id, event.epoch, event.model_dump_json()),
            )
    for marker in change.markers:
        insert = f"INSERT OR IGNORE INTO markers VALUES ({NIGHT_KEY}, ?, ?, ?)"
        connection.execute(insert, (night.id, *astuple(marker)))


def _end_earlier_nights(connection: sqlite3.Connection, night: StoredNight) -> None:
    """End nights that were left open because the store was unreadable at the start."""
    unfinished = f"bed = ? AND key < {NIGHT_KEY} AND end_s IS NULL"
    connection.execute(
        "UPDATE nights SET end_s = start_s"
        " + ? * (SELECT coalesce(max(number) + 1, 0) FROM epochs WHERE night = key)"
        f" WHERE {unfinished}",
        (EPOCH_S, night.bed, night.id),
    )
