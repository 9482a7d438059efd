"""Which graphs an atlas has, and what they are called."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from invariantc.errors import GraphError, LimitError
from invariantc.graph.enumeration.counting import count_graphs
from invariantc.graph.enumeration.listing import enumerate_graphs
from invariantc.graph.files import read_graph_file
from invariantc.graph.graph import Graph, from_term
from invariantc.graph.named import cube, k33, melon, pillow, prism, tadpole, tetrahedron

MAX_ATLAS_GRAPHS = 2000  # each adds a drawing and formulas to one page, which a browser must sort

Source = Graph | str | os.PathLike[str]
Sources = Source | Iterable[Source] | Mapping[str, Source]

# Control characters steer terminals, and half a surrogate pair cannot be written as UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class Entry(NamedTuple):
    """A graph with its name and description. ``is_own`` marks one that the user gave."""

    graph: Graph
    name: str = ""
    description: str = ""
    is_own: bool = False


def own_entries(sources: Sources) -> list[Entry]:
    """The user's graphs. The keys of a mapping are their names."""
    if isinstance(sources, Mapping):
        return [_read(source)._replace(name=_printable(str(k))) for k, source in sources.items()]
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        sources = [sources]
    return [_read(source) for source in sources]


def is_file(source: object) -> bool:
    """Whether a source is the path of a graph file."""
    return isinstance(source, os.PathLike) or (
        isinstance(source, str) and source.lower().endswith(".toml")
    )


def _read(source: Source) -> Entry:
    if isinstance(source, Graph):
        return Entry(source, is_own=True)
    if is_file(source):
        name, description, _ = read_graph_file(source)
        name = name or Path(source).stem
        return Entry(Graph.load(source), _printable(name), _printable(description), True)
    if not isinstance(source, str):
        raise GraphError(f"an atlas takes graphs, einsum text and .toml files; got {source!r}.")
    return Entry(Graph.parse(source), is_own=True)


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def listed_graphs(
    order: int, degree: int, kind: str, options: Mapping[str, bool]
) -> Iterator[Graph]:
    """One graph of each class, from a degree down. Too many are refused before any is listed."""
    degrees = range(degree, 0, -1)
    check_count(sum(count_graphs(order, each, kind, **options) for each in degrees))
    for each in degrees:
        yield from enumerate_graphs(order, each, kind, **options)


def check_count(count: int) -> None:
    """Refuse more graphs than a page can hold."""
    if count > MAX_ATLAS_GRAPHS:
        raise LimitError(
            f"this atlas would have {count:,} graphs, past the limit of {MAX_ATLAS_GRAPHS:,}. "
            "Ask for a lower degree, or for fewer kinds of graph."
        )


def merged(own: list[Entry], listed: list[Graph], symmetric: bool) -> list[Entry]:
    """The user's graphs, then the listed ones that they lack, with their usual names."""
    taken = {_class(entry.graph, symmetric) for entry in own}
    others = [Entry(graph) for graph in listed if _class(graph, symmetric) not in taken]
    return [e._replace(name=e.name or _usual_name(e.graph, symmetric)) for e in own + others]


def _class(graph: Graph, symmetric: bool) -> Graph:
    return graph.canonical(symmetric=True) if symmetric else graph


def _usual_name(graph: Graph, symmetric: bool) -> str:
    real = from_term(graph.terms[0].real()) if graph.is_unitary else graph
    return _named(graph.order, symmetric).get(_class(real, symmetric), "")


@cache
def _named(order: int, symmetric: bool) -> dict[Graph, str]:
    names = {tadpole(order): "tadpole", melon(order): "melon", tetrahedron(): "tetrahedron"}
    names |= {k33(): "k33", prism(): "prism", cube(): "cube"}
    for color in range(order):
        names[pillow(color, order)] = "pillow" if symmetric or order == 2 else f"pillow {color}"
    return {_class(graph, symmetric): name for graph, name in names.items()}
