"""When a cue is allowed. benchmarks/now.py measures how often, on people left out."""

from types import SimpleNamespace

import numpy as np
import pytest

from hypnod.config.now import NowSettings
from hypnod.models.bundle import load_model
from hypnod.pipeline import arousal
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.now import NEEDS_S, CueGate, Observation, Snapshot, observe
from hypnod.sensors.signals import Block, Sensor
from tests.support.cues import RATE_HZ, deep_sleep_and_wake

EEG = Sensor("C3-A2", "eeg", RATE_HZ)
CHANGE_S = 160


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture
def deep(data):
    return deep_sleep_and_wake(data)[0].copy()


def cues(model, eeg, ends_s, **settings):
    """By its end, whether each observation allows a cue."""
    monitor, gate, pushed, found = Monitor(model), CueGate(NowSettings(**settings)), 0, {}
    for end_s in ends_s:
        end = end_s * RATE_HZ
        monitor.push(EEG.name, eeg[pushed:end], rate_hz=RATE_HZ, unit="uV")
        pushed, before = end, monitor.dump()
        block = Block(EEG, end_s - NEEDS_S, eeg[end - NEEDS_S * RATE_HZ : end])
        found[end_s] = gate.allows(*observe(monitor, [Snapshot(end_s, [block], gate.last_s)]))
        assert monitor.dump() == before
    return found


def changed(eeg, samples):
    eeg[CHANGE_S * RATE_HZ :][: len(samples)] = samples
    return eeg


def test_deep_sleep_is_cued_once_it_has_been_watched_and_only_if_it_is_asked_for(model, deep):
    found = cues(model, deep, range(120, 300, 2), cue_in=["N3"])
    assert not any(found[end_s] for end_s in range(120, 130, 2))
    assert np.mean(list(found.values())) > 0.7
    assert not any(cues(model, deep, range(120, 160, 2), cue_in=["R"]).values())


@pytest.mark.parametrize(
    ("cue_in", "shares", "allowed"),
    [
        (["N2", "N3"], {"N2": 0.4, "N3": 0.4, "W": 0.2}, True),
        (["N2", "N3", "N2"], {"N2": 0.7, "W": 0.3}, False),
        (["N3"], {"N3": 0.55, "N2": 0.45}, True),
        (["N3"], {"N3": 0.45, "N2": 0.55}, False),
        (["N3"], {"N3": 0.7, "W": 0.3}, False),
        (["R"], {"R": 0.7, "N2": 0.3}, False),
        ([], {"N3": 1}, False),
    ],
)
def test_the_stage_has_to_be_sure(cue_in, shares, allowed):
    seen = Observation(60, SimpleNamespace(probabilities=shares), p_arousal=0)
    assert CueGate(NowSettings(cue_in=cue_in, quiet_s=0)).allows(seen) is allowed


def test_a_waking_stops_the_cues_within_5_s_whatever_the_stage_says(model, deep, data):
    found = cues(model, changed(deep, deep_sleep_and_wake(data)[1]), range(140, CHANGE_S + 18, 2))
    assert found[CHANGE_S]
    assert not any(cue for end_s, cue in found.items() if end_s >= CHANGE_S + 4)


SECONDS = np.arange(2 * RATE_HZ) / RATE_HZ
FAULTS = {
    "gap": SECONDS * np.nan,
    "flat": SECONDS * 0,
    "railed": SECONDS * 0 + 3000,
    "swing": 900 * np.sin(2 * np.pi * SECONDS),
    "hum": 200 * np.sin(2 * np.pi * 50 * SECONDS),
    "noise": np.random.default_rng(0).normal(0, 60, len(SECONDS)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_two_bad_seconds_stop_the_cues_at_once_and_for_the_quiet_time(model, deep, fault):
    found = cues(model, changed(deep, FAULTS[fault]), range(146, 210, 2), quiet_s=12)
    assert found[CHANGE_S]
    assert not any(found[CHANGE_S + after_s] for after_s in range(2, 14, 2))
    assert any(found[CHANGE_S + after_s] for after_s in range(14, 50, 2))


def test_an_arousal_between_two_distant_observations_is_not_missed(model, deep, data):
    ends_s = range(95, 176, 20)
    assert cues(model, deep, ends_s)[175]
    brief = deep_sleep_and_wake(data)[1][: 5 * RATE_HZ]
    assert not cues(model, changed(deep, brief), ends_s)[175]


def test_a_bed_without_eeg_never_cues(model):
    gate = CueGate(NowSettings(cue_in=["W", "N1", "N2", "N3", "R"], quiet_s=0))
    beats_s = np.cumsum(np.random.default_rng(0).normal(1, 0.03, 59))
    strap = Block(Sensor("RR", "ecg", None), 0, beats_s)
    (seen,) = observe(Monitor(model), [Snapshot(60, [strap], 58)])
    assert seen.result.probabilities
    assert (seen.arousal, gate.allows(seen)) == (None, False)


@pytest.mark.parametrize("rate_hz", [100, 125, 250, 256, 499.7])
def test_arousal_depends_on_neither_rate_nor_gain_nor_offset(deep, data, rate_hz):
    from scipy.signal import resample

    for eeg in deep.copy(), changed(deep, deep_sleep_and_wake(data)[1]):
        window = eeg[(CHANGE_S - 26) * RATE_HZ :][: 30 * RATE_HZ]
        other = 20_000 + 0.7 * resample(window, round(30 * rate_hz))
        expected = arousal.probability(window, RATE_HZ)
        assert arousal.probability(other, rate_hz) == pytest.approx(expected, abs=0.1)
