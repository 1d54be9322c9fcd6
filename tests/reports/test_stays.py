"""Which stored nights are one sleeper's night, and by which date it goes."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import edfio
import pytest

from hypnod.daemon.commands import mark_ended_night
from hypnod.daemon.totals import last_night
from tests.support.nights import START, store_night, sure

STATE = Path("state")
EVENING = [sure(stage) for stage in ["W"] * 20 + ["N2"] * 160]
MORNING = [sure(stage) for stage in ["N2"] * 280 + ["W"] * 20]
BACK = START + timedelta(minutes=90 + 36, seconds=4)


@pytest.fixture
def figures(run):
    return lambda *arguments: json.loads(run("report", "--json", *arguments))


def test_a_dropout_is_a_gap_in_one_night(run, figures):
    pause = {"kind": "breathing_pause", "sensor": "flow", "start_s": 5, "duration_s": 14}
    first = store_night(STATE, EVENING, ended_by="idle")
    second = store_night(STATE, [MORNING[0] | {"episodes": [pause]}, *MORNING[1:]], start=BACK)
    report = figures("bed-1")
    assert (report["name"], report["time_in_bed_min"], report["unscored_min"]) == (first, 276, 36)
    assert (report["total_sleep_min"], report["sleep_latency_min"]) == (220, 10)
    assert second in report["notes"][0]
    assert report == figures(first) == figures(second) == figures("bed-1/2026-03-02")
    assert figures("--last", "5")["nights"] == [report]
    assert last_night(STATE, "bed-1").total_sleep_min == 220
    run("export", "-o", "a.edf")
    marks = {(mark.onset, mark.text) for mark in edfio.read_edf("a.edf").annotations}
    assert {(5400, "Sleep stage ?"), (7565, "Breathing pause")} <= marks


@pytest.mark.parametrize("named", [0, 1])
def test_the_lights_of_a_night_with_a_dropout_are_marked_through_either_part(figures, named):
    parts = store_night(STATE, EVENING, ended_by="idle"), store_night(STATE, MORNING, start=BACK)
    for mark, minutes in ("lights_off", 5), ("lights_on", 200):
        at = (START + timedelta(minutes=minutes)).isoformat()
        mark_ended_night(STATE, parts[named], mark, at)
    report = figures("bed-1")
    assert (report["name"], report["time_in_bed_min"]) == (parts[0], 195)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"ended_by": "new"}, {}),
        ({"ended_by": "end"}, {}),
        ({"ended_by": "idle", "lights_on": START + timedelta(minutes=89)}, {}),
        ({"ended_by": "idle"}, {"lights_off": BACK}),
        ({"ended_by": "idle"}, {"start": BACK + timedelta(hours=2)}),
    ],
)
def test_nights_that_someone_parted_or_that_lie_hours_apart_stay_two(figures, earlier, later):
    first = store_night(STATE, EVENING, **earlier)
    second = store_night(STATE, MORNING, **({"start": BACK} | later))
    report = figures("bed-1")
    assert (report["name"], report["total_sleep_min"]) == (second, 140)
    assert first in report["notes"][0]
    assert (second in " ".join(figures(first)["notes"])) == (earlier["ended_by"] == "idle")


def test_what_a_device_sent_after_one_sleeper_is_not_joined_to_the_next(figures):
    store_night(STATE, EVENING, ended_by="end")
    store_night(STATE, ["W"] * 20, start=START + timedelta(minutes=90), ended_by="idle")
    night = store_night(STATE, MORNING, start=START + timedelta(hours=3))
    assert (figures("bed-1")["name"], figures("bed-1")["time_in_bed_min"]) == (night, 150)


def test_a_night_after_midnight_has_one_name_and_a_nap_is_no_night(run, figures):
    def stored(day, hour, minute=0):
        return store_night(STATE, EVENING, start=datetime(2026, 3, day, hour, minute).astimezone())

    nights = [stored(1, 23), stored(3, 0, 45), stored(3, 23)]
    nap = stored(4, 14)
    trend = figures("--last", "3")
    assert [night["name"] for night in trend["nights"]] == nights
    assert trend["notes"] == [f"naps are left out: {nap} (90 min from Wed 14:00)"]
    names = [line[2:11] for line in run("report", "--last", "3").splitlines()[-5:-2]]
    assert names == ["01–02 Mar", "02–03 Mar", "03–04 Mar"]
    assert [figures(f"bed-1/2026-03-0{day}")["name"] for day in (1, 2, 3)] == nights
    assert last_night(STATE, "bed-1").night == nights[-1]


def test_a_change_of_the_clocks_is_explained(run):
    store_night(STATE, MORNING, start=datetime(2026, 10, 24, 23, 30, tzinfo=UTC))
    for options in ([], ["--last", "1"]):
        assert "the clocks went back by 60 min during this night" in run("report", *options)


def test_home_assistant_keeps_the_night_when_the_device_stays_on(run):
    night = store_night(STATE, EVENING, ended_by="end")
    store_night(STATE, ["W"] * 30, start=START + timedelta(minutes=90), ended_by="idle")
    assert last_night(STATE, "bed-1").night == night


def test_noise_that_an_earlier_release_staged_is_no_sleep(figures):
    loose = sure("N2", typical=False, views={"eeg": "imputed", "resp": "observed"})
    store_night(STATE, EVENING + [loose] * 40)
    assert figures()["total_sleep_min"] == 100
    with closing(sqlite3.connect(STATE / "hypnod.db")) as store, store:
        store.execute("UPDATE epochs SET message = json_remove(message, '$.breathing_rhythm')")
    assert (figures()["total_sleep_min"], figures()["unscored_min"]) == (80, 20)
