"""Threads, single precision and the progress bar."""

import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import invariantc as ic
from invariantc.arrays.system import threads
from invariantc.compiler.dense.planner import Request, plan
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term
from invariantc.runtime import progress
from invariantc.runtime.backends.interpreter import run
from tests.helpers import einsum

SHAPE = (50, 50, 50)


def test_values_repeat_to_the_last_bit_on_any_number_of_threads(rng):
    X, before = rng.standard_normal(SHAPE), threadpool_info()
    program = ic.compile(ic.tetrahedron().cut("a"), SHAPE)
    assert "in parallel" in program.explain()
    expected = program(X)
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(value, expected) for value in pool.map(program, [X] * 18))
    assert threadpool_info() == before
    on_two, on_five = (threadpool_limits.wrap(count)(lambda: program(X))() for count in (2, 5))
    assert np.array_equal(on_two, on_five)


@pytest.mark.parametrize("allowed", [1, 2])
def test_no_more_threads_work_than_blas_is_allowed(allowed, monkeypatch):
    workers, matmul = set(), np.matmul

    def noting(*arguments, **options):
        workers.add(threading.get_ident())
        return matmul(*arguments, **options)

    monkeypatch.setattr(np, "matmul", noting)
    with threadpool_limits(allowed):
        assert ic.evaluate(ic.tetrahedron(), np.ones(SHAPE)) == 50**6
    assert 1 <= len(workers) <= allowed


def test_a_call_does_not_wait_for_a_long_one(monkeypatch):
    monkeypatch.setattr(threads, "_LONGEST_WAIT", 0.01)
    before = threadpool_info()
    with threads.BLAS.held_to_one(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(ic.evaluate, ic.tetrahedron(), np.ones(SHAPE)).result(60) == 50**6
    assert threadpool_info() == before


def test_an_interrupt_stops_the_threads_and_restores_blas():
    schedule = plan(Request([ic.tetrahedron().terms], {"T": ic.TensorSpec((100,) * 3)}), 10**9)
    before, done = (threading.active_count(), threadpool_info()), []

    def interrupt(flops):
        done.append(flops)
        if len(done) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(schedule, [np.ones((100,) * 3)], threads=2, tick=interrupt)
    assert sum(done) < schedule.flops / 2
    assert (threading.active_count(), threadpool_info()) == before


@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
@pytest.mark.parametrize(
    ("graph", "shape"), [(ic.tetrahedron(), (80, 80, 80)), (ic.pillow(0), (200, 150, 150))], ids=str
)
def test_single_precision_is_off_by_a_sliver_of_the_noise(graph, shape, scale, rng):
    X = rng.standard_normal(shape) * scale
    program = ic.compile(graph, shape, precision="single")
    assert "float32" in program.explain()
    deviation = float(ic.variance(graph, shape=shape)) ** 0.5 * scale**4
    assert 0 < abs(program(X) - ic.evaluate(graph, X)) < 1e-3 * deviation


@pytest.mark.parametrize("scales", [(1e-25, 1e25, 1), (1e17, 1e17, 1e17), (1e-6, 1e-6, 1e-6)])
def test_a_chain_in_single_precision_leaves_float32_where_it_would_overflow(scales, rng):
    A, B, C = (scale * rng.standard_normal((500, 500)) for scale in scales)
    exact = A @ B @ C
    error = np.abs(ic.einsum("ij,jk,kl", A, B, C, precision="single") - exact).max()
    assert 0 < error / np.abs(exact).max() < 1e-5


def test_a_brief_call_keeps_every_check(rng):
    program, X = ic.compile(ic.melon().cut("a"), (3, 4, 5)), rng.integers(-2, 3, (3, 4, 5))
    for given in X, X.astype(">f8"), np.asfortranarray(X, "f2"), np.repeat(X * 1.0, 2, 2)[..., ::2]:
        assert np.array_equal(program(given), np.einsum("abc,dbc", X, X))
    assert np.isfinite(program(X * 1e150)).all()  # although its sum of squares is not
    for wrong, cause in (np.nan, "NaN"), (1e200, "too large"):
        with pytest.raises(ic.DataError, match=cause):
            program(X * wrong)
    with pytest.raises(ic.DataError):
        program(np.ma.masked_equal(X, 0))
    with pytest.raises(ic.GraphError, match="no operand 'U'"):
        program(T=X, U=X)


def test_long_sums_are_not_done_in_single_precision():
    X = np.full((200, 300, 300), 1 + 2**-11, dtype=np.float32)
    gram = ic.evaluate(ic.melon().cut("a"), X, precision="single")
    assert np.allclose(gram, 300**2 * (1 + 2**-11) ** 2, rtol=1e-5, atol=0)
    assert ic.evaluate(ic.melon(), X, precision="single") == X.size * (1 + 2**-11) ** 2
    with pytest.raises(ic.InvariantError, match="precision must be 'double' or 'single'"):
        ic.compile(ic.melon(), X.shape, precision="half")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "is_long", "is_shown"),
    [(Terminal, True, True), (Terminal, False, False), (io.StringIO, True, False)],
)
def test_only_a_long_run_in_a_terminal_shows_its_cost_and_progress(
    stream, is_long, is_shown, monkeypatch, rng
):
    X = rng.integers(-2, 3, (9, 9, 9))
    program = ic.compile(ic.tetrahedron(), X.shape, memory_limit=60_000)  # so that it has a loop
    monkeypatch.setattr(progress, "LONG_SECONDS", 0 if is_long else 1)
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setenv("TERM", "xterm")
    for name in "TTY_INTERACTIVE", "TTY_COMPATIBLE":
        monkeypatch.delenv(name, raising=False)
    assert program(X) == einsum(ic.tetrahedron(), X)
    shown = sys.stderr.getvalue()
    assert bool(shown) == is_shown
    assert not is_shown or (f"{program.flops:.2g} flops, about" in shown and "100%" in shown)


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("ijk,jr,kr->ir", {"i": 301, "j": 301, "k": 150, "r": 16}),
        ("bik,bkr->bir", {"b": 24, "i": 1301, "k": 70, "r": 40}),
    ],
)
def test_a_tall_matrix_is_multiplied_in_panels(text, sizes, precision, rng):
    inputs, out = text.split("->")
    factors = [Factor(f"x{k}", tuple(own)) for k, own in enumerate(inputs.split(","))]
    arrays = {f.name: rng.integers(-2, 3, [sizes[k] for k in f.labels]) * 1.0 for f in factors}
    expression = ic.Expression([Term(1, tuple(factors), tuple(out))])
    shapes = {name: array.shape for name, array in arrays.items()}
    program = ic.compile(expression, shapes, precision=precision)
    assert "in panels" in program.explain()
    expected = np.einsum(text, *arrays.values(), optimize=True)
    assert np.array_equal(program(**arrays), expected)
    twice = program(**arrays | {"x1": np.stack([arrays["x1"], 2 * arrays["x1"]])})
    assert np.array_equal(twice, [expected, 2 * expected])
