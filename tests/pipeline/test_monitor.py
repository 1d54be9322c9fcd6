from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypnod.errors import HypnodError
from hypnod.formats.recordings import open_recording
from hypnod.models.bundle import SHIPPED
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.recording import stage_recording
from tests.support.recordings import brainlike, channel, signals_of, write_edf
from tests.support.sleepers import shipped, simulated

SECONDS = 240
UNITS = {"C4-M1": "uV", "ECG": "mV", "Flow": "V"}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    epochs = simulated()[20 : 20 + SECONDS // 30]
    channels = []
    for (name, unit), kind in zip(UNITS.items(), ("eeg", "ecg", "resp"), strict=True):
        windows = [next(w for w in e.windows if w.sensor.kind == kind) for e in epochs]
        samples = np.concatenate([window.samples for window in windows])
        channels.append(channel(name, samples, rate_hz=windows[0].sensor.rate_hz, unit=unit))
    return open_recording(write_edf(tmp_path_factory.mktemp("night") / "night.edf", *channels))


@pytest.fixture(scope="module")
def scored(recording):
    return list(stage_recording(recording, Monitor(shipped())))


@pytest.fixture(scope="module")
def push(recording):
    signals, rates = signals_of(recording), {s.name: s.rate_hz for s in recording.sensors}

    def push(monitor, name, from_s, to_s, **options):
        block = signals[name][round(from_s * rates[name]) : round(to_s * rates[name])]
        return monitor.push(name, block, rate_hz=rates[name], unit=UNITS[name], **options)

    return push


def in_turn(push, monitor, block_s, on=lambda name, time_s: True, begin_s=0):
    spans = pairwise(np.arange(begin_s, SECONDS + block_s, block_s))
    turns = [(name, *span) for span in spans for name in UNITS if on(name, span[0])]
    return [result for turn in turns for result in push(monitor, *turn)]


def assert_same(results, expected):
    assert len(results) == len(expected)
    for ours, theirs in zip(results, expected, strict=True):
        assert (ours.epoch, ours.sensors, ours.vitals) == (
            theirs.epoch,
            theirs.sensors,
            theirs.vitals,
        )
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-6)
        assert ours.p_apnoea == pytest.approx(theirs.p_apnoea, abs=1e-6)


@pytest.mark.parametrize("block_s", [0.37, 7, 29])
def test_sensors_pushed_in_turn_give_the_results_of_their_recording(push, scored, block_s):
    assert_same(in_turn(push, Monitor(shipped()), block_s), scored)


@settings(max_examples=10)
@given(st.lists(st.sampled_from([1, 13, 30, 100, SECONDS]), min_size=3, max_size=3))
def test_named_sensors_are_waited_for_whatever_the_size_of_their_blocks(push, scored, sizes):
    monitor = Monitor(shipped(), sensors={"c4:m1": "eeg", "ECG": "ecg", "Flow": "resp"})
    results = []
    for turn in range(SECONDS):
        for name, size in zip(UNITS, sizes, strict=True):
            results += push(monitor, name, turn * size, (turn + 1) * size)
    assert_same(results, scored)


def test_a_sensor_that_stops_holds_the_others_up_for_a_minute_only(push):
    results = in_turn(push, Monitor(shipped()), 1, lambda name, t: name != "ECG" or t < 60)
    assert [result.sensors["ECG"] for result in results] == ["ok"] * 2 + ["missing"] * 6


def test_flush_gives_the_epochs_that_still_wait(push):
    monitor = Monitor(shipped(), sensors={"ECG": "ecg"})
    assert push(monitor, "C4-M1", 0, 70) == []
    assert [result.epoch for result in monitor.flush()] == [0, 1]


@pytest.mark.parametrize("away", [range(95), range(30, 125)])
def test_a_sensor_that_joins_or_returns_is_in_step_with_the_others(push, away):
    def on(name, time_s):
        return name != "ECG" or time_s not in away

    placed, expected = Monitor(shipped()), []
    for time_s in range(0, SECONDS, 5):
        for name in UNITS:
            if on(name, time_s):
                expected += push(placed, name, time_s, time_s + 5, start_s=time_s)
    assert expected[-1].sensors["ECG"] == "ok"
    assert_same(in_turn(push, Monitor(shipped()), 5, on), expected)


