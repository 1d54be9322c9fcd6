import copy
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from hypnod.errors import HypnodError
from hypnod.formats.recordings import open_recording
from hypnod.models.adaptation import Adaptation
from hypnod.models.bundle import load_model, save_model
from hypnod.models.calibration import Calibration
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.recording import stage_recording
from hypnod.training.data.datasets import find_scored
from hypnod.training.data.examples import Example, Track
from hypnod.training.evaluation.choose import candidates_of
from hypnod.training.fit.adapt import adapt, corrected, deal, fit
from hypnod.training.fit.site import SiteEpochs
from tests.support.recordings import brainlike, channel, write_edf


@pytest.fixture(scope="module")
def model():
    return load_model()


def site_of(subjects, recordings, scored, bias=0.0, spread=1.0):
    """The starting model is calibrated, but for `bias` towards the first class."""
    rng, n = np.random.default_rng(0), len(subjects)
    truth = rng.integers(5, size=n)
    signal = 2 * np.eye(5)[truth] + spread * rng.normal(size=(n, 5))
    codes = {view: signal + rng.normal(size=(n, 5)) for view in ("eeg", "ecg", "resp")}
    probabilities = softmax(2 * signal + bias * np.eye(5)[0], axis=1)
    classes = np.where(scored, truth, -1)
    subjects, recordings = np.array(subjects), np.array(recordings)
    return SiteEpochs(codes, probabilities, classes, subjects, recordings, np.zeros(n, bool))


PEOPLE = np.arange(600) // 200


@pytest.mark.parametrize(
    ("subjects", "recordings", "scored", "split", "folds"),
    [
        ("00112", "01234", "10100", "subject", [0, 0, 1, 1, -1]),
        ("00001", "00123", "11100", "recording", [0, 0, 1, -1, -1]),
        ("000000", "000001", "111100", "time", [0, 1, 2, 3, 3, -1]),
    ],
)
def test_the_largest_unit_is_held_out_with_its_unscored_epochs(
    subjects, recordings, scored, split, folds
):
    how, dealt = deal(site_of(*(list(map(int, each)) for each in (subjects, recordings, scored))))
    assert (how, dealt.tolist()) == (split, folds)


def test_a_site_s_bias_is_corrected(model):
    result = adapt(model, site_of(PEOPLE, PEOPLE, PEOPLE < 2, bias=5), ["a", "b", "c"])
    assert result.gained
    assert result.after.kappa > result.before.kappa + 0.1
    assert len(result.model.settings.subjects) == len(model.settings.subjects) + 3
    assert not model.settings.adaptations


def reviewed(site):
    """The sixth of the epochs that a good search would pick: the least sure, and mostly errors."""
    wrong = site.probabilities.argmax(1) != site.classes
    ease = site.probabilities.max(1) - wrong * np.random.default_rng(1).random(len(wrong))
    classes = np.where(ease < np.quantile(ease, 1 / 6), site.classes, -1)
    return replace(site, classes=classes, reviewed=np.ones(len(wrong), bool))


def test_a_reviews_hard_epochs_do_not_mislead_where_a_whole_scoring_of_them_would(model):
    people = PEOPLE.repeat(2)
    site = reviewed(site_of(people, people, True, spread=1.3))
    assert adapt(model, replace(site, reviewed=~site.reviewed), []).gained
    assert adapt(model, site, []).model is model


def test_a_review_corrects_a_bias_and_leaves_the_models_confidence_alone(model):
    site = site_of(PEOPLE.repeat(2), PEOPLE.repeat(2), True, bias=3)
    settings = adapt(model, reviewed(site), []).model.settings
    (adaptation,) = settings.adaptations
    before, after = site.probabilities.argmax(1), corrected(adaptation, site).argmax(1)
    assert (after == site.classes).mean() > (before == site.classes).mean() + 0.05
    assert (adaptation.sharpness, settings.calibration) == (1, model.settings.calibration)


