import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from hypnod import client as client_module
from hypnod.client import Client, Revision
from hypnod.errors import HypnodError
from hypnod.messages import BedStatus, DaemonStatus, NowMessage, StageMessage, night_id
from hypnod.store.nights import StoredNight
from tests.support.broker import Mosquitto
from tests.support.nights import START, stage_message
from tests.support.processes import free_port
from tests.support.subscriber import Subscriber

NIGHT = StoredNight(night_id("a", START), "a", START)
SHARD = "status/1-of-2"


def stage(epoch, valid_for_s=3600):
    valid_until = datetime.now(UTC) + timedelta(seconds=valid_for_s)
    return stage_message(NIGHT, epoch, "N2", valid_until=valid_until)


def status(state, night=NIGHT.id):
    fields = {"since": START, "simulated": False, "daemon_topic": f"hypnod/{SHARD}"}
    return BedStatus(bed="a", state=state, night=night, **fields)


def publish(port, topic, *messages, retain=True):
    with Subscriber(port) as publisher:
        for message in messages:
            payload = message if isinstance(message, str) else message.model_dump_json()
            publisher.publish(topic, payload, retain=retain)


async def epochs_up_to(client, last):
    epochs = []
    async for message in client:
        epochs.append(message.epoch)
        if message.epoch == last:
            return epochs


def test_repeats_and_rubbish_are_dropped(mosquitto, caplog):
    async def listen():
        async with Client(port=mosquitto.port) as client:
            messages = stage(0), stage(1), stage(0), "{", '{"schema": 2}', "", stage(1), stage(2)
            publish(mosquitto.port, "a/stage", *messages)
            return await epochs_up_to(client, 2)

    assert asyncio.run(listen()) == [0, 1, 2]
    assert caplog.text.count("skipped a message on 'hypnod/a/stage'") == 2


def heard(port, *published):
    """What the client gives for those (topic, message) pairs, and whether each is current."""

    async def listen():
        async with Client(port=port) as client:
            for topic, message in (*published, ("a/stage", stage(99))):
                publish(port, topic, message, retain=False)
            given = []
            async for message in client:
                if getattr(message, "epoch", None) == 99:
                    return given
                timed = not isinstance(message, BedStatus) and client.is_current(message)
                given.append((message, timed))

    return asyncio.run(listen())


def test_a_revision_is_given_once_and_never_as_the_current_stage(mosquitto):
    first = stage(0)
    second, third = (first.model_copy(update={"stage": name}) for name in ("N3", "R"))
    revisions = [("a/revision", each) for each in (second, third, third)]
    given = heard(mosquitto.port, ("a/stage", first), *revisions, ("a/stage", first))
    assert given == [
        (first, True),
        (Revision(revised=second), False),
        (Revision(revised=third), False),
    ]
    assert not isinstance(given[1][0], StageMessage)


def test_of_a_backlog_and_of_provisional_results_only_the_fresh_are_current(mosquitto):
    def now(valid_for_s):
        unknown = dict.fromkeys(["label", "probabilities", "asleep", "arousal"])
        until = stage(0, valid_for_s).valid_until
        return NowMessage(
            bed="a", night=NIGHT.id, end_s=32, valid_until=until, cue=False, **unknown
        )

    stages = [("a/stage", stage(0, -133 * 60)), ("a/stage", stage(1))]
    nows = [("a/now", now(-1)), ("a/now", now(600))]
    given = heard(mosquitto.port, ("a/status", status("live")), *stages, *nows)
    assert {(type(message), current) for message, current in given[1:]} == {
        (kind, current) for kind in (StageMessage, NowMessage) for current in (False, True)
    }
    assert all(current == (each.valid_until > datetime.now(UTC)) for each, current in given[1:])


def test_words_of_a_later_version_are_passed_on(mosquitto):
    message = stage(0).model_dump(mode="json")
    later = message | {"views": {"emg": "guessed"}, "sensors": {"Chin": "sweaty"}, "label": "deep"}
    event = message | {"kind": "snoring", "since": message["start"], "state": "sweaty"}
    bed = status("live").model_dump(mode="json") | {"state": "paused"}
    published = {"a/stage": later, "a/event": event, "a/status": bed}
    (result, _), (change, _), (state, _) = heard(
        mosquitto.port, *((topic, json.dumps(each)) for topic, each in published.items())
    )
    assert (result.stage, result.label, result.views) == ("N2", "deep", {"emg": "guessed"})
    assert (change.kind, change.state, state.state) == ("snoring", "sweaty", "paused")


def test_only_the_latest_ids_are_remembered(mosquitto, monkeypatch):
    monkeypatch.setattr(client_module, "REMEMBERED_IDS", 2)

    async def listen():
        async with Client(port=mosquitto.port) as client:
            publish(mosquitto.port, "a/stage", *map(stage, [0, 1, 2, 1, 0, 3]))
            return await epochs_up_to(client, 3)

    assert asyncio.run(listen()) == [0, 1, 2, 0, 3]


@pytest.mark.parametrize(("identifier", "expected"), [("lamp", [1, 2, 3]), (None, [3])])
def test_it_comes_back_after_the_broker_restarts(tmp_path, identifier, expected):
    async def listen(broker):
        async with Client(port=broker.port, identifier=identifier) as client:
            publish(broker.port, "a/stage", stage(0))
            assert await epochs_up_to(client, 0) == [0]
            broker.stop()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(client), 0.3)
            broker.start()
            publish(broker.port, "a/stage", stage(1), stage(2), stage(3))
            return await epochs_up_to(client, 3)

    with Mosquitto(tmp_path, "allow_anonymous true\npersistence true") as broker:
        assert asyncio.run(listen(broker)) == expected


@pytest.mark.parametrize(
    ("bed", "daemon_live", "valid_for_s", "expected"),
    [
        (status("live"), True, 3600, True),
        (status("live"), True, -1, False),
        (status("live"), False, 3600, False),
        (status("offline"), True, 3600, False),
        (status("ended", night=None), True, 3600, False),
        (status("live", night="a/2026-03-02T23:00:00Z"), True, 3600, False),
    ],
    ids=["live", "expired", "daemon gone", "bed gone", "night over", "next sleeper"],
)
def test_a_retained_stage_is_current_only_while_all_is_live(
    mosquitto, bed, daemon_live, valid_for_s, expected
):
    publish(mosquitto.port, "a/stage", stage(0, valid_for_s))
    publish(mosquitto.port, "a/status", bed)
    publish(mosquitto.port, SHARD, DaemonStatus(live=daemon_live, model="test-0"))

    async def listen():
        async with Client(port=mosquitto.port, bed="a") as client:
            async for message in client:
                if isinstance(message, StageMessage):
                    return client.is_current(message)

    assert asyncio.run(listen()) is expected


def test_a_broker_that_is_absent_or_refuses_is_named(tmp_path):
    async def connect(port):
        async with Client(port=port):
            pass

    port = free_port()
    with pytest.raises(HypnodError, match=f"127.0.0.1:{port}.*refused"):
        asyncio.run(connect(port))
    closed = Mosquitto(tmp_path, "allow_anonymous false")
    with closed, pytest.raises(HypnodError, match="Not authorized"):
        asyncio.run(connect(closed.port))


def test_it_is_imported_without_torch_or_numpy():
    script = "import sys, hypnod.client; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
