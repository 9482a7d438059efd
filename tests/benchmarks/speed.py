"""The compiler beside opt_einsum and cotengra, on more kinds of work than ``headline`` has.

Run ``python -m tests.benchmarks.speed`` from the top of the checkout, with nothing else running.
Name sections to run only those. Each measurement goes to stderr, and the table to stdout.
"""

import platform
import sys
from statistics import median

import cotengra
import numpy as np
import opt_einsum
import psutil

import invariantc as ic
from invariantc.arrays.system.threads import BLAS
from invariantc.compiler.dense.selection import select_kernel
from invariantc.compiler.ir.kernels import Matmul
from invariantc.compiler.ir.schedule import Compute, flattened
from invariantc.runtime.plans import plan_for
from tests.benchmarks.timing import (
    GRAPHS,
    OURS,
    PEERS,
    best_times,
    cube_for,
    equation,
    fastest_peer,
    geometric_mean,
    noise,
    peers,
    timed,
    turns,
    versus,
)
from tests.helpers import traced_peak
from tests.noises import symmetrize

TETRAHEDRON = ic.tetrahedron()


def race(graph, X, rounds=3, shared=False, tblis=False, symmetric=False):
    """Each engine's time as a multiple of ours, and under ``PEERS`` the faster peer's."""
    planning, program = timed(lambda: ic.compile(graph, X.shape, symmetric))
    times = best_times({OURS: lambda: program(X), **peers(graph, X, shared, tblis)}, rounds)
    ratios = {name: seconds / times[OURS] for name, seconds in times.items() if name != OURS}
    print(
        f"{graph!s:28} {X.shape} planned in {planning:.3f} s, run in {times[OURS]:.3f} s;",
        *(f"{name} {ratio:.2f}×" for name, ratio in ratios.items()),
        file=sys.stderr,
    )
    return ratios | {PEERS: fastest_peer(ratios)}


def means(races):
    """The geometric mean over graphs, for each engine."""
    return {name: geometric_mean(each[name] for each in races) for name in races[0]}


def unitary():
    listed = [graph for degree in (4, 6) for graph in ic.enumerate_graphs(3, degree, "unitary")]
    races = [race(graph, cube_for(graph), 5, shared=True) for graph in listed]
    worst = min(each[PEERS] for each in races)
    work = f"The {len(listed)} unitary graphs of degree 4 and 6, geometric mean"
    yield work, "2× the peers", f"{versus(means(races))}; the least is {worst:.2f}×"


def melon():
    X = noise((700,) * 3)
    program = ic.compile(ic.melon(), X.shape)
    times = best_times({OURS: lambda: program(X), "vdot": lambda: np.vdot(X, X)}, 9)
    yield (
        "The melon's time over `numpy.vdot`'s",
        "at most 1.1",
        f"{times[OURS] / times['vdot']:.2f}",
    )


def cuts():
    races = [race(cut, cube_for(cut)) for graph in GRAPHS for cut in graph.cuts()]
    yield (
        f"The {len(races)} cuts of the graphs of degree 4 and 6, geometric mean",
        "1.8× the peers",
        versus(means(races)),
    )


def tetrahedron():
    X = noise((120,) * 3)
    yield "Tetrahedron, n = 120", "4× the peers", versus(race(TETRAHEDRON, X, 5, True, True))
    ratios = race(TETRAHEDRON, symmetrize(X), symmetric=True)
    yield "The same, symmetric", "6× the peers", versus(ratios)


def together():
    listed = [graph for degree in (2, 4, 6, 8) for graph in ic.enumerate_graphs(3, degree)]
    X = noise((26,) * 3)
    planning, program = timed(lambda: ic.compile(listed, X.shape))
    each = [peers(graph, X) for graph in listed]
    calls = {name: lambda name=name: [calls[name]() for calls in each] for name in PEERS}
    times = best_times({OURS: lambda: program(X), **calls}, 5)
    print(f"one program, planned in {planning:.2f} s:", times, file=sys.stderr)
    ratio = fastest_peer(times) / times[OURS]
    work = f"The {len(listed)} graphs up to degree 8 as one program, n = {len(X)}"
    yield work, "3× the peers", f"{ratio:.2f}× the peers"


def eigenvector():
    """At n = 150, the threads of OpenBLAS 0.3.31 crash on the peers' Gram matrix of 22,500 rows."""
    cut, ratios = TETRAHEDRON.cut("a"), []
    for seed in range(3):
        X, _ = ic.spiked_tensor((120,) * 3, 120**0.75, rng=seed)
        calls = {OURS: lambda X=X: ic.recover(X, cut, refine=False).vectors[0]}
        for name, call in peers(cut, X).items():
            calls[name] = lambda call=call: np.linalg.eigh(call())[1][:, -1]
        calls[OURS]()  # plans
        times, vectors = turns(calls, 2)
        assert all(abs(vector @ vectors[OURS]) > 1 - 1e-8 for vector in vectors.values())
        print("eigenvector:", times, file=sys.stderr)
        ratios.append(fastest_peer(times) / times[OURS])
    work = "Top eigenvector of the tetrahedron's cut, n = 120, β = n^¾, three tensors"
    yield work, "5× the peers and `eigh`", ", ".join(f"{ratio:.2f}×" for ratio in ratios)


