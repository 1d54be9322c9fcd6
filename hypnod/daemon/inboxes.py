"""The beds' inboxes, and the group commits after which their messages are acknowledged."""

import asyncio
import time
from contextlib import suppress
from typing import Final

from hypnod.daemon.inbox import MEMORY_BYTES, Entry, Inbox
from hypnod.daemon.mqtt.session import LARGE_WINDOW
from hypnod.daemon.writer import Writer

GATHER_S: Final = 0.4
QUIET_S: Final = (0.01, 0.05)
"""The lull that triggers a commit: at first, and once the broker has shown a large window."""
SMALLEST_WINDOW: Final = 10
"""With this many unacknowledged, a broker that has gone quiet may be waiting for us."""
MAX_WITHHELD: Final = 30_000
WITHHOLD_S: Final = (2.0, 60.0)
"""While the store fails, acknowledgements are withheld until the sender has been quiet this long:
with a small window, and with a large one."""
_LOADED_BYTES: Final = 8 * MEMORY_BYTES


class Inboxes:
    def __init__(self, writer: Writer, memory_bytes: float) -> None:
        self.by_bed: dict[str, Inbox] = {}
        self.pending: dict[str, Inbox] = {}
        """Those that are not empty."""
        self.filled = asyncio.Event()
        self.unjournaled = 0
        """Messages that were acknowledged although the store could not take them."""
        self._writer, self._memory_bytes = writer, memory_bytes
        self._unsealed: dict[str, Inbox] = {}
        self._unsealed_bytes = self._awaited = 0
        self._next_commit = asyncio.get_running_loop().create_future()
        self._commit_wanted, self._load_wanted = asyncio.Event(), asyncio.Event()
        self._urgent = False
        self._asked_s, self._withhold_s, self._quiet_s = 0.0, WITHHOLD_S[1], QUIET_S[0]

    def add(self, inbox: Inbox) -> None:
        self.by_bed[inbox.bed] = self.pending[inbox.bed] = inbox
        self.filled.set()

    def remove(self, bed: str) -> None:
        for inboxes in (self.by_bed, self.pending, self._unsealed):
            inboxes.pop(bed, None)

    def put(self, inbox: Inbox, entry: Entry) -> str | None:
        """Returns the limit for which it is refused, if it is."""
        if excess := inbox.excess(entry):
            return excess
        in_memory = self._unsealed_bytes + self._writer.ledger.journal.unwritten_bytes
        share = self._memory_bytes / len(self.by_bed)
        if in_memory > self._memory_bytes and inbox.waiting_bytes > share:
            return "queue_mb of signal is waiting for the disk"
        inbox.put(entry)
        self._unsealed_bytes += len(entry.payload)
        self.pending[inbox.bed] = self._unsealed[inbox.bed] = inbox
        self.filled.set()
        self._commit_wanted.set()
        return None

    def stored(self, *, urgent: bool = False) -> asyncio.Future[None]:
        """Done when a message that has just come may be acknowledged. Do not cancel it.

        It is `urgent` if its sender has only a few in flight.
        """
        self._awaited += 1
        self._commit_wanted.set()
        if urgent:
            self._urgent, self._withhold_s = True, WITHHOLD_S[0]
        return self._next_commit

    def load_soon(self) -> None:
        self._load_wanted.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._load())
            await self._commit()

    async def _commit(self) -> None:
        """While the store fails, withhold acknowledgements so that senders keep their messages."""
        ledger, loop = self._writer.ledger, asyncio.get_running_loop()
        withheld: list[asyncio.Future[None]] = []
        count, has_given_up = 0, False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(GATHER_S if withheld else None):
                    await self._commit_wanted.wait()
                await self._gather()
                self._asked_s = time.monotonic()
            self._commit_wanted.clear()
            self._urgent = False
            withheld.append(self._next_commit)
            count, self._awaited = count + self._awaited, 0
            self._next_commit = loop.create_future()
            chunks = [chunk for inbox in self._unsealed.values() for chunk in inbox.seal()]
            self._unsealed.clear()
            size = self._unsealed_bytes
            await self._writer.call(ledger.append, chunks)
            self._unsealed_bytes -= size
            is_stuck = count >= MAX_WITHHELD or time.monotonic() - self._asked_s > self._withhold_s
            has_given_up = bool(ledger.failure) and (has_given_up or is_stuck)
            if has_given_up:
                self.unjournaled += count
            if has_given_up or not ledger.failure:
                for commit in withheld:
                    commit.set_result(None)
                withheld, count = [], 0

    async def _gather(self) -> None:
        until_s = time.monotonic() + GATHER_S
        while not self._urgent and time.monotonic() < until_s:
            awaited = self._awaited
            await asyncio.sleep(self._quiet_s)
            if SMALLEST_WINDOW <= awaited == self._awaited:
                break
            if self._awaited >= LARGE_WINDOW:
                self._quiet_s = QUIET_S[1]

    async def _load(self) -> None:
        ledger = self._writer.ledger
        while await self._load_wanted.wait():
            self._load_wanted.clear()
            starved = [inbox for inbox in self.pending.values() if inbox.needs_loading]
            limit = max(_LOADED_BYTES // max(len(starved), 1), MEMORY_BYTES // 4)
            for inbox in starved:
                sealed = inbox.sealed
                chunks = await self._writer.call(ledger.entries, inbox.bed, inbox.loaded, limit)
                if chunks is None:
                    await asyncio.sleep(1)
                else:
                    inbox.load(chunks, sealed)
                self.filled.set()
