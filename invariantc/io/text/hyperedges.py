"""Lists with the nodes of one hyperedge on each line."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from invariantc.errors import FileError
from invariantc.io.text.cells import Cells, Rows, is_comment
from invariantc.io.text.header import is_count, is_node_name
from invariantc.io.text.labels import are_integers, cleaned, likeness, refuse_alike
from invariantc.io.text.lines import FilePath, listed, opened, shown
from invariantc.io.text.numbers import Kind, kind_of

Hyperedges = list[tuple[int, ...]] | list[tuple[str, ...]]


def read_hyperedges(
    path: FilePath,
    *,
    header: bool | None = None,
    separator: str | None = None,
    exact: bool = False,
    encoding: str = "utf-8",
) -> Hyperedges:
    """Read a tuple of nodes from each line, as ``HypergraphCommunities`` takes them.

    Nodes are integers if all are written as integers, and otherwise text. The parameters are those
    of :func:`read_table`.
    """
    with opened(path, encoding) as lines:
        cells = Cells(lines, separator)
        return hyperedges_of(cells, cells.separator, header, exact)


def hyperedges_of(
    batches: Iterable[Rows], separator: str, header: bool | None, exact: bool
) -> Hyperedges:
    """The same, from rows of cells."""
    edges: dict[int, tuple[str, ...]] = {}
    spellings: dict[str, str] = {}
    unnamed = []
    for numbers, rows in batches:
        for cell in set(chain.from_iterable(rows)).difference(spellings):
            spellings[cell] = cleaned(cell)
        for number, row in zip(numbers, rows):
            if not is_comment(row[0]):
                edges[number] = tuple(filter(None, map(spellings.__getitem__, row)))
                if not spellings[row[0]]:
                    unnamed.append(number)
    if header is not False and len(edges) > 1 and unnamed == [min(edges)]:
        edges, header = _without_row_numbers(edges), False
    if header and edges:
        del edges[min(edges)]
    if not edges:
        raise FileError("it has no hyperedges.")
    uses = Counter(chain.from_iterable(edges.values()))
    if header is None:
        _refuse_heading(edges, uses)
    if not exact:
        _refuse_slips(edges, uses, separator)
    if are_integers(list(uses)):
        integers = {node: int(node) for node in uses}
        return [tuple(map(integers.__getitem__, edge)) for edge in edges.values()]
    return list(edges.values())


def _without_row_numbers(edges: dict[int, tuple[str, ...]]) -> dict[int, tuple[str, ...]]:
    """R and pandas write those first, below a header that starts with an empty cell."""
    (top, _), *rows = edges.items()
    if not is_count([edge[0] for _, edge in rows]):
        raise FileError(
            f"line {top} starts with an empty cell, so the first column may name the rows. Save "
            "it without that column, or give header=False if all its cells are nodes."
        )
    return {line: edge[1:] for line, edge in rows}


def _refuse_heading(edges: dict[int, tuple[str, ...]], uses: Counter[str]) -> None:
    line, first = next(iter(edges.items()))
    if len(edges) > 1 and all(uses[node] == first.count(node) for node in first):
        others = [node for node in uses if node not in first]
        is_odd = are_integers(others) and not are_integers(first)
        is_named = all(map(is_node_name, first)) and not any(map(is_node_name, others))
        if is_odd or is_named or (len(first) == 1 and " " in first[0]):
            raise FileError(
                f"line {line}, {listed(first)}, may be a heading. Give header=True to skip it, or "
                "header=False if it lists nodes."
            )


def _refuse_slips(edges: dict[int, tuple[str, ...]], uses: Counter[str], separator: str) -> None:
    def line_of(node: str) -> int:
        return next(line for line, edge in edges.items() if node in edge)

    kinds = {node: kind_of(node) for node in uses}
    are_numbered = 2 * list(kinds.values()).count(Kind.WHOLE) > len(kinds)
    for node, kind in kinds.items():
        is_joined = separator == " " and ("," in node or ";" in node)
        if is_joined or kind is Kind.REAL or (are_numbered and kind is not Kind.WHOLE):
            raise FileError(
                f"line {line_of(node)} has {shown(node)}, which is unlike the name of a node. "
                "Delete weights, notes and padding, and use one separator throughout, or give "
                "exact=True if it is a node."
            )
    likenesses = {node: likeness(node) for node in uses}
    # If two of them share a hyperedge, such differences are meant.
    if len(set(likenesses.values())) < len(uses) and all(
        len(set(edge)) == len({likenesses[node] for node in edge}) for edge in edges.values()
    ):
        refuse_alike(uses, line_of)
