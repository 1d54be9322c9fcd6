"""The daemon's connection and outbox against real brokers, without the rest of it."""

import asyncio
import os
import resource
import signal
import tracemalloc
from contextlib import ExitStack
from functools import partialmethod

import mqtt5
import pytest

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.metrics import Metrics
from hypnod.daemon.mqtt import outbox as outbox_module
from hypnod.daemon.mqtt import publisher, session, version5
from hypnod.daemon.mqtt.outbox import Outbox
from hypnod.daemon.mqtt.version3 import Version3
from hypnod.daemon.mqtt.versions import open_session
from hypnod.daemon.worker import Worker
from hypnod.store.changes import Change, Outgoing
from hypnod.store.shards import Shard
from tests.support.link import Disk, linked, until
from tests.support.processes import free_port, wait_until
from tests.support.subscriber import Subscriber

SIGNAL = "hypnod/bed-1/signal/C4-M1"


@pytest.mark.parametrize("version", [5, 3])
def test_only_what_was_not_stored_comes_again_on_the_next_connection(
    mosquitto, monkeypatch, version
):
    async def refuse(*_):
        raise version5.NotVersion5

    if version == 3:
        monkeypatch.setattr(version5.Version5, "open", refuse)

    async def main(device):
        first, second = Disk(), Disk()
        async with linked(mosquitto.port, first) as link:
            device.publish("bed-1/signal/C4-M1", bytes(3_000_000))
            await until(lambda: first.heard)
            await first.sync()
            device.publish("bed-1/signal/C4-M1", "not stored")
            await until(lambda: first.heard[1:])
            await link.sign_off()
        async with linked(mosquitto.port, second):
            await until(lambda: second.heard)
        return first.heard, second.heard

    with Subscriber(mosquitto.port) as device:
        assert asyncio.run(main(device)) == ([bytes(3_000_000), b"not stored"], [b"not stored"])


def test_an_answer_that_never_comes_ends_the_connection(mosquitto, monkeypatch, caplog):
    monkeypatch.setattr(session, "ANSWER_S", 0.2)

    async def main():
        async with linked(mosquitto.port) as link:
            first = link.connection
            mosquitto.process.send_signal(signal.SIGSTOP)
            try:
                first.send("hypnod/bed-1/stage", "{}", retain=False)
                await until(lambda: link.connection is None)
            finally:
                mosquitto.process.send_signal(signal.SIGCONT)
            await until(lambda: link.connection not in (None, first))

    asyncio.run(main())
    assert "it has not answered" in caplog.text


def test_a_closed_connection_holds_no_memory_while_it_waits_to_be_collected(mosquitto):
    async def main():
        closed = []
        for _ in range(5):
            closed.append(await open_session(MqttSettings(port=mosquitto.port)))
            await closed[-1].close()
        await asyncio.sleep(0)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert asyncio.run(main()) < 2e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stalled_s", [0.3, 0.5, 0.9])
def test_a_stalled_broker_is_not_taken_for_one_without_mqtt_5(mosquitto, monkeypatch, stalled_s):
    monkeypatch.setattr(session, "ANSWER_S", 0.2)

    def resume():
        # On a busy machine, even a running broker can take longer than the short limit.
        monkeypatch.setattr(session, "ANSWER_S", 60)
        mosquitto.process.send_signal(signal.SIGCONT)

    async def main():
        mosquitto.process.send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(stalled_s, resume)
        async with linked(mosquitto.port) as link:
            assert isinstance(link.connection, version5.Version5)

    asyncio.run(main())


def test_a_broker_that_ignores_mqtt_5_is_reached_by_3_1_1(monkeypatch):
    # Only the logins that are never answered get a short limit.
    impatient = partialmethod(session.Session.wait_for, within_s=0.2)
    monkeypatch.setattr(version5.Version5, "wait_for", impatient)
    serving = []

    async def serve(reader, writer):
        serving.append(asyncio.current_task())
        if b"MQTT\x04" in await reader.read(2**16):
            writer.write(b"\x20\x02\x00\x00")
        await reader.read()
        writer.close()

    async def main():
        port = free_port()
        async with await asyncio.start_server(serve, "127.0.0.1", port):
            connection = await open_session(MqttSettings(port=port))
            await connection.close()
            await asyncio.wait(serving)
        return connection

    assert isinstance(asyncio.run(main()), Version3)


