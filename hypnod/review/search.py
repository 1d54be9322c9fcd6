"""Which epochs are probably wrong, given the answers so far.

An epoch's doubt is the model's own chance that its stage is wrong. An answer's surprise is 1 for an
error or 0 for none, less that doubt. Two kinds of LAS spread the surprises among the epochs that
have the same stage: one by nearness in time, and one by likeness of the stages' probabilities.

A logistic regression turns the doubt and the two spread surprises into the chance of an error.
Its weights start from those of other people's nights, and are refitted after each answer to what
was known of each checked epoch just before its own answer. Fitted so, they are not biased by our
having chosen the epochs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from hypnod.models.multiview.las import Las, SearchSettings
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, Stage

Ints = NDArray[np.int64]

_LARGEST_GROUP: Final = 800
"""LAS in time costs the square of a group's size, so a longer recording has several of a stage."""
_NEWTON_STEPS: Final = 5
_IN_TIME: Final = SearchSettings(eta=0.9, pi=0, w0=0.1)
_BY_LIKENESS: Final = SearchSettings(eta=0.5, pi=0, w0=0.05)


@dataclass(frozen=True)
class Tuning:
    weights: tuple[float, ...] = (0.0, 1.0, 6.0, 3.0)
    """Of a constant, the doubt's logit, and the surprises spread in time and by likeness."""
    spreads: tuple[float, ...] = (0.8, 0.3, 2.0, 1.0)
    """How far one night's weights may lie from those, as standard deviations."""
    reach_epochs: float = 1.0
    in_time: SearchSettings = _IN_TIME
    by_likeness: SearchSettings = _BY_LIKENESS


class Search:
    """`probabilities` are (epochs, stages). An epoch without them, or without a stage, is a gap."""

    def __init__(
        self, probabilities: Floats, stages: Sequence[Stage | None], tuning: Tuning = Tuning()
    ) -> None:
        self._tuning = tuning
        self._stages = tuple(stages)
        numbers = np.array([STAGES.index(stage) if stage else -1 for stage in stages])
        numbers[np.isnan(probabilities[:, 0])] = -1
        self._staged = numbers >= 0
        known = np.nan_to_num(probabilities)
        self.doubts: Floats = np.clip(1 - known[np.arange(len(known)), numbers], 0.005, 0.995)
        self._terms = np.zeros((len(stages), len(tuning.weights)))
        self._terms[:, 0], self._terms[:, 1] = 1, logit(self.doubts)
        self._searches: dict[int, tuple[Ints, Las, Las]] = {}
        for epochs in _groups(numbers):
            in_time = Las(_time_points(epochs, tuning.reach_epochs), tuning.in_time)
            alike = Las(_likeness_points(known[epochs], numbers[epochs[0]]), tuning.by_likeness)
            self._searches |= dict.fromkeys(epochs.tolist(), (epochs, in_time, alike))
        self._checked = np.zeros(len(stages), bool)
        self.evidence: list[tuple[Floats, bool]] = []
        """For each answer, the regression's terms as they were before it, and whether we erred."""

    def learn(self, epoch: int, stage: Stage) -> None:
        """Take the answer for an epoch that has had none."""
        self._checked[epoch] = True
        if not self._staged[epoch]:
            return
        wrong = stage != self._stages[epoch]
        self.evidence.append((self._terms[epoch].copy(), wrong))
        epochs, *searches = self._searches[epoch]
        for column, search in enumerate(searches, 2):
            search.label(int(np.searchsorted(epochs, epoch)), wrong - self.doubts[epoch])
            self._terms[epochs, column] = search.f

    def chances(self) -> Floats:
        """Of an error, for each epoch. It is 0 for gaps and for those that are checked."""
        return np.where(self._staged & ~self._checked, expit(self._terms @ self._weights()), 0)

    def order(self) -> list[int]:
        """The unchecked epochs, the likeliest error first. Gaps, which show nothing, come last."""
        ranked = np.argsort(-self.chances(), kind="stable")
        return [int(epoch) for epoch in ranked[~self._checked[ranked]]]

    def _weights(self) -> Floats:
        """The most probable ones under a normal prior."""
        usual = np.array(self._tuning.weights)
        if not self.evidence:
            return usual
        terms, wrong = map(np.array, zip(*self.evidence, strict=True))
        precision, weights = np.array(self._tuning.spreads) ** -2.0, usual
        for _ in range(_NEWTON_STEPS):
            said = expit(terms @ weights)
            slope = terms.T @ (wrong - said) - precision * (weights - usual)
            curvature = (terms.T * (said * (1 - said))) @ terms + np.diag(precision)
            weights = weights + np.linalg.solve(curvature, slope)
        return weights


def _groups(numbers: Ints) -> Iterator[Ints]:
    for number in range(len(STAGES)):
        if len(epochs := np.flatnonzero(numbers == number)):
            yield from np.array_split(epochs, -(-len(epochs) // _LARGEST_GROUP))


def _time_points(epochs: Ints, reach_epochs: float) -> Floats:
    """Points whose dot products fall off with the time between their epochs."""
    centres = np.unique(epochs // 2) * 2 + 0.5
    return np.exp(-np.abs(epochs[:, None] - centres) / reach_epochs)


def _likeness_points(probabilities: Floats, stage: int) -> Floats:
    """Epochs are alike if, were their stage wrong, the same other stages would be likely."""
    others = np.delete(probabilities, stage, axis=1) + 1e-6
    shares: Floats = others / others.sum(1, keepdims=True)
    return shares
