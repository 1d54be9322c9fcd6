"""Made-up hearts test the rules here, and mitdb holds the figures."""

import numpy as np
import pytest

from benchmarks.vitals import measure_mitdb
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Epoch, Sensor, Window
from tests.support.sleepers import shipped

RATE_HZ = 250
TIME_S = np.arange(30 * RATE_HZ) / RATE_HZ


def waves(at_s, sd_s):
    return np.exp(-0.5 * ((TIME_S[:, None] - at_s) / sd_s) ** 2).sum(axis=1)


def normal_beats(beats_s, t_mv=0.3, t_after_s=0.28, t_sd_s=0.05):
    qrs = waves(beats_s, 0.011) - 0.25 * waves(beats_s + 0.03, 0.011)
    return qrs + 0.12 * waves(beats_s - 0.16, 0.025) + t_mv * waves(beats_s + t_after_s, t_sd_s)


def wide_beats(beats_s):
    qrs = waves(beats_s, 0.035) - 0.4 * waves(beats_s + 0.07, 0.03)
    return qrs - 0.3 * waves(beats_s + 0.32, 0.07)


def result_of(samples, rate_hz):
    window = Window(Sensor("heart", "ecg", rate_hz), samples)
    return Monitor(shipped()).analyse([Epoch(0, (window,))])[0]


def from_ecg(millivolts):
    noise = np.random.default_rng(0).normal(0, 0.01, len(millivolts))
    return result_of(millivolts + noise, RATE_HZ).vitals.heart_rate_bpm


@pytest.mark.parametrize(
    "pattern_s",
    [(0.6, 1.4), (0.6, 1.2), (0.9, 0.5, 1.3), (0.8, 0.8, 1.6), (0.7, 0.7, 0.7, 0.7, 2.5)],
    ids=["bigeminy", "bigeminy of 2 to 1", "trigeminy", "block", "pauses"],
)
def test_a_hearts_own_long_intervals_count(pattern_s):
    beats_s = np.cumsum(np.tile(pattern_s, 30))
    beats_s = beats_s[beats_s < 29.8]
    expected = pytest.approx(60 / np.diff(beats_s).mean(), abs=0.2)
    assert result_of(beats_s, None).vitals.heart_rate_bpm == expected
    assert from_ecg(normal_beats(beats_s)) == expected


@pytest.mark.parametrize("lost", [[5], [4, 12, 13, 20, 28], range(10, 19)])
def test_beats_that_a_strap_loses_do_not_slow_the_heart(lost):
    beats_s = np.delete(np.arange(0.3, 30, 0.8), lost)
    assert result_of(beats_s, None).vitals.heart_rate_bpm == pytest.approx(75, abs=0.1)


def test_a_pause_in_a_live_ecg_counts_and_a_lead_that_drops_out_does_not():
    beats_s = np.delete(np.arange(0.3, 30, 0.8), range(10, 15))
    ecg = normal_beats(beats_s) + np.random.default_rng(1).normal(0, 0.01, len(TIME_S))
    assert from_ecg(ecg) == pytest.approx(60 / np.diff(beats_s).mean(), abs=0.2)
    for held in np.nan, 0:
        ecg[8 * RATE_HZ : round(12.1 * RATE_HZ)] = held
        assert result_of(ecg, RATE_HZ).vitals.heart_rate_bpm == pytest.approx(75, abs=0.2)


@pytest.mark.parametrize("t_mv", [1, 2, 3, -2])
@pytest.mark.parametrize(("bpm", "t_after_s"), [(45, 0.42), (60, 0.3), (90, 0.25)])
def test_a_tall_t_wave_is_no_beat(bpm, t_after_s, t_mv):
    ecg = normal_beats(np.arange(0.4, 30, 60 / bpm), t_mv, t_after_s, t_sd_s=0.04)
    assert from_ecg(ecg) == pytest.approx(bpm, abs=0.5)


@pytest.mark.parametrize(("normal_mv", "wide_mv"), [(0.5, 2.2), (0.3, -3), (1, 1)])
@pytest.mark.parametrize("early_s", [0.42, 0.54])
def test_small_and_large_beats_count_alike(normal_mv, wide_mv, early_s):
    beats_s = np.arange(0.4, 30, 1.8)
    ecg = normal_mv * normal_beats(beats_s) + wide_mv * wide_beats(beats_s + early_s)
    assert from_ecg(ecg) == pytest.approx(66.7, abs=2)


def test_a_run_of_fast_beats_counts():
    beats_s = np.cumsum([0.9] * 12 + [0.4] * 12 + [0.9] * 15)
    assert from_ecg(normal_beats(beats_s, t_after_s=0.2)) == pytest.approx(80.8, abs=0.5)


def test_a_p_wave_that_is_not_conducted_is_no_beat():
    beats_s = np.arange(0.4, 30, 1.6)
    ecg = normal_beats(beats_s) + 0.25 * waves(beats_s + 0.64, 0.025)
    assert from_ecg(ecg) == pytest.approx(37.5, abs=0.5)


def test_unusual_hearts_keep_their_figures(data):
    figures = measure_mitdb(data / "mitdb")
    assert figures["within 3 a minute"] >= 0.97
    assert figures["over 10 off"] <= 0.002
    assert figures["beat F1"] >= 0.995
