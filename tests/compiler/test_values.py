"""Compiled programs against exact integer einsum."""

from functools import partial

import numpy as np
import opt_einsum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.compiler.dense.lowering import lower
from invariantc.compiler.dense.planner import Request, plan_outputs
from invariantc.compiler.ir.kernels import Policy
from invariantc.runtime.backends.interpreter import run
from tests.helpers import (
    CORPUS,
    einsum,
    graphs,
    least_memory,
    melon_ring,
    miniature_machine,
    mode_classes,
    random_shape,
    seeds,
    symmetric_integers,
)


@settings(max_examples=300)
@given(graphs(max_slots=24, max_cuts=2), seeds)
def test_random_graphs_and_cuts(graph, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, random_shape(graph, rng, largest=5))
    for value in ic.evaluate(graph, X), ic.compile(graph, X.shape)(X):  # without a search, and with
        assert np.array_equal(value, einsum(graph, X))


@settings(max_examples=60)
@given(graphs(max_cuts=1), seeds, st.sampled_from([1, 1.5, 4]), st.sampled_from([np.int8, float]))
def test_tight_memory_limits(graph, seed, slack, dtype):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, random_shape(graph, rng))
    limit = slack * least_memory(partial(ic.compile, graph, X.shape))
    program = ic.compile(graph, X.shape, memory_limit=limit)
    assert program.peak_bytes <= limit
    assert np.array_equal(program(X.astype(dtype)), einsum(graph, X))


@settings(max_examples=200)
@given(graphs(max_cuts=1), seeds, st.sampled_from([12, 30, 90]), st.booleans(), st.booleans())
def test_every_tiling_with_ragged_blocks(graph, seed, cap, load, symmetric):
    rng = np.random.default_rng(seed)
    shape = (3,) * graph.order if symmetric else random_shape(graph, rng, largest=5)
    X = symmetric_integers(rng, shape) if symmetric else rng.integers(-1, 2, shape)
    outputs, _ = plan_outputs(Request([graph.terms], {"T": ic.TensorSpec(shape, symmetric)}, load))
    [value] = run(lower(outputs, ["T"], Policy(cap)), [X if load else X.astype(float)])
    assert np.array_equal(value, einsum(graph, X))


@settings(max_examples=60)
@given(graphs(max_cuts=1), seeds, st.booleans(), st.sampled_from(["double", "single"]))
def test_the_plans_of_large_tensors_in_miniature(graph, seed, symmetric, precision):
    rng = np.random.default_rng(seed)
    shape = (5,) * graph.order if symmetric else random_shape(graph, rng, largest=7)
    X = symmetric_integers(rng, shape) if symmetric else rng.integers(-2, 3, shape)
    with miniature_machine():
        given = X.astype(rng.choice([float, np.int8]))
        value = ic.evaluate(graph, given, symmetric=symmetric, precision=precision)
    error = 0 if precision == "double" else 1e-6 * einsum(graph, np.abs(X))
    assert np.all(np.abs(value - einsum(graph, X)) <= error)


@pytest.mark.parametrize("symmetric", [False, True])
def test_small_graphs_and_their_cuts_in_miniature(symmetric, rng):
    X = symmetric_integers(rng, (7, 7, 7)) if symmetric else rng.integers(-2, 3, (7, 9, 8))
    kind = "symmetric" if symmetric else "colored"
    closed = [graph for degree in (4, 6) for graph in ic.enumerate_graphs(3, degree, kind)]
    listed = closed + [graph.cuts()[-1] for graph in closed]
    with miniature_machine():
        for graph in closed:
            assert ic.evaluate(graph, X.astype(float), symmetric=symmetric) == einsum(graph, X)
        values = ic.evaluate(listed, X.astype(float), symmetric=symmetric)
    assert all(np.array_equal(v, einsum(g, X)) for v, g in zip(values, listed, strict=True))


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
@pytest.mark.parametrize("limit", [None, 400_000])
def test_the_corpus_at_sizes_that_use_blas(path, limit, rng):
    graph = ic.Graph.load(path)
    sizes = [19, 13, 17] if graph.order == 3 else [7, 9, 8, 6]
    X = rng.integers(-2, 3, [sizes[name] for name in mode_classes(graph)])
    assert np.array_equal(ic.compile(graph, X.shape, memory_limit=limit)(X), einsum(graph, X))


