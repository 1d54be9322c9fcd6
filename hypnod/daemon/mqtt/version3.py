"""MQTT 3.1.1, for the embedded broker and others that know nothing newer, on paho's thread."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from hypnod.daemon.mqtt.session import (
    ANSWER_S,
    KEEPALIVE_S,
    Answer,
    BrokerError,
    Login,
    Receiver,
    Session,
)

_ACCEPTED = 0


class Version3(Session):
    has_small_window = True

    def __init__(self, login: Login, receiver: Receiver) -> None:
        super().__init__(receiver)
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            login.client_id,
            clean_session=False,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.will_set(login.will_topic, login.will, 1, retain=True)
        if login.username:
            client.username_pw_set(login.username, login.password)
        if login.tls_context:
            client.tls_set_context(login.tls_context)
        client.on_connect = self._on_loop(lambda _, code, __: self._on_answer(_ACCEPTED, [code]))
        client.on_disconnect = self._on_loop(lambda *_: self.end("disconnected"))
        client.on_publish = self._on_loop(lambda packet_id, *_: self._on_answer(packet_id, []))
        client.on_subscribe = client.on_unsubscribe = self._on_loop(self._on_answer)
        client.on_message = self._on_loop(self._on_message)

    @classmethod
    async def open(cls, login: Login, receiver: Receiver) -> Self:
        self = cls(login, receiver)
        client, accepted = self._client, self._expect(_ACCEPTED)
        try:
            await asyncio.to_thread(client.connect, login.hostname, login.port, KEEPALIVE_S)
            if isinstance(tcp := client.socket(), socket.socket):
                tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.loop_start()
            either: list[asyncio.Future[Any]] = [accepted, self._ended]
            await asyncio.wait(either, timeout=ANSWER_S, return_when=asyncio.FIRST_COMPLETED)
            if refusal := accepted.result() if accepted.done() else "no answer":
                raise BrokerError(refusal)
        except BaseException as error:
            await self.close()
            if isinstance(error, OSError):
                raise BrokerError(str(error)) from None
            raise
        return self

    def send(
        self, topic: str, payload: str, *, retain: bool, expiry_s: int | None = None
    ) -> Answer:
        return self._expect(self._client.publish(topic, payload, 1, retain).mid)

    def send_once(self, topic: str, payload: str) -> None:
        self._client.publish(topic, payload)

    def renew(self, topic: str, payload: str, expiry_s: int) -> None:
        """Before MQTT 5 nothing expires."""

    def subscribe(self, filters: Sequence[str]) -> Answer:
        return self._expect(self._client.subscribe([(topic, 1) for topic in filters])[1] or 0)

    def unsubscribe(self, filters: Sequence[str]) -> Answer:
        return self._expect(self._client.unsubscribe(list(filters))[1] or 0)

    def has_unread(self) -> bool:
        return False

    async def close(self) -> None:
        client = self._client
        client.disconnect()
        await asyncio.to_thread(client.loop_stop)
        # paho closes its wake-up sockets only when it is collected, which a cycle would put off.
        client.on_connect = client.on_disconnect = client.on_publish = client.on_message = None
        client.on_subscribe = client.on_unsubscribe = None

    def _on_loop(self, function: Callable[..., None]) -> Callable[..., None]:
        def callback(_client: Client, _userdata: object, *arguments: object) -> None:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(function, *arguments)

        return callback

    def _on_answer(self, packet_id: int, codes: Sequence[ReasonCode], *_: object) -> None:
        self._answered(packet_id, next((str(code) for code in codes if code.is_failure), None))

    def _on_message(self, message: MQTTMessage) -> None:
        packet_id = message.mid if message.qos else 0
        self._heard(message.topic, bytes(message.payload), message.retain, message.dup, packet_id)

    def _acknowledge(self, packet_ids: Sequence[int]) -> None:
        for packet_id in packet_ids:
            self._client.ack(packet_id, 1)
