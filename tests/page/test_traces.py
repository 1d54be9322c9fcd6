"""The last seconds of a sensor: how they are drawn, and what is made of them."""

import numpy as np
import pytest

from hypnod.daemon.web.facts import Heard
from hypnod.daemon.web.glance import Glance, glance
from hypnod.daemon.web.traces import LiveTraces
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Block, Sensor
from tests.page.scene import ECG, EEG, SENSORS, Scene, waves

FAULTS = {
    "flat": lambda size, count, random: random.normal(0, size / 2000, count),
    "noise": lambda size, count, random: random.normal(0, 2 * size, count),
    "railed": lambda size, count, random: 9 * size * np.sign(np.sin(np.linspace(1, 40, count))),
}


def trace(sensor, samples, filters="none"):
    traces = LiveTraces(lambda *_: Block(sensor, 0, samples))
    return traces.describe(sensor.name, Heard(sensor.kind), filters, flat=False)


def good(sensor, seconds):
    return np.concatenate([waves(sensor, second) for second in range(seconds)])


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("value", [0.0, 97.0, np.nan, 1e15])
def test_every_kind_has_a_trace_and_a_glance_at_its_lowest_rate(kind, value):
    sensor = Sensor("X", kind.name, kind.min_rate_hz)
    samples = np.full(round(90 * kind.min_rate_hz), value)
    np.testing.assert_array_equal(trace(sensor, samples)["high"], value)
    assert glance(sensor, samples, failed=True).mended_s is None


def test_a_trace_is_the_last_ten_seconds_with_its_gaps_and_its_spikes():
    seconds = np.array([49, 50, 51, 52, 53, 54, np.nan, 56, 57, 58, 59])
    samples = seconds.repeat(250)
    samples[3::250] += 100
    drawn = trace(Sensor("ECG", "ecg", 250), samples)
    np.testing.assert_array_equal(drawn["low"], seconds[1:].repeat(50))
    assert sum(value > 100 for value in drawn["high"]) == 9


def test_the_display_filters_take_out_a_drift_and_the_notch_a_hum():
    sensor, time_s = Sensor("C4", "eeg", 200), np.arange(14 * 200) / 200
    alpha, hum = 20 * np.sin(2 * np.pi * 10 * time_s), 200 * np.sin(2 * np.pi * 50 * time_s)
    drifting = alpha + 20_000 + 30 * time_s
    assert trace(sensor, drifting)["scale"] > 300
    assert 38 < trace(sensor, drifting, "usual")["scale"] < 60
    heights = [
        np.median(np.abs(trace(sensor, hum, filters)["high"])) for filters in ("usual", "notch")
    ]
    assert heights[1] < heights[0] / 10


def test_a_chest_strap_shows_its_last_beats():
    assert trace(Sensor("HR", "ecg", None), np.arange(30.0))["beats_s"] == list(range(11))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("sensor", SENSORS, ids=lambda sensor: sensor.kind)
def test_a_fault_and_its_end_are_seen_within_four_seconds(sensor, fault):
    signal, rate_hz, random = good(sensor, 60), sensor.rate_hz, np.random.default_rng(0)
    assert glance(sensor, signal, failed=False) == Glance()
    spoilt = np.concatenate([signal, FAULTS[fault](np.ptp(signal), 4 * rate_hz, random)])
    assert glance(sensor, spoilt, failed=False).fault == fault
    lasting = np.concatenate([signal, FAULTS[fault](np.ptp(signal), 26 * rate_hz, random)])
    assert glance(sensor, lasting, failed=True).fault == fault
    mended = np.concatenate([lasting, signal[: 4 * rate_hz]])
    assert 3 <= glance(sensor, mended, failed=True).mended_s <= 6


def test_seconds_that_never_looked_bad_do_not_overrule_an_epoch():
    assert glance(EEG, good(EEG, 90), failed=True) == Glance()


def test_a_mended_lead_loses_its_fault_at_once_and_its_alert_soon():
    scene = Scene("a")
    scene.sleep("a")
    for _ in range(2):
        scene.send(30, "a", signal=lambda each, s: waves(each, s) * (each != ECG))
        scene.stage("a", "N2", sensors={"C4-M1": "ok", "II": "flat", "flow": "ok"})
    scene.send(4, "a")
    assert (scene.sensors("a")["II"], scene.needs("a")) == ("checking", ["II: flat"])
    scene.send(8, "a")
    assert scene.needs("a") == []


def test_sound_real_signals_are_seldom_faulted(data):
    faults = []
    for name in ("slp01a_0128", "slp03_0168"):
        epochs = list(epochs_of(open_recording(data / "slpdb-excerpts" / f"{name}.hea")))[:8]
        for windows in zip(*(epoch.windows for epoch in epochs), strict=True):
            sensor, samples = windows[0].sensor, np.concatenate([w.samples for w in windows])
            length = round(90 * sensor.rate_hz)
            for end in range(length, len(samples), length // 9):
                faults.append(glance(sensor, samples[end - length : end], failed=False).fault)
    assert faults.count(None) > 0.95 * len(faults) > 60
