"""The stored nights and their epochs. Safe to use beside a running daemon."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Final, Literal

from hypnod.errors import HypnodError
from hypnod.messages import Event, StageMessage
from hypnod.sensors.intake import Marker
from hypnod.store.beds import BedState, needed_addresses
from hypnod.store.copies import PERMANENT_TABLES, copy_tables
from hypnod.store.database import (
    FILE_NAME,
    VERSION,
    connect,
    connect_read_only,
    is_damage,
    refuse_upgrade_beside_a_daemon,
    transaction,
    version_of,
)
from hypnod.store.format2 import remove_format2
from hypnod.store.log import SignalLog
from hypnod.store.night import StoredNight as StoredNight
from hypnod.store.records import BedLog
from hypnod.store.shards import Shard, bed_hash

Mark = Literal["lights_off", "lights_on"]
NIGHT_KEY: Final = "(SELECT key FROM nights WHERE id = ?)"
READERS_WAIT_S: Final = 10.0
"""How long a deletion waits for others to stop reading the store as it was before."""

log = logging.getLogger(__name__)


def recording_path(state_dir: Path, night_id: str) -> Path:
    return state_dir / "recordings" / f"{night_id.replace(':', '')}.edf"


class Store:
    def __init__(self, connection: sqlite3.Connection, state_dir: Path) -> None:
        self.connection = connection
        self.state_dir = state_dir

    def nights(self, bed: str | None = None) -> list[StoredNight]:
        """The nights, the most recently opened first, whatever their devices' clocks said."""
        return self._select("TRUE") if bed is None else self._select("bed = ?", bed)

    def find(self, night_id: str) -> StoredNight | None:
        return next(iter(self._select("id = ?", night_id)), None)

    def night(self, night_id: str) -> StoredNight:
        night = self.find(night_id)
        if night is None:
            raise HypnodError(f"no night {night_id!r} in {self.state_dir}; see `hypnod night list`")
        return night

    def payloads(self, night_id: str, last: int = -1) -> list[str]:
        """The stage messages as last published or revised, in order: all, or the `last` ones."""
        select = f"SELECT message FROM epochs WHERE night = {NIGHT_KEY} ORDER BY number DESC"
        rows = self.connection.execute(f"{select} LIMIT ?", (night_id, last))
        return [message for (message,) in rows][::-1]

    def stages(self, night_id: str, last: int = -1) -> list[StageMessage]:
        """The stage messages in order. A skipped number is a gap, as is a null stage."""
        return [StageMessage.model_validate_json(text) for text in self.payloads(night_id, last)]

    def stages_from(self, night_id: str, first: int) -> Iterator[StageMessage]:
        """Yields the messages one at a time, since a week of them would take over 100 MB."""
        select = f"SELECT message FROM epochs WHERE night = {NIGHT_KEY} AND number >= ?"
        for (text,) in self.connection.execute(f"{select} ORDER BY number", (night_id, first)):
            yield StageMessage.model_validate_json(text)

    def hindsight(self, night: StoredNight) -> bytes | None:
        """The parameters that restage the night, if its model stored any."""
        select = "SELECT hindsight FROM models WHERE id = ?"
        return next((blob for (blob,) in self.connection.execute(select, (night.model,))), None)

    def spectra(self, night_id: str) -> dict[int, bytes]:
        select = f"SELECT number, spectrum FROM epochs WHERE night = {NIGHT_KEY}"
        return dict(self.connection.execute(f"{select} AND typeof(spectrum) = 'blob'", (night_id,)))

    def events(self, night_id: str) -> list[Event]:
        select = f"SELECT message FROM events WHERE night = {NIGHT_KEY} ORDER BY epoch, rowid"
        rows = self.connection.execute(select, (night_id,))
        return [Event.model_validate_json(message) for (message,) in rows]

    def markers(self, night_id: str) -> list[Marker]:
        """The night's markers in order, with their times in seconds into the night."""
        select = f"SELECT time_s, text, source FROM markers WHERE night = {NIGHT_KEY}"
        rows = self.connection.execute(f"{select} ORDER BY time_s, rowid", (night_id,))
        return [Marker(*row) for row in rows]

    def ended_before(self, time_s: float) -> list[StoredNight]:
        """The nights that were last written to before then, by the daemon's clock."""
        return self._select("end_s IS NOT NULL AND written_s < ?", time_s)

    def delete(self, night_id: str) -> None:
        """Remove a night with its epochs, unsent messages, signals and recording.

        Its id is left in `deleted`, for its daemon to withdraw what the broker retains of it.
        Its pages are overwritten only once `overwrite_deleted` has succeeded.
        """
        night = self.night(night_id)
        recording = recording_path(self.state_dir, night.id)
        for part in recording.parent.glob(f"{recording.stem}[._]*"):
            part.unlink()
        self._erase_signals(night)
        execute = self.connection.execute
        with transaction(self.connection):
            if night.end is None:
                remove_format2(self.connection, night.bed)
            execute("DELETE FROM nights WHERE id = ?", (night.id,))
            execute(
                "DELETE FROM models WHERE id NOT IN (SELECT model FROM nights WHERE model > '')"
            )
            execute("INSERT OR IGNORE INTO deleted VALUES (?, ?)", (night.id, bed_hash(night.bed)))

    def overwrite_deleted(self, wait_s: float = READERS_WAIT_S) -> bool:
        """Returns False if another connection still reads the pages as they were.

        A deletion is first written to SQLite's write-ahead log, which leaves the old pages in the
        file until a checkpoint. SQLite reports a checkpoint that a reader prevents only as "busy".
        """
        until_s = time.monotonic() + wait_s
        while self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() >= until_s:
                return False
            time.sleep(0.1)
        return True

    def replay_from(self) -> dict[Shard, int]:
        """For each shard's log, the first address that a stored state may not account for."""
        rows = self.connection.execute("SELECT shard, shards, replay_from FROM logs")
        return {Shard(index, count): address for index, count, address in rows}

    def retained_topics(self, night_id: str) -> list[str]:
        """The topics whose retained message belongs to this night."""
        rows = self.connection.execute("SELECT topic FROM retained WHERE night = ?", (night_id,))
        return [topic for (topic,) in rows]

    def set_mark(self, night_id: str, mark: Mark, moment: datetime | None) -> None:
        update = f"UPDATE nights SET {mark}_s = ? WHERE id = ?"
        self.connection.execute(update, (moment and moment.timestamp(), night_id))

    def _erase_signals(self, night: StoredNight) -> None:
        select = "SELECT state FROM bed_states WHERE bed = ?"
        (saved,) = self.connection.execute(select, (night.bed,)).fetchone() or (None,)
        if (state := BedState.load(saved)) is None:
            return
        if not (state.must_erase or any(p.night.id == night.id for p in state.nights.values())):
            return
        try:
            with closing(SignalLog(self.state_dir, None)) as signal_log:
                own = BedLog(signal_log, night.bed, state.address)
                if night.end is None:
                    # A daemon that was killed has left records that its state does not name.
                    for record in signal_log.records(self.replay_from()):
                        if record.bed_hash == own.bed_hash:
                            own.last = max(own.last, record.address)
                signal_log.erase(own.bed_hash, own.last, needed_addresses(state, own, [night.id]))
        except OSError as error:
            raise HypnodError(f"cannot overwrite the night's signal: {error.strerror}") from None

    def _select(self, condition: str, *values: object) -> list[StoredNight]:
        rows = self.connection.execute(
            "SELECT id, bed, start_s, simulated, end_s, lights_off_s, lights_on_s,"
            " (SELECT count(*) FROM epochs WHERE night = key), model, ended_by"
            f" FROM nights WHERE {condition} ORDER BY key DESC",
            values,
        )
        return [
            StoredNight(name, bed, at(start_s), bool(simulated), _at(end), _at(off), _at(on), *rest)
            for name, bed, start_s, simulated, end, off, on, *rest in rows
        ]


