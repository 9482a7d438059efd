import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from invariantc.errors import InvariantError
from invariantc.models import TensorBlockModel
from tests.models.planted_networks import blocks, k_means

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