def test_what_only_fits_its_own_subject_is_no_gain(model):
    site = site_of(PEOPLE, PEOPLE, PEOPLE < 2)
    quirks = np.where(PEOPLE == 0, (site.classes + 1) % 5, site.classes)
    result = adapt(model, replace(site, classes=np.where(PEOPLE == 2, -1, quirks)), [])
    assert result.after.kappa < result.before.kappa + 0.01
    assert result.model is model


@pytest.mark.parametrize("seed", range(4))
def test_labels_that_mean_nothing_leave_the_model_alone(model, seed):
    site = site_of(PEOPLE[::4], PEOPLE[::4], True)
    shuffled = np.random.default_rng(seed).permutation(site.classes)
    assert adapt(model, replace(site, classes=shuffled), []).model is model


def test_reliable_is_withdrawn_where_the_site_shows_it_untrue(model):
    lax = copy.copy(model)
    lax.settings = replace(
        model.settings, calibration={"eeg+ecg+resp": Calibration(reliable_from=0.3)}
    )
    result = adapt(lax, site_of(PEOPLE, PEOPLE, True, bias=8, spread=1.6), [])
    assert result.gained
    assert (result.model.settings.calibration["eeg+ecg+resp"].reliable_from or 1) > 0.4


@pytest.mark.parametrize(
    ("absent", "observed", "applies"),
    [
        ("resp", "eeg ecg", True),
        ("resp", "eeg ecg resp", True),
        ("resp", "eeg", False),
        ("resp", "ecg", False),
        ("eeg", "ecg resp", True),
        ("eeg", "eeg ecg resp", False),
    ],
)
def test_a_correction_applies_only_with_the_views_it_was_learnt_with(absent, observed, applies):
    site = site_of(PEOPLE, PEOPLE, True, bias=5)
    site.codes[absent][:] = np.nan
    adaptation, even = fit(site), np.full(5, 0.2)
    assert list(adaptation.weights) == [view for view in site.codes if view != absent]
    corrected = adaptation.apply(even, dict.fromkeys(observed.split(), np.zeros(5)))
    assert corrected[0] < 0.1 if applies else corrected is even


def test_adapting_again_for_fewer_views_leaves_the_first_correction_alone(model):
    site = site_of(PEOPLE, PEOPLE, True, bias=5)
    first = adapt(model, site, []).model
    of_eeg = replace(site, codes={"eeg": site.codes["eeg"]})
    for_all, for_eeg = adapt(first, of_eeg, []).model.settings.adaptations
    for observed, applied in ("eeg ecg resp", [True, False]), ("eeg ecg", [False, True]):
        assert [each.fits(observed.split()) for each in (for_all, for_eeg)] == applied


def test_too_few_scored_epochs_are_refused(model):
    with pytest.raises(HypnodError, match="there are 5"):
        adapt(model, site_of(PEOPLE, PEOPLE, np.arange(600) < 5), [])


def test_a_bundle_whose_adaptation_does_not_fit_is_damaged(model, tmp_path):
    broken = copy.copy(model)
    broken.settings = replace(model.settings, adaptations=(Adaptation({"eeg": [[0.0]]}, "eeg"),))
    save_model(broken, tmp_path)
    with pytest.raises(HypnodError, match="damaged bundle: an adaptation"):
        load_model(tmp_path)


def stages(model, path):
    return [r.stage for r in stage_recording(open_recording(path), Monitor(model))]


def rescored(paths, folder, relabel):
    """Copies of the recordings, scored by someone else."""
    folder.mkdir()
    for path in paths:
        for suffix in ".hea", ".dat":
            shutil.copy(path.with_suffix(suffix), folder)
        (folder / f"{path.stem}.txt").write_text("\n".join(relabel(path)))
    return sorted(folder.glob("*.hea"))


