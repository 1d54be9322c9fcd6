"""Brokers that refuse some of what the daemon publishes. Everything else must still arrive."""

import asyncio
import json
import signal

import pytest

from hypnod.config.mqtt import MqttSettings
from hypnod.daemon.mqtt import refusals
from hypnod.daemon.mqtt.link import Link
from hypnod.daemon.mqtt.publisher import Message, Outcome
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device
from tests.support.link import Disk, linked, until
from tests.support.other_brokers import Nats
from tests.support.processes import wait_until
from tests.support.subscriber import Subscriber


@pytest.fixture(autouse=True)
def every_warning(monkeypatch):
    monkeypatch.setattr("hypnod.daemon.logs.QUIET_S", 0)


@pytest.fixture
def no_second_trial(monkeypatch):
    """A refused topic is tried again after a few seconds, which would add to the counts."""
    monkeypatch.setattr(refusals, "FIRST_PAUSE_S", refusals.LONGEST_PAUSE_S)


class Queue:
    """An outbox in memory: it offers its messages in order until each has an outcome."""

    def __init__(self):
        self.waiting, self.outcomes, self.connections, self.refusals = [], [], 0, 0

    async def deliver(self, publisher):
        self.connections += 1
        publisher.on_refusal = lambda: setattr(self, "refusals", self.refusals + 1)
        while True:
            for message, awaited in [(each, publisher.send(each)) for each in self.waiting]:
                if (outcome := await awaited) is not Outcome.DEFERRED:
                    self.waiting.remove(message)
                    self.outcomes.append(outcome)
            await asyncio.sleep(0.02)

    async def send(self, *messages):
        self.waiting += messages
        await until(lambda: not self.waiting)


def stage(bed, epoch, padding=0):
    payload = json.dumps({"epoch": epoch, "padding": "x" * padding})
    return Message(f"hypnod/{bed}/stage", payload, retain=True, can_wait=True)


def epochs_of(subscriber, bed):
    return list(dict.fromkeys(message["epoch"] for message in subscriber.stages(bed)))


def test_a_bed_that_nats_refuses_stops_no_other_bed_also_after_a_restart(tmp_path):
    beds = {"ward.3": {"sources": [{"type": "simulated", "speed": 60}]}, "bed-1": MQTT_BED}
    with (
        Nats(tmp_path / "nats") as broker,
        Subscriber(broker.port) as subscriber,
        Daemon(tmp_path, broker.port, beds) as daemon,
    ):
        device = Device(subscriber, "bed-1")
        for epoch in 0, 1:
            wait_until(lambda: daemon.metric("hypnod_refused_messages_total") >= 2)
            device.send([epoch])
            wait_until(lambda epoch=epoch: epoch in epochs_of(subscriber, "bed-1"))
            wait_until(lambda: daemon.metric("hypnod_outbox_messages") > 0)
            if not epoch:
                daemon.kill()
                daemon.start()
    assert "refuses messages on hypnod/ward.3/" in daemon.log
    assert "a dot in a topic" in daemon.log
    assert "speaks only MQTT 3.1.1" in daemon.log


def test_once_a_refusal_is_found_further_ones_cost_no_connection(tmp_path, no_second_trial):
    async def main(subscriber):
        queue = Queue()
        async with linked(broker.port, deliver=queue.deliver) as link:
            queue.waiting += [stage("a", 0), stage("ward.3", 0), stage("a", 1), stage("b", 0)]
            await until(lambda: queue.waiting == [stage("ward.3", 0)] and queue.refusals)
            connections = queue.connections
            link.send_once("hypnod/ward.3/now", "{}")
            queue.waiting += [Message("hypnod/ward.4/event", "{}"), stage("c", 0)]
            await until(lambda: queue.refusals == 3)
            assert queue.connections == connections == 3
            await until(lambda: subscriber.stages("c"))

    with Nats(tmp_path) as broker, Subscriber(broker.port) as subscriber:
        asyncio.run(main(subscriber))
    assert [epochs_of(subscriber, bed) for bed in "abc"] == [[0, 1], [0], [0]]