def test_samples_that_come_too_late_are_named_in_the_log(push, caplog):
    monitor = Monitor(shipped())
    assert len(push(monitor, "C4-M1", 0, 60)) == 2
    assert push(monitor, "ECG", 0, 60) == []
    assert "ECG: 60 s came after" in caplog.text


def test_a_sensor_that_is_pushed_only_after_another_is_named_in_the_log(push, caplog):
    monitor = Monitor(shipped(), sensors={"C4-M1": "eeg", "ECG": "ecg"})
    for name in "C4-M1", "ECG":
        for time_s in range(0, 80, 2):
            push(monitor, name, time_s, time_s + 2)
    (warning,) = caplog.messages
    assert warning.startswith("ECG: silent for 78 s")


def test_masked_samples_are_a_gap(recording):
    (eeg, *_), monitor = recording.sensors, Monitor(shipped())
    samples = np.ma.array(signals_of(recording)[eeg.name][: round(60 * eeg.rate_hz)])
    samples[len(samples) // 2 :] = np.ma.masked
    results = monitor.push(eeg.name, samples, rate_hz=eeg.rate_hz, unit="uV")
    assert [result.sensors[eeg.name] for result in results] == ["ok", "missing"]


def test_a_saved_night_goes_on_after_its_last_result(push, scored):
    monitor = Monitor(str(SHIPPED))
    results = in_turn(push, monitor, 10, lambda name, t: t < 90)
    results += in_turn(push, Monitor(SHIPPED, saved=monitor.dump()), 10, begin_s=90)
    assert_same(results, scored)


@pytest.mark.parametrize(
    ("name", "samples", "options", "cause"),
    [
        ("EXG 1", [0.0], {}, "Give its kind"),
        ("C4-M1", [0.0], {"unit": ""}, "give its true unit"),
        ("C4-M1", [0.0], {"rate_hz": 0}, "rate_hz is 0"),
        ("C4-M1", [0.0], {"rate_hz": float("nan")}, "rate_hz is nan"),
        ("C4-M1", [0.0], {"rate_hz": "250"}, "rate_hz is '250'"),
        ("C4-M1", [0.0], {"start_s": 1.7e9}, "start_s"),
        ("C4-M1", np.zeros((3, 100)), {}, "shape"),
        ("C4-M1", ["a"], {}, "not numbers"),
        ("Resp", [14.0], {"unit": "bpm"}, "in bpm"),
    ],
)
def test_a_bad_block_is_refused_by_its_cause_and_changes_nothing(
    push, scored, name, samples, options, cause
):
    monitor = Monitor(shipped())
    with pytest.raises(HypnodError, match=cause):
        monitor.push(name, samples, **({"rate_hz": 250, "unit": "uV"} | options))
    assert_same(in_turn(push, monitor, 10, lambda name, t: t < 30), scored[:1])


def test_sensors_gives_unusual_labels_a_kind_or_leaves_them_out():
    monitor = Monitor(shipped(), sensors={"EXG 1": "eeg", "ECG": "none"})
    assert monitor.push("ECG", np.zeros(3000), rate_hz=100) == []
    (result,) = monitor.push("EXG 1", np.zeros((1, 3000)), rate_hz=100, unit="V")
    assert (list(result.sensors), result.stage) == (["EXG 1"], None)
    with pytest.raises(HypnodError, match="or none, not 'brain'"):
        Monitor(shipped(), sensors={"EXG 1": "brain"})


def test_a_sensor_may_change_its_unit_and_rate_between_blocks():
    monitor, samples = Monitor(shipped()), brainlike(30)
    blocks = [(samples, 100, "uV"), (samples / 1000, 100, "mV"), (samples.repeat(2), 200, "uV")]
    for number, (block, rate_hz, unit) in enumerate(blocks):
        (result,) = monitor.push("C4-M1", block, rate_hz=rate_hz, unit=unit)
        assert (result.epoch, result.sensors) == (number, {"C4-M1": "ok"})
    with pytest.raises(HypnodError, match="true unit"):
        monitor.push("C4-M1", samples, rate_hz=200, unit="")
