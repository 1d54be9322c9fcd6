"""Which topics are subscribed to, and whose their messages are."""

import asyncio

import pytest

from hypnod.daemon.mqtt.publisher import Message
from hypnod.daemon.mqtt.receiver import Receiver
from hypnod.messages import Topics
from tests.support.link import linked, until
from tests.support.subscriber import Subscriber


def receiver_for(beds, prefix="hypnod", to_any_bed=True):
    heard = []
    receiver = Receiver(lambda topic, *_: heard.append(topic), asyncio.Future)
    receiver.listen(Topics(prefix), beds, to_any_bed=to_any_bed)

    def names_of(topic):
        heard.clear()
        receiver.take(topic, b"", False, False, 0)
        return heard

    return receiver.filters, names_of


@pytest.mark.parametrize("prefix", ["hypnod", "my.lab"])
def test_a_broker_that_turns_dots_into_slashes_still_reaches_the_bed(prefix, caplog, monkeypatch):
    monkeypatch.setattr("hypnod.daemon.logs.QUIET_S", 0)
    filters, names_of = receiver_for({"ward.3": ["band.7/raw"], "b": []}, prefix)
    split = prefix.replace(".", "/")
    assert f"{split}/ward/3/signal/#" in filters
    for rest in "signal/C4-M1", "night":
        assert names_of(f"{prefix}/ward.3/{rest}") == [f"{prefix}/ward.3/{rest}"]
        assert names_of(f"{split}/ward/3/{rest}") == [f"{prefix}/ward.3/{rest}"]
        assert names_of(f"{split}/b/{rest}") == [f"{prefix}/b/{rest}"]
    assert names_of("band/7/raw") == [f"{prefix}/ward.3/device/0"]
    assert "turns the dots" in caplog.text


def test_a_message_goes_once_to_each_device_whose_topic_it_matches():
    beds = {"a": ["gateway/all", "band/7/#"], "b": ["gateway/+", "hypnod/b/signal/raw", "band/7/+"]}
    filters, names_of = receiver_for(beds)
    assert sorted(filters) == ["band/7/#", "gateway/+", "hypnod/+/night", "hypnod/+/signal/#"]
    assert names_of("gateway/all") == ["hypnod/a/device/0", "hypnod/b/device/0"]
    assert names_of("band/7/eeg/left") == ["hypnod/a/device/1"]
    assert names_of("hypnod/b/signal/raw") == ["hypnod/b/device/1"]
    assert names_of("hypnod/b/signal/II") == ["hypnod/b/signal/II"]


def test_the_topic_of_a_removed_device_reaches_no_bed():
    _, names_of = receiver_for({"a": []})
    assert names_of("sensor/a/signal/II") == []
    assert names_of("hypnod/misspelt/signal/II") == ["hypnod/misspelt/signal/II"]


def test_home_assistant_gets_the_discovery_again_when_it_starts(mosquitto):
    async def deliver(publisher):
        for topic in "homeassistant/sensor/a/config", "hypnod/a/status":
            await publisher.send(Message(topic, "{}", retain=True, is_state=True))
        await asyncio.Event().wait()

    async def main(home):
        async with linked(mosquitto.port, deliver=deliver, home_assistant=True):
            await until(lambda: len(home.messages) == 2)
            for status in "offline", "online":
                home.publish("status", status)
            await until(lambda: len(home.messages) == 3)

    topics = ["homeassistant/+/+/config", "hypnod/a/status"]
    with Subscriber(mosquitto.port, topics=topics, prefix="homeassistant") as home:
        asyncio.run(main(home))
    assert [message.topic for message in home.messages[2:]] == ["homeassistant/sensor/a/config"]
