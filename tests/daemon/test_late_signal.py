"""Outages, restarts and old signal, on a made-up clock."""

import random
from contextlib import closing
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypnod.daemon import now, stager
from hypnod.formats.recordings import open_recording
from hypnod.models.bundle import load_model
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import OTHER, Block, Sensor
from hypnod.sources.payloads import encode
from hypnod.store.nights import recording_path
from tests.support import rig as rig_module
from tests.support.breathing import RATE_HZ, breathing
from tests.support.recordings import signals_of
from tests.support.rig import UNIX, Rig, assert_as_scored, at_once, epochs, signal


def seconds(text):
    return datetime.fromisoformat(text).timestamp() - UNIX


@pytest.mark.parametrize("buffer_at_s", [250.1, 285])
def test_an_outage_is_staged_in_its_place_before_or_after_the_live_signal(rig_of, buffer_at_s):
    rig = rig_of(record=True)
    rig.hear(signal(0, 70), at_once(signal(70, 250), buffer_at_s), signal(250, 330)).wait_until(332)

    assert_as_scored(rig.stored(), 0, 11)
    first, revisions = rig.on("stage"), rig.on("revision")
    assert [message["epoch"] for message in first] == list(range(11))
    assert [message["stage"] for message in first[3:8]] == [None] * 5
    latest = {message["id"]: message for message in (*first, *revisions)}
    assert list(latest.values()) == [message.model_dump(mode="json") for message in rig.stored()]
    assert min(message["epoch"] for message in revisions) == 2
    assert all(seconds(m["valid_until"]) == 30 * m["epoch"] + 105 for m in latest.values())
    assert not any(m.retained for m in rig.published if m.topic.endswith("revision"))
    kinds = [event["kind"] for event in rig.on("event") if event["sensor"] == "C4-M1"]
    assert kinds == ["sensor_lost", "sensor_recovered"]
    recording = open_recording(recording_path(rig.settings.state_dir, rig.nights[0].id))
    assert np.isfinite(signals_of(recording)["C4-M1"]).all()


def test_a_sensor_that_was_never_heard_joins_the_epochs_that_it_has_kept(rig):
    heart = signal(0, 150, names=["ECG"])
    rig.hear(signal(0, 150, names=["C4-M1", "Flow"]), at_once(heart[:100], 100.2), heart[100:])
    assert_as_scored(rig.wait_until(152).stored(), 0, 5)


def test_a_straps_buffer_gives_the_night_of_an_unbroken_run(rig_of):
    beats_s = np.cumsum([0, *np.random.default_rng(0).uniform(0.8, 1.0, 170).round(3)])
    strap, unbroken, broken = Sensor("strap", "ecg", None), rig_of(), rig_of()
    pairs = (beats_s[n : n + 3] for n in range(0, 170, 2))
    messages = [(float(p[-1]), "strap", encode(Block(strap, 0, p), UNIX)) for p in pairs]
    unbroken.hear(messages).wait_until(160)
    broken.hear(messages[:22], messages[60:65]).kill(down_s=0.5)
    broken.hear(messages[65:], at_once(messages[22:60], 125)).wait_until(160)

    assert broken.on("revision")
    assert broken.stored() == unbroken.stored()
    assert all(message.vitals.heart_rate_bpm for message in broken.stored())


def test_signal_that_is_sent_again_revises_nothing(rig):
    rig.hear(signal(0, 120), at_once(signal(0, 100), 110.5)).wait_until(122)
    assert not rig.on("revision")
    assert rig.figures.dropped_samples["duplicate"] == sum(
        (len(m[2]) - 32) // 4 for m in signal(0, 100)
    )


@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_whenever_it_is_killed_and_whatever_is_late_the_night_is_as_scored(tmp_path_factory, seed):
    chance, rig = random.Random(seed), Rig(tmp_path_factory.mktemp("state"))
    messages = signal(0, 240)
    for _ in range(chance.randint(1, 3)):
        names = chance.choice([["C4-M1"], ["ECG", "Flow"], ["C4-M1", "ECG", "Flow"]])
        from_s = chance.uniform(5, 200)
        until_s = from_s + chance.uniform(3, 120)
        kept = [m for m in messages if m[1] in names and from_s < m[0] < until_s]
        buffer = at_once(kept, until_s + chance.choice([0, 0, 2, 40]))
        messages = sorted([*(set(messages) - set(kept)), *buffer])
    with closing(rig):
        for kill_s in sorted(chance.uniform(0, 300) for _ in range(4)):
            before = [m for m in messages if m[0] < kill_s]
            rig.hear(before[:-20])
            rig.refuse_writes(chance.random() < 0.5)
            rig.hear(before[-20:]).wait_until(kill_s)
            rig.kill(down_s=chance.choice([0.5, 5, 70]))
            messages = messages[len(before) :]
            rig.hear(before[-chance.randint(1, 30) :], redelivered=True)
        rig.hear(messages).wait_until(rig.time_s + 10)
        assert len(rig.nights) == 1
        assert_as_scored(rig.stored()[:8], 0, 8)


