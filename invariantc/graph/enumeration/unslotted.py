"""Orderly generation of connected regular multigraphs, whose slots are not told apart.

Only the numbering with the greatest rows of the adjacency matrix's upper triangle is built, a row
at a time. The diagonal counts loops. Other numberings that tie so far are kept, and are resumed
when a vertex that could come next in them has all its edges.

Sets of vertices are bit masks. The *cells* of a numbering are the runs of unnumbered vertices that
its rows cannot tell apart, and its next vertex comes from the first.
"""

from collections.abc import Iterator

from invariantc.graph.enumeration.family import Family, Partners

_Cells = list[int]
_Renumbering = tuple[int, _Cells]
"""The number of rows that tie, and the cells that they leave."""
_Row = tuple[tuple[int, int], ...]
"""Later neighbours, each with its number of edges."""


def multigraphs(family: Family, degree: int) -> Iterator[Partners]:
    """One connected graph of each class, of the symmetric kind."""
    cells = [(1 << degree) - 1]
    return _MultigraphGenerator(family, degree).extend(0, cells, [(0, cells)], (1, 0))


class _MultigraphGenerator:
    def __init__(self, family: Family, degree: int) -> None:
        self.order, self.degree, self.family = family.order, degree, family
        self.free = [family.order] * degree
        self.loops = [0] * degree
        self.edges: list[dict[int, int]] = [{} for _ in range(degree)]
        # For a finished vertex: its neighbours, and the same by number of edges, most first.
        self.neighbours = [0] * degree
        self.layers: list[list[tuple[int, int]]] = [[] for _ in range(degree)]
        # A row is compared as a number, with a digit for each column.
        digits = [(family.order + 1) ** (degree - 1 - column) for column in range(degree)]
        self.ones_from = [sum(digits[column:]) for column in range(degree + 1)]
        self.values = [0] * degree

    def extend(
        self, vertex: int, cells: _Cells, renumberings: list[_Renumbering], sides: tuple[int, int]
    ) -> Iterator[Partners]:
        """Give ``vertex`` its remaining edges in every way that can still be canonical."""
        if vertex == self.degree:
            yield self._partners()
            return
        free, bit = self.free, 1 << vertex
        if vertex and free[vertex] == self.order:
            return  # nothing reaches this vertex, so the graph is not connected
        most_loops = free[vertex] // 2
        if self.family.restriction != "none":
            most_loops = 0
            if 2 * max(free[vertex:]) > sum(free[vertex:]):
                return
        near, far = sides if sides[0] & bit else sides[::-1]
        barred = near | bit if self.family.is_bipartite else bit
        runs = [
            ((run & -run).bit_length() - 1, run.bit_length())
            for cell in cells
            if (run := cell & ~barred)
        ]
        waiting = [renumbering for renumbering in renumberings if renumbering[1][0] & bit]
        for loops in range(min(most_loops, self.loops[0]) if vertex else most_loops, -1, -1):
            self.loops[vertex] = loops
            for row in self._rows(runs, 0, 0, free[vertex] - 2 * loops, self.order):
                self._finish(vertex, row)
                opposite = far | self.neighbours[vertex]
                if self.family.is_bipartite and 2 * opposite.bit_count() > self.degree:
                    continue
                self.values[vertex], split = self._next_row(vertex, vertex, cells)
                tied: list[_Renumbering] = []
                if not any(
                    self._is_greater(vertex, *renumbering, vertex, tied) for renumbering in waiting
                ):
                    for other, edges in row:
                        free[other] -= edges
                        self.edges[other][vertex] = edges
                    alive = [
                        renumbering
                        for renumbering in renumberings + tied
                        if renumbering[1][0] >> vertex + 1
                    ]
                    yield from self.extend(vertex + 1, split, alive, (near, opposite))
                    for other, edges in row:
                        free[other] += edges
                        del self.edges[other][vertex]

    def _rows(
        self, runs: list[tuple[int, int]], first: int, taken: int, left: int, most: int
    ) -> Iterator[_Row]:
        """Share out ``left`` edges, greatest row first. Within a cell a row may not increase."""
        if not left:
            yield ()
            return
        for index in range(first, len(runs)):
            start, stop = runs[index]
            if (other := start + taken) < stop:
                for edges in range(min(left, most, self.free[other]), 0, -1):
                    for rest in self._rows(runs, index, taken + 1, left - edges, edges):
                        yield ((other, edges), *rest)
            taken, most = 0, self.order

    def _finish(self, vertex: int, row: _Row) -> None:
        layers: dict[int, int] = {}
        for other, edges in (*self.edges[vertex].items(), *row):
            layers[edges] = layers.get(edges, 0) | 1 << other
        self.layers[vertex] = sorted(layers.items(), reverse=True)
        self.neighbours[vertex] = sum(layers.values())

    def _next_row(self, vertex: int, depth: int, cells: _Cells) -> tuple[int, _Cells]:
        """Give ``vertex`` the number ``depth``: its row, and the cells that remain."""
        ones_from, neighbours, others = self.ones_from, self.neighbours[vertex], ~(1 << vertex)
        column, split = depth + 1, []
        value = self.loops[vertex] * (ones_from[depth] - ones_from[column])
        for cell in cells:
            cell &= others
            if cell & neighbours:
                for edges, layer in self.layers[vertex]:
                    if part := cell & layer:
                        split.append(part)
                        start, column = column, column + part.bit_count()
                        value += edges * (ones_from[start] - ones_from[column])
                cell &= ~neighbours
            if cell:
                split.append(cell)
                column += cell.bit_count()
        return value, split

    def _is_greater(
        self, vertex: int, depth: int, cells: _Cells, last: int, tied: list[_Renumbering]
    ) -> bool:
        """Whether a renumbering with ``vertex`` next has greater rows, up to vertex ``last``."""
        value, split = self._next_row(vertex, depth, cells)
        if value != self.values[depth] or not split:
            return value > self.values[depth]
        tied.append((depth + 1, split))
        finished = split[0] & (2 << last) - 1
        while finished:
            following = finished.bit_length() - 1
            if self._is_greater(following, depth + 1, split, last, tied):
                return True
            finished ^= 1 << following
        return False

    def _partners(self) -> Partners:
        order = self.order
        partners = [0] * (order * self.degree)
        free = [iter(range(start, start + order)) for start in range(0, len(partners), order)]
        for vertex, earlier in enumerate(self.edges):
            for other, edges in (*earlier.items(), (vertex, self.loops[vertex])):
                for _ in range(edges):
                    first, second = next(free[other]), next(free[vertex])
                    partners[first], partners[second] = second, first
        return tuple(partners)
