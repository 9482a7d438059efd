"""Sparse tensors as users meet them: making them, their results, their costs and bad input."""

import pickle
from unittest.mock import patch

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array

import invariantc as ic
from invariantc.arrays import patterns
from invariantc.runtime.programs import Programs
from tests.helpers import least_memory, traced_peak

W, Y = ic.Tensor(3, name="W"), ic.Tensor(3, name="Y")
A, B, C = (ic.Tensor(2, name=name) for name in "ABC")
a, i, j, k, p, q, r, s = ic.indices("a i j k p q r s")
MTTKRP = ic.contract(W[i, j, k] * B[j, r] * C[k, r], out=(i, r))
MODEL = ic.contract(W[i, j, k] * A[i, r] * B[j, r] * C[k, r], out=(i, j, k))
NORMAL = ic.contract(W[i, j, k] * B[j, r] * C[k, s] * B[j, p] * C[k, q], out=(i, r, s, p, q))
GRAM_TIMES = ic.contract(W[i, j, k] * W[a, j, k] * A[a, r], out=(i, r))


def scattered(rng, shape, count):
    indices = rng.permutation(np.unique(rng.integers(shape, size=(count, len(shape))), axis=0))
    return ic.SparseTensor(indices, rng.integers(1, 5, len(indices)), shape)


def operands_of(expression, X, rng, rank=3):
    every = {name: rng.integers(-2, 3, (n, rank)).astype(float) for name, n in zip("ABC", X.shape)}
    names = {factor.name for term in expression.terms for factor in term.factors}
    return {name: every.get(name, X) for name in names}


def compiled(expression, operands, **options):
    shapes = {name: getattr(each, "spec", each.shape) for name, each in operands.items()}
    return ic.compile(expression, shapes, **options)


def test_entries_keep_their_order_and_are_copies():
    indices, values = np.array([[1, 2], [0, 1]], np.uint8), np.array([5.0, 7.0])
    X = ic.SparseTensor(indices, values, (2, 3))
    indices[0], values[0] = 0, 0
    for each in X, pickle.loads(pickle.dumps(X)):
        assert each.indices.tolist() == [[1, 2], [0, 1]]
        assert each.form().tolist() == [[0, 7, 0], [0, 0, 5]]
    assert not X.values.flags.writeable
    assert not X.indices.flags.writeable
    assert X.spec == ic.TensorSpec((2, 3), storage=ic.Entries(2))


def test_scipy_arrays_are_operands(rng):
    X = scattered(rng, (9, 8, 7), 50).form()
    assert np.array_equal(ic.SparseTensor.of(X).form(), X)
    assert ic.evaluate(ic.Graph.parse("ab,ab"), csr_array(X[0])) == np.sum(X[0] ** 2)
    try:
        given = coo_array(X)
    except (TypeError, ValueError):
        pytest.skip("this SciPy has no sparse arrays of order 3")
    expected = ic.evaluate(ic.tetrahedron(), X)
    assert ic.evaluate(ic.tetrahedron(), given) == expected
    assert Programs().evaluate("value", ic.tetrahedron(), T=given) == expected


@pytest.mark.parametrize(
    ("indices", "values", "shape", "message"),
    [
        ([[0, 1], [1, 1], [0, 1]], [1, 2, 3], (2, 2), r"\(0, 1\) are repeated"),
        ([[0, 1], [2, 1]], [1, 2], (2, 2), r"entry 1 .* \(2, 1\).* out of range"),
        ([[0, -1]], [1], (2, 2), "out of range"),
        ([[0.5, 1]], [1], (2, 2), "must be integers"),
        ([[0, 1]], [1], (2, 2, 2), "3 columns"),
        ([[0, 1]], [1, 2], (2, 2), "one number for each"),
        ([[0, 1]], [1j], (2, 2), "real numbers"),
        ([[0, 1]], [1], (2, 0), "empty"),
    ],
)
def test_bad_entries_are_named(indices, values, shape, message):
    with pytest.raises(ic.InvariantError, match=message):
        ic.SparseTensor(indices, values, shape)


def test_bad_calls_are_named(rng):
    X = ic.SparseTensor([[0, 1, 2], [1, 1, 1]], [1, 2], (3, 3, 3))
    with pytest.raises(ic.DataError, match=r"infinite entry at \(1, 1, 1\)"):
        ic.evaluate(ic.tadpole(), X.with_values([1, np.inf]))
    with pytest.raises(ic.DataError, match="NaN"):  # in a row that no entry reads
        ic.evaluate(MTTKRP, W=X, B=[[np.nan], [1], [1]], C=np.ones((3, 1)))
    with pytest.raises(ic.DataError, match="not symmetric"):
        ic.evaluate(ic.melon(), X, symmetric=True)
    with pytest.raises(ic.ShapeError, match=r"is a SparseTensor, but .* an array"):
        ic.compile(ic.melon(), X.shape)(X)
    with pytest.raises(ic.ShapeError, match=r"is an array, but .* a SparseTensor"):
        ic.compile(ic.melon(), X.spec)(X.form())
    with pytest.raises(ic.DataError, match=r"form\(\)"):
        np.asarray(X)
    with pytest.raises(ic.DataError, match="would take"):
        scattered(rng, (10**6,) * 3, 5).form()


