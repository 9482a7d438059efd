import numpy as np
import pytest

from invariantc.runtime.context import Context
from invariantc.solvers.alternating import alternate
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.power import deflation, power_iteration
from invariantc.solvers.slicing import random_slicing_starts
from tests.models.planted import column_sines, oblique, orthonormal, outer_sum, symmetrised


@pytest.mark.parametrize("order", [3, 4])
def test_a_tensor_that_is_never_formed_is_decomposed(order, rng):
    [basis] = orthonormal([200], 5, rng)
    tensor = ImplicitTensor.from_symmetric(
        lambda u: basis @ (basis.T @ u) ** (order - 1), 200, order
    )
    assert np.median(column_sines(random_slicing_starts(tensor, 20, rng), [basis])) < 0.1
    found = deflation(tensor, 6, rng)
    np.testing.assert_allclose(abs(found.weights), [1, 1, 1, 1, 1, 0], atol=1e-12)
    np.testing.assert_allclose(found.factors[0].T @ found.factors[0], np.eye(6), atol=1e-12)


@pytest.mark.parametrize("order", [3, 4])
def test_symmetric_iteration_settles_on_eigenvectors_of_noise(order, rng):
    X = symmetrised(rng.standard_normal((6,) * order))
    tensor = ImplicitTensor.of(X, Context(), symmetric=True)
    found = power_iteration(tensor, oblique([6], 8, rng) * order, max_iter=3000)
    assert found.converged
    for weight, vector in zip(found.weights, found.factors[0].T):
        image = X
        for _ in range(order - 1):
            image = image @ vector
        np.testing.assert_allclose(image, weight * vector, atol=1e-6)


def test_deflating_implicitly_is_subtracting(rng):
    X, weights = rng.standard_normal((3, 4, 5)), np.array([2.0, -1.0])
    components, columns = oblique(X.shape, 2, rng), oblique(X.shape, 3, rng)
    implicit = ImplicitTensor.of(X, Context()).less(weights, components)
    expected = np.einsum("ijk,ir,kr->jr", X - outer_sum(weights, components), *columns[::2])
    np.testing.assert_allclose(implicit.apply(1, columns), expected)


def test_momentum_crosses_a_narrow_valley_sooner():
    def sweep(blocks):
        x = blocks[1]
        y = (100 * x + 1) / 101
        return [x, y], float(100 * (x - y) ** 2 + (y - 1) ** 2)

    plain, quick = (
        alternate(sweep, [np.zeros(())] * 2, 5000, 0, 1e-16, accelerate)
        for accelerate in (False, True)
    )
    assert plain.converged
    assert quick.loss < 1e-12
    assert quick.iterations < plain.iterations / 4
