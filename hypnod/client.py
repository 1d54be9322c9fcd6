"""A typed subscriber that reconnects and drops repeats. It needs neither torch nor numpy."""

import asyncio
import logging
from collections import OrderedDict
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Any, Final, Self

import aiomqtt
from pydantic import ValidationError

from hypnod.errors import HypnodError
from hypnod.messages import (
    BedStatus,
    DaemonStatus,
    Event,
    NowMessage,
    Payload,
    SensorsMessage,
    StageMessage,
    Topics,
)


class Revision(Payload):
    """An epoch that was staged again because its signal came late.

    It is a type of its own, so that a subscriber cannot mistake it for the current stage.
    """

    revised: StageMessage
    """Replaces the earlier message with its `id`."""

    @property
    def bed(self) -> str:
        return self.revised.bed

    @property
    def id(self) -> str:
        return self.revised.id


Message = StageMessage | Revision | NowMessage | Event | SensorsMessage | BedStatus | DaemonStatus

REMEMBERED_IDS: Final = 50_000
MAX_UNREAD: Final = 100_000
LONGEST_PAUSE_S: Final = 5.0

_log = logging.getLogger(__name__)


class Client:
    """Connects on `async with`, then gives each message once to `async for`, without end.

    Other keywords go to `aiomqtt.Client`: `username`, `password`, `tls_context`. With an
    `identifier`, the broker keeps what is published while this client is away.
    """

    def __init__(
        self,
        hostname: str = "127.0.0.1",
        port: int = 1883,
        *,
        bed: str = "+",
        prefix: str = "hypnod",
        identifier: str | None = None,
        **options: Any,
    ) -> None:
        self._address = f"{hostname}:{port}"
        self._options = {
            "hostname": hostname,
            "port": port,
            "identifier": identifier,
            "clean_session": identifier is None,
            "keepalive": 15,
            "max_queued_incoming_messages": MAX_UNREAD,
            **options,
        }
        self._topics = topics = Topics(prefix)
        # Statuses come first, so that they are known when the retained stages arrive.
        self._filters: dict[str, type[Message]] = {
            topics.status(bed): BedStatus,
            topics.daemon(): DaemonStatus,
            topics.daemon(shard="+"): DaemonStatus,
            topics.sensors(bed): SensorsMessage,
            topics.stage(bed): StageMessage,
            topics.revision(bed): Revision,
            topics.event(bed): Event,
            topics.now(bed): NowMessage,
        }
        self._connection = AsyncExitStack()
        self._mqtt: aiomqtt.Client | None = None
        self._latest: dict[str, Message] = {}
        self._ids: OrderedDict[tuple[str, str], int] = OrderedDict()

    async def __aenter__(self) -> Self:
        try:
            await self._connect()
        except aiomqtt.MqttError as error:
            raise HypnodError(f"cannot use the MQTT broker at {self._address}: {error}") from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        while True:
            mqtt = self._mqtt or await self._reconnect()
            try:
                packet = await anext(mqtt.messages)
            except aiomqtt.MqttError:
                _log.warning("lost the MQTT broker at %s; trying again", self._address)
                await self._disconnect()
                continue
            message = self._decode(packet)
            if message is not None and self._is_new(packet.topic.value, message):
                return message

    def is_current(self, message: StageMessage | Revision | NowMessage | Event) -> bool:
        """Whether a message may still be acted on.

        It may not if it is a revision, if its signal is old, or if its night, bed or daemon has
        ended.
        """
        if isinstance(message, Revision) or message.valid_until <= datetime.now(UTC):
            return False
        status = self._latest.get(self._topics.status(message.bed))
        if not isinstance(status, BedStatus):
            return True
        daemon = self._latest.get(status.daemon_topic)
        gone = isinstance(daemon, DaemonStatus) and not daemon.live
        return not gone and status.night == message.night and status.state in ("live", "silent")

    async def _connect(self) -> aiomqtt.Client:
        try:
            mqtt = await self._connection.enter_async_context(aiomqtt.Client(**self._options))
            for topic, kind in self._filters.items():
                # At QoS 1 the broker would keep provisional results that expire in seconds.
                await mqtt.subscribe(topic, qos=0 if kind is NowMessage else 1)
        except BaseException:
            await self._disconnect()
            raise
        self._mqtt = mqtt
        return mqtt

    async def _reconnect(self) -> aiomqtt.Client:
        pause_s = 0.1
        while True:
            await asyncio.sleep(pause_s)
            with suppress(aiomqtt.MqttError):
                mqtt = await self._connect()
                _log.warning("connected to the MQTT broker at %s again", self._address)
                return mqtt
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    async def _disconnect(self) -> None:
        self._mqtt = None
        with suppress(aiomqtt.MqttError):
            await self._connection.aclose()

    def _decode(self, packet: aiomqtt.Message) -> Message | None:
        kind = next((k for topic, k in self._filters.items() if packet.topic.matches(topic)), None)
        if kind is None or not packet.payload:
            return None
        try:
            if kind is Revision:
                return Revision(revised=StageMessage.model_validate_json(packet.payload))
            return kind.model_validate_json(packet.payload)
        except ValidationError:
            _log.warning("skipped a message on %r that is no %s", packet.topic.value, kind.__name__)
            return None

    def _is_new(self, topic: str, message: Message) -> bool:
        # Each reconnection brings the retained messages again, however old they are.
        if message == self._latest.get(topic):
            return False
        if isinstance(message, StageMessage | Revision | Event):
            # An epoch may be revised more than once, so a repeated revision has the same content.
            key, content = (topic, message.id), 0
            if isinstance(message, Revision):
                content = hash(message.model_dump_json())
            if self._ids.get(key) == content:
                return False
            self._ids[key] = content
            if len(self._ids) > REMEMBERED_IDS:
                self._ids.popitem(last=False)
        self._latest[topic] = message
        return True
