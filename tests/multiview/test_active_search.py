import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.papers.search_baselines import Agr, Asg, Wnas, anchor_weights
from hypnod.models.multiview.las import Las, SearchSettings
from hypnod.models.multiview.oracle import select_views
from hypnod.models.multiview.rff import fourier_features


def harmonic(adjacency, labels, settings):
    """Equation 5.4 of the thesis, solved afresh."""
    n = len(adjacency)
    smoothing = (1 - settings.eta) / settings.eta
    b, y = np.full(n, 1 / (1 + (settings.w0 or 1 / n))), np.full(n, settings.pi)
    b[list(labels)], y[list(labels)] = smoothing / (1 + smoothing), list(labels.values())
    walk = adjacency / adjacency.sum(1, keepdims=True)
    return np.linalg.solve(np.eye(n) - b[:, None] * walk, (1 - b) * y)


@pytest.mark.parametrize(
    "settings",
    [SearchSettings(), SearchSettings(alpha=0), SearchSettings(eta=0.3, pi=0.2, alpha=0.5, w0=0.1)],
)
def test_las_equals_dense_active_search_at_every_step(settings):
    rng = np.random.default_rng(0)
    points, truth = rng.random((30, 6)) ** 3, rng.random(30) < 0.3
    adjacency = points @ points.T
    las, asg, labels, asked = Las(points, settings), Asg(adjacency, settings), {}, 0
    while len(labels) < 28:
        labels[asked] = float(truth[asked])
        las.label(asked, labels[asked])
        asg.label(asked, labels[asked])
        f, impact = harmonic(adjacency, labels, settings), np.zeros(30)
        unlabelled = [i for i in range(30) if i not in labels]
        for i in unlabelled:
            rise = harmonic(adjacency, labels | {i: 1.0}, settings) - f
            impact[i] = f[i] * (rise[unlabelled].sum() - rise[i])
        scores = f + settings.alpha * impact * f.mean() / impact.mean()
        asked = max(unlabelled, key=scores.__getitem__)
        for search in las, asg:
            np.testing.assert_allclose(search.f, f, atol=1e-12)
            np.testing.assert_allclose(search.impact(), impact, atol=1e-12)
            assert search.query() == asked


def test_las_refuses_what_it_cannot_search():
    with pytest.raises(ValueError, match="positive sum"):
        Las([[1.0], [-1.0]])
    search = Las([[1.0]])
    search.label(search.query(), 1)
    with pytest.raises(ValueError, match="already labelled"):
        search.label(0, 1)
    with pytest.raises(ValueError, match="every point"):
        search.query()


def test_fourier_features_approach_the_rbf_kernel():
    points = np.random.default_rng(1).normal(size=(20, 4))
    features = fourier_features(points, bandwidth=2, frequencies=4000)
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / 8)
    np.testing.assert_allclose(features @ features.T, kernel, atol=0.04)


@pytest.mark.parametrize("make", [Las, Wnas, lambda points: Agr(anchor_weights(points, 30))])
def test_a_search_finds_a_rare_cluster(make):
    points = np.random.default_rng(0).normal(size=(300, 2))
    points[:15] = points[:15] / 3 + 4
    search = make(fourier_features(points, bandwidth=2))
    search.label(0, 1)
    for _ in range(18):
        asked = search.query()
        search.label(asked, asked < 15)
    assert not search.unlabelled[:15].any()


def test_anchor_weights_are_the_nearest_convex_mix():
    points = np.repeat([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.6, 0.3]], [500, 500, 500, 1], axis=0)
    weights = anchor_weights(points + np.random.default_rng(0).normal(0, 1e-4, points.shape), 3)
    np.testing.assert_allclose(np.sort(weights.toarray()[-1]), [0.1, 0.3, 0.6], atol=0.01)


@pytest.mark.parametrize(("budget", "expected"), [(1, {3}), (2, {1, 3}), (4, {1, 3})])
def test_the_oracle_keeps_the_best_views_that_add_something(budget, expected):
    kinds, worth = [0, 0, 1, 1, 2], [0.1, 0.2, 0.4, 0.5, 0.005]

    def score(views):
        best = (max((worth[v] for v in views if kinds[v] == k), default=0) for k in range(3))
        return sum(best)

    answers = list(select_views(Las(np.eye(3)[kinds] + 0.1), score, budget, first=0, min_gain=0.01))
    assert sorted(answer.asked for answer in answers) == list(range(5))
    assert answers[-1].chosen == expected
    assert answers[-1].score == score(expected)
