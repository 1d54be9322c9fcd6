from collections import Counter
from datetime import datetime

import edfio
import numpy as np
import pytest
import wfdb

from hypnod.errors import HypnodError
from hypnod.formats.scorings import read_scoring
from tests.support.scorings import START, nsrr_xml, profusion_xml, write_edf
from tests.support.wfdb_files import write_annotations


def test_the_exports_of_one_night_agree(data):
    edf = read_scoring(data / "sleep-edf-hypnograms" / "SC4001EC-Hypnogram.edf")
    counts = {"W": 1997, "N1": 58, "N2": 250, "N3": 101, "N4": 119, "R": 125, None: 230}
    assert Counter(edf.labels) == counts
    for name in (
        "edfio/SC4001EC-Hypnogram.bdf",
        "scorings/SC4001E0.tsv-export.txt",
        "scorings/SC4001E0.rdann.txt",
    ):
        other = read_scoring(data / "formats" / name)
        assert other.start == datetime(1989, 4, 24, 16, 13)
        assert other.aligned(edf.start, 86_400) == edf.labels


def test_a_real_remlogic_export_keeps_its_movement_epochs_unscored(data):
    scoring = read_scoring(data / "formats" / "scorings" / "remlogic-nfle1.txt")
    counts = {"W": 23, "N1": 11, "N2": 425, "N3": 76, "N4": 203, "R": 217, None: 9}
    assert (Counter(scoring.labels), scoring.start) == (counts, datetime(2008, 1, 1, 23, 0, 14))


def test_wfdb_labels_keep_their_holes(data):
    for path in (data / "slpdb-beats").glob("*.st"):
        notes = wfdb.read_annotations(path.with_suffix(".st"))
        expected = {
            sample // 7500: {"W": "W", "R": "R"}.get(note[0], f"N{note[0]}")
            for sample, note in zip(notes.sample, notes.aux_note, strict=True)
            if note[0] != "M"
        }
        assert {n: label for n, label in enumerate(read_scoring(path).labels) if label} == expected


def test_a_wfdb_comment_and_a_late_first_label_are_read(tmp_path):
    notes = ["## scored twice", "4 LA", "MT", "R OA"]
    samples = np.array([0, 3000, 6000, 12000])
    write_annotations(tmp_path / "a.st", samples, notes=notes)
    with pytest.raises(HypnodError, match=r"needs a\.hea beside it"):
        read_scoring(tmp_path / "a.st")
    (tmp_path / "a.hea").write_text("a 0 100\n")
    assert read_scoring(tmp_path / "a.st").labels == (None, "N4", None, None, "R")


@pytest.mark.parametrize(
    ("texts", "deep"),
    [
        (
            ["Sleep stage W", "Sleep stage 1", "Movement time", "Sleep stage 4", "Sleep stage R"],
            "N4",
        ),
        (
            ["Sleep stage W", "Sleep stage N1", "Sleep stage ?", "Sleep stage N3", "Sleep stage R"],
            "N3",
        ),
        (["Wake", "N1", "Unscored", "Stage 3", "REM"], "N3"),
    ],
)
@pytest.mark.parametrize("duration_s", [30, None])
def test_edf_annotations_in_each_wording(tmp_path, texts, deep, duration_s):
    marks = [(30 * n, duration_s, text) for n, text in enumerate(texts)]
    events = [(12, None, "Lights off@@EEG F4-A1"), (41.5, 12, "Hypopnea"), (140, None, "Lights on")]
    scoring = read_scoring(write_edf(tmp_path / "a.edf", marks + events))
    assert scoring.labels == ("W", "N1", None, deep, "R")
    assert (scoring.lights_off_s, scoring.lights_on_s) == (12, 140)


def test_a_note_in_another_encoding_does_not_cost_the_stages(tmp_path):
    path = write_edf(tmp_path / "a.edf", [(0, 60, "Sleep stage N2"), (5, None, "Ger#usch")], 60)
    path.write_bytes(path.read_bytes().replace(b"Ger#", b"Ger\xe4"))
    assert read_scoring(path).labels == ("N2", "N2")


def test_a_hypnogram_cut_short_is_refused(tmp_path):
    path = write_edf(tmp_path / "a.edf", [(0, 30, "Sleep stage W"), (30, 30, "Sleep stage R")])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(HypnodError, match="cut short"):
        read_scoring(path)


@pytest.mark.parametrize("xml", [nsrr_xml, profusion_xml])
def test_xml_fixes_the_meaning_of_its_codes(tmp_path, xml):
    (tmp_path / "a.xml").write_text(xml([0, 1, 2, 3, 4, 5, 6, 9]))
    labels = read_scoring(tmp_path / "a.xml", codes="aasm").labels
    assert labels == ("W", "N1", "N2", "N3", "N4", "R", None, None)


def test_a_profusion_event_named_like_a_stage_is_none(tmp_path):
    (tmp_path / "a.xml").write_text(profusion_xml([0, 2]).replace("Arousal (ASDA)", "Wake"))
    assert read_scoring(tmp_path / "a.xml").labels == ("W", "N2")


def test_profusion_states_its_epoch_length(tmp_path):
    (tmp_path / "a.xml").write_text(profusion_xml([0, 1, 2], epoch_s=20))
    assert read_scoring(tmp_path / "a.xml").labels == ("W", "N2")


@pytest.mark.parametrize(
    ("start", "labels"),
    [
        (datetime(2026, 3, 1, 22, 59), (None, None, "W", "N1")),
        (datetime(2026, 3, 1, 23, 0, 30), ("N1", "N2", None, None)),
        (datetime(2026, 3, 1, 22, 59, 50), ("W", "N1", "N2", None)),
        (datetime(2026, 3, 1, 22, 59, 40), (None, "W", "N1", "N2")),
        (datetime(1985, 1, 1, 22, 59), (None, None, "W", "N1")),
        (datetime(2001, 1, 1, 23), ("W", "N1", "N2", None)),
        (None, ("W", "N1", "N2", None)),
    ],
)
def test_a_scoring_is_aligned_by_its_start(tmp_path, start, labels):
    marks = [(0, 30, "Sleep stage W"), (30, 30, "Sleep stage 1"), (60, 30, "Sleep stage 2")]
    assert read_scoring(write_edf(tmp_path / "a.edf", marks)).aligned(start, 125) == labels


def test_another_night_is_not_aligned(tmp_path):
    scoring = read_scoring(write_edf(tmp_path / "a.edf", [(0, 600, "Sleep stage W")]))
    with pytest.raises(HypnodError, match=r"24\.0 h before the recording"):
        scoring.aligned(START.replace(day=2), 600)


def test_a_hypnogram_without_a_start_counts_from_the_recording(tmp_path):
    edfio.Edf([], annotations=[edfio.EdfAnnotation(30, 30, "N2")]).write(tmp_path / "a.edf")
    assert read_scoring(tmp_path / "a.edf").aligned(START, 60) == (None, "N2")


def test_clock_times_need_a_recording_with_a_clock(tmp_path):
    (tmp_path / "a.csv").write_text("time,stage\n23:00:00,W\n23:00:30,N1\n")
    with pytest.raises(HypnodError, match="no start time"):
        read_scoring(tmp_path / "a.csv").aligned(None, 600)
