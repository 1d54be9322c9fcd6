"""Every output states the night that the report states."""

import csv
import io
import json
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import edfio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypnod.daemon.totals import last_night
from hypnod.formats.answers import Answers, EventAnswer, StageAnswer
from hypnod.formats.scorings import read_scoring
from hypnod.reports import downloads, wording
from hypnod.reports.exports import FORMATS
from hypnod.reports.page import as_html
from hypnod.reports.report import report_on
from hypnod.reports.sources import of_scoring
from hypnod.reports.stored import of_store
from hypnod.reports.study_table import write_table
from hypnod.terms import STAGES
from tests.support.nights import START, store_night, sure

STATE = Path("state")
HEART = {"views": {"eeg": "imputed", "ecg": "observed", "resp": "imputed"}}
CYCLE = ["N1"] * 10 + ["N2"] * 70 + ["N3"] * 50 + ["N2"] * 20 + ["R"] * 30 + ["W"] * 10
STAGED = ["W"] * 40 + CYCLE * 4
COUNTED = ("time_in_bed_min", "total_sleep_min", "sleep_latency_min", "waso_min", "awakenings")

SIGNALS = {
    "all": sure,
    "no EEG": lambda stage: sure(stage, **HEART),
    "unsure": lambda stage: sure(stage, 0.6, label="unsure", **HEART),
    "lost": lambda stage: None,
}
STRETCHES = st.tuples(st.sampled_from(STAGES), st.sampled_from([*SIGNALS]), st.integers(1, 30))


@pytest.fixture
def figures(run):
    return lambda *arguments: json.loads(run("report", "--json", *arguments))


@settings(max_examples=12)
@given(
    st.lists(STRETCHES, max_size=10),
    st.none() | st.integers(0, 200),
    st.none() | st.integers(0, 9000),
)
def test_every_output_agrees_with_the_report(stretches, off_s, on_s):
    stretches = [("W", "all", 8), ("N2", "all", 40), *stretches, ("W", "all", 2)]
    epochs = [SIGNALS[signal](stage) for stage, signal, count in stretches for _ in range(count)]
    marks = {"lights_off": off_s, "lights_on": on_s}
    marks = {name: START + timedelta(seconds=s) for name, s in marks.items() if s is not None}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        night_id = store_night(folder, epochs, **marks)
        night = of_store(folder, night_id)
        stated = report_on(night).as_json()
        for suffix in FORMATS:
            path = folder / f"a{suffix}"
            path.write_bytes(downloads.render(folder, night_id, f"stages{suffix}").content)
            again = of_scoring(scoring := read_scoring(path), "a")
            assert (again.stages, scoring.exported) == (night.stages, True)
            counted = report_on(again).as_json()
            for key in COUNTED:
                assert stated[key] in (None, counted[key]), (suffix, key)
        totals = last_night(folder, "bed-1").model_dump()
        write_table(folder / "table.csv", [("a", stated)])
        (row,) = csv.DictReader((folder / "table.csv").read_text().splitlines())
    for key in COUNTED[1:]:
        assert totals[key] == stated[key] == (float(row[key]) if row[key] else None)
    assert totals["stage_min"] == stated["stage_min"]


def test_a_straps_exports_say_sleep_and_no_stage(run, figures):
    store_night(STATE, [sure(stage, **HEART) for stage in STAGED])
    run("export", "-o", "a.edf", "-o", "a.st", "-o", "a.csv")
    texts = {mark.text for mark in edfio.read_edf("a.edf").annotations}
    assert texts == {"Sleep stage W", "Sleep stage asleep"}
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert Counter(row["stage"] for row in rows) == {"W": 80, "sleep": 720}
    assert [row["best_guess"] for row in rows] == STAGED
    again = figures("--scoring", "a.st")
    assert (again["total_sleep_min"], again["stage_min"]["N2"]) == (360, None)
    assert set(read_scoring("a.st").labels) == {"W", None}
    assert figures()["remarks"]["total_sleep_min"] == "from the heart alone"


