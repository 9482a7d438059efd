from unittest.mock import Mock, patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from invariantc.errors import DataError, ShapeError
from invariantc.models import LowRankMixture
from invariantc.models.mixture import cluster_starts
from invariantc.runtime.context import Context
from invariantc.solvers.clustering import low_rank_em
from tests.models.planted_samples import clustered

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@settings(max_examples=8)
@given(st.lists(st.integers(3, 5), min_size=1, max_size=3), st.integers(2, 3), st.integers(0, 99))
def test_noiseless_centres_are_exact(shape, count, seed):
    _, centres, _ = clustered(np.random.default_rng(seed), shape, count, 2, 1, 1.0)
    X = centres[np.arange(12) % count]
    mixture = LowRankMixture(count, 2, n_init=3).fit(X)
    np.testing.assert_allclose(mixture.means_[mixture.labels_], X, atol=1e-9)


@pytest.mark.parametrize(("shape", "rank"), [((30, 25), 2), ((9, 10, 8), "auto")])
def test_it_finds_clusters_that_k_means_does_not(rng, shape, rank):
    X, _, labels = clustered(rng, shape, 3, 2, 180, 3.5)
    mixture = LowRankMixture(3, rank, n_init=3).fit(X)
    flat = KMeans(3, n_init=3, random_state=0).fit_predict(X.reshape(180, -1))
    assert adjusted_rand_score(labels, mixture.labels_) > 0.9
    assert adjusted_rand_score(labels, flat) < 0.4
    assert (mixture.ranks_ == 2).all()
    assert [np.linalg.matrix_rank(mean.reshape(shape[0], -1)) for mean in mixture.means_] == [2] * 3


def test_auto_finds_the_count_the_weights_and_each_rank(rng):
    centres = [clustered(rng, (10, 12), 1, rank, 1, 7.0)[1][0] for rank in (3, 1, 2)]
    X = np.repeat(centres, (75, 45, 30), axis=0) + rng.standard_normal((150, 10, 12))
    mixture = LowRankMixture(n_init=3).fit(X)
    np.testing.assert_allclose(mixture.weights_, [0.5, 0.3, 0.2], atol=1e-3)
    assert mixture.ranks_[:, 0].tolist() == [3, 1, 2]
    assert mixture.noise_variance_ == pytest.approx(1, abs=0.05)


def test_densities_and_chances_are_those_of_a_gaussian_mixture(rng):
    X, _, _ = clustered(rng, (3, 4), 2, 1, 200, 3.0)
    mixture = LowRankMixture(2, 1).fit(X)
    laws = (multivariate_normal(mean.ravel(), mixture.noise_variance_) for mean in mixture.means_)
    joint = np.column_stack([law.pdf(X.reshape(200, -1)) for law in laws]) * mixture.weights_
    np.testing.assert_allclose(mixture.score_samples(X), np.log(joint.sum(axis=1)))
    np.testing.assert_allclose(mixture.predict_proba(X), joint / joint.sum(axis=1, keepdims=True))
    np.testing.assert_array_equal(mixture.predict(X), mixture.labels_)


def test_a_large_offset_costs_no_accuracy(rng):
    X, _, labels = clustered(rng, (6, 7), 2, 1, 60, 8.0)
    mixture = LowRankMixture(2, n_init=3).fit(X + 1e9)
    assert adjusted_rand_score(labels, mixture.predict(X + 1e9)) == 1


def test_noise_is_one_cluster_and_more_warn(rng):
    X = rng.standard_normal((80, 8, 9))
    assert LowRankMixture(n_init=3).fit(X).n_components_ == 1
    with pytest.warns(ConvergenceWarning, match="pure noise"):
        LowRankMixture(3, 1, n_init=3).fit(X)


def test_an_unfinished_search_warns(rng):
    X, _, _ = clustered(rng, (3, 4), 2, 1, 300, 2.5)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LowRankMixture(2, 1, max_iter=1, tol=1e-12).fit(X)


def test_impossible_requests_are_refused(rng):
    X = rng.standard_normal((2, 4, 5))[[0, 1] * 5]
    with pytest.raises(DataError, match="only 2 different samples"):
        LowRankMixture(3, 1).fit(X)
    with pytest.raises(ShapeError, match="above the dimension 4"):
        LowRankMixture(2, 5).fit(X)
    with pytest.raises(ShapeError, match="3 entries"):
        LowRankMixture(2, (1, 1, 1)).fit(X)


def test_constant_and_repeated_channels_add_no_cluster(rng):
    X, _, labels = clustered(rng, (4, 6), 2, 1, 400, 6.0)
    X = np.concatenate([X, X[:, :1], X[:, :1], np.zeros((400, 1, 6))], axis=1)
    assert adjusted_rand_score(labels, LowRankMixture(n_init=3).fit_predict(X)) > 0.95


def test_a_cluster_that_has_settled_is_not_truncated_again(rng, monkeypatch):
    X, _, labels = clustered(rng, (5, 6), 2, 1, 60, 12.0)
    em = low_rank_em.LowRankEM(X - X.mean(0), X.mean(0), None, Context())
    start = np.eye(2)[:, labels]
    first = em.maximisation(start)
    monkeypatch.setattr(low_rank_em, "low_rank_approximation", Mock(side_effect=AssertionError))
    np.testing.assert_array_equal(em.run(start, True, 5, 1e-6).mixture.means, first.means)


def test_clear_clusters_need_no_tucker_start(rng):
    X, _, labels = clustered(rng, (10, 12), 3, 1, 200, 8.0)
    with patch.object(cluster_starts, "hooi", side_effect=AssertionError):
        assert adjusted_rand_score(labels, LowRankMixture(3).fit_predict(X)) == 1
