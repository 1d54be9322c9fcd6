"""A second device on a sensor's topic."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.bedside import EEG, Bedside, at_once, device, in_time_order


def stranger(to_s, from_s, **options):
    """Its samples are negative."""
    messages = device(EEG, to_s, from_s, **options)
    return [replace(s, block=replace(s.block, samples=-1 - s.block.samples)) for s in messages]


@pytest.mark.parametrize("ahead_s", [3, 3.37, 1.3, 0, -3, 20, 3600, -3600])
@pytest.mark.parametrize("block_s", [1, 0.2, 5])
@pytest.mark.parametrize("joins_s", [5, 55])
def test_the_first_device_goes_on_and_the_conflict_is_named(ahead_s, block_s, joins_s):
    second = stranger(150, joins_s, clock=ahead_s, block_s=block_s, delay_s=0.1)
    bed = Bedside().hear(device(EEG, 240, block_s=block_s), second)
    trace = bed.trace(EEG)
    assert not (trace < 0).any()
    assert np.array_equal(trace[np.isfinite(trace)][:10_000], np.arange(10_000, dtype="f4") / 50)
    assert [bool(bed.night.conflicting(number)) for number in (2, 3, 4, 7)] == [1, 1, 1, 0]


@pytest.mark.parametrize("ahead_s", [0.5, 0.3, -0.4])
@pytest.mark.parametrize("block_s", [1, 2, 5])
def test_a_second_device_less_than_the_jitter_off_does_not_shift_the_first(ahead_s, block_s):
    second = stranger(150, 50, clock=ahead_s, block_s=block_s, delay_s=0.1)
    bed = Bedside().hear(device(EEG, 240, block_s=block_s), second)
    bed.assert_true(EEG, 240)
    assert bed.night.conflicting(3) == [EEG.name]


@pytest.mark.parametrize(("block_s", "other_s", "ahead_s"), [(5, 0.5, -3), (5, 1, -3), (1, 5, 3)])
def test_a_stamp_that_continues_both_devices_does_not_swap_them(block_s, other_s, ahead_s):
    second = stranger(150, 70, clock=ahead_s, block_s=other_s, delay_s=0.1)
    bed = Bedside().hear(device(EEG, 180, block_s=block_s), second)
    bed.assert_true(EEG, 180)
    assert bed.night.conflicting(3) == [EEG.name]


@pytest.mark.parametrize(
    ("block_s", "other_s", "ahead_s", "joins_s"),
    [(5, 5, 3, 47), (1, 5, 5, 40), (0.2, 1, 1, 47), (5, 10, 10, 40), (15, 2, -2, 47)],
)
def test_a_second_device_whose_first_stamp_continues_the_first_is_still_the_second(
    block_s, other_s, ahead_s, joins_s
):
    second = stranger(150, joins_s, clock=ahead_s, block_s=other_s, delay_s=0.02)
    Bedside().hear(device(EEG, 180, block_s=block_s), second).assert_true(EEG, 180)


@pytest.mark.parametrize("ahead_s", [3, -3, -10, 20, 3600])
@pytest.mark.parametrize(("block_s", "other_s"), [(10, 2), (1, 15), (30, 1), (1, 30), (30, 30)])
def test_the_first_device_loses_nothing_whatever_the_lengths_of_the_blocks(
    block_s, other_s, ahead_s
):
    second = stranger(260, 71, clock=ahead_s, block_s=other_s, delay_s=0.1)
    bed = Bedside().hear(device(EEG, 300, block_s=block_s), second)
    bed.assert_true(EEG, 300)
    assert bed.night.conflicting(6) == [EEG.name]


def test_it_is_found_in_a_backlog_too():
    messages = in_time_order(device(EEG, 180), stranger(170, 55, clock=3, delay_s=0.1))
    bed = Bedside().hear(at_once(messages, 500))
    bed.assert_true(EEG, 180)
    assert bed.night.conflicting(3) == [EEG.name]


def test_the_second_does_not_take_over_when_the_first_stops():
    bed = Bedside().hear(device(EEG, 90), stranger(200, 40, clock=3, delay_s=0.1))
    bed.assert_true(EEG, 180, (90, 180))
    assert bed.night.conflicting(5) == [EEG.name]


def test_a_lost_block_of_either_does_not_swap_them():
    first, second = device(EEG, 150), stranger(150, 40, clock=3, delay_s=0.1)
    bed = Bedside().hear(first[:100], first[102:], second[:30], second[32:])
    bed.assert_true(EEG, 150, (100, 102))


def test_the_same_signal_in_other_blocks_beside_the_live_one_is_no_conflict():
    again = [replace(s, at_s=s.at_s + 2.5) for s in device(EEG, 80, 40, block_s=0.5, clock=0.01)]
    bed = Bedside().hear(device(EEG, 120), again)
    bed.assert_true(EEG, 120)
    assert not bed.night.conflicts
