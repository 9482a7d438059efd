"""What an atlas says of one graph, and how graphs rank."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from invariantc.errors import GraphError, LimitError
from invariantc.experiments.atlas_entries import Entry
from invariantc.graph.graph import Graph
from invariantc.runtime.program import compile
from invariantc.theory.ensembles import ensemble_of
from invariantc.theory.formulas import to_latex, value_at
from invariantc.theory.moments import mean, variance
from invariantc.theory.thresholds import size_names, threshold

_OPEN = "this graph has open legs, so it is an array and not a test statistic."


@dataclass(frozen=True)
class Settings:
    """What an atlas was asked for. ``options`` are the keywords of ``enumerate_graphs``."""

    order: int
    degree: int | None
    kind: str
    options: Mapping[str, bool]
    shape: int | tuple[int, ...]
    noise: str
    alpha: float
    power: float

    @property
    def is_symmetric(self) -> bool:
        """Whether a tensor of this noise is."""
        return not any(ensemble_of(self.noise, 2).unsigned_symmetry)

    def shape_of(self, graph: Graph) -> tuple[int, ...]:
        """The size of each mode of this graph's tensor."""
        return (self.shape,) * graph.order if isinstance(self.shape, int) else self.shape


@dataclass(frozen=True)
class Row:
    """One graph of an atlas. What does not exist for it is ``None``.

    Attributes
    ----------
    front
        1 if no other graph of the same order is as good in both ``beta`` and ``flops``, and better
        in one; 2 if that holds once the first front is taken away, and so on.
    automorphisms
        The number of those that keep slots. For the symmetric kind, that of the permutations of
        vertices and edges.
    faces, genus, gurau_degree
        As for a :class:`Graph`, and ``None`` for the symmetric kind. Faces are saved by pair of
        colours: ``{"0,1": 2}`` in JSON, and ``(0,1):2`` in CSV.
    mean, variance
        Under noise of unit size, as SymPy expressions in the dimensions.
    mean_value, variance_value
        The same at the atlas's shape.
    beta, asymptotic, method
        As in the result of ``threshold``.
    flops, flops_exponent
        The cost of the compiled program, and the most indices in one of its steps: the power of n
        by which the cost grows while memory suffices.
    no_threshold, no_cost
        Why ``beta`` or ``flops`` is missing.
    """

    graph: Graph
    name: str
    description: str
    is_own: bool
    automorphisms: int
    melonic: bool
    front: int | None = None
    faces: Mapping[tuple[int, int], int] | None = None
    genus: int | Fraction | None = None
    gurau_degree: int | Fraction | None = None
    mean: Any = None
    variance: Any = None
    mean_value: Fraction | None = None
    variance_value: Fraction | None = None
    beta: float | None = None
    asymptotic: Any = None
    method: str | None = field(default=None, repr=False)
    no_threshold: str | None = None
    flops: int | None = None
    flops_exponent: int | None = None
    no_cost: str | None = None

    def to_record(self) -> dict[str, Any]:
        """The row as text, numbers and ``None``: the fields of a saved atlas.

        They are the attributes above, without the two values at the shape, and the graph's
        ``name``, ``description``, ``einsum``, ``order``, ``degree``, ``connected`` and ``melonic``.
        Each formula is there in LaTeX too, as in ``mean_latex``.
        """
        faces = {f"{c},{d}": count for (c, d), count in (self.faces or {}).items()}
        return {
            "front": self.front,
            "name": self.name,
            "description": self.description,
            "einsum": self.graph.einsum,
            "order": self.graph.order,
            "degree": self.graph.degree,
            "connected": self.graph.is_connected,
            "automorphisms": self.automorphisms,
            "faces": faces or None,
            "genus": _number(self.genus),
            "gurau_degree": _number(self.gurau_degree),
            "melonic": self.melonic,
            "beta": self.beta,
            **_formula("asymptotic", self.asymptotic),
            "method": self.method,
            "no_threshold": self.no_threshold,
            "flops": self.flops,
            "flops_exponent": self.flops_exponent,
            "no_cost": self.no_cost,
            **_formula("mean", self.mean),
            **_formula("variance", self.variance),
        }


def _number(value: int | Fraction | None) -> float | None:
    if value is None:
        return None
    return int(value) if value.denominator == 1 else float(value)


def _formula(key: str, formula: Any) -> dict[str, str | None]:
    if formula is None:
        return {key: None, f"{key}_latex": None}
    return {key: str(formula), f"{key}_latex": to_latex(formula)}


def describe(entry: Entry, settings: Settings) -> Row:
    """Work out all but the front, which depends on the other graphs."""
    graph = entry.graph
    return Row(
        **entry._asdict(),
        **_structure(graph, settings.kind == "symmetric"),
        **({"no_threshold": _OPEN} if graph.legs else _statistics(graph, settings)),
        **_cost(graph, settings),
    )


def _structure(graph: Graph, forget_slots: bool) -> dict[str, Any]:
    if forget_slots:
        # Faces and genus would describe only the order in which the slots happen to be written.
        form = graph.terms[0].form({graph.operand: (0,) * graph.order})
        return {"automorphisms": form.automorphisms, "melonic": graph.is_melonic}
    return {
        "automorphisms": graph.automorphism_count,
        "faces": graph.faces,
        "genus": graph.genus,
        "gurau_degree": graph.gurau_degree,
        "melonic": graph.is_melonic,
    }


def _statistics(graph: Graph, settings: Settings) -> dict[str, Any]:
    shape, noise = settings.shape_of(graph), settings.noise
    facts: dict[str, Any]
    try:
        if ensemble_of(noise, graph.order).is_complex:
            raise GraphError("tests are for real tensors, but this noise is complex.")
        found = threshold(graph, shape, noise, settings.alpha, settings.power)
        facts = {"beta": found.beta, "asymptotic": found.asymptotic, "method": found.method}
    except GraphError as error:
        facts = {"no_threshold": str(error)}
    symbols = size_names(graph.terms, shape, tuple(range(graph.order)))
    for key, moment in (("variance", variance), ("mean", mean)):
        facts[key] = moment(graph, noise=noise, shape=symbols)
        facts[f"{key}_value"] = value_at(facts[key], dict(zip(symbols, shape)))
    return facts


def _cost(graph: Graph, settings: Settings) -> dict[str, Any]:
    try:
        program = compile(graph, settings.shape_of(graph), settings.is_symmetric)
    except LimitError as error:
        return {"no_cost": str(error)}
    return {"flops": program.flops, "flops_exponent": program.exponent}


def ranked(rows: Sequence[Row]) -> list[Row]:
    """The rows with their Pareto fronts, front by front, and by threshold within each."""
    placed: list[Row] = []
    # In this order, all that dominate a row come before it.
    for row in sorted(rows, key=_objectives):
        if row.beta is not None and row.flops is not None:
            fronts = (other.front or 0 for other in placed if _dominates(other, row))
            row = replace(row, front=1 + max(fronts, default=0))
        placed.append(row)
    return sorted(placed, key=lambda row: (row.front or math.inf, row.graph.order))


def _objectives(row: Row) -> tuple[float, float]:
    # Thresholds come from a root finder, whose last digits must not break a tie.
    beta = math.inf if row.beta is None else float(f"{row.beta:.9g}")
    return beta, math.inf if row.flops is None else row.flops


def _dominates(earlier: Row, row: Row) -> bool:
    return (
        earlier.graph.order == row.graph.order
        and (earlier.flops or math.inf) <= (row.flops or 0)
        and _objectives(earlier) != _objectives(row)
    )
