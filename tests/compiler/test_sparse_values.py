"""Programs with sparse operands against exact integer einsum on the formed tensors."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import opt_einsum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.compiler.cost import machine
from invariantc.compiler.sparse import planner as sparse_planner
from invariantc.compiler.sparse import trees as sparse_trees
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term
from invariantc.runtime.plans import plan_for
from tests.helpers import (
    distinct_by_listing,
    einsum,
    graphs,
    least_memory,
    mode_classes,
    random_shape,
    seeds,
    symmetric_integers,
)


@contextmanager
def never_formed(block=16):
    """Tiny tensors get the steps of vast ones: sparse throughout, and in several blocks."""
    with (
        patch.multiple(sparse_trees, _DENSIFY_WITHIN=0, _DENSIFY_PENALTY=1.0),
        patch.multiple(sparse_planner, _USUAL_BLOCK=block, _LEAST_WIDTH=2),
        patch.multiple(machine, STEP=1e-9),
    ):
        plan_for.cache_clear()
        try:
            yield
        finally:
            plan_for.cache_clear()


def thinned(rng, shape):
    return rng.integers(-2, 3, shape) * (rng.random(shape) < rng.choice([0, 0.1, 0.4, 0.7, 1]))


def shuffled(rng, X):
    """With its entries in any order, and a few zeros among them."""
    indices = rng.permutation(np.argwhere((X != 0) | (rng.random(X.shape) < 0.05)))
    return ic.SparseTensor(indices, X[tuple(indices.T)], X.shape)


def formed(value):
    return value.form() if isinstance(value, ic.SparseTensor) else value


@settings(max_examples=30)
@given(graphs(max_slots=14, max_cuts=2), seeds)
def test_random_graphs_and_cuts(graph, seed):
    rng = np.random.default_rng(seed)
    X = thinned(rng, random_shape(graph, rng, largest=5))
    with never_formed():
        assert np.array_equal(formed(ic.evaluate(graph, shuffled(rng, X))), einsum(graph, X))


@settings(max_examples=10)
@given(graphs(max_slots=8, max_cuts=1), seeds)
def test_sums_over_distinct_indices(graph, seed):
    rng = np.random.default_rng(seed)
    X = thinned(rng, random_shape(graph, rng, largest=3))
    with never_formed():
        value = ic.evaluate(ic.distinct(graph), shuffled(rng, X))
    assert np.array_equal(formed(value), distinct_by_listing(graph, X, mode_classes(graph)))


@settings(max_examples=10)
@given(graphs(max_slots=12, max_cuts=1), seeds)
def test_symmetric_tensors(graph, seed):
    rng = np.random.default_rng(seed)
    X = symmetric_integers(rng, (4,) * graph.order) // 2
    with never_formed():
        value = ic.evaluate(graph, shuffled(rng, X), symmetric=True)
    assert np.array_equal(formed(value), einsum(graph, X))


def random_contraction(rng):
    """Sparse and dense operands, some used twice, with indices on any number of them."""
    sizes = dict(zip("abcdef", rng.choice([1, 3, 3, 3, 5], 6).tolist()))
    arrays, factors = {}, []
    for number in range(rng.integers(1, 6)):
        if arrays and rng.random() < 0.3:
            name = str(rng.choice(list(arrays)))
            labels = [rng.choice([k for k in sizes if sizes[k] == n]) for n in arrays[name].shape]
        else:
            name = f"{'S' if not number or rng.random() < 0.2 else 'D'}{number}"
            labels = rng.choice(list(sizes), rng.integers(1, 4), replace=rng.random() < 0.2)
            shape = [sizes[label] for label in labels]
            arrays[name] = thinned(rng, shape) if name[0] == "S" else rng.integers(-2, 3, shape)
        factors.append(Factor(name, tuple(map(str, labels))))
    used = sorted({label for factor in factors for label in factor.labels})
    out = rng.permutation(used)[: rng.integers(5)].tolist()
    if rng.random() < 0.25:
        out = rng.permutation(sorted(set(factors[0].labels))).tolist()
    parts = [part for name, labels in factors for part in (arrays[name], labels)]
    expected = opt_einsum.contract(*parts, out, optimize="greedy")
    operands = {k: shuffled(rng, v) if k[0] == "S" else v for k, v in arrays.items()}
    return ic.Expression([Term(1, tuple(factors), tuple(out))]), operands, expected


@settings(max_examples=100)
@given(seeds, st.sampled_from([8, 64, 4096]))
def test_any_contraction_with_dense_operands(seed, block):
    expression, operands, expected = random_contraction(np.random.default_rng(seed))
    with never_formed(block):
        assert np.array_equal(formed(ic.evaluate(expression, **operands)), expected)


@settings(max_examples=15)
@given(seeds)
def test_the_usual_plans_within_their_least_memory_and_bound(seed):
    expression, operands, expected = random_contraction(np.random.default_rng(seed))
    shapes = {name: getattr(each, "spec", each.shape) for name, each in operands.items()}
    limit = least_memory(partial(ic.compile, expression, shapes))
    assert ic.compile(expression, shapes, memory_limit=limit).peak_bytes <= limit
    bound = ic.compile(expression, shapes).bind(**operands)
    assert np.array_equal(formed(bound()), expected)
    assert np.array_equal(formed(bound()), expected)


@pytest.mark.parametrize("block", [40, 700])
@pytest.mark.parametrize(
    "text",
    ["ijk,jr,ks,jp,kq->irspq", "ijk,ir,js,kt->rst", "ijk,rst,ir,js,kt->kij", "ijk,jr,kr->ir"],
)
def test_long_uneven_rows_are_summed_in_chunks(text, block):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (4, 40, 50)) * (rng.random((4, 40, 50)).T < [0.1, 0, 0.002, 0.03]).T
    inputs, out = text.split("->")
    sizes = dict(zip("ijk", X.shape))
    arrays = [rng.integers(-2, 3, [sizes.get(k, 2) for k in own]) for own in inputs.split(",")[1:]]
    factors = [Factor(f"x{k}", tuple(own)) for k, own in enumerate(inputs.split(","))]
    operands = {f"x{k}": each for k, each in enumerate([shuffled(rng, X), *arrays])}
    with never_formed(block):
        value = ic.evaluate(ic.Expression([Term(1, tuple(factors), tuple(out))]), **operands)
    assert np.array_equal(formed(value), np.einsum(text, X, *arrays, optimize=True))


def test_a_tensor_is_formed_where_only_that_fits():
    spec = ic.TensorSpec((300,) * 3, storage=ic.Entries(200_000))
    roomy, cramped = (ic.compile(ic.tetrahedron(), spec, memory_limit=k) for k in (1e11, 1e9))
    assert cramped.peak_bytes < 1e9 < roomy.peak_bytes
    assert cramped.flops == ic.compile(ic.tetrahedron(), spec.shape).flops


@pytest.mark.parametrize(
    "text",
    [
        "ijk,jr,kr->ir",
        "ijk,ir,rj,kr->r",
        "ijk,irs,jrs,k->krs",
        "ijk,ir,jr,kr,r->ijkr",
        "ijk,ijr,kr->r",
    ],
)
def test_entrywise_products_of_rows_are_summed_in_a_compiled_loop(text):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (14, 40, 50)) * (rng.random((14, 40, 50)) < 0.01)
    inputs, out = text.split("->")
    sizes = dict(zip("ijk", X.shape))
    arrays = [rng.integers(-2, 3, [sizes.get(k, 3) for k in own]) for own in inputs.split(",")[1:]]
    factors = [Factor(f"x{k}", tuple(own)) for k, own in enumerate(inputs.split(","))]
    operands = {f"x{k}": each for k, each in enumerate([shuffled(rng, X), *arrays])}
    shapes = {name: getattr(each, "spec", each.shape) for name, each in operands.items()}
    with never_formed(), patch.object(sparse_planner, "_WORTH_NUMBA", 0):
        program = ic.compile(ic.Expression([Term(1, tuple(factors), tuple(out))]), shapes)
        assert "blocks of" not in program.explain()
        assert np.array_equal(formed(program(**operands)), np.einsum(text, X, *arrays))
