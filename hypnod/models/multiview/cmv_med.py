"""CMV-MED, consensus-based multi-view maximum entropy discrimination (Xie, Nasrabadi and Hero).

Each view has a log-linear classifier with a Gaussian prior. Labelled rows must be classified with a
margin; on unlabelled rows the views are drawn towards their consensus. Variational EM alternates
between the consensus and each view's maximum-margin problem, which is solved for the weights.
With one view, or `consensus=0`, it is plain MED.

Departures from the poster:
- Any number of classes: a labelled row has a margin against each other class.
- A view takes part only in the rows that have it. The consensus is over a row's views.
- The M-step replaces the consensus term by Böhning's quadratic upper bound, which keeps the
  posterior Gaussian and makes every round lower the objective. The term is a mean over rows.
- The margins' multipliers are maximised out in closed form, which leaves a smooth loss of the
  weights. The dual has an unknown for each row and class, and is slow on whole nights.
- Optional `offsets`, logits from an existing classifier, are added to every view's. The prior is
  then centred on that classifier, and the fit adapts it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from hypnod.models.multiview.arrays import Floats, Mask, as_views


@dataclass(frozen=True)
class CmvMedSettings:
    variance: float = 0.1
    """The variance of the Gaussian prior on each weight."""
    c: float = 2.0
    """The rate of the margin prior, c·exp(−c(1 − ξ)). It must be above 1.

    A larger c penalises a violated margin more.
    """
    consensus: float = 100.0
    """λ, the weight of a view's mean divergence from the consensus."""
    rounds: int = 100


class CmvMed:
    weights: list[Floats]
    """Each view's posterior mean, (d_v + 1, classes), with the bias in the last row."""

    def __init__(self, classes: int, settings: CmvMedSettings = CmvMedSettings()) -> None:
        if settings.c <= 1:
            raise ValueError(f"c must be above 1, not {settings.c}")
        self.classes = classes
        self.settings = settings

    def fit(
        self,
        views: Sequence[ArrayLike],
        available: ArrayLike | None,
        labels: ArrayLike,
        offsets: ArrayLike = 0.0,
    ) -> Self:
        """`labels` holds each row's class, or −1 where it has none."""
        filled, mask = as_views(views, available)
        y = np.asarray(labels, dtype=np.int64)
        if y.shape != (len(mask),) or not ((y >= -1) & (y < self.classes)).all():
            raise ValueError(f"expected {len(mask)} labels from -1 to {self.classes - 1}")
        base = np.broadcast_to(np.asarray(offsets, dtype=np.float64), (len(y), self.classes))
        xs = [_with_bias(view) for view in filled]
        margins = [
            _Margins(x[rows], y[rows], base[rows], self.settings.c)
            for x, rows in zip(xs, mask.T & (y >= 0), strict=True)
        ]
        priors = [np.eye(x.shape[1]) / self.settings.variance for x in xs]
        self.weights = [
            margin.solve(prior, np.zeros((len(prior), self.classes)))
            for margin, prior in zip(margins, priors, strict=True)
        ]
        # The consensus term is zero in a row with only one view, so such rows are left out.
        shared = (y < 0) & (mask.sum(1) > 1)
        if not shared.any() or not self.settings.consensus:
            return self
        strength = self.settings.consensus / shared.sum()
        base, mask = base[shared], mask[shared]
        xs = [x[shared] * mask[:, [v]] for v, x in enumerate(xs)]
        curvatures = [strength / 2 * x.T @ x for x in xs]
        for _ in range(self.settings.rounds):
            before = list(self.weights)
            logits = np.stack([x @ w + base for x, w in zip(xs, before, strict=True)])
            pulls = np.exp(consensus(logits, mask)) - softmax(logits, -1)
            for v, x in enumerate(xs):
                drift = curvatures[v] @ before[v] + strength * x.T @ pulls[v]
                self.weights[v] = margins[v].solve(priors[v] + curvatures[v], drift)
            if np.abs(np.vstack(self.weights) - np.vstack(before)).max() < 1e-3:
                break
        return self

    def view_logits(self, views: Sequence[ArrayLike], offsets: ArrayLike = 0.0) -> Floats:
        """Each view's own logits, of shape (K, n, classes)."""
        each = zip(views, self.weights, strict=True)
        logits: Floats = np.stack([_with_bias(view) @ w for view, w in each]) + np.asarray(offsets)
        return logits

    def predict(
        self,
        views: Sequence[ArrayLike],
        available: ArrayLike | None = None,
        offsets: ArrayLike = 0.0,
    ) -> Floats:
        """The (n, classes) consensus probabilities. A row with no view uses only the offsets."""
        filled, mask = as_views(views, available)
        agreed = consensus(self.view_logits(filled), mask)
        probabilities: Floats = softmax(agreed + np.asarray(offsets), -1)
        return probabilities


