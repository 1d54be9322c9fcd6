from typing import get_args

import numpy as np
import pytest
import soxr
import wfdb
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.faults import FAULTS, HARMLESS, coloured_noise
from benchmarks.pulse import compare
from benchmarks.quality import beat_counts, f1, within
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.sensors.kinds import VIEWS
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Sensor, Window
from hypnod.terms import SensorState

RATES_HZ = (100, 128, 200, 256, 512)
BEATS_S = 0.4 + np.cumsum(0.9 + 0.06 * np.sin(np.arange(32)))


def clock(rate_hz):
    return np.arange(round(30 * rate_hz)) / rate_hz


def sine(hz, rate_hz, phase=1.0):
    return np.sin(2 * np.pi * hz * clock(rate_hz) + phase)


def eeg(rate_hz=250):
    rng = np.random.default_rng(0)
    return sum(9 / hz * sine(hz, rate_hz, rng.uniform(0, 7)) for hz in rng.uniform(1, 30, 150))


def ecg(rate_hz=250, beats_s=BEATS_S):
    since_s = clock(rate_hz)[:, None] - beats_s
    waves = np.exp(-((since_s / 0.02) ** 2)) + 0.3 * np.exp(-(((since_s - 0.25) / 0.06) ** 2))
    return waves.sum(axis=1) + 0.1 * sine(0.25, rate_hz)


def resp(rate_hz=250):
    return sine(0.25, rate_hz) + 0.2 * sine(0.11, rate_hz)


def ppg(rate_hz=250, beats_s=BEATS_S):
    """Each pulse rises fastest at its beat, and has a second, lower wave."""
    since = (clock(rate_hz)[:, None] - beats_s) / min(1, np.sqrt(np.diff(beats_s).mean()))
    waves = np.exp(-(((since - 0.07) / 0.1) ** 2)) + 0.4 * np.exp(-(((since - 0.33) / 0.15) ** 2))
    return waves.sum(axis=1) + 0.1 * sine(0.25, rate_hz)


SIGNALS = {"eeg": eeg, "eog": eeg, "ecg": ecg, "ppg": ppg, "resp": resp}


def window(view, samples, rails=None):
    return Window(Sensor(view, view, len(samples) / 30, rails), samples)


def checked(view, samples, rails=None):
    return check([window(view, samples, rails)])[0]


@pytest.mark.parametrize(
    ("hz", "gain"), [(0.05, 0), (0.2, 0.5), (0.5, 1), (12, 1), (30, 1), (33.75, 0.5), (38, 0)]
)
def test_the_eeg_filter_has_the_stated_gain(hz, gain):
    added = checked("eeg", eeg() + 3 * sine(hz, 250)).series - checked("eeg", eeg()).series
    assert added.shape == (3000,)
    assert added.std() * np.sqrt(2) / 3 == pytest.approx(gain, abs=0.07)


@pytest.mark.parametrize("mains_hz", [49.8, 50, 60.2])
@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_offset_drift_and_hum_leave_no_trace_in_eeg(rate_hz, mains_hz):
    drift = 20_000 + 100 * clock(rate_hz) + 500 * sine(0.05, rate_hz)
    raw = (eeg(rate_hz) + drift + 100 * sine(mains_hz, rate_hz)).astype(np.float32)
    error_uv = checked("eeg", raw).series - checked("eeg", eeg(rate_hz)).series
    assert error_uv.std() < 0.1
    assert np.abs(error_uv).max() < 3


@pytest.mark.parametrize("rate_hz", [1, 4, 10, 12.5, 32, 250])
def test_respiration_comes_at_8_hz_without_offset_or_drift(rate_hz):
    series = checked("resp", 900 + 2 * clock(rate_hz) + sine(0.25, rate_hz)).series
    assert series.shape == (240,)
    assert series.std() == pytest.approx(np.sqrt(0.5), rel=0.03)
    assert np.abs(np.fft.rfft(series, 480)).argmax() / 60 == 0.25


@pytest.mark.parametrize("polarity", [1, -1])
@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_beats_are_timed_within_a_millisecond(rate_hz, polarity):
    assert checked("ecg", polarity * ecg(rate_hz)).series == pytest.approx(BEATS_S, abs=1e-3)


