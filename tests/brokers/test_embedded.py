"""The broker inside the daemon."""

import asyncio

import aiomqtt
import pytest

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.mqtt import embedded
from hypnod.daemon.mqtt.account import Account
from hypnod.daemon.mqtt.embedded import embedded_broker
from hypnod.daemon.mqtt.receiver import Receiver
from tests.support.link import Disk, linked, until
from tests.support.processes import free_port

SIGNAL = "hypnod/bed-1/signal/C4-M1"


@pytest.mark.parametrize("qos", [1, 2])
def test_the_embedded_broker_acknowledges_a_signal_once_it_is_stored(qos):
    port = free_port()

    async def main():
        disk = Disk()
        async with (
            embedded_broker(Account(MqttSettings(port=port)), 1000, disk.receiver),
            aiomqtt.Client("127.0.0.1", port) as device,
            aiomqtt.Client("127.0.0.1", port) as other,
        ):
            await other.subscribe(SIGNAL)
            sending = asyncio.create_task(device.publish(SIGNAL, "samples", qos=qos))
            await until(lambda: disk.heard)
            await other.publish("elsewhere", "a round trip", qos=1)
            assert not sending.done()
            await disk.sync()
            await sending
            assert [(await anext(other.messages)).payload] == disk.heard == [b"samples"]

    asyncio.run(main())


def test_the_embedded_broker_drops_the_sender_of_a_huge_packet_and_serves_the_rest():
    port = free_port()

    async def main():
        # The link is not told that this broker knows only MQTT 3.
        disk = Disk()
        async with (
            embedded_broker(Account(MqttSettings(port=port)), 1000, Receiver(print, disk.stored)),
            linked(port, disk),
        ):
            async with aiomqtt.Client("127.0.0.1", port) as device:
                await device.publish(SIGNAL, bytes(1001))
                with pytest.raises(aiomqtt.MqttError):
                    await anext(device.messages)
            async with aiomqtt.Client("127.0.0.1", port) as device:
                await device.publish(SIGNAL, bytes(900), qos=1)
                await until(lambda: disk.heard)
                await disk.sync()
        return disk.heard

    assert asyncio.run(main()) == [bytes(900)]


def served(port, disk=None, **mqtt):
    account = Account(MqttSettings(port=port, **mqtt))
    return embedded_broker(account, 1000, (disk or Disk()).receiver)


def test_acknowledgements_come_in_the_order_of_the_messages():
    port = free_port()

    async def main():
        disk, order = Disk(), []
        async with served(port, disk), aiomqtt.Client("127.0.0.1", port) as device:

            async def publish(topic):
                await device.publish(topic, "x", qos=1)
                order.append(topic)

            sending = asyncio.gather(publish(SIGNAL), publish("battery"))
            await until(lambda: disk.heard)
            await asyncio.sleep(0.1)
            await disk.sync()
            await sending
        return order

    assert asyncio.run(main()) == [SIGNAL, "battery"]


@pytest.mark.parametrize(("limit", "size"), [("QUEUED_MESSAGES", 3), ("QUEUED_BYTES", 3)])
def test_the_newest_messages_wait_for_a_client_without_an_account(monkeypatch, limit, size):
    monkeypatch.setattr(embedded, limit, size)
    port = free_port()

    def away():
        return aiomqtt.Client("127.0.0.1", port, identifier="away", clean_session=False)

    async def main():
        async with served(port), aiomqtt.Client("127.0.0.1", port) as daemon:
            async with away() as client:
                await client.subscribe("stage", qos=1)
            # amqtt looks for sessions to end once a second.
            await asyncio.sleep(1.1)
            # amqtt acknowledges a message before it passes it on, so the sender listens too.
            await daemon.subscribe("stage")
            for epoch in range(5):
                await daemon.publish("stage", epoch, qos=1)
                await anext(daemon.messages)
            async with away() as client, asyncio.timeout(30):
                return [await anext(client.messages) for _ in range(3)]

    assert [(m.payload, m.retain) for m in asyncio.run(main())] == [
        (epoch, False) for epoch in (b"2", b"3", b"4")
    ]


def test_a_wrong_password_leaves_the_session_of_its_client_id_alone(tmp_path):
    port = free_port()
    (tmp_path / "password").write_text("right")

    def client(password):
        return aiomqtt.Client("127.0.0.1", port, identifier="a", username="u", password=password)

    async def main():
        account = {"username": "u", "password_file": tmp_path / "password"}
        async with served(port, **account), client("right") as owner:
            await owner.subscribe("stage", qos=1)
            with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
                async with client("wrong"):
                    pass
            await owner.publish("stage", "x", qos=1)
            return (await asyncio.wait_for(anext(owner.messages), 30)).payload

    assert asyncio.run(main()) == b"x"


def test_a_client_of_mqtt_5_is_told_so_and_the_log_names_the_cause(caplog, monkeypatch):
    monkeypatch.setattr("hypnod.daemon.logs.QUIET_S", 0)
    port = free_port()

    async def main():
        async with served(port):
            with pytest.raises(aiomqtt.MqttError, match="Unsupported protocol version"):
                async with aiomqtt.Client("127.0.0.1", port, protocol=aiomqtt.ProtocolVersion.V5):
                    pass

    asyncio.run(main())
    assert "speaks only 3.1.1" in caplog.text
