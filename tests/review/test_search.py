"""The search, on made-up nights whose errors are known."""

import numpy as np
import pytest

from hypnod.review.search import Search
from hypnod.terms import STAGES


def night(*runs):
    """Each run is a stage, a length, the doubt, and the stage that is next most likely."""
    rows, stages = [], []
    for stage, length, doubt, other in runs:
        row = np.full(len(STAGES), doubt / 100)
        row[[STAGES.index(stage), STAGES.index(other)]] = 1 - doubt, 0.97 * doubt
        rows += [row] * length
        stages += [stage] * length
    return np.array(rows), stages


def asked_by(search, truth, count):
    asked = []
    for _ in range(count):
        asked.append(search.order()[0])
        search.learn(asked[-1], truth[asked[-1]])
    return asked


def test_an_error_leads_along_its_run_before_less_sure_epochs_elsewhere():
    runs = [
        ("W", 40, 0.25, "N1"),
        ("N2", 30, 0.15, "R"),
        ("N2", 1, 0.4, "R"),
        ("N2", 30, 0.15, "R"),
    ]
    probabilities, stages = night(*runs)
    truth = [*stages[:65], *["R"] * 11, *stages[76:]]
    asked = asked_by(Search(probabilities, stages), truth, 14)
    assert asked[0] == 70
    assert {*asked} >= {*range(65, 76)}


def test_errors_raise_the_doubt_of_distant_epochs_that_are_alike():
    runs = [("N2", 50, 0.2, "R"), ("W", 50, 0.2, "N1"), ("N2", 20, 0.2, "N3"), ("N2", 20, 0.2, "R")]
    search = Search(*night(*runs))
    for epoch in range(0, 50, 10):
        search.learn(epoch, "R")
    alike, unlike = search.chances()[[130, 110]]
    assert alike > 1.15 * unlike


@pytest.mark.parametrize("share_wrong", [0.04, 0.5])
def test_the_estimate_comes_to_follow_the_night_and_not_the_models_doubt(share_wrong):
    probabilities, stages = night(("N2", 500, 0.2, "N3"))
    wrong = np.random.default_rng(0).random(500) < share_wrong
    search = Search(probabilities, stages)
    at_first = search.chances().sum()
    asked = asked_by(search, np.where(wrong, "N3", "N2"), 100)
    left = np.delete(wrong, asked).sum()
    assert not left / 2 < at_first < 2 * left
    assert left / 2 < search.chances().sum() < 2 * left


def test_gaps_come_last_and_count_for_no_error():
    probabilities, stages = night(("N2", 6, 0.1, "N3"))
    probabilities[[1, 4]], stages[4] = np.nan, None
    search = Search(probabilities, stages)
    assert (search.order()[-2:], search.chances()[[1, 4]].tolist()) == ([1, 4], [0, 0])
    search.learn(4, "W")
    assert 4 not in search.order()
