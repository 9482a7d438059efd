"""Numbering a multigraph by the greatest rows of its adjacency matrix.

A numbering is built a vertex at a time. ``cells`` are the runs of unnumbered vertices that the
rows so far cannot tell apart; the next vertex comes from the first.
"""

from collections.abc import Sequence
from itertools import groupby

Matrix = Sequence[Sequence[int]]
Cells = list[list[int]]


def next_row(matrix: Matrix, vertex: int, cells: Cells) -> tuple[list[int], Cells]:
    """Number ``vertex`` next: its row of the upper triangle, and the cells that remain."""
    edges = matrix[vertex].__getitem__
    split: Cells = []
    for cell in cells:
        others = [other for other in cell if other != vertex]
        if len(others) == 1:
            split.append(others)
        else:
            others.sort(key=edges, reverse=True)
            split.extend([list(run) for _, run in groupby(others, edges)])
    return [edges(vertex), *[edges(other) for cell in split for other in cell]], split


def greatest_rows(matrix: Matrix) -> tuple[tuple[int, ...], ...]:
    """Rows that isomorphic multigraphs, and only they, have in common. The diagonal is free."""
    profile = [(row[vertex], sorted(row)) for vertex, row in enumerate(matrix)].__getitem__
    ranked = sorted(range(len(matrix)), key=profile, reverse=True)
    tied = [[list(run) for _, run in groupby(ranked, profile)]]
    rows = []
    for _ in matrix:
        options = [next_row(matrix, vertex, cells) for cells in tied for vertex in cells[0]]
        best = max(row for row, _ in options)
        tied = []
        for row, cells in options:
            if row == best and cells not in tied:
                tied.append(cells)
        rows.append(tuple(best))
    return tuple(rows)
