"""MOREL, multi-view one-vs-rest embedding learning (thesis 2.2.3), which finds redundant views.

For each view, the others are projected to match it, under a penalty on each source view's block
and an L1 penalty on all entries. The projections form the redundancy matrix M, with [X₁ … X_K] M
close to 0. The match is either the squared error of reconstruction, or canonical correlation.

Departures from the thesis:
- Losses are means over rows, so that a penalty means the same at any n. Views are centred, and a
  missing source view counts as its mean.
- The CCA form finds all components at once, with the orthogonality constraint relaxed to its convex
  hull (no singular value above 1), as Suo et al. relax it for one component. The unpenalised side
  has a closed form, so only the other needs linearised ADMM.
- The group norm may be L2 instead of L∞, and may be reweighted. Where sources are equally good, a
  convex penalty spreads over all of them; reweighting approaches a count of the blocks in use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hypnod.models.multiview.arrays import Floats, as_views

TOLERANCE = 1e-7
MAX_STEPS = 5000


@dataclass(frozen=True)
class MorelSettings:
    form: Literal["reconstruction", "cca"] = "reconstruction"
    group: float = 0.05
    """λ, the weight of the penalty on each source view's block."""
    l1: float = 0.001
    """γ, the weight of the penalty on every entry."""
    group_norm: Literal["max", "l2"] = "max"
    reweightings: int = 0
    """The number of refits. Each divides a block's penalty by the block's norm in the last fit."""
    components: int | None = None
    """The number of components in the CCA form. None means as many as the views allow."""


class _Prox(Protocol):
    def __call__(self, p: Floats, step: float) -> Floats: ...


class Morel:
    blocks: list[list[Floats]]
    """`blocks[j][i]` projects view j into view i. The diagonal is −I, or −Pᵢᵢ for CCA."""
    means: list[Floats]

    def __init__(self, settings: MorelSettings = MorelSettings()) -> None:
        self.settings = settings

    def fit(self, views: Sequence[ArrayLike], available: ArrayLike | None = None) -> Self:
        filled, mask = as_views(views, available)
        if len(filled) < 2 or not mask.any(0).all():
            raise ValueError("MOREL needs at least 2 views, each with at least one row")
        self.means = [view[mask[:, v]].mean(0) for v, view in enumerate(filled)]
        centred = self._centred(filled, mask)
        columns = [
            self._one_vs_rest(i, [view[mask[:, i]] for view in centred]) for i in range(len(views))
        ]
        self.blocks = [list(row) for row in zip(*columns, strict=True)]
        return self

    @property
    def matrix(self) -> Floats:
        return np.block(self.blocks)

    def parts(
        self, target: int, views: Sequence[ArrayLike], available: ArrayLike | None = None
    ) -> Floats:
        """(K, n, components): what each view adds to the target's residual, its own included."""
        centred = self._centred(views, available)
        return np.stack([x @ row[target] for x, row in zip(centred, self.blocks, strict=True)])

    def errors(self, views: Sequence[ArrayLike], available: ArrayLike | None = None) -> Floats:
        """For each view, the share of its variance that the others leave unexplained."""
        mask = as_views(views, available)[1]
        each = (self.parts(i, views, mask)[:, rows] for i, rows in enumerate(mask.T))
        return np.array([(p.sum(0) ** 2).sum() / (p[i] ** 2).sum() for i, p in enumerate(each)])

    def _centred(self, views: Sequence[ArrayLike], available: ArrayLike | None) -> list[Floats]:
        filled, mask = as_views(views, available)
        return [x - mask[:, [v]] * self.means[v] for v, x in enumerate(filled)]

    def _one_vs_rest(self, target: int, views: list[Floats]) -> list[Floats]:
        settings = self.settings
        own, sources = views[target], views[:target] + views[target + 1 :]
        edges = np.cumsum([0] + [source.shape[1] for source in sources])
        rest, n = np.hstack(sources), len(own)
        gram, cross = rest.T @ rest / n, rest.T @ own / n
        weights = np.ones(len(sources))
        for _ in range(1 + settings.reweightings):
            prox = partial(_shrink, edges=edges, weights=weights, settings=settings)
            if settings.form == "cca":
                p_own, p = _correlate(own.T @ own / n, gram, cross, prox, settings.components)
            else:
                p_own, p = np.eye(own.shape[1]), _reconstruct(gram, cross, prox)
            order = np.inf if settings.group_norm == "max" else 2
            blocks = np.split(p, edges[1:-1])
            sizes = np.array([np.linalg.norm(block.ravel(), order) for block in blocks])
            if not sizes.any():
                break
            weights = sizes.max() / (sizes + 1e-3 * sizes.max())
        blocks.insert(target, -p_own)
        return blocks


