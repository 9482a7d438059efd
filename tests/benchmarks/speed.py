"""The compiler beside opt_einsum and cotengra: one process, float64, values checked.

Run ``python -m tests.benchmarks.speed`` from the top of the checkout, with nothing else running.
Planning is excluded. The engines take turns, so that a noisy machine slows them all alike.
"""

import platform
import time
import tracemalloc

import cotengra
import numpy as np
import opt_einsum
import psutil

import invariantc as ic

ROUNDS = 5
CASES = [
    ("tetrahedron", ic.tetrahedron(), (120, 120, 120)),
    ("tetrahedron's cut", ic.tetrahedron().cut("a"), (100, 100, 100)),
    ("melon", ic.melon(), (400, 400, 400)),
    ("pillow 0", ic.pillow(0), (300, 300, 300)),
    ("pillow 1", ic.pillow(1), (300, 300, 300)),
    ("prism", ic.Graph.parse("abc,ade,fbg,hdc,fie,hig"), (80, 80, 80)),
    ("tetrahedron", ic.tetrahedron(), (20, 200, 2000)),
]


def engines(graph, X):
    equation = graph.einsum if graph.legs else f"{graph.einsum}->"
    shapes, copies = [X.shape] * graph.degree, [X] * graph.degree
    program = ic.compile(graph, X.shape)
    by_opt_einsum = opt_einsum.contract_expression(equation, *shapes, optimize="optimal")
    by_cotengra = cotengra.einsum_expression(equation, *shapes, optimize="optimal")

    def with_sharing():
        with opt_einsum.shared_intermediates():
            return by_opt_einsum(*copies)

    return {
        "invariantc": lambda: program(X),
        "opt_einsum": lambda: by_opt_einsum(*copies),
        "opt_einsum, shared": with_sharing,
        "cotengra": lambda: by_cotengra(*copies),
    }


def best_times(calls):
    times, values = dict.fromkeys(calls, np.inf), {}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            values[name] = call()
            times[name] = min(times[name], time.perf_counter() - start)
    for name, value in values.items():
        scale = np.abs(value).max()
        np.testing.assert_allclose(values["invariantc"], value, atol=1e-9 * scale, err_msg=name)
    return times


def tetrahedron_memory(rng):
    X = rng.standard_normal((200, 200, 200))
    program = ic.compile(ic.tetrahedron(), X.shape)
    tracemalloc.start()
    value = program(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The peers' n^4 array would take 12.8 GB, so the check is cotengra's, sliced.
    tree = cotengra.einsum_tree(f"{ic.tetrahedron()}->", *[X.shape] * 4, optimize="optimal")
    np.testing.assert_allclose(value, tree.slice(target_size=X.size).contract([X] * 4), rtol=1e-9)
    print(
        f"\nTetrahedron, n = 200: {peak / 1e6:.1f} MB measured beside the input, "
        f"{program.peak_bytes / 1e6:.1f} MB planned."
    )


def main():
    rng = np.random.default_rng(0)
    versions = ", ".join(f"{m.__name__} {m.__version__}" for m in (np, opt_einsum, cotengra))
    print(f"{platform.machine()}, {psutil.cpu_count()} cores; {versions}")
    print(f"Best of {ROUNDS}. Each peer's time is a multiple of ours.\n")
    print("| Graph | Shape | invariantc | opt_einsum | opt_einsum, shared | cotengra |")
    for name, graph, shape in CASES:
        ours, *peers = best_times(engines(graph, rng.standard_normal(shape))).values()
        ratios = " | ".join(f"{peer / ours:.1f}×" for peer in peers)
        print(f"| {name} | {' × '.join(map(str, shape))} | {ours:.3f} s | {ratios} |", flush=True)
    tetrahedron_memory(rng)


if __name__ == "__main__":
    main()
