"""The ledger, on the one thread that may use it."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from hypnod.daemon.logs import warn_rarely
from hypnod.store.changes import Change
from hypnod.store.ledger import Ledger
from hypnod.store.shards import Shard

T = TypeVar("T")
log = logging.getLogger(__name__)


class Writer:
    def __init__(self, state_dir: Path, shard: Shard) -> None:
        self._thread = ThreadPoolExecutor(1, "store")
        self.ledger = self._thread.submit(Ledger, state_dir, shard).result()
        self.news = asyncio.Event()
        """Set when there may be more in the outbox."""
        self._was_failing = False

    def call(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        """Calls run in the order in which they are made."""
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def commit(self, changes: Sequence[Change]) -> None:
        await self.call(self.ledger.commit, changes)
        if self.ledger.failure:
            text = "cannot write to the store: %s; results are published, and held in memory"
            warn_rarely(log, "store", text, self.ledger.failure, level=logging.ERROR)
        elif self._was_failing:
            log.warning("the store can be written again")
        if self._was_failing or any(change.messages for change in changes):
            self.news.set()
        self._was_failing = bool(self.ledger.failure)

    def close(self) -> None:
        self._thread.submit(self.ledger.close).result()
        self._thread.shutdown()
