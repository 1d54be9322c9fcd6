"""No sample is ever in another sleeper's night. A sample's value is when it was taken."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.bedside import ECG, EEG, RATE, UNIX, Bedside, at_once, device


def span_s(bed, serial, sensor=EEG):
    """From a night's first sample to its last, between which none is missing or out of place."""
    trace = bed.trace(sensor, serial)
    known = trace[np.isfinite(trace)]
    assert np.allclose(np.diff(known), 1 / RATE, atol=2e-3)
    return round(float(known[0])), round(float(known[-1]))


@pytest.mark.parametrize("commands", [["new"], ["end", "new"]])
@pytest.mark.parametrize("block_s", [1, 15, 165])
@pytest.mark.parametrize("sent_at_s", [262, 300])
def test_a_buffer_that_repeats_some_signal_fills_its_own_sleepers_night(
    commands, block_s, sent_at_s
):
    bed = Bedside().hear(device(EEG, 90))
    for number, command in enumerate(commands):
        bed.command(command, 240 + number)
    buffer = at_once(device(EEG, 240, 75, block_s=block_s), sent_at_s)
    bed.restart(250).hear(buffer, device(EEG, 362, 270))
    assert [span_s(bed, serial) for serial in bed.nights] == [(0, 240), (270, 360)]


@pytest.mark.parametrize("block_s", [1, 225])
def test_a_buffer_that_runs_on_past_the_command_is_divided_there(block_s):
    bed = Bedside().hear(device(EEG, 90)).command("new", 240)
    bed.hear(at_once(device(EEG, 300, 75, block_s=block_s), 300), device(EEG, 332, 300))
    assert [span_s(bed, serial) for serial in bed.nights] == [(0, 240), (240, 330)]


@pytest.mark.parametrize("sent_at_s", [399.9, 401.1, 430])
@pytest.mark.parametrize("command", [None, "new"])
def test_a_buffer_fills_a_night_that_has_idled_out(sent_at_s, command):
    bed = Bedside(idle_s=200).hear(device(EEG, 90))
    if command:
        bed.command(command, 390)
    bed.hear(at_once(device(EEG, 390, 75), sent_at_s), device(EEG, 462, 400))
    assert [span_s(bed, serial) for serial in bed.nights] == [(0, 390), (400, 460)]


def test_a_repeat_of_the_last_seconds_does_not_open_the_next_night():
    bed = Bedside().hear(device(EEG, 90), then_s=0).command("new", 90.1)
    bed.hear(at_once(device(EEG, 90, 75), 95), device(EEG, 162, 100))
    assert [span_s(bed, serial) for serial in bed.nights] == [(0, 90), (100, 160)]


def test_a_sensor_that_was_offline_all_night_does_not_open_the_next():
    bed = Bedside().hear(device(EEG, 120)).command("new", 125)
    bed.hear(at_once(device(ECG, 120), 130), device(EEG, 202, 140))
    assert bed.starts_s == [0, 140]
    assert span_s(bed, 1, ECG) == (0, 120)


def test_the_next_sleepers_device_with_a_slow_clock_is_not_a_buffer():
    bed = Bedside().hear(device(EEG, 90)).command("new", 600)
    bed.hear(device(EEG, 702, 610, clock=-300))
    assert [span_s(bed, serial) for serial in bed.nights] == [(0, 90), (610, 700)]


@pytest.mark.parametrize("slow_s", [8.3, 20, 61, 100.7])
@pytest.mark.parametrize(("block_s", "kept_block_s"), [(0.5, 0.5), (1, 5), (10, 10), (30, 15)])
@pytest.mark.parametrize(("sent_from_s", "repeated_s"), [(211, 0), (211, 30), (253, 15)])
def test_a_slow_clock_whose_stamps_cross_those_of_the_last_sleepers_buffer_is_kept_apart(
    slow_s, block_s, kept_block_s, sent_from_s, repeated_s
):
    kept = device(EEG, 210, 60 - repeated_s, block_s=kept_block_s)
    draining = [replace(s, at_s=sent_from_s + (s.at_s - kept[0].at_s) / 10) for s in kept]
    bed = Bedside().hear(device(EEG, 60, block_s=block_s)).command("new", 210)
    bed.hear(draining, device(EEG, 363, 213, block_s=block_s, clock=-slow_s))
    assert [span_s(bed, serial) for serial in bed.nights] == [(0, 210), (213, 363)]


