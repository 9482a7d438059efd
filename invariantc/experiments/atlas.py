"""An atlas: every graph up to a degree, with its moments, its threshold and its cost."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from invariantc.compiler.ir.spec import TensorSpec, checked_shape, label_sizes
from invariantc.errors import GraphError, InvariantError, LimitError, ShapeError, whole_number
from invariantc.experiments import atlas_entries
from invariantc.experiments.atlas_entries import Entry, Sources
from invariantc.experiments.atlas_page import page
from invariantc.experiments.atlas_rows import Row, Settings, describe, ranked
from invariantc.graph.enumeration.family import check_kind
from invariantc.graph.graph import Graph
from invariantc.io import results, tables
from invariantc.runtime.progress import progress
from invariantc.summaries.summary import Summarised, Summary
from invariantc.summaries.tables import Table
from invariantc.theory.ensembles import ensemble_of
from invariantc.theory.formulas import as_formula
from invariantc.theory.law import checked_chances
from invariantc.theory.model import SpikedModel
from invariantc.theory.wick.effort import check_moves

_MOVES_PER_GRAPH = 2e8  # of the Wick recursion, as estimated beforehand: a few minutes
FORMATS = (".html", ".csv", ".json")


@dataclass(frozen=True, repr=False)
class Atlas(Summarised):
    """A table of graphs. Make one with :func:`atlas`.

    Attributes
    ----------
    rows
        One for each graph, those that detect most for least first.
    settings
        What was asked for.
    """

    rows: tuple[Row, ...]
    settings: Settings

    def summary(self) -> Summary:
        """The test, and the first graphs with their thresholds and costs."""
        rows = self.rows
        columns = {
            "graph": [row.name or row.graph.einsum for row in rows],
            "degree": [row.graph.degree for row in rows],
            "beta": [row.beta for row in rows],
            "asymptotic": [
                r.asymptotic if r.asymptotic is None else as_formula(r.asymptotic) for r in rows
            ],
            "flops": [row.flops and float(row.flops) for row in rows],
            "front": [row.front for row in rows],
        }
        return Summary.of(repr(self).strip("<>"), self._test(), [Table("graphs", columns)])

    def to_frame(self) -> Any:
        """A pandas table with a row for each graph, and the columns of :meth:`to_csv`."""
        records = [self._record(row) | self._test() for row in self.rows]
        return Table.of_records("graphs", records).to_frame(is_indexed=False)

    def to_html(self) -> str:
        """A page that needs no other file and no network."""
        return page(self.rows, self.settings)

    def to_json(self) -> str:
        """The settings, and a record for each graph."""
        settings = self.settings
        return results.to_json(
            {"order": settings.order, "degree": settings.degree, "kind": settings.kind}
            | dict(settings.options)
            | self._test()
            | {"graphs": [self._record(row) for row in self.rows]}
        )

    def to_csv(self) -> str:
        """A line for each graph. Text that a spreadsheet would run starts with an apostrophe."""
        records = [self._record(row) | self._test() for row in self.rows]
        for record in records:
            record["shape"] = " x ".join(map(str, record["shape"]))
            record["faces"] = " ".join(f"({k}):{n}" for k, n in (record["faces"] or {}).items())
        return tables.to_csv(list(records[0]), records)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.html``, ``.csv`` or ``.json`` file, whole or not at all."""
        path = Path(path)
        results.check_destination(path, FORMATS, ())
        match path.suffix.lower():
            case ".html":
                content = self.to_html().encode()
            case ".csv":
                content = self.to_csv().encode("utf-8-sig")  # without the mark, Excel guesses
            case _:
                content = f"{self.to_json()}\n".encode()
        with results.replacing(path) as scratch:
            scratch.write_bytes(content)

    def _record(self, row: Row) -> dict[str, Any]:
        return row.to_record() | {"shape": self.settings.shape_of(row.graph)}

    def _test(self) -> dict[str, Any]:
        return {key: getattr(self.settings, key) for key in ("noise", "alpha", "power")}

    def __repr__(self) -> str:
        return f"<Atlas of {len(self.rows)} graph{'s' * (len(self.rows) != 1)}>"


