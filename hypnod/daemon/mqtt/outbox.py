"""Store first, publish second, forget only when the broker has acknowledged."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from hypnod.daemon.metrics import Metrics
from hypnod.daemon.mqtt.publisher import BATCH, RENEW_S, Message, Outcome, Publisher
from hypnod.daemon.worker import Worker
from hypnod.messages import VALID_FOR_S
from hypnod.store.changes import Outgoing

RETRY_S: Final = 10
_AFTER_A_TRIAL_S: Final = 0.1
LEASE_S: Final = round(VALID_FOR_S) + RENEW_S
"""A bed's status names its daemon, so it must last as long as the bed's last stage is valid."""


class Outbox:
    def __init__(self, worker: Worker, metrics: Metrics) -> None:
        self._worker, self._writer, self._metrics = worker, worker.writer, metrics
        self._drained = False
        self._retry_s = 0.0
        """When the deferred messages are offered again."""

    @property
    def is_empty(self) -> bool:
        return self._drained and not self._worker.news.is_set()

    async def emptied(self) -> None:
        while not self.is_empty:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def deliver(self, publisher: Publisher) -> None:
        """Publish for as long as the connection lasts, oldest first and many at a time."""
        call, news, writer = self._worker.call, self._worker.news, self._writer
        publisher.on_refusal, publisher.on_trial_end = self._metrics.refused.inc, self._retry_soon
        self._retry_s = 0.0
        while True:
            news.clear()
            self._drained = False
            if time.monotonic() >= self._retry_s:
                self._retry_s = time.monotonic() + RETRY_S
                await call(writer.retry)
            if messages := await call(writer.unsent, BATCH):
                await self._publish(publisher, messages)
            else:
                self._drained = not writer.deferred
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._retry_s - time.monotonic()):
                        await news.wait()

    def _retry_soon(self) -> None:
        self._retry_s = min(self._retry_s, time.monotonic() + _AFTER_A_TRIAL_S)
        self._worker.news.set()

    async def _publish(self, publisher: Publisher, messages: Sequence[Outgoing]) -> None:
        outcomes = self._send(publisher, messages)
        done, deferred = [], set()
        try:
            for message, awaited in zip(messages, outcomes, strict=True):
                outcome = await awaited
                if outcome is not Outcome.DEFERRED:
                    done.append(message)
                elif message.topic not in deferred:
                    deferred.add(message.topic)
                    self._worker.call(self._writer.defer, message.topic)
                if outcome is Outcome.DELIVERED:
                    self._measure(message)
        finally:
            self._worker.call(self._writer.acknowledge, done)

    def _send(
        self, publisher: Publisher, messages: Sequence[Outgoing]
    ) -> list[asyncio.Future[Outcome]]:
        """A revision waits while its bed's stages do, so that it never overtakes its stage."""
        outcomes, waiting = [], set(self._writer.deferred)
        for message in messages:
            if (
                message.kind == "revision"
                and f"{message.topic.rpartition('/')[0]}/stage" in waiting
            ):
                outcome = asyncio.Future[Outcome]()
                outcome.set_result(Outcome.DEFERRED)
            else:
                outcome = publisher.send(_message(message))
            if outcome.done() and outcome.result() is Outcome.DEFERRED:
                waiting.add(message.topic)
            outcomes.append(outcome)
        return outcomes

    def _measure(self, message: Outgoing) -> None:
        now_s = time.time()
        self._metrics.last_publish.set(now_s)
        if message.closed_s is not None:
            self._metrics.latency.observe(max(now_s - message.closed_s, 0))


def _message(message: Outgoing) -> Message:
    return Message(
        message.topic,
        message.payload,
        retain=message.retained,
        expiry_s=LEASE_S if message.kind == "lease" else None,
        is_state=message.kind in ("state", "lease"),
        can_wait=message.kind in ("stage", "revision"),
    )
