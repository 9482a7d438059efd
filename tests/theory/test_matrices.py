from functools import reduce

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from numpy.polynomial.hermite_e import hermegauss

import invariantc as ic
from tests.helpers import graphs
from tests.noises import symmetrize

P = ic.Graph.parse
T = ic.Tensor(2)
i, j, k = ic.indices("i j k")


def grid(shape, points):
    """Tensors and weights that integrate polynomials of degree below 2 * points exactly."""
    nodes, weights = hermegauss(points)
    choices = np.indices((points,) * np.prod(shape)).reshape(np.prod(shape), -1).T
    return nodes[choices].reshape(-1, *shape), (weights / weights.sum())[choices].prod(1)


@pytest.mark.parametrize(
    ("cut", "shape", "noise"),
    [
        (ic.melon().cut("a"), (3, 1, 3), "iid"),
        (P("abc,bdc->ad"), (2, 2, 2), "iid"),
        (ic.tadpole().cut("a"), (2, 2, 2), "symmetric"),
        (P("ab,bc->ac") - 2 * P("ab->ab"), (3, 3), "iid"),
        (P("ab,cc->ab"), (3, 3), "symmetric"),
        (
            ic.contract(T[i, k] * T[j, k] + T[k, k] * ic.delta(i, j) + 3 * ic.delta(i, j), (i, j)),
            (3, 3),
            "iid",
        ),
    ],
    ids=str,
)
def test_the_moments_of_a_matrix_against_quadrature(cut, shape, noise):
    Z, weights = grid(shape, 3)
    if noise == "symmetric":
        Z = np.array([symmetrize(tensor) for tensor in Z])
    vectors = [np.arange(1, size + 1) / np.linalg.norm(np.arange(1, size + 1)) for size in shape]
    M = ic.evaluate(cut, 1.5 * reduce(np.multiply.outer, vectors) + 2 * Z, batch=True)
    options = {"noise": noise, "spike": True, "sigma": 2, "shape": shape}
    v, n = vectors[0], shape[0]

    def exact(expression):
        return pytest.approx(float(expression.subs(ic.beta, 1.5)), abs=1e-9)

    def square(values):
        return weights @ (values**2).reshape(len(weights), -1).sum(1)

    mean, symbol = np.tensordot(weights, M, 1), sympy.MatrixSymbol("v", n, 1)
    formula = ic.mean(cut, **options).subs({ic.beta: 1.5, symbol: sympy.ImmutableMatrix(v)})
    assert np.array(formula.as_explicit(), float) == pytest.approx(mean)
    assert square(M - mean) == exact(ic.variance(cut, **options))
    transposed = weights @ ((M - mean) * (M - mean).swapaxes(1, 2)).sum((1, 2))
    assert transposed == exact(ic.covariance(cut, cut.T, **options))

    W, projector = (M + M.swapaxes(1, 2)) / 2 - mean, np.eye(n) - np.outer(v, v)
    parts = ic.cut_moments(cut, **options)
    assert v @ mean @ v == exact(parts.identity + parts.spike)
    assert square(v @ W @ v) == exact(parts.along)
    assert square(v @ W @ projector) == exact(parts.across)
    assert square(projector @ W @ projector) / n == exact(parts.bulk)


@settings(max_examples=30)
@given(graphs(max_slots=16))
def test_the_mean_of_a_cut_has_the_mean_of_its_graph_as_its_trace(graph):
    cut = graph.cut(graph.edges[0])
    parts = ic.cut_moments(cut, spike=True)
    assert sympy.expand(ic.n * parts.identity + parts.spike) == ic.mean(graph, spike=True)
    assert parts.spike.subs(ic.beta, 0) == 0
    assert sympy.Poly(parts.spike, ic.beta).LM().as_expr() == ic.beta**graph.degree


def test_a_vector():
    trace = P("abb->a")
    assert ic.mean(trace, spike=True) == ic.beta * sympy.MatrixSymbol("v", ic.n, 1)
    assert ic.variance(trace, spike=True) == ic.n**2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ic.cumulant(ic.melon().cut("a"), 3), "needs a closed graph"),
        (lambda: ic.covariance(ic.melon(), ic.melon().cut("a")), "0 open legs and the other 2"),
        (lambda: ic.mean(P("ab->ab"), shape=(3, 4)), "one size; got 3 and 4"),
        (lambda: ic.mean(ic.distinct(ic.pillow().cut("a"))), "exactly twice"),
        (lambda: ic.cut_moments(ic.melon()), r"g\.cut\(label\)"),
        (lambda: ic.threshold(ic.melon().cut("a")), "needs a closed graph"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ic.InvariantError, match=message):
        call()