@pytest.mark.parametrize(("lost_from", "at"), [(480, "04:00"), (392, "03:16")])
def test_a_lost_eeg_is_named_and_no_figure_rests_on_what_it_did_not_see(
    run, figures, lost_from, at
):
    store_night(STATE, [sure(s, **(HEART if n >= lost_from else {})) for n, s in enumerate(STAGED)])
    report, text = figures(), run("report")
    assert report["stage_min"] == {"W": 40, "N1": None, "N2": None, "N3": None, "R": None}
    assert (report["total_sleep_min"], report["rem_latency_min"]) == (360, 75)
    assert f"The EEG was lost at {at}, so" in text.splitlines()[5]
    assert "No EEG" not in text


def test_rem_that_only_the_heart_suggested_has_no_latency(figures):
    store_night(STATE, [sure(s, **(HEART if n >= 150 else {})) for n, s in enumerate(STAGED)])
    assert figures()["rem_latency_min"] is None


def test_a_brief_loss_of_the_eeg_keeps_its_stages(figures):
    store_night(STATE, [sure(s, **(HEART if n % 50 < 3 else {})) for n, s in enumerate(STAGED)])
    report = figures()
    assert (report["stage_min"]["N3"], report["unstaged_sleep_min"]) == (100, 0)


def test_an_unsure_epoch_begins_no_sleep(figures):
    unsure = sure("N2", 0.5, label="unsure")
    night = [unsure, *map(sure, ["W"] * 75 + CYCLE)]
    night[30] = night[100] = unsure
    store_night(STATE, night)
    report = figures()
    assert (report["sleep_latency_min"], report["total_sleep_min"]) == (38, 90)


def test_no_estimate_has_a_range_of_zero_width(figures):
    store_night(STATE, [sure("N2", 1.0, p_apnoea=0.0)] * 60)
    ranges = figures()["ranges"]
    facts = ("time_in_bed_min", "unscored_min", "unstaged_sleep_min")
    groups = (each for key, each in ranges.items() if key not in facts)
    ends = [end for each in groups for end in (each.values() if isinstance(each, dict) else [each])]
    assert all(low < high for low, high in filter(None, ends))
    assert ranges["sleep_latency_min"] == [0, 0.5]


@pytest.mark.parametrize("rhythm", ["irregular", "fixed"])
def test_the_report_says_why_the_heart_was_not_used(run, rhythm):
    store_night(STATE, [{"stage": None, "heart_rhythm": rhythm}] * 120)
    text = run("report")
    assert "For 1 h 00 min the heartbeat was too" in text.splitlines()[4]
    assert not any(word in text.lower() for word in ("fibrill", "arrhyth", "pace"))


def test_sleep_after_lights_on_is_named_at_the_top(run, figures):
    store_night(STATE, list(map(sure, STAGED)), lights_on=START + timedelta(minutes=40))
    assert (figures()["total_sleep_min"], figures()["sleep_outside_period_min"]) == (20, 340)
    sentence = "Another 5 h 40 min of sleep, between 00:40 and 06:35, came after lights on"
    assert run("report").splitlines()[5].startswith(sentence)


def test_marks_that_are_seconds_apart_are_left_aside_and_no_page_names_a_flag(run):
    off = START + timedelta(hours=1)
    day = [*map(sure, ["W"] * 300 + CYCLE)]
    night = store_night(STATE, day, lights_off=off, lights_on=off + timedelta(seconds=3))
    page = downloads.render(STATE, night, "report.html").content.decode()
    text = page[page.index("<body>") :]
    assert "only 3 s apart, so neither mark is used" in text
    assert "about 1 h 30 min of the 4 h 05 min" in text
    assert not any(word in text for word in ("--", "=`"))