@pytest.mark.parametrize("per_minute", [25, 28, 60, 150, 180, 220])
def test_slow_and_fast_hearts_are_followed(per_minute):
    beats_s = np.arange(0.3, 29.9, 60 / per_minute)
    beats_s += 0.01 * 60 / per_minute * np.sin(np.arange(len(beats_s)))
    assert checked("ecg", ecg(beats_s=beats_s)).series == pytest.approx(beats_s, abs=5e-3)
    assert checked("ppg", ppg(beats_s=beats_s)).series == pytest.approx(beats_s, abs=0.025)
    assert check([Window(Sensor("strap", "ecg", None), beats_s)])[0].state == "ok"


@pytest.mark.parametrize("polarity", [1, -1])
@pytest.mark.parametrize("rate_hz", [25, 64, 125])
def test_a_pulse_wave_gives_the_intervals_either_way_up(rate_hz, polarity):
    result = checked("ppg", 50_000 + 900 * polarity * ppg(rate_hz))
    assert np.diff(result.series) == pytest.approx(np.diff(BEATS_S), abs=5e-3)


@pytest.mark.parametrize("rate_hz", [0.2, 1, 3, 250])
@pytest.mark.parametrize("code", [0, 0.1, 127, np.nan])
def test_an_oximeters_drop_outs_are_gaps(rate_hz, code):
    samples = np.where(clock(rate_hz) < 20, 97.0, 91.0)
    samples[(clock(rate_hz) >= 5) & (clock(rate_hz) < 10)] = code
    expected = [97] * 5 + [np.nan] * 5 + [97] * 10 + [91] * 10
    np.testing.assert_array_equal(checked("spo2", samples).series, expected)
    assert checked("spo2", np.full_like(samples, code)).state == "missing"


def test_a_waveform_is_no_saturation():
    assert checked("spo2", 70 + 20 * resp(10)).state == "implausible"


@pytest.mark.parametrize(
    ("kind", "usual", "rate_hz"), [("resp", 16, 1), ("resp", 16, 25), ("ppg", 70, 125)]
)
def test_a_monitors_rate_is_no_waveform(kind, usual, rate_hz):
    readings = np.round(usual + 3 * sine(0.2, 1))
    readings[:3] = 0
    assert checked(kind, readings.repeat(rate_hz)).state == "implausible"


@pytest.mark.parametrize("rate_hz", [4, 25, 250])
@pytest.mark.parametrize("pause_s", [10, 20, 27, 29, 30])
def test_breathing_that_stops_is_never_noise(rate_hz, pause_s):
    hiss = np.random.default_rng(0).normal(0, 0.02, 30 * rate_hz) + 0.02 * sine(1.1, rate_hz)
    samples = resp(rate_hz) * (clock(rate_hz) < 30 - pause_s) + hiss
    assert checked("resp", samples).state in (["ok"] if pause_s <= 20 else ["ok", "flat"])


@pytest.mark.parametrize("rate_hz", [4, 25, 250])
def test_a_dead_belts_hiss_is_flat(rate_hz):
    rows = coloured_noise(np.random.default_rng(0), rate_hz, 0, epochs=10)
    assert {checked("resp", 512 + 0.3 * row).state for row in rows} == {"flat"}
    rows[:, 10 * rate_hz : 14 * rate_hz] = np.nan
    assert {checked("resp", 512 + 0.3 * row).state for row in rows} == {"flat"}


def test_breaths_with_flat_tops_or_a_pause_at_the_trough_are_kept():
    assert checked("resp", sine(0.25, 125).clip(-0.5, 0.5)).state == "ok"
    assert checked("resp", (1 - np.cos(np.pi * clock(25) / 2)) * (clock(25) < 16)).state == "ok"


