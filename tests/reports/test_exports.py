import csv
import json
from datetime import datetime, timedelta
from pathlib import Path

import edfio
import pytest
import wfdb

from hypnod.errors import HypnodError
from hypnod.formats.scorings import read_scoring
from hypnod.sensors.intake import Marker
from hypnod.training.data.datasets import find_scored
from tests.support.nights import START, store_night, sure
from tests.support.scorings import write_edf

STAGES = ("W", "W", "N1", None, None, "N3", "R")


@pytest.fixture
def exported(run):
    night = {n: {"stage": s, "sensors": {"=cmd|' /c calc'!A1": "ok"}} for n, s in enumerate(STAGES)}
    del night[4]
    start = START + timedelta(seconds=0.4)
    store_night(Path("state"), night, start=start, lights_off=start + timedelta(seconds=30))
    run("export", "bed-1", "-o", "night.edf", "-o", "night.st", "-o", "night.csv")


def test_mne_reads_the_edf(exported):
    marks = pytest.importorskip("mne").read_annotations("night.edf")
    assert list(zip(marks.onset, marks.duration, marks.description, strict=True)) == [
        (0, 60, "Sleep stage W"),
        (30, 0, "Lights off"),
        (60, 30, "Sleep stage N1"),
        (90, 60, "Sleep stage ?"),
        (150, 30, "Sleep stage N3"),
        (180, 30, "Sleep stage R"),
    ]
    assert read_scoring(Path("night.edf")).start == datetime(2026, 3, 2)


def test_wfdb_reads_the_notes(exported):
    notes = wfdb.read_annotations("night.st")
    epochs = notes.sample // (30 * notes.fs)
    expected = [(0, "W"), (1, "Lights off"), (1, "W"), (2, "1"), (5, "3"), (6, "R")]
    assert list(zip(epochs, notes.aux_note, strict=True)) == expected


def test_the_csv_has_every_epoch_and_no_cell_that_a_spreadsheet_would_run(exported):
    rows = list(csv.DictReader(Path("night.csv").read_text().splitlines()))
    assert [(int(row["onset_s"]), row["stage"] or None) for row in rows] == [
        (30 * n, stage) for n, stage in enumerate(STAGES)
    ]
    assert (rows[2]["p_N1"], rows[2]["start"]) == ("0.8000", "2026-03-02T00:01:00+01:00")
    assert all(cell[0].isalnum() for row in rows for cell in row.values() if cell)


@pytest.mark.parametrize("name", ["night.edf", "night.st", "night.csv"])
def test_an_export_reads_back_and_is_not_trained_on(exported, run, name):
    assert read_scoring(Path(name)).labels == STAGES
    report = json.loads(run("report", "bed-1", "--scoring", name, "--json"))
    assert report["agreement"]["accuracy_percent"] == 100
    write_edf(Path("site/a.edf"), signal_s=210, start=datetime(2026, 3, 2))
    Path(name).rename(f"site/a_{name}")
    with pytest.raises(HypnodError, match="no recording with a scoring"):
        find_scored(["site"])


def test_an_export_with_a_corrected_stage_is_a_persons_scoring(exported, run):
    table = Path("night.csv")
    table.write_text(table.read_text().replace("60,30,N1,", "60,30,N2,"))
    edf = Path("night.edf")
    edf.write_bytes(edf.read_bytes().replace(b"Sleep stage N1", b"Sleep stage N2"))
    for path in (table, edf):
        report = json.loads(run("report", "--scoring", path, "--json"))
        assert (report["automatic"], report["ranges"]["stage_min"]["N2"]) == (False, [0.5, 0.5])


@pytest.mark.parametrize("name", ["b.edf", "b.csv"])
@pytest.mark.parametrize("day", ["", "2026-03-01 "])
def test_a_converted_scoring_keeps_its_clock_and_stays_a_scorers(run, name, day):
    Path("a.txt").write_text(f"time,stage\n{day}23:01:00,N2\n{day}23:01:30,S4\n")
    run("export", "--scoring", "a.txt", "-o", name)
    scoring = read_scoring(Path(name))
    assert scoring.aligned(datetime(2026, 3, 1, 23), 120) == (None, None, "N2", "N3")
    assert not scoring.automatic


def test_no_file_is_replaced(run):
    Path("a.csv").write_text("W\n")
    with pytest.raises(HypnodError, match=r"a\.csv exists"):
        run("export", "--scoring", "a.csv", "-o", "b.edf", "-o", "a.csv")
    assert [path.read_text() for path in Path().iterdir()] == ["W\n"]


@pytest.fixture
def experiment(run):
    pause = {"kind": "breathing_pause", "sensor": "flow", "start_s": 50.5, "duration_s": 14}
    texts = ["W", "Lights on", '=1+1;@A1,"x"\n\x14夜', "long " * 99]
    markers = [Marker(65.25 + 30 * n, text, "cues") for n, text in enumerate(texts)]
    night = [sure("W"), sure("N2"), sure("N2", label="NREM", episodes=[pause]), None, sure("N3")]
    store_night(Path("state"), night, markers=markers)
    run("export", "-o", "a.edf", "-o", "a.st", "-o", "a.csv", "--markers", "log.csv")


def test_pauses_and_markers_are_annotations_and_never_stages(experiment):
    marks = [(a.onset, a.duration, a.text) for a in edfio.read_edf("a.edf").annotations]
    assert {(50.5, 14, "Breathing pause"), (65.25, None, "Marker: W")} <= set(marks)
    assert {"Breathing pause duration: 14", "Marker: W"} <= set(
        wfdb.read_annotations("a.st").aux_note
    )
    events = [row["events"] for row in csv.DictReader(Path("a.csv").read_text().splitlines())]
    assert events[:3] == ["", "Breathing pause at 50.5 s for 14 s", "Marker: W at 65.25 s"]
    for name in ("a.edf", "a.st", "a.csv"):
        scoring = read_scoring(Path(name))
        assert (scoring.labels, scoring.lights_on_s) == (("W", "N2", "N2", None, "N3"), None)
        assert scoring.automatic


def test_the_marker_log_gives_each_markers_stage_and_no_formula(experiment):
    _, first, in_gap, formula, after = csv.reader(Path("log.csv").read_text().splitlines())
    assert first == ["2026-03-02T00:01:05.250+01:00", "65.250", "2", "W", "cues", "N2", "NREM"]
    assert in_gap[5:] == after[5:] == ["", ""]
    assert formula[3] == "'=1+1;'@A1,\"x\"  夜"
