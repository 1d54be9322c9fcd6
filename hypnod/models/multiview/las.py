"""LAS, linearised active search (thesis 5.4.2): find the positives with few queries.

Its results equal those of Active Search on Graphs, where an edge's weight is the dot product of its
two points, and each step costs O(nr + r²). Names follow the thesis, except that points are rows and
`K` here is the thesis's K⁻¹.

Departures from the thesis:
- The thesis omits the impact factor's formula. With S(v) = v + ρ∘(XKXᵀv), so that f = S(q), it is
  fᵢ sᵢ (hᵢ − mᵢ) / (1 + δᵢmᵢ), with the terms named in `impact`.
- The search may start with no label, and a label may be anything from 0 to 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hypnod.models.multiview.arrays import Floats


@dataclass(frozen=True)
class SearchSettings:
    eta: float = 0.5
    """How strongly a labelled point's estimate is pulled towards its label."""
    pi: float = 0.05
    """The expected share of positives."""
    alpha: float = 1e-6
    """The weight of the impact factor."""
    w0: float | None = None
    """How strongly an unlabelled point's estimate is pulled towards π. None means 1/n."""


class Las:
    """A search over a fixed pool of (n, r) points whose dot products are not negative."""

    def __init__(self, points: ArrayLike, settings: SearchSettings = SearchSettings()) -> None:
        x = self._x = np.asarray(points, dtype=np.float64)
        self.settings = settings
        self._degree = x @ x.sum(0)
        if not (self._degree > 0).all():
            raise ValueError("every point needs a positive sum of similarities: do not centre them")
        self._lambda = (1 - settings.eta) / settings.eta
        self._w0 = 1 / len(x) if settings.w0 is None else settings.w0
        self.unlabelled = np.ones(len(x), dtype=bool)
        b = 1 / (1 + self._w0)
        self._rho = b / self._degree
        self._q = np.full(len(x), (1 - b) * settings.pi)
        self._k = np.linalg.inv(np.eye(x.shape[1]) - (x.T * self._rho) @ x)
        self._j = np.einsum("ij,ij->i", x @ self._k, x)
        self.f = self._spread(self._q)

    def _spread(self, v: Floats) -> Floats:
        spread: Floats = v + self._rho * (self._x @ (self._k @ (v @ self._x)))
        return spread

    def impact(self) -> Floats:
        """Each point's impact factor, which is 0 for a labelled point.

        For point i it is fᵢ times the total rise in the other unlabelled points' f if i were
        labelled positive.
        """
        rho, f = self._rho, self.f
        m = rho * (1 + rho * self._j)
        h = self._spread(rho * self.unlabelled)
        delta = (1 / self._lambda - self._w0) * self._degree
        s = (1 / self._lambda - self.settings.pi * self._w0) * self._degree - delta * f
        return np.where(self.unlabelled, f * s * (h - m) / (1 + delta * m), 0.0)

    def scores(self) -> Floats:
        """Each point's f plus α times its impact, or −∞ for a labelled point.

        The impact is first scaled to have the same mean as f.
        """
        scores = self.f
        # The last unlabelled point has no others to affect: its impact is rounding error.
        if self.settings.alpha and self.unlabelled.sum() > 1:
            impact = self.impact()
            if impact.any():
                scores = scores + self.settings.alpha * impact * self.f.mean() / impact.mean()
        return np.where(self.unlabelled, scores, -np.inf)

    def query(self) -> int:
        """The index of the point to query next."""
        if not self.unlabelled.any():
            raise ValueError("every point is labelled")
        return int(self.scores().argmax())

    def label(self, i: int, y: float) -> None:
        if not self.unlabelled[i]:
            raise ValueError(f"point {i} is already labelled")
        b = self._lambda / (1 + self._lambda)
        gamma = self._rho[i] - b / self._degree[i]
        v = self._k @ self._x[i]
        c = gamma / (1 + gamma * self._x[i] @ v)
        self._k -= c * np.outer(v, v)
        self._j -= c * (self._x @ v) ** 2
        self._rho[i] = b / self._degree[i]
        self._q[i] = (1 - b) * y
        self.unlabelled[i] = False
        self.f = self._spread(self._q)
