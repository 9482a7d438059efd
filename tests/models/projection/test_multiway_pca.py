import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from invariantc.errors import DataError, InvariantError, ShapeError
from invariantc.models import MultiwayPCA
from tests.models.planted_samples import bases, expanded, matched, outer_products, spiked

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@settings(max_examples=12)
@given(st.lists(st.integers(2, 4), min_size=1, max_size=4), st.integers(0, 99))
def test_noiseless_components_are_orthonormal_and_give_back_the_samples(shape, seed):
    X, _ = spiked(np.random.default_rng(seed), shape, (3, 1), 12, noise=0)
    pca = MultiwayPCA(2).fit(X + 5)
    np.testing.assert_allclose(pca.inverse_transform(pca.transform(X + 5)), X + 5, atol=1e-5)
    for factor, errors in zip(pca.factors_, pca.standard_errors_, strict=True):
        np.testing.assert_allclose(factor.T @ factor, np.eye(2), atol=1e-12)
        assert errors.shape == factor.shape


def test_vectors_give_ordinary_pca(rng):
    X = rng.standard_normal((80, 5)) * [5, 3, 2, 1, 1]
    ours, theirs = MultiwayPCA(3).fit(X), PCA(3).fit(X)
    np.testing.assert_allclose(ours.factors_[0], theirs.components_.T, atol=1e-8)
    np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert ours.score(X) == pytest.approx(theirs.score(X))


def test_each_component_has_the_greatest_variance_on_a_grid_of_directions():
    X = load_digits().images[:200, 2:4, 2:5]
    angles = np.linspace(0, np.pi, 2000)
    rows = np.einsum("nij,it->tnj", X - X.mean(axis=0), [np.cos(angles), np.sin(angles)])
    pca = MultiwayPCA(2).fit(X)
    best = np.linalg.norm(rows, 2, axis=(1, 2)).max() ** 2 / 199
    assert pca.explained_variance_[0] == pytest.approx(best, rel=1e-5)
    left, right = pca.factors_
    rest = left[:, 1] @ (X - X.mean(axis=0)) @ (np.eye(3) - np.outer(right[:, 0], right[:, 0]))
    assert pca.explained_variance_[1] == pytest.approx(np.linalg.norm(rest, 2) ** 2 / 199)


def test_scores_may_be_correlated_as_those_of_an_svd_of_the_stack_may_not(rng):
    planted = bases(rng, (5, 6), (2, 2))
    scores = rng.standard_normal((300, 2)) @ [[3, 1.5], [0, 1]]
    pca = MultiwayPCA(2).fit(np.tensordot(scores, outer_products(planted), 1))
    for fitted, truth in zip(pca.factors_, matched(planted, pca.factors_)):
        np.testing.assert_allclose(fitted, truth, atol=1e-6)
    np.testing.assert_allclose(pca.explained_variance_, scores.var(axis=0, ddof=1))


def test_errors_agree_with_refitting_without_each_sample(rng):
    """Far from the spiked model, where the components pull at each other."""
    X = rng.standard_normal((60, 3, 3)) * [[9, 5, 2], [4, 4, 1], [3, 1, 1]]
    X[:, 1, 0] += X[:, 1, 1]
    X = expanded(X, bases(rng, (3, 4), (3, 3)))
    pca = MultiwayPCA(2).fit(X)
    refits = [MultiwayPCA(2, n_init=1, tol=1e-5).fit(np.delete(X, i, 0)) for i in range(60)]
    stacked = np.array([np.vstack(matched(each.factors_, pca.factors_)) for each in refits])
    expected = np.sqrt(59 * stacked.var(axis=0))
    np.testing.assert_allclose(np.vstack(pca.standard_errors_), expected, rtol=0.15)


def test_errors_approach_the_known_limit_in_the_spiked_model(rng):
    X, _ = spiked(rng, (4, 5), (2,), 20_000)
    pca = MultiwayPCA(1).fit(X)
    for factor, errors in zip(pca.factors_, pca.standard_errors_):
        limit = np.sqrt((1 / 4 + 1 / 16) * (1 - factor**2) / 20_000)
        np.testing.assert_allclose(errors, limit, rtol=0.05)


