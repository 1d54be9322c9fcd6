"""Made-up signals test the rule; slpdb's codes hold the figures."""

import numpy as np
import pytest

import hypnod
from benchmarks import hypopnoeas as benchmark
from hypnod.pipeline.events import EventDetector
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Epoch, Sensor, Window
from hypnod.store.nights import StoredNight
from tests.support.breathing import RATE_HZ, breathing
from tests.support.nights import START, stage_message
from tests.support.sleepers import shipped

SECONDS = 420
ONSETS_S = (150, 210, 270)


def oximeter(fall, delay_s=20):
    points = [
        (s + delay_s + at, 96 - down)
        for s in ONSETS_S
        for at, down in ((0, 0), (18, fall), (24, fall), (34, 0))
    ]
    return np.interp(np.arange(SECONDS), *zip(*points, strict=True)).round()


def flow(left, duration_s=20, **options):
    return breathing(SECONDS, *((s, duration_s, left) for s in ONSETS_S), **options)


def results_of(signals, restart=False):
    monitor, results = Monitor(shipped()), []
    sensors = [Sensor(n, "spo2", 1) if n == "SpO2" else Sensor(n, "resp", RATE_HZ) for n in signals]
    rows = (signal.reshape(SECONDS // 30, -1) for signal in signals.values())
    for number, windows in enumerate(zip(*rows, strict=True)):
        results += monitor.analyse([Epoch(number, tuple(map(Window, sensors, windows)))])
        if restart:
            monitor = Monitor(shipped(), saved=monitor.dump())
    return results


def found(results, kind):
    return [event for result in results for event in result.episodes if event.kind == kind]


@pytest.mark.parametrize(("per_min", "delay_s"), [(15, 20), (10, 5), (22, 35)])
def test_shallow_breathing_with_a_desaturation_is_one_hypopnoea(per_min, delay_s):
    signals = {"Flow": flow(0.55, per_min=per_min), "SpO2": oximeter(4, delay_s)}
    events = found(results_of(signals), "hypopnoea")
    assert [event.start_s for event in events] == pytest.approx(ONSETS_S, abs=4)
    assert [event.duration_s for event in events] == pytest.approx([20] * 3, abs=5)
    assert found(results_of(signals, restart=True), "hypopnoea") == events


@pytest.mark.parametrize(
    "signals",
    [
        {"Flow": flow(0.8), "SpO2": oximeter(4)},
        {"Flow": flow(0.5, duration_s=6), "SpO2": oximeter(4)},
        {"Flow": flow(0.5), "SpO2": oximeter(2)},
        {"Flow": flow(0.02), "SpO2": oximeter(4)},
        {"Flow": flow(0.5)},
    ],
    ids=["too slight", "too short", "no desaturation", "a pause", "no oximeter"],
)
def test_anything_less_or_more_is_none(signals):
    results = results_of(signals)
    assert not found(results, "hypopnoea")
    assert results[-1].hypopnoea_sensor == ("Flow" if "SpO2" in signals else None)


@pytest.mark.parametrize(("left", "pauses", "hypopnoeas"), [(0.28, 0, 3), (0.02, 3, 0)])
def test_pauses_are_the_thermal_sensors_and_hypopnoeas_the_nasal_pressures(
    left, pauses, hypopnoeas
):
    signals = {"Nasal pressure": flow(left**2), "Thermistor": flow(left), "SpO2": oximeter(4)}
    results = results_of(signals)
    assert [e.sensor for e in found(results, "breathing_pause")] == ["Thermistor"] * pauses
    assert [e.sensor for e in found(results, "hypopnoea")] == ["Nasal pressure"] * hypopnoeas


def test_a_hypopnoea_is_published_as_an_event():
    episode = found(results_of({"Flow": flow(0.5), "SpO2": oximeter(4)}), "hypopnoea")[0]
    message = stage_message(StoredNight("bed-1/a", "bed-1", START), 7, "N2", episodes=[episode])
    (event,) = EventDetector().update(message)
    assert (event.kind, event.sensor, event.fall_percent) == ("hypopnoea", "Flow", 4)
    assert (event.since - START).total_seconds() == episode.start_s


def test_events_agree_with_slpdbs_codes(data):
    recordings = map(hypnod.read_recording, sorted((data / "slpdb-excerpts").glob("*.hea")))
    kept = [each for each in recordings if any(sensor.kind == "spo2" for sensor in each.sensors)]
    excerpts = [(recording, benchmark.scored_events(recording)) for recording in kept]
    events = [benchmark.hypnod_events(recording) for recording in kept]
    *_, sensitivity, precision, _ = benchmark.compared(excerpts, events, benchmark.KINDS["either"])
    assert sensitivity >= 0.5
    assert precision >= 0.8
