import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.linear_model import Lasso

from hypnod.models.multiview.morel import Morel, MorelSettings


def pair_and_stranger(n=400):
    """Views 0 and 1 share a source; view 2 shares nothing."""
    rng = np.random.default_rng(0)
    source = rng.normal(size=(n, 2))
    twin = np.c_[source @ [[1, 0.5], [-0.5, 1]], rng.normal(size=n)]
    return [source + 5, twin + 0.1 * rng.normal(size=(n, 3)), rng.normal(size=(n, 2))]


def test_without_the_group_penalty_reconstruction_is_the_lasso():
    views = pair_and_stranger()
    morel = Morel(MorelSettings(group=0, l1=0.05)).fit(views)
    lasso = Lasso(0.05, tol=1e-10).fit(np.hstack(views[1:]), views[0])
    np.testing.assert_allclose(
        morel.matrix[:, :2], np.vstack([-np.eye(2), lasso.coef_.T]), atol=1e-5
    )


@pytest.mark.parametrize(("norm", "order", "dual"), [("max", np.inf, 1), ("l2", 2, 2)])
def test_reconstruction_meets_the_conditions_of_optimality(norm, order, dual):
    views = pair_and_stranger()
    morel = Morel(MorelSettings(group=0.1, l1=0, group_norm=norm)).fit(views)
    residual = morel.parts(0, views).sum(0)
    for source in 1, 2:
        pull = -(views[source].T @ residual / len(residual)).ravel()
        block = morel.blocks[source][0].ravel()
        assert np.linalg.norm(pull, dual) < 0.1 + 1e-5
        assert pull @ block == pytest.approx(0.1 * np.linalg.norm(block, order), abs=1e-5)


def test_without_penalties_the_cca_form_finds_the_canonical_correlations():
    views = [view - view.mean(0) for view in pair_and_stranger()]
    parts = Morel(MorelSettings("cca", group=0, l1=0)).fit(views).parts(1, views)
    own, rest = -parts[1], parts[0] + parts[2]
    for side in own, rest:
        np.testing.assert_allclose(side.T @ side / 400, np.eye(3), atol=1e-4)
    angles = subspace_angles(views[1], np.hstack([views[0], views[2]]))
    np.testing.assert_allclose((own * rest).mean(0), np.cos(angles)[::-1], atol=1e-4)


@pytest.mark.parametrize("form", ["reconstruction", "cca"])
@pytest.mark.parametrize("norm", ["max", "l2"])
def test_only_the_group_penalty_zeroes_an_unrelated_view(form, norm):
    views = pair_and_stranger()
    assert Morel(MorelSettings(form, group=0)).fit(views).blocks[2][0].any()
    morel = Morel(MorelSettings(form, group=0.1, group_norm=norm)).fit(views)
    assert not morel.blocks[2][0].any()
    assert morel.errors(views)[0] < 0.03 < 0.9 < morel.errors(views)[2]


def test_reweighting_picks_one_of_two_equal_sources():
    rng = np.random.default_rng(0)
    views = list(rng.normal(size=(500, 2)) + 0.1 * rng.normal(size=(3, 500, 2)))

    def sources(reweightings):
        morel = Morel(MorelSettings(group_norm="l2", reweightings=reweightings)).fit(views)
        return sum(morel.blocks[source][0].any() for source in (1, 2))

    assert (sources(0), sources(5)) == (2, 1)


def test_missing_rows_are_not_read():
    views = pair_and_stranger()
    available = np.ones((400, 3), bool)
    available[:100, 0] = False
    views[0][:100] = np.nan
    assert Morel().fit(views, available).errors(views, available)[0] < 0.03
    with pytest.raises(ValueError, match="NaN"):
        Morel().fit(views)
