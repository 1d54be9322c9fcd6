"""No sign of a sleeper is no stage, and `inspect` says the same."""

import csv

import numpy as np
import pytest

from benchmarks.presence import measure_people, noises
from hypnod.sensors.signals import Sensor, Window
from hypnod.training.data.breathing import windows_of
from tests.pipeline.test_rhythm import eeg_windows, staged
from tests.support.breathing import RATE_HZ, breathing
from tests.support.recordings import channel, write_edf

WORN = windows_of(breathing(180, sway_s=0.8), RATE_HZ)


def scaled(windows, sd):
    return [Window(w.sensor, sd * w.samples / w.samples.std()) for w in windows]


@pytest.mark.parametrize("rate_hz", [4, 25])
def test_an_empty_bed_has_no_stage_and_no_breathing_whatever_the_noises_colour(rate_hz):
    for windows in noises(rate_hz, epochs=20).values():
        for result in staged(windows):
            assert (result.stage, result.p_apnoea, result.pause_sensor) == (None, None, None)
            assert (result.vitals.breath_rate_per_min, result.breathing_rhythm) == (None, None)


@pytest.mark.parametrize("colour", ["1/f^0", "1/f^2", "0.1 to 0.5 Hz"])
@pytest.mark.parametrize(("sd", "state"), [(0.02, "flat"), (3, "noise")])
def test_a_belt_that_comes_loose_stops_counting_until_it_is_worn_again(colour, sd, state):
    loose = scaled(noises(RATE_HZ, epochs=10)[colour], sd)
    results = staged(WORN + loose + WORN, restart=True)
    assert all(result.stage for result in results[:6] + results[17:])
    assert {(result.stage, result.sensors["belt"]) for result in results[8:16]} == {(None, state)}


def test_noise_that_fills_a_belts_range_is_loud_from_the_start():
    sensor = Sensor("belt", "resp", RATE_HZ, rails=(-10, 10))
    hiss = noises(RATE_HZ, epochs=1)["1/f^0"][0].samples
    states = [staged([Window(sensor, sd * hiss)])[0].sensors["belt"] for sd in (0.01, 2)]
    assert states == ["flat", "noise"]


def test_a_loose_belt_does_not_move_the_eegs_stage():
    loose = noises(RATE_HZ, epochs=5)["under 1 Hz"]
    for result, alone in zip(staged(eeg_windows(), loose), staged(eeg_windows()), strict=True):
        assert result.probabilities == pytest.approx(alone.probabilities)


def test_the_belts_of_people_left_out_are_kept(data):
    figures = measure_people(data)
    assert all(ok >= 0.95 for _, ok, _ in figures.values())
    assert figures["slpdb-excerpts"][2] <= 0.01


def swaying_eeg():
    samples = np.concatenate([window.samples[::2] for window in eeg_windows(10)])
    return channel("C4-M1", samples + 260 * np.sin(np.arange(len(samples)) / 80))


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (swaying_eeg, "100% ok"),
        (lambda: channel("C4-M1", np.random.default_rng(0).normal(size=30_000).cumsum()), "noise"),
        (lambda: channel("Thor", np.random.default_rng(0).normal(size=30_000).cumsum()), "0% flat"),
        (lambda: channel("Thor", 50 * np.sin(np.arange(30_000) / 70)), "100% fixed rhythm"),
    ],
    ids=["a swaying EEG", "noise on an EEG", "a loose belt", "a machine's breaths"],
)
def test_inspect_calls_ok_the_epochs_that_are_staged(run, tmp_path, make, shown):
    path = write_edf(tmp_path / "night.edf", make())
    rows = list(csv.DictReader(run("score", path).out.splitlines()))
    staged_percent = 10 * sum(bool(row["stage"]) for row in rows)
    inspected = run("inspect", path).out
    assert len(rows) == 10
    assert shown in inspected
    assert f" {staged_percent}% ok" in inspected if staged_percent else "% ok" not in inspected
