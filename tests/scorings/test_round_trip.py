"""Whatever hypnod exports comes back in, and counts as a scoring once a person has corrected it."""

import csv
from datetime import datetime

import edfio
import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from hypnod.errors import HypnodError
from hypnod.formats.scorings import read_scoring
from hypnod.reports.exports import FORMATS
from hypnod.reports.night import Night
from hypnod.sources.sleeper import EEG_HZ, signals_of
from hypnod.terms import STAGES
from hypnod.training.data.datasets import find_scored
from tests.support.recordings import channel, write_edf

RUNS = st.lists(st.tuples(st.sampled_from([*STAGES, None]), st.integers(1, 40)), max_size=12)


@pytest.mark.parametrize("suffix", FORMATS)
@given(
    runs=RUNS,
    last=st.sampled_from(STAGES),
    start=st.none() | st.datetimes(datetime(2000, 1, 1), datetime(2080, 1, 1)),
    automatic=st.booleans(),
)
def test_an_export_reads_back(tmp_path_factory, suffix, runs, last, start, automatic):
    stages = (*(stage for stage, count in runs for _ in range(count)), last, last)
    start = start and start.replace(microsecond=0)
    path = tmp_path_factory.mktemp("export") / f"a{suffix}"
    path.write_bytes(FORMATS[suffix](Night("a", stages, start, automatic=automatic)))
    scoring = read_scoring(path)
    assert scoring.labels == stages
    assert scoring.start == (None if suffix in (".st", ".annot") else start)
    # Without the model's probabilities, a table has only times and stages.
    assert scoring.exported == (automatic and suffix != ".csv")


def correct_csv(path, stage):
    """As a spreadsheet in another locale saves it."""
    rows = list(csv.reader(path.read_text().splitlines()))
    rows[2][2] = stage or rows[2][2]
    lines = (";".join(row).replace(".", ",").replace("true", "TRUE") for row in rows)
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")


def correct_edf(path, stage):
    edf = edfio.read_edf(path)
    labels = [stage or old if n == 1 else old for n, old in enumerate(read_scoring(path).labels)]
    notes = [edfio.EdfAnnotation(30 * n, 30, label) for n, label in enumerate(labels)]
    edfio.Edf([], recording=edf.recording, starttime=edf.starttime, annotations=notes).write(path)


def correct_st(path, stage):
    notes = wfdb.read_annotations(path.with_suffix(".st"))
    content, old = path.read_bytes(), notes.aux_note[1].encode()
    at = [n for n in range(len(content)) if content[n : n + 2] == b"\x01\xfc"][1] + 2
    assert content[at : at + 1] == old
    path.write_bytes(content[:at] + (stage.encode() if stage else old) + content[at + 1 :])


@pytest.mark.parametrize(
    ("suffix", "correct"), [(".csv", correct_csv), (".edf", correct_edf), (".st", correct_st)]
)
def test_an_export_is_a_scoring_only_once_it_is_corrected(run, tmp_path, suffix, correct):
    eeg = np.concatenate([signals_of(0, number)["eeg"] for number in range(4)])
    recording = write_edf(tmp_path / "a.edf", channel("C4-M1", eeg, rate_hz=EEG_HZ))
    export = tmp_path / f"a_stages{suffix}"
    assert run("export", recording, "-o", export).code == 0
    untouched, staged, notes = export.read_bytes(), read_scoring(export).labels, []
    correct(export, None)
    with pytest.raises(HypnodError, match="found no recording with a scoring"):
        find_scored([str(tmp_path)], on_note=notes.append)
    assert "no correction shows" in notes[0]
    with pytest.raises(HypnodError, match="no correction shows"):
        find_scored([str(recording), str(export)])

    stage = "R" if staged[1] != "R" else "W"
    export.write_bytes(untouched)
    correct(export, stage)
    (found,) = find_scored([str(tmp_path)], on_note=notes.append)
    assert found.labels == (staged[0], stage, *staged[2:])
    assert "corrected after hypnod exported" in notes[-1]
