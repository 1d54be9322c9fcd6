"""MQTT 5 on an asyncio transport, with `mqtt5` for the packets.

Mosquitto discards packets of any kind, at any QoS, once 1,000 wait for a client's socket. So the
socket must be emptied faster than any device can fill it, which a client that makes several system
calls for each message cannot do.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from typing import Final, Self, cast

import mqtt5

from hypnod.daemon.mqtt.session import (
    ANSWER_S,
    CLOSED,
    KEEPALIVE_S,
    LARGE_WINDOW,
    ONCE_S,
    TOO_LARGE,
    Answer,
    BrokerError,
    Login,
    Session,
    is_readable,
)

SESSION_S: Final = 86400
_READ_BYTES: Final = 2**21
_TRICKLE_BYTES: Final = 2**18
_READ_EVERY_S: Final = 0.03
_IDS: Final = 65535
_PING: Final = 0
_FLOODED_FOR_S: Final = 60
_LARGEST_PACKET_BYTES: Final = 2**28
_REFUSAL_IN_3_1_1: Final = b"\x20\x02\x00\x01"
"""The CONNACK by which an older broker says that it does not know our protocol version."""
_QOS_1: Final = mqtt5.QoS.AT_LEAST_ONCE


class NotVersion5(BrokerError):
    """The broker has said that it does not speak MQTT 5."""


class Version5(Session, asyncio.BufferedProtocol):
    def __init__(self, login: Login) -> None:
        super().__init__(login)
        self._buffer, self._unparsed = memoryview(bytearray(_READ_BYTES)), bytearray()
        self._accepted: Answer = self._loop.create_future()
        self._packet_bytes = _LARGEST_PACKET_BYTES
        self._queued: deque[tuple[int, Answer, bytes]] = deque()
        self._window = self._last_id = self._last_heard = 0
        self._ids_count_up, self._flooded_until_s = True, 0.0
        self._is_busy = False
        self._ping: asyncio.TimerHandle | None = None

    @classmethod
    async def open(cls, login: Login) -> Self:
        try:
            async with asyncio.timeout(ANSWER_S):
                _, self = await asyncio.get_running_loop().create_connection(
                    lambda: cls(login), login.hostname, login.port, ssl=login.tls_context
                )
        except OSError as error:
            raise BrokerError(str(error) or "timed out") from None
        try:
            await self._log_in(login)
        except BaseException:
            self._transport.abort()
            raise
        return self

    def send(
        self, topic: str, payload: str | bytes, *, retain: bool, expiry_s: int | None = None
    ) -> Answer:
        packet = mqtt5.PublishPacket(
            topic,
            payload.encode() if isinstance(payload, str) else payload,
            qos=_QOS_1,
            retain=retain,
            packet_id=self._next_id(),
            message_expiry_interval=expiry_s,
        )
        answer: Answer = self._loop.create_future()
        if len(data := packet.write()) > self._packet_bytes:
            answer.set_result(TOO_LARGE)
            return answer
        self._queued.append((self._last_id, answer, data))
        if len(self._queued) == 1:
            self._loop.call_soon(self._send_queued)
        return answer

    def send_once(self, topic: str, payload: str) -> str | None:
        data = mqtt5.PublishPacket(topic, payload.encode(), message_expiry_interval=ONCE_S).write()
        if len(data) > self._packet_bytes:
            return TOO_LARGE
        if self._transport.get_write_buffer_size() < _READ_BYTES:
            self._write(data)
        return None

    def renew(self, topic: str, payload: str, expiry_s: int) -> None:
        packet = mqtt5.PublishPacket(
            topic, payload.encode(), retain=True, message_expiry_interval=expiry_s
        )
        if len(data := packet.write()) <= self._packet_bytes:
            self._write(data)

    def subscribe(self, topic_filter: str) -> Answer:
        wanted = [mqtt5.TopicFilter(topic_filter, max_qos=_QOS_1, retain_as_published=False)]
        self._write(mqtt5.SubscribePacket(self._next_id(), wanted).write())
        return self._expect(self._last_id)

    def unsubscribe(self, filters: Sequence[str]) -> Answer:
        self._write(mqtt5.UnsubscribePacket(self._next_id(), list(filters)).write())
        return self._expect(self._last_id)

    def has_unread(self) -> bool:
        # Reading is paused only when the socket has just been emptied.
        transport = self._transport
        return transport.is_reading() and is_readable(transport.get_extra_info("socket"))

    async def close(self) -> None:
        self._write(mqtt5.DisconnectPacket().write())
        self._transport.close()
        try:
            await asyncio.wait([self._closed], timeout=1)
        finally:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._closed: asyncio.Future[None] = self._loop.create_future()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._ping:
            self._ping.cancel()
        # A session is part of reference cycles, and the daemon seldom collects those.
        self._buffer, self._unparsed = memoryview(b""), bytearray()
        self._closed.set_result(None)
        self.end(str(exc or CLOSED))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._unparsed += self._buffer[:nbytes]
        if not self._accepted.done() and self._unparsed.startswith(_REFUSAL_IN_3_1_1):
            self._accepted.set_exception(NotVersion5())
            return
        if nbytes >= _TRICKLE_BYTES:
            self._flooded_until_s = self._loop.time() + _FLOODED_FOR_S
        parsed = 0
        with memoryview(self._unparsed) as data:
            while parsed < len(data):
                try:
                    with data[parsed:] as rest:
                        packet, size = mqtt5.read(rest)
                except IndexError:
                    break
                except ValueError as error:
                    self.end(f"it sent what is not MQTT 5: {error}")
                    self._transport.abort()
                    return
                parsed += size
                self._handle(packet)
        del self._unparsed[:parsed]
        self._is_busy = self._is_busy or len(self._unacknowledged) >= LARGE_WINDOW
        if self._is_busy and nbytes < _TRICKLE_BYTES and not self._unparsed:
            # Waking for each message of a large ward costs more than handling it.
            self._transport.pause_reading()
            self._loop.call_later(_READ_EVERY_S, self._resume)

    def _resume(self) -> None:
        if not self._transport.is_closing():
            self._transport.resume_reading()

    async def _log_in(self, login: Login) -> None:
        resident, will = login.resident, None
        if resident:
            payload = resident.will.encode()
            will = mqtt5.Will(resident.will_topic, payload=payload, qos=_QOS_1, retain=True)
        connect = mqtt5.ConnectPacket(
            login.client_id,
            username=login.username,
            password=login.password.encode() if login.password else None,
            clean_start=not resident,
            will=will,
            keep_alive=KEEPALIVE_S,
            session_expiry_interval=SESSION_S if resident else 0,
            # The default is not sent, and Mosquitto then applies its own of 20.
            receive_max=_IDS - 1,
            max_packet_size=resident.packet_bytes if resident else None,
        )
        self._write(connect.write())
        if refusal := await self.wait_for(self._accepted):
            raise BrokerError(refusal)

    def _logged_in(self, answer: mqtt5.ConnAckPacket) -> None:
        if answer.reason_code == mqtt5.ConnAckReasonCode.UNSUPPORTED_PROTOCOL_VERSION:
            self._accepted.set_exception(NotVersion5())
            return
        self._accepted.set_result(_refusal(answer.reason_code))
        self._window = answer.receive_max
        self._packet_bytes = answer.max_packet_size or _LARGEST_PACKET_BYTES
        self._keep_alive((answer.server_keep_alive or KEEPALIVE_S) / 2)

    def _keep_alive(self, every_s: float) -> None:
        if self._ping and _PING not in self._answers:
            self._write(mqtt5.PingReqPacket().write())
            self._expect(_PING)
        if not self._transport.is_closing():
            self._ping = self._loop.call_later(every_s, self._keep_alive, every_s)

    def _handle(self, packet: "mqtt5.Packet") -> None:
        if isinstance(packet, mqtt5.PublishPacket):
            packet_id, dup = packet.packet_id or 0, packet.duplicate
            self._heard(packet.topic, packet.payload, packet.retain, dup, packet_id)
            if packet_id:
                self._check_sequence(packet_id, dup)
        elif isinstance(packet, mqtt5.PubAckPacket):
            self._window += 1
            self.unheard += packet.reason_code == mqtt5.PubAckReasonCode.NO_MATCHING_SUBSCRIBERS
            self._answered(packet.packet_id, _refusal(packet.reason_code))
            self._send_queued()
        elif isinstance(packet, mqtt5.SubAckPacket | mqtt5.UnsubAckPacket):
            self._answered(
                packet.packet_id, next(filter(None, map(_refusal, packet.reason_codes)), None)
            )
        elif isinstance(packet, mqtt5.PingRespPacket):
            self._answered(_PING, None)
        elif isinstance(packet, mqtt5.ConnAckPacket) and not self._accepted.done():
            self._logged_in(packet)
        elif isinstance(packet, mqtt5.DisconnectPacket):
            self.end(_refusal(packet.reason_code) or CLOSED)

    def _check_sequence(self, packet_id: int, dup: bool) -> None:
        """In a flood, skipped ids mean discarded messages. Reconnect to have them sent again."""
        last, self._last_heard = self._last_heard, packet_id
        if dup:
            # Redelivered messages have gaps in their ids, so start counting after them.
            self._last_heard = 0
        elif last and packet_id != last % _IDS + 1 and self._ids_count_up:
            self._ids_count_up = False
            if self._loop.time() < self._flooded_until_s:
                self._loop.call_later(1, self.end, "it has discarded messages")

    def _send_queued(self) -> None:
        """The broker's Receive Maximum limits how many are unacknowledged."""
        packets = []
        while self._queued and self._window:
            packet_id, self._answers[packet_id], packet = self._queued.popleft()
            self._window -= 1
            packets.append(packet)
        self._write(b"".join(packets))

    def _acknowledge(self, packet_ids: Sequence[int]) -> None:
        self._write(b"".join([mqtt5.PubAckPacket(packet_id).write() for packet_id in packet_ids]))

    def _next_id(self) -> int:
        self._last_id = self._last_id % _IDS + 1
        return self._last_id

    def _write(self, data: bytes) -> None:
        if data and not self._transport.is_closing():
            self._transport.write(data)


def _refusal(code: IntEnum) -> str | None:
    return code.name.replace("_", " ").capitalize() if code.value >= 0x80 else None
