"""Listing graphs by orderly generation.

Graphs are built up in their canonical numbering only: a partial graph is dropped as soon as
another numbering is known to beat it. So each class comes once, and none has to be remembered.
"""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import mul

from invariantc.errors import LimitError
from invariantc.graph.counting import count_graphs
from invariantc.graph.graph import Graph, from_partners
from invariantc.graph.multigraph import Cells, next_row

MAX_GRAPHS = 10_000_000
_FREE = -1


def enumerate_graphs(
    order: int, degree: int, kind: str = "colored", connected: bool = True
) -> Iterator[Graph]:
    """List one closed graph of each class, always in the same order.

    Parameters
    ----------
    order, degree
        The number of slots of a vertex, and the number of vertices.
    kind
        ``"colored"``: edges join equal colours. ``"mixed"``: they join any two slots.
        ``"symmetric"``: any two slots, and slots are not told apart.
    connected
        ``False`` includes the disconnected graphs, after the connected ones.

    Examples
    --------
    >>> [g.einsum for g in enumerate_graphs(3, 2, kind="symmetric")]
    ['aab,bcc', 'abc,abc']
    """
    total = count_graphs(order, degree, kind, connected)
    if total > MAX_GRAPHS:
        raise LimitError(
            f"there are {total:,} such graphs, past the limit of {MAX_GRAPHS:,} for listing them."
        )
    return _graphs(int(order), int(degree), kind, connected)


def _graphs(order: int, degree: int, kind: str, connected: bool) -> Iterator[Graph]:
    yield from _connected(order, degree, kind)
    if connected:
        return

    @cache
    def parts(size: int) -> list[Graph]:
        return list(_connected(order, size, kind))

    def unions(left: int, largest: int, start: int) -> Iterator[tuple[Graph, ...]]:
        if not left:
            yield ()
        for size in range(min(left, largest), 0, -1):
            for position in range(start if size == largest else 0, len(parts(size))):
                for rest in unions(left - size, size, position):
                    yield (parts(size)[position], *rest)

    if count_graphs(order, degree, kind, connected=False):
        for union in unions(degree, degree - 1, 0):
            yield reduce(mul, union)


def _connected(order: int, degree: int, kind: str) -> Iterator[Graph]:
    if not count_graphs(order, degree, kind):
        return
    if kind == "symmetric":
        matchings = _Multigraphs(order, degree).extend(0, [list(range(degree))])
    else:
        matchings = _SlottedGraphs(order, degree, kind == "mixed").extend(0, 1, [])
    for partners in matchings:
        yield from_partners(partners, order)


class _SlottedGraphs:
    """Graphs with ordered slots, numbered breadth first from the root that gives the least code.

    The code is the partner of each half-edge ``vertex * order + slot`` in turn.
    """

    def __init__(self, order: int, degree: int, mixed: bool) -> None:
        self.order, self.degree, self.mixed = order, degree, mixed
        self.partners = [_FREE] * (order * degree)

    def extend(self, first: int, reached: int, rivals: list[int]) -> Iterator[Sequence[int]]:
        """Join the first free half-edge. ``rivals`` are the roots that vertex 0 has yet to beat."""
        order, partners = self.order, self.partners
        while first < reached * order and partners[first] != _FREE:
            first += 1
        if first == reached * order:
            if reached == self.degree:
                yield partners
            return
        step = 1 if self.mixed else order
        for partner in range(first + step, min(reached + 1, self.degree) * order, step):
            if partners[partner] == _FREE:
                partners[first], partners[partner] = partner, first
                is_new = partner >= reached * order
                left = []
                for root in [*rivals, reached] if is_new else rivals:
                    verdict = self._compare(root)
                    if verdict < 0:
                        break
                    if verdict == 0:
                        left.append(root)
                else:
                    yield from self.extend(first + 1, reached + is_new, left)
                partners[first] = partners[partner] = _FREE

    def _compare(self, root: int) -> int:
        """Negative if the code from ``root`` is less than ours, zero if it is too early to say."""
        order, partners = self.order, self.partners
        queue, position = [root], 0
        for vertex in queue:
            for partner in partners[vertex * order : (vertex + 1) * order]:
                ours = partners[position]
                if partner == _FREE or ours == _FREE:
                    return 0
                neighbour, slot = divmod(partner, order)
                if neighbour not in queue:
                    queue.append(neighbour)
                if difference := queue.index(neighbour) * order + slot - ours:
                    return difference
                position += 1
        return 0


class _Multigraphs:
    """Regular multigraphs, numbered so that the rows of the upper triangle are greatest.

    The diagonal counts loops. Within a cell, a row may not increase.
    """

    def __init__(self, order: int, degree: int) -> None:
        self.order, self.degree = order, degree
        self.matrix = [[0] * degree for _ in range(degree)]

    def extend(self, vertex: int, cells: Cells) -> Iterator[Sequence[int]]:
        if vertex == self.degree:
            yield self._partners()
            return
        row = self.matrix[vertex]
        free = self.order - sum(row[:vertex])
        if vertex and free == self.order:
            return  # nothing reaches this vertex, so the graph is not connected
        starts = {cell[0] for cell in cells} | {vertex + 1}
        for loops in range(free // 2, -1, -1):
            row[vertex] = loops
            for _ in self._fill(vertex, vertex + 1, free - 2 * loops, starts):
                if not self._is_beaten(0, vertex + 1, [list(range(self.degree))]):
                    yield from self.extend(vertex + 1, next_row(self.matrix, vertex, cells)[1])

    def _fill(self, vertex: int, other: int, free: int, starts: set[int]) -> Iterator[None]:
        if other == self.degree:
            if not free:
                yield
            return
        row, column = self.matrix[vertex], self.matrix[other]
        most = min(free, self.order - sum(column[:vertex]))
        if other not in starts:
            most = min(most, row[other - 1])
        for edges in range(most, -1, -1):
            row[other] = column[vertex] = edges
            yield from self._fill(vertex, other + 1, free - edges, starts)

    def _is_beaten(self, depth: int, complete: int, cells: Cells) -> bool:
        """Whether some order of the first ``complete`` vertices gives greater rows."""
        if depth == complete:
            return False
        ours = self.matrix[depth][depth:]
        for vertex in cells[0]:
            if vertex < complete:
                theirs, split = next_row(self.matrix, vertex, cells)
                if theirs > ours or (
                    theirs == ours and self._is_beaten(depth + 1, complete, split)
                ):
                    return True
        return False

    def _partners(self) -> list[int]:
        free = [iter(range(v * self.order, (v + 1) * self.order)) for v in range(self.degree)]
        partners = [_FREE] * (self.order * self.degree)
        for vertex, row in enumerate(self.matrix):
            for other in range(vertex, self.degree):
                for _ in range(row[other]):
                    first, second = next(free[vertex]), next(free[other])
                    partners[first], partners[second] = second, first
        return partners
