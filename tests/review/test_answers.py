"""Answers, the scoring that holds them, and what training makes of it."""

import csv
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypnod import HypnodError, read_scoring
from hypnod.formats.answers import Answers, EventAnswer, StageAnswer, StartingScoring
from hypnod.formats.scorings import review_table
from hypnod.formats.scorings.review_table import ReviewTable
from hypnod.messages import Episode
from hypnod.terms import STAGES
from hypnod.training.data.datasets import find_scored
from tests.support.recordings import channel, wave, write_edf

SAID = ("W", "N1", None, "N2", "N2", "R")


def signed(minute, reviewer="Ann"):
    time = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(minutes=minute)
    return {"reviewer": reviewer, "time": time}


def checks(stages):
    pairs = enumerate(stages.items())
    return [StageAnswer(epoch=e, stage=s, said=SAID[e], **signed(n)) for n, (e, s) in pairs]


def event(start_s, duration_s=12, kind="breathing_pause", sensor="flow"):
    return Episode(kind=kind, sensor=sensor, start_s=start_s, duration_s=duration_s)


def write(path, *answers):
    path.write_bytes(bytes(ReviewTable(Answers.of(answers), SAID, "")))
    return path


def rewrite(path, change, **dialect):
    rows = list(csv.reader(path.read_text().splitlines()))
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(change(rows))


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(STAGES))),
    st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=12),
)
def test_every_answer_reads_back_and_the_last_one_stands(tmp_path_factory, given_stages, name):
    answers = [
        StageAnswer(epoch=epoch, stage=stage, said=SAID[epoch], **signed(n, name))
        for n, (epoch, stage) in enumerate(given_stages)
    ]
    answers.append(EventAnswer(after=event(40, sensor=name), **signed(-1)))
    path = write(tmp_path_factory.mktemp("review") / "night.review.csv", *answers)
    assert review_table.read(path, None, 6).answers == Answers.of(answers)
    expected = dict(enumerate(SAID)) | dict(given_stages)
    assert read_scoring(path).labels == tuple(expected.values())


def test_a_row_shows_the_answer_beside_what_hypnod_said(tmp_path):
    path = write(tmp_path / "night.review.csv", *checks({3: "N3"}))
    row = list(csv.DictReader(path.read_text().splitlines()))[3]
    shown = row["stage"], row["hypnod_stage"], row["reviewer"], row["checked_at"]
    assert shown == ("N3", "N2", "Ann", "2026-03-02T00:00:00+00:00")
    assert read_scoring(path).notes == ("only 1 of its 6 stages are a person's",)


def test_a_review_that_a_spreadsheet_sorted_and_saved_keeps_its_answers_and_what_was_typed(
    tmp_path,
):
    path = write(tmp_path / "night.review.csv", *checks({3: "N3", 4: "N2"}))

    def edit(rows):
        rows[1][3] = rows[5][3] = "n1"
        return [rows[0], *reversed(rows[1:]), [""] * 9]

    rewrite(path, edit, delimiter=";")
    found = review_table.read(path, None, 6).answers.checks
    assert {epoch: (check.stage, check.reviewer) for epoch, check in found.items()} == {
        3: ("N3", "Ann"),
        0: ("N1", review_table.UNNAMED),
        4: ("N1", review_table.UNNAMED),
    }


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:2] + rows[3:], "lacks its row for epoch 1"),
        (lambda rows: [*rows[:4], [*rows[4][:-1], "[{"], *rows[5:]], "line 5: its answers are dam"),
        (lambda rows: [rows[0], [*rows[1][:3], "N7", *rows[1][4:]]], "line 2: 'N7' is no stage"),
        (lambda rows: [row[1:] for row in rows], "lacks its column 'epoch'"),
        (lambda rows: [row[:4] for row in rows], "is not a review"),
        (lambda rows: rows[:-1], "the review of another recording"),
    ],
)
def test_a_damaged_review_is_refused_with_its_cause(tmp_path, change, cause):
    path = write(tmp_path / "night.review.csv", *checks({3: "N3"}))
    rewrite(path, change)
    with pytest.raises(HypnodError, match=cause):
        review_table.read(path, None, 6)


def test_edits_hold_when_a_new_model_finds_the_events_a_little_differently():
    fall = event(14, kind="desaturation")
    answers = Answers.of(
        [
            EventAnswer(before=event(10), **signed(0)),
            EventAnswer(before=event(50), after=event(70), **signed(1)),
            EventAnswer(after=event(100, kind="hypopnoea"), **signed(2)),
        ]
    )
    found_now = [event(12, 14, "hypopnoea"), fall, event(49, 11), event(101), event(111)]
    expected = [fall, event(70), event(100, kind="hypopnoea"), event(111)]
    assert answers.events_over(found_now) == expected


@pytest.fixture
def folder(tmp_path):
    write_edf(tmp_path / "night.edf", channel("C4-M1", wave(180, 100)))
    return tmp_path


def test_only_the_checked_epochs_are_a_persons_and_only_for_those_who_ask(folder):
    write(folder / "night.review.csv", *checks({1: "W", 3: "N2"}))
    (found,) = find_scored([str(folder)], part_reviewed=True)
    assert found.labels == (None, "W", None, "N2", None, None)
    assert found.part_reviewed
    notes = []
    with pytest.raises(HypnodError, match="found no recording with a scoring"):
        find_scored([str(folder)], on_note=notes.append)
    assert "checked only some epochs" in notes[-1]


def test_a_review_of_every_epoch_is_a_whole_scoring(folder):
    write(folder / "night.review.csv", *checks(dict.fromkeys([0, 1, 3, 4, 5], "N2")))
    (found,) = find_scored([str(folder)])
    assert found.labels == ("N2", "N2", None, "N2", "N2", "N2")


def test_a_whole_scoring_is_used_unless_the_review_started_from_it(folder):
    (folder / "night.txt").write_text("W\nW\nW\nN1\nN2\nN2\n")
    write(folder / "night.review.csv", *checks({5: "R"}))
    assert find_scored([str(folder)])[0].labels == ("W", "W", "W", "N1", "N2", "N2")
    started = StartingScoring(name="night.txt", letters="WWW122", **signed(-1))
    write(folder / "night.review.csv", started, *checks({5: "R"}))
    assert find_scored([str(folder)])[0].labels == ("W", "W", "W", "N1", "N2", "R")