@settings(max_examples=200)
@given(seeds, st.booleans())
def test_several_operands_with_shared_indices(seed, tight):
    rng = np.random.default_rng(seed)
    sizes = dict(zip(ic.indices("a b c d e"), rng.integers(1, 5, 5).tolist()))
    labels = list(sizes)
    arrays, product, arguments, used = {}, 1, [], []
    for _ in range(rng.integers(1, 6)):
        chosen = [labels[k] for k in rng.integers(5, size=rng.integers(0, 4))]
        shape = tuple(sizes[index] for index in chosen)
        name = "A" + "_".join(map(str, shape))  # operands of one shape are one array
        arrays.setdefault(name, np.asarray(rng.integers(-3, 4, shape)))
        product = ic.Tensor(len(shape), name)[chosen] * product
        arguments += [arrays[name], [labels.index(index) for index in chosen]]
        used = list(dict.fromkeys(used + chosen))
    out = [used[k] for k in rng.permutation(len(used))[: rng.integers(4)]]
    evaluate = partial(ic.evaluate, ic.contract(product, out), **arrays)
    expected = np.einsum(*arguments, [labels.index(index) for index in out])
    assert np.array_equal(
        evaluate(memory_limit=least_memory(evaluate) if tight else None), expected
    )
    shapes = {name: array.shape for name, array in arrays.items()}
    assert np.array_equal(ic.compile(ic.contract(product, out), shapes)(**arrays), expected)
    with miniature_machine():  # small whole numbers are exact in float32 too
        assert np.array_equal(evaluate(precision="double" if tight else "single"), expected)


@given(graphs(max_cuts=1), seeds)
def test_values_survive_rotations(graph, seed):
    rng = np.random.default_rng(seed)
    X = rotated = rng.standard_normal(random_shape(graph, rng))
    classes = mode_classes(graph)
    if graph.legs:  # the two legs were one edge, and rotate together
        slots = [v.index(leg) for leg in graph.legs for v in graph.vertices if leg in v]
        classes = [classes[slots[0]] if name == classes[slots[1]] else name for name in classes]
        X = rotated = rng.standard_normal([X.shape[name] for name in classes])
    rotations = {c: np.linalg.qr(rng.standard_normal((X.shape[c],) * 2)).Q for c in classes}
    for name in classes:
        rotated = np.tensordot(rotated, rotations[name], (0, 1))
    expected = ic.evaluate(graph, X)
    if graph.legs:
        rotation = rotations[classes[slots[0]]]
        expected = rotation @ expected @ rotation.T
    tolerance = 1e-11 * np.max(einsum(graph, np.abs(X) + np.abs(rotated)))
    assert np.allclose(ic.evaluate(graph, rotated), expected, rtol=0, atol=tolerance)


def test_a_list_is_one_program(rng):
    X = rng.integers(-2, 3, (3, 4, 5))
    listed = [g for degree in (2, 4, 6) for g in ic.enumerate_graphs(3, degree, connected=False)]
    listed += [ic.melon().cut("a"), ic.melon().cut("a")]
    values = ic.evaluate(listed, X)
    assert all(np.array_equal(v, einsum(g, X)) for v, g in zip(values, listed, strict=True))
    assert not np.shares_memory(values[-1], values[-2])


def test_a_ring_of_forty_vertices(rng):
    ring = melon_ring(40)
    X = rng.standard_normal((5, 6, 7)) / 6
    gram = opt_einsum.contract("abc,dbc->ad", X, X)
    assert ic.evaluate(ring, X) == pytest.approx(np.trace(np.linalg.matrix_power(gram, 20)))
