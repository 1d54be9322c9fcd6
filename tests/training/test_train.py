import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from hypnod.formats.recordings import open_recording
from hypnod.models.bundle import bundle_files, load_model
from hypnod.models.features import generic
from hypnod.pipeline.recording import stage_recording
from hypnod.pipeline.selection import TOLERANCE
from hypnod.sources.simulated import HYPNOGRAM
from hypnod.terms import LABELS
from hypnod.training.data import examples as measuring
from hypnod.training.data.background import Background
from hypnod.training.data.coded import code_nights
from hypnod.training.data.datasets import find_scored
from hypnod.training.data.examples import Measuring, load_examples
from hypnod.training.data.folds import deal_subjects, subject_digest
from hypnod.training.evaluation.restaging import restage
from hypnod.training.fit.recipe import USEFUL_GAMMAS, Recipe
from hypnod.training.fit.relevance import BUDGET_US
from hypnod.training.fit.train import draft, finish, train
from tests.support.cluster import cluster
from tests.support.people import beat_epochs, labelled_sleep
from tests.support.sleepers import EPOCHS, changed, monitor_of, simulated, staged, write_scored

QUICK = Recipe(effort=0.05, gamma=10)
QUICKLY = ("--effort", 0.05, "--gamma", 10)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three subjects, one of them without an EEG."""
    folder = tmp_path_factory.mktemp("scored") / "ward"
    write_scored(folder / "sub-a.edf", 0)
    write_scored(folder / "sub-b.edf", 1)
    write_scored(folder / "sub-c.edf", 2, views=("ecg", "resp"))
    return folder


@pytest.fixture(scope="module")
def examples(folder):
    return load_examples(find_scored([str(folder)]), Measuring.for_training(QUICK))


def test_a_trained_bundle_learns_the_stages_within_the_budget(run, folder, tmp_path):
    assert run("train", folder, "-o", tmp_path, "--effort", 0.1, "--name", "ward-7").code == 0
    model = load_model(tmp_path)
    results = staged(simulated(3)[::3], monitor_of(model))
    assert np.mean([result.stage == HYPNOGRAM[result.epoch] for result in results]) > 0.7
    assert model.id.startswith("ward-7-")
    assert model.settings.training["gamma"] in USEFUL_GAMMAS
    assert set(model.settings.calibration) == {"eeg", "eeg+", "ecg", "ecg+", "resp"}
    without_eeg = staged(
        changed(simulated(3)[::3], simulated()[0].windows[0].sensor.name, range(EPOCHS)),
        monitor_of(model),
    )
    assert {result.views["eeg"] for result in without_eeg} == {"imputed"}
    assert np.mean([(r.stage == "W") == (HYPNOGRAM[r.epoch] == "W") for r in without_eeg]) > 0.85
    for encoder in model.settings.encoders.values():
        assert sum(generic.COST_US[c.function] for c in encoder.features.calculators) <= BUDGET_US


def write_day(path, seed):
    """Nine hours up at 80 a minute and seven in bed at 55, with a diary. It tests plumbing."""
    rng = np.random.default_rng(seed)
    usual_s = np.repeat([0.75, 1.1], [43_500, 23_500])
    beats_s = np.cumsum(usual_s + lfilter([1], [1, -0.9], rng.normal(0, 0.012, len(usual_s))))
    bedtime_s = beats_s[43_500]
    activity = 50.0 * (np.arange(beats_s[-1]) < bedtime_s)
    in_bed_s = [[bedtime_s, beats_s[-1]]]
    np.savez(path, beat_s=beats_s, in_bed_s=in_bed_s, activity=activity, start_clock_s=14 * 3600)
    return beats_s


def test_days_and_waking_recordings_teach_wake_and_are_left_out_by_fold(examples, tmp_path):
    days, awake = tmp_path / "days", tmp_path / "awake"
    days.mkdir()
    beats_s = write_day(days / "a.npz", 0)
    write_scored(awake / "a.edf", 0, step=EPOCHS)
    background = Background.read(QUICK, (), None, [days], [awake])
    model = train(examples, replace(QUICK, effort=0.1), background)
    assert {subject_digest("days/a"), subject_digest("awake/a")} <= {*model.settings.subjects}
    assert model.encoders["eeg"].settings.wake_hidden
    by_day = staged(beat_epochs(beats_s[:3000]), monitor_of(model))
    assert not labelled_sleep(by_day).any()
    assert [len(background.without_fold(fold, 2).days) for fold in (0, 1)] == [0, 1]


def test_a_day_that_is_too_short_is_refused_by_name(run, folder, tmp_path):
    np.savez(tmp_path / "nap.npz", beat_s=np.arange(3600.0))
    outcome = run("train", folder, "-o", tmp_path / "model", "--days", tmp_path)
    assert outcome.code == 1
    assert "nap.npz: a day needs 16 hours" in outcome.errors[-1]


def test_the_same_data_in_any_order_gives_the_same_bundle(examples):
    files = bundle_files(train(examples, QUICK))
    assert bundle_files(train(examples[::-1], QUICK)) == files
    assert bundle_files(train(examples, replace(QUICK, seed=1))) != files


def test_the_downstream_loss_helps_a_classifier_that_stays_frozen(examples):
    drafted = draft(examples, replace(QUICK, effort=0.2))
    rows = drafted.nights[drafted.nights.available.all(1)]
    losses = []
    for gamma in (0, 1000):
        model, frozen = finish(drafted, gamma), drafted.model.weights["classifier.trust"]
        assert np.array_equal(model.weights["classifier.trust"], frozen)
        evidence = model.evidence(rows.codes, rows.available & [False, True, True])
        losses.append(-np.log(evidence[np.arange(len(evidence)), rows.classes]).mean())
    assert losses[1] < losses[0]


def test_training_learns_to_tell_a_new_persons_spoilt_lead_from_the_sound_one(data):
    every = Measuring.for_training(QUICK)
    of_eeg = replace(every, features={"eeg": every.features["eeg"]})
    found = load_examples(find_scored([str(data / "slpdb-excerpts")]), of_eeg)
    new = [example for example in found if example.subject == found[-1].subject]
    encoder = train(found[: -len(new)], replace(QUICK, effort=0.1)).encoders["eeg"]
    (track,), names = new[0].tracks, encoder.settings.features.names
    copies = replace(track, features=track.copies)
    recorded, sound, spoilt = (
        encoder.contamination(each[track.ok])
        for each in (track.columns(names), copies.columns(names), copies.columns(names, 1))
    )
    assert np.median(spoilt - recorded) > TOLERANCE
    assert abs(np.median(sound - recorded)) < TOLERANCE
    assert train(found[:5], QUICK).encoders["eeg"].settings.contamination_hidden is None


def test_training_and_evaluation_see_what_the_daemon_sees(folder):
    monitor, model = monitor_of(), load_model()
    examples = load_examples(find_scored([str(folder / "sub-a.edf")]), Measuring.for_model(model))
    live = list(stage_recording(open_recording(folder / "sub-a.edf"), monitor))
    cached = restage(monitor.stager, examples[0])
    assert np.array([r.by_class for r in cached]) == pytest.approx(
        np.array([r.by_class for r in live]), abs=1e-4
    )
    members = range(monitor.model.settings.encoders["eeg"].members)
    coded = [code_nights(model, examples, [np.full(len(live), member)]) for member in members]
    codes = np.mean([each.codes[0] for each in coded], axis=0)
    assert codes == pytest.approx(np.array([result.codes["eeg"] for result in live]), abs=1e-3)


@pytest.mark.parametrize(
    "options", [("--imputer", "rmae"), ("--labels", "rk"), ("--teacher",)], ids=" ".join
)
def test_each_kind_of_model_trains_and_imputes(run, folder, tmp_path, options):
    assert run("train", folder, "-o", tmp_path, *QUICKLY, *options).code == 0
    model = load_model(tmp_path)
    assert type(model.imputer).__name__ == ("RmaeNetwork" if "rmae" in options else "MacfNetwork")
    assert (model.settings.classes == LABELS) == ("rk" in options)
    assert ("eeg.taught.weights.0" in model.weights) == ("--teacher" in options)
    rows = run("score", folder / "sub-c.edf", "--model", tmp_path).out.splitlines()
    assert rows[1].split(",")[10:13] == ["imputed", "observed", "observed"]
    assert sum(map(float, rows[1].split(",")[5:10])) == pytest.approx(1, abs=0.01)


def test_one_night_of_one_view_is_enough_for_the_thesis_recipe(run, tmp_path):
    night = write_scored(tmp_path / "night.edf", 0, views=("resp",), step=7)
    assert run("train", night, "-o", tmp_path / "m", *QUICKLY, "--features", "thesis").code == 0
    model = load_model(tmp_path / "m")
    assert model.dims == [30]
    assert len(model.settings.encoders["resp"].features.calculators) > 700
    (result,) = staged(simulated()[:1], monitor_of(model))
    assert result.views == {"eeg": "missing", "ecg": "missing", "resp": "observed"}
    assert not result.reliable
    other = write_scored(tmp_path / "other.edf", 1, views=("eeg",), step=7)
    assert "none of the views" in run("evaluate", other, "--model", tmp_path / "m").errors[-1]
    assert "trained on resp only" in run("score", other, "--model", tmp_path / "m").errors[-1]


def test_a_bad_file_is_reported_and_the_rest_are_trained_on(run, folder, tmp_path):
    (tmp_path / "bad.edf").write_bytes(b"0" * 300)
    done = run("train", folder, tmp_path / "bad.edf", "-o", tmp_path / "model", *QUICKLY)
    assert done.code == 1
    assert sum("bad.edf" in line for line in done.errors) == 1
    assert len(load_model(tmp_path / "model").settings.subjects) == 3


def test_too_little_data_is_named(run, tmp_path):
    done = run("train", write_scored(tmp_path / "nap.edf", 0, step=40), "-o", tmp_path / "model")
    assert done.code == 1
    assert "at least 20 scored epochs" in done.errors[-1]


def test_a_scoring_of_one_stage_is_named(run, tmp_path):
    night = write_scored(tmp_path / "night.edf", 0, views=("resp",), step=7)
    night.with_suffix(".txt").write_text("N2\n" * 25)
    assert "at least two stages" in run("train", night, "-o", tmp_path / "model").errors[-1]


def test_features_are_measured_once(examples, folder, monkeypatch):
    monkeypatch.setattr(measuring, "_measure", lambda *_, **__: pytest.fail("measured again"))
    again = load_examples(find_scored([str(folder)]), Measuring.for_training(QUICK))
    np.testing.assert_equal(again[0].tracks[0].features, examples[0].tracks[0].features)


def test_evaluation_holds_subjects_out_and_compares_every_method(run, folder, examples, tmp_path):
    done = run("evaluate", folder, "-o", tmp_path, "--folds", 2, *QUICKLY)
    assert done.code == 0
    results = json.loads((tmp_path / "evaluation.json").read_text())["results"]
    methods = {"MACF + DSL", "MACF, γ = 0", "mean fill", "classifier per subset", "RMAE + DSL"}
    assert methods <= {row["method"] for row in results}
    assert len({row["views"] for row in results}) == 7 + 3
    assert all(method in done.out for method in methods)
    assert (tmp_path / "ward.png").read_bytes().startswith(b"\x89PNG")
    for subject, fold in deal_subjects(examples, 2).items():
        seen = [load_model(tmp_path / f"fold-{n + 1}").settings.subjects for n in (fold, 1 - fold)]
        assert [subject_digest(subject) in each for each in seen] == [False, True]

    tested = run("evaluate", folder, "--model", tmp_path / "fold-1", "--json")
    assert json.loads(tested.out)["subjects_seen_in_training"] == 1
    assert "not its accuracy on new people" in tested.errors[-1]


def test_a_cluster_gives_the_serial_figures_and_a_rerun_resumes(run, folder, tmp_path, monkeypatch):
    command = "evaluate", folder, "--folds", 2, "--no-compare", "--json", *QUICKLY
    serial = run(*command).out
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with cluster(tmp_path, 1) as (address, _):
        assert run(*command, "--scheduler", address).out == serial
    kept, lost = sorted((tmp_path / "cache/hypnod/folds").iterdir())
    written = kept.stat().st_mtime_ns
    lost.unlink()
    assert run(*command).out == serial
    assert kept.stat().st_mtime_ns == written