def test_a_restart_moves_no_sample_of_a_device_whose_stamps_jitter(rig):
    uniform = random.Random(0).uniform
    messages = [m for s in range(90) for m in signal(s, s + 1, clock=s and uniform(-0.1, 0.1))]
    rig.hear(messages[:135]).kill()
    assert_as_scored(rig.hear(messages[135:]).wait_until(92).stored(), 0, 3)


def test_a_backlog_is_not_current_and_its_bed_says_how_far_behind_it_is(rig):
    rig.time_s = 8000
    rig.hear(at_once(signal(0, 150), 8000)).wait_until(8004)

    assert [seconds(m["valid_until"]) for m in rig.on("stage")] == [105, 135, 165, 195, 225]
    assert all(seconds(event["valid_until"]) <= 225 for event in rig.on("event"))
    assert rig.on("status")[-1]["behind_s"] == pytest.approx(8000, abs=160)


def test_a_bed_that_has_caught_up_says_so(rig):
    rig.time_s = 200
    rig.hear(at_once(signal(0, 200), 200), signal(200, 215))
    assert [bool(s["behind_s"]) for s in rig.on("status") if s["night"]] == [True, False]


@pytest.mark.parametrize("clocks", [(-300, 0), (-3 * 3600, -3 * 3600)])
def test_a_wrong_clock_is_corrected_and_named_also_after_a_restart(rig, clocks):
    def sent(*span):
        eeg = signal(*span, names=["C4-M1"], clock=clocks[0])
        return eeg, signal(*span, names=["ECG", "Flow"], clock=clocks[1])

    rig.hear(*sent(0, 45)).kill()
    rig.hear(*sent(45, 90)).wait_until(92)

    assert_as_scored(rig.stored(), 0, 3)
    assert seconds(rig.on("stage")[-1]["valid_until"]) == pytest.approx(165, abs=0.1)
    assert rig.on("status")[-1]["clock_errors_s"]["C4-M1"] == clocks[0]
    said = "C4-M1 is 5 min behind" if clocks[1] == 0 else "Flow is 3 h behind"
    assert rig.ward.beds["bed-1"].facts.troubles["clock"].text.endswith(said)


def test_a_wrong_clock_that_shows_late_redates_what_is_stored(rig):
    sensor = Sensor("C4-M1", "eeg", 100)
    blocks = (Block(sensor, 30 * n, np.zeros(3000)) for n in range(3))
    rig.hear([(b.start_s + 30, sensor.name, encode(b, UNIX - 7200)) for b in blocks]).wait_until(92)
    assert [message.start.timestamp() - UNIX for message in rig.stored()] == [0, 30, 60]
    assert rig.nights[0].start.timestamp() == UNIX


def test_a_buffer_that_comes_after_new_is_the_last_sleepers(rig):
    rig.hear(signal(0, 40)).wait_until(130).command("new")
    rig.kill()
    rig.hear(at_once(signal(40, 130), 149.5), signal(150, 210)).wait_until(212)
    assert_as_scored(rig.stored(0), 0, 4)
    assert_as_scored(rig.stored(1), 5, 2)


def test_what_the_broker_delivers_again_parts_and_mixes_no_nights(rig):
    old, new = signal(0, 60), signal(60, 120)
    rig.hear(old).command("new", packet_id=7)
    rig.hear(new[:3]).kill()
    rig.hear(old[-30:], redelivered=True).command("new", packet_id=7, redelivered=True)
    rig.hear(new[:3], redelivered=True).hear(new[3:]).wait_until(122)
    assert [night.ended_by for night in rig.nights] == ["new", None]
    assert_as_scored(rig.stored(1), 2, 2)


def test_late_signal_waits_for_a_store_that_cannot_be_written(rig):
    rig.hear(signal(0, 40), signal(100, 110))
    rig.refuse_writes()
    rig.hear(at_once(signal(40, 100), 122), signal(110, 130))
    rig.refuse_writes(False)
    assert_as_scored(rig.hear(signal(130, 150)).wait_until(160).stored(), 0, 5)


