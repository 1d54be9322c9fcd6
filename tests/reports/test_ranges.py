import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypnod.reports import sleep
from hypnod.reports.draws import WITH_EEG, ErrorSizes, draw_hypnograms
from hypnod.terms import STAGES
from tests.support.nights import store_night, sure

STATE = Path("state")
CYCLE = ["N1"] * 10 + ["N2"] * 70 + ["N3"] * 50 + ["N2"] * 20 + ["R"] * 30 + ["W"] * 10
STAGED = ["W"] * 40 + CYCLE * 4
NIGHT = [sure(stage) for stage in STAGED]
SLEEP_MIN = 360
TOTALS = ("total_sleep_min", "sleep_efficiency_percent", "waso_min", "awakenings")
HEART = {"views": {"eeg": "imputed", "ecg": "observed", "resp": "imputed"}}


@pytest.fixture
def report(run):
    def report(night, bed="bed-1"):
        store_night(STATE, night, bed=bed)
        return json.loads(run("report", bed, "--json"))

    return report


def flat(figures):
    for key, value in figures.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value


def test_an_intact_night_is_sharp_and_each_figure_lies_in_its_range(report):
    figures = report(NIGHT)
    values = dict(flat(figures))
    assert (figures["total_sleep_min"], figures["notes"]) == (SLEEP_MIN, [])
    for key, (low, high) in flat(figures["ranges"]):
        assert low <= values[key] <= high, key
    assert sleep.counted(tuple(STAGED)).keys() == dict(flat(figures["ranges"])).keys()
    low, high = figures["ranges"]["total_sleep_min"]
    assert SLEEP_MIN - 30 < low < high < SLEEP_MIN + 30


def test_doubt_about_clear_wake_puts_no_rem_or_deep_sleep_at_the_start_of_the_night():
    """A calibrated model is never sure: it leaves a tenth to the stages in their usual shares."""
    usual = np.array([0.2, 0.11, 0.41, 0.11, 0.17])
    stages = tuple(["W"] * 80 + CYCLE * 4)
    chances = 0.9 * np.eye(5)[sleep.codes_of(stages)[0]] + 0.1 * usual
    draws = draw_hypnograms(chances, np.ones(len(stages), bool))
    missed = draws[:, :79][draws[:, :79] > 0]
    assert np.mean(missed == STAGES.index("N1")) > 0.6
    assert np.mean(missed >= STAGES.index("N3")) < 0.1
    assert sleep.with_ranges(stages, draws, WITH_EEG)["rem_latency_min"].range[0] > 60


def test_an_hour_without_signal_widens_the_range_to_what_it_may_have_held(report):
    cut = report([None if 250 <= n < 370 else epoch for n, epoch in enumerate(NIGHT)], "cut")
    (low, high), intact = cut["ranges"]["total_sleep_min"], report(NIGHT)["ranges"]
    assert low <= cut["total_sleep_min"] == SLEEP_MIN - 60
    assert high >= SLEEP_MIN
    assert high - low > np.ptp(intact["total_sleep_min"]) + 30
    assert cut["notes"][0] == "Every signal was lost at 02:05 and came back at 03:05"
    assert cut["notes"][1].startswith("60 min without usable signal")


def test_bridged_epochs_have_a_stage_and_still_count_as_time_without_signal(report):
    def bridging(every):
        blind = {"views": dict.fromkeys(("eeg", "ecg", "resp"), "missing"), "reliable": False}
        return [e | blind if n % every == 1 else e for n, e in enumerate(NIGHT)]

    some, half = report(bridging(5), "b"), report(bridging(2), "c")
    assert (some["total_sleep_min"], some["unscored_min"]) == (SLEEP_MIN, 0)
    assert some["notes"] == ["80 min without usable signal took their neighbours' stages"]
    assert half["total_sleep_min"] is None
    assert "No usable signal for 200 of 400 min" in half["notes"][0]


@pytest.mark.parametrize(
    ("lost", "latency_min"), [(range(400, 800), 20), (range(400), None), (range(800), None)]
)
def test_half_a_night_without_signal_gives_no_totals(report, lost, latency_min):
    figures = report([None if n in lost else epoch for n, epoch in enumerate(NIGHT)])
    for key in TOTALS:
        assert figures[key] is figures["ranges"][key] is None
    assert set(figures["stage_min"].values()) == {None}
    assert (figures["sleep_latency_min"], figures["time_in_bed_min"]) == (latency_min, 400)
    assert figures["notes"][-1].startswith(f"No usable signal for {len(lost) / 2:g} of 400 min")


