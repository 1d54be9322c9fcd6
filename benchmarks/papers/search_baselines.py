"""The rivals of LAS in thesis 5.4, with its `query` and `label`."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from hypnod.models.multiview.arrays import Floats
from hypnod.models.multiview.las import SearchSettings


class Search:
    def __init__(self, n: int) -> None:
        self.unlabelled = np.ones(n, dtype=bool)
        self.f = np.zeros(n)

    def scores(self) -> Floats:
        return self.f

    def query(self) -> int:
        return int(np.where(self.unlabelled, self.scores(), -np.inf).argmax())

    def label(self, i: int, y: float) -> None:
        self.unlabelled[i] = False


class RandomSearch(Search):
    def __init__(self, n: int, seed: int) -> None:
        super().__init__(n)
        self.f = np.random.default_rng(seed).random(n)


class Asg(Search):
    """Active Search on Graphs (Wang et al. 2013): O(n³) to start and O(n²) a step.

    It keeps the inverse of C = (I − BD⁻¹A), with f = C⁻¹(I − B)y (thesis 5.4).
    """

    def __init__(self, adjacency: Floats, settings: SearchSettings) -> None:
        n = len(adjacency)
        super().__init__(n)
        self.alpha = settings.alpha
        self.walk = adjacency / adjacency.sum(1, keepdims=True)
        self.b_labelled = 1 - settings.eta
        self.b = np.full(n, 1 / (1 + (1 / n if settings.w0 is None else settings.w0)))
        self.q = (1 - self.b) * settings.pi
        self.inverse = np.linalg.inv(np.eye(n) - self.b[:, None] * self.walk)
        self.f = self.inverse @ self.q

    def impact(self) -> Floats:
        # A label at i changes one row of C, so f moves along column i of the inverse.
        drop = self.b - self.b_labelled
        returns = np.einsum("ij,ji->i", self.walk, self.inverse)
        move = (1 - self.b_labelled - self.q - drop * (self.walk @ self.f)) / (1 + drop * returns)
        reach = self.unlabelled @ self.inverse - self.inverse.diagonal()
        return np.where(self.unlabelled, self.f * move * reach, 0.0)

    def scores(self) -> Floats:
        if not self.alpha:
            return self.f
        impact = self.impact()
        return self.f + self.alpha * impact * self.f.mean() / impact.mean()

    def label(self, i: int, y: float) -> None:
        super().label(i, y)
        row = (self.b[i] - self.b_labelled) * self.walk[i] @ self.inverse
        self.inverse -= np.outer(self.inverse[:, i], row / (1 + row[i]))
        self.b[i], self.q[i] = self.b_labelled, (1 - self.b_labelled) * y
        self.f = self.inverse @ self.q


class Wnas(Search):
    """Weighted-neighbour active search: the similarity-weighted mean of the labels."""

    def __init__(self, points: Floats) -> None:
        super().__init__(len(points))
        self.points = points
        self.votes, self.weight = np.zeros(len(points)), np.zeros(len(points))

    def label(self, i: int, y: float) -> None:
        super().label(i, y)
        similarity = self.points @ self.points[i]
        self.votes += y * similarity
        self.weight += np.abs(similarity)
        # Until there is a negative, f is 1 everywhere. The small term then prefers near points.
        self.f = self.votes / (self.weight + 1e-9)


def anchor_weights(points: Floats, anchors: int, nearest: int = 3) -> sparse.csr_array:
    """Local anchor embedding: each point as a convex mix of its nearest k-means centres."""
    centres = KMeans(anchors, n_init=1, max_iter=10, random_state=0).fit(points).cluster_centers_
    near = cdist(points, centres).argsort(1)[:, :nearest]
    offsets = centres[near] - points[:, None]
    gram = offsets @ offsets.transpose(0, 2, 1)
    step = 1 / np.trace(gram, axis1=1, axis2=2)[:, None]
    z = np.full(near.shape, 1 / nearest)
    for _ in range(100):
        z = z - step * np.einsum("nij,nj->ni", gram, z)
        sums = -np.sort(-z, 1).cumsum(1) - 1
        z = np.maximum(z - (sums / np.arange(1, nearest + 1)).max(1, keepdims=True), 0)
    starts = np.arange(0, z.size + 1, nearest)
    return sparse.csr_array((z.ravel(), near.ravel(), starts), shape=(len(points), anchors))


class Agr(Search):
    """Anchor graph regularisation (Liu et al. 2010), refitted after each label."""

    def __init__(self, weights: sparse.csr_array, gamma: float = 0.01) -> None:
        super().__init__(weights.shape[0])
        self.weights = weights
        gram = (weights.T @ weights).toarray()
        laplacian = gram - gram / np.maximum(weights.sum(0), 1e-12) @ gram
        self.system = gamma * laplacian + 1e-6 * np.eye(len(gram))
        self.targets = np.zeros(len(gram))

    def label(self, i: int, y: float) -> None:
        super().label(i, y)
        z = self.weights[[i]].toarray()[0]
        self.system += np.outer(z, z)
        self.targets += y * z
        self.f = self.weights @ np.linalg.solve(self.system, self.targets)