def test_adapt_learns_a_scorer_s_habit_and_the_bundle_stages_with_it(run, data, model, tmp_path):
    excerpts = data / "slpdb-excerpts"
    paths = sorted(excerpts.glob("slp0[14]*.hea"))[:10]

    def deeper(path):
        (scored,) = find_scored([str(path)])
        return [{"N2": "N3", None: "?"}.get(label, label) for label in scored.labels]

    scored = rescored(paths, tmp_path / "site", deeper)
    unscored = sorted(excerpts.glob("slp14*.hea"))[:2]
    result = run("adapt", "--scored", *scored, "--unscored", *unscored, "-o", tmp_path / "out")
    before, after = map(float, re.findall(r"kappa (\S+)", result.out))
    adapted = load_model(tmp_path / "out")
    assert result.code == 0
    assert "Held out by subject" in result.out
    assert re.search(r" [1-9]\d+ unscored", result.out)
    assert after > before
    assert adapted.id in result.out
    assert stages(adapted, scored[-1]).count("N3") > stages(model, scored[-1]).count("N3")


def test_adapt_with_no_gain_writes_the_starting_model(run, data, model, tmp_path):
    path = data / "slpdb-excerpts" / "slp01a_0128.hea"
    (scored,) = rescored([path], tmp_path / "site", lambda path: stages(model, path))
    save_model(model, tmp_path / "start")
    arguments = "--unscored", scored.parent, "--model", tmp_path / "start", "-o", tmp_path / "out"
    result = run("adapt", "--scored", scored, *arguments)
    assert "Held out by time" in result.out
    assert result.code == 0
    assert "no change was made" in result.out
    assert load_model(tmp_path / "out").id == load_model(tmp_path / "start").id


def test_adapt_reports_bad_unscored_files_and_goes_on(run, data, tmp_path):
    (tmp_path / "cut.hea").write_text("cut")
    write_edf(tmp_path / "leg.edf", channel("EMG leg"))
    write_edf(tmp_path / "brief.edf", channel("C4-M1", brainlike(10)))
    scored = data / "slpdb-excerpts" / "slp01a_0128.hea"
    result = run("adapt", "--scored", scored, "--unscored", tmp_path, "-o", tmp_path / "out")
    assert result.code == 1
    assert all(name in " ".join(result.errors) for name in ("cut.hea", "leg.edf"))
    assert load_model(tmp_path / "out").views


@pytest.mark.parametrize("count", [1, 2])
def test_choose_names_the_best_set_that_it_tried(run, data, count):
    paths = sorted((data / "slpdb-excerpts").glob("slp60*.hea"))[:3]
    output = run("choose", *paths, "-k", count).out
    tried = {names: float(k) for k, names in re.findall(r"^ *(\S+) +\d+%  (.*)$", output, re.M)}
    chosen = re.search(r"Attach (.*) \(kappa", output)[1]
    assert len([names for names in tried if "+" not in names]) == 4
    assert max(names.count("+") for names in tried) == count - 1
    assert tried[chosen] >= max(tried.values()) - 0.006


def test_adapt_and_choose_need_no_torch(data, tmp_path):
    paths = [str(path) for path in sorted((data / "slpdb-excerpts").glob("slp60*.hea"))[:2]]
    program = (
        "import sys; from hypnod.cli import main\n"
        "try: main()\n"
        "finally: assert 'torch' not in sys.modules"
    )
    for command in ["adapt", "-o", tmp_path, "--scored"], ["choose", "-k", "1"]:
        subprocess.run([sys.executable, "-c", program, *command, *paths], check=True)


def test_sensors_are_compared_by_name_only_if_most_recordings_have_them(tmp_path):
    def example(**views):
        tracks = (Track(name, view, (), (), np.zeros(0)) for name, view in views.items())
        return Example(tmp_path, "", (), tuple(tracks))

    examples = [example(C3="eeg", flow="resp", belt="resp"), example(Flow="resp", C4="eeg")]
    found, rare = candidates_of(examples, ["eeg", "ecg", "resp"])
    assert [(each.name, each.tracks) for each in found] == [("any eeg", (0, 1)), ("Flow", (1, 0))]
    assert rare == ["C3", "C4", "belt"]