def test_a_night_that_idled_out_is_still_an_alert_after_a_restart(rig_of):
    rig = rig_of(idle_end_s=60)
    rig.hear(signal(0, 510, names=["Flow"])).wait_until(600).kill()
    assert rig.nights[0].ended_by == "idle"
    (alert,) = rig.ward.alerts("bed-1")
    assert (alert.text, alert.since_s) == ("No signal", pytest.approx(UNIX + 510, abs=1))


def test_a_device_that_died_while_the_daemon_was_down_is_silent_since_its_last_sample(rig):
    sent = signal(0, 50, names=["Flow"])
    rig.hear(sent[:40]).kill(down_s=100).hear(at_once(sent[40:], 141)).wait_until(180)
    (alert,) = rig.ward.alerts("bed-1")
    assert (alert.text, alert.since_s) == ("No signal", pytest.approx(UNIX + 50, abs=1))


def test_a_channel_of_no_kind_is_recorded_and_not_staged(rig_of):
    rig, chin = rig_of(record=True), Sensor("EMG chin", OTHER, 50)
    payloads = (
        f'{{"t": {UNIX + s}, "fs": 50, "unit": "uV", "samples": {[s] * 50}}}' for s in range(30)
    )
    rig.hear(signal(0, 30), [(s + 1, chin.name, p.encode()) for s, p in enumerate(payloads)])
    assert_as_scored(rig.wait_until(32).stored(), 0, 1)
    assert b"EMG chin" in recording_path(rig.settings.state_dir, rig.nights[0].id).read_bytes()


def test_an_epoch_that_raises_costs_no_other(rig, monkeypatch):
    def failing(batch, analyse=stager.analyse_batch):
        results = analyse(batch)
        if any(epoch.number == 1 for _, epoch in batch):
            raise FloatingPointError
        return results

    monkeypatch.setattr(stager, "analyse_batch", failing)
    rig.hear(at_once(signal(0, 120), 0)).wait_until(5)
    assert [message.epoch for message in rig.stored() if message.stage] == [0, 2, 3]
    assert rig.figures.dropped_epochs == {"error": 1}


