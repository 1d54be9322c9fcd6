"""A recording's review from Python, and what follows it."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import mne
import numpy as np
import pytest

import hypnod
from hypnod import HypnodError
from hypnod.api import StagedNight
from hypnod.formats.recordings import read_header
from tests.support.eeg import eeg_channel
from tests.support.recordings import write_edf
from tests.support.reviewing import EPOCHS, PAUSE_S, write_night


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    return hypnod.stage(write_night(tmp_path_factory.mktemp("night") / "night.edf"), hindsight=True)


@pytest.fixture
def path(staged, tmp_path):
    return shutil.copy(staged.night.recording.path, tmp_path / "night.edf")


@pytest.fixture
def night(staged, path):
    """In a folder of its own, without staging it again."""
    return StagedNight(replace(staged.night, recording=read_header(path)))


def other_than(stage):
    return "R" if stage != "R" else "N2"


def test_each_epoch_is_offered_once_and_the_estimate_ends_at_nothing(night):
    review, offered = night.review(save=False), []
    assert review.stages == night.stages
    assert review.errors_left > 0
    while (epoch := review.next()) is not None:
        offered.append(epoch)
        review.set(np.int64(epoch), "n2")
    assert sorted(offered) == review.checked == list(range(EPOCHS))
    assert (review.stages, review.errors_left) == (["N2"] * EPOCHS, 0)
    assert [file.suffix for file in night.night.recording.path.parent.iterdir()] == [".edf"]


def test_an_answer_is_beside_the_recording_at_once_and_the_recording_is_unchanged(night, path):
    before, stage = path.read_bytes(), other_than(night.stages[4])
    night.review(reviewer="Ann Lee").set(4, stage)
    row = list(csv.DictReader(path.with_suffix(".review.csv").read_text().splitlines()))[4]
    assert (row["stage"], row["hypnod_stage"], row["reviewer"]) == (
        stage,
        night.stages[4],
        "Ann Lee",
    )
    assert night.review().corrected == [4]
    assert path.read_bytes() == before


def test_an_answer_outlasts_a_new_model_and_keeps_what_the_old_one_said(night):
    night.review().set(4, "N1")
    new = StagedNight(replace(night.night, said=("N3",) * EPOCHS, model="new")).review()
    new.set(5, "W")
    assert new.stages[3:6] == ["N3", "N1", "W"]
    checks = night.review().answers.checks
    assert [(checks[e].said, checks[e].model) for e in (4, 5)] == [
        (night.stages[4], night.night.model),
        ("N3", "new"),
    ]


def test_reviews_that_answer_at_the_same_time_lose_nothing(night):
    def answer(first):
        review = night.review(reviewer=f"tab {first}")
        for epoch in range(first, EPOCHS, 4):
            review.set(epoch, "N3")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(answer, range(4)))
    assert night.review().checked == list(range(EPOCHS))


def test_undo_withdraws_only_ones_own_answer_and_the_search_forgets_it(night):
    ann, bob = night.review(reviewer="Ann"), night.review(reviewer="Bob")
    ann.set(4, night.stages[4])
    doubts = ann.doubts
    bob.set(4, other_than(night.stages[4]))
    bob.set(9, "W")
    ann.set(12, "R")
    assert ann.doubts.tolist() != doubts.tolist()
    assert [bob.undo().epoch, bob.undo().epoch, bob.undo(), ann.undo().epoch] == [9, 4, None, 12]
    assert (ann.stages, ann.checked) == (night.stages, [4])
    assert ann.doubts.tolist() == doubts.tolist()


def test_events_are_added_moved_and_removed_and_small_steps_are_one_answer(night):
    review = night.review()
    (found,) = review.events
    assert found.start_s == pytest.approx(PAUSE_S, abs=5)
    added = review.add_event("hypopnoea", 100, 10)
    for _ in range(3):
        added = review.move_event(added, start_s=added.start_s + 1)
    review.remove_event(found)
    assert [(e.kind, e.start_s) for e in night.review().events] == [("hypopnoea", 103)]
    with pytest.raises(HypnodError, match="moved or removed meanwhile"):
        review.move_event(found, duration_s=30)
    review.undo()
    review.undo()
    assert review.events == [found]


def test_a_review_starts_from_a_scoring_and_lists_the_disagreements(night, tmp_path):
    theirs = [other_than(s) if n in (3, 11) else s for n, s in enumerate(night.stages)]
    (tmp_path / "theirs.txt").write_text("\n".join(theirs))
    assert {*night.review(scoring=tmp_path / "theirs.txt", save=False).order[:2]} == {3, 11}
    night.review().set(0, "N3")
    review = night.review(scoring=tmp_path / "theirs.txt")
    assert (review.stages, review.disagreements) == (["N3", *theirs[1:]], [3, 11])
    review.set(3, night.stages[3])
    again = night.review()
    assert (again.stages[11], again.disagreements) == (theirs[11], [11])
    assert [again.undo().type, again.undo().type] == ["stage", "scoring"]
    assert again.stages == ["N3", *night.stages[1:]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda review: review.set(EPOCHS, "W"), "from 0 to 19"),
        (lambda review: review.set(-1, "W"), "no epoch -1"),
        (lambda review: review.set(None, "W"), "no epoch None"),
        (lambda review: review.set(1, "N4"), "'N4' is no stage"),
        (lambda review: review.add_event("snore", 5, 10), "breathing_pause or a hypopnoea"),
        (lambda review: review.add_event("hypopnoea", 595, 10), "within the night"),
        (lambda review: review.add_event("hypopnoea", float("nan"), 10), "within the night"),
        (lambda review: review.add_event("hypopnoea", 5, 0), "from 1 to 600 s"),
    ],
)
def test_a_bad_answer_is_refused_and_not_kept(night, call, cause):
    review = night.review()
    with pytest.raises(HypnodError, match=cause):
        call(review)
    assert not night.review().answers


def test_no_other_file_is_overwritten_and_a_name_is_never_a_formula(night, path, tmp_path):
    (theirs := tmp_path / "theirs.csv").write_text("W\nN1\n")
    refused = {theirs: "not a review", path: "name a .csv", tmp_path / "no" / "a.csv": "missing"}
    for output, cause in refused.items():
        with pytest.raises(HypnodError, match=cause):
            night.review(output)
    assert theirs.read_text() == "W\nN1\n"
    with pytest.raises(HypnodError, match="does not begin with ="):
        night.review(reviewer="=1+1")


def test_a_cropped_raw_neither_takes_nor_writes_the_review_of_its_file(night, path):
    night.review().set(1, "R")
    saved = path.with_suffix(".review.csv").read_bytes()
    cropped = hypnod.stage(mne.io.read_raw_edf(path, verbose="error").crop(0, 120))
    assert cropped.figures()["checked_by"] == []
    cropped.review().set(2, "N3")
    assert path.with_suffix(".review.csv").read_bytes() == saved


def test_a_damaged_review_is_named_in_the_report_and_left_as_it_is(night, path):
    night.review().set(1, "R")
    file = path.with_suffix(".review.csv")
    file.write_text(damaged := file.read_text().replace("}]", ""))
    assert "line 3: its answers are damaged" in hypnod.stage(path).notes[-1]
    with pytest.raises(HypnodError, match="line 3"):
        night.review()
    assert file.read_text() == damaged


def test_the_report_the_table_and_the_exports_follow_the_review(night, path, tmp_path, run):
    review = night.review(reviewer="Ann")
    for epoch in range(EPOCHS):
        review.set(epoch, "W" if epoch < 8 else "N2")
    review.add_event("breathing_pause", 500, 15, "Airflow")
    review.add_event("breathing_pause", 100, 15, "Airflow")
    figures = json.loads(run("report", path, "--json", "-o", tmp_path / "report.html").out)
    assert figures == json.loads(json.dumps(review.figures()))
    assert (figures["total_sleep_min"], figures["ranges"]["total_sleep_min"]) == (6, [6, 6])
    assert (figures["breathing_pauses"], figures["checked_by"]) == (3, ["Ann"])
    page = (tmp_path / "report.html").read_text()
    assert "Ann checked 20 of the 20 epochs" in page
    assert 'class="signature"' in page
    assert run("report", path, "--table", tmp_path / "study.csv").code == 0
    (row,) = csv.DictReader((tmp_path / "study.csv").read_text().splitlines())
    assert (float(row["total_sleep_min"]), row["checked_by"]) == (6, "Ann")
    assert run("export", path, "-o", tmp_path / "out.edf").code == 0
    assert list(hypnod.read_scoring(tmp_path / "out.edf").labels) == review.stages
    exported = mne.read_annotations(tmp_path / "out.edf")
    assert exported.onset[exported.description == "Breathing pause"][[0, 2]].tolist() == [100, 500]


def test_adapt_counts_only_the_checked_epochs_and_evaluate_takes_none(night, path, tmp_path, run):
    review = night.review()
    for _ in range(13):
        review.set(epoch := review.next(), night.stages[epoch])
    adapted = run("adapt", "--scored", path, "-o", tmp_path / "model")
    assert "13 scored and 7 unscored epochs.\n13 of the scored were picked" in adapted.out
    evaluated = run("evaluate", path, "--model", tmp_path / "model")
    assert (evaluated.code, "checked only some epochs" in "".join(evaluated.errors)) == (1, True)


def test_a_review_that_is_converted_alone_does_not_pass_for_a_persons_scoring(night, tmp_path, run):
    night.review(tmp_path / "kept.csv").set(3, other_than(night.stages[3]))
    assert run("export", "--scoring", tmp_path / "kept.csv", "-o", tmp_path / "out.edf").code == 0
    assert hypnod.read_scoring(tmp_path / "out.edf").automatic


def test_checking_the_doubtful_half_narrows_the_ranges(tmp_path):
    # The shared night is plain wake throughout, so its ranges are already as narrow as can be.
    path = write_edf(tmp_path / "asleep.edf", eeg_channel("C4-M1", 80 * 30))
    night = hypnod.stage(path, hindsight=True)
    review = night.review(save=False)

    def width():
        ranges = review.figures()["ranges"]["stage_min"].values()
        return sum(high - low for low, high in filter(None, ranges))

    before = width()
    for _ in range(len(night.stages) // 2):
        review.set(epoch := review.next(), night.stages[epoch])
    assert 0 < width() < 0.75 * before
