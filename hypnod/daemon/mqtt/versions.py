"""Opens a connection in the newest version of MQTT that the broker speaks.

In 3.1.1 a refusal can pass for a delivery, so it is used only where there is evidence that the
broker lacks MQTT 5. Silence alone is no such evidence: the broker may be stalled.
"""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import replace

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.mqtt.connection import client_options
from hypnod.daemon.mqtt.session import Login, NoAnswer, Resident, Session
from hypnod.daemon.mqtt.version3 import Version3
from hypnod.daemon.mqtt.version5 import NotVersion5, Version5


async def open_session(
    mqtt: MqttSettings, client_id: str | None = None, resident: Resident | None = None
) -> Session:
    options = await asyncio.to_thread(client_options, mqtt)
    login = Login(client_id or _new_client_id(), resident=resident, **options)
    if not mqtt.embedded:
        with suppress(NotVersion5):
            return await _open_version5(login)
    return await Version3.open(login)


async def _open_version5(login: Login) -> Session:
    with suppress(NoAnswer):
        return await Version5.open(login)
    # Some old brokers ignore an MQTT 5 login. Such a one answers 3.1.1, and then ignores 5 again.
    probe = await Version3.open(replace(login, client_id=_new_client_id(), resident=None))
    await probe.close()
    try:
        return await Version5.open(login)
    except NoAnswer:
        raise NotVersion5 from None


def _new_client_id() -> str:
    return f"hypnod-{secrets.token_hex(8)}"