def is_bound_by_products(program):
    """Whether the model gives matrix products four fifths of the time."""
    steps = [s for s in flattened(program._plan.schedule().steps) if isinstance(s, Compute)]
    seconds = [(step.kernel, step.repeats.full * step.kernel.seconds) for step in steps]
    products = sum(each for kernel, each in seconds if isinstance(kernel, Matmul))
    return products > 0.8 * sum(each for _, each in seconds)


def flop_rate():
    A, rates = noise((2500, 2500)), []
    for graph in [*GRAPHS, *TETRAHEDRON.cuts()]:
        n = 40
        while ic.compile(graph, (n,) * 3).seconds < 0.4:
            n += n // 5
        X, program = noise((n,) * 3), ic.compile(graph, (n,) * 3)
        if is_bound_by_products(program):
            times, _ = turns({OURS: lambda X=X, p=program: p(X), "matmul": lambda: A @ A}, 7)
            rates.append(program.flops / times[OURS] / (2 * len(A) ** 3 / times["matmul"]))
            print(f"{graph!s:28} n = {n}: {rates[-1]:.0%} of matmul's rate", file=sys.stderr)
    enough = sum(rate >= 0.7 for rate in rates)
    measured = (
        f"median {median(rates):.0%}, least {min(rates):.0%}; {enough} of {len(rates)} reach it"
    )
    yield "Flop rate of plans bound by products, over `matmul`'s", "70%", measured


def planning():
    rng, shape, by_degree, counts = np.random.default_rng(0), (30,) * 3, {}, {}
    for degree in range(4, 13, 2):
        listed = list(ic.enumerate_graphs(3, degree))
        counts[degree], ratios = len(listed), []
        for graph in map(listed.__getitem__, rng.permutation(len(listed))[:40]):
            plan_for.cache_clear()
            select_kernel.cache_clear()
            ours, _ = timed(lambda g=graph: ic.compile(g, shape))
            arguments = equation(graph), *[shape] * degree
            theirs, _ = timed(lambda a=arguments: cotengra.einsum_tree(*a, optimize="optimal"))
            ratios.append(ours / theirs)
        by_degree[degree] = ratios
    # Each sampled graph stands for its share of the graphs of its degree.
    weights = [counts[d] / len(ratios) for d, ratios in by_degree.items() for _ in ratios]
    pooled = [ratio for ratios in by_degree.values() for ratio in ratios]
    overall = np.quantile(pooled, 0.5, weights=weights, method="inverted_cdf")
    each = ", ".join(f"{median(ratios):.1f}" for ratios in by_degree.values())
    work = "Planning time over cotengra's search, n = 30, median up to degree 12"
    yield work, "at most 10", f"{overall:.1f}; for degree 4 to 12: {each}"


def other_shapes():
    races = [race(g, cube_for(g), shared=True, tblis=True) for g in ic.enumerate_graphs(4, 4)]
    yield (
        f"The {len(races)} graphs of order 4 and degree 4, geometric mean",
        "",
        versus(means(races)),
    )
    X = noise((20, 200, 2000))
    races = [race(graph, X, shared=True, tblis=True) for graph in GRAPHS]
    yield f"The {len(races)} graphs on 20 × 200 × 2000, geometric mean", "", versus(means(races))


def options():
    batch, program = noise((20_000, 6, 6, 6)), ic.compile(TETRAHEDRON, (6, 6, 6))
    calls = {OURS: lambda: program(batch), "loop": lambda: np.array([program(X) for X in batch])}
    times = best_times(calls, 3)
    yield "A batch of 20,000 tetrahedra, n = 6", "", f"{times['loop'] / times[OURS]:.1f}× a loop"

    X, program = noise((200,) * 3), ic.compile(TETRAHEDRON, (200,) * 3)
    _, peak = traced_peak(lambda: program(X))
    measured = f"{peak / 1e6:.1f} MB by `tracemalloc`, {program.peak_bytes / 1e6:.1f} MB planned"
    yield "Memory of the tetrahedron, n = 200", "", measured

    X, program = noise((66,) * 3), ic.compile(TETRAHEDRON, (66,) * 3)
    calls = {**peers(TETRAHEDRON, X), OURS: lambda: program(X)}
    slowdown = best_times(calls, 5, pause=0)[OURS] / best_times(calls, 5)[OURS]
    yield (
        "Tetrahedron, n = 66, straight after a threaded BLAS call",
        "",
        f"{slowdown:.2f} times as long",
    )


SECTIONS = [unitary, melon, cuts, tetrahedron, together, eigenvector, flop_rate, planning]
SECTIONS += [other_shapes, options]


def main(names):
    sections = {section.__name__: section for section in SECTIONS}
    if not sections.keys() >= set(names):
        sys.exit(f"The sections are {', '.join(sections)}.")
    rows = [row for name in names or sections for row in sections[name]()]
    versions = ", ".join(f"{m.__name__} {m.__version__}" for m in (np, opt_einsum, cotengra))
    print(
        f"{platform.machine()}, {psutil.cpu_count()} cores, {BLAS.threads()} threads; {versions}\n"
    )
    for row in [("Work", "Target", "Measured"), ("---",) * 3, *rows]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
