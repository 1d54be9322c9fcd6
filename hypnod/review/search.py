"""Which epochs are probably wrong, given the answers so far.

An epoch's doubt is the model's own probability that its stage is wrong. An answer's residual is 1
for an error or 0 for none, minus the probability that was expected. Two instances of Linearized
Active Search (LAS) spread the residuals among the epochs that have the same stage: one by nearness
in time, and one by similarity of the probabilities.

A logistic regression turns the doubt and the two spread residuals into the probability of an error.
Its prior weights were fitted to other people's nights. After each answer it is refitted to what was
known of each checked epoch just before its own answer, which keeps the search's choice of epochs
from biasing it.
"""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from hypnod.models.multiview.las import Las, SearchSettings
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, Stage

Ints = NDArray[np.int64]

_LARGEST_GROUP: Final = 800
"""The cost of LAS in time is quadratic, so a stage with more epochs than this is split into
groups.
"""

# These were set on seven of the slpdb men and on the nights of several scorers, and
# `benchmarks.review` measures on other people.
_REACH_EPOCHS: Final = 1.0
_IN_TIME: Final = SearchSettings(eta=0.9, pi=0, w0=0.1)
_BY_LIKENESS: Final = SearchSettings(eta=0.5, pi=0, w0=0.05)
_USUAL_WEIGHTS: Final = np.array([-0.3, 1.15, 5.5, 2.5])
"""The weights of a constant, the doubt's logit, and the residuals spread in time and by
similarity.
"""
_SPREADS: Final = np.array([0.3, 0.4, 2.0, 1.0])
"""The prior's standard deviation for each of those weights."""


class Search:
    """`probabilities` are (epochs, stages). An epoch without them, or without a stage, is a gap."""

    def __init__(self, probabilities: Floats, stages: Sequence[Stage | None]) -> None:
        self._stages = tuple(stages)
        numbers = np.array([STAGES.index(stage) if stage else -1 for stage in stages])
        numbers[np.isnan(probabilities[:, 0])] = -1
        self._staged = numbers >= 0
        known = np.nan_to_num(probabilities)
        self._doubts: Floats = np.clip(1 - known[np.arange(len(known)), numbers], 0.005, 0.995)
        self._terms = np.zeros((len(stages), len(_USUAL_WEIGHTS)))
        self._terms[:, 0], self._terms[:, 1] = 1, logit(self._doubts)
        self._searches: dict[int, tuple[Ints, Las, Las]] = {}
        for epochs in _groups(numbers):
            in_time = Las(_time_points(epochs), _IN_TIME)
            alike = Las(_likeness_points(known[epochs], numbers[epochs[0]]), _BY_LIKENESS)
            self._searches |= dict.fromkeys(epochs.tolist(), (epochs, in_time, alike))
        self._checked = np.zeros(len(stages), bool)
        self._evidence: list[tuple[Floats, bool]] = []
        """For each answer, the regression's terms as they were before it, and whether we erred."""
        self._weights: Floats | None = None

    def learn(self, epoch: int, stage: Stage) -> None:
        """Take the answer for an epoch that has had none."""
        self._checked[epoch] = True
        if not self._staged[epoch]:
            return
        wrong = stage != self._stages[epoch]
        terms = self._terms[epoch].copy()
        self._evidence.append((terms, wrong))
        self._weights = None
        epochs, *searches = self._searches[epoch]
        # The search by similarity gets only the residual that nearness in time did not predict, so
        # a run of errors counts about once.
        expected = self._doubts[epoch], expit(terms[:-1] @ _USUAL_WEIGHTS[:-1])
        for column, search, chance in zip((2, 3), searches, expected, strict=True):
            search.label(int(np.searchsorted(epochs, epoch)), wrong - chance)
            self._terms[epochs, column] = search.f

    def chances(self) -> Floats:
        """Each epoch's probability of an error. It is 0 for gaps and for checked epochs."""
        if self._weights is None:
            self._weights = _fitted(self._evidence)
        return np.where(self._staged & ~self._checked, expit(self._terms @ self._weights), 0)

    def order(self) -> list[int]:
        """The unchecked epochs, the likeliest error first. Gaps, which show nothing, come last."""
        ranked = np.argsort(-self.chances(), kind="stable")
        unchecked: list[int] = ranked[~self._checked[ranked]].tolist()
        return unchecked


def _fitted(evidence: Sequence[tuple[Floats, bool]]) -> Floats:
    """The regression's most probable weights, under a normal prior."""
    if not evidence:
        return _USUAL_WEIGHTS
    terms, wrong = map(np.array, zip(*evidence, strict=True))

    def loss(deviations: Floats) -> tuple[float, Floats]:
        logits = terms @ (_USUAL_WEIGHTS + _SPREADS * deviations)
        value = np.logaddexp(0, logits).sum() - logits @ wrong + deviations @ deviations / 2
        return value, _SPREADS * ((expit(logits) - wrong) @ terms) + deviations

    best = minimize(loss, np.zeros(len(_SPREADS)), jac=True, method="L-BFGS-B")
    weights: Floats = _USUAL_WEIGHTS + _SPREADS * best.x
    return weights


def _groups(numbers: Ints) -> Iterator[Ints]:
    for number in range(len(STAGES)):
        if len(epochs := np.flatnonzero(numbers == number)):
            yield from np.array_split(epochs, -(-len(epochs) // _LARGEST_GROUP))


def _time_points(epochs: Ints) -> Floats:
    """Points whose dot products fall off with the time between their epochs."""
    centres = np.unique(epochs // 2) * 2 + 0.5
    return np.exp(-np.abs(epochs[:, None] - centres) / _REACH_EPOCHS)


def _likeness_points(probabilities: Floats, stage: int) -> Floats:
    """Epochs are alike if, were their stage wrong, the same other stages would be likely."""
    others = np.delete(probabilities, stage, axis=1) + 1e-6
    shares: Floats = others / others.sum(1, keepdims=True)
    return shares
