"""The daemon's one connection to the broker, made again whenever it is lost."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, Final

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.mqtt.connection import client_options
from hypnod.daemon.mqtt.session import BrokerError, Login, Receiver, Session
from hypnod.daemon.mqtt.version5 import NotVersion5, Version5
from hypnod.errors import HypnodError
from hypnod.messages import DaemonStatus

CATCH_UP_S: Final = 1
RETRY_S: Final = (0.1, 1.0)

Deliver = Callable[[Session], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)


class Link:
    def __init__(
        self,
        mqtt: MqttSettings,
        receiver: Receiver,
        *,
        client_id: str,
        status_topic: str,
        model: str,
        packet_bytes: int,
    ) -> None:
        self._mqtt, self.receiver = mqtt, receiver
        self._client_id, self._status_topic = client_id, status_topic
        self._model, self._packet_bytes = model, packet_bytes
        self._filters: Sequence[str] = ()
        self._refiltered = asyncio.Event()
        self.connection: Session | None = None
        self.tried = asyncio.Event()
        """Set once the first attempt has subscribed or failed."""

    def listen(self, filters: Sequence[str]) -> None:
        self._filters = filters
        self._refiltered.set()

    def log_in_again(self, mqtt: MqttSettings) -> None:
        self._mqtt = mqtt
        if self.connection:
            self.connection.end("the account has changed")

    def send_once(self, topic: str, payload: str) -> None:
        if self.connection:
            self.connection.send_once(topic, payload)

    async def run(self, deliver: Deliver) -> None:
        """Run `deliver` on each connection."""
        address = f"{self._mqtt.host}:{self._mqtt.port}"
        pause_s = RETRY_S[0]
        while True:
            try:
                connection = await self._connect()
                try:
                    await self._use(connection, deliver)
                finally:
                    await connection.close()
            except* HypnodError as errors:
                text = "no connection to the broker at %s: %s; results wait in the outbox"
                if self.connection:
                    log.warning(text, address, errors.exceptions[0])
                    pause_s = RETRY_S[0]
                else:
                    warn_rarely(log, "broker", text, address, errors.exceptions[0])
            finally:
                self.connection = None
            self.tried.set()
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, RETRY_S[1])

    async def caught_up(self) -> None:
        """Wait, for a while, until all that the broker has sent has been heard."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_S):
                # There is no event for an empty socket, so poll.
                while self.connection and self.connection.has_unread():  # noqa: ASYNC110
                    await asyncio.sleep(0.005)

    async def sign_off(self) -> None:
        """A clean disconnection suppresses the will, so publish its message ourselves."""
        if self.connection:
            await self.connection.send(self._status_topic, self._status(live=False), retain=True)

    def _status(self, *, live: bool) -> str:
        return DaemonStatus(live=live, model=self._model).model_dump_json()

    async def _connect(self) -> Session:
        options = await asyncio.to_thread(client_options, self._mqtt)
        will = self._status(live=False)
        login = Login(self._client_id, self._status_topic, will, self._packet_bytes, **options)
        if not self._mqtt.embedded:
            with suppress(NotVersion5):
                return await Version5.open(login, self.receiver)
        from hypnod.daemon.mqtt.version3 import Version3

        return await Version3.open(login, self.receiver)

    async def _use(self, connection: Session, deliver: Deliver) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(connection.watch())
            subscribed = await self._subscribe(connection, ())
            status = self._status(live=True)
            if refusal := await connection.send(self._status_topic, status, retain=True):
                raise BrokerError(f"it refuses messages on {self._status_topic}: {refusal}")
            log.info("connected to the broker at %s:%d", self._mqtt.host, self._mqtt.port)
            self.connection = connection
            self.tried.set()
            tasks.create_task(deliver(connection))
            while await self._refiltered.wait():
                subscribed = await self._subscribe(connection, subscribed)

    async def _subscribe(self, connection: Session, old: Sequence[str]) -> Sequence[str]:
        self._refiltered.clear()
        filters = self._filters
        if gone := sorted({*old} - {*filters}):
            await connection.unsubscribe(gone)
        if (new := sorted({*filters} - {*old})) and (refusal := await connection.subscribe(new)):
            log.error("the broker refuses a subscription to signals or commands: %s", refusal)
        return filters
