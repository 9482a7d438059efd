import numpy as np
import pytest

from invariantc.runtime.context import Context
from invariantc.solvers import spectral
from invariantc.solvers.spectral import mode_svd
from invariantc.solvers.tucker import hooi
from tests.models.planted import oblique, orthonormal, outer_sum, sin_theta


@pytest.mark.parametrize("shape", [(6, 7, 8), (300, 3, 4), (70, 8, 9)])
@pytest.mark.parametrize("weights", [[3, 2, 1], [1, 1e-5, 1e-10]])
def test_every_route_gives_the_singular_values(shape, weights, rng, monkeypatch):
    monkeypatch.setattr(spectral, "_LANCZOS_FROM", 0)
    factors = orthonormal(shape, 3, rng)
    values, vectors = mode_svd(outer_sum(weights, factors), 0, 3, Context())
    np.testing.assert_allclose(values, weights, rtol=1e-4)
    assert sin_theta(vectors, factors[0]) < 1e-4


@pytest.mark.parametrize("size", [40, 700])
def test_deleting_the_diagonal_sees_past_a_noisy_slice(size, rng):
    factors = orthonormal((size, 20, 20), 1, rng)
    X = outer_sum([50], factors) + 0.3 * rng.standard_normal((size, 20, 20))
    X[0] += 3 * rng.standard_normal((20, 20))
    assert sin_theta(mode_svd(X, 0, 1, Context())[1], factors[0]) > 0.9
    assert sin_theta(mode_svd(X, 0, 1, Context(), delete_diagonal=True)[1], factors[0]) < 0.25


def test_hooi_leaves_a_mode_whole_as_if_its_rank_were_full(rng):
    X = outer_sum([9, 7, 5], orthonormal((4, 8, 9), 3, rng)) + 0.1 * rng.standard_normal((4, 8, 9))
    left, full = (hooi(X, (rank, 2, 2), Context(), tol=1e-12) for rank in (None, 4))
    assert left.factors[0] is None
    np.testing.assert_allclose(left.core, np.einsum("ijk,jb,kc->ibc", X, *left.factors[1:]))
    assert max(map(sin_theta, left.factors[1:], full.factors[1:])) < 1e-6


def test_hooi_reaches_the_same_fit_by_improving_its_last_vectors(rng, monkeypatch):
    shape = 104, 12, 12
    X = outer_sum(range(9, 1, -1), oblique(shape, 8, rng)) + 0.02 * rng.standard_normal(shape)
    quick = hooi(X, (6, 6, 6), Context(), tol=1e-10)
    monkeypatch.setattr(spectral, "_KRYLOV_FROM", 1000)
    plain = hooi(X, (6, 6, 6), Context(), tol=1e-10)
    assert max(map(sin_theta, quick.factors, plain.factors)) < 1e-5
