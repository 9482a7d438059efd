"""The ``.mpx`` files of multinet, whose sections list the layers, actors and edges of a network."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from invariantc.arrays import LabelledTensor, SparseTensor
from invariantc.arrays.tables.assembly import assembled
from invariantc.arrays.tables.cells import listed, shown
from invariantc.arrays.tables.columns import Column
from invariantc.arrays.tables.labels import cleaned
from invariantc.arrays.tables.reading import Options, Reading
from invariantc.arrays.tables.table import Table
from invariantc.errors import FileError
from invariantc.io.text.rows import Row, rows_of
from invariantc.io.text.source import FilePath, opened

Sections = defaultdict[str, list[Row]]
Edge = tuple[str, str, str, str]
"""The two actors, and then the layer of each."""

_SYNONYMS = {"NODES": "VERTICES", "VERTEXES": "VERTICES", "NODE ATTRIBUTES": "VERTEX ATTRIBUTES"}
_SECTIONS = (
    *("VERSION", "TYPE", "LAYERS", "ACTORS", "VERTICES", "EDGES"),
    *(f"{owner} ATTRIBUTES" for owner in ("LAYER", "ACTOR", "VERTEX", "EDGE")),
)


def read_mpx(
    path: FilePath, *, value: str | None = None, sort: bool = True, encoding: str = "utf-8"
) -> LabelledTensor:
    """Read a multilayer network as actors × actors × layers. Undirected layers are symmetric.

    If an edge joins different actors in different layers, each end has a mode of layers.

    Parameters
    ----------
    path
        The file.
    value
        The attribute of the edges that holds their weights: by default ``weight``, or else none.
    sort
        Whether actors and layers are sorted, or stay as they first appear.
    encoding
        The text's encoding.
    """
    with opened(path, encoding) as source:
        lines = ("\n" if line.lstrip().startswith("--") else line for line in source.lines())
        sections = _sections(list(rows_of(lines, ",")))
        weights, attributes = _edges(sections, (value or "weight").casefold())
        if value and value.casefold() not in map(str.casefold, attributes):
            raise FileError(f"its edges have no attribute {value!r}, only {listed(attributes)}.")
        if not weights:
            raise FileError("it has no edges.")
        # A weight of zero makes room for the actors and layers that have no edges.
        (actor, _, layer, _) = next(iter(weights))
        for row in *sections["ACTORS"], *sections["VERTICES"]:
            weights.setdefault((row.cells[0], row.cells[0], layer, layer), ("0", row.line))
        for row in sections["LAYERS"]:
            weights.setdefault((actor, actor, row.cells[0], row.cells[0]), ("0", row.line))
        cells = zip(*((*edge, weight) for edge, (weight, _) in weights.items()))
        names = "from", "to", "layer", "to layer", value or "weight"
        columns = [
            Column(n, at, np.array(c, object)) for at, (n, c) in enumerate(zip(names, cells))
        ]
        numbers = [line for _, line in weights.values()]
        table = Table(columns, True, numbers.__getitem__, marks=".")
        reading = Reading("edges", tuple(columns[:4]), (columns[4],))
        tensor = assembled(table, reading, Options(sort=sort, exact=True))
    assert isinstance(tensor, LabelledTensor)
    kept = np.flatnonzero(tensor.data.values)
    data = SparseTensor.on(
        tensor.data.pattern.along(range(tensor.ndim), kept), tensor.data.values[kept]
    )
    unused = [name for name in attributes if name.casefold() != names[4].casefold()]
    remarks = [
        each for each in tensor.reading if not each.startswith("weights") or attributes != unused
    ]
    remarks += [f"dropped {listed(unused)}"] * bool(unused)
    return replace(tensor, data=data, reading=tuple(remarks))


def _sections(rows: list[Row]) -> Sections:
    sections, name = Sections(list), "EDGES"
    for row in rows:
        cells = list(map(cleaned, row.cells))
        if cells[0].startswith("#") and not any(cells[1:]):
            words = cells[0][1:].upper().split()
            inline = words[1:] if words[:1] in (["TYPE"], ["VERSION"]) else []
            name = " ".join(words[: len(words) - len(inline)])
            if (name := _SYNONYMS.get(name, name)) not in _SECTIONS:
                raise FileError(f"line {row.line}, {shown(cells[0])}, is no section of multinet's.")
            cells = inline
        if cells:
            sections[name].append(row._replace(cells=cells))
    return sections


def _edges(sections: Sections, weight: str) -> tuple[dict[Edge, tuple[str, int]], list[str]]:
    """The weight and the line of each edge, both ways if it is undirected; and all attributes."""
    is_multilayer = any(row.cells[0].upper() == "MULTILAYER" for row in sections["TYPE"])
    directed = {
        frozenset(row.cells[: words.index("DIRECTED")])
        for row in sections["LAYERS"]
        if "DIRECTED" in (words := [cell.upper() for cell in row.cells])
    }
    # An attribute is given as the layers that have it, if not all do, its name and its type.
    declared = defaultdict[frozenset[str], list[str]](list)
    for cells in (row.cells for row in sections["EDGE ATTRIBUTES"] if len(row.cells) > 1):
        declared[frozenset(cells[:-2])].append(cells[-2])
    weights: dict[Edge, tuple[str, int]] = {}
    for cells, line, _ in sections["EDGES"]:
        ends = (0, 2, 1, 3) if is_multilayer else (0, 1, 2, 2)
        layers = frozenset(cells[at] for at in ends[2:] if at < len(cells))
        own = declared[layers] + declared[frozenset()] if layers else []
        if len(cells) < ends[3] + 1 + len(own) or any(cells[ends[3] + 1 + len(own) :]):
            wanted = (
                "an actor and a layer for each end" if is_multilayer else "two actors and a layer"
            )
            raise FileError(
                f"line {line}, {shown(','.join(cells))}, must hold {wanted}, and then the "
                f"{len(own)} values that #EDGE ATTRIBUTES declares."
            )
        given = dict(zip(map(str.casefold, own), cells[ends[3] + 1 :])).get(weight, "1")
        a, b, first, second = (cells[at] for at in ends)
        for edge in [(a, b, first, second), (b, a, second, first)][
            : 1 if layers in directed else 2
        ]:
            if (known := weights.setdefault(edge, (given, line)))[0] != given:
                raise FileError(f"lines {known[1]} and {line} give one edge different weights.")
    return weights, list(dict.fromkeys(name for names in declared.values() for name in names))