@pytest.mark.parametrize(("shape", "sigma"), [((6, 6, 6), 2.5), ((90, 3), 6)])
def test_intervals_cover_with_tied_variances(rng, shape, sigma):
    inside = []
    for _ in range(15):
        X, planted = spiked(rng, shape, (sigma, sigma), 80)
        pca = MultiwayPCA(2).fit(X)
        lower, upper = map(np.vstack, pca.confidence_intervals())
        truth = np.vstack(matched(planted, pca.factors_))
        inside.append((lower <= truth) & (truth <= upper))
    assert 0.92 < np.mean(inside) < 0.98


def test_splitting_removes_the_shrinkage(rng):
    overlaps = []
    for _ in range(10):
        X, planted = spiked(rng, (40, 40), (3,), 60)
        pca = MultiwayPCA(1).fit(X)
        for truth, *fits in zip(planted, pca.factors_, pca.corrected_factors_):
            overlaps.append([abs(np.vdot(truth, each)) for each in fits])
    plain, corrected = np.mean(overlaps, axis=0)
    assert plain < 0.97
    assert abs(corrected - 1) < (1 - plain) / 3


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("shape", [(6, 7, 8), (3, 3), (9,)])
def test_auto_counts_the_components(rng, shape, noise):
    X, _ = spiked(rng, shape, (30, 5, 3), 200, noise)
    assert MultiwayPCA().fit(X).n_components_ == 3


def test_score_is_the_gaussian_log_density_and_chooses_the_count(rng):
    X, _ = spiked(rng, (4, 5), (4, 3), 90)
    pca = MultiwayPCA(2).fit(X)
    flat = outer_products(pca.factors_).reshape(2, -1)
    spikes = flat.T * (pca.explained_variance_ - pca.noise_variance_) @ flat
    law = multivariate_normal(pca.mean_.ravel(), spikes + pca.noise_variance_ * np.eye(20))
    np.testing.assert_allclose(pca.score_samples(X), law.logpdf(X.reshape(90, -1)))
    with pytest.warns(ConvergenceWarning, match=r"components \[2\] have no more variance"):
        search = GridSearchCV(MultiwayPCA(), {"n_components": [1, 2, 3]}, cv=2).fit(X)
    assert search.best_params_ == {"n_components": 2}


def test_pure_noise_and_an_unfinished_search_warn(rng):
    with pytest.warns(ConvergenceWarning, match="than noise"):
        assert MultiwayPCA().fit(rng.standard_normal((50, 5, 6))).n_components_ == 1
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        MultiwayPCA(1, max_iter=1, tol=1e-14).fit(spiked(rng, (5, 6), (1.5,), 100)[0])


def test_too_many_components_and_a_bad_level_are_refused(rng):
    X, _ = spiked(rng, (4, 6), (3, 2), 30, noise=0)
    with pytest.raises(ShapeError, match="at most 4"):
        MultiwayPCA(5).fit(X)
    with pytest.raises(DataError, match="more than the data has: after 2"):
        MultiwayPCA(3).fit(X + 1000)
    with pytest.raises(InvariantError, match="level"):
        MultiwayPCA(2).fit(X).confidence_intervals(95)


@pytest.mark.parametrize("shape", [(9,), (12, 7)])
def test_constant_and_repeated_channels_add_no_component(rng, shape):
    X, _ = spiked(rng, shape, (5, 4), 150)
    for extra in X[:, :1], np.full_like(X[:, :2], 5):
        assert MultiwayPCA().fit(np.concatenate([X, extra], axis=1)).n_components_ == 2


def test_a_blank_border_adds_no_component(rng):
    X = rng.standard_normal((300, 8, 8)) * np.tri(8)
    X[:, 5, 2] *= 4
    assert MultiwayPCA().fit(X).n_components_ == 1
