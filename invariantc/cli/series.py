"""The commands of the theory that concern many graphs: series, bounds and identities."""

from functools import reduce
from operator import mul
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.graph_commands import written
from invariantc.cli.report import Report
from invariantc.summaries.text import aligned, format_shape

Degree = Annotated[int, typer.Option(help="The degree of the graphs or polynomials.")]
ShapeOrder = Annotated[int | None, typer.Option(help="By default the shape's, or 3.")]


def series(
    graph: arg.GraphText,
    terms: Annotated[int, typer.Option(help="The highest power of the coupling t.")] = 2,
    observable: Annotated[
        str | None, typer.Option(help="Give this graph's mean, in place of the free energy.")
    ] = None,
    shape: arg.Shape = None,
    noise: arg.Ensemble = "iid",
    symmetric_modes: arg.SymmetricModes = None,
    cumulants: arg.Cumulants = None,
    spike: arg.Spike = False,
    strengths: arg.Strengths = None,
    sigma: arg.Sigma = "1",
    order: arg.Order = None,
    latex: arg.Latex = False,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Expand the free energy, or a correlator, under the weight exp(-t GRAPH)."""
    from invariantc.errors import whole_number

    report = Report(as_json, output, arg.graph_files(graph, observable))
    whole_number(terms, "--terms", 0, ic.InvariantError)
    g, sizes = arg.read_graph_and_shape(graph, shape, order)
    law = arg.NoiseOptions(noise, symmetric_modes, cumulants)
    symbols = f"{cumulants},{strengths},{sigma}".replace(" ", "").split(",")
    if "t" in (*(sizes or ()), *symbols):
        raise ic.InvariantError("t is the coupling, so it cannot name anything else.")
    action, (spikes, signal) = arg.read_numbers("t", "")[0] * g, arg.read_spikes(spike, strengths)
    given: dict[str, Any] = {"shape": sizes, "spike": spikes, "sigma": arg.read_sigma(sigma)}
    options = given | {"noise": law.read()}
    if observable is None:
        found = {"free_energy": written(ic.free_energy(action, terms, **options), latex)}
    else:
        h = arg.read_graph(observable, g.order)
        formula = ic.correlator(h, action, terms, **options)
        found = {"observable": h.einsum, "correlator": written(formula, latex)}
    model = f"{law}, sigma = {given['sigma']}, {signal}"
    rows = {"action": f"t * {g}", "shape": format_shape(sizes), "model": model}
    record = {"graph": g.einsum, **given, **law.record(), "terms": terms}
    report.emit(record | found, aligned(rows | {k.replace("_", " "): v for k, v in found.items()}))


def expectation(
    graph: arg.GraphText,
    shape: arg.Shape = None,
    noise: arg.Ensemble = "iid",
    symmetric_modes: arg.SymmetricModes = None,
    cumulants: arg.Cumulants = None,
    sigma: arg.Sigma = "1",
    cut: arg.Cut = None,
    order: arg.Order = None,
    latex: arg.Latex = False,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give a graph's mean on any tensor S plus noise, as a sum of graphs of S."""
    report = Report(as_json, output, arg.graph_files(graph))
    g, sizes = arg.read_graph_and_shape(graph, shape, order, cut)
    law, size = arg.NoiseOptions(noise, symmetric_modes, cumulants), arg.read_sigma(sigma)
    found = ic.expectation(_on_a_sum(g), "Z", law.read(), sizes, sigma=size)
    mean = found._repr_latex_().strip("$").removeprefix("\\displaystyle ") if latex else str(found)
    rows = {"graph": g, "shape": format_shape(sizes), "model": f"S + {law}, sigma = {size}"}
    record = {"graph": g.einsum, "shape": sizes, **law.record(), "sigma": size}
    report.emit(record | {"mean": mean}, aligned(rows | {"mean": mean}))


def _on_a_sum(g: "ic.Graph") -> Any:
    """With ``S + Z`` at each vertex."""
    (term,) = g.terms
    S, Z = (ic.Tensor(g.order, name=name) for name in "SZ")
    vertices = []
    for factor in term.factors:
        slots = tuple(map(ic.Index, factor.labels))
        vertex = S[slots] + Z[slots]
        vertices.append(vertex.conj() if factor.is_conjugate else vertex)
    return ic.contract(reduce(mul, vertices), out=tuple(map(ic.Index, term.out)))


def _sizes(shape: str | None, order: int | None) -> tuple[Any, int]:
    sizes = None if shape is None else arg.whole_shape(arg.read_shape(shape), order or 3)
    return sizes, (len(sizes) if sizes else 3) if order is None else order


def low_degree(
    degree: Degree,
    shape: arg.Shape = None,
    order: ShapeOrder = None,
    noise: arg.Noise = "iid",
    symmetric_modes: arg.SymmetricModes = None,
    latex: arg.Latex = False,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give the squared norm of the spike's likelihood ratio, projected on low degrees."""
    report, law = Report(as_json, output), arg.NoiseOptions(noise, symmetric_modes)
    sizes, order = _sizes(shape, order)
    norm = written(ic.low_degree_norm(order, degree, sizes, law.read()), latex)
    rows = {"shape": format_shape(sizes), "model": law, "degree": degree, "squared norm": norm}
    record = {"order": order, "degree": degree, "shape": sizes, **law.record(), "norm": norm}
    report.emit(record, aligned(rows))


def relations(
    degree: Degree,
    shape: arg.Sizes,
    order: ShapeOrder = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """List a basis of the sums of graphs that vanish on every tensor of a shape."""
    report, (sizes, order) = Report(as_json, output), _sizes(shape, order)
    found = ic.relations(order, degree, sizes)
    sums = [{term.einsum: int(term.coefficient) for term in each.terms} for each in found]
    heading = f"# {len(found)} relation{'s' * (len(found) != 1)} of degree {degree}"
    lines = [f"{heading} at {format_shape(sizes)}", *(f"{each} = 0" for each in found)]
    report.emit({"degree": degree, "shape": sizes, "relations": sums}, lines)
