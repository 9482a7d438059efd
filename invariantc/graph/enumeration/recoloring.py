"""Choosing one graph among those that differ by a permutation of the colours, or by their sides."""

from collections.abc import Sequence

from invariantc.graph.enumeration.family import Family, Partners


def is_least_recoloring(components: Sequence[Partners], family: Family) -> bool:
    """Whether no permutation of the colours, the same in each component, gives a lesser code.

    A swap and a rotation generate all permutations. Following those two visits each different
    recolouring once, and at high orders there are far fewer of them than permutations.
    """

    order, side = family.order, False if family.is_unitary else None

    def code(parts: Sequence[Partners], slots: Sequence[int]) -> tuple[Partners, ...]:
        return tuple(sorted(_least_code(part, slots, side) for part in parts))

    moves = (1, 0, *range(2, order)), (*range(1, order), 0)
    ours = code(components, range(order))
    orbit, seen = [ours], {ours}
    for parts in orbit:
        for slots in moves:
            if (theirs := code(parts, slots)) < ours:
                return False
            if theirs not in seen:
                seen.add(theirs)
                orbit.append(theirs)
    return True


def sides_of(partners: Partners, order: int) -> list[bool]:
    """Whether each vertex of a bipartite graph is across from the first of its component."""
    sides: dict[int, bool] = {}
    for root in range(len(partners) // order):
        queue = [] if root in sides else [root]
        for vertex in queue:
            side = sides.setdefault(vertex, False)
            for half in partners[vertex * order : (vertex + 1) * order]:
                if half // order not in sides:
                    sides[half // order] = not side
                    queue.append(half // order)
    return [sides[vertex] for vertex in sorted(sides)]


def with_either_side(partners: Partners, order: int) -> list[Partners]:
    """A connected bipartite graph, from a root on each side if the sides differ."""
    return sorted({_least_code(partners, range(order), side) for side in (False, True)})


def _least_code(partners: Partners, slots: Sequence[int], side: bool | None) -> Partners:
    """A connected graph with its slots in this order, numbered breadth first from the best root.

    That is on the given ``side``, or for ``None`` anywhere.
    """
    order = len(slots)
    rows = [
        [
            (partners[base + slot] // order, slots.index(partners[base + slot] % order))
            for slot in slots
        ]
        for base in range(0, len(partners), order)
    ]
    best: list[int] = []
    sides = [None] * len(rows) if side is None else sides_of(partners, order)
    for root in (vertex for vertex, own in enumerate(sides) if own == side):
        queue, bases, is_tied = [root], {root: 0}, bool(best)
        code: list[int] = []
        for vertex in queue:
            for neighbour, slot in rows[vertex]:
                if neighbour not in bases:
                    bases[neighbour] = len(queue) * order
                    queue.append(neighbour)
                code.append(bases[neighbour] + slot)
            if is_tied:
                if code > (start := best[: len(code)]):
                    break
                is_tied = code == start
        else:
            best = code
    return tuple(best)
