from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hypnod.sensors.signals import Block, Sensor
from hypnod.sensors.windowing import SampleCounts, Windower

EEG = Sensor("C4-M1", "eeg", 10.0)
STRAP = Sensor("strap", "ecg", None)
cuts = st.lists(st.floats(0, 1), max_size=40)


def spans(fractions, length):
    return list(pairwise(sorted({0, length, *(int(f * length) for f in fractions)})))


@given(st.sampled_from([0.7, 10.0, 128 / 7, 31.25, 250.0]), cuts, st.randoms())
def test_any_cutting_in_any_order_gives_the_same_windows(rate_hz, fractions, random):
    sensor = Sensor("flow", "resp", rate_hz)
    samples = np.arange(round(125 * rate_hz), dtype=float)
    whole, cut = Windower(), Windower()
    whole.add(Block(sensor, 0, samples))
    pieces = spans(fractions, len(samples))
    random.shuffle(pieces)
    for start, stop in pieces:
        cut.add(Block(sensor, start / rate_hz, samples[start:stop]))
    for number in range(4):
        (expected,), (found,) = whole.close().windows, cut.close().windows
        assert len(found.samples) == round(30 * rate_hz)
        assert abs(found.samples[0] - 30 * number * rate_hz) <= 0.5
        np.testing.assert_array_equal(found.samples, expected.samples)
    assert cut.counts == SampleCounts()


@given(cuts)
def test_any_cutting_of_beats_gives_the_same_windows(fractions):
    beats_s = np.arange(0, 60, 0.75)
    windower = Windower()
    for start, stop in spans(fractions, len(beats_s)):
        windower.add(Block(STRAP, beats_s[start], beats_s[start:stop] - beats_s[start]))
    for _ in range(2):
        np.testing.assert_array_equal(windower.close().windows[0].samples, beats_s[:40])


def test_a_gap_stays_a_gap():
    windower = Windower()
    windower.add(Block(EEG, 0, np.ones(100)))
    windower.add(Block(EEG, 80, np.ones(100)))
    present = [np.flatnonzero(windower.close().windows[0].samples == 1) for _ in range(3)]
    assert [list(indices) for indices in present] == [[*range(100)], [], [*range(200, 300)]]


def test_late_and_repeated_samples_are_counted_and_change_nothing():
    windower = Windower()
    windower.add(Block(EEG, 0, np.ones(400)))
    windower.close()
    windower.add(Block(EEG, 25, np.full(350, 2.0)))
    assert list(windower.close().windows[0].samples) == [1] * 100 + [2] * 200
    assert windower.counts == SampleCounts(late=50, duplicate=100)


def test_a_sensor_is_in_the_epochs_from_its_first_sample_on():
    windower = Windower([EEG])
    windower.add(Block(STRAP, 40, np.array([0.0, 1.0])))
    sensors = [[window.sensor for window in windower.close().windows] for _ in range(3)]
    assert sensors == [[EEG], [EEG, STRAP], [EEG, STRAP]]
