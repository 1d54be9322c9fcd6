import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from hypnod import stage
from hypnod.errors import HypnodError
from hypnod.formats.scorings import read_scoring
from hypnod.models.bundle import load_model
from hypnod.pipeline.hindsight import Hindsight
from hypnod.reports.stored import of_store
from hypnod.store.nights import open_store
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device
from tests.support.nights import START, store_night, sure
from tests.support.processes import hypnod, wait_until
from tests.support.sleepers import write_scored
from tests.support.subscriber import Subscriber

STATE = Path("state")
NIGHT = [sure(each) for each in ["W"] * 20 + ["N2"] * 160 + ["W"] * 20]
END = START + timedelta(minutes=100)


@pytest.fixture
def figures(run):
    return lambda *arguments: json.loads(run("report", "--json", *arguments))


@pytest.mark.parametrize("stub", [["W"] * 2, ["W"] * 240, [None] * 500])
def test_what_a_device_sends_after_the_end_is_passed_over_and_named(figures, stub):
    night = store_night(STATE, NIGHT, ended_by="end")
    other = store_night(STATE, stub, start=END, end=None)
    for name in ("bed-1", "bed-1/2026-03-02"):
        report = figures(name)
        assert report["name"] == night
        assert other in report["notes"][0]
    assert figures(other)["name"] == other


@pytest.mark.parametrize(
    ("ended_by", "start", "stages"),
    [
        ("new", END, ["W"] * 20),
        ("end", END, NIGHT),
        ("end", END - timedelta(hours=3), NIGHT[:30]),
    ],
    ids=["the next sleeper, still awake", "a forgotten new", "a clock that is behind"],
)
def test_the_last_night_to_arrive_is_meant(figures, ended_by, start, stages):
    before = store_night(STATE, NIGHT, ended_by=ended_by)
    night = store_night(STATE, stages, start=start)
    report = figures("bed-1")
    assert report["name"] == night
    assert before in report["notes"][0]


def test_yesterdays_night_is_no_candidate(figures):
    store_night(STATE, NIGHT)
    store_night(STATE, NIGHT, start=START + timedelta(days=1))
    assert not any("another night" in note for note in figures("bed-1")["notes"])


@pytest.fixture
def month(run):
    for day in (0, 1, 2, 5):
        start = START + timedelta(days=day)
        night = [each | {"p_apnoea": 0.95 if n < 4 * day else 0.05} for n, each in enumerate(NIGHT)]
        store_night(STATE, [None] * 200 if day == 2 else night, start=start)
        store_night(STATE, ["W"], start=start + timedelta(minutes=100))
    store_night(STATE, NIGHT, bed="bed-2")


def test_the_last_nights_are_those_of_single_reports_without_the_stubs(month, figures):
    nights = figures("bed-1", "--last", "3")["nights"]
    assert [night["from"][:10] for night in nights] == ["2026-03-03", "2026-03-04", "2026-03-07"]
    assert [night["total_sleep_min"] for night in nights] == [80, None, 80]
    assert nights[-1] == figures(nights[-1]["name"])
    assert len(figures("bed-1", "--last", "30")["nights"]) == 4


def test_the_last_nights_are_printed_and_plotted(month, run):
    text = run("report", "bed-1", "--last", "30", "-o", "out")
    assert "No usable signal for 100 of 100 min (03–04 Mar)" in text
    row = next(line for line in text.splitlines() if line.startswith("  06–07 Mar")).split()
    assert row[4::2] == ["80", "00:10", "01:30", "6"]
    name = "out/bed-1_2026-03-01_to_2026-03-07"
    assert row[5] in Path(f"{name}.html").read_text()
    assert imread(f"{name}.png").shape[1] == 1440
    with pytest.raises(HypnodError, match="several nights need a bed"):
        run("report", "bed-1/2026-03-02", "--last", "2")


def test_the_morning_with_the_device_still_on(figures, mosquitto):
    ward = Daemon(Path("ward").absolute(), mosquitto.port, {"bed-1": MQTT_BED})
    with Subscriber(mosquitto.port) as subscriber, ward:
        device = Device(subscriber, "bed-1", ago_s=900)
        wait_until(lambda: subscriber.on("bed-1/status"))
        device.send(range(12))
        wait_until(lambda: ward.metric("hypnod_epochs_total") >= 12)
        assert hypnod("night", "bed-1", "end", "-c", ward.config).returncode == 0
        device.send(range(12, 18))
        wait_until(lambda: len(subscriber.stages()) >= 18)
        night, stub = dict.fromkeys(each["night"] for each in subscriber.stages())
        report = figures("bed-1", "-c", ward.config)
    assert (report["name"], report["time_in_bed_min"]) == (night, 6)
    assert any(stub in note for note in report["notes"])


def test_hindsight_is_used_where_the_night_has_it_unless_live_is_asked_for(run):
    asleep = [sure("N2", views={"eeg": "observed", "ecg": "imputed", "resp": "imputed"})] * 10
    night = [*asleep, None, *asleep]
    store_night(STATE, night, model="m", hindsight=Hindsight.of(load_model()).dump())
    store_night(STATE, night, bed="old")
    for arguments, hindsight in ((["bed-1"], True), (["bed-1", "--live"], False), (["old"], False)):
        report = json.loads(run("report", "--json", *arguments))
        assert (report["hindsight"], report["unscored_min"]) == (hindsight, 0 if hindsight else 0.5)
        assert report["imputed_percent_by_view"]["ecg"] == 100
        run("export", *arguments, "-o", "a.csv")
        assert read_scoring("a.csv").labels[10] == ("N2" if hindsight else None)
        Path("a.csv").unlink()


def test_a_damaged_copy_of_the_model_leaves_the_stages_as_published(figures):
    store_night(STATE, NIGHT, model="m", hindsight=Hindsight.of(load_model()).dump()[:-9])
    report = figures("bed-1")
    assert (report["hindsight"], report["total_sleep_min"]) == (False, 80)
    assert "no hindsight" in report["notes"][0]


def test_the_copy_of_a_model_goes_with_its_last_night(run):
    ids = [store_night(STATE, NIGHT, bed=bed, model="m", hindsight=b"weights") for bed in "ab"]
    store_night(STATE, NIGHT, bed="old")
    with open_store(STATE, write=True) as store:
        last = store.night(ids[1])
        store.delete(ids[0])
        assert store.hindsight(last) == b"weights"
        store.delete(ids[1])
        assert store.hindsight(last) is None


def test_a_daemons_night_has_scores_hindsight_even_from_a_backup(run, mosquitto):
    path = write_scored(Path("night.edf").absolute(), 0, views=("eeg", "ecg"))
    bed = {"sources": [{"type": "replay", "path": path, "speed": 3000}]}
    ward = Daemon(Path("ward").absolute(), mosquitto.port, {"bed-1": bed})
    ward.launch()
    assert ward.process.wait(120) == 0
    STATE.mkdir()
    assert hypnod("backup", STATE.absolute() / "hypnod.db", "-c", ward.config).returncode == 0

    def shares(results):
        return np.array([[*each.probabilities.values()] for each in results])

    stored = shares(of_store(STATE, "bed-1").results.values())
    scored = stage(path, hindsight=True).night.results.values()
    assert stored == pytest.approx(shares(scored), abs=0.01)
    live = of_store(STATE, "bed-1", hindsight=False).results.values()
    smoothed = Hindsight.of(load_model()).restage([*live], {})
    assert np.abs(stored - shares(smoothed)).max() > 0.1
