"""Chest straps: the real bleak against a mocked BlueZ, and the keeping of time."""

import asyncio
from contextlib import aclosing

import numpy as np
import pytest
from pydantic import ValidationError

from hypnod.sensors.signals import Sensor
from hypnod.sources import bluetooth
from hypnod.sources.intervals import BeatClock
from tests.support.bluez import measurement, mocked_bluez
from tests.support.feeding import listen, sources_of

OURS, THEIRS = "A0:9E:1A:00:00:01", "A0:9E:1A:00:00:02"


@pytest.fixture
def bluez(monkeypatch):
    pytest.importorskip("bleak")
    monkeypatch.setattr("hypnod.sources.source._FIRST_RETRY_S", 0.01)
    monkeypatch.setattr(bluetooth, "_SCAN_S", 0.5)
    with mocked_bluez(monkeypatch) as mocked:
        yield mocked


def strap(**settings):
    return sources_of({"type": "bluetooth"} | settings).pulled[0]


def intervals_of(deliveries):
    return [each for d in deliveries for b in d.blocks for each in np.diff(b.samples).tolist()]


@pytest.mark.parametrize("flags", [0x10, 0x11, 0x16, 0x18, 0x1F])
def test_intervals_are_found_behind_every_layout_of_the_fields_before_them(flags):
    assert bluetooth.intervals_in(measurement(0.75, 1.25, flags=flags)) == [0.75, 1.25]


def test_a_measurement_without_contact_or_intervals_or_cut_short_gives_no_beat():
    assert bluetooth.intervals_in(measurement(1, flags=0x14)) is None
    for value in b"", b"\x10", measurement(flags=0x08), measurement(1, 1)[:-1]:
        assert bluetooth.intervals_in(value) == []


def test_the_command_lists_straps_only_and_the_nearest_first(bluez, run):
    bluez.add(THEIRS, "Polar H9\x1b 2", rssi=-80)
    bluez.add(OURS, "Polar H10 1", rssi=-50)
    bluez.add("00:00:00:00:00:03", "Lamp", service=bluetooth.SERVICE.replace("180d", "180f"))
    assert run("straps", "--seconds", 1).out.splitlines() == [
        f"{OURS}   -50 dBm  Polar H10 1",
        f"{THEIRS}   -80 dBm  Polar H9 2",
    ]


def test_the_command_says_what_is_missing(bluez, run, monkeypatch, tmp_path):
    assert "no strap is found" in run("straps", "--seconds", 0.1).errors[-1]
    bluez.objects.clear()
    assert "No Bluetooth adapters" in run("straps").errors[-1]
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path}/none")
    assert "are D-Bus and BlueZ running?" in run("straps").errors[-1]


def test_a_strap_is_awaited_heard_and_connected_again_and_no_other_is_taken(bluez):
    path, other = bluez.add(OURS, "Polar H10 1"), bluez.add(THEIRS, "Polar H10 2")
    bluez.advertising.discard(path)
    source = strap(address=OURS.lower())

    async def scene(heard, until):
        for count in 3, 6:
            await until(lambda: "not found" in str(source.trouble))
            bluez.advertising.add(path)
            await until(lambda: path in bluez.notifying)
            bluez.notify(path, measurement(0.5, flags=0x14))
            await until(lambda: "no contact" in str(source.trouble))
            for _ in range(15):
                bluez.notify(path, measurement(flags=0))
            await until(lambda: "no RR intervals" in str(source.trouble))
            bluez.notify(path, measurement(0.75, 1))
            await asyncio.sleep(0.6)
            bluez.notify(path, measurement(8))
            await until(lambda count=count: len(intervals_of(heard)) == count)
            assert source.trouble is None
            bluez.drop(path)

    heard = listen(source, scene)
    assert intervals_of(heard) == [0.75, 1, 8] * 2
    assert heard[0].blocks[0].sensor == Sensor("RR", "ecg", None)
    assert other not in bluez.notifying


