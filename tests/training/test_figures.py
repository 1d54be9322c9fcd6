from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, cohen_kappa_score, f1_score

from hypnod.models.calibration import Chain
from hypnod.models.decision import decide
from hypnod.models.features import FeatureSet, generic
from hypnod.pipeline.result import Result
from hypnod.terms import GROUPS, STAGES
from hypnod.training.data.composing import Composer
from hypnod.training.data.hypnograms import fit_chain, trimmed
from hypnod.training.data.sequences import FeatureRun
from hypnod.training.evaluation.metrics import epochs_of, score
from hypnod.training.fit.calibrating import fit_filter, reliable_from
from hypnod.training.fit.relevance import select_calculators

UNIFORM = Chain(np.full(5, 0.2), np.full((5, 5), 0.2))


def calibrated(rows=4000):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(rows, 5))
    return softmax(logits, axis=1), (logits + rng.gumbel(size=logits.shape)).argmax(1)


def epochs(truth, probabilities, subjects, signal=True, reliable_from=2):
    def result(shares):
        none = Result(0, None, None, False, None, None, {}, {}, ())
        if np.isnan(shares[0]):
            return none
        said = decide(shares.tolist())
        return replace(
            none, **said, by_class=tuple(shares), reliable=said["confidence"] > reliable_from
        )

    results = [result(shares) for shares in probabilities]
    rows = epochs_of(STAGES, truth, signal, results, results)
    rows["subject"] = subjects
    return rows, results


def test_the_figures_are_scikit_learns_and_an_epoch_with_signal_and_no_stage_is_wrong():
    probabilities, truth = calibrated()
    probabilities[:50], truth[50:80] = np.nan, -1
    signal = np.arange(4000) >= 20
    rows, results = epochs(truth, probabilities, np.arange(4000) // 400, signal, 0.8)
    scores, kept = score(rows, STAGES), signal & (truth >= 0)
    said = np.array([STAGES.index(r.stage) if r.stage else -1 for r in results])[kept]
    truth, sure = truth[kept], np.array([r.reliable for r in results])[kept]
    labels = [r.label for r, keep in zip(results, kept, strict=True) if keep]
    right = [
        STAGES[t] in GROUPS[g]
        for t, g in zip(truth, labels, strict=True)
        if g not in (None, "unsure")
    ]
    expected = {
        "accuracy": accuracy_score(truth, said),
        "kappa": cohen_kappa_score(truth, said),
        "macro_f1": f1_score(truth, said, average="macro", labels=range(5)),
        "f1_N3": f1_score(truth == 3, said == 3),
        "wake_sleep_kappa": cohen_kappa_score(truth.clip(max=1), said.clip(max=1)),
        "label_accuracy": np.mean(right),
        "unsure_share": labels.count("unsure") / (len(labels) - 30),
        "reliable_share": sure.mean(),
        "reliable_accuracy": accuracy_score(truth[sure], said[sure]),
    }
    assert (scores.epochs, scores.unstaged_epochs) == (3950, 30)
    assert {k: scores.figures[k].value for k in expected} == pytest.approx(expected, abs=1e-4)
    assert scores.figures["calibration_error"].value < 0.03


def test_overconfidence_shows_and_intervals_are_over_subjects():
    truth = np.arange(1000) % 5
    subjects = np.arange(1000) // 250
    said = np.where(subjects < 2, truth, (truth + 1) % 5)
    figures = score(epochs(truth, np.eye(5)[said], subjects)[0], STAGES).figures
    assert figures["calibration_error"].value == 0.5
    assert figures["accuracy"].high - figures["accuracy"].low >= 0.75
    assert figures["reliable_accuracy"].value is None


def test_a_waking_is_false_only_away_from_scored_wake():
    truth, said = np.array([2, 2, 2, 2, 2, 2, 2, 0, 0]), [2, 0, 0, 2, 2, 2, 0, 0, 0]
    assert score(epochs(truth, np.eye(5)[said], 0)[0], STAGES).false_wakings == 1


def test_calibration_undoes_overconfidence():
    probabilities, truth = calibrated()
    cocky = softmax(2.5 * np.log(probabilities), axis=1)
    found, _ = fit_filter(UNIFORM, cocky, truth, np.arange(4000) // 100)
    assert found.sharpness == pytest.approx(0.4, abs=0.05)


def test_calibration_finds_the_share_of_epochs_that_owe_nothing_to_the_evidence():
    truth = np.random.default_rng(0).integers(5, size=4000)
    said = np.where(np.arange(4000) % 10, truth, np.roll(truth, 1))
    found, posterior = fit_filter(UNIFORM, softmax(9 * np.eye(5)[said], axis=1), truth, truth * 0)
    assert posterior.max() == pytest.approx(np.mean(said == truth), abs=0.01)
    assert found.noise > 0.05


def test_calibration_leans_on_the_last_epoch_when_stages_persist():
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=200).repeat(20)
    evidence = softmax(np.eye(5)[truth] + rng.normal(size=(4000, 5)), axis=1)
    assert fit_filter(fit_chain([truth], 5), evidence, truth, truth * 0)[0].memory > 0.8


def test_reliable_keeps_its_promise_or_is_never_said():
    probabilities, truth = calibrated()
    confidence, right = probabilities.max(1), probabilities.argmax(1) == truth
    subjects = np.arange(4000) // 400
    least = reliable_from(confidence[::2], right[::2], subjects[::2])
    assert right[1::2][confidence[1::2] >= least].mean() >= 0.75
    assert reliable_from(confidence, np.arange(4000) % 3 > 0, subjects) is None


def test_reliable_is_never_said_if_it_fails_some_people_however_good_the_pool():
    subjects, sure = np.arange(4000) // 400, np.full(4000, 0.9)
    assert reliable_from(sure, np.arange(4000) % 10 > 0, subjects) == 0.85
    right = (subjects > 1) | (np.arange(4000) % 2 > 0)
    assert right.mean() == 0.9
    assert reliable_from(sure, right, subjects) is None
    assert reliable_from(sure, sure > 0, subjects % 2) is None


def test_a_day_long_scoring_is_trimmed_to_its_night():
    day = np.repeat([0, 1, 0, 2, 0, 4, 0], [300, 5, 600, 400, 30, 100, 900])
    assert trimmed(day).tolist() == np.repeat([0, 2, 0, 4, 0], [60, 400, 30, 100, 60]).tolist()


def test_only_a_calculator_that_adds_something_is_selected():
    rng = np.random.default_rng(0)
    offered = FeatureSet("eeg", True, generic.candidates("eeg"))
    classes, features = rng.integers(5, size=1000), rng.normal(size=(1000, len(offered.names)))
    features[:, 0] += classes
    features[:, offered.names.index("absolute_maximum")] = features[:, 0] + rng.normal(size=1000)
    features[:, offered.names.index("mean_abs_change")] += classes == 1
    chosen = select_calculators(offered, features, classes).calculators
    assert [calculator.name for calculator in chosen] == ["mean_abs_change"]


def test_a_borrowed_stage_takes_on_the_level_of_its_host():
    def run(level, stages):
        classes = np.repeat(stages, 10)
        return FeatureRun(level + classes[:, None].astype(float), classes >= 0, classes)

    pieces = [("whole", run(0, [0, 1, 2])), ("patchy", run(100, [0, 2]))]
    composer, rng = Composer(pieces, [np.arange(90) % 3]), np.random.default_rng(0)
    nights = [composer.night(rng) for _ in range(20)]
    levels = {tuple(np.unique((n.features[:, 0] - n.classes).round(6))) for n in nights}
    assert levels == {(0,), (100,)}