def test_while_a_topic_is_in_doubt_only_what_the_broker_has_accepted_skips_a_trial():
    known = refusals.Refusals()
    known.accept("old", 100)

    def need_trial():
        messages = ("lost", 1), ("new", 1), ("old", 101), ("old", 100)
        return [known.needs_trial(*message) for message in messages]

    known.lose_connection(["lost"])
    assert need_trial() == [False] * 4
    known.lose_connection(["lost"])
    assert need_trial() == [True, True, True, False]
    known.accept("lost", 1)
    assert need_trial() == [False] * 4


def test_a_provisional_result_that_closes_the_connection_is_found_too(tmp_path, caplog):
    async def main():
        queue = Queue()
        async with linked(broker.port, deliver=queue.deliver) as link, asyncio.timeout(60):
            while not queue.refusals:
                link.send_once("hypnod/ward.3/now", "{}")
                await asyncio.sleep(0.05)
            connections = queue.connections
            link.send_once("hypnod/ward.3/now", "{}")
            await queue.send(stage("a", 0))
            assert queue.connections == connections

    with Nats(tmp_path) as broker:
        asyncio.run(main())
    assert "refuses messages on hypnod/ward.3/now" in caplog.text


# Mosquitto announces the first limit when a client connects, and not the second.
@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_a_message_that_is_too_large_is_given_up_and_its_topic_goes_on(tmp_path, caplog, limit):
    async def main(subscriber):
        queue = Queue()
        async with linked(broker.port, deliver=queue.deliver):
            await queue.send(stage("a", 0))
            await queue.send(stage("a", 1, padding=5000), stage("b", 0), stage("a", 2))
            await until(lambda: 2 in epochs_of(subscriber, "a"))
        assert (queue.outcomes.count(Outcome.GIVEN_UP), queue.refusals) == (1, 1)

    settings = f"allow_anonymous true\n{limit} 1000"
    with Mosquitto(tmp_path, settings) as broker, Subscriber(broker.port) as subscriber:
        asyncio.run(main(subscriber))
    assert [epochs_of(subscriber, bed) for bed in "ab"] == [[0, 2], [0]]
    assert "bytes on hypnod/a/stage, which is given up" in caplog.text


def test_stages_and_the_newest_state_follow_once_the_acl_allows_them(tmp_path, monkeypatch):
    monkeypatch.setattr(refusals, "FIRST_PAUSE_S", 0.1)
    monkeypatch.setattr("hypnod.daemon.mqtt.publisher.RESTATE_S", 0.1)
    acl = tmp_path / "acl"
    acl.write_text("topic read #\ntopic write hypnod/status\n")

    def status(number):
        return Message("hypnod/a/status", str(number), retain=True, is_state=True)

    async def main(subscriber):
        queue = Queue()
        async with linked(broker.port, deliver=queue.deliver):
            await queue.send(status(1), Message("hypnod/a/event", "1"))
            await queue.send(status(2))
            queue.waiting += [stage("a", epoch) for epoch in range(3)]
            await until(lambda: queue.refusals >= 6)
            acl.write_text("topic #\n")
            broker.process.send_signal(signal.SIGHUP)
            await until(lambda: len(subscriber.stages()) >= 3 and subscriber.on("a/status"))
            await queue.send(Message("hypnod/b/event", "2"))
            await until(lambda: subscriber.on("+/event"))
        assert queue.connections == 1

    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as broker,
        Subscriber(broker.port) as subscriber,
    ):
        asyncio.run(main(subscriber))
    assert [message["epoch"] for message in subscriber.stages()] == [0, 1, 2]
    assert (subscriber.on("a/status"), subscriber.on("+/event")) == ([2], [2])


def test_a_refused_topic_is_tried_ever_more_rarely():
    known, pauses_s = refusals.Refusals(), []
    for _ in range(8):
        known.set_aside("a", 0)
        pauses_s.append(next(s for s in range(999) if not known.is_set_aside("a", s)))
    assert pauses_s == [5, 10, 20, 40, 80, 160, 300, 300]


def test_a_daemon_status_that_closes_the_connection_is_named(tmp_path, caplog):
    async def main():
        receiver = Disk().receiver
        names = {"client_id": "a", "status_topic": "my.ward/status", "model": "test-0"}
        link = Link(MqttSettings(port=broker.port), receiver, **names, packet_bytes=2**23)
        running = asyncio.create_task(link.run(Queue().deliver))
        await link.tried.wait()
        running.cancel()
        await asyncio.wait([running])

    with Nats(tmp_path) as broker:
        asyncio.run(main())
    assert "my.ward/status" in caplog.text
