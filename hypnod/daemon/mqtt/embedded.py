"""A broker inside the daemon, for the demo and for a single machine."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, Final

from amqtt.adapters import BufferReader, ReaderAdapter, StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.errors import AMQTTError, BrokerError, MQTTError, NoDataError
from amqtt.mqtt.connack import NOT_AUTHORIZED, UNACCEPTABLE_PROTOCOL_VERSION, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket
from amqtt.mqtt.packet import CONNECT, PUBLISH, MQTTFixedHeader
from amqtt.mqtt.puback import PubackPacket
from amqtt.mqtt.publish import PublishPacket
from amqtt.plugins.base import BaseAuthPlugin
from paho.mqtt.client import topic_matches_sub

from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.mqtt.account import Account
from hypnod.daemon.mqtt.receiver import Receiver
from hypnod.errors import HypnodError

_LINGER_S: Final = 3
SESSION_S: Final = 86400
QUEUED_MESSAGES: Final = 20_000
QUEUED_BYTES: Final = 2**25
"""For a client that is away, the newest messages within both limits are kept for `SESSION_S`."""
_VERSION_5: Final = b"\0\x04MQTT\x05"
"""How the body of an MQTT 5 CONNECT begins."""

log = logging.getLogger(__name__)


class _Queue(asyncio.Queue[Any]):
    """The messages for a client that is away. The oldest make room for new ones."""

    _bytes = 0

    def put_nowait(self, item: Any) -> None:
        super().put_nowait(item)
        self._bytes += len(item.data)
        while self.qsize() > QUEUED_MESSAGES or self._bytes > QUEUED_BYTES:
            self.get_nowait()
            text = "the embedded broker drops the oldest messages for a client that is away"
            warn_rarely(log, "queue", text)

    def get_nowait(self) -> Any:
        item = super().get_nowait()
        self._bytes -= len(item.data)
        return item


class SessionPlugin(BaseAuthPlugin):  # type: ignore[misc]
    """Bounds the queue of each session. `_Reader` has checked the password already."""

    async def authenticate(self, *, session: Any) -> bool:
        if not isinstance(session.retained_messages, _Queue):
            session.retained_messages = _Queue()
        return True


class _Reader(ReaderAdapter):  # type: ignore[misc]
    """Passes a client's packets to amqtt, except the daemon's signals and commands.

    amqtt would acknowledge those before they are on disk. It reads past the first packet only once
    it has admitted the client.
    """

    def __init__(
        self, broker: "_Broker", reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ):
        self._broker, self._reader, self._writer = broker, reader, writer
        self._packet = BufferReader(b"")
        self._is_first = True
        self._next: asyncio.Task[bytes] | None = None
        self._stored: asyncio.Future[None] | None = None
        """Done once this client's signals so far have been acknowledged."""

    async def read(self, n: int = -1) -> bytes:
        if (data := await self._packet.read(n)) or not n:
            return bytes(data)
        # amqtt cancels a read when it times out, which must not lose half a packet.
        self._next = self._next or asyncio.create_task(self._next_packet())
        packet, self._next = await asyncio.shield(self._next), None
        if not packet:
            raise asyncio.IncompleteReadError(b"", n)
        self._packet = BufferReader(packet)
        return bytes(await self._packet.read(n))

    def feed_eof(self) -> None:
        self._reader.feed_eof()

    async def _next_packet(self) -> bytes:
        """Empty once the connection has ended."""
        stream = StreamReaderAdapter(self._reader)
        with suppress(OSError, EOFError, ValueError, AMQTTError, MQTTError, NoDataError):
            while header := await MQTTFixedHeader.from_stream(stream):
                if self._writer.is_closing():
                    break
                if header.remaining_length > self._broker.packet_bytes:
                    text = "the embedded broker disconnects a client for a packet of %d bytes"
                    warn_rarely(log, "packet", text, header.remaining_length)
                    break
                body = await self._reader.readexactly(header.remaining_length)
                if self._is_first:
                    self._is_first = False
                    if not await self._admit(header, body):
                        break
                elif header.packet_type == PUBLISH and await self._take(header, body):
                    continue
                return bytes(header.to_bytes() + body)
        self._writer.close()
        return b""

    async def _admit(self, header: Any, body: bytes) -> bool:
        """amqtt would end the session of a client id before it checks the password."""
        if header.packet_type != CONNECT:
            return False
        if body.startswith(_VERSION_5):
            text = "the embedded broker refuses a client that asks for MQTT 5: it speaks only 3.1.1"
            warn_rarely(log, "version 5", text)
            refusal = UNACCEPTABLE_PROTOCOL_VERSION
        else:
            login = await ConnectPacket.from_stream(BufferReader(body), header)
            if self._broker.account.admits(login.username, login.password):
                return True
            refusal = NOT_AUTHORIZED
        self._answer(ConnackPacket.build(0, refusal).to_bytes())
        return False

    async def _take(self, header: Any, body: bytes) -> bool:
        receiver = self._broker.receiver
        packet = await PublishPacket.from_stream(BufferReader(body), header)
        topic, payload = packet.topic_name, bytes(packet.data or b"")
        if not receiver.wants(topic):
            if packet.qos and self._stored:
                # amqtt acknowledges at once, and MQTT has acknowledgements in the messages' order.
                await asyncio.shield(self._stored)
            return False
        if not receiver.is_open:
            return True
        receiver.take(topic, payload, False, bool(packet.dup_flag), packet.packet_id or 0)
        if packet.qos == 2:
            await asyncio.shield(receiver.stored(urgent=True))
            return False
        if packet.qos == 1:
            puback = PubackPacket.build(packet.packet_id).to_bytes()
            self._stored = receiver.stored(urgent=True)
            self._stored.add_done_callback(lambda _: self._answer(puback))
        await self._broker.pass_on(topic, payload)
        # Other clients get their turn, even while this one's packets are in the buffer.
        await asyncio.sleep(0)
        return True

    def _answer(self, packet: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(packet)


class _Broker(Broker):  # type: ignore[misc]
    """It keeps retained messages itself: amqtt would send each client those of every filter."""

    def __init__(
        self, config: Any, account: Account, packet_bytes: int, receiver: Receiver
    ) -> None:
        super().__init__(config)
        self.account, self.packet_bytes, self.receiver = account, packet_bytes, receiver
        self.writers: set[asyncio.StreamWriter] = set()
        self._retained_by_topic: dict[str, tuple[bytes, int]] = {}
        self._sending: set[asyncio.Future[Any]] = set()

    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        self.writers.add(writer)
        try:
            adapters = _Reader(self, reader, writer), StreamWriterAdapter(writer)
            with suppress(ConnectionError):
                await self.external_connected(*adapters, listener_name)
        finally:
            self.writers.discard(writer)
            writer.close()

    async def retain_message(self, _: Any, topic: str, data: bytes, qos: int | None = None) -> None:
        self._retained_by_topic.pop(topic, None)
        if data:
            self._retained_by_topic[topic] = data, qos or 0

    async def add_subscription(self, subscription: tuple[str, int], session: Any) -> int:
        granted: int = await super().add_subscription(subscription, session)
        _, handler = self.sessions[session.client_id]
        if granted >= 0x80:  # The subscription is refused.
            return granted
        for topic, (data, qos) in self._retained_by_topic.items():
            if topic_matches_sub(subscription[0], topic):
                self._send(handler.mqtt_publish(topic, data, min(qos, granted), True))
        return granted

    async def _publish_session_retained_messages(self, session: Any) -> None:
        """amqtt would mark a returning client's queue as retained, which means that it is old."""
        _, handler = self.sessions[session.client_id]
        while not session.retained_messages.empty():
            queued = session.retained_messages.get_nowait()
            self._send(handler.mqtt_publish(queued.topic, queued.data, queued.qos, False))

    async def pass_on(self, topic: str, payload: bytes) -> None:
        if any(
            clients and topic_matches_sub(f, topic) for f, clients in self.subscriptions.items()
        ):
            await self.internal_message_broadcast(topic, payload)

    def disconnect_all(self) -> None:
        for writer in self.writers:
            writer.transport.abort()

    async def drain(self) -> None:
        """amqtt acknowledges a message before it passes it on, and forgets it when it stops."""
        while True:
            await asyncio.sleep(0.3)
            sessions = (session for session, _ in self.sessions.values())
            if not any(s.inflight_out and s.transitions.is_connected() for s in sessions):
                return

    def _send(self, sending: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(sending)
        self._sending.add(task)
        task.add_done_callback(self._sent)

    def _sent(self, task: asyncio.Future[Any]) -> None:
        self._sending.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.debug("a retained or queued message was not delivered: %s", error)


@asynccontextmanager
async def embedded_broker(
    account: Account, packet_bytes: int, receiver: Receiver
) -> AsyncIterator[None]:
    mqtt = account.mqtt
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{mqtt.host}:{mqtt.port}"}},
        "plugins": {f"{__name__}.{SessionPlugin.__name__}": {}},
        "session_expiry_interval": SESSION_S,
    }
    broker = _Broker(config, account, packet_bytes, receiver)
    account.on_change = broker.disconnect_all
    try:
        await broker.start()
    except BrokerError as error:
        raise HypnodError(
            f"the embedded broker cannot listen on {mqtt.host}:{mqtt.port} (mqtt.port): "
            f"{error.__cause__}"
        ) from None
    try:
        yield
    finally:
        for step in (broker.drain, broker.shutdown):
            with suppress(TimeoutError):
                await asyncio.wait_for(step(), _LINGER_S)