def test_a_download_is_named_and_timed_in_the_readers_zone(run):
    night = store_night(STATE, ["W", "N2"])
    made = downloads.render(STATE, night, "stages.csv", ZoneInfo("America/New_York"))
    assert made.filename == "bed-1_2026-03-01_1800_stages.csv"
    assert b"2026-03-01T18:00:30-05:00" in made.content


def test_an_export_of_more_than_a_day_reads_back(run):
    stages = STAGED + ["W"] * 2080 + STAGED
    store_night(STATE, {n: stages[n] for n in range(0, len(stages), 97)} | {len(stages) - 1: "W"})
    run("export", "-o", "a.edf", "-o", "a.csv", "-o", "a.st")
    for name in ("a.edf", "a.csv", "a.st"):
        assert read_scoring(name).labels == of_store(STATE, "bed-1").stages


def test_the_report_opens_plainly_and_shows_only_the_sensors_that_were_attached(run):
    only_eeg = {"views": {"eeg": "observed", "ecg": "imputed", "resp": "imputed"}}
    store_night(STATE, [sure(s, **only_eeg, sensors={"C4-M1": "ok"}) for s in STAGED])
    text = run("report", "-o", "out")
    first, second, third = text.splitlines()[3:6]
    assert first.startswith("Sleep took up about 6 h 00 min of the 6 h 40 min")
    assert second == "Sleep began after about 20 min, and there were about 4 awakenings."
    assert third == "These are a program's estimates, which no person has checked."
    assert text.count("Deep sleep (N3)") == text.count("Sleep efficiency: ") == 1
    assert not any(word in text for word in ("ECG", "breathing", "lacking"))
    assert Path("out/bed-1_2026-03-02_0000.html").exists()


def test_figures_ranges_and_exports_follow_a_review(run):
    pause = {"kind": "breathing_pause", "sensor": "flow", "start_s": 3000, "duration_s": 14}
    epochs = [sure(stage, 0.7, pause_sensor="flow") for stage in STAGED]
    epochs[100]["episodes"] = [pause]
    night = of_store(STATE, store_night(STATE, epochs))
    signed = {"reviewer": "=AB", "time": datetime(2026, 3, 2, 12, tzinfo=UTC)}
    truth = ["W"] * 60 + STAGED[60:]
    answers = [StageAnswer(epoch=n, stage=stage, **signed) for n, stage in enumerate(truth)]
    removal = EventAnswer(before=night.events[0], **signed)
    before = report_on(night).figures["total_sleep_min"]
    half = report_on(night.reviewed(Answers.of([*answers[:400], removal])))
    assert (half.figures["total_sleep_min"].value, half.figures["breathing_pauses"].value) == (
        350,
        0,
    )
    assert 0 < half.figures["total_sleep_min"].width < 0.7 * before.width
    assert half.figures["sleep_latency_min"].value == 30
    assert "=AB checked 400 of the 800 epochs (50%) and made 1 change" in wording.as_text(half)
    assert b"Signed" in as_html(half)
    rows = list(csv.DictReader(io.StringIO(FORMATS[".csv"](half.night).decode())))
    assert [rows[50][key] for key in ("stage", "best_guess", "checked_by")] == ["W", "N2", "'=AB"]
    whole = night.reviewed(Answers.of(answers))
    assert report_on(whole).figures["total_sleep_min"].range == (350, 350)
    for reviewed, automatic in ((half.night, True), (whole, False)):
        for suffix, export in FORMATS.items():
            Path(f"a{suffix}").write_bytes(export(reviewed))
            assert read_scoring(f"a{suffix}").automatic == automatic


def test_a_straps_day_that_lacks_a_quarter_of_its_beats_has_a_total_sleep(figures):
    day = [sure(stage, 0.95, **HEART) for stage in ["W"] * 1400 + STAGED + ["W"] * 680]
    day[300:1020] = [None] * 720
    store_night(STATE, day)
    report = figures()
    low, high = report["ranges"]["total_sleep_min"]
    assert low <= report["total_sleep_min"] == 360 < high
    assert any(note.startswith("360 min without usable signal") for note in report["notes"])