def atlas(
    order: int | None = None,
    degree: int | None = None,
    kind: str = "colored",
    connected: bool = True,
    *,
    permute_colors: bool = False,
    bipartite: bool = False,
    melonic: bool = False,
    loops: bool = True,
    graphs: Sources = (),
    shape: int | Sequence[int] = 100,
    noise: str | None = None,
    alpha: float = 0.01,
    power: float = 0.9,
) -> Atlas:
    """Describe every graph up to a degree, your own graphs, or both.

    Parameters
    ----------
    order
        By default the shape's, else the first of your graphs', else 3.
    degree
        The highest degree. Without it, the atlas has only ``graphs``.
    kind, connected, permute_colors, bipartite, melonic, loops
        As for ``enumerate_graphs``.
    graphs
        Graphs, einsum text or paths of graph files, or a dict of these by name.
    shape
        Where thresholds and costs are taken: a size for each mode, or one for all.
    noise
        A name. By default ``"symmetric"`` for that kind, ``"complex"`` for unitary graphs, and
        otherwise ``"iid"``. The cost is that of the program for a tensor of that noise.
    alpha, power
        As for ``threshold``.

    Examples
    --------
    >>> found = atlas(order=3, degree=2, kind="symmetric")
    >>> [(row.name, row.mean) for row in found.rows if row.name == "melon"]
    [('melon', n**3/6 + n**2/2 + n/3)]
    """
    own = atlas_entries.own_entries(graphs)
    if degree is None and not own:
        raise GraphError("an atlas needs a degree to list graphs up to, or graphs of your own.")
    check_kind(kind)
    sizes = checked_shape([shape])[0] if isinstance(shape, Integral) else checked_shape(shape)
    if order is None:
        order = len(sizes) if isinstance(sizes, tuple) else own[0].graph.order if own else 3
    alpha, power = checked_chances(alpha, power)
    options = {
        "connected": connected,
        "permute_colors": permute_colors,
        "bipartite": bipartite,
        "melonic": melonic,
        "loops": loops,
    }
    order = whole_number(order, "order", 2, GraphError)
    degree = None if degree is None else whole_number(degree, "degree", 1, GraphError)
    is_unitary = degree is None and all(any(entry.graph.conjugated) for entry in own)
    settings = Settings(
        order,
        degree,
        kind,
        options,
        sizes,
        _noise(noise, "unitary" if is_unitary else kind),
        alpha,
        power,
    )
    entries = _entries(own, settings)

    rows = []
    with progress(f"Describing {len(entries):,} graphs", len(entries)) as tick:
        for entry in entries:
            rows.append(describe(entry, settings))
            tick(1)
    return Atlas(tuple(ranked(rows)), settings)


def _noise(noise: str | None, kind: str) -> str:
    if noise is None:
        return {"symmetric": "symmetric", "unitary": "complex"}.get(kind, "iid")
    if not isinstance(noise, str):
        raise InvariantError(f"an atlas takes a noise by its name; got {noise!r}.")
    if any(ensemble_of(noise, 2).unsigned_symmetry) and kind == "symmetric":
        raise InvariantError(
            "graphs of the symmetric kind are for symmetric tensors, so their noise is symmetric. "
            f"For {noise} noise, use the mixed kind."
        )
    return noise


def _entries(own: list[Entry], settings: Settings) -> list[Entry]:
    """All graphs, checked now so that none is refused after the work on those before it."""
    order, degree, kind = settings.order, settings.degree, settings.kind
    for entry in own:
        _check(entry.graph, settings)
    listed = []
    if degree is not None:
        for graph in atlas_entries.listed_graphs(order, degree, kind, settings.options):
            _check(graph, settings)
            listed.append(graph)
    listed.sort(key=lambda graph: graph.degree)
    entries = atlas_entries.merged(own, listed, kind == "symmetric")
    if not entries:
        raise GraphError(f"there is no such {kind} graph of order {order} up to degree {degree}.")
    atlas_entries.check_count(len(entries))
    return entries


def _check(graph: Graph, settings: Settings) -> None:
    shape = settings.shape_of(graph)
    TensorSpec(shape, symmetric=settings.is_symmetric)
    try:
        label_sizes(graph.terms[0], {graph.operand: shape})
    except ShapeError as error:
        raise ShapeError(f"{graph} does not fit the shape {shape}: {error}") from None
    if not graph.legs:
        is_tested = not ensemble_of(settings.noise, graph.order).is_complex
        model = SpikedModel([graph.terms], shape, settings.noise, spike=is_tested)
        try:
            model.check_size((graph.terms, 2))
            check_moves(model.effort((graph.terms, 2)), 2 * graph.degree, _MOVES_PER_GRAPH)
        except LimitError as error:
            raise LimitError(
                f"the threshold of a graph of order {graph.order} and degree {graph.degree} "
                f"is out of reach, since {error}"
            ) from None