@pytest.mark.parametrize(
    ("intervals_s", "state"),
    [
        ([], "missing"),
        ([0.9] * 10, "missing"),
        ([0.9] * 30, "ok"),
        ([0.55, 1.25] * 16, "ok"),
        (np.random.default_rng(0).normal(0.75, 0.13, 38), "ok"),
        (np.random.default_rng(0).exponential(0.6, 35) + 0.2, "no_beats"),
        ([0.1] * 290, "no_beats"),
        ([4.0] * 7, "no_beats"),
    ],
    ids=["none", "few", "steady", "bigeminy", "fibrillation", "chance", "racing", "crawling"],
)
def test_a_chest_strap_passes_if_a_heart_could_beat_so(intervals_s, state):
    times_s = np.cumsum(intervals_s)
    (result,) = check([Window(Sensor("strap", "ecg", None), times_s)])
    assert result.state == state
    assert np.array_equal(result.series, times_s) if state == "ok" else result.series is None


@pytest.mark.parametrize("rails", [None, (-500.0, 500.0), (-0.001, 0.001), (19_500.0, 20_500.0)])
@pytest.mark.parametrize("view", VIEWS)
def test_over_a_third_at_the_rail_is_railed_whatever_the_source_says_of_rails(view, rails):
    samples = SIGNALS[view]()
    assert checked(view, samples, rails).state == "ok"
    samples[:2510] = 500
    assert checked(view, samples, rails).state == "railed"


def test_just_under_a_third_at_the_rail_is_kept():
    samples = eeg()
    samples[:2400] = samples.max()
    assert checked("eeg", samples).state == "ok"


@pytest.mark.parametrize(("value", "state"), [(0, "flat"), (120, "flat"), (500, "railed")])
def test_a_constant_is_flat_unless_it_is_the_rail(value, state):
    assert checked("eeg", np.full(7500, float(value)), (-500.0, 500.0)).state == state


@pytest.mark.parametrize("view", VIEWS)
def test_more_than_half_lost_is_missing(view):
    samples = SIGNALS[view]()
    samples[:3700] = np.nan
    assert checked(view, samples).state == "ok"
    samples[:3800] = np.nan
    assert checked(view, samples).state == "missing"


def test_lost_samples_are_bridged_even_under_hum():
    raw = eeg() + 20_000 + 100 * sine(50, 250)
    raw[100::211] = np.nan
    assert (checked("eeg", raw).series - checked("eeg", eeg()).series).std() < 1


@pytest.mark.parametrize("gap", [slice(0, 2500), slice(2500, 5000), slice(5000, None)])
@pytest.mark.parametrize("view", ["eeg", "resp"])
def test_a_long_gap_does_not_pass_for_a_weak_signal(view, gap):
    samples = SIGNALS[view]()
    whole = checked(view, samples).series
    samples[gap] = np.nan
    assert checked(view, samples).series.std() == pytest.approx(whole.std(), rel=0.1)


def test_no_beat_is_found_inside_a_gap():
    samples = ecg()
    samples[2050:5250] = np.nan
    outside_s = BEATS_S[(BEATS_S < 8.2) | (BEATS_S > 21)]
    assert checked("ecg", samples).series == pytest.approx(outside_s, abs=1e-3)


def test_a_result_does_not_depend_on_the_batch():
    rng = np.random.default_rng(0)
    clean = [window(view, make(rate)) for view, make in SIGNALS.items() for rate in (128, 250)]
    windows = [
        f.inject(w, rng) for f in FAULTS + HARMLESS for w in clean if w.sensor.kind in f.views
    ]
    for one, together in zip(windows, check(windows), strict=True):
        (alone,) = check([one])
        assert alone.state == together.state
        assert alone.series == pytest.approx(together.series, abs=1e-9)


@pytest.mark.parametrize("view", SIGNALS)
@given(
    rate_hz=st.sampled_from([0.01, 0.5, 1, 3.3, 25, 64, 75.1, 100, 110, 249.97]),
    scale=st.sampled_from([0, 1e-300, 1e-20, 1, 1e25]),
    drawn=st.data(),
)
def test_any_samples_get_a_state_and_a_finite_series(view, rate_hz, scale, drawn):
    length = round(30 * rate_hz)
    odd = drawn.draw(arrays(np.float64, length, elements=st.floats(), fill=st.just(0.0)))
    samples = np.where(odd != 0, odd, scale * SIGNALS[view](rate_hz))
    kept = samples.copy()
    result = checked(view, samples)
    assert result.state in get_args(SensorState)
    assert np.isfinite(result.series).all() if result.state == "ok" else result.series is None
    np.testing.assert_array_equal(samples, kept)


