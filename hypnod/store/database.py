"""The state folder: one private SQLite file in WAL mode, with a versioned schema."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Final

from hypnod.errors import HypnodError

FILE_NAME: Final = "hypnod.db"
LOCK_NAME: Final = "beds.lock"
BUSY_S: Final = 2
"""How long a statement waits for another connection's lock."""

# The schema's version is the number of steps applied. A change is a new step at the end.
_STEPS: Final = (
    """
    CREATE TABLE nights (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        bed TEXT NOT NULL,
        start_s REAL NOT NULL,
        end_s REAL,
        lights_off_s REAL,
        lights_on_s REAL,
        simulated INTEGER NOT NULL,
        written_s REAL NOT NULL
    );
    CREATE INDEX nights_by_bed ON nights (bed);
    CREATE TABLE epochs (
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        number INTEGER NOT NULL,
        message TEXT NOT NULL,
        PRIMARY KEY (night, number)
    );
    CREATE TABLE checkpoints (
        bed TEXT PRIMARY KEY,
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        sources TEXT NOT NULL,
        next_epoch INTEGER NOT NULL,
        origin_s REAL NOT NULL,
        context BLOB NOT NULL,
        followed_s REAL NOT NULL
    );
    CREATE TABLE outbox (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        bed_hash INTEGER NOT NULL,
        night INTEGER REFERENCES nights ON DELETE CASCADE,
        topic TEXT NOT NULL,
        payload TEXT NOT NULL,
        kind TEXT NOT NULL,
        closed_s REAL
    )
    """,
    """
    ALTER TABLE nights ADD COLUMN model TEXT;
    ALTER TABLE nights ADD COLUMN ended_by TEXT;
    ALTER TABLE epochs ADD COLUMN spectrum BLOB;
    CREATE TABLE models (id TEXT PRIMARY KEY, hindsight BLOB NOT NULL);
    CREATE TABLE events (
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        id TEXT NOT NULL,
        epoch INTEGER NOT NULL,
        message TEXT NOT NULL,
        UNIQUE (night, id)
    );
    CREATE TABLE markers (
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        time_s REAL NOT NULL,
        text TEXT NOT NULL,
        source TEXT NOT NULL,
        UNIQUE (night, time_s, text, source)
    );
    CREATE TABLE replaced (
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        number INTEGER NOT NULL,
        message TEXT NOT NULL,
        PRIMARY KEY (night, number)
    );
    CREATE TABLE retained (topic TEXT PRIMARY KEY, night TEXT NOT NULL);
    CREATE TABLE deleted (night TEXT PRIMARY KEY, bed_hash INTEGER NOT NULL);
    CREATE TABLE beds (bed TEXT PRIMARY KEY, state BLOB NOT NULL);
    CREATE TABLE journal (
        key INTEGER PRIMARY KEY,
        bed TEXT NOT NULL,
        last INTEGER NOT NULL,
        entries BLOB NOT NULL
    );
    CREATE TABLE signals (
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        number INTEGER NOT NULL,
        context BLOB,
        windows BLOB NOT NULL,
        PRIMARY KEY (night, number)
    )
    """,
    """
    CREATE TABLE answers (
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        answer TEXT NOT NULL,
        UNIQUE (night, answer)
    );
    CREATE TABLE restaged (
        night INTEGER PRIMARY KEY REFERENCES nights ON DELETE CASCADE,
        key BLOB NOT NULL,
        messages BLOB NOT NULL
    );
    CREATE TABLE bed_states (bed TEXT PRIMARY KEY, address INTEGER NOT NULL, state BLOB NOT NULL);
    CREATE TABLE logs (
        shard INTEGER NOT NULL,
        shards INTEGER NOT NULL,
        replay_from INTEGER NOT NULL,
        PRIMARY KEY (shard, shards)
    )
    """,
)
VERSION: Final = len(_STEPS)


def create_folder(state_dir: Path) -> None:
    """Make the folder private before anything is written to it."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Leave the permissions of a folder that already holds files.
        if state_dir.stat().st_uid == os.getuid() and not any(state_dir.iterdir()):
            state_dir.chmod(0o700)
    except OSError as error:
        raise HypnodError(f"cannot use the state_dir {state_dir}: {error.strerror}") from None


def connect(path: Path | str, *, upgrade: bool = True) -> sqlite3.Connection:
    """Open a file for writing, and bring an older schema up to date. "" is a temporary one."""
    if path and not os.access(path, os.W_OK):
        # SQLite would open it all the same, and leave a read-only log beside it.
        raise sqlite3.OperationalError("the store is read-only")
    connection = sqlite3.connect(path, isolation_level=None, timeout=BUSY_S)
    try:
        version = version_of(connection, path)
        if version < VERSION and not upgrade:
            raise sqlite3.OperationalError("the store has an older format")
        for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        if version == 0:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        if version < VERSION:
            with transaction(connection):
                # Another process may have been quicker.
                for step in _STEPS[version_of(connection, path) :]:
                    for statement in step.split(";"):
                        connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {VERSION}")
        connection.execute("SELECT 1 FROM nights LIMIT 1").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def connect_read_only(path: Path, *, damaged: bool = False) -> sqlite3.Connection:
    """Open a file without changing it, even where nothing can be written beside it."""

    def attempt(options: str, *pragmas: str) -> sqlite3.Connection:
        uri = f"{path.absolute().as_uri()}?mode=ro&{options}"
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=BUSY_S)
        try:
            # With a writable schema, SQLite reads a file that is shorter than its header says.
            for pragma in (*pragmas, f"writable_schema = {damaged}"):
                connection.execute(f"PRAGMA {pragma}")
            version_of(connection, path)
        except BaseException:
            connection.close()
            raise
        return connection

    if not path.with_name(f"{path.name}-wal").exists():
        return attempt("immutable=1")
    try:
        return attempt("")
    except sqlite3.OperationalError:
        # The index of the write-ahead log is then kept in memory.
        return attempt("vfs=unix-none", "locking_mode = EXCLUSIVE")


def version_of(connection: sqlite3.Connection, path: Path | str) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise HypnodError(
            f"{path} has schema version {version}, and this hypnod reads up to {VERSION}: "
            "a newer hypnod wrote it, so upgrade or use another state_dir"
        )
    return version


def refuse_upgrade_beside_a_daemon(state_dir: Path) -> None:
    """A daemon of an earlier release could store nothing more once its store was migrated.

    Call it before this process takes any lock on a bed, since closing the file would free them.
    """
    path = state_dir / FILE_NAME
    try:
        with closing(connect_read_only(path)) as connection:
            if not 0 < version_of(connection, path) < VERSION:
                return
        with (state_dir / LOCK_NAME).open("rb") as locks:
            fcntl.lockf(locks, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise HypnodError(
            f"an older hypnod is running from {state_dir}, and this would upgrade its store: "
            "stop it first, or restart it with this version"
        ) from None
    except (OSError, sqlite3.Error):
        # The file is absent or unreadable, which opening it will report.
        return


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield
