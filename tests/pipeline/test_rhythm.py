"""Made-up hearts and breaths test what a rhythm does to a result. Real ones hold the figures."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rhythm import measure, share
from hypnod.models.rhythm import rhythms_of
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Epoch, Sensor, Window
from hypnod.training.data.breathing import windows_of
from hypnod.training.data.rhythms import hearts, usable_beats
from hypnod.training.fit.rhythm import train
from tests.sensors.test_quality import ecg, ppg
from tests.support.breathing import RATE_HZ, breathing
from tests.support.sleepers import shipped, simulated

COUNT = 250
SINUS_S = 0.9 + 0.04 * np.sin(np.arange(COUNT) * 1.4) + 0.04 * np.sin(np.arange(COUNT) / 4)
HEARTS = {
    "sinus": (SINUS_S, "usual"),
    "one early beat a minute": (SINUS_S * np.resize([1] * 64 + [0.7, 1.3], COUNT), "usual"),
    "fibrillation": (np.random.default_rng(0).lognormal(-0.2, 0.2, COUNT), "irregular"),
    "bigeminy": (SINUS_S * np.resize([0.7, 1.3], COUNT), "irregular"),
    "every fifth beat early": (SINUS_S * np.resize([1, 1, 1, 0.7, 1.3], COUNT), "irregular"),
    "paced": (np.random.default_rng(0).normal(1, 0.002, COUNT), "fixed"),
}


def heart_windows(intervals_s, sensor="strap", epochs=5):
    beats_s = 0.3 + np.cumsum(intervals_s)
    if sensor == "strap":
        return [Window(Sensor(sensor, "ecg", None), each) for each in usable_beats(beats_s, epochs)]
    draw = {"ecg": ecg, "ppg": ppg}[sensor]
    rows = (draw(125, beats_s - 30 * number) for number in range(epochs))
    return [Window(Sensor(sensor, sensor, 125), row) for row in rows]


def staged(*tracks, restart=False):
    monitor, results = Monitor(shipped()), []
    for number, windows in enumerate(zip(*tracks, strict=True)):
        results += monitor.analyse([Epoch(number, windows)])
        if restart:
            monitor = Monitor(shipped(), saved=monitor.dump())
    return results


def eeg_windows(epochs=5):
    return [w for epoch in simulated()[:epochs] for w in epoch.windows if w.sensor.kind == "eeg"]


@pytest.mark.parametrize("sensor", ["strap", "ecg", "ppg"])
@pytest.mark.parametrize("heart", HEARTS)
def test_only_a_usual_rhythm_tells_of_sleep_and_any_has_a_rate(heart, sensor):
    intervals_s, rhythm = HEARTS[heart]
    for result in staged(heart_windows(intervals_s, sensor)):
        assert (result.heart_rhythm, result.sensors) == (rhythm, {sensor: "ok"})
        assert result.vitals.heart_rate_bpm == pytest.approx(60 / intervals_s.mean(), abs=7)
        assert (result.stage is None, result.p_apnoea is None) == (rhythm != "usual",) * 2


@pytest.mark.parametrize("heart", ["fibrillation", "paced"])
def test_beside_an_eeg_such_a_heart_is_imputed_as_if_it_were_lost(heart):
    windows = heart_windows(HEARTS[heart][0])
    lost = [Window(window.sensor, np.zeros(0)) for window in windows]
    pairs = zip(staged(eeg_windows(), windows), staged(eeg_windows(), lost), strict=True)
    for result, without in pairs:
        assert result.views["ecg"] == "imputed"
        assert result.probabilities == pytest.approx(without.probabilities)
        assert without.heart_rhythm is None


def test_the_heart_counts_again_when_a_spell_is_over_whatever_the_restarts():
    intervals_s = np.concatenate([SINUS_S[:100], HEARTS["fibrillation"][0][:108], SINUS_S])
    windows = heart_windows(intervals_s, epochs=12)
    results = staged(windows, restart=True)
    rhythms = [result.heart_rhythm for result in results]
    assert (rhythms[:3], rhythms[3:6], rhythms[9:]) == (
        ["usual"] * 3,
        ["irregular"] * 3,
        ["usual"] * 3,
    )
    assert rhythms == rhythms_of([window.samples for window in windows])
    assert results[-1].views["ecg"] == "observed"


def test_a_pulse_wave_does_not_speak_for_a_heart_that_the_ecg_shows_to_be_irregular():
    results = staged(heart_windows(HEARTS["bigeminy"][0], "ecg"), heart_windows(SINUS_S, "ppg"))
    assert {(result.heart_rhythm, result.stage) for result in results} == {("irregular", None)}


@pytest.mark.parametrize("per_min", [10, 14.3, 22])
@pytest.mark.parametrize(("sway_s", "rhythm"), [(0, "fixed"), (0.8, "usual")])
def test_a_machines_breaths_have_a_rate_and_tell_nothing_of_sleep(per_min, sway_s, rhythm):
    for result in staged(windows_of(breathing(150, per_min=per_min, sway_s=sway_s), RATE_HZ)):
        assert result.breathing_rhythm == rhythm
        assert result.vitals.breath_rate_per_min == pytest.approx(per_min, abs=1.5)
        assert (result.stage is None, result.p_apnoea is None) == (rhythm == "fixed",) * 2


def test_a_sleepers_evenest_breathing_is_no_machines():
    rng = np.random.default_rng(0)
    ends_s = np.cumsum(rng.normal(4, 0.16, 320))
    phase = np.interp(np.arange(4, 1204, 1 / RATE_HZ), ends_s, np.arange(320))
    results = staged(windows_of(np.sin(2 * np.pi * phase), RATE_HZ))
    assert sum(result.breathing_rhythm == "usual" for result in results) >= 38


@pytest.fixture(scope="module")
def recordings(data):
    return [heart for heart in hearts(data) if heart.database != "nsr2db-beats"]


def test_the_detector_keeps_its_figures_on_people_left_out(recordings):
    found = measure(heart for heart in recordings if heart.held_out)
    assert share(found["afdb-beats", "fibrillation"], "usual") <= 0.025
    assert share(found["mitdb", "ectopy"], "irregular") >= 0.7
    assert share(found["mitdb", "paced"], "fixed") >= 0.6
    for database in "slpdb-beats", "mmash":
        assert share(found[database, "sinus"], "irregular") < 0.005
        assert share(found[database, "sinus"], "fixed") < 0.005


def test_training_learns_from_no_one_who_is_held_out(recordings):
    few = [heart for heart in recordings if heart.name in ("100", "221")]
    taught = [replace(heart, held_out=False) for heart in few]
    left_out = replace(few[1], held_out=True)
    assert train([*taught, left_out]).dump() == train(taught).dump()
