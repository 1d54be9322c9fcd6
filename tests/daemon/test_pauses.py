"""A device sends breathing that stops, and a subscriber listens."""

import time
from datetime import datetime

import numpy as np
import pytest

from hypnod.sensors.signals import Block, Sensor
from hypnod.sources.payloads import encode
from tests.support.breathing import RATE_HZ, breathing
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.processes import wait_until
from tests.support.subscriber import Subscriber

SECONDS = 390
NOISE = np.random.default_rng(0).normal(size=SECONDS * RATE_HZ)
GAP = (115, 5, np.nan)
BEDS = {
    "stops": {"flow": breathing(SECONDS, (63, 45, 0.04)), "chest": breathing(SECONDS)},
    "both": {name: breathing(SECONDS, (63, 45, 0)) for name in ("flow", "chest")},
    "gap": {"flow": breathing(SECONDS, (63, 70, 0), GAP)},
    "slips": {"chest": breathing(SECONDS, (63, SECONDS, 0.04))},
    "off": {"flow": breathing(SECONDS, (63, SECONDS, 0))},
    "short": {"flow": breathing(SECONDS, (63, 25, 0))},
    "spare": {"flow": breathing(SECONDS), "chest": breathing(SECONDS, (63, 45, 0))},
    "noise": {"flow": NOISE * (np.arange(len(NOISE)) < 63 * RATE_HZ)},
}


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """By bed, the events about breathing; and those heard once 100 s had been sent."""
    folder = tmp_path_factory.mktemp("pauses")
    beds = {name: {"sources": [{"type": "mqtt"}]} for name in BEDS}
    start_s = round(time.time()) - SECONDS

    def send(seconds):
        for second in seconds:
            for bed, signals in BEDS.items():
                for name, signal in signals.items():
                    samples = signal[second * RATE_HZ :][: seconds.step * RATE_HZ]
                    block = Block(Sensor(name, "resp", RATE_HZ), second, samples)
                    heard.publish(f"{bed}/signal/{name}", encode(block, start_s))

    def events(bed):
        found = [event for event in heard.on(f"{bed}/event") if "breathing" in event["kind"]]
        since = (datetime.fromisoformat(event["since"]).timestamp() for event in found)
        return [event | {"since": at - start_s} for event, at in zip(found, since, strict=True)]

    with (
        Mosquitto(folder / "broker") as broker,
        Subscriber(
            broker.port, topics=["hypnod/+/stage", "hypnod/+/event", "hypnod/+/status"]
        ) as heard,
        # The grace keeps an epoch open for a bed's second sensor if the sender is held up.
        Daemon(folder, broker.port, beds, grace_s=6),
    ):
        wait_until(lambda: all(heard.on(f"{bed}/status") for bed in BEDS))
        send(range(0, 100, 5))
        wait_until(lambda: events("stops"))
        early = events("stops")
        send(range(100, SECONDS, 10))
        wait_until(lambda: all(len(heard.stages(bed)) >= SECONDS // 30 - 1 for bed in BEDS))
        return {bed: events(bed) for bed in BEDS} | {"early": early}


def kinds(events):
    return [event["kind"].removeprefix("breathing_") for event in events]


def test_a_pause_that_goes_on_is_said_before_its_epoch_ends_and_admits_both_causes(told):
    (event,) = told["early"]
    assert (event["kind"], event["sensor"]) == ("breathing_pause_ongoing", "flow")
    assert event["since"] == pytest.approx(63, abs=1.5)
    assert 30 <= event["duration_s"] <= 40
    assert "sleeper" in event["detail"]
    assert "sensor" in event["detail"]


@pytest.mark.parametrize("bed", ["stops", "both"])
def test_its_end_is_said_once_and_then_its_length(told, bed):
    assert kinds(told[bed]) == ["pause_ongoing", "resumed", "pause"]
    assert told[bed][1]["since"] == pytest.approx(108, abs=1.5)
    assert told[bed][2]["duration_s"] == pytest.approx(45, abs=1.5)


@pytest.mark.parametrize(
    ("bed", "expected"),
    [
        ("gap", ["pause_ongoing", "resumed", "pause"]),
        ("slips", ["pause_ongoing", "resumed"]),
        ("off", ["pause_ongoing"]),
        ("short", ["pause"]),
        ("spare", []),
        ("noise", []),
    ],
)
def test_only_what_the_breathing_shows_is_said(told, bed, expected):
    assert kinds(told[bed]) == expected
