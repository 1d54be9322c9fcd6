"""The time in bed."""

from datetime import UTC, datetime, timedelta

import pytest

from hypnod.daemon.commands import mark_ended_night, time_meant
from hypnod.errors import HypnodError
from hypnod.store.nights import at, open_store
from tests.support.nights import START, store_night
from tests.support.rig import UNIX, signal


def marks_s(night):
    return [mark and round(mark.timestamp() - UNIX) for mark in (night.lights_off, night.lights_on)]


def mark(action, at_s):
    return {"action": action, "at": at(UNIX + at_s).isoformat()}


def breathing(from_s, to_s):
    return signal(from_s, to_s, names=["Flow"])


def test_the_first_lights_off_stands(rig):
    rig.hear(breathing(0, 10)).command("lights-off")
    reply = rig.hear(breathing(10, 50)).command("lights-off")
    assert reply["done"]
    assert "the first lights-off stands" in reply["detail"]
    assert marks_s(rig.nights[0]) == [10, None]


def test_lights_off_before_the_first_sample_survives_a_restart(rig):
    assert rig.command("lights-off")["done"]
    rig.kill()
    assert marks_s(rig.hear(breathing(20, 30)).nights[0]) == [20, None]


def test_a_time_corrects_the_night_that_it_falls_in_though_a_stub_has_opened(rig):
    rig.hear(breathing(0, 10)).command("lights-off")
    rig.hear(breathing(10, 120)).command("end")
    rig.hear(breathing(120, 140)).kill()

    assert rig.command(mark("lights-off", 30))["night"] == rig.nights[0].id
    assert rig.command(mark("lights-on", 100))["done"]
    assert "no time in bed" in rig.command(mark("lights-off", 110))["detail"]
    assert "is not in" in rig.command(mark("lights-off", -86400))["detail"]
    assert rig.command(mark("lights-off", 130))["done"]
    assert [marks_s(night) for night in rig.nights] == [[30, 100], [130, None]]


def test_lights_on_after_the_end_marks_the_end(rig):
    rig.hear(breathing(0, 65)).command("end")
    assert rig.command("lights-on")["done"]
    assert marks_s(rig.nights[0]) == [None, 60]


def test_lights_on_after_the_end_marks_it_though_the_device_is_still_on(rig):
    rig.hear(breathing(0, 65)).command("end")
    assert rig.hear(breathing(65, 100)).command("lights-on")["done"]
    assert not rig.command("lights-on")["done"]
    assert [marks_s(night) for night in rig.nights] == [[None, 60], [None, None]]


def test_lights_on_takes_back_a_lights_off_that_waits_and_marks_no_other_night(rig):
    rig.hear(breathing(0, 65)).command("end")
    rig.wait_until(300).command("lights-off")
    assert "taken back" in rig.kill().command("lights-on")["detail"]
    assert rig.ward.beds["bed-1"].facts.lights_off is None
    rig.hear(breathing(400, 410))
    assert [marks_s(night) for night in rig.nights] == [[None, None]] * 2


def test_lights_off_says_that_it_takes_back_a_lights_on(rig):
    rig.hear(breathing(0, 10)).command("lights-on")
    assert "lights-on at 2023-11-14T22:13:30Z is taken back" in rig.command("lights-off")["detail"]


def test_a_stored_night_is_marked_without_a_daemon(tmp_path):
    night_id = store_night(tmp_path, ["W"] * 240)
    mark_ended_night(tmp_path, night_id, "lights_on", "00:30Z")
    with open_store(tmp_path) as store:
        assert store.night(night_id).lights_on == START + timedelta(minutes=90)


@pytest.mark.parametrize(
    "text", ["6:30", "06:30", "06:30:00", "6:30 AM", "2026-03-02 06:30", "2026-03-02T06:30"]
)
def test_a_time_is_local_and_on_the_nearest_day(text):
    assert (
        time_meant(text, datetime(2026, 3, 1, 23).astimezone())
        == datetime(2026, 3, 2, 6, 30).astimezone()
    )


@pytest.mark.parametrize("text", ["5:30Z", "06:30+01:00", "0:30-0500", "2026-03-02T11:00+05:30"])
def test_a_time_may_give_its_offset(text):
    near = datetime(2026, 3, 1, 23, tzinfo=UTC)
    assert time_meant(text, near) == datetime(2026, 3, 2, 5, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", ["630", "25:00", "half past six", "2026-03-02", "2026-02-30T6:30"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(HypnodError, match="takes 23:10"):
        time_meant(text, datetime.now(UTC))
