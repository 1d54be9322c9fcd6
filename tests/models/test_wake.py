"""The odds that a sleep period is under way, and the bound on heart and breathing."""

from dataclasses import replace

import numpy as np
import pytest

from hypnod.models import context, wake
from hypnod.models.adaptation import Adaptation
from hypnod.models.model import Model
from hypnod.pipeline.auxiliary import with_auxiliary_views
from hypnod.pipeline.hindsight import in_hindsight
from hypnod.training.data.sequences import running_sums
from tests.support.people import labelled_sleep
from tests.support.sleepers import monitor_of, shipped, simulated, staged

CLEAR_N2, LIGHT = [0.03, 0.04, 0.88, 0.03, 0.02], [0.2, 0.3, 0.4, 0.0, 0.1]
SURE_OF_WAKE = wake.SleepSigns(like_noise=False, seen_epochs=1, log_odds=-8)


def after(log_odds, by_stage, epochs):
    for _ in range(epochs):
        log_odds = wake.advance(log_odds, wake.evidence_of(SURE_OF_WAKE, by_stage), False)
    return log_odds


def test_two_clear_epochs_show_sleep_whatever_the_network_says():
    long_awake = after(wake.AT_START, LIGHT, 200)
    assert wake.with_wake(np.array(LIGHT), long_awake)[0] > 0.9
    assert wake.with_wake(np.array(CLEAR_N2), after(long_awake, CLEAR_N2, 2))[0] < 0.25


def test_sleep_has_to_be_shown_again_only_after_a_long_wake():
    asleep = after(wake.AT_START, CLEAR_N2, 100)
    assert after(asleep, LIGHT, 15) > wake.ESTABLISHED
    assert after(asleep, LIGHT, 35) < 0


def test_the_first_epochs_of_noise_with_the_slope_of_deep_sleep_show_no_sleep():
    white = np.fft.rfft(np.random.default_rng(0).normal(size=128 * 300))
    noise = np.fft.irfft(white / np.fft.rfftfreq(128 * 300, 1 / 128).clip(min=0.3))
    results = monitor_of().push("C4-M1", 20 * noise / noise.std(), rate_hz=128, unit="uV")
    assert results[0].stage and not labelled_sleep(results).any()


def test_hindsight_finds_a_nap_from_its_first_epoch_however_long_the_wake_around_it():
    evidence = np.repeat([-1.0, 2.0, -1.0], [120, 8, 120])
    log_odds = wake.both_ways(evidence, np.zeros(len(evidence), bool))
    assert log_odds[120:128].min() > 0
    assert log_odds[:112].max() < -5 and log_odds[150:240].max() < -5


def test_the_heart_is_judged_against_its_own_rest():
    def inputs(intervals):
        epochs = np.arange(len(intervals), dtype=float)
        sums = running_sums(intervals[:, None], np.ones(len(intervals), bool))
        maxima = np.maximum.accumulate(wake.extreme_terms(sums, epochs))
        rows = wake.heart_inputs(sums, epochs, maxima)
        assert rows.shape[1] == wake.heart_width(1)
        # The first columns are the trailing means themselves, which training hides.
        return rows[:, len(context.HALF_LIVES) - 1 :]

    rested_then_up = np.repeat([1.0, -1.0], 100)
    assert inputs(rested_then_up + 2) == pytest.approx(inputs(rested_then_up), abs=1e-4)
    assert abs(inputs(rested_then_up)[-1] - inputs(np.full(200, -1.0))[-1]).max() > 1


def test_the_hearts_network_does_not_see_the_rate_itself():
    encoder = shipped().encoders["ecg"]
    first_layer = encoder.weights["wake.weights.0"]
    assert encoder.settings.features.names[0] == "rr"
    assert not first_layer[:, [0, encoder.size, 2 * encoder.size]].any()


def test_heart_and_breathing_move_an_eeg_within_the_bound_and_only_by_a_change():
    model, night = shipped(), monitor_of().night
    even, silent = np.full(5, 0.2), np.zeros(4)
    very_awake = 5 * np.sign(model.lightness["ecg"][:, 0])

    def shift(heart):
        moved = with_auxiliary_views(model, night, {"eeg": silent, "ecg": heart}, even)
        assert moved[2] == pytest.approx(moved[3]) == pytest.approx(moved[4])
        return np.log(moved[0] / moved[2])

    assert shift(very_awake) == pytest.approx(model.settings.auxiliary_bound, rel=0.01)
    night.memory.clear()
    shifts = [shift(very_awake / 20) for _ in range(100)]
    assert 0 < shifts[-1] < shifts[0] / 3


def test_hindsight_keeps_what_an_adaptation_learnt():
    # This site's scorer calls N3 whatever the starting model calls N2.
    weights = np.zeros((5, 5))
    weights[-1, 2:4] = -2, 8
    adaptations = (Adaptation({"eeg": weights.tolist()}, "eeg"),)
    model = Model(replace(shipped().settings, adaptations=adaptations), shipped().weights.arrays)
    were_n2 = [result.label == "N2" for result in in_hindsight(staged(simulated()), shipped())]
    later = in_hindsight(staged(simulated(), monitor_of(model)), model)
    assert sum(were_n2) > 30
    assert {result.stage for result, was in zip(later, were_n2, strict=True) if was} == {"N3"}