def test_a_model_at_the_stored_entries_shares_their_pattern(rng):
    X = scattered(rng, (30, 40, 50), 500)
    operands = operands_of(MODEL, X, rng)
    rows = [operands[name][column] for name, column in zip("ABC", X.indices.T)]
    expected = X.values * np.prod(rows, axis=0).sum(1)
    model = ic.evaluate(MODEL, **operands)
    assert model.pattern is X.pattern
    assert np.array_equal(model.values, expected)

    residual = ic.contract(Y[i, j, k], out=(i, j, k)) - MODEL
    same = ic.evaluate(residual, Y=X.with_values(X.values + 1), **operands)
    assert np.array_equal(same.values, X.values + 1 - expected)
    other = scattered(rng, X.shape, 900)
    union = ic.evaluate(residual, Y=other, **operands)
    assert np.array_equal(union.form(), other.form() - model.form())


@pytest.mark.parametrize("expression", [MTTKRP, NORMAL, GRAM_TIMES])
def test_new_values_on_a_pattern_need_no_sorting(expression, rng):
    X = scattered(rng, (30, 40, 50), 800)
    operands = operands_of(expression, X, rng)
    bound = compiled(expression, operands).bind(**operands)
    bound()
    operands["W"] = X.with_values(rng.integers(-3, 4, len(X.values)))
    with patch.object(patterns, "_sorted", side_effect=AssertionError):
        value = bound(W=operands["W"])
    assert np.array_equal(value, ic.evaluate(expression, **operands | {"W": operands["W"].form()}))


def test_operators_batches_moments_and_other_counts(rng):
    X = scattered(rng, (20, 30, 40), 600)
    cut, vector = ic.distinct(ic.melon().cut("a")), rng.integers(-2, 3, 20)
    assert np.array_equal(ic.linear_operator(cut, X) @ vector, ic.evaluate(cut, X.form()) @ vector)

    factors = {"B": rng.integers(3, size=(4, 30, 2)), "C": rng.integers(3, size=(40, 2))}
    sparse, dense = (ic.evaluate(MTTKRP, W=each, batch=True, **factors) for each in (X, X.form()))
    assert np.array_equal(sparse, dense)

    product, moments = ic.contract(W[i, j, k] * B[j, p], out=(i, p)), rng.integers(3, size=(4, 30))
    second = ic.MomentTensor(moments, 2)
    expected = ic.evaluate(product, W=X.form(), B=second.form())
    assert np.array_equal(Programs().evaluate("product", product, W=X, B=second), expected)

    more = scattered(rng, X.shape, 5000)
    assert ic.compile(ic.pillow(), X.spec)(more) == ic.evaluate(ic.pillow(), more.form())


@pytest.mark.parametrize("size", [10**5, 10**12])
def test_coordinates_past_any_integer_code(size, rng):
    small = scattered(rng, (5, 5, 5), 40)
    places = rng.choice(size, 5, replace=False)
    vast = ic.SparseTensor(places[small.indices], small.values, (size,) * 3)
    graphs = [ic.melon(), ic.pillow(1), ic.tadpole(), ic.distinct(ic.tetrahedron())]
    assert ic.evaluate(graphs, vast) == ic.evaluate(graphs, small.form())


@pytest.mark.parametrize("expression", [MTTKRP, MODEL, NORMAL, GRAM_TIMES])
def test_costs_follow_the_entries(expression):
    def program(size, count):
        shapes = {"W": ic.TensorSpec((size,) * 3, storage=ic.Entries(count))}
        names = {factor.name for factor in expression.terms[0].factors}
        return ic.compile(expression, {name: shapes.get(name, (size, 3)) for name in names})

    usual, fuller, wider = program(5000, 10**6), program(5000, 4 * 10**6), program(10**5, 10**6)
    assert 3 < fuller.flops / usual.flops < 5
    assert wider.flops < 3 * usual.flops
    assert max(usual.peak_bytes, wider.peak_bytes) < 300 * 10**6
    assert "held as 1000000 entries" in usual.explain()


@pytest.mark.parametrize("expression", [MTTKRP, MODEL, NORMAL, GRAM_TIMES, ic.tetrahedron()])
def test_a_run_stays_within_the_least_limit(expression, rng):
    X = scattered(rng, (2000,) * 3, 20_000)
    operands = operands_of(expression, X, rng)
    limit = least_memory(lambda **options: compiled(expression, operands, **options))
    program = compiled(expression, operands, memory_limit=1.2 * limit)
    ic.evaluate(ic.pillow(), scattered(rng, (50,) * 3, 5))  # loads scipy.sparse
    assert traced_peak(lambda: program(**operands))[1] < 1.2 * limit


def test_a_product_that_crowded_entries_would_make_vast_is_refused():
    count = 20_000
    fibre = np.stack([np.arange(count), *np.zeros((2, count), int)], axis=1)
    X = ic.SparseTensor(fibre, np.ones(count), (10**5,) * 3)
    program = ic.compile(ic.tetrahedron(), X.spec, memory_limit=1e8)
    for shift in range(3):  # some mode is the first to be joined
        try:
            value = program(ic.SparseTensor(np.roll(fibre, shift, 1), X.values, X.shape))
        except ic.MemoryLimitError as error:
            value, least = None, error.least
        assert value in (None, count**2)
    assert least > 8 * count**2
    # A Gram matrix that is only applied is never formed, so it is safe.
    assert ic.evaluate(GRAM_TIMES, W=X, A=np.ones((10**5, 1)), memory_limit=1e8).max() == count
