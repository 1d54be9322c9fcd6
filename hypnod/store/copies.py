"""Copies a store's rows into another, for a backup or to recover a damaged file."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Final

from hypnod.atomic import replacing
from hypnod.errors import HypnodError
from hypnod.store.database import (
    FILE_NAME,
    LOCK_NAME,
    connect,
    connect_read_only,
    is_damage,
    transaction,
    version_of,
)
from hypnod.terms import EPOCH_S

PERMANENT_TABLES: Final = (
    *("nights", "epochs", "replaced", "events", "markers", "models", "answers"),
    *("bed_states", "logs", "checkpoints", "outbox", "retained", "deleted"),
)
ALL_TABLES: Final = (*PERMANENT_TABLES, "beds", "journal", "signals")
CHECKED_BYTES: Final = 256 * 2**20
"""The largest store that is checked at the start. Checking more would delay it."""
_SET_ASIDE: Final = f"{FILE_NAME}.damaged-"
_MISSES: Final = 100_000


def back_up(source: sqlite3.Connection, state_dir: Path, path: Path) -> int:
    """Write the store as it is at one moment, without any signal. Returns the number of nights."""
    if path.is_dir():
        raise HypnodError(f"{path} is a folder: name the file to write")
    if path.resolve().parent == state_dir.resolve() and path.name.startswith(FILE_NAME):
        raise HypnodError(f"{path} would be taken for a part of the store: choose another name")
    try:
        with replacing(path, 0o600) as file, closing(connect(file.name)) as copy:
            copy_tables(source, copy, PERMANENT_TABLES)
            return int(copy.execute("SELECT count(*) FROM nights").fetchone()[0])
    except OSError as error:
        raise HypnodError(f"cannot write {path}: {error.strerror}") from None


def copy_tables(
    source: sqlite3.Connection,
    target: sqlite3.Connection,
    tables: Sequence[str],
    *,
    damaged: bool = False,
) -> None:
    """Copy from a store of any version, in one transaction on either side."""
    target.execute("PRAGMA foreign_keys = OFF")
    source.execute("BEGIN")
    with transaction(target):
        for table in tables:
            if names := [row[1] for row in source.execute(f"PRAGMA table_info({table})")]:
                columns, values = ", ".join(names), ", ".join("?" * len(names))
                select = f"SELECT {columns} FROM {table}"
                target.executemany(
                    f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({values})",
                    _readable(source, table, columns) if damaged else source.execute(select),
                )
        if damaged:
            _repair(target)
    source.rollback()
    target.execute("PRAGMA foreign_keys = ON")


def _readable(source: sqlite3.Connection, table: str, columns: str) -> Iterator[Sequence[Any]]:
    """Read row by row, so that a bad page loses only the rows on it."""
    select = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
    last = misses = 0
    while misses < _MISSES:
        try:
            row = source.execute(select, (last,)).fetchone()
        except sqlite3.DatabaseError:
            misses += 1
            last += 1 + misses // 1000
            continue
        if row is None:
            return
        last, misses = max(row[0], last + 1), 0
        yield row[1:]


def _repair(target: sqlite3.Connection) -> None:
    """Drop what is garbled, and rebuild lost nights from their epochs, which name them."""
    for table in ("epochs", "replaced", "events"):
        target.execute(f"DELETE FROM {table} WHERE NOT json_valid(message)")
    target.execute("DELETE FROM answers WHERE NOT json_valid(answer)")
    target.execute(
        "INSERT OR IGNORE INTO nights (key, id, bed, start_s, end_s, simulated, written_s)"
        " SELECT night, json_extract(message, '$.night'), json_extract(message, '$.bed'),"
        "  start_s - :epoch_s * number, start_s + :epoch_s,"
        "  json_extract(message, '$.simulated'), :now"
        " FROM (SELECT night, max(number) AS number, message,"
        "  round((julianday(json_extract(message, '$.start')) - 2440587.5) * 86400, 3) AS start_s"
        "  FROM epochs GROUP BY night)",
        {"epoch_s": EPOCH_S, "now": time.time()},
    )
    for table, row, *_ in target.execute("PRAGMA foreign_key_check").fetchall():
        target.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))


def open_or_recover(state_dir: Path, *, suspect: bool) -> sqlite3.Connection:
    """For a daemon: the store, made if this is its first start, or made anew if it is damaged."""
    path, folder = state_dir / FILE_NAME, os.open(state_dir, os.O_RDONLY)
    try:
        # Shards start together.
        fcntl.flock(folder, fcntl.LOCK_EX)
        if _is_damaged(path, suspect):
            _replace(path)
        if not path.exists():
            path.touch(0o600)
        connection = connect(path)
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA journal_size_limit = {4 * 2**20}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection
    except OSError as error:
        raise sqlite3.OperationalError(error.strerror) from None
    finally:
        os.close(folder)


def _is_damaged(path: Path, suspect: bool) -> bool:
    has_run = path.with_name(LOCK_NAME).exists()
    size = path.stat().st_size if path.exists() else 0
    if not size:
        return has_run
    try:
        with closing(connect_read_only(path)) as connection:
            if not version_of(connection, path):
                return has_run
            if size > CHECKED_BYTES and not suspect:
                return False
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return True
        raise


def _replace(path: Path) -> None:
    """The damaged file is only read, and is moved only once its successor is whole."""
    new = path.with_name(f"{path.name}.new")
    new.unlink(missing_ok=True)
    try:
        new.touch(0o600)
        with closing(connect(new)) as target:
            try:
                if path.exists() and path.stat().st_size:
                    with closing(connect_read_only(path, damaged=True)) as source:
                        copy_tables(source, target, ALL_TABLES, damaged=True)
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
        name = f"{_SET_ASIDE}{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}"
        path.touch(0o600)
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                path.with_name(path.name + suffix).rename(path.with_name(name + suffix))
        new.rename(path)
    finally:
        new.unlink(missing_ok=True)


def damage_alert(state_dir: Path) -> str | None:
    """The warning to show while a damaged file that was set aside is still in the folder."""
    if not (names := sorted(path.name for path in state_dir.glob(f"{_SET_ASIDE}*"))):
        return None
    return (
        f"The store was damaged, emptied or removed, and is set aside as {names[0]}. What could be "
        "read has been carried over. Compare `hypnod night list` with a backup, then move "
        f"{_SET_ASIDE}* out of the state_dir."
    )
