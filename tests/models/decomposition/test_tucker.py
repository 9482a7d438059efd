import numpy as np
import pytest

import invariantc as ic
from invariantc.models import Tucker
from tests.models.planted import orthonormal, outer_sum, relative_error, sin_theta

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def unfolding(tensor, mode):
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def dense_core(rng, shape, ranks, noise):
    core = rng.standard_normal(ranks)
    factors = [orthonormal([size], rank, rng)[0] for size, rank in zip(shape, ranks)]
    signal = np.einsum("abc,ia,jb,kc->ijk", core, *factors, optimize=True)
    return signal + noise * rng.standard_normal(shape), factors


def test_hosvd_is_the_svd_of_each_unfolding_and_hooi_improves_on_it(rng):
    X, _ = dense_core(rng, (8, 9, 10), (3, 3, 3), 0.01)
    plain, refined = Tucker((2, 3, 2), method="hosvd").fit(X), Tucker((2, 3, 2), tol=1e-12).fit(X)
    for mode, factor in enumerate(plain.factors_):
        expected = np.linalg.svd(unfolding(X, mode))[0][:, : factor.shape[1]]
        assert sin_theta(factor, expected) < 1e-10
    assert refined.relative_error_ < 0.999 * plain.relative_error_
    projected = np.einsum("ijk,jb,kc->ibc", X, *refined.factors_[1:])
    assert sin_theta(refined.factors_[0], np.linalg.svd(unfolding(projected, 0))[0][:, :2]) < 1e-5


def test_the_core_is_all_orthogonal(rng):
    model = Tucker((2, 3, 4)).fit(dense_core(rng, (8, 9, 10), (2, 3, 4), 0.01)[0])
    for mode, (factor, values) in enumerate(zip(model.factors_, model.singular_values_)):
        rows = unfolding(model.core_, mode)
        np.testing.assert_allclose(rows @ rows.T, np.diag(values**2), atol=1e-12)
        np.testing.assert_allclose(factor.T @ factor, np.eye(len(values)), atol=1e-12)


def test_a_weak_signal_is_found_and_its_error_foreseen(rng):
    factors = orthonormal((100,) * 3, 3, rng)
    X = outer_sum([1.5 * 100**0.75] * 3, factors) + rng.standard_normal((100,) * 3)
    model = Tucker(3).fit(X)
    sines = list(map(sin_theta, model.factors_, factors))
    assert max(sines) < 0.27
    np.testing.assert_allclose(model.angle_errors_, sines, rtol=0.2)


def test_a_large_tensor_in_fortrans_order_gives_the_same_fit(rng):
    X, _ = dense_core(rng, (90, 100, 120), (2, 3, 4), 1e-3)
    one, other = (Tucker((2, 3, 4)).fit(each) for each in (X, np.asfortranarray(X)))
    np.testing.assert_allclose(other.core_, one.core_, atol=1e-7)
    assert other.relative_error_ == pytest.approx(relative_error(X, other.reconstruct()))


def test_ranks_that_do_not_suit_the_shape_are_explained():
    X = np.ones((3, 4, 5))
    with pytest.raises(ic.ShapeError, match=r"dimension 3 of mode 0.*rank=\(3, 4, 4\)"):
        Tucker(4).fit(X)
    with pytest.raises(ic.ShapeError, match=r"2 entries.*3 modes"):
        Tucker((2, 2)).fit(X)
    with pytest.raises(ic.InvariantError, match="method"):
        Tucker(1, method="als").fit(X)


@pytest.mark.parametrize("noise", [0, 1e-9, 0.02])
def test_auto_finds_unequal_ranks(noise, rng):
    assert Tucker().fit(dense_core(rng, (12, 20, 16), (2, 4, 3), noise)[0]).rank_ == (2, 4, 3)


def test_auto_sees_a_direction_that_its_own_unfolding_hides(rng):
    core = np.zeros((3, 2, 2))
    core[0, 0, 0], core[1, 1, 1], core[2, 0, 1] = 200, 200, 13
    factors = [orthonormal([40], rank, rng)[0] for rank in core.shape]
    X = np.einsum("abc,ia,jb,kc->ijk", core, *factors) + rng.standard_normal((40,) * 3)
    assert Tucker().fit(X).rank_ == (3, 2, 2)
