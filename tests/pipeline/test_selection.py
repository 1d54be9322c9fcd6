from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from benchmarks.misleading import FORMS, OTHER_FORMS
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.models.features import FeatureSet
from hypnod.pipeline.selection import informativeness
from tests.support.sleepers import changed, monitor_of, simulated, staged, with_twin

EEG, ECG, RESP = (window.sensor.name for window in simulated()[0].windows)
EXCERPT = "slp61_0166.hea"


def chosen(result, view=None):
    return {s.name for s in result.ranking if s.selected and view in (None, s.view)}


def spells(results, view):
    """The selected sensors of a view, and the epoch at which each spell began."""
    by_choice = groupby(results, lambda result: sorted(chosen(result, view)))
    return [(next(spell).epoch, *names) for names, spell in by_choice]


@pytest.fixture(scope="module")
def twins():
    return with_twin(simulated()[:80], "eeg", simulated(1))


@pytest.mark.parametrize("view", ["eeg", "resp"])
def test_spoiling_the_selected_sensor_of_a_clinical_montage_moves_the_choice_at_once(data, view):
    epochs = list(epochs_of(open_recording(data / "formats/psg-ipa/SN5_sample.edf")))
    (first,) = chosen(staged(epochs)[-1], view)
    results = staged(changed(epochs, first, [2, 3, 4]))
    (_, before), (when, after) = spells(results, view)
    assert (before, when) == (first, 2)
    assert after != first
    assert {result.views[view] for result in results} == {"observed"}


def with_spoilt_copy(data, form, numbers, strength=0.35, spoil_twin=False):
    """A real EEG as "twin", after a preferred copy of it that is spoilt in some epochs."""
    epochs = list(epochs_of(open_recording(data / "slpdb-excerpts" / EXCERPT)))
    eeg, ecg = (
        np.array([w.samples for epoch in epochs for w in epoch.windows if w.sensor.kind == kind])
        for kind in ("eeg", "ecg")
    )
    name = next(w.sensor.name for w in epochs[0].windows if w.sensor.kind == "eeg")
    rows = iter((FORMS | OTHER_FORMS)[form](eeg, ecg, strength, np.random.default_rng(0))[numbers])
    spoilt = "twin" if spoil_twin else name
    return name, changed(with_twin(epochs, "eeg", epochs), spoilt, numbers, lambda _: next(rows))


@pytest.mark.parametrize("form", FORMS)
def test_a_lead_that_passes_the_check_and_misleads_is_soon_dropped_beside_a_good_one(data, form):
    name, epochs = with_spoilt_copy(data, form, range(18))
    results = staged(epochs[:18], monitor_of(per_view=2))
    assert sum(result.sensors[name] == "ok" for result in results[6:]) > 5
    assert all(chosen(result, "eeg") == {"twin"} for result in results[6:])


@pytest.mark.parametrize("form", ["muffled", "without slow waves", "bursts", "drifting"])
def test_a_lead_that_is_filtered_or_restless_is_dropped_too(data, form):
    _, epochs = with_spoilt_copy(data, form, range(18), strength=0.7)
    assert all(chosen(result, "eeg") == {"twin"} for result in staged(epochs[:18])[8:])


@pytest.mark.parametrize("form", FORMS | OTHER_FORMS)
@pytest.mark.parametrize("strength", [0.35, 1])
def test_a_sound_lead_is_never_left_for_a_spoilt_one(data, form, strength):
    name, epochs = with_spoilt_copy(data, form, range(18), strength, spoil_twin=True)
    assert spells(staged(epochs[:18]), "eeg") == [(0, name)]


def test_a_lead_that_turns_noisy_is_left_but_still_serves_while_the_good_one_is_off(data):
    name, epochs = with_spoilt_copy(data, "muscle noise", range(3, 18))
    results = staged(changed(epochs[:18], "twin", [12, 13]))
    assert spells(results, "eeg") == [(0, name), (5, "twin"), (12, name), (16, "twin")]


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_central_lead_is_kept_beside_one_that_is_surer_and_carries_eye_movements(data, share):
    epochs = list(epochs_of(open_recording(data / "slpdb-excerpts" / "slp48_0407.hea")))
    eyes = (w.samples for epoch in epochs for w in epoch.windows if w.sensor.kind == "eog")
    both = with_twin(epochs, "eeg", epochs)
    both = changed(both, "twin", range(len(epochs)), lambda eeg: eeg + share * next(eyes))
    of_eeg = [replace(e, windows=[w for w in e.windows if w.sensor.kind == "eeg"]) for e in both]
    assert spells(staged(of_eeg), "eeg") == [(0, of_eeg[0].windows[0].sensor.name)]


