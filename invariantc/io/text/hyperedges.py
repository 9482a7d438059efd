"""Hypergraphs: lists with the nodes of one hyperedge on each line, and HIF's JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

from invariantc.arrays.tables.cells import CellKind, is_count, kind_of, rough_values, shown
from invariantc.arrays.tables.labels import are_integers, cleaned, fuzzy_key, refuse_alike
from invariantc.errors import FileError
from invariantc.io.text.header import doubtful_header, heads_labels
from invariantc.io.text.rows import Row, is_comment, rows_of, separator_of
from invariantc.io.text.sheet import head_of
from invariantc.io.text.source import FilePath, Source, opened

_SPACES = re.compile(r"[^\S\r\n]")


class Hyperedges(list[tuple[Any, ...]]):
    """A tuple of nodes for each hyperedge. ``reading`` says what else the file held."""

    reading: tuple[str, ...] = ()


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
    with opened(path, encoding) as source:
        return hyperedges_of(source, separator_of(source, separator), header, exact)


def is_ragged(source: Source, head: list[Row], separator: str) -> bool:
    """Whether rows differ in length more than damage would explain, and hold only names."""
    if separator == " " and not all(cell.isascii() for row in head for cell in row.cells):
        head = head_of(_spaced_rows(source, separator)).rows  # it may have other kinds of space
    if len({len(row.cells) for row in head}) == 1:
        return False
    below = [row.cells for row in head[len(head) // 3 :]]  # short rows at the top may be titles
    kinds = {kind_of(cell) for row in below for cell in row if cell.strip()}
    if kinds not in ({CellKind.WHOLE}, {CellKind.TEXT}):
        return False
    rows = below if CellKind.TEXT in kinds else [row.cells for row in head]
    lengths = Counter(len(row) for row in rows if kind_of(row[0]) in kinds)
    return lengths.total() - max(lengths.values(), default=0) >= max(2, lengths.total() // 20)


def _spaced_rows(source: Source, separator: str) -> Iterator[Row]:
    """Between nodes, a no-break space or any other is a space."""
    lines = source.lines()
    if separator == " ":
        lines = (line if line.isascii() else _SPACES.sub(" ", line) for line in lines)
    return rows_of(lines, separator)


def hyperedges_of(source: Source, separator: str, header: bool | None, exact: bool) -> Hyperedges:
    """The same as :func:`read_hyperedges`, once the separator is known."""
    clean, edges, unnamed = cache(cleaned), dict[int, tuple[str, ...]](), []
    for cells, line, _ in _spaced_rows(source, separator):
        if not is_comment(cells[0]) and (edge := tuple(filter(None, map(clean, cells)))):
            edges[line] = edge
            if not clean(cells[0]):
                unnamed.append(line)
    remarks = []
    if header is not False and len(edges) > 1 and unnamed == [min(edges)]:
        edges, header = _without_row_numbers(edges), False
        remarks = ["dropped the header and the numbers of the rows"]
    if edges and (_has_header(edges) if header is None else header):
        remarks = [f"skipped line {min(edges)}"]
        del edges[min(edges)]
    if not exact and _is_padded(list(edges.values())):
        edges = {line: edge[: (*edge, "NA").index("NA")] for line, edge in edges.items()}
        remarks.append("dropped the padding 'NA'")
    if not edges:
        raise FileError("it has no hyperedges.")
    nodes = list(dict.fromkeys(chain.from_iterable(edges.values())))
    if not exact:
        _refuse_typos(edges, nodes, separator)
    found = Hyperedges(edges.values())
    if are_integers(nodes):
        integers = {node: int(node) for node in nodes}
        found = Hyperedges(tuple(map(integers.__getitem__, edge)) for edge in found)
    found.reading = tuple(remarks)
    return found


def _without_row_numbers(edges: dict[int, tuple[str, ...]]) -> dict[int, tuple[str, ...]]:
    """R and pandas write those first, below a header that starts with an empty cell."""
    (top, _), *rows = edges.items()
    if not is_count(rough_values([edge[0] for _, edge in rows])):
        raise FileError(
            f"line {top} starts with an empty cell, so the first column may name the rows. Save "
            "it without that column, or give header=False if all its cells are nodes."
        )
    return {line: edge[1:] for line, edge in rows if edge[1:]}


def _is_padded(edges: list[tuple[str, ...]]) -> bool:
    """R fills the shorter rows with NA, up to the length of the longest."""
    padded = [edge for edge in edges if "NA" in edge]
    is_trailing = all(
        edge[0] != "NA" and set(edge[edge.index("NA") :]) == {"NA"} for edge in padded
    )
    return bool(padded) and is_trailing and len(set(map(len, edges))) == 1


def _has_header(edges: dict[int, tuple[str, ...]]) -> bool:
    """A first line whose nodes are in no other may be one, unless they are numbers."""
    (line, first), below = next(iter(edges.items())), list(edges.values())[1:]
    is_numbered = all(kind_of(node) is CellKind.WHOLE for node in first)
    is_counting = is_numbered and first[0] == "0" and is_count(rough_values(first))
    is_widest = len(first) >= max(map(len, below), default=0)
    if not below or (is_numbered and not (is_counting and is_widest)):
        return False
    is_header = heads_labels(list(first), below)
    is_like_them = len(first) > 1 and not all(kind_of(node) is CellKind.WHOLE for node in below[-1])
    if is_header is False or (is_header is None and is_like_them and not is_widest):
        return False
    raise doubtful_header(Row(list(first), line, 0))


def _refuse_typos(edges: dict[int, tuple[str, ...]], nodes: list[str], separator: str) -> None:
    def place_of(node: str) -> str:
        return f"line {next(line for line, edge in edges.items() if node in edge)}"

    kinds = {node: kind_of(node) for node in nodes}
    are_numbered = 2 * list(kinds.values()).count(CellKind.WHOLE) > len(kinds)
    are_words = 2 * sum(len(node.split()) == 1 for node in nodes) > len(nodes)
    for node, kind in kinds.items():
        is_joined = separator == " " and ("," in node or ";" in node)
        is_joined |= are_words and len(words := node.split()) > 1 and any(w in kinds for w in words)
        if is_joined or kind is CellKind.REAL or (are_numbered and kind is not CellKind.WHOLE):
            raise FileError(
                f"{place_of(node)} has {shown(node)}, which is unlike the name of a node. "
                "Delete weights, notes and padding, and use one separator throughout, or give "
                "exact=True if it is a node."
            )
    fuzzy_keys = {node: fuzzy_key(node) for node in nodes}
    # If two of them share a hyperedge, such differences are meant.
    if len(set(fuzzy_keys.values())) < len(nodes) and all(
        len(set(edge)) == len({fuzzy_keys[node] for node in edge}) for edge in edges.values()
    ):
        refuse_alike(nodes, place_of)


def read_hif(path: FilePath, *, encoding: str = "utf-8") -> Hyperedges:
    """Read the hyperedges of a file in the Hypergraph Interchange Format.

    They come in the order of their first incidences. Nodes are integers or text, as in the file.
    Attributes are left out. So are weights, directions and isolated nodes, which ``reading`` notes.
    """
    with opened(path, encoding) as source:
        try:
            content = json.loads("".join(source.lines()))
        except UnicodeError:
            raise
        except (ValueError, RecursionError) as error:
            raise FileError(f"it is not whole JSON ({error}).") from error
        incidences = content.get("incidences") if isinstance(content, dict) else None
        if not isinstance(incidences, list) or not incidences:
            raise FileError(
                'it has no list of "incidences". The only JSON that is read is the Hypergraph '
                "Interchange Format."
            )
        members: dict[int | str, dict[int | str, None]] = {}
        for number, each in enumerate(incidences):
            ends = [each.get(key) for key in ("edge", "node")] if isinstance(each, dict) else [None]
            if any(type(end) not in (int, str) for end in ends):
                raise FileError(
                    f'incidence {number}, {shown(each)}, needs an "edge" and a "node", each an '
                    "integer or a string."
                )
            members.setdefault(each["edge"], {})[each["node"]] = None
    edges, nodes = (
        [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        for listed in (content.get("edges"), content.get("nodes"))
    )
    used = set(chain.from_iterable(members.values()))
    lost = {
        "weights": any(each.get("weight", 1) != 1 for each in (*incidences, *edges)),
        "directions": any("direction" in each for each in incidences),
        "isolated nodes": len(nodes) > len(used),
    }
    found = Hyperedges(map(tuple, members.values()))
    found.reading = tuple(f"dropped {name}" for name, is_lost in lost.items() if is_lost)
    return found
