"""What the broker has sent and the daemon has yet to handle.

Mosquitto discards packets of any kind, at any QoS, once 1,000 wait for a client's socket. A backlog
arrives faster than it can be decoded, so the socket is emptied into memory first. Reading and
acknowledging in bulk also spares paho's five system calls a message, after each of which the event
loop would have to win the interpreter back from the staging thread.
"""

import asyncio
import logging
import struct
import time
from collections import deque
from collections.abc import Callable
from io import BytesIO
from typing import Final

from paho.mqtt.client import Client
from paho.mqtt.enums import MessageType, MQTTErrorCode

from hypnod.daemon.logs import warn_rarely

MAX_BYTES: Final = 128 * 2**20
"""An hour of three sensors at 250 Hz is at most 55 MB of JSON."""
_READ_BYTES: Final = 2**20
_TLS_RECORD_BYTES: Final = 2**14
_TURN_S: Final = 0.005
_PUBACK: Final = struct.Struct("!BBH")

log = logging.getLogger(__name__)


class Inbox:
    """Stands between a paho client and its socket. `fail` gets whatever paho raises."""

    def __init__(self, client: Client, fail: Callable[[Exception], None]) -> None:
        self._client, self._fail = client, fail
        self._receive, self._handle_packet = client._sock_recv, client.loop_read
        client._sock_recv, client.loop_read = self._take, self._fill  # type: ignore[method-assign]
        client.manual_ack_set(True)
        self._chunks: deque[BytesIO] = deque()
        self._ended = False
        self._acknowledgements = bytearray()
        self._turn: asyncio.Handle | None = None
        self.size_bytes = 0

    def acknowledge(self, mid: int) -> None:
        self._acknowledgements += _PUBACK.pack(MessageType.PUBACK, 2, mid)

    def _fill(self, max_packets: int = 1) -> MQTTErrorCode:
        while self.size_bytes < MAX_BYTES and not self._ended:
            try:
                chunk = self._receive(_READ_BYTES)
            except BlockingIOError:
                break
            except OSError:
                chunk = b""
            self._ended = not chunk
            self._chunks.append(BytesIO(chunk))
            self.size_bytes += len(chunk)
            if self.size_bytes >= MAX_BYTES:
                text = "overloaded: %d MiB of messages are unread, and the broker may drop more"
                warn_rarely(log, "inbox", text, MAX_BYTES // 2**20, level=logging.ERROR)
            if len(chunk) < _TLS_RECORD_BYTES:
                break
        self._turn = self._turn or asyncio.get_running_loop().call_soon(self._handle)
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _take(self, bufsize: int) -> bytes:
        """As a socket's `recv`: nothing means that the connection has ended."""
        while self._chunks:
            if data := self._chunks[0].read(bufsize):
                self.size_bytes -= len(data)
                return data
            self._chunks.popleft()
        if self._ended:
            return b""
        raise BlockingIOError

    def _handle(self) -> None:
        self._turn, until_s = None, time.monotonic() + _TURN_S
        try:
            while (self.size_bytes or self._ended) and self._client.socket():
                if time.monotonic() > until_s:
                    self._turn = asyncio.get_running_loop().call_soon(self._handle)
                    break
                self._handle_packet()
            packets, self._acknowledgements = self._acknowledgements, bytearray()
            if packets:
                self._client._packet_queue(MessageType.PUBACK, packets, 0, 1)
        except Exception as error:
            self._fail(error)
        if not self._client.socket():
            self._chunks.clear()
            self.size_bytes = 0
