"""What every source provides."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Final

from hypnod.config.sources import Limits
from hypnod.errors import HypnodError
from hypnod.sensors.intake import Delivery
from hypnod.sensors.labels import Role

Deliveries = AsyncGenerator[Delivery, None]

_FIRST_RETRY_S: Final = 1.0
_LAST_RETRY_S: Final = 10.0


@dataclass(frozen=True, slots=True)
class Wiring:
    """What a bed's settings say about the channels of all its sources."""

    sensors: Mapping[str, Role] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    shared: bool = False
    """Whether the bed has other sources, for which a name may be meant."""
    record: bool = False
    """Whether channels of no kind are delivered too, as `OTHER`, to be recorded."""


class Source(ABC):
    played = False
    """Whether the source can be paused, as a file can and a device cannot."""
    trouble: str | None = None
    """Why nothing is coming. It is shown and logged, so it names no file."""
    errors = 0

    @abstractmethod
    def deliveries(self, from_s: float = 0) -> Deliveries:
        """The signals as they come. One that is `played` begins `from_s` into itself."""

    @abstractmethod
    def identity(self) -> str:
        """Identifies the source over a restart. A night resumes only if this is unchanged."""

    @abstractmethod
    def check(self) -> list[str]:
        """Raise if the source can never work, and return what its user should know."""


class Reconnecting(Source):
    """A source that may be absent at any time, and is then tried again."""

    @abstractmethod
    def connection(self) -> Deliveries:
        """The signals until the connection fails, with a `HypnodError`."""

    async def deliveries(self, from_s: float = 0) -> Deliveries:
        retry_s = _FIRST_RETRY_S
        while True:
            try:
                async with aclosing(self.connection()) as deliveries:
                    async for delivery in deliveries:
                        self.trouble, retry_s = None, _FIRST_RETRY_S
                        yield delivery
            except HypnodError as error:
                self.trouble = str(error)
                self.errors += 1
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, _LAST_RETRY_S)