def consensus(logits: Floats, available: Mask) -> Floats:
    """The E-step: log q, the normalised log-average of the available views' (K, n, C) logits."""
    total = np.where(available.T[..., None], logits, 0).sum(0)
    log_q: Floats = log_softmax(total / np.maximum(available.sum(1, keepdims=True), 1), -1)
    return log_q


def disagreement(logits: Floats, available: Mask) -> Floats:
    """Each row's mean KL divergence from the consensus to its views."""
    log_q = consensus(logits, available)
    each = (np.exp(log_q) * (log_q - log_softmax(logits, -1))).sum(-1)
    mean: Floats = np.where(available.T, each, 0).sum(0) / np.maximum(available.sum(1), 1)
    return mean


def _with_bias(view: ArrayLike) -> Floats:
    return np.pad(np.asarray(view, dtype=np.float64), ((0, 0), (0, 1)), constant_values=1)


class _Margins:
    """One view's labelled rows, each with a margin against every wrong class."""

    def __init__(self, x: Floats, y: NDArray[np.int64], offsets: Floats, c: float) -> None:
        # The data are transposed so that NumPy's inner loops run over the rows, which is faster.
        self._x, self._offsets, self._c = x.T.copy(), offsets.T.copy(), c
        self._right = y * len(y) + np.arange(len(y))
        self._weights = np.zeros((x.shape[1], offsets.shape[1]))

    def solve(self, precision: Floats, drift: Floats) -> Floats:
        """The posterior mean of the weights under the margin constraints.

        The posterior is the density that meets the constraints and is nearest, in KL divergence, to
        N(precision⁻¹ drift, precision⁻¹).
        """
        mean: Floats = np.linalg.solve(precision, drift).astype(np.float64)
        if not len(self._right):
            return mean
        # In these coordinates the curvature is about the same in every direction.
        root = np.linalg.cholesky(precision + self._x @ self._x.T / 4).T
        axes = np.linalg.inv(root)

        def objective(point: Floats) -> tuple[float, Floats]:
            weights = axes @ point.reshape(mean.shape)
            loss, gradient = self._loss(weights)
            pull = precision @ (weights - mean)
            value = loss + float(np.vdot(weights - mean, pull)) / 2
            return value, (axes.T @ (gradient + pull)).ravel()

        start, options = (root @ self._weights).ravel(), {"ftol": 1e-12, "gtol": 1e-5}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        self._weights = axes @ found.x.reshape(mean.shape)
        return self._weights

    def _loss(self, weights: Floats) -> tuple[float, Floats]:
        """The margins' loss, and its gradient.

        A margin that falls short of 1 by s costs the maximum over α ≥ 0 of αs + log(1 − α/c).
        """
        logits = weights.T @ self._x + self._offsets
        scaled = np.maximum(self._c * (1 + logits - logits.take(self._right)), 1)
        scaled.put(self._right, 1)
        alpha = self._c - self._c / scaled
        alpha.put(self._right, -alpha.sum(0))
        return float((scaled - 1 - np.log(scaled)).sum()), self._x @ alpha.T
