"""A broker inside the daemon, for the demo and for a single machine."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Final

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.plugins.base import BaseAuthPlugin

from hypnod.config.mqtt import MqttSettings
from hypnod.errors import HypnodError

_LINGER_S: Final = 3


class Account(BaseAuthPlugin):  # type: ignore[misc]
    """Admits the configured account, or everyone if there is none."""

    @dataclass
    class Config:
        username: str | None = None
        password: str | None = None

    async def authenticate(self, *, session: Any) -> bool:
        account = self.context.config
        if account.password is None:
            # Otherwise the broker would queue without bound for a client that never returns.
            session.is_anonymous = True
            return True
        matches = hmac.compare_digest((session.password or "").encode(), account.password.encode())
        return bool(matches and session.username == account.username)


class _Broker(Broker):  # type: ignore[misc]
    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Any
    ) -> None:
        """amqtt would greet each client with what is retained for every other client's filters."""
        if any(subscriber is session for subscriber, _ in self.subscriptions[subscription[0]]):
            await super()._publish_retained_messages_for_subscription(subscription, session)

    async def hand_over(self) -> None:
        """amqtt acknowledges a message before it passes it on, and forgets it when it stops."""
        while True:
            await asyncio.sleep(0.3)
            sessions = (session for session, _ in self.sessions.values())
            if not any(s.inflight_out and s.transitions.is_connected() for s in sessions):
                return


@asynccontextmanager
async def embedded_broker(mqtt: MqttSettings) -> AsyncIterator[None]:
    account = {"username": mqtt.username, "password": mqtt.password()}
    broker = _Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{mqtt.host}:{mqtt.port}"}},
            "plugins": {f"{__name__}.{Account.__name__}": account},
        }
    )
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
        for step in (broker.hand_over, broker.shutdown):
            with suppress(TimeoutError):
                await asyncio.wait_for(step(), _LINGER_S)
