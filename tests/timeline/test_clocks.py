"""What devices' clocks and networks do to stamps."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypnod.sensors.signals import Block, Sensor
from hypnod.timeline.context import DroppedSamples
from tests.support.bedside import (
    ECG,
    EEG,
    RATE,
    UNIX,
    YEAR,
    Bedside,
    Sent,
    at_once,
    device,
    in_time_order,
)


def jitter(size_s, seed=0):
    uniform = random.Random(seed).uniform
    return lambda _: uniform(-size_s, size_s)


def step(at_s, by_s):
    return lambda time_s: by_s if time_s >= at_s else 0


def errors_s(bed, sensor):
    """How far each sample is from its place."""
    trace = bed.trace(sensor)
    return trace - np.arange(len(trace)) / RATE


@given(
    st.sampled_from([(0.04, 0.03), (0.2, 0.05), (1, 0.002), (1, 0.2), (10, 0.2)]),
    st.integers(),
    st.booleans(),
)
def test_jitter_moves_no_sample(sizes, seed, live):
    block_s, jitter_s = sizes
    clock = jitter(jitter_s, seed)
    messages = in_time_order(*(device(s, 60, block_s=block_s, clock=clock) for s in (EEG, ECG)))
    bed = Bedside().hear(messages if live else at_once(messages, 500))
    bed.assert_true(EEG, 60)
    bed.assert_true(ECG, 60)
    assert bed.dropped == DroppedSamples()


@given(
    st.sampled_from([(0.1, 0), (1, 0), (1, 0.05), (10, 0.05)]),
    st.integers(),
    st.booleans(),
)
def test_repeated_and_overtaken_blocks_change_nothing(sizes, seed, live):
    block_s, jitter_s = sizes
    chance = random.Random(seed)
    messages = device(EEG, 100, block_s=block_s, clock=jitter(jitter_s, seed))
    again = chance.sample(messages[:-2], 5)
    messages = [replace(sent, at_s=sent.at_s + chance.uniform(0, 1.5)) for sent in messages]
    messages = in_time_order(messages, [replace(sent, at_s=sent.at_s + 4) for sent in again])
    if not live:
        for at in range(0, len(messages) - 1, 2):
            messages[at : at + 2] = messages[at + 1], messages[at]
    bed = Bedside().hear(messages if live else at_once(messages, 500))
    bed.assert_true(EEG, 90)
    assert bed.dropped == DroppedSamples(duplicate=round(5 * block_s * RATE))


def test_a_lost_block_among_jittered_ones_leaves_its_own_gap():
    messages = device(EEG, 60, clock=jitter(0.05))
    Bedside().hear(messages[:40], messages[41:]).assert_true(EEG, 60, (40, 41))


@pytest.mark.parametrize("live", [True, False])
def test_sending_everything_again_adds_no_epoch(live):
    messages = device(EEG, 1200)
    first = messages if live else at_once(messages, 1200)
    bed = Bedside().hear(first, at_once(messages, 1201))
    bed.assert_true(EEG, 1200)


@pytest.mark.parametrize("stamps", ["true", "counted"])
def test_ten_hours_of_drift_either_way_leave_no_gap_and_stay_aligned(stamps):
    def drifting(sensor, ppm):
        clock = jitter(0.02) if stamps == "true" else lambda time_s: time_s * ppm / 1e6
        return device(sensor, 36_040, block_s=5, clock=clock, crystal=1 + ppm / 1e6)

    bed = Bedside().hear(drifting(EEG, 200), drifting(ECG, -200))
    eeg, ecg = (bed.trace(sensor)[: 36_000 * RATE] for sensor in (EEG, ECG))
    assert np.abs(eeg - ecg).max() < 1.2
    assert np.abs(np.diff([eeg, ecg]) - 1 / RATE).max() < 1.5 / RATE
    assert np.abs(errors_s(bed, EEG)[: len(eeg)]).max() < (0.6 if stamps == "true" else 7.5)
    assert bed.dropped == DroppedSamples()


@pytest.mark.parametrize("crystal", [0.976, 1.024])
def test_a_wrongly_stated_rate_does_not_carry_a_sensor_away(crystal):
    bed = Bedside().hear(device(EEG, 900, crystal=crystal))
    assert np.nanmax(np.abs(errors_s(bed, EEG))) < 2


@pytest.mark.parametrize("by_s", [20, -20, -5.5, 3600, -3600, 7 * YEAR, -7 * YEAR])
@pytest.mark.parametrize("at_s", [45, 59])
@pytest.mark.parametrize("in_order", [True, False])
def test_a_jump_of_one_clock_loses_nothing(by_s, at_s, in_order):
    bed = Bedside(in_order=in_order)
    bed.hear(device(EEG, 120), device(ECG, 120, clock=step(at_s, by_s)))
    bed.assert_true(EEG, 120)
    bed.assert_true(ECG, 120)


@pytest.mark.parametrize("by_s", [20, -20, 3600, -3600])
@pytest.mark.parametrize("devices_follow", [True, False])
def test_a_step_of_the_system_clock_moves_no_epoch(by_s, devices_follow):
    clock = step(45, by_s) if devices_follow else 0
    bed = Bedside(wall=step(45, by_s))
    bed.hear(device(EEG, 120, clock=clock), device(ECG, 120, 70, clock=clock))
    bed.assert_true(EEG, 120)
    bed.assert_true(ECG, 120, (0, 70))
    assert bed.closed_at_s[3] == pytest.approx(120.05)


@pytest.mark.parametrize("by_s", [3600, -3600, YEAR])
def test_a_step_of_every_clock_in_a_hurried_stream_loses_nothing(by_s):
    messages = in_time_order(*(device(s, 600, clock=step(200, by_s)) for s in (EEG, ECG)))
    bed = Bedside().hear(at_once(messages, 1))
    bed.assert_true(EEG, 600)
    bed.assert_true(ECG, 600)


@pytest.mark.parametrize("by_s", [YEAR, -YEAR, 600, -600])
def test_one_wild_stamp_costs_one_block(by_s):
    bed = Bedside().hear(device(EEG, 90, clock=lambda time_s: by_s if time_s == 40 else 0))
    bed.assert_true(EEG, 90, (40, 41))
    assert bed.dropped.limit + bed.dropped.late == RATE


@pytest.mark.parametrize("clock", [-57 * YEAR, 12 * YEAR])
@pytest.mark.parametrize("delay_s", [0.01, 0.1])
@pytest.mark.parametrize("sent_at_s", [None, 0, 3000])
def test_a_sensor_years_off_neither_dates_nor_holds_up_its_bed(clock, delay_s, sent_at_s):
    messages = in_time_order(device(EEG, 600), device(ECG, 600, clock=clock, delay_s=delay_s))
    bed = Bedside().hear(messages if sent_at_s is None else at_once(messages, sent_at_s))
    assert bed.starts_s == [0]
    bed.assert_true(EEG, 600)
    assert np.abs(errors_s(bed, ECG)).max() < 0.1


@pytest.mark.parametrize("ecg_clock", [-YEAR, 12 * YEAR, -UNIX])
def test_an_old_backlog_is_dated_by_its_stamps_and_a_live_device_by_our_clock(ecg_clock):
    messages = in_time_order(device(ECG, 120, clock=ecg_clock), device(EEG, 120, clock=-YEAR))
    bed = Bedside().hear(at_once(messages, 0))
    assert bed.starts_s == [-YEAR]
    bed.assert_true(EEG, 120)
    assert Bedside().hear(messages).starts_s == pytest.approx([0], abs=0.1)


def test_a_change_of_rate_costs_only_its_own_epochs_earlier_samples():
    faster = replace(EEG, rate_hz=2 * RATE)
    later = [Sent(t + 1, Block(faster, UNIX + t, np.full(2 * RATE, t))) for t in range(70, 120)]
    bed = Bedside().hear(at_once([*device(EEG, 70), *later], 200))
    windows = [epoch.windows[0] for epoch in bed.epochs]
    assert [window.sensor for window in windows] == [EEG, EEG, faster, faster]
    assert [np.isfinite(w.samples).sum() / w.sensor.rate_hz for w in windows] == [30, 30, 20, 30]
    assert bed.dropped.limit == 10 * RATE


def test_a_bed_whose_clocks_were_never_set_is_dated_by_ours():
    bed = Bedside().hear(device(EEG, 60, clock=-UNIX), device(ECG, 60, 20, clock=-UNIX))
    assert bed.starts_s == pytest.approx([0], abs=0.1)
    bed.assert_true(ECG, 60, (0, 20))


@pytest.mark.parametrize("clock", [-3600, -40, -6, 6, 40, 600, 3600])
@pytest.mark.parametrize("joins_s", [0, 50])
def test_a_clock_that_is_set_wrong_is_corrected_and_named_and_costs_nothing(clock, joins_s):
    bed = Bedside().hear(device(EEG, 420), device(ECG, 420, joins_s, clock=clock))
    assert bed.starts_s == [0]
    bed.assert_true(EEG, 420)
    assert np.abs(errors_s(bed, ECG)[(joins_s + 1) * RATE : 418 * RATE]).max() < (
        1.1 if joins_s else 1e-4
    )
    assert bed.night.clock_errors_s(UNIX) == {"II": pytest.approx(clock, abs=1)}


@pytest.mark.parametrize("clock", [-3 * 3600, -300, 600, -2 * 86400])
@pytest.mark.parametrize("block_s", [0.2, 1, 10, 30])
def test_a_bed_whose_clocks_are_all_wrong_is_dated_by_ours(clock, block_s):
    bed = Bedside().hear(*(device(s, 120, clock=clock, block_s=block_s) for s in (EEG, ECG)))
    moved_s = bed.moved_s
    assert [start_s + moved_s for start_s in bed.starts_s] == [pytest.approx(0, abs=0.6)]
    assert moved_s == 0 or block_s == 30
    bed.assert_true(EEG, 120)
    bed.assert_true(ECG, 120)
    assert bed.night.clock_errors_s(UNIX) == dict.fromkeys(("C4-M1", "II"), clock)


def test_a_wrong_clock_among_long_blocks_is_found_before_it_dates_the_night():
    bed = Bedside().hear(device(EEG, 120, block_s=30, clock=-300), device(ECG, 120, block_s=30))
    assert bed.starts_s == [0]
    bed.assert_true(EEG, 120)


@pytest.mark.parametrize("pace", [1.2, 2, 20])
def test_a_backlog_that_is_sent_slowly_keeps_its_age(pace):
    bed = Bedside().hear([replace(s, at_s=8000 + s.at_s / pace) for s in device(EEG, 300)])
    assert (bed.starts_s, bed.night.time_of(0)) == ([0], pytest.approx(0, abs=1))


def test_a_sensor_that_races_into_the_future_takes_no_other_along():
    racing = at_once(device(ECG, 3000, 40), 41)
    bed = Bedside().hear(device(EEG, 120), device(ECG, 40), racing, then_s=0)
    bed.assert_true(EEG, 120)


def test_a_lone_sensor_that_falls_behind_for_good_loses_nothing_and_stays_behind():
    messages = device(EEG, 400)
    bed = Bedside().hear(messages[:40], [replace(s, at_s=s.at_s + 100) for s in messages[40:]])
    bed.assert_true(EEG, 390)
    assert bed.night.time_of(0) == pytest.approx(0, abs=0.1)


def test_stamps_made_on_arrival_in_bursts_move_no_sample_of_an_ordered_stream():
    messages = device(EEG, 300, block_s=0.1, clock=lambda time_s: -time_s % 0.7)
    Bedside(in_order=True).hear(messages).assert_true(EEG, 300)


def test_an_ordered_stream_stamped_as_it_is_hurried_out_stays_whole():
    messages = at_once(device(EEG, 300, clock=lambda time_s: -0.99 * time_s), 1)
    Bedside(in_order=True).hear(messages).assert_true(EEG, 300)


@pytest.mark.parametrize("per_message", [1, 3])
def test_a_straps_intervals_become_beats_whatever_its_jitter(per_message):
    strap, error = Sensor("strap", "ecg", None), jitter(0.1)
    beats_s = np.cumsum([0, *np.random.default_rng(0).uniform(0.7, 1.1, 120)])
    parts = [beats_s[at : at + per_message + 1] for at in range(0, 120, per_message)]
    messages = [Sent(p[-1] + 0.2, Block(strap, UNIX + p[0] + error(0), p - p[0])) for p in parts]
    bed = Bedside().hear(messages)
    found = np.concatenate([30 * e.number + e.windows[0].samples for e in bed.epochs])
    np.testing.assert_allclose(found, beats_s[beats_s < 90], atol=1e-5)
    assert bed.dropped == DroppedSamples()


@given(st.lists(st.tuples(st.booleans(), st.floats(-1e11, 1e11) | st.floats(-2000, 2000))))
def test_no_stamps_of_one_sensor_cost_another_a_sample(stamps):
    rogue = [
        Sent(12.5 + n / 2, Block(ECG, UNIX + stamp_s + (n if runs_on else 0), np.ones(RATE)))
        for n, (runs_on, stamp_s) in enumerate(stamps[:100])
    ]
    Bedside().hear(device(EEG, 90), rogue).assert_true(EEG, 90)
