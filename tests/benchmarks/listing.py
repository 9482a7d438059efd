"""Listing graphs: the known counts are checked, and each graph's time and the memory measured.

Run ``python -m tests.benchmarks.listing`` from the top of the checkout, with nothing else running.
"""

import platform
import sys
import time
import tracemalloc

import invariantc as ic
from tests.graph.test_enumeration import CASES

HIGHEST = {
    ("colored", 3): 14,
    ("colored", 4): 8,
    ("colored", 5): 8,
    ("mixed", 3): 6,
    ("mixed", 4): 4,
    ("symmetric", 3): 12,
    ("symmetric", 4): 8,
}
RESTRICTED = [
    ("colored", 3, 14, {"permute_colors": True}),
    ("colored", 3, 16, {"bipartite": True}),
    ("colored", 3, 18, {"melonic": True}),
    ("colored", 3, 18, {"melonic": True, "permute_colors": True}),
    ("mixed", 3, 6, {"loops": False, "permute_colors": True}),
    ("symmetric", 3, 14, {"loops": False}),
    ("symmetric", 3, 18, {"bipartite": True}),
]
SHOWN_FROM = 300  # graphs; fewer are only checked
TRACED_UP_TO = 50_000  # graphs; tracing slows the work several times
TARGET_RATIO = 4


def listed(kind, order, degree, expected, **options):
    """The seconds that the listing takes, after a check of its length."""
    graphs = ic.enumerate_graphs(order, degree, kind, **options)
    start = time.perf_counter()
    found = sum(1 for _ in graphs)
    seconds = time.perf_counter() - start
    if found != expected:
        sys.exit(f"{kind}, order {order}, degree {degree}, {options}: {found}, not {expected}")
    return seconds


def measured(kind, order, degree, expected, **options):
    """Print a row of the table, and return the seconds for each graph."""
    times = [listed(kind, order, degree, expected, **options)]
    while sum(times) < 1:
        times.append(listed(kind, order, degree, expected, **options))
    peak = ""
    if expected <= TRACED_UP_TO:
        tracemalloc.start()
        listed(kind, order, degree, expected, **options)
        peak = f"{tracemalloc.get_traced_memory()[1] / 1e3:,.0f} kB"
        tracemalloc.stop()
    each = min(times) / expected
    switches = ", ".join(f"`{name}={value}`" for name, value in options.items())
    cells = kind, order, degree, switches, f"{expected:,}", f"{min(times):.2f} s"
    print_row(*cells, f"{each * 1e6:.0f} µs", peak)
    return each


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    print(f"{platform.machine()}, Python {platform.python_version()}, one thread\n")
    columns = (
        "Kind",
        "Order",
        "Degree",
        "Options",
        "Graphs",
        "Time",
        "Each",
        "Peak memory",
    )
    print_row(*columns)
    print_row(*["---"] * len(columns))
    each = {}
    for kind, order, degree, total, connected in CASES:
        if degree <= HIGHEST[kind, order]:
            listed(kind, order, degree, total, connected=False)
            check = measured if connected >= SHOWN_FROM else listed
            each[kind, order, degree] = check(kind, order, degree, connected)
    for kind, order, degree, options in RESTRICTED:
        measured(kind, order, degree, ic.count_graphs(order, degree, kind, **options), **options)
    ratio = each["colored", 3, 14] / each["colored", 3, 10]
    print(
        f"\nAll counts agree. A colored graph of order 3 takes {ratio:.2f} times as long "
        f"at degree 14 as at degree 10 (target: within {TARGET_RATIO} times)."
    )


if __name__ == "__main__":
    main()