def test_two_beds_share_the_adapter_and_a_strap_that_falls_silent_is_let_go(bluez, monkeypatch):
    monkeypatch.setattr(bluetooth, "_SILENCE_S", 1)
    # A scan ends when it finds its strap. One that ran out first would be another trouble.
    monkeypatch.setattr(bluetooth, "_SCAN_S", 60)
    paths = {bluez.add(OURS, "Polar H10 1"), bluez.add(THEIRS, "Polar H10 2")}
    first, second = strap(name="polar h10 1"), strap(name="Polar H10 2")
    troubles = set()

    def both_gave_up():
        troubles.update([first.trouble, second.trouble])
        return first.errors and second.errors

    async def scene(_, until):
        async with aclosing(second.deliveries()) as deliveries:
            task = asyncio.ensure_future(anext(deliveries))
            await until(both_gave_up)
            task.cancel()
            await asyncio.wait([task])

    listen(first, scene)
    assert (bluez.has_notified, troubles - {None}) == (paths, {"the strap does not answer"})


@pytest.mark.parametrize("needs_pairing", [True, False])
def test_a_strap_is_paired_if_it_needs_that_and_still_used_if_it_cannot_be(bluez, needs_pairing):
    path = bluez.add(OURS, "Polar H10 1")
    (bluez.needs_pairing if needs_pairing else bluez.cannot_pair).add(path)
    source = strap(address=OURS)

    async def scene(heard, until):
        # A connection that brings nothing makes the next one try the other way.
        await until(lambda: path in bluez.notifying)
        bluez.drop(path)
        bluez.advertising.add(path)
        await until(lambda: path in bluez.notifying)
        bluez.notify(path, measurement(1))
        await asyncio.sleep(0.6)
        bluez.notify(path, measurement(1))
        await until(lambda: heard)

    listen(source, scene)
    assert (path in bluez.paired) == needs_pairing


def test_a_strap_has_to_be_named():
    with pytest.raises(ValidationError, match="`hypnod straps` lists them"):
        strap()


def night_of_reports(bpm, lost=0.0, held_up=0.0):
    """An hour's true beats, and what a clock makes of reports that come once a second."""
    rng = np.random.default_rng(bpm)
    beats_s = np.cumsum(np.round(1024 * rng.normal(60 / bpm, 0.03, bpm * 60)) / 1024)
    clock, placed, arrived_s = BeatClock("RR"), [], 0.0
    for second in range(3, int(beats_s[-1])):
        first, end = np.searchsorted(beats_s, [second - 1, second])
        delay_s = 4 if rng.random() < held_up else rng.uniform(0, 0.1)
        arrived_s = max(arrived_s, second + delay_s)
        if rng.random() >= lost and not (lost and 1000 < second < 1090):
            true_s = beats_s[first - 1 : end]
            for delivery in clock.add(np.diff(true_s).tolist(), arrived_s):
                placed.append((delivery.blocks[0], true_s[-1]))
    return placed


@pytest.mark.parametrize("bpm", [42, 60, 75, 130])
def test_beats_keep_time_over_lost_reports(bpm):
    placed = night_of_reports(bpm, lost=0.05)
    errors_s = [block.start_s + block.samples[-1] - true_s for block, true_s in placed]
    assert np.abs(errors_s).max() < 1.5
    assert np.mean(np.abs(errors_s)) < 0.6


@pytest.mark.parametrize("bpm", [42, 60, 75, 130])
def test_reports_that_are_only_held_up_seldom_leave_a_gap_and_never_shift_the_night(bpm):
    placed = night_of_reports(bpm, held_up=0.02)
    ends_s = np.array([block.start_s + block.samples[-1] for block, _ in placed])
    gaps = np.abs([block.start_s for block, _ in placed[1:]] - ends_s[:-1]) > 1e-6
    assert gaps.sum() < 10
    assert np.quantile(np.abs(ends_s - [true_s for _, true_s in placed]), 0.99) < 1.5
