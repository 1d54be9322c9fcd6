"""Made-up signals test the rules here; real ones hold the figures."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.vitals import measure
from hypnod.pipeline.desaturations import DesaturationDetector
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.pauses import PauseDetector
from hypnod.sensors.signals import Epoch, Sensor, Window
from tests.support.breathing import RATE_HZ, breathing
from tests.support.sleepers import shipped


def results_of(restart=False, rails=None, **signals):
    """The signals are of equal length, and `spo2` is at 1 Hz."""
    monitor, results = Monitor(shipped()), []
    rows = {
        Sensor(name, "spo2", 1) if name == "spo2" else Sensor(name, "resp", RATE_HZ, rails): signal
        for name, signal in signals.items()
    }
    rows = {sensor: signal.reshape(-1, 30 * sensor.rate_hz) for sensor, signal in rows.items()}
    for number, windows in enumerate(zip(*rows.values(), strict=True)):
        results += monitor.analyse([Epoch(number, tuple(map(Window, rows, windows)))])
        if restart:
            monitor = Monitor(shipped(), saved=monitor.dump())
    return results


def spans(results):
    return np.array([(e.start_s, e.duration_s) for result in results for e in result.episodes])


def spo2(*points, seconds=300):
    return np.interp(np.arange(seconds), *zip(*points, strict=True)).round()


@pytest.mark.parametrize("bpm", [25, 28, 60, 180, 220])
def test_any_real_heart_rate_is_a_reading_also_with_a_missed_beat(bpm):
    beats_s = np.delete(np.arange(0.1, 30, 60 / bpm), 5)
    (result,) = Monitor(shipped()).analyse(
        [Epoch(0, (Window(Sensor("RR", "ecg", None), beats_s),))]
    )
    assert result.vitals.heart_rate_bpm == pytest.approx(bpm, abs=0.1)


@pytest.mark.parametrize("per_min", [6, 9, 15, 30, 45])
def test_steady_breathing_has_its_rate_and_no_pause(per_min):
    results = results_of(flow=breathing(120, per_min=per_min))
    assert [r.vitals.breath_rate_per_min for r in results] == pytest.approx([per_min] * 4, abs=1)
    assert not len(spans(results))


def flow_with_rests(per_min, breathing_share, sharp, unevenness):
    """Five minutes of airflow that rests at zero after each breath out."""
    rng = np.random.default_rng(0)
    breath = np.linspace(0, 1, round(RATE_HZ * 60 / per_min * breathing_share))
    phases = np.interp(breath, [0, 0.22, 0.45, 0.48 if sharp else 0.72, 1], range(5))
    rests = len(breath) * (1 / breathing_share - 1) * (1 + unevenness * rng.uniform(-1, 1, 200))
    flow = np.concatenate([np.pad(np.sin(np.pi / 2 * phases), (0, round(rest))) for rest in rests])
    return flow[: 300 * RATE_HZ] + rng.normal(0, 0.02, 300 * RATE_HZ)


@pytest.mark.parametrize("per_min", [8, 12, 18])
@pytest.mark.parametrize("breathing_share", [0.4, 0.6])
@pytest.mark.parametrize(("sharp", "unevenness"), [(False, 0), (True, 0.3)])
def test_a_rest_after_each_breath_does_not_change_the_rate(
    per_min, breathing_share, sharp, unevenness
):
    results = results_of(flow=flow_with_rests(per_min, breathing_share, sharp, unevenness))
    assert [r.vitals.breath_rate_per_min for r in results] == pytest.approx([per_min] * 10, abs=2)


def test_what_no_signal_supports_is_null():
    for result in results_of(flow=np.random.default_rng(0).normal(size=120 * RATE_HZ)):
        assert set(result.vitals.model_dump().values()) == {None}
        assert (result.oxygen, result.pause_sensor, result.p_apnoea) == (None, None, None)


@pytest.mark.parametrize("left", [0, 0.05])
@pytest.mark.parametrize("span", [(100, 12), (112, 20), (85, 70)])
def test_a_pause_has_its_start_and_length_across_epochs_and_restarts(span, left):
    results = results_of(flow=breathing(210, (*span, left)), restart=True)
    assert spans(results) == pytest.approx(np.array([span]), abs=1.5)


@pytest.mark.parametrize("fall", [(100, 8, 0), (100, 40, 0.2), (100, 40, np.nan), (60, 200, 0)])
def test_a_short_or_partial_fall_a_gap_and_a_sensor_that_is_off_are_no_pauses(fall):
    assert not len(spans(results_of(flow=breathing(330, fall))))


def test_a_signal_at_its_rail_is_no_pause():
    signal = breathing(180)
    signal[90 * RATE_HZ : 120 * RATE_HZ] = 5
    assert not len(spans(results_of(flow=signal, rails=(-5, 5))))


def test_an_epoch_inside_a_pause_has_no_breathing_rate_even_if_the_chest_moves():
    results = results_of(flow=breathing(180, (88, 40, 0.05)), chest=breathing(180))
    assert results[3].vitals.breath_rate_per_min is None
    assert [episode.sensor for result in results for episode in result.episodes] == ["flow"]


def test_an_epoch_inside_a_pause_is_disturbed_however_calm_the_night_has_been():
    results = results_of(flow=breathing(300, (195, 75, 0), sway_s=0.8))
    assert [result.p_apnoea > 0.5 for result in results[3:9]] == [False] * 3 + [True] * 3


def test_the_belt_takes_over_from_airflow_that_stays_off():
    results = results_of(flow=breathing(420, (60, 360, 0)), chest=breathing(420, (330, 20, 0)))
    assert results[-1].pause_sensor == "chest"
    assert results[-1].vitals.breath_rate_per_min == pytest.approx(15, abs=1)
    assert spans(results) == pytest.approx(np.array([(330, 20)]), abs=1.5)


def test_a_belt_that_has_slipped_shows_pauses_again():
    signal = breathing(510, (60, 450, 0.05), (420, 20, 0))
    assert spans(results_of(chest=signal)) == pytest.approx(np.array([(420, 20)]), abs=1.5)


@given(st.sets(st.integers(1, 239)))
def test_pauses_do_not_depend_on_how_the_signal_is_cut(cuts):
    signal = breathing(240, (50, 15, 0.05), (75, 45, 0), (200, 11, 0.02))
    detector, pauses, edges = PauseDetector(), [], [0, *sorted(cuts), 240]
    for from_s, to_s in pairwise(edges):
        pauses += detector.add(signal[from_s * RATE_HZ : to_s * RATE_HZ], from_s, to_s)
    assert len(pauses) == 3
    assert pauses == PauseDetector().add(signal, 0, 240)


def test_an_oximeter_alone_gives_spo2_and_desaturations():
    results = results_of(spo2=spo2((100, 97), (127, 88), (133, 88), (142, 97)), restart=True)
    assert (results[0].stage, results[0].vitals.spo2_percent) == (None, 97)
    assert results[4].oxygen.lowest_percent == 88
    assert sum(result.oxygen.under_90_s for result in results) == 12
    (episode,) = results[4].episodes
    assert (episode.kind, episode.fall_percent, episode.lowest_percent) == ("desaturation", 9, 88)
    assert (episode.start_s, episode.duration_s) == pytest.approx((102, 37), abs=1)


@pytest.mark.parametrize(
    ("points", "falls"),
    [
        ([(50, 96), (60, 93), (70, 93), (80, 96)], [3]),
        ([(50, 96), (60, 94), (70, 94), (80, 96)], []),
        ([(50, 96), (51, 80), (52, 80), (53, 96)], []),
        ([(0, 97), (299, 94)], []),
        ([(50, 97), (70, 91)], [6]),
        (
            [(50, 97), (70, 80), (75, 80), (85, 88), (90, 88), (99, 78), (105, 78), (130, 97)],
            [17, 10],
        ),
    ],
)
def test_a_desaturation_is_a_quick_fall_of_three_points_that_is_no_spike(points, falls):
    assert [each.fall_percent for each in DesaturationDetector().add(spo2(*points), 0)] == falls


@pytest.mark.parametrize("code", [0, 127])
def test_a_drop_out_is_no_desaturation(code):
    signal = spo2((100, 98), (101, 94))
    signal[40:43] = signal[80:150] = code
    results = results_of(spo2=signal)
    assert [result.vitals.spo2_percent for result in results[:6]] == [98, 98, 98, None, None, 94]
    assert not len(spans(results))


def assert_steady_at_96(results):
    assert not len(spans(results))
    assert {r.oxygen.lowest_percent for r in results if r.oxygen} == {96}
    assert {r.vitals.spo2_percent for r in results if r.oxygen} <= {95.9, 96}
    assert sum(r.oxygen.measured_s for r in results if r.oxygen) > 240


@pytest.mark.parametrize("low", [60, 85])
@pytest.mark.parametrize(("start_s", "length_s"), [(100, 8), (116, 8), (110, 30)])
def test_a_sudden_fall_is_the_probes_and_not_the_bloods(start_s, length_s, low):
    signal = spo2((0, 96))
    signal[start_s : start_s + length_s] = low
    assert_steady_at_96(results_of(spo2=signal, restart=True))


@pytest.mark.parametrize("found_s", [0, 100, 118, 150])
def test_a_probe_that_is_finding_the_pulse_does_not_yet_measure(found_s):
    signal = spo2((0, 96))
    signal[max(0, found_s - 30) : found_s] = 0
    signal[found_s : found_s + 5] = 85, 87, 89, 91, 93
    assert_steady_at_96(results_of(spo2=signal, restart=True))


def test_a_low_reading_that_lasts_is_believed_however_it_began():
    signal = spo2((99, 96), (100, 80))
    assert results_of(spo2=signal)[5].vitals.spo2_percent == 80
    signal[100:110] = 0
    assert results_of(spo2=signal)[4].vitals.spo2_percent == 80


def test_the_steepest_real_fall_is_kept():
    results = results_of(spo2=spo2((100, 96), (115, 66), (120, 66), (128, 96)))
    assert [episode.fall_percent for result in results for episode in result.episodes] == [30]
    assert sum(result.oxygen.measured_s for result in results) == 300


def test_rates_on_bidmc_keep_their_figures(data):
    within = {title: np.mean(errors <= 3) for title, errors in measure(data / "bidmc").items()}
    assert within["pulse from PPG"] >= 0.92
    assert within["heart from ECG"] >= 0.97
    assert within["breathing"] >= 0.96
