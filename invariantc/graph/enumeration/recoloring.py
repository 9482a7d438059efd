"""Choosing one graph among those that differ by a permutation of the colours."""

from collections.abc import Sequence

from invariantc.graph.enumeration.family import Partners


def is_least_recoloring(components: Sequence[Partners], order: int) -> bool:
    """Whether no permutation of the colours, the same in each component, gives a lesser code.

    A swap and a rotation generate all permutations. Following those two visits each different
    recolouring once, and at high orders there are far fewer of them than permutations.
    """

    def code(parts: Sequence[Partners], slots: Sequence[int]) -> tuple[Partners, ...]:
        return tuple(sorted(_least_code(part, slots) for part in parts))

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


def _least_code(partners: Partners, slots: Sequence[int]) -> Partners:
    """A connected graph with its slots in this order, numbered breadth first from the best root."""
    order = len(slots)
    rows = [
        [
            (partners[base + slot] // order, slots.index(partners[base + slot] % order))
            for slot in slots
        ]
        for base in range(0, len(partners), order)
    ]
    best: list[int] = []
    for root in range(len(rows)):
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
