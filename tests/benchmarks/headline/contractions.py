"""The compiler's rows: graphs, single precision, other expressions, small calls and planning."""

import sys
import timeit
from functools import partial
from statistics import median

import numpy as np
import opt_einsum

import invariantc as ic
from invariantc.runtime.plans import plan_for
from tests.benchmarks.headline.expressions import EXPRESSIONS, operands
from tests.benchmarks.timing import (
    GRAPHS,
    OURS,
    SHARED,
    TBLIS,
    best_times,
    cube_for,
    equation,
    fastest_peer,
    geometric_mean,
    noise,
    peers,
    spread,
    timed,
    turns,
    versus,
)
from tests.helpers import melon_ring, random_graph


def graphs():
    ratios, gains, errors, others = {}, {}, [], []
    for graph in GRAPHS:
        X = cube_for(graph)
        double, single = (ic.compile(graph, X.shape, precision=p) for p in ("double", "single"))
        calls = {OURS: partial(double, X), "single": partial(single, X)}
        times, values = turns(calls | peers(graph, X, shared=True, tblis=True), 4)
        others.append({k: times[k] / times[OURS] for k in (SHARED, TBLIS) if k in times})
        np.testing.assert_allclose(values[OURS], values["cotengra"], rtol=1e-9)
        ratios[graph], gains[graph] = (
            fastest_peer(times) / times[OURS],
            times[OURS] / times["single"],
        )
        errors.append(
            abs(values["single"] - values[OURS]) / ic.variance(graph, shape=X.shape) ** 0.5
        )
        print(graph, X.shape, f"{ratios[graph]:.2f} {gains[graph]:.2f}", file=sys.stderr)
    means = versus({name: geometric_mean(each[name] for each in others) for name in others[0]})
    yield f"The {len(GRAPHS)} graphs", "3×, least 0.95×", f"{spread(ratios.values())}; {means}"
    measured = f"{spread(gains.values())}; off by at most {float(max(errors)):.0e} null sd"
    yield "The same in single precision, over double", "1.7×, least 0.95×; 1e-3", measured


def expressions(dtype=np.float64):
    ratios = {}
    for name, (text, sizes) in EXPRESSIONS.items():
        arrays = [array.astype(dtype) for array in operands(text, sizes)]
        expression = opt_einsum.contract_expression(text, *(array.shape for array in arrays))
        calls = {
            OURS: partial(ic.einsum, text, *arrays),
            "opt_einsum": partial(expression, *arrays),
        }
        path = np.einsum_path(text, *arrays, optimize=True)[0]
        if max(map(len, path[1:])) == 2:  # or else it is one plain loop, which can take hours
            calls["numpy"] = partial(np.einsum, text, *arrays, optimize=True)
        times = best_times(calls, 5, tolerance=np.finfo(dtype).eps ** 0.5)
        ours = times.pop(OURS)
        ratios[name] = min(times.values()) / ours
    each = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    work = f"{len(ratios)} expressions in {dtype.__name__}"
    yield work, "1.5×, least 0.9×", f"{spread(ratios.values())}: {each}"


def small_calls():
    X, ratios = noise((6, 6, 6)), {}
    for graph in GRAPHS:
        calls = {OURS: partial(ic.compile(graph, X.shape), X), **peers(graph, X)}
        times, _ = turns({k: partial(timeit.timeit, c, number=200) for k, c in calls.items()}, 7, 0)
        ratios[graph] = fastest_peer(times) / times[OURS]
        if graph == ic.tetrahedron():
            seconds = times[OURS] / 200
    measured = f"{spread(ratios.values())}; the tetrahedron takes {seconds * 1e6:.1f} µs"
    yield f"A compiled call at n = 6, of the {len(GRAPHS)} graphs", "2×", measured


def first_calls():
    X, rng = noise((6, 6, 6)), np.random.default_rng(0)
    for degree in 8, 10:
        listed, ratios = list(ic.enumerate_graphs(3, degree)), []
        for index in rng.permutation(len(listed))[:40]:
            plan_for.cache_clear()
            graph = listed[index]
            theirs = partial(opt_einsum.contract, equation(graph), *[X] * degree)
            times = best_times({OURS: partial(ic.evaluate, graph, X), "peer": theirs}, 1, pause=0)
            ratios.append(times["peer"] / times[OURS])
        work = f"A first `evaluate` of degree {degree} at n = 6, median of 40 graphs"
        yield work, "0.67×", f"{median(ratios):.2f}× `opt_einsum.contract`"


def long_graphs():
    rails = (f"a{s}{k // 2} b{s}{(k + 1) // 2 % 50} c{k}" for s in "xy" for k in range(100))
    cases = {
        "a ring of melons at n = 100": (melon_ring(200), 100),
        "a ladder at n = 40": (ic.Graph.parse(", ".join(rails)), 40),
        "a random graph at n = 2": (random_graph(np.random.default_rng(0), 3, 200, False), 2),
    }
    times = {k: timed(partial(ic.compile, g, (n,) * 3))[0] for k, (g, n) in cases.items()}
    yield "Planning 200 vertices", "3 s", "; ".join(f"{k}, {t:.1f} s" for k, t in times.items())


SECTIONS = [
    graphs,
    expressions,
    partial(expressions, np.float32),
    small_calls,
    first_calls,
    long_graphs,
]
