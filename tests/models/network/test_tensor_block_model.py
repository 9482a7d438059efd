import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import xlogy
from scipy.stats import bernoulli
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

import invariantc as ic
from invariantc.errors import InvariantError
from invariantc.models import TensorBlockModel
from invariantc.models.network.block_losses import Bernoulli, Poisson, Squares, block_means
from invariantc.models.network.block_means import BlockSearch
from invariantc.models.network.block_noise import large_deviation
from invariantc.pca.noise.covariance import ModeMap
from invariantc.runtime.context import Context
from tests.models.planted_networks import NOISES, blocks, k_means

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def agreement(model, labels):
    return min(map(adjusted_rand_score, labels, model.labels_))


def test_exact_recovery_where_k_means_on_an_unfolding_fails(rng):
    X, labels = blocks(rng, (50, 50, 50), (4, 4, 4), 0.14)
    assert adjusted_rand_score(labels[0], k_means(X.reshape(50, -1), 4)) < 0.6
    assert agreement(TensorBlockModel(4).fit(X), labels) == 1


@settings(max_examples=3)
@given(st.lists(st.integers(1, 3), min_size=2, max_size=4).filter(lambda counts: max(counts) > 1))
def test_auto_finds_noiseless_blocks_of_any_order(counts):
    rng = np.random.default_rng(0)
    labels = [rng.permutation(6 + mode) % count for mode, count in enumerate(counts)]
    X = rng.standard_normal(counts)[np.ix_(*labels)]
    model = TensorBlockModel().fit(X)
    assert model.n_clusters_ == tuple(counts)
    np.testing.assert_allclose(model.reconstruct(), X, atol=1e-12)


def test_auto_allows_for_blocks_of_unequal_variance(rng):
    chances, labels = np.full((3, 3, 2), 0.02), [np.arange(18) % k for k in (3, 3, 2)]
    chances[0, 0, 0], chances[1, 1, 1] = 0.6, 0.4
    X = rng.random((18, 18, 18)) < chances[np.ix_(*labels)]
    model = TensorBlockModel().fit(X)
    assert agreement(model, labels) == 1
    assert model.means_[0, 0, 0] == pytest.approx(X[::3, ::3, ::2].mean())
    error = np.linalg.norm(X - model.reconstruct()) / np.sqrt(X.sum())
    assert model.relative_error_ == pytest.approx(error)


def test_noise_has_no_blocks(rng):
    X = rng.standard_normal((18, 18, 18))
    assert TensorBlockModel().fit(X).n_clusters_ == (1, 1, 1)
    with pytest.warns(ConvergenceWarning, match="pure noise"):
        TensorBlockModel(2).fit(X)


@pytest.mark.parametrize("noise", NOISES)
def test_noise_of_any_kind_has_no_blocks(rng, noise):
    X = NOISES[noise](rng, np.zeros((14, 14, 14)))
    assert TensorBlockModel(n_init=2).fit(X).n_clusters_ == (1, 1, 1)


@pytest.mark.parametrize(
    ("noise", "loss"),
    [
        ("Student t(3)", "gaussian"),
        ("Uneven slices", "gaussian"),
        ("AR(0.7) in all modes", "gaussian"),
        ("Bernoulli(0.3)", "bernoulli"),
        ("Poisson(0.1)", "poisson"),
    ],
)
def test_blocks_in_other_noise(rng, tmp_path, noise, loss):
    X, labels = blocks(rng, (20, 20, 20), (3, 3, 3), 0.5, noise)
    model = TensorBlockModel(n_init=2).fit(X)
    assert (agreement(model, labels), model.loss_) == (1, loss)
    ic.save_model(model, tmp_path / "model.npz")
    assert np.mean(ic.load_model(tmp_path / "model.npz").predict(X) == model.labels_[0]) >= 0.9


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_likelihoods_from_profiles_are_those_of_the_entries(seed):
    rng, context = np.random.default_rng(seed), Context()
    X, labels = 1.0 * (rng.random((5, 6, 4)) < 0.4), [rng.permutation(n) % 2 for n in (5, 6, 4)]
    fitted = block_means(X, labels, context)[np.ix_(*labels)]
    matrix = rng.standard_normal((6, 6)) + 5 * np.eye(6)
    squares = Squares(X, maps={1: ModeMap(matrix, np.linalg.inv(matrix))})
    white_fit = squares.whitened(squares.means(labels, context)[np.ix_(*labels)])
    assert np.vdot(white_fit, squares.whitened(X) - white_fit) == pytest.approx(0, abs=1e-8)
    for loss, expected in (
        (Poisson(X), 2 * xlogy(X, fitted).sum()),
        (Bernoulli(X), 2 * bernoulli.logpmf(X, fitted).sum()),
        (squares, np.square(white_fit).sum()),
    ):
        assert BlockSearch(loss, 1, 1, context).explained(labels) == pytest.approx(expected)


