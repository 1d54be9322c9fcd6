"""The walkthrough of docs/home.md, as Home Assistant sees it under the shipped ACL."""

import json
import re
import textwrap
import time
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import numpy as np
import pytest
import yaml

from hypnod.daemon.mqtt.discovery import announce
from hypnod.messages import VALID_FOR_S, Topics
from tests.support.bluez import measurement, mocked_bluez
from tests.support.daemon import Daemon
from tests.support.processes import hypnod, wait_until
from tests.support.shipped import PASSWORD, logged_in, shipped_broker

PAGE = (Path(__file__).parents[2] / "docs" / "home.md").read_text()
ENTITIES = {
    (entity := json.loads(text))["name"]: entity
    for text in announce("bedroom", Topics(), "hypnod/status").values()
}


def render(entity, payload):
    """With Home Assistant's functions. An empty message has no `value_json`."""
    template = jinja2.Template(entity["value_template"], undefined=jinja2.StrictUndefined)

    def as_timestamp(when):
        return (datetime.fromisoformat(when) if isinstance(when, str) else when).timestamp()

    given = {} if payload is None else {"value_json": payload}
    return template.render(**given, as_timestamp=as_timestamp, now=datetime.now)


def valid_for(seconds):
    return {"valid_until": datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()}


@pytest.mark.parametrize(
    ("label", "state"),
    [("W", "OFF"), ("NREM", "ON"), ("R", "ON"), ("unsure", "None"), (None, "None")],
)
def test_asleep_says_no_more_than_the_label(label, state):
    assert render(ENTITIES["Asleep"], {"label": label}) == state
    assert render(ENTITIES["Sleep label"], {"label": label}) in [
        *ENTITIES["Sleep label"]["options"],
        "None",
    ]


def test_no_epoch_is_shown_beyond_its_valid_until_and_fresh_ones_leave_no_hole():
    of_stage = [e for e in ENTITIES.values() if e.get("state_topic") == "hypnod/bedroom/stage"]
    assert len(of_stage) == 8
    for entity in of_stage:
        daemon, bed, stage = entity["availability"]
        assert entity["availability_mode"] == "all"
        assert entity["expire_after"] > 35
        assert render(stage, valid_for(VALID_FOR_S - 10)) == "online"
        for payload in valid_for(entity["expire_after"] - 1), valid_for(-8000), None:
            assert render(stage, payload) == "offline"
        for status in daemon, bed:
            assert [render(status, {"live": b}) for b in (True, False)] == ["online", "offline"]


def test_an_expired_event_switches_nothing():
    event = ENTITIES["Sleep event"]
    assert json.loads(render(event, {"kind": "waking"} | valid_for(9)))["event_type"] == "waking"
    assert "waking" in event["event_types"]
    assert render(event, {"kind": "waking"} | valid_for(-1)) == ""


def test_the_event_does_not_follow_the_daemons_status_since_its_return_would_fire_it():
    assert "availability" not in ENTITIES["Sleep event"]


def test_the_empty_message_of_a_deleted_night_is_unknown_and_no_error():
    sensors = [
        e for e in ENTITIES.values() if e.get("state_topic", "").endswith(("stage", "summary"))
    ]
    assert {render(entity, None) for entity in sensors} == {"None"}


def test_what_is_not_known_is_unknown_and_zero_is_zero():
    deep = ENTITIES["Last night's deep sleep"]
    for payload in None, {}, {"stage_min": None}, {"stage_min": {"N3": None}}:
        assert render(deep, payload) == "None"
    assert render(deep, {"stage_min": {"N3": 0}}) == "0"
    confidence = ENTITIES["Confidence"]
    assert [render(confidence, {"confidence": c}) for c in (0.814, None)] == ["81", "None"]


def test_similar_names_stay_apart():
    beds = ["a.b", "a_b", "a-b", "a_2e_b"]
    found = [each for bed in beds for each in announce(bed, Topics(), "hypnod/status").items()]
    assert len({topic for topic, _ in found}) == len(found)
    assert len({json.loads(text)["unique_id"] for _, text in found}) == len(found)
    assert all(re.fullmatch(r"homeassistant/\w+(/[\w-]+){2}/config", topic) for topic, _ in found)


def test_a_straps_night_is_shown_ended_by_a_button_and_summed_up(data, tmp_path, monkeypatch):
    pytest.importorskip("bleak")
    beds = yaml.safe_load(textwrap.dedent(re.search(r"```yaml\n(.*?) *```", PAGE, re.S)[1]))["beds"]
    (tmp_path / "password").write_text(PASSWORD)
    mqtt = {"username": "hypnod", "password_file": tmp_path / "password", "home_assistant": True}
    beats_s = np.load(data / "apnea-ecg-beats" / "c01.npz")["beat_s"][3000:3700]
    with mocked_bluez(monkeypatch) as bluez, shipped_broker(tmp_path) as broker:
        strap = bluez.add(beds["bedroom"]["sources"][0]["address"], "Polar H10")
        with (
            logged_in(broker, "homeassistant") as home,
            Daemon(tmp_path / "daemon", broker.port, beds, mqtt=mqtt) as daemon,
        ):

            def state(name):
                return render(ENTITIES[name], home.last(ENTITIES[name]["state_topic"][7:]))

            wait_until(lambda: strap in bluez.notifying)
            for intervals_s in np.diff(beats_s[:-3]).reshape(-1, 8):
                bluez.notify(strap, measurement(*intervals_s))
            wait_until(lambda: len(home.stages()) >= 15)
            assert float(state("Heart rate")) == pytest.approx(60 / np.diff(beats_s).mean(), abs=8)
            assert state("SpO2") == "None"
            assert state("Sleep stage") in ENTITIES["Sleep stage"]["options"]

            for name in "Lights on", "End night":
                home.client.publish(
                    ENTITIES[name]["command_topic"], ENTITIES[name]["payload_press"]
                )
            summary = wait_until(lambda: home.last("bedroom/summary"))
            wait_until(lambda: len(home.on("bedroom/night/reply")) >= 2)
            assert [reply["done"] for reply in home.on("bedroom/night/reply")] == [True, True]
            report = json.loads(
                hypnod("report", "bedroom", "--json", cwd=tmp_path / "daemon").stdout
            )
            assert summary["night"] == home.stages()[0]["night"]
            assert state("Last night's sleep") == str(report["total_sleep_min"])
            assert state("Last night's deep sleep") == str((report["stage_min"] or {}).get("N3"))
            assert daemon.metric("hypnod_refused_messages_total") == 0

            announced = {m.topic for m in home.messages if m.topic.startswith("homeassistant/")}
            assert len(announced) == len(ENTITIES)
            for topic in announced:
                home.client.publish(topic, "", qos=1, retain=True).wait_for_publish(60)
            with logged_in(broker, "viewer") as viewer:
                home.publish("bedroom/night", "end")
                wait_until(lambda: viewer.last("bedroom/summary") and viewer.last("status"))
                assert not [m for m in viewer.messages if m.topic in announced]
