from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from tests.helpers import distinct_by_listing, graphs, mode_classes, random_shape, seeds

A, B, v = ic.Tensor(2, name="A"), ic.Tensor(2, name="B"), ic.Tensor(1, name="v")
i, j, k = ic.indices("i j k")


def test_like_terms_add_up():
    renamed = ic.Graph.parse("xyz,xyz")
    assert ic.melon() + renamed == 2 * ic.melon() == np.int64(4) * ic.melon() / 2
    assert sum([ic.melon(), ic.pillow()]) - ic.pillow() == 1 * ic.melon()
    assert (ic.melon() / 3).terms[0].coefficient == Fraction(1, 3)
    assert ic.contract(A[i, j] * v[j], out=i) == ic.contract(v[i] * A[k, i], out=[k])
    assert ic.contract(A[i, j] * v[j], out=i) != ic.contract(A[j, i] * v[j], out=i)


def test_arithmetic_has_the_values_it_should(rng):
    X = rng.integers(-3, 4, (2, 3, 4))
    melon, pillow = ic.evaluate([ic.melon(), ic.pillow()], X)
    expression = (ic.melon() - 3) * (0.5 * ic.pillow() + ic.melon()) - ic.pillow()
    assert ic.evaluate(expression, X) == (melon - 3) * (pillow / 2 + melon) - pillow
    cut = ic.melon().cut("b")
    assert np.array_equal(ic.evaluate(cut - cut.T, X), np.zeros((3, 3)))


def test_identities(rng):
    a = rng.integers(-3, 4, (3, 3))
    assert ic.evaluate(ic.contract(A[i, j] * ic.delta(i, j)), a) == np.trace(a)
    shifted = ic.contract(A[i, j] - 2 * ic.delta(i, j), out=(i, j))
    assert np.array_equal(ic.evaluate(shifted, a), a - 2 * np.eye(3))
    diagonal = ic.contract(v[i] * ic.delta(i, k) * ic.delta(k, j), out=(i, j))
    assert np.array_equal(ic.evaluate(diagonal, a[0]), np.diag(a[0]))
    repeated = ic.contract(A[i, j] + v[j], out=(i, j))
    assert np.array_equal(ic.evaluate(repeated, A=a[:2], v=a[2]), a[:2] + a[2])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ic.contract(A[i, j], out=(k,)), "'k' is in out but not in"),
        (lambda: ic.contract(A[i, j], out=(i, i)), "twice in out"),
        (lambda: ic.compile(ic.contract(A[i, j] * ic.delta(k, k)), (2, 2)), "a value for n"),
        (lambda: ic.melon() + ic.melon().cut("a"), "0 open indices to one with 2"),
        (lambda: ic.melon() + ic.melon(4), "different names"),
        (lambda: ic.melon() * float("nan"), "finite"),
        (lambda: ic.melon() * 10**400, "range of float64"),
        (lambda: ic.melon() / 0, "other than zero"),
    ],
)
def test_bad_expressions(build, message):
    with pytest.raises(ic.GraphError, match=message):
        build()


@settings(max_examples=60)
@given(graphs(max_slots=8, max_cuts=1), seeds, st.booleans())
def test_distinct_sums_match_listing_the_indices(graph, seed, symmetric):
    rng = np.random.default_rng(seed)
    shape = (3 + (len(graph.edges) < 5),) * graph.order if symmetric else random_shape(graph, rng)
    X = rng.integers(-3, 4, shape)
    classes = [0] * graph.order if symmetric else mode_classes(graph)
    expected = distinct_by_listing(graph, X, classes)
    assert np.array_equal(ic.evaluate(ic.distinct(graph, symmetric), X), expected)


def test_distinct_over_six_indices_of_one_class(rng):
    X = rng.integers(-3, 4, (6, 6, 6))
    expected = distinct_by_listing(ic.tetrahedron(), X, [0, 0, 0])
    assert expected != 0
    assert ic.evaluate(ic.distinct(ic.tetrahedron(), symmetric=True), X) == expected
