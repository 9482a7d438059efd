"""Moments by listing Wick pairings, which shares nothing with the recursion."""

import json
from itertools import combinations, product
from pathlib import Path

import networkx
import numpy as np
import sympy
from numba import njit

import invariantc as ic

# From listing every pairing, and at degrees 10 and 12 from another program's recursion.
EXACT = json.loads((Path(__file__).parent / "theory" / "exact_moments.json").read_text())


def check_row(row):
    graph = ic.Graph.parse(row["graph"])
    shape = sympy.symbols("n1:4") if row["unequal_dimensions"] else None
    for name in "mean", "variance":
        found = getattr(ic, name)(graph, noise=row["noise"], spike=row["spike"], shape=shape)
        assert found == sympy.sympify(row[name], locals={"beta": sympy.Symbol("beta")})


def neighbours(graph):
    """For a colored graph, the neighbour of each vertex in each colour."""
    table = np.empty((graph.order, graph.degree), np.int64)
    for _, (first, color), (second, _) in graph.edges:
        table[color, first], table[color, second] = second, first
    return table


@njit
def faces_of_pairings(table):
    """How many pairings of the vertices close each number of loops."""
    order, size = table.shape
    counts = np.zeros(order * size // 2 + 1, np.int64)
    line, tried = np.arange(size), np.zeros(size, np.int64)
    mate, place = np.empty(size, np.int64), 1
    while place > 0:
        if place > size:
            loops = 0
            for color in range(order):
                seen = 0
                for start in range(size):
                    loops += not seen >> start & 1
                    vertex = start
                    while not seen >> vertex & 1:
                        seen |= 1 << vertex | 1 << mate[vertex]
                        vertex = table[color, mate[vertex]]
            counts[loops] += 1
            place -= 2
            continue
        if tried[place]:
            other = place + tried[place] - 1
            line[place], line[other] = line[other], line[place]
        other = place + tried[place]
        if other == size:
            tried[place] = 0
            place -= 2
        else:
            tried[place] += 1
            line[place], line[other] = line[other], line[place]
            mate[line[place]], mate[line[place - 1]] = line[place - 1], line[place]
            place += 2
    return counts


def listed_mean(graph):
    counts = faces_of_pairings(neighbours(graph))
    return sum(int(count) * ic.n**loops for loops, count in enumerate(counts))


def pairings(items):
    if not items:
        yield []
    for k in range(1, len(items)):
        for rest in pairings(items[1:k] + items[k + 1 :]):
            yield [(items[0], items[k]), *rest]


def mean_by_listing(vertices, sizes, orders, spike):
    """Of any labelled vertices, with the noise averaged over these orders of the slots."""
    size_of = {label: size for row in vertices for label, size in zip(row, sizes)}
    total, everyone = 0, range(len(vertices))
    for count in range(len(vertices) * spike + 1):
        for spikes in combinations(everyone, count):
            capped = {label for vertex in spikes for label in vertices[vertex]}
            for pairing in pairings([vertices[v] for v in everyone if v not in spikes]):
                for chosen in product(orders, repeat=len(pairing)):
                    classes = networkx.utils.UnionFind(size_of)
                    for (first, second), order in zip(pairing, chosen):
                        for label, slot in zip(first, order):
                            classes.union(label, second[slot])
                    loops = [size_of[min(k)] for k in classes.to_sets() if not k & capped]
                    total += sympy.Mul(ic.beta**count, *loops) / len(orders) ** len(pairing)
    return sympy.expand(total)
