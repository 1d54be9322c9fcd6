"""What is said of an epoch, live and in hindsight."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypnod.models import two_way
from hypnod.models.bundle import load_model
from hypnod.models.calibration import Calibration, Chain
from hypnod.models.decision import decide
from hypnod.models.model import Model
from hypnod.models.multiview.layers import Weights
from hypnod.pipeline.hindsight import Hindsight
from hypnod.pipeline.result import Result
from hypnod.terms import GROUPS
from hypnod.training.data.hypnograms import fit_chain

W, N2, R = 0.02 + 0.9 * np.eye(5)[[0, 2, 4]]


@pytest.mark.parametrize(
    ("shares", "stage", "label"),
    [
        ([0.9, 0.1, 0, 0, 0], "W", "W"),
        ([0.05, 0.1, 0.8, 0.05, 0], "N2", "N2"),
        ([0.1, 0.3, 0.5, 0.1, 0], "N2", "light"),
        ([0.05, 0.05, 0.4, 0.5, 0], "N3", "NREM"),
        ([0.2, 0.1, 0.3, 0, 0.4], "R", "sleep"),
        ([0.45, 0.15, 0.25, 0.05, 0.1], "N2", "unsure"),
        ([0.55, 0.45, 0, 0, 0], "W", "unsure"),
    ],
)
def test_the_label_is_the_smallest_group_that_is_supported(shares, stage, label):
    said = decide(shares)
    assert (said["stage"], said["label"]) == (stage, label)


@given(
    odds=st.lists(st.floats(1e-6, 1), min_size=5, max_size=5),
    emphasis=st.lists(st.floats(0.1, 10), min_size=4, max_size=4),
)
def test_stage_label_and_asleep_never_contradict_each_other(odds, emphasis):
    said = decide([each / sum(odds) for each in odds], Calibration(emphasis=emphasis))
    assert (said["stage"] == "W") == (round(said["asleep"], 4) < 0.5)
    assert said["stage"] in GROUPS[said["label"]]
    assert said["confidence"] == said["probabilities"][said["stage"]]


def test_emphasis_lets_a_rare_stage_be_chosen():
    shares = [0.1, 0.05, 0.45, 0.05, 0.35]
    assert (
        decide(shares)["stage"],
        decide(shares, Calibration(emphasis=(2, 1, 2, 2)))["stage"],
    ) == ("N2", "R")


def test_what_a_lost_view_showed_fades_until_the_others_speak_alone():
    chain: Chain = fit_chain([np.random.default_rng(0).integers(5, size=200).repeat(20)], 5)
    heart = np.array([0.6, 0.1, 0.2, 0.05, 0.05])
    carried = [chain.carry(heart, np.array([R, heart]), elapsed) for elapsed in (0, 3, 10, 400)]
    assert carried[0] == pytest.approx(R)
    assert R[4] > carried[1][4] > carried[2][4] > heart[4]
    assert carried[3] == pytest.approx(heart, abs=1e-4)


def in_hindsight(results, rule=Calibration(hindsight=(0.3, 0.4, 0.3))):
    return Hindsight({"eeg": rule}, Weights({"prior": np.full(5, 0.2)})).restage(results, {})


def night(*rows):
    none = Result(0, None, None, False, None, None, {"eeg": "missing"}, {}, ())
    seen = {"views": {"eeg": "observed"}, "reliable": True}
    return [
        replace(none, epoch=at, **({} if row is None else decide(row.tolist()) | seen))
        for at, row in enumerate(rows)
    ]


def test_hindsight_corrects_a_stray_epoch_and_no_longer_calls_it_reliable():
    later = in_hindsight(night(N2, N2, R, N2, N2))
    assert [(r.stage, r.reliable) for r in later[1:4]] == [
        ("N2", True),
        ("N2", False),
        ("N2", True),
    ]


def test_hindsight_no_longer_calls_reliable_what_it_has_come_to_doubt():
    rule = Calibration(hindsight=(0.2, 0.5, 0.2), reliable_from=0.75)
    later = in_hindsight(night(N2, N2, W, N2, W), rule)
    assert [(r.stage, r.reliable) for r in later[::3]] == [("N2", True), ("N2", False)]


@pytest.mark.parametrize(
    ("live", "bridged"),
    [("s-ss-s", "ssssss"), ("-ss--ss-", "-ss--ss-"), ("ss-s-s-ss", "ss-s-s-ss")],
)
def test_hindsight_bridges_only_a_lone_gap(live, bridged):
    later = in_hindsight(night(*(N2 if each == "s" else None for each in live)))
    assert [r.stage for r in later] == ["N2" if each == "s" else None for each in bridged]
    assert [r.reliable for r in later] == [each == "s" for each in live]


def test_hindsight_reaches_across_no_epochs_that_were_never_stored():
    first, _, _, last = night(N2, None, None, W)
    assert [r.probabilities for r in in_hindsight([first, last])] == [
        pytest.approx(r.probabilities, abs=0.01) for r in (first, last)
    ]


def test_a_model_without_the_network_passes_over_another_models_spectra():
    hindsight = Hindsight({"eeg": Calibration(hindsight=(0, 1, 0))}, Weights({"prior": N2}))
    spectra = dict.fromkeys(range(6), two_way.records(["EEG"], np.ones((1, 28, 65)), R)[0])
    assert [r.stage for r in hindsight.restage(night(*[N2] * 6), spectra)] == ["N2"] * 6


def test_hindsight_counts_the_scorers_noise_once():
    rule = Calibration(noise=0.1, hindsight=(0.5, 0.5, 0.5))
    surest = rule.with_noise(np.eye(5)[2], np.full(5, 0.2))
    for result in in_hindsight(night(surest, surest), rule):
        assert [*result.probabilities.values()] == pytest.approx(surest, abs=1e-3)


def test_beside_an_eeg_heart_and_breathing_tell_only_how_lightly_one_sleeps():
    """As a bundle of format 2 has it, with no bound. `test_wake` has the bounded form."""
    rng, shipped = np.random.default_rng(0), load_model()
    model = Model(replace(shipped.settings, auxiliary_bound=0), shipped.weights.arrays)
    head, others = [np.tile(rng.normal(size=4), (6, 1))] * 2, [*rng.normal(size=(2, 6, 4))]
    with_eeg = model.evidence(head + others, np.ones((6, 4), bool))
    assert np.ptp(with_eeg[:, 3:] / with_eeg[:, [2]], axis=0) == pytest.approx(0, abs=1e-9)
    assert np.ptp(np.log(with_eeg[:, :2] / with_eeg[:, [2]]), axis=0).min() > 0.5
    alone = model.evidence(head + others, np.tile([False, False, True, True], (6, 1)))
    assert np.ptp(np.log(alone[:, 3:] / alone[:, [2]]), axis=0).min() > 0.5
