"""Floors under the shipped bundle on people who are awake, or whose heart misleads.

It learnt from all of these but the Muse wearers, so `benchmarks.people` gives the accuracy figures.
"""

from dataclasses import replace

import numpy as np
import pytest

from hypnod.formats.wfdb import read_annotations
from hypnod.models.agreement import kappa
from hypnod.pipeline.hindsight import in_hindsight
from hypnod.terms import STAGES
from hypnod.training.data.datasets import find_scored
from hypnod.training.data.examples import class_numbers
from tests.support import people
from tests.support.sleepers import shipped, staged


@pytest.fixture(scope="module")
def night(data):
    """The epochs of the UCD night, and the scorer's stages of those that have a signal."""
    (scored,) = find_scored([str(data / "ucddb-night")])
    epochs, truth = people.recorded_epochs(scored.path, "eeg"), class_numbers(scored.labels, STAGES)
    truth[[np.isnan(epoch.windows[0].samples).all() for epoch in epochs]] = -1
    return epochs, truth


def agreement(results, truth):
    said = np.array([STAGES.index(result.stage) if result.stage else -1 for result in results])
    counts = np.zeros((len(STAGES) + 1,) * 2)
    np.add.at(counts, (truth[truth >= 0], said[truth >= 0]), 1)
    return kappa(counts)


def from_the_start(epochs):
    return [replace(epoch, number=number) for number, epoch in enumerate(epochs)]


@pytest.mark.parametrize("name", ["user07", "user20"])
def test_a_day_in_a_strap_is_awake_until_bedtime(data, name):
    results, arrays = people.staged_day(data / "mmash" / f"{name}.npz", shipped())
    asleep, (evening, bed) = people.labelled_sleep(results), people.evening_and_bed(results, arrays)
    assert asleep[evening].mean() <= 0.08
    assert asleep[bed].mean() >= 0.7
    assert {result.label for result in results[:9]} <= {"unsure", None}
    figures = people.figures_of(results, shipped())
    (low, high), (least, most) = figures["total_sleep_min"].range, people.possible_sleep_min(arrays)
    assert low <= most and high >= least and high < 12 * 60
    assert figures["sleep_latency_min"].value > 8 * 60


def test_an_older_persons_day_has_a_possible_amount_of_sleep(data):
    results, _ = people.staged_day(data / "nsr2db-beats" / "nsr012.npz", shipped())
    assert 3 * 60 <= people.figures_of(results, shipped())["total_sleep_min"].value <= 12 * 60


def test_a_fibrillating_heart_is_not_taken_for_a_sleeper(data):
    beats = read_annotations((data / "afdb-beats" / "04908.qrs").read_bytes()).beats
    results = staged(people.beat_epochs(beats / 250))
    irregular = [result for result in results if result.heart_rhythm == "irregular"]
    assert len(irregular) > 60
    assert not people.labelled_sleep(irregular).any()


@pytest.mark.parametrize(("folder", "most"), [("eegmat-awake", 0.1), ("muse-awake", 0.05)])
def test_people_who_are_awake_with_an_eeg_are_seldom_labelled_asleep(data, folder, most):
    files = sorted((data / folder).glob("*.edf"))
    nights = [staged(people.recorded_epochs(file, "eeg")) for file in files]
    results = [result for each in nights for result in each if result.stage]
    assert len(results) > 100
    assert people.labelled_sleep(results).mean() <= most
    assert not people.labelled_sleep([each[0] for each in nights]).any()
    assert not any(result.reliable and result.stage != "W" for result in results)


def test_three_minutes_of_a_heart_support_no_label_in_hindsight_either(data):
    live = staged(people.recorded_epochs(data / "eegmat-awake" / "subject00.edf", "ecg"))
    assert {result.label for result in (*live, *in_hindsight(live, shipped()))} == {"unsure"}


def test_a_start_in_deep_sleep_is_recognised_within_two_epochs(night):
    epochs, truth = night
    deep = np.isin(truth, (STAGES.index("N2"), STAGES.index("N3")))
    starts = np.flatnonzero(deep[:-1] & deep[1:])[::8]
    second = [staged(from_the_start(epochs[first : first + 2]))[1] for first in starts]
    assert people.labelled_sleep(second).mean() >= 0.9


def test_a_weaker_amplifier_with_a_low_pass_filter_does_not_mean_wake(night):
    epochs, truth = night
    assert agreement(staged(people.halved_and_low_passed(epochs)), truth) >= 0.81


def test_another_persons_heart_does_not_spoil_a_good_eeg(data, night):
    epochs, truth = night
    alone = agreement(staged(epochs), truth)
    # A sinus rhythm by day, which counts, and fibrillation, which does not.
    for record, state in ("100", "observed"), ("221", "imputed"):
        heart = people.recorded_epochs(data / "mitdb" / f"{record}.hea", "ecg")
        results = staged(people.beside(epochs, heart))
        assert np.mean([result.views["ecg"] == state for result in results]) > 0.75
        assert agreement(results, truth) >= alone - 0.03


def test_two_hours_of_plain_wake_leave_no_doubt_about_the_latency(night):
    epochs, truth = night
    live = staged(epochs)
    awake = [e for e, r, y in zip(epochs, live, truth, strict=True) if y == 0 and r.label == "W"]
    first_deep = np.argmax(truth == STAGES.index("N3"))
    joined = [awake[n % len(awake)] for n in range(240)] + epochs[first_deep : first_deep + 120]
    latency = people.figures_of(staged(from_the_start(joined)), shipped())["sleep_latency_min"]
    assert 110 <= latency.range[0] <= latency.value <= latency.range[1] <= 122