@pytest.mark.parametrize("noise", ["Skewed and uneven", "Lognormal and uneven"])
def test_outliers_of_skewed_and_uneven_noise_get_no_cluster(rng, noise):
    X, labels = blocks(rng, (20, 20, 20), (3, 3, 3), 0.5, noise)
    model = TensorBlockModel(n_init=2).fit(X)
    assert model.n_clusters_ == (3, 3, 3)
    assert agreement(model, labels) > 0.8


def test_the_large_deviation_of_binary_entries_is_their_likelihood_ratio(rng):
    X, labels = blocks(rng, (12, 12, 12), (2, 2, 2), 0.5, "Bernoulli(0.3)")
    fitted = block_means(X := 1.0 * X, labels, Context())[np.ix_(*labels)]
    ratio = bernoulli.logpmf(X, fitted).sum() - bernoulli.logpmf(X, X.mean()).sum()
    assert large_deviation(X, fitted - X.mean()) == pytest.approx(ratio, rel=0.01)


def test_a_named_loss_is_kept(rng):
    X = blocks(rng, (12, 12, 12), (2, 2, 2), 1, "Bernoulli(0.3)")[0]
    for loss in "gaussian", "poisson", "bernoulli":
        model = TensorBlockModel(2, loss=loss, n_init=1).fit(X)
        assert model.loss_ == loss
        assert model.reconstruct().mean() == pytest.approx(X.mean())
    for loss, message in ("bernoulli", "0 or 1"), ("poisson", "below zero"), ("l1", "one of"):
        with pytest.raises(InvariantError, match=message):
            TensorBlockModel(loss=loss).fit(X - 0.5)


def test_a_cluster_too_many_is_named(rng):
    with pytest.warns(ConvergenceWarning, match="two clusters of mode 1"):
        TensorBlockModel((2, 3, 2)).fit(blocks(rng, (12, 12, 12), (2, 2, 2), 2)[0])


def test_any_scale_and_offset_and_the_usual_protocols(rng):
    X, labels = blocks(rng, (24, 8, 9), (3, 2, 2), 3)
    for scaled in X * 1e150, X * 1e-150, X + 1e9, np.asfortranarray(X, np.float32):
        model = TensorBlockModel((3, 2, 2), n_init=2).fit(scaled)
        assert agreement(model, labels) == 1
        assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(scaled), model.labels_[0])
    assert "Lloyd sweep" in model.explain()
    assert len(model.plot().axes) == 3
    search = GridSearchCV(model, {"n_clusters": [(2, 2, 2), (3, 2, 2)]}, cv=2).fit(X)
    assert search.best_params_ == {"n_clusters": (3, 2, 2)}


@pytest.mark.parametrize(
    ("count", "X", "message"),
    [
        (5, np.eye(4), "above the dimension 4"),
        ((2, 2, 2), np.eye(4), "3 entries"),
        (2, np.ones((4, 4)), "constant"),
        (2, np.diag([1, np.nan]), "missing entry"),
    ],
)
def test_bad_input(count, X, message):
    with pytest.raises(InvariantError, match=message):
        TensorBlockModel(count).fit(X)