def at(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def _at(time_s: float | None) -> datetime | None:
    return None if time_s is None else at(time_s)


@contextmanager
def open_store(state_dir: Path, *, write: bool = False) -> Iterator[Store]:
    """Without `write`, this also opens a store that is read-only, damaged or on a full disk."""
    path = state_dir / FILE_NAME
    if not path.is_file():
        raise HypnodError(f"no store at {path}: name the daemon's configuration or its state_dir")
    if not path.stat().st_size:
        raise HypnodError(f"{path} has been emptied: put a backup in its place")
    if write:
        refuse_upgrade_beside_a_daemon(state_dir)
    try:
        with closing(connect(path) if write else _connect_to_read(path)) as connection:
            yield Store(connection, state_dir)
    except sqlite3.Error as error:
        advice = "; `hypnod run` sets it aside and saves what it can" if is_damage(error) else ""
        raise HypnodError(f"the store in {state_dir}: {error}{advice}") from None


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """An older store is read through a copy, since its own daemon may still be running."""
    try:
        return connect(path, upgrade=False)
    except sqlite3.Error as error:
        damaged = is_damage(error)
    source = connect_read_only(path, damaged=damaged)
    if damaged:
        log.warning("%s is damaged, so nights or epochs may be missing", path)
    elif version_of(source, path) == VERSION:
        return source
    with closing(source):
        copy = connect("")
        copy_tables(source, copy, PERMANENT_TABLES, damaged=damaged)
        return copy