def tiled(from_s, to_s, names):
    """The simulated minutes over and over, in blocks of 10 s."""
    return [
        (second + 10.05, window.sensor.name, encode(block, UNIX, binary=True))
        for second in range(from_s, to_s, 10)
        for window in epochs()[second // 30 % len(epochs())].windows
        if window.sensor.name in names
        for block in [Block(window.sensor, second, window.samples.reshape(3, -1)[second // 10 % 3])]
    ]


def states(rig, sensor, night=-1):
    return [message.sensors.get(sensor) for message in rig.stored(night)]


@pytest.mark.parametrize("eeg_pace", [None, 120])
def test_two_devices_that_each_send_hours_meet_whichever_is_first(rig_of, eeg_pace):
    rig = rig_of(time_s=5400)
    belt, eeg = at_once(tiled(0, 5400, ["Flow"]), 5400), tiled(0, 5400, ["C4-M1"])
    paced = [(5400 + at_s / (eeg_pace or 1), *message) for at_s, *message in eeg]
    rig.hear(belt, paced if eeg_pace else at_once(eeg, 5420)).wait_until(5460)
    assert states(rig, "C4-M1")[:180] == states(rig, "Flow")[:180] == ["ok"] * 180


def test_a_buffer_longer_than_the_idle_time_is_staged_after_a_live_block(rig):
    rig.step_s = 5
    rig.hear(tiled(0, 60, ["C4-M1"]), tiled(1980, 1990, ["C4-M1"]))
    rig.hear(at_once(tiled(60, 1980, ["C4-M1"]), 1991), tiled(1990, 2040, ["C4-M1"]))
    assert [states(rig.wait_until(2050), "C4-M1", n) for n in (0, 1)] == [["ok"] * 66, ["ok"] * 2]
    assert rig.nights[0].end == rig.nights[1].start
    assert [m["night"] for m in rig.on("stage")] == sorted(m["night"] for m in rig.on("stage"))


@pytest.mark.parametrize("is_live_first", [True, False])
def test_a_buffer_fills_its_night_long_after_that_has_given_up_its_samples(rig_of, is_live_first):
    rig, before = rig_of(idle_end_s=60), signal(0, 45, names=["C4-M1"])
    rig.step_s = 1
    rig.hear(before).wait_until(240).command("new")
    assert rig.kill().holds(before) == 0
    buffer = at_once(signal(30, 240, names=["C4-M1"]), 255 if is_live_first else 245)
    rig.hear(buffer, signal(250, 312, names=["C4-M1"])).wait_until(400)
    assert states(rig, "C4-M1", 0)[2:] == ["ok"] * 6
    assert [night.start.timestamp() - UNIX for night in rig.nights] == [0, 250]
    assert rig.holds(buffer) == 0


@pytest.mark.parametrize("is_beside_live", [True, False])
def test_a_buffer_that_drains_slowly_revises_each_epoch_once(rig, is_beside_live):
    rig.step_s, live = 1, tiled(1560, 1800, ["C4-M1"])
    queue = tiled(60, 1560, ["C4-M1"]) + ([] if is_beside_live else live)
    drained = [(max(at_s, 1560.5 + n), *message) for n, (at_s, *message) in enumerate(queue)]
    rig.hear(tiled(0, 60, ["C4-M1"]), drained, live if is_beside_live else []).wait_until(1805)
    assert states(rig, "C4-M1") == ["ok"] * 60
    revised = [message["epoch"] for message in rig.on("revision")]
    assert len(revised) == len(set(revised)) <= 56


def test_a_second_device_is_a_conflict_and_an_alert_and_changes_no_stage(rig):
    other = [
        (at_s - 240 + 0.1, *rest) for at_s, *rest in signal(280, 340, names=["C4-M1"], clock=-237)
    ]
    rig.hear(signal(0, 99), other)
    assert "two devices" in " ".join(alert.text for alert in rig.ward.alerts("bed-1")).lower()
    rig.hear(signal(99, 180)).wait_until(182)
    assert states(rig, "C4-M1") == ["ok", *["conflict"] * 3, "ok", "ok"]
    assert not any(message.reliable for message in rig.stored()[1:4])
    for message, result in zip(rig.stored(), Monitor().analyse(epochs()[:6]), strict=True):
        assert message.probabilities == pytest.approx(result.probabilities, abs=2e-4)


def test_a_restart_under_another_model_publishes_nothing_again(rig, monkeypatch):
    rig.hear(signal(0, 100))
    monkeypatch.setattr(
        rig_module, "shipped", lambda: load_model(Path(__file__).parents[1] / "models/format-2")
    )
    rig.kill().hear(signal(100, 120)).wait_until(122)
    assert [message["epoch"] for message in rig.on("stage")] == [0, 1, 2, 3]
    assert not rig.on("revision")
    assert len({message.model for message in rig.stored()}) == 2


def test_a_night_that_idled_out_is_parted_from_the_next_by_a_command(rig_of):
    rig = rig_of(idle_end_s=20)
    rig.hear(signal(0, 30, names=["Flow"])).wait_until(90).command("new")
    assert rig.nights[0].ended_by == "new"


def test_an_ongoing_pause_is_neither_forgotten_nor_repeated_at_a_restart(rig):
    flow, samples = Sensor("flow", "resp", RATE_HZ), breathing(200, (63, 70, 0))
    blocks = (Block(flow, s, samples[s * RATE_HZ :][:RATE_HZ]) for s in range(200))
    sent = [(block.start_s + 1.05, "flow", encode(block, UNIX)) for block in blocks]
    rig.hear(sent[:110]).kill().hear(sent[110:])
    kinds = [event["kind"] for event in rig.on("event") if "breathing" in event["kind"]]
    assert kinds == ["breathing_pause_ongoing", "breathing_resumed", "breathing_pause"]


def test_a_slow_buffer_that_follows_a_backlog_and_a_command_loses_no_sample(rig_of):
    rig = rig_of(time_s=240)
    rig.hear(at_once(signal(0, 90), 240)).wait_until(245).command("new")
    rig.hear([(246 + at_s / 10, *message) for at_s, *message in signal(75, 240)]).wait_until(280)
    assert_as_scored(rig.stored(), 0, 8)


def test_now_sees_the_same_samples_as_the_log_also_where_they_came_late(rig_of, monkeypatch):
    rig = rig_of(beds={"bed-1": {"sources": [{"type": "mqtt"}], "now": {"every_s": 5}}})
    is_same = []

    def comparing(monitor, moments, observe=now.observe):
        for block in moments[0].recent:
            logged = rig.bed.nights.open.samples.read(
                block.sensor.name, block.start_s, moments[0].end_s
            )
            is_same.append(np.array_equal(block.samples, logged.samples, equal_nan=True))
        return observe(monitor, moments)

    monkeypatch.setattr(now, "observe", comparing)
    rig.hear(signal(0, 70), at_once(signal(70, 78), 90), signal(78, 150))
    assert len(is_same) > 60
    assert all(is_same)
