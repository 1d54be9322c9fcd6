"""Where incoming messages go, from the broker's connection or from the embedded broker."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Final, Protocol

from hypnod.daemon.mqtt.routes import Routes
from hypnod.messages import Topics

HOME_ASSISTANT_STATUS: Final = "homeassistant/status"

Receive = Callable[[str, bytes, bool, bool, int], None]
"""Takes the topic, the payload, the retain and duplicate flags, and the packet id."""


class Stored(Protocol):
    def __call__(self, *, urgent: bool = False) -> asyncio.Future[None]: ...


class Receiver:
    def __init__(self, receive: Receive, stored: Stored) -> None:
        self._receive = receive
        self.stored = stored
        """Done when what has been received may be acknowledged."""
        self.is_open = True
        """Whether messages are accepted. If not, they stay unacknowledged with their sender."""
        self.on_home_assistant_start: Callable[[], None] = lambda: None
        self.listen(Topics(), {}, to_any_bed=False)

    def listen(
        self, topics: Topics, beds: Mapping[str, Sequence[str]], *, to_any_bed: bool
    ) -> None:
        self._routes = Routes(topics, beds, to_any_bed=to_any_bed)
        self._prefix = f"{topics.prefix}/"
        self.filters = self._routes.filters

    def wants(self, topic: str) -> bool:
        return bool(self._routes.names_of(topic))

    def take(self, topic: str, payload: bytes, retain: bool, dup: bool, packet_id: int) -> None:
        if topic == HOME_ASSISTANT_STATUS:
            if payload == b"online":
                self.on_home_assistant_start()
        elif self._routes.renames and (names := self._routes.names_of(topic)):
            for name in names:
                self._receive(name, payload, retain, dup, packet_id)
        # The broker may still have a subscription for a device that was removed during a stop.
        elif topic.startswith(self._prefix):
            self._receive(topic, payload, retain, dup, packet_id)
