"""What a daemon writes: the journal, results and the outbox, in one transaction.

While the disk refuses, changes are held in memory, published from there, and written when it
takes them again. Use a ledger from one thread.
"""

import json
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from itertools import islice
from pathlib import Path
from typing import Any, Final

from hypnod.errors import HypnodError
from hypnod.store.changes import Change, Checkpoint, KeptEpoch, Outgoing, apply
from hypnod.store.copies import open_or_recover
from hypnod.store.database import FILE_NAME, create_folder, is_damage, transaction
from hypnod.store.history import History, read_history
from hypnod.store.journal import Chunk, Journal, kept_epochs
from hypnod.store.nights import Store, open_store
from hypnod.store.shards import Shard

MAX_HELD: Final = 20_000
SPARE_PAGES: Final = 256
_RECOVER_EVERY_S: Final = 60
_IN_SHARD: Final = "bed_hash % ? = ?"


class Ledger:
    def __init__(self, state_dir: Path, shard: Shard) -> None:
        create_folder(state_dir)
        self.state_dir = state_dir
        self.journal = Journal()
        self._shard = shard
        self._share = (shard.count, shard.index)
        self._store: Store | None = None
        self._inode: int | None = None
        self._suspect = False
        self._recover_from_s = 0.0
        self._held: deque[Change] = deque()
        self._checkpoints: dict[str, tuple[str, Checkpoint]] = {}
        self._passed = 0
        """Up to this position, each message has been acknowledged or is deferred."""
        self._acknowledged: list[int] = []
        self.deferred: set[str] = set()
        """Topics whose messages are left in the outbox until `retry`."""
        self.failure: str | None = None
        """Why the last write failed, until one succeeds."""
        self.errors = 0
        self.forgotten = 0
        """Changes that were never stored, because too many were held."""
        self.depth = 0
        """Messages that wait for the broker's acknowledgement."""
        try:
            _ = self.store
        except sqlite3.Error as error:
            self._failed(error)
            # What an earlier run has acknowledged is staged, even if it cannot yet be stored.
            with suppress(HypnodError), open_store(state_dir) as store:
                self.journal.load(store.connection, shard)

    @property
    def store(self) -> Store:
        """Opened at the first chance, since on a full disk even that can fail."""
        if self._store is None:
            if self._suspect:
                # An attempt reads the whole file.
                if time.monotonic() < self._recover_from_s:
                    raise sqlite3.OperationalError("the store is damaged")
                self._recover_from_s = time.monotonic() + _RECOVER_EVERY_S
            connection = open_or_recover(self.state_dir, suspect=self._suspect)
            self._store, self._suspect = Store(connection, self.state_dir), False
            self._inode, self._passed, self._acknowledged = self._inode_now(), 0, []
            self.journal.load(connection, self._shard)
            count = f"SELECT count(*) FROM outbox WHERE {_IN_SHARD}"
            self.depth = connection.execute(count, self._share).fetchone()[0]
            self.depth += sum(not m.acknowledged for c in self._held for m in c.messages)
        return self._store

    def append(self, chunks: Iterable[Chunk]) -> None:
        """Journal new entries. After a failure they wait for `commit` to try again."""
        self.journal.append(chunks)
        if not self.failure:
            self.commit(())

    def commit(self, changes: Iterable[Change]) -> None:
        """Store changes, and with them remove what the broker has acknowledged."""
        for change in changes:
            self.depth += len(change.messages)
            # Only a bed's last checkpoint and progress count, and they are large.
            if change.night and change.checkpoint:
                self._checkpoints[change.bed] = (change.night.id, change.checkpoint)
                if change.checkpoint.next_epoch:
                    change = replace(change, checkpoint=None)
            if change.night and change.kept:
                self.journal.keep(change.night.id, change.kept)
                change = replace(change, kept=None)
            if change.progress:
                self.journal.advance(change.bed, change.progress)
                change = replace(change, progress=None)
            if change.night or change.messages or change.mark:
                self._held.append(change)
        if not (self._held or self.journal.has_changes or self.failure or self._acknowledged):
            return
        try:
            self._write()
        except sqlite3.Error as error:
            self._failed(error)
        while len(self._held) > MAX_HELD:
            self.forgotten += 1
            for message in self._held.popleft().messages:
                self.depth -= not message.acknowledged
                message.acknowledged = True

    def unsent(self, limit: int) -> list[Outgoing]:
        """The oldest messages that the broker has not acknowledged, but for deferred ones."""
        rows = self._read(
            "SELECT topic, payload, kind, closed_s, position FROM outbox"
            f" WHERE position > ? AND {_IN_SHARD}"
            " AND topic NOT IN (SELECT value FROM json_each(?)) ORDER BY position LIMIT ?",
            (self._passed, *self._share, json.dumps(list(self.deferred)), limit),
        )
        held = (
            message
            for change in self._held
            for message in change.messages
            if not message.acknowledged and message.topic not in self.deferred
        )
        messages = [Outgoing(*row) for row in rows] or list(islice(held, limit))
        if len(messages) < limit and not (self._held or self.deferred):
            # Deleting a night, also from another process, takes its messages out of the outbox.
            self.depth = len(messages)
        return messages

    def acknowledge(self, messages: Iterable[Outgoing]) -> None:
        """Note unsent messages as delivered, in their order. The next commit removes them."""
        for message in messages:
            self.depth -= not message.acknowledged
            message.acknowledged = True
            if message.position:
                self._passed = message.position
                self._acknowledged.append(message.position)

    def defer(self, topic: str) -> None:
        self.deferred.add(topic)

    def retry(self) -> None:
        """Go back for the deferred messages, once the delivered ones are out of the way."""
        self.commit(())
        if not self._acknowledged:
            self._passed = 0
            self.deferred.clear()

    def entries(self, bed: str, after: int, limit_bytes: int) -> list[tuple[int, bytes]] | None:
        """None if they cannot be read for now."""
        try:
            if self._store:
                return self.journal.read(self._store.connection, bed, after, limit_bytes)
            with suppress(HypnodError), open_store(self.state_dir) as store:
                return self.journal.read(store.connection, bed, after, limit_bytes)
            return self.journal.read(None, bed, after, limit_bytes)
        except sqlite3.Error as error:
            self._failed(error)
            return None

    def kept_epochs(self, night_id: str, number: int) -> list[KeptEpoch]:
        try:
            return [] if self.failure else kept_epochs(self.store.connection, night_id, number)
        except sqlite3.Error as error:
            self._failed(error)
            return []

    def active_beds(self) -> set[str]:
        """Those with an open night or with anything in the journal."""
        select = "SELECT bed FROM nights WHERE end_s IS NULL UNION SELECT bed FROM beds"
        return {bed for (bed,) in self._read(select, ())} | set(self.journal.beds())

    def history(self, bed: str, recent_epochs: int, topics: Sequence[str] = ()) -> History:
        """If the store cannot be read, the bed starts afresh. `topics` retain its last result."""
        history = History()
        try:
            if self._store is None:
                with open_store(self.state_dir) as store:
                    return read_history(store, bed, recent_epochs)
            history = read_history(self._store, bed, recent_epochs)
            # A store of format 1 does not know what is retained.
            if last := next((night for night in history.nights if night.epochs), None):
                insert = "INSERT OR IGNORE INTO retained VALUES (?, ?)"
                self._store.connection.executemany(insert, [(topic, last.id) for topic in topics])
        except sqlite3.Error as error:
            self._failed(error)
        except HypnodError:
            pass
        return history

    def tidy(self) -> list[str]:
        """Give back space, and withdraw retained messages of deleted nights. Returns their ids."""
        if self.failure or self._store is None:
            return []
        store, connection = self._store, self._store.connection
        rows = self._read(f"SELECT night FROM deleted WHERE {_IN_SHARD}", self._share)
        deleted = [night_id for (night_id,) in rows]
        try:
            for night_id in deleted:
                with transaction(connection):
                    topics = store.retained_topics(night_id)
                    empty = [Outgoing(topic, "", "state") for topic in topics]
                    apply(store, Change(night_id.partition("/")[0], empty))
                    connection.execute(
                        "UPDATE retained SET night = '' WHERE night = ?", (night_id,)
                    )
                    connection.execute("DELETE FROM deleted WHERE night = ?", (night_id,))
                self.depth += len(topics)
            (free,) = connection.execute("PRAGMA freelist_count").fetchone()
            (pages,) = connection.execute("PRAGMA page_count").fetchone()
            if free > max(SPARE_PAGES, pages // 4):
                connection.executescript(f"PRAGMA incremental_vacuum({16 * SPARE_PAGES})")
        except sqlite3.Error as error:
            self._failed(error)
        return deleted

    def close(self) -> None:
        self.commit(())
        self._disconnect()

    def _read(self, select: str, values: Sequence[object]) -> list[Any]:
        try:
            return self._store.connection.execute(select, values).fetchall() if self._store else []
        except sqlite3.Error as error:
            self._failed(error)
            return []

    def _inode_now(self) -> int | None:
        with suppress(OSError):
            stat = (self.state_dir / FILE_NAME).stat()
            return stat.st_ino if stat.st_size else None
        return None

    def _disconnect(self) -> None:
        if self._store:
            self._store.connection.close()
            self._store = None

    def _failed(self, error: sqlite3.Error) -> None:
        self.errors += 1
        self.failure = str(error)
        self.journal.failed()
        if is_damage(error):
            self._suspect = True
            self._disconnect()
        elif self._store:
            # A log that has been copied into the file is written again from its start.
            with suppress(sqlite3.Error):
                self._store.connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _write(self) -> None:
        if self._inode_now() != self._inode:
            # Someone has emptied or removed the file, or another shard has set it aside.
            self._disconnect()
        store, placed = self.store, []
        connection = store.connection
        with transaction(connection):
            connection.executemany("DELETE FROM outbox WHERE position = ?", zip(self._acknowledged))
            for change in self._held:
                placed += apply(store, change)
            for bed, (night_id, point) in self._checkpoints.items():
                connection.execute(
                    "INSERT OR REPLACE INTO checkpoints SELECT ?, key, ?, ?, ?, ?, ? FROM nights"
                    " WHERE id = ?",
                    (bed, *astuple(point), night_id),
                )
            self.journal.write(connection)
        for message, position in placed:
            message.position = position
        self.journal.written()
        self._held.clear()
        self._checkpoints.clear()
        self._acknowledged.clear()
        self.failure = None
