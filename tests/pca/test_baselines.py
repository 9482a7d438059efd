import numpy as np
import pytest

import invariantc as ic
from tests.helpers import overlaps

METHODS = ["unfolding", "homotopy", "power", "amp"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("order", "beta"), [(3, 60), (4, 100), (4, -100), (5, 200)])
def test_every_method_finds_a_strong_symmetric_spike(method, order, beta):
    X, planted = ic.spiked_tensor((6,) * order, beta, "symmetric", rng=1)
    start = ic.recover(X, method=method, refine=False)
    assert start.overlaps is None
    assert overlaps(planted, start).min() > 0.98
    assert ic.recover(X, method=method).beta == pytest.approx(ic.recover(X).beta)


@pytest.mark.parametrize("method", ["unfolding", "power", "amp"])
@pytest.mark.parametrize("shape", [(5, 20, 9), (30, 2, 3, 4), (1, 6, 7)])
def test_and_one_with_different_vectors(method, shape):
    X, planted = ic.spiked_tensor(shape, 100, rng=1)
    assert overlaps(planted, ic.recover(X, method=method, refine=False)).min() > 0.98


def test_unfolding_is_the_svd_of_the_square_matrix():
    X, _ = ic.spiked_tensor((4, 5, 6, 7), 10)
    left, _, right = np.linalg.svd(X.reshape(20, 42))
    folded = [np.linalg.svd(m) for m in (left[:, 0].reshape(4, 5), right[0].reshape(6, 7))]
    expected = [vector for svd in folded for vector in (svd.U[:, 0], svd.Vh[0])]
    found = ic.recover(X, method="unfolding", refine=False)
    assert overlaps(expected, found) == pytest.approx(1)


@pytest.mark.parametrize("noise", ["iid", "symmetric"])
def test_the_onsager_term_keeps_message_passing_from_climbing_the_noise(noise):
    X, _ = ic.spiked_tensor((60, 60, 60), 0, noise)
    fits = [ic.recover(X, method="amp", refine=False, rng=seed).beta for seed in range(3)]
    assert np.mean(fits) < 0.5 * ic.recover(X, ic.melon()).beta


def test_homotopy_improves_on_the_tadpole_that_starts_it():
    X, planted = ic.spiked_tensor((30, 30, 30), 14, "symmetric")
    start = overlaps(planted, ic.recover(X, ic.tadpole(), refine=False))[0]
    assert overlaps(planted, ic.recover(X, method="homotopy", refine=False))[0] > 0.95 > start + 0.1