@pytest.fixture(scope="module")
def excerpts(data):
    """The first excerpt of every subject."""
    paths = sorted((data / "slpdb-excerpts").glob("*.hea"), reverse=True)
    firsts = {path.name[:5]: path for path in paths}.values()
    return {path: list(epochs_of(open_recording(path))) for path in firsts}


def windows_of(excerpts, views, step=1):
    epochs = [epoch for each in excerpts.values() for epoch in each[::step]]
    return [w for epoch in epochs for w in epoch.windows if w.sensor.kind in views]


def share_ok(windows):
    return np.mean([result.state == "ok" for result in check(windows)])


@pytest.mark.parametrize("view", VIEWS)
def test_real_windows_are_kept(excerpts, view):
    assert share_ok(windows_of(excerpts, [view])) >= 0.97


@pytest.mark.parametrize("rate_hz", [1, 2, 4, 10])
def test_real_breathing_is_kept_at_a_slow_rate(excerpts, rate_hz):
    rows = [soxr.resample(w.samples, 250, rate_hz) for w in windows_of(excerpts, ["resp"])]
    assert share_ok([window("resp", row) for row in rows]) >= 0.98


@pytest.mark.parametrize("state", sorted({fault.state for fault in FAULTS + HARMLESS}))
def test_what_is_injected_into_real_windows_is_called_by_its_name(excerpts, state):
    rng = np.random.default_rng(0)
    faults = [fault for fault in FAULTS + HARMLESS if fault.state == state]
    spoiled = [f.inject(w, rng) for f in faults for w in windows_of(excerpts, f.views, step=8)]
    found = [result.state for result in check(spoiled)]
    assert np.mean([(each == "ok") == (state == "ok") for each in found]) >= 0.95
    assert found.count(state) >= 0.9 * len(found)


def test_an_ecg_lead_in_the_eeg_socket_is_implausible(excerpts):
    swapped = [window("eeg", 1000 * w.samples) for w in windows_of(excerpts, ["ecg"], step=4)]
    assert np.mean([result.state == "implausible" for result in check(swapped)]) >= 0.95


def test_beats_match_the_reference(excerpts):
    counts = []
    for path, epochs in excerpts.items():
        reference_s = wfdb.read_annotations(path.with_suffix(".ecg")).sample / 250
        for number, result in enumerate(check(windows_of({path: epochs}, ["ecg"]))):
            counts.append(beat_counts(within(reference_s, number), result.series))
    assert f1(counts) >= 0.99


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_real_windows_give_the_same_at_another_rate_and_polarity(excerpts, rate_hz):
    for original in windows_of(excerpts, VIEWS, step=30):
        view = original.sensor.kind
        resampled = soxr.resample(np.pad(original.samples, 250, "reflect"), 250, rate_hz)
        before, after = check([original, window(view, -resampled[rate_hz:-rate_hz])])
        assert after.state == before.state
        if before.state == "ok" and view == "ecg":
            assert np.abs(after.series[1:-1, None] - before.series).min(axis=1).max() < 1e-3
        elif before.state == "ok":
            assert after.series.std() == pytest.approx(before.series.std(), rel=0.005)


@pytest.mark.parametrize("name", ["psg-ipa/SN5_sample.edf", "wfdb-python/03700181.hea"])
def test_other_equipment_is_accepted(data, name):
    epochs = epochs_of(open_recording(data / "formats" / name))
    assert share_ok([w for epoch in epochs for w in epoch.windows]) == 1


def test_beats_from_the_pulse_wave_match_the_ecgs(data):
    held_out = sorted((data / "bidmc").glob("bidmc?[02468].hea"))
    assert f1([compare(path)[0] for path in held_out]) >= 0.97


def test_ectopic_beats_are_not_pops(data):
    epochs = epochs_of(open_recording(data / "formats" / "wfdb-python" / "mixedsignals.hea"))
    assert share_ok(windows_of({"all": list(epochs)}, ["ecg"])) == 1
