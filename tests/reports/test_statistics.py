import warnings
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from hypnod.formats.scorings import read_scoring
from hypnod.reports.epochs import stages_of
from hypnod.reports.figures import values_of
from hypnod.reports.sleep import counted
from hypnod.reports.statistics import agreement
from hypnod.terms import STAGES


def night(text):
    return tuple(None if word == "?" else word for word in text.split())


def sleep_figures(stages):
    return SimpleNamespace(**values_of(counted(stages)))


def test_gaps_pass_as_time_but_are_neither_wake_nor_sleep():
    figures = sleep_figures(night("W ? W N1 N2 ? N2 W ? W N3 R ? W W ?"))
    assert (figures.time_in_bed_min, figures.total_sleep_min, figures.unscored_min) == (8, 2.5, 2.5)
    assert (figures.sleep_latency_min, figures.rem_latency_min) == (1.5, 4)
    assert (figures.waso_min, figures.final_wake_min, figures.awakenings) == (2, 1, 2)
    assert figures.sleep_efficiency_percent == 31.25
    assert figures.stage_min == {"W": 3, "N1": 0.5, "N2": 1, "N3": 0.5, "R": 0.5}


@pytest.mark.parametrize("text", ["W W W", "? ?"])
def test_a_night_without_sleep_has_no_latencies(text):
    figures = sleep_figures(night(text))
    assert (figures.total_sleep_min, figures.sleep_efficiency_percent, figures.awakenings) == (
        0,
        0,
        0,
    )
    assert figures.sleep_latency_min is figures.rem_latency_min is figures.waso_min is None


def test_no_rem_differs_from_rem_at_sleep_onset():
    assert sleep_figures(night("W N2")).rem_latency_min is None
    assert sleep_figures(night("W R")).rem_latency_min == 0


@given(st.lists(st.tuples(*[st.sampled_from([*STAGES, None])] * 2)))
def test_kappa_is_cohens_over_the_epochs_that_both_staged(more):
    pairs = [("W", "W"), ("N2", "N2"), *more]
    both = [pair for pair in pairs if all(pair)]
    agreed = agreement(*zip(*pairs, strict=True))
    assert agreed.epochs == len(both)
    assert agreed.kappa == pytest.approx(cohen_kappa_score(*zip(*both, strict=True)), abs=1e-3)


def test_figures_equal_yasas_but_for_the_documented_definitions(data):
    with warnings.catch_warnings(action="ignore"):
        yasa, mne = pytest.importorskip("yasa"), pytest.importorskip("mne")
    names = {
        "W": "WAKE",
        "1": "N1",
        "2": "N2",
        "3": "N3",
        "4": "N3",
        "R": "REM",
        "?": "UNS",
        "time": "ART",
    }
    paths = sorted((data / "sleep-edf-hypnograms").glob("*.edf"))
    assert len(paths) == 54
    for path in paths:
        labels = [
            names[mark["description"].split()[-1]]
            for mark in mne.read_annotations(path)
            for _ in range(int(mark["duration"]) // 30)
        ]
        theirs = yasa.Hypnogram(labels).sleep_statistics()
        ours = sleep_figures(stages_of(read_scoring(path).labels))
        assert (ours.time_in_bed_min, ours.total_sleep_min) == (theirs["TIB"], theirs["TST"])
        assert ours.sleep_efficiency_percent == pytest.approx(theirs["SE"], abs=0.0051)
        assert ours.sleep_latency_min == theirs["SOL"]
        assert ours.rem_latency_min == theirs["Lat_REM"] - theirs["SOL"]
        assert ours.waso_min - ours.final_wake_min == theirs["WASO"]
        assert ours.unscored_min == theirs.get("ART", 0) + theirs.get("UNS", 0)
        assert list(ours.stage_min.values()) == [
            theirs[s] for s in ("WAKE", "N1", "N2", "N3", "REM")
        ]
        known = [label for label in labels if label not in ("ART", "UNS")]
        without_gaps = yasa.Hypnogram(known).sleep_statistics()
        assert ours.awakenings == round(without_gaps["SFI"] * without_gaps["TST"] / 60)
