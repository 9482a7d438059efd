"""What plans cost. Nothing here is timed."""

import random
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import invariantc as ic
from invariantc.compiler.cost import machine
from invariantc.compiler.dense.planner import Request, plan
from invariantc.runtime.backends.interpreter import run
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


PRISM = ic.Graph.parse("abc,ade,fbg,hdc,fie,hig")
BIPARTITE = ic.Graph.parse("abc,ade,fbg,hic,hdg,fie")


@pytest.mark.parametrize(
    ("graph", "symmetric", "n", "power", "least", "most"),
    [
        (ic.tetrahedron(), True, 120, 5, 1 / 4, 0.45),  # a general engine: 4
        (ic.tetrahedron().cut("a"), False, 80, 5, 2, 2.4),  # 4
        (ic.gradient(ic.tetrahedron()), False, 80, 5, 3, 3.1),  # 4
        (PRISM, False, 80, 5, 3, 3.1),  # 8
        (BIPARTITE, False, 60, 6, 1 / 3, 0.65),  # 2
        (ic.pillow(0), True, 300, 4, 1 / 2, 0.65),  # 4
        (ic.Graph.parse("abc,gbd,efc,efd->ag"), False, 600, 4, 4, 4.5),  # 8
    ],
    ids=str,
)
def test_flops_and_their_growth(graph, symmetric, n, power, least, most):
    for size in n, 2 * n:
        assert least <= flops(graph, size, symmetric=symmetric) / size**power <= most


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("graph", [ic.tetrahedron(), ic.tetrahedron().cut("b"), PRISM], ids=str)
def test_the_flops_that_are_stated_are_the_ones_done(graph, symmetric):
    X, done = np.ones((61, 61, 61)), []
    schedule = plan(Request([graph.terms], {"T": ic.TensorSpec(X.shape, symmetric)}), 10**9)
    run(schedule, [X], threads=2, tick=done.append)
    assert sum(done) == pytest.approx(schedule.flops, rel=0.02)


def test_one_program_for_many_graphs_does_less_than_one_for_each():
    listed = [graph for degree in (4, 6) for graph in ic.enumerate_graphs(3, degree)]
    listed.remove(BIPARTITE)
    # The rest cost little more than the triangle that five of them contain, in any order.
    for each in listed, listed[::-1]:
        assert flops(each, 60) < 4 * 60**5 < sum(flops(graph, 60) for graph in listed) / 2


def test_blocks_are_written_straight_to_the_result(rng):
    A, B, C = rng.standard_normal((3, 40_000, 8, 8))
    with threadpool_limits(1):
        value, peak = traced_peak(lambda: ic.einsum("bij,bjk,bkl->bil", A, B, C))
    np.testing.assert_allclose(value, A @ B @ C, atol=1e-12)
    assert peak < value.nbytes + 1.5 * 8 * machine.TILE  # one block, of the first product


def test_a_small_evaluation_takes_no_canonical_form_and_still_shares_a_gram_matrix(
    monkeypatch, rng
):
    X = rng.integers(-2, 3, (4, 5, 6))
    term, gram = ic.pillow(0).terms[0], X.reshape(4, -1) @ X.reshape(4, -1).T
    monkeypatch.setattr("invariantc.compiler.ir.network.canonical_form", None)
    schedule = plan(Request([[term]], {"T": ic.TensorSpec(X.shape)}, is_one_off=True), 10**6)
    assert run(schedule, [X.astype(float)])[0] == np.sum(gram**2)
    assert schedule.flops == 2 * 4 * 4 * 30 + 2 * 4 * 4


def test_a_large_evaluation_gets_the_plan_that_compile_makes():
    request = Request([ic.tetrahedron().terms], {"T": ic.TensorSpec((60, 60, 60))})
    assert plan(request._replace(is_one_off=True), 10**9) == plan(request, 10**9)


def test_a_middle_mode_needs_no_transposed_copy_of_the_tensor():
    assert ic.compile(ic.pillow(1), (300, 300, 300)).peak_bytes < 8 * 300**3 / 10


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("threads", [1, 2, 4])
@pytest.mark.parametrize(
    ("graph", "n"), [(ic.tetrahedron(), 70), (PRISM, 56), (ic.pillow(1).cut("a"), 130)], ids=str
)
def test_measured_memory_is_near_the_plan(graph, n, threads, precision, rng):
    X = rng.standard_normal((n, n, n))
    program, tiny = ic.compile(graph, X.shape, precision=precision), X * 1e-30
    with threadpool_limits(threads):
        _, peak = traced_peak(lambda: program(X))
        # Threads need not all be at their peak together. A plan in single precision leaves room
        # for values of an extreme size, which are held in float64.
        least = program.peak_bytes * (0.75 if precision == "double" else 0.25) / threads
        assert least <= peak <= program.peak_bytes + OVERHEAD * threads
        assert traced_peak(lambda: program(tiny))[1] <= program.peak_bytes + OVERHEAD * threads


def test_threads_are_given_up_to_stay_within_the_limit(rng):
    X = rng.standard_normal((70, 70, 70))
    with threadpool_limits(1):
        limit = 2.5 * ic.compile(ic.tetrahedron(), X.shape).peak_bytes
    program = ic.compile(ic.tetrahedron(), X.shape, memory_limit=limit)
    with threadpool_limits(8):
        assert traced_peak(lambda: program(X))[1] <= limit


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
    for part in (
        "matmul",
        "in blocks of",
        "by symmetry",
        "stands for 2",
        "time: about",
        "peak memory: ",
    ):
        assert part in text
    assert f"flops: {program.flops:.3g}" in text
