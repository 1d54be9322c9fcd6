"""When epochs close, and when nights begin and end."""

import numpy as np
import pytest

from hypnod.timeline.context import DroppedSamples
from tests.support.bedside import (
    ECG,
    EEG,
    RATE,
    YEAR,
    Bedside,
    Sent,
    at_once,
    device,
    in_time_order,
)


def test_an_epoch_closes_with_its_last_sample():
    bed = Bedside().hear(device(EEG, 60), device(ECG, 60, delay_s=0.2))
    assert bed.closed_at_s == pytest.approx({0: 30.2, 1: 60.2})
    assert bed.starts_s == [0]


def test_a_slow_sensor_has_the_grace():
    bed = Bedside().hear(device(EEG, 600), device(ECG, 600, delay_s=1.8))
    bed.assert_true(ECG, 600)
    assert bed.closed_at_s[19] == pytest.approx(601.8)


def test_what_misses_the_grace_joins_its_epoch_later():
    bed = Bedside().hear(device(EEG, 70), device(ECG, 65, delay_s=4.5))
    assert bed.closed_at_s[0] == pytest.approx(32.2, abs=0.2)
    bed.assert_true(ECG, 60)
    assert (bed.revised, bed.dropped) == ({0, 1}, DroppedSamples())


def test_long_blocks_that_straddle_an_end_are_waited_for():
    bed = Bedside().hear(device(EEG, 140), device(ECG, 140, block_s=7))
    bed.assert_true(ECG, 120)
    Bedside().hear(device(EEG, 140, block_s=20)).assert_true(EEG, 120)


def test_a_silent_sensor_is_not_waited_for():
    bed = Bedside().hear(device(EEG, 60), device(ECG, 10))
    assert bed.closed_at_s == pytest.approx({0: 30.05, 1: 60.05})
    assert [window.sensor for window in bed.epochs[1].windows] == [EEG, ECG]


def test_a_silent_bed_closes_by_the_clock_and_then_ends_its_night():
    bed = Bedside(idle_s=100).hear(device(EEG, 40), then_s=500)
    assert bed.closed_at_s == pytest.approx({0: 30, 1: 62, 2: 92, 3: 122}, abs=0.4)
    bed.assert_true(EEG, 120, (40, 120))
    assert bed.causes == ["idle"]
    bed.hear(device(ECG, 630, 600))
    assert bed.starts_s == [0, 600]
    assert (bed.epochs[-1].number, [w.sensor for w in bed.epochs[-1].windows]) == (0, [ECG])


def test_silence_is_not_the_age_of_a_stamp():
    bed = Bedside(idle_s=100).hear(device(EEG, 300, delay_s=7200))
    bed.assert_true(EEG, 300)
    assert (bed.starts_s, bed.causes) == ([pytest.approx(7200, abs=0.1)], [])


@pytest.mark.parametrize("sent_at_s", [110.1, 113.5, 170])
@pytest.mark.parametrize("overlap", [0, 20])
@pytest.mark.parametrize("jitter_s", [0, 0.05])
def test_a_buffer_fills_its_outage_before_or_after_the_live_signal(sent_at_s, overlap, jitter_s):
    def clock(time_s):
        return jitter_s * np.sin(1000 * time_s)

    messages = in_time_order(*(device(sensor, 180, clock=clock) for sensor in (EEG, ECG)))
    buffer = at_once(messages[80 - overlap : 220], sent_at_s)
    bed = Bedside().hear(messages[:80], buffer, messages[220:])
    for sensor in (EEG, ECG):
        bed.assert_true(sensor, 180)
    assert {1, 2} <= bed.revised
    assert bed.dropped == DroppedSamples(duplicate=overlap * RATE)


@pytest.mark.parametrize("pace", [1, 1.4, 3])
def test_a_buffer_that_trickles_in_beside_the_live_signal_is_no_jump_of_the_clock(pace):
    messages = device(EEG, 300)
    trickle = [Sent(110.5 + n / pace, sent.block) for n, sent in enumerate(messages[40:110])]
    Bedside().hear(messages[:40], trickle, messages[110:]).assert_true(EEG, 300)


def test_one_sensors_buffer_is_taken_while_the_others_stay_live():
    ecg = device(ECG, 300)
    bed = Bedside().hear(device(EEG, 300), ecg[:20], at_once(ecg[20:200], 200.1), ecg[200:])
    bed.assert_true(EEG, 300)
    bed.assert_true(ECG, 300)


@pytest.mark.parametrize("sent_at_s", [0, 3600, 20 * 86400])
@pytest.mark.parametrize("ahead_s", [-400, -20, 0, 100])
def test_an_hour_at_once_loses_nothing_whichever_sensor_runs_ahead(sent_at_s, ahead_s):
    eeg, ecg = device(EEG, 3600, block_s=5), device(ECG, 3600, block_s=3, delay_s=-ahead_s)
    bed = Bedside().hear(at_once(in_time_order(eeg, ecg), sent_at_s))
    bed.assert_true(EEG, 3600)
    bed.assert_true(ECG, 3600)
    assert bed.starts_s == [0]


