import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.nights import store_night, sure
from tests.support.recordings import channel, write_edf

STATE = Path("state")
STAGED = ["W"] * 60 + ["N2"] * 180 + ["R"] * 60


def epoch(number, stage, oximeter=True, **fields):
    """A pause and a desaturation to 86% every five minutes, in wake as in sleep."""
    dips = number % 10 == 5
    kinds = ["breathing_pause", *["desaturation"] * oximeter] * dips
    start_s = number * 30 + 2
    measured = {
        "p_apnoea": 0.9 if stage == "R" else 0.1,
        "pause_sensor": "flow",
        "episodes": [
            {"kind": k, "sensor": "s", "start_s": start_s, "duration_s": 14} for k in kinds
        ],
        "vitals": {"heart_rate_bpm": 60, "spo2_percent": 95 if oximeter else None},
    }
    if oximeter:
        lowest, under_s = (86, 6) if dips else (95, 0)
        measured["oxygen"] = {"lowest_percent": lowest, "under_90_s": under_s, "measured_s": 30}
    return sure(stage, 0.999, **measured, **fields)


def report(run, night, *options):
    store_night(STATE, night)
    return json.loads(run("report", "--json", *options))


def test_each_figure_has_its_value_and_range_and_none_is_called_an_ahi(run):
    figures = report(run, [epoch(n, stage) for n, stage in enumerate(STAGED)])
    expected = {
        # All of R by its probability, and the 24 other epochs that hold a pause.
        "disturbed_breathing_min_per_h": 60 * (60 + 24) / 300,
        "breathing_pauses_per_h_of_sleep": 12,
        "desaturations_per_h_of_sleep": 12,
        "lowest_spo2_percent": 86,
    }
    for key, value in expected.items():
        low, high = figures["ranges"][key]
        assert low < figures[key] == pytest.approx(value)
        assert value < high
    by_stage = figures["disturbed_breathing_min_per_h_by_stage"]
    assert by_stage == {"W": 6, "N1": None, "N2": 6, "N3": None, "R": 60}
    assert (figures["spo2_under_90_min"], figures["ranges"]["spo2_under_90_min"]) == (3, None)
    assert (figures["breathing_pauses"], figures["desaturations"]) == (30, 30)
    text = run("report", "-o", "a.html")
    assert "Lowest SpO2" in text
    assert "AHI" not in text + json.dumps(figures)


def test_only_the_period_counts(run):
    figures = report(run, [epoch(n, stage) for n, stage in enumerate(STAGED)], "--from", "120min")
    assert (figures["breathing_pauses"], figures["disturbed_breathing_min_per_h"]) == (6, 60)


def test_an_oximeter_that_fell_off_gives_no_oxygen_figures(run):
    figures = report(run, [epoch(n, stage, oximeter=n < 100) for n, stage in enumerate(STAGED)])
    for key in ("desaturations_per_h_of_sleep", "lowest_spo2_percent", "spo2_under_90_min"):
        assert figures[key] is None
    assert figures["breathing_pauses_per_h_of_sleep"] == 12
    assert figures["notes"][0].startswith("SpO2 was measured for less than half of the time")


def test_without_stages_there_is_oxygen_but_no_hour_of_sleep(run):
    unstaged = dict.fromkeys(("stage", "label", "confidence", "probabilities", "asleep"))
    figures = report(run, [epoch(n, "W") | unstaged for n in range(60)], "-o", "a.png")
    assert (figures["lowest_spo2_percent"], figures["desaturations"]) == (86, 6)
    assert figures["desaturations_per_h_of_sleep"] is None


def test_what_no_sensor_measured_is_not_reported_as_zero(run):
    figures = report(run, [sure(stage) for stage in STAGED])
    assert not [key for key in figures if "breathing" in key or "spo2" in key or "desat" in key]


def test_hypopnoeas_count_as_events_and_as_disturbed_breathing(run):
    def shallow(number):
        start_s = number * 30 + 5
        timed = {
            "sensor": "s",
            "start_s": start_s,
            "duration_s": 20,
            "fall_percent": 3 + number % 8 / 4,
        }
        events = [timed | {"kind": kind} for kind in ("hypopnoea", "desaturation")]
        return {"episodes": events * (number % 4 == 0), "hypopnoea_sensor": "flow", "p_apnoea": 0.1}

    figures = report(run, [epoch(n, stage) | shallow(n) for n, stage in enumerate(STAGED)])
    expected = {
        "hypopnoeas": 75,
        "breathing_events_per_h_of_sleep": 30,
        "desaturations_per_h_of_sleep": 30,
        "desaturations_4_per_h_of_sleep": 15,
        "disturbed_breathing_min_per_h": 15,
        "mean_heart_rate_bpm": 60,
        "mean_spo2_percent": 95,
    }
    assert {key: figures[key] for key in expected} == expected


def test_a_night_in_which_hypopnoeas_were_not_looked_for_has_no_count_of_them(run):
    assert "hypopnoeas" not in report(run, [epoch(n, stage) for n, stage in enumerate(STAGED)])


@pytest.mark.parametrize(("worked", "pauses"), [(range(5), None), (range(100, 130), 3)])
def test_sensors_that_worked_a_tenth_of_the_night_clear_nobody(run, worked, pauses):
    figures = report(run, [epoch(n, s) if n in worked else sure(s) for n, s in enumerate(STAGED)])
    assert figures["breathing_pauses"] == pauses
    assert figures["disturbed_breathing_min_per_h"] is None
    text = run("report")
    assert "none" not in text[text.index("Breathing, oxygen and heart") : text.index("Terms")]
    assert ("Pauses found (in the 15 min that were measured)" in text) == bool(pauses)


def test_disturbed_breathing_from_the_heart_alone_says_so(run):
    report(run, [sure(stage, p_apnoea=0.1) for stage in STAGED])
    assert "Disturbed breathing (from the heart alone)" in run("report")


def test_an_oximeter_alone_has_its_oxygen_figures(run):
    dip = np.interp(np.arange(120), [0, 40, 60, 70, 85], [96, 96, 91, 91, 96]).round()
    write_edf(Path("a.edf"), channel("SpO2", np.tile(dip, 15), rate_hz=1, unit="%", limit=100))
    figures = json.loads(run("report", "a.edf", "--json", "-o", "a.html"))
    assert (figures["desaturations"], figures["desaturations_4_per_h"]) == (15, 30)
    assert (figures["lowest_spo2_percent"], figures["spo2_under_90_min"]) == (91, 0)
    assert figures["total_sleep_min"] is figures["ranges"]["spo2_under_90_min"] is None
    assert "An oximeter alone cannot tell sleep from wake." in run("report", "a.edf")
