"""A device's own messages through the daemon."""

import json
import re
import textwrap
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.support.daemon import Daemon
from tests.support.device import expected_probabilities, samples_of
from tests.support.processes import free_port, wait_until
from tests.support.rig import Rig
from tests.support.shipped import PASSWORD, logged_in, shipped_broker
from tests.support.subscriber import Subscriber

EEG = {"C4-M1": {"samples": "v", "rate_hz": 100, "unit": "uV"}}
RING = {"SpO2": {"samples": "@", "rate_hz": 1}}
STRAP = {"strap": {"rr_ms": "rr"}}


def device(topic, channels, **settings):
    return {"type": "mqtt", "topic": topic, "channels": channels, **settings}


def send_backlog(client, topic, epochs):
    start_ms = (int(time.time()) - 600) * 1000
    for epoch in epochs:
        message = {"ms": start_ms + 30_000 * epoch, "v": samples_of(epoch).tolist()}
        client.publish(topic, json.dumps(message), qos=1)


def assert_staged_as_sent(stages, count):
    expected = expected_probabilities({n: n for n in range(count)})
    for message, probabilities in zip(stages[:count], expected, strict=True):
        assert message["probabilities"] == pytest.approx(probabilities, abs=2e-4)


def test_the_manuals_acl_lines_let_a_device_reach_its_bed(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "devices.md").read_text()
    broker = shipped_broker(tmp_path)
    with (tmp_path / "hypnod.acl").open("a") as acl:
        acl.write(textwrap.dedent(re.search(r"```text\n(.*?) *```", page, re.S)[1]))
    (tmp_path / "password").write_text(PASSWORD)
    mqtt = {"username": "hypnod", "password_file": tmp_path / "password"}
    beds = {"bed-1": {"sources": [device("home/band/7/raw", EEG, time="ms")]}}
    with (
        broker,
        logged_in(broker, "viewer") as viewer,
        logged_in(broker, "bed-1") as band,
        Daemon(tmp_path / "daemon", broker.port, beds, mqtt=mqtt) as daemon,
    ):
        wait_until(lambda: viewer.last("status"))
        band.client.publish("home/band/7/raw", "not JSON", qos=1)
        send_backlog(band.client, "home/band/7/raw", range(2))
        wait_until(lambda: len(viewer.stages()) >= 2)
        refused = {"bed": "bed-1", "reason": "malformed"}
        assert daemon.metric("hypnod_bed_rejected_messages_total", **refused) == 1
    assert_staged_as_sent(viewer.stages(), 2)


def test_a_reload_adds_a_device_to_the_embedded_broker(tmp_path):
    port, beds = free_port(), {"a": {"sources": [{"type": "mqtt"}]}}
    with Daemon(tmp_path, port, beds, mqtt={"embedded": True}) as daemon, Subscriber(port) as band:
        wait_until(lambda: "ready" in daemon.log)
        daemon.configure(beds=beds | {"b": {"sources": [device("band/+", EEG, time="ms")]}})
        daemon.reload()
        wait_until(lambda: "reloaded" in daemon.log)
        send_backlog(band.client, "band/7", range(2))
        wait_until(lambda: len(band.stages("b")) >= 2)
    assert_staged_as_sent(band.stages("b"), 2)


@pytest.fixture
def stampless(tmp_path):
    sources = [device("band", EEG), device("ring", RING), device("strap", STRAP)]
    rig = Rig(tmp_path, beds={"bed-1": {"sources": sources}})
    yield rig
    rig.close()


def play(rig, seconds, lost=range(0), speed=1.0):
    """Each device reports once a second, with some delay. Reports in `lost` never arrive."""
    chance = np.random.default_rng(0)
    eeg = np.concatenate([samples_of(epoch) for epoch in range(seconds // 30 + 1)])
    intervals_ms = (900 + 30 * np.sin(np.arange(2 * seconds) * 1.4)).round()
    beat_seconds = np.cumsum(intervals_ms) // 1000
    for second in range(seconds):
        rig.wait_until((second + 1) / speed + chance.uniform(0, 0.3))
        band = {"v": eeg[100 * second : 100 * second + 100].tolist()}
        strap = {"rr": intervals_ms[beat_seconds == second].tolist()}
        ring = 96 + second // 15 % 2
        for number, message in enumerate([band, ring, strap] * (second not in lost)):
            payload = json.dumps(message).encode()
            rig.inbox.receive(f"hypnod/bed-1/device/{number}", payload, False, False, 1)
    rig.wait_until(rig.time_s + 1)
    return rig.on("stage")


def test_three_devices_without_a_clock_are_staged_together(stampless):
    stages = play(stampless, 125)
    assert [message["sensors"] for message in stages] == [
        dict.fromkeys(["C4-M1", "SpO2", "strap"], "ok")
    ] * 4
    for message in stages:
        assert message["stage"]
        assert message["vitals"]["heart_rate_bpm"] == pytest.approx(60 / 0.9, abs=1)
        assert message["vitals"]["spo2_percent"] == pytest.approx(96.5, abs=0.5)


def test_an_outage_of_devices_without_a_clock_stays_where_it_was(stampless):
    stages = play(stampless, 185, lost=range(60, 120))
    states = [set(message["sensors"].values()) for message in stages]
    assert [states[epoch] == {"ok"} for epoch in range(6)] == [True, True, False, False, True, True]


@pytest.mark.parametrize(
    ("first", "per_second"),
    [(5230, 1e3), (946684800e3, 1e3), (1e11 - 20e6, 1e6), (946684800e6, 1e6)],
    ids=["ms since boot", "ms in the year 2000", "µs for over a day", "µs in the year 2000"],
)
def test_a_counter_is_staged_and_not_reported_as_a_wrong_clock(tmp_path, first, per_second):
    rig = Rig(tmp_path, beds={"bed-1": {"sources": [device("band", EEG, time="ms")]}})
    with closing(rig):
        for second, samples in enumerate(np.tile(samples_of(0), 2).reshape(-1, 100)):
            payload = json.dumps(
                {"ms": first + per_second * second, "v": samples.tolist()}
            ).encode()
            rig.wait_until(second + 1)
            rig.inbox.receive("hypnod/bed-1/device/0", payload, False, False, 1)
        assert_staged_as_sent(rig.on("stage"), 1)
        assert not any(status["clock_errors_s"] for status in rig.on("status"))
