"""MQTT 3.1.1 through paho, for the embedded broker and others that know nothing newer.

The event loop drives paho. Its own thread uses select(), which fails once the process has over
1,024 open files.
"""

import asyncio
import socket
import ssl
from collections.abc import Sequence
from typing import Any, Final, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from hypnod.daemon.mqtt.session import (
    CLOSED,
    KEEPALIVE_S,
    Answer,
    BrokerError,
    Login,
    Session,
    is_readable,
)

_ACCEPTED: Final = 0


class Version3(Session):
    has_small_window = True

    def __init__(self, login: Login) -> None:
        super().__init__(login)
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            login.client_id,
            clean_session=not login.resident,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        if login.resident:
            client.will_set(login.resident.will_topic, login.resident.will, 1, retain=True)
        if login.username:
            client.username_pw_set(login.username, login.password)
        if login.tls_context:
            client.tls_set_context(login.tls_context)

    @classmethod
    async def open(cls, login: Login) -> Self:
        self = cls(login)
        accepted = self._expect(_ACCEPTED)
        try:
            await asyncio.to_thread(self._client.connect, login.hostname, login.port, KEEPALIVE_S)
        except OSError as error:
            raise BrokerError(str(error)) from None
        try:
            self._attach()
            if refusal := await self.wait_for(accepted):
                raise BrokerError(refusal)
        except BaseException:
            await self.close()
            raise
        return self

    def send(
        self, topic: str, payload: str | bytes, *, retain: bool, expiry_s: int | None = None
    ) -> Answer:
        return self._expect(self._client.publish(topic, payload, 1, retain).mid)

    def send_once(self, topic: str, payload: str) -> str | None:
        self._client.publish(topic, payload)
        return None

    def renew(self, topic: str, payload: str, expiry_s: int) -> None:
        """Before MQTT 5 nothing expires."""

    def subscribe(self, topic_filter: str) -> Answer:
        return self._expect(self._client.subscribe(topic_filter, 1)[1] or 0)

    def unsubscribe(self, filters: Sequence[str]) -> Answer:
        return self._expect(self._client.unsubscribe(list(filters))[1] or 0)

    def has_unread(self) -> bool:
        return self._client.socket() is not None and is_readable(self._socket)

    async def close(self) -> None:
        if self._client.socket():
            self._client.disconnect()
            self._client.loop_write()
        # paho has closed the socket, unless the broker was too slow to read the DISCONNECT.
        if self._client.socket():
            self._detach()
            self._socket.close()

    def _attach(self) -> None:
        client, loop = self._client, self._loop
        if not isinstance(tcp := client.socket(), socket.socket):
            raise BrokerError(CLOSED)
        self._socket = tcp
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect = lambda *given: self._on_answer(_ACCEPTED, [given[3]])
        client.on_publish = lambda *given: self._on_answer(given[2], [])
        client.on_subscribe = client.on_unsubscribe = lambda *given: self._on_answer(*given[2:4])
        client.on_message = self._on_message
        client.on_socket_register_write = lambda *_: loop.add_writer(tcp, client.loop_write)
        client.on_socket_unregister_write = self._stop_writing
        client.on_socket_close = lambda *_: self._detach()
        loop.add_reader(tcp, self._read)
        self._timer = loop.call_soon(self._keep_alive)

    def _stop_writing(self, *_: object) -> None:
        self._loop.remove_writer(self._socket)

    def _detach(self) -> None:
        self._loop.remove_reader(self._socket)
        self._stop_writing()
        self._client.on_socket_register_write = self._client.on_socket_unregister_write = None
        self._timer.cancel()
        self.end(CLOSED)

    def _read(self) -> None:
        client, tcp = self._client, self._socket
        client.loop_read()
        # What TLS has decrypted already does not make the socket readable again.
        while client.socket() and isinstance(tcp, ssl.SSLSocket) and tcp.pending():
            client.loop_read()

    def _keep_alive(self) -> None:
        self._timer = self._loop.call_later(1, self._keep_alive)
        self._client.loop_misc()

    def _on_answer(self, packet_id: int, codes: Sequence[ReasonCode]) -> None:
        self._answered(packet_id, next((str(code) for code in codes if code.is_failure), None))

    def _on_message(self, _client: Client, _userdata: Any, message: MQTTMessage) -> None:
        packet_id = message.mid if message.qos else 0
        self._heard(message.topic, bytes(message.payload), message.retain, message.dup, packet_id)

    def _acknowledge(self, packet_ids: Sequence[int]) -> None:
        if not self._ended.done():
            for packet_id in packet_ids:
                self._client.ack(packet_id, 1)
