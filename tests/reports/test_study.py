"""Many nights in one table, one night in many files, and the hand-overs to other libraries."""

import csv
import json
import warnings
from datetime import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import hypnod
from hypnod.cli import app
from hypnod.errors import HypnodError
from hypnod.formats.answers import Answers, StageAnswer
from hypnod.reports import hand_overs
from hypnod.reports.band_powers import band_powers
from hypnod.reports.exports import as_luna
from hypnod.reports.night import Night
from hypnod.terms import STAGES
from tests.support.eeg import eeg_channel
from tests.support.nights import START, store_night
from tests.support.recordings import channel, write_edf


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def site(run):
    for name in ("b", "=a"):
        write_edf(Path(f"site/{name}.edf"), eeg_channel("C3-A2", 600))
    Path("site/b.txt").write_text("W\n" * 10 + "N2\n" * 10)


def test_a_folder_gives_a_row_a_night_and_a_bad_file_says_why(site, run):
    Path("site/broken.edf").write_bytes(b"0       " + b"x" * 100)
    night = store_night(Path("state"), ["W", "N2"])
    result = CliRunner().invoke(app, ["report", "site", "bed-1", "--table", "t.csv"])
    alone, scored, broken, stored = rows_of("t.csv")
    assert result.exit_code == 1
    assert (alone["name"], alone["agreement.kappa"], stored["name"]) == ("'=a", "", night)
    assert "broken.edf" in broken["error"]
    assert broken["total_sleep_min"] == scored["error"] == ""
    figures = json.loads(run("report", "site/b.edf", "--scoring", "site/b.txt", "--json"))
    ends = [float(scored[f"stage_min.N3_{end}"]) for end in ("low", "high")]
    assert ends == figures["ranges"]["stage_min"]["N3"]
    assert float(scored["agreement.kappa"]) == figures["agreement"]["kappa"]
    assert float(scored["scorer.total_sleep_min"]) == 5
    assert any(float(scored[f"band_power_uv2.{stage}.alpha"] or 0) for stage in STAGES)


def test_a_table_resumes_and_redoes_what_has_changed(site, run):
    def done_before():
        result = CliRunner().invoke(app, ["report", "site", "--table", "t.csv"])
        return result.stderr.count("already done")

    assert done_before() == 0
    first = Path("t.csv").read_text()
    assert (done_before(), Path("t.csv").read_text()) == (2, first)
    Path("site/b.txt").write_text("W\n" * 200)
    assert done_before() == 1
    row = rows_of("t.csv")[1]
    assert "its scoring is not used" in row["notes"]
    assert row["time_in_bed_min"] == "10.0"


def test_a_table_replaces_no_other_file(site, run):
    Path("a.csv").write_text("onset,stage\n")
    with pytest.raises(HypnodError, match="holds something else"):
        run("report", "site", "--table", "a.csv")


def test_score_takes_a_folder(site, run):
    run("score", "site", "-o", "out")
    assert sorted(path.name for path in Path("out").glob("*.csv")) == ["=a.csv", "b.csv"]


def test_band_powers_are_those_of_the_signal(run):
    lead = eeg_channel("C3-A2", 600)
    tone = 8 * np.sin(2 * np.pi * 14 * np.arange(len(lead.data)) / lead.sampling_frequency)
    louder = channel("C3-A2", lead.data + tone, rate_hz=lead.sampling_frequency)
    awake = Answers.of(StageAnswer(epoch=n, stage="W", reviewer="a", time=START) for n in range(3))
    powers = [
        band_powers(hypnod.stage(write_edf(Path("a.edf"), each)).night.reviewed(awake), range(3))
        for each in (lead, louder)
    ]
    plain, with_tone = (each["band_power_uv2"]["W"] for each in powers)
    assert with_tone["sigma"] - plain["sigma"] == pytest.approx(8**2 / 2, rel=0.15)
    assert with_tone["alpha"] == pytest.approx(plain["alpha"], rel=0.02)
    assert sum(powers[0]["band_power_percent"]["W"].values()) == pytest.approx(100, abs=0.1)
    assert set(powers[0]["band_power_uv2"]["R"].values()) == {None}


def test_files_are_one_night_only_when_joined(run):
    for name, minute in (("a.edf", 0), ("b.edf", 15)):
        write_edf(Path(name), eeg_channel("C3-A2", 600), starttime=time(23, minute))
    for command in (["report"], ["score"], ["export", "-o", "a.csv"]):
        with pytest.raises(HypnodError, match="--join"):
            run(*command, "a.edf", "b.edf")
    figures = json.loads(run("report", "b.edf", "a.edf", "--join", "--json"))
    assert figures == hypnod.stage(["a.edf", "b.edf"], hindsight=True).figures()
    assert figures["time_in_bed_min"] == 25
    run("export", "a.edf", "b.edf", "--join", "-o", "a.csv")
    assert {(row["stage"], row["eeg"]) for row in rows_of("a.csv")[20:30]} == {("", "missing")}
    assert len(rows_of("a.csv")) == len(run("score", "a.edf", "b.edf", "--join").split()) - 1 == 50


def test_yasa_and_mne_take_a_night_with_gaps(run):
    with warnings.catch_warnings(action="ignore"):
        _, mne = pytest.importorskip("yasa"), pytest.importorskip("mne")
    path = write_edf(Path("a.edf"), eeg_channel("C3-A2", 600, flat_s=(120, 240)))
    night = hypnod.stage(path)
    statistics, stages = night.to_yasa().sleep_statistics(), night.night.stages
    assert statistics["UNS"] == night.figures()["unscored_min"] >= 2
    assert statistics["TST"] == sum(stage not in (None, "W") for stage in stages) / 2
    raw = mne.io.read_raw_edf(path, verbose="error").set_annotations(night.to_annotations())
    codes = {f"Sleep stage {stage or '?'}": code for code, stage in enumerate({*stages})}
    events, _ = mne.events_from_annotations(raw, codes, chunk_duration=30, verbose="error")
    assert events[:, 2].tolist() == [codes[f"Sleep stage {stage or '?'}"] for stage in stages]


def test_yasa_gets_two_stages_where_sleep_has_no_stage():
    with warnings.catch_warnings(action="ignore"):
        pytest.importorskip("yasa")
    night = Night("a", ("W", "N2", "sleep", None), None)
    assert list(hand_overs.to_yasa(night).hypno) == ["WAKE", "SLEEP", "SLEEP", "UNS"]
    assert list(hand_overs.to_yasa(night, 5).hypno) == ["WAKE", "N2", "UNS", "UNS"]


def test_luna_attaches_the_export_and_counts_the_same_sleep(run):
    with warnings.catch_warnings(action="ignore"):
        luna = pytest.importorskip("lunapi")
    write_edf(Path("a.edf"), eeg_channel("C3-A2", 600))
    stages = ("W",) * 4 + ("N1", "N2", "N2", None, "N3", "N3", "N3") + ("R",) * 5 + ("W",) * 4
    Path("a.annot").write_bytes(as_luna(Night("a", stages, None, 60, 540)))
    project = luna.proj(verbose=False)
    project.silence(True)
    night = project.inst("a")
    night.attach_edf("a.edf")
    night.attach_annot("a.annot")
    night.eval("HYPNO")
    totals = night.table("HYPNO").iloc[0]
    assert (totals["TST"], totals["TIB"], totals["SOL"]) == (5.5, 8, 1)
    minutes = night.table("HYPNO", "SS").set_index("SS")["MINS"]
    assert [minutes[stage] for stage in ("N1", "N2", "N3", "R")] == [0.5, 1, 1.5, 2.5]