@pytest.mark.parametrize("clock", [0, 40, -3600])
@pytest.mark.parametrize("pace", [5, 1000])
def test_a_buffer_that_lacks_its_first_blocks_reaches_its_night_beside_the_next(clock, pace):
    kept = device(EEG, 300, 70)
    draining = [replace(s, at_s=350.3 + (s.at_s - kept[0].at_s) / pace) for s in kept]
    bed = Bedside().hear(device(EEG, 60)).command("new", 300)
    bed.hear(draining, device(EEG, 430, 310, clock=clock))
    assert np.array_equal(bed.trace(EEG, 1)[70 * RATE :], np.arange(3500, 15000, dtype="f4") / 50)
    assert span_s(bed, 2) == (310, 430)


def test_after_a_backlog_only_a_buffer_that_repeats_it_goes_to_its_night():
    for from_s, spans_s in ((75, [(0, 240)]), (90, [(0, 90), (90, 240)])):
        bed = Bedside().hear(at_once(device(EEG, 90), 240)).command("new", 245)
        bed.hear(at_once(device(EEG, 240, from_s), 246))
        assert [span_s(bed, serial) for serial in bed.nights] == spans_s


@pytest.mark.parametrize("clock", [0, -UNIX])
def test_a_command_while_a_buffer_drains_leaves_the_rest_of_it_to_its_night(clock):
    kept = device(EEG, 240, 90, block_s=5, clock=clock)
    draining = [replace(sent, at_s=235 + number / 2) for number, sent in enumerate(kept)]
    bed = Bedside().hear(device(EEG, 90, clock=clock), draining[:12], then_s=0)
    bed.command("new", 240.7).hear(draining[12:], device(EEG, 352, 260, clock=clock))
    assert [span_s(bed, serial) for serial in bed.nights] == [(0, 240), (260, 350)]


@pytest.mark.parametrize("block_s", [1, 30])
def test_stamps_that_begin_again_do_not_lead_into_an_early_gap_of_the_last_night(block_s):
    first = device(EEG, 300, block_s=block_s, clock=-UNIX)
    bed = Bedside().hear(sent for sent in first if not 30 <= sent.block.start_s < 60)
    bed.command("new", 310).nights[1].forget_before(8)
    bed.hear(device(EEG, 440, 320, block_s=block_s, clock=-UNIX - 320))
    assert span_s(bed, 2) == (320, 440)


def test_stamps_that_begin_again_do_not_fill_the_time_before_a_sensor_had_joined():
    bed = Bedside().hear(device(ECG, 120, clock=-UNIX), device(EEG, 120, 10, clock=-UNIX))
    again = -UNIX - 140
    bed.command("new", 130).hear(
        device(ECG, 232, 140, clock=again), device(EEG, 232, 143, clock=again)
    )
    assert [span_s(bed, serial) for serial in bed.nights] == [(10, 120), (143, 230)]


@pytest.mark.parametrize("block_s", [0.7, 1, 7, 11, 29])
def test_no_sample_is_lost_where_a_night_reaches_its_greatest_length(block_s):
    sent = device(EEG, 240, block_s=block_s)
    bed = Bedside().hear((s for s in sent if s.at_s < 60), then_s=0)
    bed.night.limit_s = 120
    bed.hear(s for s in sent if s.at_s >= 60).assert_true(EEG, 240)
    assert bed.causes == ["length"]
