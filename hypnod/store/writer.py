"""What a daemon writes: first the signal log, then results, outbox and states in one transaction.

So the store never names a record that is not on the disk. While the disk refuses, changes are held
in memory, published from there, and written when it takes them again. Use it from one thread.
"""

import json
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Final

from hypnod.errors import HypnodError
from hypnod.store.changes import Change, Outgoing, apply
from hypnod.store.copies import open_or_recover
from hypnod.store.database import BUSY_S, FILE_NAME, create_folder, is_damage, transaction
from hypnod.store.format2 import remove_format2
from hypnod.store.history import History, read_history
from hypnod.store.log import SignalLog, segment_of
from hypnod.store.nights import NIGHT_KEY, Store, open_store
from hypnod.store.shards import Shard

MAX_HELD: Final = 20_000
SPARE_PAGES: Final = 256
_RECOVER_EVERY_S: Final = 60
_IN_SHARD: Final = "bed_hash % ? = ?"


class StoreWriter:
    def __init__(self, state_dir: Path, shard: Shard) -> None:
        create_folder(state_dir)
        self.state_dir = state_dir
        self.shard = shard
        self._share = (shard.count, shard.index)
        self._store: Store | None = None
        self._inode: int | None = None
        self._suspect = False
        self._recover_from_s = 0.0
        self._held: deque[Change] = deque()
        self._states: dict[str, tuple[int, bytes] | None] = {}
        self._replay_from: int | None = None
        self._upgraded: set[str] = set()
        """The beds whose rows of format 2 are removed with their first state."""
        self._must_overwrite = False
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
        self.replay_from: dict[Shard, int] = {}
        last = 0
        # What an earlier run has acknowledged is staged, even if it cannot yet be stored.
        with suppress(HypnodError, sqlite3.Error), self._reading() as store:
            self.replay_from = store.replay_from()
            select = "SELECT coalesce(max(address), 0) FROM bed_states"
            (last,) = store.connection.execute(select).fetchone()
        self.log = SignalLog(state_dir, shard, max([last, *self.replay_from.values()]))
        self.is_log_failing = False
        self.stored_replay_from = self.replay_from.get(shard, 0)
        """The log must keep its records from this address on."""

    @property
    def store(self) -> Store:
        """The store, which is opened lazily, since on a full disk even opening it can fail."""
        if self._store is None:
            if self._suspect:
                # An attempt reads the whole file.
                if time.monotonic() < self._recover_from_s:
                    raise sqlite3.OperationalError("the store is damaged")
                self._recover_from_s = time.monotonic() + _RECOVER_EVERY_S
            connection = open_or_recover(self.state_dir, suspect=self._suspect)
            self._store, self._suspect = Store(connection, self.state_dir), False
            self._inode, self._passed, self._acknowledged = self._inode_now(), 0, []
            count = f"SELECT count(*) FROM outbox WHERE {_IN_SHARD}"
            self.depth = connection.execute(count, self._share).fetchone()[0]
            self.depth += sum(not m.acknowledged for c in self._held for m in c.messages)
        return self._store

    def write_log(self) -> None:
        """New records then outlive this process. A failure shows at the next sync."""
        if not self.is_log_failing:
            with suppress(OSError):
                self.log.write()

    def sync(self) -> bool:
        """Returns whether every record of the signal log is on the disk."""
        try:
            self.log.sync()
        except OSError as error:
            self.errors += 1
            self.failure, self.is_log_failing = error.strerror or str(error), True
        else:
            self.is_log_failing = False
        return not self.is_log_failing

    def commit(
        self,
        changes: Iterable[Change],
        states: Mapping[str, tuple[int, bytes] | None] | None = None,
        replay_from: int | None = None,
    ) -> None:
        """Store changes, and with them remove what the broker has acknowledged.

        `states` has each bed's last address and its state, or None for a bed that has gone.
        `replay_from` is the first address that a stored state does not account for.
        """
        for change in changes:
            self.depth += len(change.messages)
            if change.night or change.messages or change.mark:
                self._held.append(change)
        self._states |= states or {}
        self._replay_from = replay_from or self._replay_from
        # Even an idle daemon stores that it has left a segment, so that this can be removed.
        has_moved_on = segment_of(self._replay_from or 0) > segment_of(self.stored_replay_from)
        if not (self._held or self._states or self.failure or self._acknowledged or has_moved_on):
            return
        try:
            if self.sync():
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
        """Offer the deferred messages again, once the delivered ones have been removed."""
        self.commit(())
        if not self._acknowledged:
            self._passed = 0
            self.deferred.clear()

    def stage_message(self, night_id: str, number: int) -> str | None:
        """An epoch's stage message, as it was last published or revised."""
        for change in reversed(self._held):
            if (
                change.epoch
                and change.night
                and (change.night.id, change.epoch[0]) == (night_id, number)
            ):
                return change.epoch[1]
        select = f"SELECT message FROM epochs WHERE night = {NIGHT_KEY} AND number = ?"
        return next((message for (message,) in self._read(select, (night_id, number))), None)

    def stored_beds(self) -> set[str]:
        """The shard's beds that have an open night, a state, or signal of an earlier format."""
        tables = ("nights WHERE end_s IS NULL", "bed_states", "beds", "journal")
        rows = self._read(" UNION ".join(f"SELECT bed FROM {table}" for table in tables), ())
        return {bed for (bed,) in rows if self.shard.has(bed)}

    def history(self, bed: str, recent_epochs: int, topics: Sequence[str] = ()) -> History:
        """If the store cannot be read, the bed starts afresh. `topics` retain its last result."""
        history = History()
        try:
            with self._reading() as store:
                history = read_history(store, bed, recent_epochs)
            # A store of format 1 does not know what is retained.
            last = next((night for night in history.nights if night.epochs), None)
            if last and self._store and history.state is None:
                insert = "INSERT OR IGNORE INTO retained VALUES (?, ?)"
                self._store.connection.executemany(insert, [(topic, last.id) for topic in topics])
        except sqlite3.Error as error:
            self._failed(error)
        except HypnodError:
            pass
        if history.earlier_format:
            self._upgraded.add(bed)
        if bed in self._states:
            held = self._states[bed]
            history.state, history.earlier_format = held[1] if held else None, None
        return history

    def tidy(self) -> list[str]:
        """Give back space, and withdraw retained messages of deleted nights. Returns their ids."""
        if self.failure or self._store is None:
            return []
        store, connection = self._store, self._store.connection
        rows = self._read(f"SELECT night FROM deleted WHERE {_IN_SHARD}", self._share)
        deleted = [night_id for (night_id,) in rows]
        try:
            # Whoever deleted them may have given up waiting for a reader.
            self._must_overwrite |= bool(deleted)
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
            if self._must_overwrite:
                # Staging must not wait for a reader, so this is tried again at the next call.
                connection.execute("PRAGMA busy_timeout = 0")
                self._must_overwrite = not store.overwrite_deleted(wait_s=0)
                connection.execute(f"PRAGMA busy_timeout = {BUSY_S * 1000}")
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
        self.log.close()

    def _reading(self) -> AbstractContextManager[Store]:
        return nullcontext(self._store) if self._store else open_store(self.state_dir)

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
            self._write_states(connection)
        for message, position in placed:
            message.position = position
        self._held.clear()
        self._must_overwrite |= not self._upgraded.isdisjoint(self._states)
        self._upgraded.difference_update(self._states)
        self._states.clear()
        self.stored_replay_from = self._replay_from or self.stored_replay_from
        self._replay_from = None
        self._acknowledged.clear()
        self.failure = None

    def _write_states(self, connection: sqlite3.Connection) -> None:
        for bed, state in self._states.items():
            if bed in self._upgraded:
                remove_format2(connection, bed)
            if state is None:
                connection.execute("DELETE FROM bed_states WHERE bed = ?", (bed,))
            else:
                upsert = "ON CONFLICT DO UPDATE SET address = ?2, state = ?3"
                connection.execute(
                    f"INSERT INTO bed_states VALUES (?1, ?2, ?3) {upsert}", (bed, *state)
                )
        if self._replay_from:
            connection.execute(
                "INSERT INTO logs VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET replay_from = ?3",
                (self.shard.index, self.shard.count, self._replay_from),
            )
