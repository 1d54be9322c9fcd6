"""View selection by active search, with validation performance as the oracle (thesis 5.4.1).

Views are the points. The search proposes one, and it is a positive if the score improves with it.

Departure from the thesis: the search goes on once `budget` views are chosen, and a view may then
replace a chosen one, so that a weak view that was queried early does not exclude a strong one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from hypnod.models.multiview.las import Las


@dataclass(frozen=True)
class Answer:
    asked: int
    useful: bool
    chosen: frozenset[int]
    score: float
    """The score of `chosen`, which is the best set so far."""


def select_views(
    search: Las,
    score: Callable[[frozenset[int]], float],
    budget: int,
    first: int,
    min_gain: float = 0.0,
) -> Iterator[Answer]:
    """Start from the view `first`, and query one more view each time the iterator advances.

    `score` gives the validation performance of a set of views. A further view must add more than
    `min_gain`.
    """
    score = cache(score)
    chosen = frozenset([first])
    search.label(first, 1)
    yield Answer(first, True, chosen, score(chosen))
    while search.unlabelled.any():
        asked = search.query()
        options = [chosen - {old} | {asked} for old in sorted(chosen)]
        if len(chosen) < budget:
            options.append(chosen | {asked})
        best = max([chosen, *options], key=lambda views: score(views) - min_gain * len(views))
        useful, chosen = best != chosen, best
        search.label(asked, useful)
        yield Answer(asked, useful, chosen, score(chosen))
