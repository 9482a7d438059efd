"""What plans cost. Nothing here is timed."""

import random
from functools import partial

import numpy as np
import pytest

import invariantc as ic
from invariantc.compiler.planner import Request, plan
from tests.helpers import least_memory, random_graph, relabelled, traced_peak

OVERHEAD = 30_000  # the interpreter's own objects


def flops(what, n, **options):
    return ic.compile(what, (n, n, n), **options).flops


@pytest.mark.parametrize("n", [60, 120, 240])
def test_the_tetrahedron_takes_a_quarter_of_the_plain_flops(n, rng):
    plain = 4 * n**5
    for graph in ic.tetrahedron(), relabelled(ic.tetrahedron(), rng):
        assert plain / 4 <= flops(graph, n) <= 1.25 * plain / 4


@pytest.mark.parametrize("color", range(3))
def test_a_pillow_is_one_symmetric_product(color):
    assert flops(ic.pillow(color), 100) == pytest.approx(100**4, rel=0.03)


def test_lists_and_symmetric_tensors_share_more():
    pillows = [ic.pillow(color) for color in range(3)]
    assert flops([pillows[0], ic.melon().cut("a")], 50) == flops(pillows[0], 50)
    assert flops(pillows, 50, symmetric=True) < 0.35 * flops(pillows, 50)


def test_the_tetrahedron_needs_no_fourth_power_of_memory():
    assert ic.compile(ic.tetrahedron(), (200, 200, 200)).peak_bytes < 20e6


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("limit", [300_000, 2_000_000, None])
@pytest.mark.parametrize(
    "graph", [ic.melon(), ic.pillow(1), ic.tetrahedron(), ic.tetrahedron().cut("b")], ids=str
)
def test_measured_memory_stays_within_the_limit(graph, limit, dtype, rng):
    X = rng.standard_normal((40, 45, 50)).astype(dtype)
    program = ic.compile(graph, X.shape, memory_limit=limit)
    program(X)  # plans the conversion, if there is one
    _, peak = traced_peak(lambda: program(X))
    assert peak <= (program.peak_bytes if dtype is np.float64 else program.memory_limit) + OVERHEAD


def test_a_large_single_precision_tensor_is_never_copied_whole():
    X = np.ones((200, 200, 100), dtype=np.float32)
    value, peak = traced_peak(lambda: ic.evaluate(ic.melon(), X))
    assert value == X.size
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("graph", [ic.tetrahedron(), ic.melon().cut("a")], ids=str)
def test_a_refusal_names_the_least_limit_that_works(graph):
    compile_ = partial(ic.compile, graph, (100, 100, 100))
    least = least_memory(compile_)
    assert compile_(memory_limit=least).peak_bytes <= least
    with pytest.raises(ic.MemoryLimitError, match=f"at least {least} bytes"):
        compile_(memory_limit=least - 1)


def test_a_result_too_large_for_the_machine_is_refused_without_allocating():
    X = np.broadcast_to(1.0, (300, 300, 300))
    outer = ic.Graph.parse("abc,def->abcdef")

    def refusal():
        with pytest.raises(ic.MemoryLimitError) as caught:
            ic.evaluate(outer, X)
        return caught.value

    error, peak = traced_peak(refusal)
    assert error.least >= 8 * 300**6
    assert peak < X.nbytes / 10


def test_a_program_that_would_never_finish_is_not_started():
    with pytest.raises(ic.LimitError, match="flops"):
        ic.evaluate(ic.tetrahedron(), np.broadcast_to(1.0, (5000, 5000, 5000)))


@pytest.mark.parametrize(("degree", "message"), [(80, "flops"), (1000, "1000 factors")])
def test_huge_graphs_are_refused_before_they_are_tiled(degree, message, rng):
    with pytest.raises(ic.LimitError, match=message):
        ic.compile(random_graph(rng, 3, degree), (30, 30, 30))


def test_planning_repeats_and_leaves_global_random_state_alone(rng):
    graph = random_graph(rng, 3, 16)
    before = random.getstate()
    specs = {"T": ic.TensorSpec((5, 6, 7))}
    assert plan(Request([graph.terms], specs), 10**8) == plan(Request([graph.terms], specs), 10**8)
    assert random.getstate() == before


def test_explain_tells_the_steps_the_sharing_and_the_costs():
    program = ic.compile(ic.tetrahedron(), (120, 120, 120))
    text = program.explain()
    for part in "matmul", "in blocks of", "by symmetry", "stands for 2", "peak memory: ":
        assert part in text
    assert f"flops: {program.flops:.3g}" in text
