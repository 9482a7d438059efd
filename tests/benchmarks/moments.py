"""The Wick recursion beside a compiled loop that lists the pairings.

Run ``python -m tests.benchmarks.moments`` from the top of the checkout, with nothing else running.
"""

import resource
from math import prod
from statistics import median

import numpy as np
import sympy

import invariantc as ic
from invariantc.theory.wick import expectations
from invariantc.theory.wick import recursion as wick
from tests.benchmarks.timing import timed
from tests.helpers import random_graph
from tests.pairings import EXACT, check_row, faces_of_pairings, listed_mean, neighbours


def connected_graphs(degree, count, mixed=False):
    rng = np.random.default_rng(degree)
    while count:
        if (graph := random_graph(rng, 3, degree, mixed)).is_connected:
            count -= 1
            yield graph


def forget():
    wick.recursion.cache_clear()
    expectations._counts.cache_clear()


def from_nothing(graph, **options):
    forget()
    return timed(lambda: ic.variance(graph, **options))[0]


def pairings(degree):
    return prod(range(1, 2 * degree, 2))


def spread(times):
    return f"{median(times):.3g} s ({min(times):.3g} to {max(times):.3g}, {len(times)} graphs)"


def main():
    seconds, _ = timed(lambda: ic.variance(ic.melon()))
    print(f"The first call, which loads or compiles the recursion: {seconds:.1f} s")
    for row in EXACT:
        check_row(row)
    print(f"All {len(EXACT)} reference rows are reproduced.\n")

    listings = []
    for graph in connected_graphs(8, 5):
        assert listed_mean(graph * graph) == sympy.expand(ic.variance(graph) + ic.mean(graph) ** 2)
        table = neighbours(graph * graph)
        listings.append(min(timed(lambda t=table: faces_of_pairings(t))[0] for _ in range(3)))
    each = median(listings) / pairings(8)
    print(f"Listing: {each * 1e9:.0f} ns a pairing at degree 8\n")

    print("| Variance | From nothing | Listing, extrapolated | Ratio |\n|---|---|---|---|")
    for degree, count in (8, 9), (10, 21), (12, 5), (14, 3), (16, 3):
        times = [from_nothing(graph) for graph in connected_graphs(degree, count)]
        listing = each * pairings(degree)
        ratio = f"{listing / median(times):,.0f}× (least {listing / max(times):,.0f}×)"
        print(f"| Degree {degree} | {spread(times)} | {listing:.3g} s | {ratio} |", flush=True)
    for name, degree, mixed, options in [
        ("three sizes", 12, False, {"shape": ("n1", "n2", "n3")}),
        ("with a spike", 10, False, {"spike": True}),
        ("symmetric noise", 10, False, {"noise": "symmetric"}),
        ("mixed colours", 10, True, {}),
    ]:
        times = [from_nothing(graph, **options) for graph in connected_graphs(degree, 3, mixed)]
        print(f"| Degree {degree}, {name} | {spread(times)} | | |", flush=True)

    graphs = list(ic.enumerate_graphs(3, 10))
    apart = sum(map(from_nothing, graphs))
    forget()
    together, _ = timed(lambda: list(map(ic.variance, graphs)))
    print(f"\nAll {len(graphs)} graphs of degree 10: {together:.1f} s, or {apart:.1f} s unshared")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
