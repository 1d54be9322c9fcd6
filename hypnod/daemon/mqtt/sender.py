"""A recording on a bed's signal topics, sent as a device would."""

import time
from collections.abc import Collection
from typing import Final

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.mqtt.session import BrokerError, NoAnswer
from hypnod.daemon.mqtt.versions import open_session
from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording
from hypnod.messages import Topics
from hypnod.sources.mqtt import topic_level
from hypnod.sources.payloads import encode
from hypnod.sources.playing import as_strap, paced, step_for, steps_of

ANSWER_S: Final = 60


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
    broker = f"the MQTT broker at {mqtt.host}:{mqtt.port}"
    try:
        session = await open_session(mqtt)
    except BrokerError as error:
        raise HypnodError(f"{broker}: {error}") from None

    async def publish(topic: str, payload: bytes) -> None:
        try:
            refusal = await session.wait_for(session.send(topic, payload, retain=False), ANSWER_S)
        except NoAnswer as error:
            raise HypnodError(f"lost {broker} at a message on {topic}: {error}") from None
        if refusal:
            raise HypnodError(
                f"{broker} refuses messages on {topic} from {mqtt.username or 'anonymous users'}:"
                f" {refusal}. Log in with the account of the bed's device"
            )

    topics, sent = Topics(mqtt.prefix), 0
    origin_s = time.time() - recording.duration_s * max(0, 1 - 1 / speed)
    try:
        async for delivery in paced(as_strap(steps_of(recording, step_for(speed))), speed):
            for block in delivery.blocks:
                if block.sensor.kind in use and len(block.samples):
                    topic = topics.signal(bed, topic_level(block.sensor.name))
                    await publish(topic, encode(block, origin_s, binary=binary))
                    sent += 1
    finally:
        await session.close()
    return sent, session.unheard
