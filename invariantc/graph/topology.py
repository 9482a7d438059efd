"""The topology of a graph: faces, Gurau degree, bipartiteness and melonicity."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from math import comb, factorial

from invariantc.graph.canonical import components

Vertices = Sequence[Sequence[str]]


def faces(vertices: Vertices) -> dict[tuple[int, int], int] | None:
    """The number of cycles that alternate each two colours, if the graph is closed and colored."""
    ends = Counter(end for labels in vertices for end in enumerate(labels))
    if any(count != 2 for count in ends.values()):
        return None
    return {
        (first, second): len(components([(labels[first], labels[second]) for labels in vertices]))
        for first, second in combinations(range(len(vertices[0])), 2)
    }


def gurau_degree(vertices: Vertices) -> int | Fraction | None:
    """The sum of the genera of all jackets, which Euler's formula gives from the faces."""
    order = len(vertices[0])
    if order < 3 or (cycles := faces(vertices)) is None:
        return None
    most = comb(order - 1, 2) * len(vertices) // 2 + (order - 1) * len(components(vertices))
    degree = Fraction(factorial(order - 2) * (most - sum(cycles.values())), 2)
    return int(degree) if degree.denominator == 1 else degree


def has_loops(vertices: Vertices) -> bool:
    """Whether an edge joins a vertex to itself."""
    return any(len(set(labels)) < len(labels) for labels in vertices)


def is_bipartite(vertices: Vertices) -> bool:
    """Whether the vertices fall into two sides with every edge between them."""
    neighbours = _neighbours(vertices)
    sides: dict[int, bool] = {}
    for root in neighbours:
        queue = [] if root in sides else [root]
        for vertex in queue:
            side = sides.setdefault(vertex, False)
            for other in neighbours[vertex]:
                if other not in sides:
                    sides[other] = not side
                    queue.append(other)
                elif sides[other] == side:
                    return False
    return True


def is_melonic(vertices: Vertices) -> bool:
    """Whether nothing is left after removing melons, and pairs joined by all edges but one."""
    order, neighbours = len(vertices[0]), _neighbours(vertices)
    if any(len(others) < order for others in neighbours.values()):
        return False
    pending = list(neighbours)
    while pending:
        vertex = pending.pop()
        for twin, edges in Counter(neighbours.get(vertex, ())).items():
            if twin != vertex and edges >= order - 1:
                outer = [
                    (end, other)
                    for end in (vertex, twin)
                    for other in neighbours.pop(end)
                    if other not in (vertex, twin)
                ]
                for (end, other), (_, across) in zip(outer, reversed(outer)):
                    neighbours[other][neighbours[other].index(end)] = across
                    pending.append(other)
                break
    return not neighbours


def _neighbours(vertices: Vertices) -> dict[int, list[int]]:
    """For each vertex, the far end of each of its half-edges that is not an open leg."""
    neighbours: dict[int, list[int]] = {vertex: [] for vertex in range(len(vertices))}
    first_ends: dict[str, int] = {}
    for vertex, labels in enumerate(vertices):
        for label in labels:
            if label in first_ends:
                neighbours[vertex].append(first_ends[label])
                neighbours[first_ends[label]].append(vertex)
            first_ends[label] = vertex
    return neighbours
