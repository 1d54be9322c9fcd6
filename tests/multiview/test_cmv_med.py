import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from hypnod.models.multiview.cmv_med import CmvMed, CmvMedSettings, consensus, disagreement


def clusters(n, labelled, dims, classes=5, distance=1.0):
    rng = np.random.default_rng(0)
    truth = np.arange(n) % classes
    views = [
        distance * rng.normal(size=(classes, d))[truth] + rng.normal(size=(n, d)) for d in dims
    ]
    available = rng.random((n, len(dims))) < 0.8
    for view, rows in zip(views, available.T, strict=True):
        view[~rows] = np.nan
    return views, available, np.where(np.arange(n) < labelled, truth, -1), truth


def test_the_consensus_is_the_normalised_geometric_mean_of_the_available_views():
    logits = np.log([[[0.8, 0.2]] * 2, [[0.5, 0.5]] * 2, [[np.nan, np.nan]] * 2])
    available = np.array([[True, True, False], [True, False, False]])
    np.testing.assert_allclose(np.exp(consensus(logits, available)), [[2 / 3, 1 / 3], [0.8, 0.2]])
    expected = [-np.log(0.4**0.5 + 0.1**0.5), 0]
    np.testing.assert_allclose(disagreement(logits, available), expected, atol=1e-12)


@pytest.mark.parametrize("strength", [0, 20])
def test_em_minimises_the_primal_objective(strength):
    views, available, labels, _ = clusters(60, 20, [2, 2], classes=3)
    offsets = np.random.default_rng(1).normal(size=(60, 3)) / 2
    settings = CmvMedSettings(variance=0.3, c=3, consensus=strength)
    model = CmvMed(3, settings).fit(views, available, labels, offsets)
    xs = np.stack([np.c_[np.nan_to_num(view), np.ones(60)] for view in views])
    shared = (labels < 0) & available.all(1)

    def primal(flat):
        log_p = log_softmax(xs @ flat.reshape(2, 3, 3) + offsets, -1)
        shortfall = 1 - (log_p[:, np.arange(60), labels][..., None] - log_p)
        counted = (available.T & (labels >= 0))[..., None] & (labels[:, None] != np.arange(3))
        slack = np.maximum(settings.c * shortfall[counted], 1)
        divergence = -2 * np.log(np.exp(log_p[:, shared].mean(0)).sum(1)).mean()
        return flat @ flat / 0.6 + (slack - 1 - np.log(slack)).sum() + strength * divergence

    np.testing.assert_allclose(np.ravel(model.weights), minimize(primal, np.zeros(18)).x, atol=0.01)


def test_unlabelled_rows_make_the_views_agree_and_each_more_accurate():
    views, available, labels, truth = clusters(600, 15, [20, 20, 20], distance=0.5)

    def measure(strength):
        model = CmvMed(5, CmvMedSettings(consensus=strength)).fit(views, available, labels)
        logits = model.view_logits(views)
        right = (logits.argmax(-1) == truth)[available.T].mean()
        return right, disagreement(logits, available).mean()

    (alone, apart), (together, near) = measure(0), measure(1000)
    assert together > alone + 0.03
    assert near < apart / 2


def test_with_nothing_to_learn_from_the_offsets_stand():
    views, available, labels, _ = clusters(20, 0, [2, 3])
    offsets = np.random.default_rng(1).normal(size=(20, 5))
    model = CmvMed(5).fit(views, available, labels, offsets)
    np.testing.assert_allclose(model.predict(views, available, offsets), softmax(offsets, 1))


def test_bad_input_is_refused():
    views, available, labels, _ = clusters(20, 10, [2, 3])
    with pytest.raises(ValueError, match="labels from -1 to 2"):
        CmvMed(3).fit(views, available, labels)
    with pytest.raises(ValueError, match="equally many rows"):
        CmvMed(5).fit([views[0], views[1][1:]], available, labels)
    with pytest.raises(ValueError, match="mask must have shape"):
        CmvMed(5).fit(views, available.T, labels)
