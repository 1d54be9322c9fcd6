"""The one thread that runs the steps and uses the store."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from hypnod.store.shards import Shard
from hypnod.store.writer import StoreWriter

T = TypeVar("T")


class Worker:
    def __init__(self, state_dir: Path, shard: Shard) -> None:
        self._thread = ThreadPoolExecutor(1, "worker")
        self._event_loop = asyncio.get_running_loop()
        self.writer = self._thread.submit(StoreWriter, state_dir, shard).result()
        self.news = asyncio.Event()
        """Set when there may be more in the outbox."""

    def call(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        """Calls run in the order in which they are made."""
        return self._event_loop.run_in_executor(self._thread, function, *arguments)

    def on_event_loop(self, function: Callable[[], None]) -> None:
        """From the worker thread: run a function on the event loop, and wait for it."""
        done = Future[None]()

        def run() -> None:
            try:
                function()
            finally:
                done.set_result(None)

        self._event_loop.call_soon_threadsafe(run)
        done.result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.call(self.writer.close)
        self._thread.shutdown()
