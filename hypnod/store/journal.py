"""The signals in the store: messages that wait for their epoch, and epochs that may be revised.

The `journal` table has no index, since every commit would rewrite a page of it for each bed. Its
rows are found from a list in memory.
"""

import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import Final

from hypnod.store.changes import KeptEpoch, Progress
from hypnod.store.nights import NIGHT_KEY
from hypnod.store.shards import Shard

MAX_HELD_EPOCHS: Final = 500
NO_EPOCH: Final = 2**31
"""As `revisable_from`: none of the night's signals are needed."""

_LAST_CONTEXT: Final = (
    f"coalesce((SELECT number FROM signals WHERE night = {NIGHT_KEY} AND number <= ?"
    " AND typeof(context) = 'blob' ORDER BY number DESC LIMIT 1), 0)"
)


@dataclass(slots=True, eq=False)
class Chunk:
    """Consecutive entries of one bed."""

    bed: str
    last: int
    """The number of the last one."""
    size: int
    entries: bytes | None
    """None once they are on disk."""
    key: int | None = None


class Journal:
    """Part of a ledger: `write` runs in its transaction, and `written` once that has succeeded."""

    def __init__(self) -> None:
        self.size_bytes = self.unwritten_bytes = 0
        self._chunks: dict[str, deque[Chunk]] = defaultdict(deque)
        self._unwritten: dict[Chunk, None] = {}
        self._released: list[int] = []
        self._kept: dict[tuple[str, int], KeptEpoch] = {}
        self._states: dict[str, bytes | None] = {}
        self._revisable_from: dict[str, int] = {}

    @property
    def has_changes(self) -> bool:
        return bool(self._unwritten or self._states or self._kept)

    def load(self, connection: sqlite3.Connection, shard: Shard) -> None:
        """Learn what a store holds, at the start or after it has been replaced."""
        select = "SELECT bed, last, length(entries), NULL, key FROM journal ORDER BY last"
        stored = [Chunk(*row) for row in connection.execute(select) if shard.has(row[0])]
        self._chunks.clear()
        self._released.clear()
        for chunk in (*stored, *self._unwritten):
            self._chunks[chunk.bed].append(chunk)
        self.size_bytes = sum(chunk.size for chunk in stored) + self.unwritten_bytes

    def append(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            self._chunks[chunk.bed].append(chunk)
            self._unwritten[chunk] = None
            self.size_bytes += chunk.size
            self.unwritten_bytes += chunk.size

    def keep(self, night_id: str, epoch: KeptEpoch) -> None:
        self._kept[night_id, epoch.number] = epoch

    def advance(self, bed: str, progress: Progress) -> None:
        self._states[bed] = progress.state
        self._revisable_from |= progress.revisable_from
        chunks = self._chunks[bed]
        while chunks and (progress.state is None or chunks[0].last <= progress.handled):
            chunk = chunks.popleft()
            self.size_bytes -= chunk.size
            if chunk in self._unwritten:
                del self._unwritten[chunk]
                self.unwritten_bytes -= chunk.size
            elif chunk.key is not None:
                self._released.append(chunk.key)

    def write(self, connection: sqlite3.Connection) -> None:
        # Deletions come first: the pages that they wipe are used again, and written only once.
        connection.executemany("DELETE FROM journal WHERE key = ?", zip(self._released))
        for night_id, number in self._revisable_from.items():
            delete = f"DELETE FROM signals WHERE night = {NIGHT_KEY}"
            if number == NO_EPOCH:
                connection.execute(delete, (night_id,))
            else:
                delete += f" AND number < {_LAST_CONTEXT}"
                connection.execute(delete, (night_id, night_id, number))
        for (night_id, number), epoch in self._kept.items():
            if self._revisable_from.get(night_id) != NO_EPOCH:
                connection.execute(
                    "INSERT OR REPLACE INTO signals SELECT key, ?, ?, ? FROM nights WHERE id = ?",
                    (number, epoch.context, epoch.windows, night_id),
                )
        for bed, state in self._states.items():
            if state is None:
                connection.execute("DELETE FROM beds WHERE bed = ?", (bed,))
                nights = "SELECT key FROM nights WHERE bed = ?"
                connection.execute(f"DELETE FROM signals WHERE night IN ({nights})", (bed,))
            else:
                upsert = "INSERT INTO beds VALUES (?1, ?2) ON CONFLICT DO UPDATE SET state = ?2"
                connection.execute(upsert, (bed, state))
        for chunk in self._unwritten:
            insert = "INSERT INTO journal VALUES (NULL, ?, ?, ?)"
            chunk.key = connection.execute(insert, (chunk.bed, chunk.last, chunk.entries)).lastrowid

    def written(self) -> None:
        for chunk in self._unwritten:
            chunk.entries = None
        self.unwritten_bytes = 0
        self._unwritten, self._released = {}, []
        self._kept, self._states, self._revisable_from = {}, {}, {}

    def failed(self) -> None:
        while len(self._kept) > MAX_HELD_EPOCHS:
            del self._kept[next(iter(self._kept))]

    def beds(self) -> list[str]:
        return [bed for bed, chunks in self._chunks.items() if chunks]

    def extent(self, bed: str) -> tuple[int, int]:
        """The number of a bed's last entry, and the size of them all."""
        chunks = self._chunks[bed]
        return chunks[-1].last if chunks else 0, sum(chunk.size for chunk in chunks)

    def read(
        self, connection: sqlite3.Connection | None, bed: str, after: int, limit_bytes: int
    ) -> list[tuple[int, bytes]]:
        """The next chunks that have entries beyond number `after`, each with its last number."""
        unread = list(takewhile(lambda chunk: chunk.last > after, reversed(self._chunks[bed])))
        found = []
        while unread and limit_bytes > 0:
            chunk = unread.pop()
            limit_bytes -= chunk.size
            if chunk.entries is not None:
                found.append((chunk.last, chunk.entries))
            elif connection:
                select = "SELECT last, entries FROM journal WHERE key = ?"
                found += connection.execute(select, (chunk.key,))
        return found


def kept_epochs(connection: sqlite3.Connection, night_id: str, number: int) -> list[KeptEpoch]:
    """From the last one up to `number` that has a context."""
    rows = connection.execute(
        "SELECT number, context, windows, message FROM signals LEFT JOIN epochs"
        f" USING (night, number) WHERE night = {NIGHT_KEY} AND number >= {_LAST_CONTEXT}"
        " ORDER BY number",
        (night_id, night_id, number),
    )
    return [KeptEpoch(*row) for row in rows]