def test_3_1_1_works_in_a_process_with_over_1024_open_files(mosquitto):
    async def main():
        connection = await open_session(MqttSettings(port=mosquitto.port, embedded=True))
        assert await connection.wait_for(connection.send("a", "b", retain=False)) is None
        await connection.close()

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    with ExitStack() as stack:
        for _ in range(1024):
            stack.callback(os.close, os.dup(2))
        asyncio.run(main())


def test_no_more_are_in_flight_than_the_brokers_receive_maximum():
    """Mosquitto tolerates an excess, so this broker is the test's own."""
    batches = []

    async def serve(reader, writer):
        data = b""
        while chunk := await reader.read(2**16):
            data, answers, published = data + chunk, [], []
            while data:
                packet, size = mqtt5.read(memoryview(data))
                data = data[size:]
                if isinstance(packet, mqtt5.ConnectPacket):
                    answers.append(mqtt5.ConnAckPacket(receive_max=10))
                elif isinstance(packet, mqtt5.SubscribePacket):
                    granted = [mqtt5.SubAckReasonCode.GRANTED_QOS_AT_LEAST_ONCE]
                    answers.append(mqtt5.SubAckPacket(packet.packet_id, granted))
                elif isinstance(packet, mqtt5.PublishPacket):
                    answers.append(mqtt5.PubAckPacket(packet.packet_id))
                    published.append(packet.payload)
            batches.append(published)
            writer.write(b"".join(answer.write() for answer in answers))
        writer.close()

    async def main():
        port = free_port()
        async with await asyncio.start_server(serve, "127.0.0.1", port), linked(port) as link:
            sent = [link.connection.send("a", str(n), retain=False) for n in range(72)]
            assert await asyncio.gather(*sent) == [None] * 72

    asyncio.run(main())
    assert max(map(len, batches)) == 10
    assert [int(payload) for batch in batches for payload in batch if payload.isdigit()] == [
        *range(72)
    ]


def test_a_live_status_is_renewed_and_lapses_without_its_daemon(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "RENEW_S", 0.05)
    monkeypatch.setattr(outbox_module, "LEASE_S", 1)

    async def main(subscriber):
        worker = Worker(tmp_path, Shard())
        async with (
            worker,
            linked(mosquitto.port, deliver=Outbox(worker, Metrics("test-0")).deliver),
        ):
            states = (("a", "lease"), ("b", "lease"), ("b", "state"))
            messages = [Outgoing(f"hypnod/{bed}/status", f'"{kind}"', kind) for bed, kind in states]
            await worker.call(worker.writer.commit, [Change("a", messages)])
            worker.news.set()
            await until(lambda: len(subscriber.on("a/status")) >= 3)

    def retained():
        # Mosquitto answers filters in their order.
        topics = ["hypnod/a/status", "hypnod/b/status", "hypnod/status"]
        with Subscriber(mosquitto.port, topics=topics) as newcomer:
            wait_until(lambda: newcomer.on("status"))
        return newcomer.on("+/status")

    with Subscriber(mosquitto.port) as subscriber:
        asyncio.run(main(subscriber))
    wait_until(lambda: retained() == ["state"])


def test_what_a_flooded_broker_discards_is_fetched_on_a_new_connection(mosquitto):
    def send(device, numbers):
        for number in numbers:
            device.publish("bed-1/signal/C4-M1", str(number))

    async def main(device):
        disk = Disk()
        async with linked(mosquitto.port, disk):
            # These calls block the loop, so nothing is read meanwhile.
            send(device, range(3))
            for _ in range(3000):
                device.client.publish("hypnod/bed-2/signal/C4-M1", b"x" * 10_000)
            send(device, range(3, 6))
            await until(lambda: len(disk.heard) > 1000)
            await asyncio.to_thread(send, device, [6])
            await until(lambda: {int(d) for d in disk.heard if d.isdigit()} == set(range(7)))

    with Subscriber(mosquitto.port) as device:
        asyncio.run(main(device))
