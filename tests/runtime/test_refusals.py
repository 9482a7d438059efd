"""The limit that a ``MemoryLimitError`` names works, whatever limit was tried first."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from tests.compiler.test_sparse_values import formed, never_formed, random_contraction
from tests.helpers import graphs, least_memory, mode_classes, seeds, traced_peak
from tests.streaming import Chunked

limits = st.sampled_from([1, 3000, 50_000, 400_000])


def on_second_try(call, limit):
    try:
        return call(memory_limit=limit)
    except ic.MemoryLimitError as error:
        refusal = error
    assert refusal.limit == limit < refusal.least
    return call(memory_limit=refusal.least)


def shape_for(graph, sizes, rng):
    chosen = rng.choice(sizes, graph.order)
    return tuple(int(chosen[name]) for name in mode_classes(graph))


def scattered(rng, shape, count, crowding=1):
    """With ``crowding`` above 1, most entries lie in a few slices."""
    indices = np.unique((rng.random((count, len(shape))) ** crowding * shape).astype(int), axis=0)
    return ic.SparseTensor(indices, rng.choice([-1, 1], len(indices)), shape)


def crowded(rng, shape, count=200):
    return scattered(rng, shape, count, rng.choice([1, 3, 8], len(shape)))


@settings(max_examples=30)
@given(graphs(max_cuts=1), seeds, limits)
def test_evaluate_on_any_pattern(graph, seed, limit):
    rng = np.random.default_rng(seed)
    call = partial(ic.evaluate, graph, crowded(rng, shape_for(graph, [12, 40, 200], rng)))
    assert np.array_equal(formed(on_second_try(call, limit)), formed(call()))


@settings(max_examples=30)
@given(seeds)
def test_any_contraction_of_sparse_and_dense_operands(seed):
    expression, operands, expected = random_contraction(np.random.default_rng(seed))
    with never_formed():
        value = on_second_try(partial(ic.evaluate, expression, **operands), 1)
    assert np.array_equal(formed(value), expected)


@settings(max_examples=20)
@given(graphs(max_cuts=1), seeds, st.booleans())
def test_compile_for_even_scatter_and_a_call_for_any(graph, seed, is_bound):
    rng = np.random.default_rng(seed)
    shape = shape_for(graph, [12, 40, 200], rng)

    def call(X, memory_limit):
        program = ic.compile(graph, X.spec, memory_limit=memory_limit)
        return formed(program.bind(X)() if is_bound else program(X))

    even, uneven = scattered(rng, shape, 200), crowded(rng, shape)
    least = least_memory(partial(ic.compile, graph, even.spec))
    value = ic.compile(graph, even.spec, memory_limit=least)(even)
    assert np.array_equal(formed(value), call(even, None))
    least = least_memory(partial(ic.compile, graph, uneven.spec))
    assert np.array_equal(on_second_try(partial(call, uneven), least), call(uneven, None))


@pytest.mark.parametrize("graph", [ic.tetrahedron(), ic.pillow(), ic.melon().cut("a")], ids=str)
def test_the_limit_holds_the_run_and_is_not_far_above_it(graph, rng):
    call = partial(ic.evaluate, graph, scattered(rng, (300, 300, 300), 3000, crowding=6))
    least = least_memory(call)
    _, peak = traced_peak(partial(call, memory_limit=least))
    assert peak <= least
    with pytest.raises(ic.MemoryLimitError):
        call(memory_limit=least / 2)


@settings(max_examples=30)
@given(graphs(max_slots=12, max_cuts=1), seeds, limits, st.booleans(), st.booleans())
def test_dense_and_streamed_programs_and_batches(graph, seed, limit, batch, is_streamed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (3,) * batch + shape_for(graph, [3, 6, 10], rng))
    stored = Chunked(X, tuple(int(rng.integers(n // 2, n)) + 1 for n in X.shape))
    call = partial(ic.evaluate, graph, stored if is_streamed else X, batch=batch)
    assert np.array_equal(on_second_try(call, limit), ic.evaluate(graph, X, batch=batch))


DRIVERS = {
    "detect": lambda X, **limit: ic.detect(X, ic.tetrahedron(), **limit).z_score,
    "sigma": lambda X, **limit: ic.detect(X, ic.pillow(), sigma=1, **limit).z_score,
    "recover": lambda X, **limit: ic.recover(X, ic.tetrahedron(), **limit).beta,
    "recover_all": lambda X, **limit: ic.recover_all(X, 1, **limit)[0].beta,
}


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("storage", ["sparse", "nearly symmetric", "dense", "streamed"])
def test_drivers(driver, storage, rng):
    X, _ = ic.spiked_tensor((13, 13, 13), 60, rng=0)
    if storage in ("sparse", "nearly symmetric"):
        X = np.pad(X[:5, :5, :5], (0, 55)) + scattered(rng, (60,) * 3, 150, crowding=4).form()
    if storage == "nearly symmetric":
        X = (X + X.transpose(1, 0, 2)) * (rng.random(X.shape) < 0.9)
    store = {"dense": np.asarray, "streamed": partial(Chunked, chunks=(7, 7, 7))}
    call = partial(DRIVERS[driver], store.get(storage, ic.SparseTensor.of)(X))
    assert on_second_try(call, 100) == pytest.approx(call())


@pytest.mark.parametrize(
    "driver", [partial(ic.recover, method="homotopy"), partial(ic.recover_all, rank=10)]
)
def test_a_driver_allows_for_its_later_stages(driver):
    X, _ = ic.spiked_tensor((12, 12, 12), list(range(100, 1100, 100)), rng=0)
    driver(X, memory_limit=least_memory(partial(driver, X)))


def test_a_driver_allows_for_its_result_and_its_work(rng):
    X = scattered(rng, (70_000,) * 3, 50)
    found = on_second_try(partial(ic.recover, X.with_values(np.arange(1, 51))), 1)
    assert found.beta == pytest.approx(50)
