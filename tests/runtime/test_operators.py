import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.sparse.linalg import LinearOperator, eigsh

import invariantc as ic
from invariantc.runtime.operators import applied
from tests.helpers import einsum, graphs, random_shape, seeds, traced_peak


@settings(max_examples=60)
@given(graphs(), seeds)
def test_an_operator_is_its_matrix_from_both_sides(graph, seed):
    rng = np.random.default_rng(seed)
    cut = graph.cut(graph.edges[rng.integers(len(graph.edges))])
    X = rng.integers(-2, 3, random_shape(graph, rng))
    operator, matrix = ic.linear_operator(cut, X), einsum(cut, X)
    assert isinstance(operator, LinearOperator)
    assert np.array_equal(operator @ np.eye(len(matrix)), matrix)
    assert np.array_equal(operator.T @ np.eye(len(matrix)), matrix.T)


def test_rectangles_identities_and_complex_vectors(rng):
    X, u = rng.integers(-3, 4, (3, 4, 5)), rng.integers(-3, 4, 5)
    i, j, k = ic.indices("i j k")
    slab = ic.contract(ic.Tensor(3)[i, j, k] * ic.Tensor(1, name="u")[k], out=(i, j))
    operator, vector = ic.linear_operator(slab, T=X, u=u), np.arange(4) + 1j
    operator = pickle.loads(pickle.dumps(operator))
    assert np.array_equal(operator @ vector, X @ u @ vector)
    assert np.array_equal(operator.rmatvec(np.ones(3)), (X @ u).sum(axis=0))
    hollow = ic.distinct(ic.melon().cut("a"))
    assert np.allclose(ic.linear_operator(hollow, X) @ np.eye(3), ic.evaluate(hollow, X))


def test_applying_the_tetrahedrons_cut_saves_a_power_of_n():
    for n in 50, 100:
        shapes = {"T": (n, n, n), "v": (n,)}
        program = ic.compile(applied(ic.tetrahedron().cut("a").terms, "v"), shapes)
        assert program.flops == pytest.approx(4 * n**4, rel=0.03)


def test_a_long_mode_needs_neither_its_matrix_nor_a_copy_of_the_tensor(rng):
    X = rng.standard_normal((20_000, 10, 10))
    operator = ic.linear_operator(ic.melon().cut("a"), X)
    [value], peak = traced_peak(lambda: eigsh(operator, 1, return_eigenvectors=False, tol=1e-9))
    assert value == pytest.approx(np.linalg.norm(X.reshape(len(X), -1), 2) ** 2)
    assert traced_peak(lambda: ic.linear_operator(ic.melon().cut("a"), X))[1] + peak < X.nbytes


def test_what_is_no_matrix_is_refused():
    X = np.ones((2, 2, 2))
    with pytest.raises(ic.GraphError, match="two open legs, not 0"):
        ic.linear_operator(ic.melon(), X)
    with pytest.raises(ic.DataError, match=r"^the vector has an infinite entry"):
        ic.linear_operator(ic.melon().cut("a"), X) @ np.array([1, np.inf])
