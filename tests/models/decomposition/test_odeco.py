import numpy as np
import pytest

import invariantc as ic
from invariantc.models import ODECO
from tests.models.planted import (
    column_sines,
    oblique,
    orthonormal,
    outer_sum,
    relative_error,
    symmetrised,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("symmetric", [False, True])
def test_equal_weights_need_no_gap_and_the_bounds_hold(symmetric, rng):
    factors, noise = orthonormal((30,) * 3, 4, rng), rng.standard_normal((30,) * 3)
    if symmetric:
        factors, noise = factors[:1] * 3, symmetrised(noise)
    model = ODECO(4).fit(outer_sum([50] * 4, factors) + noise)
    sines = column_sines(model.factors_, factors)
    assert model.symmetric_ == symmetric
    assert model.noise_ == pytest.approx(1, rel=0.05)
    assert (abs(model.weights_ - 50) < model.perturbation_).all()
    assert (sines < model.angle_bounds_).all()
    assert sines.mean() == pytest.approx(model.angle_errors_.mean(), rel=0.2)
    for factor in model.factors_:
        np.testing.assert_allclose(factor.T @ factor, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_only_an_even_order_has_negative_weights(order, rng):
    X = outer_sum([3, -2, 1], orthonormal([5], 3, rng) * order)
    model = ODECO(3).fit(X)
    np.testing.assert_allclose(model.weights_, [3, 2 if order % 2 else -2, 1])
    np.testing.assert_allclose(model.reconstruct(), X, atol=1e-10)
    np.testing.assert_array_equal(model.factors_[0], model.factors_[-1])


def test_a_symmetric_fit_of_any_tensor_reports_its_error_on_that_tensor(rng):
    X = outer_sum([30, 20], orthonormal([10], 2, rng) * 3) + rng.standard_normal((10,) * 3)
    model = ODECO(2, symmetric=True).fit(X)
    assert model.relative_error_ == pytest.approx(relative_error(X, model.reconstruct()))
    np.testing.assert_allclose(model.weights_, ODECO(2).fit(symmetrised(X)).weights_)


def test_auto_finds_components_that_fill_the_modes(rng):
    X = outer_sum([1] * 5, orthonormal((5,) * 3, 5, rng)) + 1e-3 * rng.standard_normal((5,) * 3)
    np.testing.assert_allclose(ODECO().fit(X).weights_, [1] * 5, atol=5e-3)


def test_what_cannot_be_orthogonal_or_symmetric_is_refused(rng):
    with pytest.raises(ic.ShapeError, match=r"dimension 3 of mode 1.*CP"):
        ODECO(4).fit(np.ones((5, 3, 6)))
    with pytest.raises(ic.ShapeError, match="equal dimensions"):
        ODECO(1, symmetric=True).fit(np.ones((5, 3, 6)))
    with pytest.raises(ic.DataError, match="not orthogonal"):
        ODECO.from_tensorly((None, oblique((4, 4, 4), 2, rng)))
