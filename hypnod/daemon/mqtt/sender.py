"""A recording on a bed's signal topics, sent as a device would.

It uses paho itself, because aiomqtt drops the reason code by which a broker refuses a message.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Final

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.mqtt.connection import client_options
from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording
from hypnod.messages import Topics
from hypnod.sources.mqtt import topic_level
from hypnod.sources.payloads import encode
from hypnod.sources.playing import as_strap, paced, step_for, steps_of

CONNECT_S: Final = 5
ANSWER_S: Final = 60


class _NotConnected(HypnodError):
    """The broker took the connection but not the protocol, or did not answer."""


async def send_recording(
    recording: Recording,
    use: Collection[str],
    mqtt: MqttSettings,
    bed: str,
    *,
    speed: float,
    binary: bool,
) -> tuple[int, int]:
    """The number of messages, and of those that the broker says had no subscriber.

    Above real time they are a backlog that ends now.
    """
    topics, sent, unheard = Topics(mqtt.prefix), 0, 0
    async with AsyncExitStack() as stack:
        newest = MQTTProtocolVersion.MQTTv311 if mqtt.embedded else MQTTProtocolVersion.MQTTv5
        try:
            publish = await stack.enter_async_context(_publisher(mqtt, newest))
        except _NotConnected:
            publish = await stack.enter_async_context(
                _publisher(mqtt, MQTTProtocolVersion.MQTTv311)
            )
        origin_s = time.time() - recording.duration_s * max(0, 1 - 1 / speed)
        async for delivery in paced(as_strap(steps_of(recording, step_for(speed))), speed):
            for block in delivery.blocks:
                if block.sensor.kind in use and len(block.samples):
                    topic = topics.signal(bed, topic_level(block.sensor.name))
                    reason = await publish(topic, encode(block, origin_s, binary=binary))
                    sent += 1
                    unheard += reason == "No matching subscribers"
    return sent, unheard


@asynccontextmanager
async def _publisher(
    mqtt: MqttSettings, protocol: MQTTProtocolVersion
) -> AsyncIterator[Callable[[str, bytes], Awaitable[ReasonCode]]]:
    """Publishes one message at a time, so each answer from the broker belongs to the last."""
    options, broker = client_options(mqtt), f"the MQTT broker at {mqtt.host}:{mqtt.port}"
    answers: asyncio.Queue[ReasonCode | None] = asyncio.Queue()
    later: Callable[..., Any] = asyncio.get_running_loop().call_soon_threadsafe
    client = Client(CallbackAPIVersion.VERSION2, protocol=protocol, reconnect_on_failure=False)
    client.on_connect = client.on_publish = lambda *given: later(answers.put_nowait, given[3])
    client.on_disconnect = lambda *_: later(answers.put_nowait, None)
    client.username_pw_set(options["username"], options["password"])
    if options["tls_context"]:
        client.tls_set_context(options["tls_context"])

    async def answer(within_s: float) -> ReasonCode | None:
        try:
            return await asyncio.wait_for(answers.get(), within_s)
        except TimeoutError:
            return None

    async def publish(topic: str, payload: bytes) -> ReasonCode:
        client.publish(topic, payload, qos=1)
        if (reason := await answer(ANSWER_S)) is None:
            raise HypnodError(f"lost {broker} before the recording ended")
        if reason.is_failure:
            raise HypnodError(
                f"{broker} refuses messages on {topic} from {mqtt.username or 'anonymous users'}:"
                f" {reason}. Log in with the account of the bed's device"
            )
        return reason

    try:
        client.connect(options["hostname"], options["port"])
    except OSError as error:
        raise HypnodError(f"{broker}: {error}") from None
    client.loop_start()
    try:
        # A 3.1.1 broker refuses an MQTT 5 CONNECT, disconnects, or never answers.
        if (reason := await answer(CONNECT_S)) in (None, "Unsupported protocol version"):
            raise _NotConnected(f"{broker} does not answer")
        if reason and reason.is_failure:
            raise HypnodError(f"{broker}: {reason}")
        yield publish
    finally:
        client.disconnect()
        client.loop_stop()
