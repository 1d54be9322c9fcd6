"""Alerts through a kill: of the daemon's own step on a made-up clock, and of a process."""

import asyncio
import json
import time
from itertools import groupby

import aiohttp
import pytest

from hypnod.daemon.web import state
from hypnod.sensors.signals import Block, Sensor
from hypnod.sources.payloads import encode
from tests.support.breathing import RATE_HZ, breathing
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED
from tests.support.processes import free_port, wait_until
from tests.support.rig import UNIX, Rig, signal
from tests.support.subscriber import Subscriber

BELT = Sensor("flow", "resp", RATE_HZ)
SENT_S = 100
SIGNALS = {"well": breathing(400), "paused": breathing(400, (63, 37, 0))}


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()


def shown(rig):
    bed = state.describe(rig.ward, "bed-1")
    return bed["state"].kind, [need["text"] for need in bed["needs"]]


async def post(url, body):
    async with aiohttp.request("POST", url, json=body) as response:
        return response.status


def test_a_device_that_dies_with_the_daemon_is_named_once_and_keeps_its_time(rig):
    rig.hear(signal(0, 100)).kill(down_s=200)
    seen = [shown(rig.wait_until(time_s)) for time_s in range(302, 420, 2)]
    assert [each for each, _ in groupby(seen)] == [("no_broker", []), ("silent", ["No signal"])]
    (alert,) = rig.kill().wait_until(425).ward.alerts("bed-1")
    assert alert.since_s == pytest.approx(UNIX + 100, abs=1)


def test_a_device_that_returns_after_a_restart_never_needs_a_hand(rig):
    rig.hear(signal(0, 100)).kill(down_s=50)
    for second in range(160, 250):
        assert shown(rig.hear(signal(second, second + 1)))[1] == []
    assert shown(rig)[0] == "staged"


def test_blocks_of_a_minute_are_current(rig):
    for minute in range(4):
        block = Block(BELT, 60 * minute, breathing(60, sway_s=0.5))
        rig.hear([(60 * minute + 60.5, "flow", encode(block, UNIX))])
        for second in range(5, 60, 5):
            kind, alerts = shown(rig.wait_until(60 * minute + 60 + second))
            assert (kind in ("staged", "unstaged"), alerts) == (True, [])


def test_a_bare_number_each_second_is_a_bad_message_and_no_overload(rig):
    rig.hear([(second, "SpO2", b"97") for second in range(60)]).turn()
    assert (shown(rig)[1], rig.ward.own_alerts()) == (["SpO2: refused, bad message"], [])


def test_a_pause_outlasts_a_kill_that_troubles_no_other_bed(tmp_path, run):
    port, sent_s = free_port(), 0
    daemon = Daemon(
        tmp_path, port, dict.fromkeys([*SIGNALS, "numbers"], MQTT_BED), mqtt={"embedded": True}
    )

    def send(device, until_s):
        """The beds take turns, or one would fall silent while the other's backlog is sent."""
        nonlocal sent_s
        for second in range(sent_s, until_s):
            for bed, samples in SIGNALS.items():
                block = Block(BELT, second, samples[second * RATE_HZ :][:RATE_HZ])
                device.publish(f"{bed}/signal/flow", encode(block, start_s))
        sent_s = max(sent_s, until_s)

    def alerts():
        ward = json.loads(daemon.get("/api/beds")[1])
        by_bed = {bed["name"]: bed["needs"] for bed in ward["beds"]} | {"own": ward["needs"]}
        return {name: {n["kind"]: n["since"] for n in needs} for name, needs in by_bed.items()}

    with daemon, Subscriber(port) as device:
        for _ in range(3):
            device.publish("numbers/signal/SpO2", b"97")
        device.publish("wel/signal/flow", b"{}")
        daemon.config.write_text("beds: {}")
        daemon.reload()
        wait_until(lambda: len(alerts()["own"]) == 2)
        # The signal comes last, since a bed counts as silent a few seconds after it.
        start_s = round(time.time()) - SENT_S
        send(device, SENT_S)
        wait_until(lambda: alerts()["paused"])
        before = alerts()
        assert {name: list(kinds) for name, kinds in before.items()} == {
            "well": [],
            "paused": ["breathing"],
            "numbers": ["refused"],
            "own": ["reload", "unknown_bed"],
        }
        assert json.loads(daemon.get("/healthz")[1])["overloaded"] is False
        assert daemon.metric("hypnod_bed_alerts", bed="paused", kind="breathing") == 1
    daemon.configure()
    with daemon, Subscriber(port) as device:
        assert (alerts()["paused"], alerts()["well"]) == (before["paused"], {})
        wait_until(lambda: send(device, int(time.time()) - start_s) or not alerts()["paused"])
        assert alerts()["well"] == {}

        night = json.loads(daemon.get("/api/beds/well")[1])["night"]
        assert run("night", "well", "end", "-c", daemon.config).code == 0
        assert run("night", "delete", night, "-c", daemon.config).code == 0
        wait_until(lambda: f"{night} has been deleted from the command line" in daemon.log)
        command = f"http://127.0.0.1:{daemon.http_port}/api/beds/paused/night?key={daemon.key}"
        assert asyncio.run(post(command, {"action": "lights-on"})) == 200
    assert "well: `end` from MQTT" in daemon.log
    assert "paused: `lights-on` from 127.0.0.1 over HTTP, with the key" in daemon.log