def test_without_eeg_sleep_is_told_and_its_stages_are_not(report, run):
    night = [sure("W", **HEART) if s == "W" else sure("N2", label="sleep", **HEART) for s in STAGED]
    figures = report(night)
    assert figures["total_sleep_min"] == figures["label_min"]["sleep"] == SLEEP_MIN
    assert figures["stage_min"] == {"W": 40, "N1": None, "N2": None, "N3": None, "R": None}
    assert figures["rem_latency_min"] is None
    text = run("report", "-o", "a.html")
    for shown in (text, Path("a.html").read_text()):
        assert "No EEG: sleep stages cannot be told" in shown
        assert "Asleep, stage unknown" in shown
        assert "{:.1f}–{:.1f}".format(*figures["ranges"]["total_sleep_min"]) in shown
    assert ["REM", "latency", "unknown"] in [line.split() for line in text.splitlines()]


def test_a_night_that_may_as_well_be_sleep_is_not_called_sleepless(report):
    figures = report([sure("W", 0.55, label="unsure", **HEART)] * 60)
    assert figures["total_sleep_min"] is figures["sleep_latency_min"] is None
    assert "too ambiguous for a useful range. Unknown: total sleep time" in figures["notes"][1]


def test_a_sleepless_night_is_told_from_an_unknown_one(report):
    figures = report([sure("W", 0.9999)] * 60)
    assert (figures["total_sleep_min"], figures["sleep_latency_min"]) == (0, None)
    assert figures["notes"] == ["no sleep was found, so there is no latency to it"]


def test_stray_rem_ends_a_scorers_latency_and_not_a_models(report, run):
    night = [sure("R", 0.6) if n in (60, 61) else sure(s, 0.999) for n, s in enumerate(STAGED)]
    assert report(night)["rem_latency_min"] == 75
    Path("a.txt").write_text("\n".join(epoch["stage"] for epoch in night))
    scored = json.loads(run("report", "--scoring", "a.txt", "--json"))
    assert (scored["rem_latency_min"], scored["ranges"]["rem_latency_min"]) == (10, [10, 10])
    assert "range" not in run("report", "--scoring", "a.txt")


def test_a_programs_file_is_called_so_and_claims_no_exactness(report, run):
    report(NIGHT)
    run("export", "-o", "a.edf")
    again = json.loads(run("report", "--scoring", "a.edf", "--json"))
    assert (again["total_sleep_min"], again["ranges"]["total_sleep_min"]) == (SLEEP_MIN, None)
    assert "a program's automatic scoring, read as EDF" in run("report", "--scoring", "a.edf")


def test_draws_keep_each_epochs_probabilities_and_their_errors_do_not_average_out():
    chances = np.array([0.3, 0.1, 0.35, 0.05, 0.2])
    codes = draw_hypnograms(np.tile(chances, (900, 1)), np.ones(900, bool), ErrorSizes(1, 1, 1, 0))
    assert np.bincount(codes.ravel()) / codes.size == pytest.approx(chances, abs=0.04)
    if_independent = (0.3 * 0.7 / 900) ** 0.5
    assert (codes == 0).mean(1).std() > 10 * if_independent


def test_neither_plain_wake_nor_a_gap_in_it_is_drawn_as_sleep():
    plain_wake, n2 = [0.93, 0.02, 0.03, 0.01, 0.01], [0.02, 0.03, 0.9, 0.03, 0.02]
    chances = np.repeat([plain_wake, n2], 240, axis=0)
    chances[100:104] = np.nan
    codes = draw_hypnograms(chances, ~np.isnan(chances[:, 0]))
    assert np.quantile(sleep.measure(codes)["sleep_latency_min"], 0.05) > 115


@given(st.lists(st.sampled_from([*STAGES, None]), min_size=1, max_size=40), st.booleans())
def test_any_figure_is_in_its_range_or_has_none(stages, eeg):
    stages, has_eeg = tuple(stages), np.array([eeg and bool(stage) for stage in stages])
    certain = np.array([[s == each if s else np.nan for each in STAGES] for s in stages], float)
    figures = sleep.with_ranges(stages, draw_hypnograms(certain, has_eeg), WITH_EEG)
    for figure in sleep.without_unsupported(figures, stages, has_eeg).values():
        if figure.value is None:
            assert figure.range is None
        else:
            assert 0 <= figure.range[0] <= figure.value <= figure.range[1]


def test_a_real_night_with_eeg_stays_sharp(run, data):
    """The shipped model learnt from this night, so it is no measure of accuracy."""
    night = data / "ucddb-night" / "ucddb022"
    figures = json.loads(run("report", night, "--scoring", night.with_suffix(".st"), "--json"))
    assert np.ptp(figures["ranges"]["total_sleep_min"]) <= 65
    for key in ("total_sleep_min", "rem_latency_min"):
        assert figures[key] == pytest.approx(figures["scorer"][key], abs=30)
