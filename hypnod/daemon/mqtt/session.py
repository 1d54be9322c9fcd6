"""One connection to a broker, in either version of MQTT."""

import asyncio
import select
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from hypnod.daemon.mqtt.receiver import Receiver
from hypnod.errors import HypnodError

KEEPALIVE_S: Final = 30
ANSWER_S: Final = 5
ONCE_S: Final = 5
"""How long a broker may keep a provisional result for a subscriber."""
CLOSED: Final = "it closed the connection"
LARGE_WINDOW: Final = 200
"""A broker that sends this many messages unacknowledged is taken to have a large window."""

Answer = asyncio.Future[str | None]
"""The broker's reason for a refusal, or None. A lost connection resolves nothing."""
TOO_LARGE: Final = "it is over the broker's maximum packet size"


class BrokerError(HypnodError):
    pass


class NoAnswer(BrokerError):
    """The broker took the connection, and then closed it or said nothing."""


@dataclass(frozen=True, slots=True)
class Resident:
    """What only the daemon's own connection has: a last will, and a lasting session."""

    will_topic: str
    will: str
    packet_bytes: int
    receiver: Receiver


@dataclass(frozen=True, slots=True)
class Login:
    client_id: str
    hostname: str
    port: int
    username: str | None
    password: str | None
    tls_context: ssl.SSLContext | None
    resident: Resident | None = None


class Session(ABC):
    has_small_window = False
    """Whether the broker sends only a few messages ahead of our acknowledgements."""

    unheard = 0
    """How many of our messages the broker says that nobody had subscribed to."""

    def __init__(self, login: Login) -> None:
        self._receiver = login.resident.receiver if login.resident else None
        self._loop = asyncio.get_running_loop()
        self._answers: dict[int, Answer] = {}
        self._ended: asyncio.Future[str] = self._loop.create_future()
        self._commit: asyncio.Future[None] | None = None
        self._unacknowledged: list[int] = []

    @abstractmethod
    def send(
        self, topic: str, payload: str | bytes, *, retain: bool, expiry_s: int | None = None
    ) -> Answer:
        """Publish at QoS 1, in the order of the calls."""

    @abstractmethod
    def send_once(self, topic: str, payload: str) -> str | None:
        """Publish at QoS 0, to current subscribers only. Returns the reason if it cannot."""

    @abstractmethod
    def renew(self, topic: str, payload: str, expiry_s: int) -> None:
        """Retain a message anew, at QoS 0."""

    @abstractmethod
    def subscribe(self, topic_filter: str) -> Answer: ...

    @abstractmethod
    def unsubscribe(self, filters: Sequence[str]) -> Answer: ...

    @abstractmethod
    def has_unread(self) -> bool: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def _acknowledge(self, packet_ids: Sequence[int]) -> None: ...

    def end(self, why: str) -> None:
        if not self._ended.done():
            self._ended.set_result(why)

    async def wait_for(self, answer: Answer, within_s: float | None = None) -> str | None:
        """Raises `NoAnswer` if the connection ends first, or the time runs out."""
        within_s = within_s or ANSWER_S
        either: list[asyncio.Future[Any]] = [answer, self._ended]
        await asyncio.wait(either, timeout=within_s, return_when=asyncio.FIRST_COMPLETED)
        if answer.done():
            return answer.result()
        if self._ended.done():
            raise NoAnswer(self._ended.result())
        raise NoAnswer(f"it has not answered for {within_s:g} s")

    async def watch(self) -> None:
        """Raises when the connection ends, or an answer that is due never comes.

        A flooded Mosquitto discards its answers too, and MQTT repeats only on a new connection.
        """
        unanswered: set[Answer] = set()
        while not self._ended.done():
            before, unanswered = unanswered, set(self._answers.values())
            if before & unanswered and not self.has_unread():
                raise BrokerError(f"it has not answered for {ANSWER_S:g} s")
            await asyncio.wait([self._ended], timeout=ANSWER_S)
        raise BrokerError(self._ended.result())

    def _expect(self, packet_id: int) -> Answer:
        answer = self._answers[packet_id] = self._loop.create_future()
        return answer

    def _answered(self, packet_id: int, refusal: str | None) -> None:
        answer = self._answers.pop(packet_id, None)
        if answer and not answer.done():
            answer.set_result(refusal)

    def _heard(self, topic: str, payload: bytes, retain: bool, dup: bool, packet_id: int) -> None:
        """At QoS 0 the packet id is 0."""
        receiver = self._receiver
        if not (receiver and receiver.is_open):
            return
        receiver.take(topic, payload, retain, dup, packet_id)
        if packet_id:
            commit = receiver.stored(urgent=self.has_small_window)
            if commit is not self._commit:
                packet_ids: list[int] = []
                self._commit, self._unacknowledged = commit, packet_ids
                commit.add_done_callback(lambda _: self._acknowledge(packet_ids))
            self._unacknowledged.append(packet_id)


def is_readable(tcp: socket.socket) -> bool:
    poll = select.poll()
    poll.register(tcp, select.POLLIN)
    return bool(poll.poll(0))