def test_a_lead_that_is_mostly_off_does_not_displace_a_noisy_one_that_works(data):
    name, epochs = with_spoilt_copy(data, "pink noise", range(18))
    results = staged(changed(epochs[:18], "twin", [n for n in range(18) if n % 6 != 5]))
    assert all(chosen(r, "eeg") == {name} for r in results if r.sensors[name] == "ok")


def test_an_eog_is_ranked_and_used_beside_the_eeg(data):
    epochs = list(epochs_of(open_recording(data / "formats/psg-ipa/SN5_sample.edf")))
    last = staged(epochs)[-1]
    assert [sensor.score > 0 for sensor in last.ranking if sensor.view == "eog"] == [True, True]
    assert len(chosen(last, "eog")) == len(chosen(last, "eeg")) == 1


def test_near_equals_do_not_take_turns(twins):
    """The twin is another simulated brain, so chance may favour it once."""
    assert [name for _, name in spells(staged(twins), "eeg")] in ([EEG], [EEG, "twin"])


def test_a_recovered_sensor_is_used_again_when_the_other_fails(twins):
    epochs = changed(changed(twins, EEG, range(3, 9)), "twin", range(22, 80))
    assert spells(staged(epochs), "eeg") == [(0, EEG), (3, "twin"), (22, EEG)]


def test_a_recovered_sensor_wins_its_place_back_from_a_weaker_kind():
    results = staged(changed(simulated()[:20], EEG, range(12, 16)), monitor_of(max_sensors=1))
    assert all(len(chosen(result)) == 1 for result in results)
    assert [chosen(results[at]) == {EEG} for at in (11, 12, 16)] == [True, False, True]
    assert [results[11].views[view] for view in ("eeg", "ecg")] == ["observed", "imputed"]


def test_an_unselected_sensor_has_no_say_and_gets_features_only_at_probes(monkeypatch):
    alone = staged(simulated()[:20])
    twins = changed(with_twin(simulated()[:20], "eeg", simulated()), "twin", range(20), np.flip)
    measure, measured = FeatureSet.measure, []

    def counting(features, series):
        measured.append(len(series) * (features.view == "eeg"))
        return measure(features, series)

    monkeypatch.setattr(FeatureSet, "measure", counting)
    monitor = monitor_of()
    for epoch, expected in zip(twins, alone, strict=True):
        (result,) = monitor.analyse([epoch])
        assert result.probabilities == pytest.approx(expected.probabilities)
    assert sum(measured) == 20 + 4


def test_a_larger_budget_uses_both_sensors(twins):
    both, one = staged(twins[:3], monitor_of(per_view=2))[-1], staged(twins[:3])[-1]
    assert chosen(both, "eeg") == {EEG, "twin"}
    assert both.probabilities != pytest.approx(one.probabilities, abs=1e-4)


def test_a_tone_in_place_of_the_eeg_is_replaced_and_stays_flagged(twins):
    def ticking(samples):
        time_s = np.linspace(0, 30, len(samples), endpoint=False)
        return 0.05 * samples + 60 * np.sin(2 * np.pi * 0.7 * time_s)

    results = staged(changed(twins[:12], EEG, range(2, 9), ticking))
    assert spells(results, "eeg") == [(0, EEG), (2, "twin")]
    assert [r.epoch for r in results if r.sensors[EEG] == "implausible"] == list(range(2, 9))


def test_the_oracle_values_news_that_the_bed_agrees_with():
    prior, nobody = np.full(5, 0.2), np.empty((0, 1, 5))
    asleep, awake = np.array([[[0.025, 0.025, 0.9, 0.025, 0.025]], [[0.9, *[0.025] * 4]]])
    agreed = informativeness(asleep, nobody, asleep[None], prior)
    assert informativeness(prior[None], nobody, asleep[None], prior) == pytest.approx(0, abs=1e-6)
    assert informativeness(asleep, asleep[None], asleep[None], prior) < agreed / 2
    assert informativeness(awake, nobody, asleep[None], prior) < agreed / 2
