"""The daemon's connection to the broker, made again whenever it is lost."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.mqtt.publisher import BATCH, Publisher
from hypnod.daemon.mqtt.receiver import HOME_ASSISTANT_STATUS, Receiver
from hypnod.daemon.mqtt.refusals import BackOff
from hypnod.daemon.mqtt.session import Answer, BrokerError, NoAnswer, Resident, Session
from hypnod.daemon.mqtt.version3 import Version3
from hypnod.daemon.mqtt.versions import open_session
from hypnod.errors import HypnodError
from hypnod.messages import DaemonStatus

CATCH_UP_S: Final = 1
RETRY_S: Final = (0.1, 1.0)
_NAMED_FILTERS: Final = 5
_STEADY_S: Final = 5
"""A connection that lasts this long resets the reconnection back-off."""

Deliver = Callable[[Publisher], Awaitable[None]]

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
        self._client_id, self._status_topic, self._model = client_id, status_topic, model
        self._resident = Resident(status_topic, self._status(live=False), packet_bytes, receiver)
        self._publisher = Publisher(lambda: open_session(self._mqtt))
        # RabbitMQ sends no retained message to a wildcard, which is how Home Assistant subscribes.
        receiver.on_home_assistant_start = partial(self._publisher.restate, "homeassistant/")
        self._filters: Sequence[str] = ()
        self._refused_filters: defaultdict[str, BackOff] = defaultdict(BackOff)
        self._refiltered = asyncio.Event()
        self._awaiting = ""
        """What the broker has yet to answer while a connection is set up, for the log."""
        self.connection: Session | None = None
        self.tried = asyncio.Event()
        """Set once the first attempt has subscribed or failed."""

    def listen(self, filters: Sequence[str]) -> None:
        self._filters = [HOME_ASSISTANT_STATUS, *filters] if self._mqtt.home_assistant else filters
        self._refused_filters.clear()
        self._refiltered.set()

    def log_in_again(self, mqtt: MqttSettings) -> None:
        self._mqtt = mqtt
        if self.connection:
            self.connection.end("the account has changed")

    def send_once(self, topic: str, payload: str) -> None:
        self._publisher.send_once(topic, payload)

    async def run(self, deliver: Deliver) -> None:
        """Run `deliver` on each connection."""
        address = f"{self._mqtt.host}:{self._mqtt.port}"
        pause_s = RETRY_S[0]
        while True:
            began_s = time.monotonic()
            try:
                connection = await self._connect()
                try:
                    await self._use(connection, deliver)
                finally:
                    await connection.close()
            except* HypnodError as errors:
                text = "no connection to the broker at %s: %s; results wait in the outbox"
                cause = f"{errors.exceptions[0]}{self._awaiting}"
                if self.connection:
                    log.warning(text, address, cause)
                else:
                    warn_rarely(log, "broker", text, address, cause)
                if self.connection and time.monotonic() - began_s > _STEADY_S:
                    pause_s = RETRY_S[0]
            finally:
                self.connection, self._awaiting = None, ""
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
        try:
            return await open_session(self._mqtt, self._client_id, self._resident)
        except NoAnswer as error:
            if "." not in self._status_topic:
                raise
            # NATS closes the connection at a last will whose topic has a dot.
            raise BrokerError(f"{error}; does it allow the dot in {self._status_topic}?") from None

    async def _use(self, connection: Session, deliver: Deliver) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(connection.watch())
            subscribed = await self._subscribe(connection, set())
            await self._announce(connection)
            self.connection = connection
            self.tried.set()
            publisher = self._publisher
            tasks.create_task(publisher.run(connection, partial(deliver, publisher)))
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_STEADY_S if self._refused_filters else None):
                        await self._refiltered.wait()
                subscribed = await self._subscribe(connection, subscribed)

    async def _announce(self, connection: Session) -> None:
        """Without this status no subscriber trusts a stage, so its refusal ends the connection."""
        topic, mqtt = self._status_topic, self._mqtt
        self._awaiting = f" at a message on {topic}"
        if refusal := await connection.send(topic, self._status(live=True), retain=True):
            raise BrokerError(f"it refuses messages on {topic}: {refusal}")
        self._awaiting = ""
        log.info("connected to the broker at %s:%d", mqtt.host, mqtt.port)
        if isinstance(connection, Version3) and not mqtt.embedded:
            text = "the broker speaks only MQTT 3.1.1, in which a refusal can pass for a delivery"
            warn_rarely(log, "version", text)

    async def _subscribe(self, connection: Session, old: set[str]) -> set[str]:
        """Returns the filters in force. Each has its own packet, so that a refusal names it."""
        self._refiltered.clear()
        filters, refused, now_s = self._filters, self._refused_filters, time.monotonic()
        if gone := sorted(old - {*filters}):
            await connection.unsubscribe(gone)
        new = [
            f for f in filters if f not in old and (f not in refused or refused[f].until_s < now_s)
        ]
        for first in range(0, len(new), BATCH):
            answers = {each: connection.subscribe(each) for each in new[first : first + BATCH]}
            for topic_filter, answer in answers.items():
                # RabbitMQ disconnects right after a refusal, which would cancel an `await`.
                answer.add_done_callback(partial(self._subscribed, topic_filter))
            await asyncio.wait(answers.values())
        return {*filters} - refused.keys()

    def _subscribed(self, topic_filter: str, answer: Answer) -> None:
        if refusal := answer.result():
            self._refused_filters[topic_filter].fail(time.monotonic())
            text = "the broker refuses a subscription to %s: %s; check its ACL and its limits"
            is_one_of_few = len(self._refused_filters) <= _NAMED_FILTERS
            key = ("subscription", topic_filter if is_one_of_few else None)
            warn_rarely(log, key, text, topic_filter, refusal, level=logging.ERROR)
        else:
            self._refused_filters.pop(topic_filter, None)