def _shrink(
    p: Floats, step: float, edges: NDArray[np.int64], weights: Floats, settings: MorelSettings
) -> Floats:
    """The proximal map of both penalties, which is that of L1 followed by that of the groups."""
    p = np.sign(p) * np.maximum(np.abs(p) - step * settings.l1, 0)
    if not settings.group:
        return p
    radii = step * settings.group * weights
    if settings.group_norm == "l2":
        norms = np.sqrt(np.add.reduceat((p * p).sum(1), edges[:-1]))
        p *= (1 - radii / np.maximum(norms, radii)).repeat(np.diff(edges))[:, None]
        return p
    for block, radius in zip(np.split(p, edges[1:-1]), radii, strict=True):
        # Clip at the level that reduces the sum of the absolute entries by `radius`.
        ranked = np.sort(np.abs(block), axis=None)[::-1]
        level = ((ranked.cumsum() - radius) / np.arange(1, ranked.size + 1)).max(initial=0)
        np.clip(block, -level, level, out=block)
    return p


def _reconstruct(gram: Floats, cross: Floats, prox: _Prox) -> Floats:
    """Minimise ½‖X − RP‖²/n plus the penalties, by accelerated proximal gradient with restarts."""
    step = 1 / max(float(np.linalg.norm(gram, 2)), TOLERANCE)
    p = ahead = np.zeros_like(cross)
    run = 0
    for _ in range(MAX_STEPS):
        new = prox(ahead - step * (gram @ ahead - cross), step)
        if np.abs(new - ahead).max() < TOLERANCE:
            break
        run = 0 if np.vdot(ahead - new, new - p) > 0 else run + 1
        p, ahead = new, new + run / (run + 3) * (new - p)
    return new


def _power(gram: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-10 * values[-1]
    power: Floats = vectors[:, kept] * values[kept] ** exponent @ vectors[:, kept].T
    return power


def _correlate(
    own: Floats, gram: Floats, cross: Floats, prox: _Prox, components: int | None
) -> tuple[Floats, Floats]:
    """Maximise tr(Pᵀ cross P_own) less the penalties on P, starting from plain CCA."""
    # The Gram matrix's square root replaces the data, so that a step's cost does not depend on n.
    root, inverse_root, whiten = _power(gram, 0.5), _power(gram, -0.5), _power(own, -0.5)
    cross = cross @ whiten
    left, _, right = np.linalg.svd(inverse_root @ cross, full_matrices=False)
    z, rotation = left[:, :components], right[:components].T
    p, dual = inverse_root @ z, np.zeros_like(z)
    step = 1 / max(float(np.linalg.norm(gram, 2)), TOLERANCE)
    for _ in range(MAX_STEPS):
        before = p
        p = prox(p - step * (root @ (root @ p - z + dual) - cross @ rotation), step)
        left, values, right = np.linalg.svd(root @ p + dual, full_matrices=False)
        z = left * np.minimum(values, 1) @ right
        gap = root @ p - z
        dual = dual + gap
        # The previous rotation breaks the tie for components that the penalty has set to zero.
        left, _, right = np.linalg.svd(cross.T @ p + TOLERANCE * rotation, full_matrices=False)
        rotation = left @ right
        if max(np.abs(p - before).max(), np.abs(gap).max()) < TOLERANCE:
            break
    return whiten @ rotation, p
