import numpy as np
import pytest
from hypothesis import given

import invariantc as ic
from tests.helpers import einsum, graphs, random_shape, seeds


@given(graphs(max_cuts=1), seeds)
def test_a_gradient_agrees_with_a_complex_step(graph, seed):
    rng = np.random.default_rng(seed)
    X, direction = rng.integers(-2, 3, (2, *random_shape(graph, rng)))
    slope = einsum(graph, X + 2.0**-60 * 1j * direction).imag * 2.0**60
    gradient = ic.evaluate(ic.gradient(graph), X)
    assert gradient.shape == np.shape(slope) + X.shape
    assert np.allclose(np.tensordot(gradient, direction, graph.order), slope, rtol=0, atol=1e-6)


def test_equivalent_vertices_make_one_term():
    [term] = ic.gradient(ic.tetrahedron()).terms
    assert (term.coefficient, len(term.factors)) == (4, 3)


def test_sums_constants_and_second_derivatives(rng):
    X = rng.standard_normal((2, 3, 4))
    assert np.allclose(ic.evaluate(ic.gradient(ic.melon() / 2 - 7), X), X)
    hessian = ic.evaluate(ic.gradient(ic.gradient(ic.melon())), X)
    assert np.array_equal(hessian.reshape(24, 24), 2 * np.eye(24))
    assert not ic.evaluate(ic.gradient(ic.melon() - ic.melon()), X).any()


def test_one_operand_among_several(rng):
    A, v = ic.Tensor(2, name="A"), ic.Tensor(1, name="v")
    i, j = ic.indices("i j")
    form = ic.contract(A[i, j] * v[i] * v[j])
    operands = {"A": rng.standard_normal((3, 3)), "v": rng.standard_normal(3)}
    a, x = operands.values()
    assert np.allclose(ic.evaluate(ic.gradient(form, v), **operands), (a + a.T) @ x)
    assert np.allclose(ic.evaluate(ic.gradient(form, "A"), **operands), np.outer(x, x))
    for by in None, "B", 3:
        with pytest.raises(ic.GraphError, match=r"one of the operands \['A', 'v'\]"):
            ic.gradient(form, by)
