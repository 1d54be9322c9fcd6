"""Stamps that are absent, coarse or on another scale, and rates that are not quite true."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from hypnod.timeline.context import DroppedSamples
from tests.support.bedside import ECG, EEG, RATE, UNIX, Bedside, at_once, device

STAMPS = {
    "whole seconds": lambda time_s: math.floor(UNIX + time_s),
    "a 32-bit float": lambda time_s: float(np.float32(UNIX + time_s)),
    "its shortest digits": lambda time_s: float(str(np.float32(UNIX + time_s))),
    "milliseconds since boot": lambda time_s: 5230 + round(1000 * time_s),
    "microseconds since boot": lambda time_s: 5_230_000 + round(1e6 * time_s),
    "none": lambda time_s: math.nan,
}


def stamped(messages, style, phase_s=0):
    stamps_s = (STAMPS[style](sent.block.start_s - UNIX + phase_s) for sent in messages)
    pairs = zip(messages, stamps_s, strict=True)
    return [replace(sent, block=replace(sent.block, start_s=stamp_s)) for sent, stamp_s in pairs]


@pytest.mark.parametrize("style", STAMPS)
@pytest.mark.parametrize("block_s", [0.2, 1])
@pytest.mark.parametrize("phase_s", [0, 0.9, 62.3])
def test_blocks_whose_stamps_cannot_place_them_are_counted(style, block_s, phase_s):
    messages = stamped(device(EEG, 200, block_s=block_s), style, phase_s)
    bed = Bedside(wall=lambda _: phase_s).hear(messages)
    bed.assert_true(EEG, 180)
    assert bed.starts_s == [pytest.approx(phase_s, abs=5)]
    assert bed.dropped == DroppedSamples()


@pytest.mark.parametrize("style", STAMPS)
def test_counted_blocks_that_were_lost_leave_a_gap(style):
    messages = stamped(device(EEG, 130, block_s=0.2), style)
    bed = Bedside().hear(messages[:200], messages[350:])
    trace = bed.trace(EEG)
    assert np.isnan(trace[41 * RATE : 69 * RATE]).all()
    assert np.abs(trace[72 * RATE :] - np.arange(72 * RATE, 120 * RATE) / RATE).max() <= 1


@pytest.mark.parametrize("style", STAMPS)
def test_counted_blocks_that_were_only_held_up_leave_none(style):
    messages = stamped(device(EEG, 130, block_s=0.2), style)
    bed = Bedside().hear(messages[:200], at_once(messages[200:350], 70.1), messages[350:])
    bed.assert_true(EEG, 120)


@pytest.mark.parametrize("block_s", [0.2, 1, 10])
@pytest.mark.parametrize(("kept", "crystal"), [(0.95, 1), (1, 0.97), (1, 1.03)])
def test_a_count_that_loses_single_blocks_or_runs_off_stays_current(block_s, kept, crystal):
    chance = random.Random(0).random
    sent = stamped(device(EEG, 900, block_s=block_s), "none")
    messages = [replace(one, at_s=one.at_s / crystal) for one in sent if chance() < kept]
    bed = Bedside().hear(messages, then_s=0)
    assert bed.now_s - bed.night.time_of(bed.night.furthest_s) < 4
    assert np.isfinite(bed.trace(EEG)).mean() > 0.9


def test_a_repeat_of_a_coarsely_stamped_block_moves_nothing():
    messages = stamped(device(EEG, 62, block_s=0.2), "whole seconds")
    bed = Bedside().hear(messages, [replace(messages[101], at_s=messages[102].at_s + 0.01)])
    bed.assert_true(EEG, 60)


@pytest.mark.parametrize("clock_is_set_again", [False, True])
@pytest.mark.parametrize("pace", [2000, 10])
def test_what_a_device_recorded_after_rebooting_to_1970_fills_its_gap(clock_is_set_again, pace):
    def rebooted(sensor):
        kept = device(sensor, 250, 100, clock=-UNIX - 100)
        after = device(sensor, 420, 250, clock=0 if clock_is_set_again else -UNIX - 100)
        queued = enumerate([*kept, *after])
        sent = [replace(one, at_s=max(one.at_s, 250 + n / pace)) for n, one in queued]
        return [*device(sensor, 100), *sent]

    bed = Bedside().hear(rebooted(EEG), rebooted(ECG))
    for sensor in (EEG, ECG):
        bed.assert_true(sensor, 420)
    assert bed.night.time_of(420) == pytest.approx(420, abs=1)


def test_a_device_that_states_the_rate_that_it_has_measured_is_one_signal():
    gauss = random.Random(0).gauss

    def measured(block):
        return replace(block, sensor=replace(EEG, rate_hz=RATE * gauss(1, 0.005)))

    bed = Bedside().hear([replace(s, block=measured(s.block)) for s in device(EEG, 610)])
    windows = [epoch.windows[0].samples for epoch in bed.epochs]
    assert len(windows) == 20
    assert min(np.isfinite(samples).mean() for samples in windows) > 0.93
    assert all(abs(np.nanmedian(w) - 30 * n - 15) < 2.5 for n, w in enumerate(windows))


def test_a_rate_that_changes_a_little_and_stays_is_a_new_one():
    faster = replace(EEG, rate_hz=1.024 * RATE)
    later = [replace(s, block=replace(s.block, sensor=faster)) for s in device(EEG, 125, 40)]
    bed = Bedside().hear(device(EEG, 40), later)
    assert [epoch.windows[0].sensor for epoch in bed.epochs] == [EEG, faster, faster, faster]


@pytest.mark.parametrize("crystal", [0.995, 1.005])
def test_a_device_that_runs_off_and_stamps_by_count_stays_current(crystal):
    hours = 5
    messages = device(
        EEG, 3600 * hours, block_s=5, crystal=crystal, clock=lambda time_s: time_s * (crystal - 1)
    )
    bed = Bedside().hear(messages, then_s=0)
    assert np.isfinite(bed.trace(EEG)).all()
    assert bed.night.time_of(bed.night.furthest_s) == pytest.approx(bed.now_s, abs=3)


@pytest.mark.parametrize("crystal", [0.97, 1.03])
def test_a_device_without_stamps_that_misses_its_rate_stays_with_the_clock(crystal):
    bed = Bedside().hear(stamped(device(EEG, 1800, crystal=crystal), "none"))
    trace = bed.trace(EEG)
    assert np.nanmax(np.abs(trace - np.arange(len(trace)) / RATE)) < 4
    assert not bed.night.conflicts