@pytest.mark.parametrize("sent_at_s", [None, 0, 5000])
@pytest.mark.parametrize("joins_s", [10, 95, 1000])
def test_a_sensor_that_joins_late_and_leaves_early_keeps_its_place(sent_at_s, joins_s):
    messages = in_time_order(device(EEG, 1200, block_s=2), device(ECG, 1100, joins_s, block_s=5))
    bed = Bedside().hear(messages if sent_at_s is None else at_once(messages, sent_at_s))
    bed.assert_true(EEG, 1200)
    bed.assert_true(ECG, 1200, (0, joins_s), (1100, 1200))
    assert len(bed.epochs[0].windows) == (2 if joins_s < 30 else 1)


def test_the_night_starts_at_its_first_sample_and_not_its_first_message():
    later, first = device(ECG, 60, 10, block_s=10), device(EEG, 60, block_s=10)
    bed = Bedside().hear(at_once([later[0], first[1], first[0], *first[2:], *later[1:]], 100))
    bed.assert_true(EEG, 60)
    bed.assert_true(ECG, 60, (0, 10))


def test_a_live_sensor_waits_for_anothers_backlog():
    backlog = at_once(device(EEG, 3600), 3600)
    bed = Bedside().hear(backlog, device(EEG, 3660, 3600, delay_s=0.9), device(ECG, 3660, 3600))
    bed.assert_true(EEG, 3660)
    bed.assert_true(ECG, 3660, (0, 3600))


@pytest.mark.parametrize("gap_s", [20, 300, 1500])
@pytest.mark.parametrize("live", [True, False])
def test_a_gap_is_a_gap_live_and_in_a_backlog(gap_s, live):
    before = [device(sensor, 50) for sensor in (EEG, ECG)]
    after = [device(sensor, 1620, 50 + gap_s) for sensor in (EEG, ECG)]
    messages = in_time_order(*before, *after)
    bed = Bedside().hear(messages if live else at_once(messages, 2000))
    bed.assert_true(ECG, 1620, (50, 50 + gap_s))


@pytest.mark.parametrize("idle_s", [100, 1800])
def test_an_idle_gap_in_a_backlog_parts_two_nights(idle_s):
    back_s = 3 * idle_s
    spans = [(60, 0), (back_s + 60, back_s)]
    messages = in_time_order(*(device(sensor, *span) for span in spans for sensor in (EEG, ECG)))
    bed = Bedside(idle_s=idle_s).hear(at_once(messages, 9000), then_s=5)
    assert bed.starts_s == [0, back_s]
    assert [epoch.number for epoch in bed.epochs] == [0, 1, 0, 1]
    assert not np.isnan([bed.trace(EEG), bed.trace(ECG)]).any()


def test_ending_a_night_closes_its_whole_epochs_only():
    bed = Bedside().hear(at_once(device(EEG, 70), 100), then_s=0)
    bed.command("end", bed.now_s)
    bed.assert_true(EEG, 60)
    assert (bed.causes, bed.dropped) == (["end"], DroppedSamples(unfinished=10 * RATE))


@pytest.mark.parametrize("block_s", [30, 60])
def test_a_sensor_with_long_blocks_that_misses_an_epoch_is_waited_for_again(block_s):
    bed = Bedside().hear(device(EEG, 240), device(ECG, 240, block_s=block_s, delay_s=0.5))
    bed.assert_true(EEG, 240)
    bed.assert_true(ECG, 240)
    assert max(bed.revised) < 2


def resumed(at_s, clock=0):
    """After two epochs."""
    return Bedside().hear(*(device(s, 60, clock=clock) for s in (EEG, ECG)), then_s=0).restart(at_s)


@pytest.mark.parametrize("clock", [0, -9 * YEAR])
@pytest.mark.parametrize("back_s", [100, 1390])
def test_a_resumed_night_keeps_its_grid_and_shows_what_it_missed(clock, back_s):
    bed = resumed(back_s, clock)
    bed.hear(*(device(sensor, back_s + 50, back_s, clock=clock) for sensor in (EEG, ECG)))
    for sensor in (EEG, ECG):
        bed.assert_true(sensor, back_s + 50, (60, back_s))


def test_a_resumed_night_takes_the_backlog_that_the_broker_kept():
    backlog = in_time_order(device(EEG, 150, 55), device(ECG, 150, 55))
    resumed(4000).hear(at_once(backlog, 4001)).assert_true(EEG, 150)


def test_a_night_that_was_over_before_the_restart_only_ends():
    bed = resumed(90_000).wait_until(90_100)
    assert (bed.causes, len(bed.epochs)) == (["idle"], 2)
    bed = resumed(90_000).hear(device(EEG, 90_030, 90_000))
    assert (bed.causes, bed.starts_s, len(bed.epochs)) == (["idle"], [0, 90_000], 3)


def test_sensors_beyond_the_limit_are_counted():
    bed = Bedside(sensors=1).hear(device(EEG, 30), device(ECG, 30, delay_s=0.1))
    assert [window.sensor for window in bed.epochs[0].windows] == [EEG]
    assert bed.dropped == DroppedSamples(limit=30 * RATE)
