"""The commands that describe one statistic, and need no data."""

from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.report import Report
from invariantc.summaries.text import aligned, format_shape

Fields = dict[str, Any]


def moments(
    graph: arg.GraphText,
    shape: arg.Shape = None,
    noise: arg.Ensemble = "iid",
    spike: Annotated[bool, typer.Option("--spike", help="Add a spike of strength beta.")] = False,
    sigma: Annotated[float, typer.Option(help="The size of the noise.")] = 1,
    other: Annotated[
        str | None, typer.Option("--with", help="Also give the covariance with this graph.")
    ] = None,
    cut: arg.Cut = None,
    order: arg.Order = None,
    latex: arg.Latex = False,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give a graph's exact mean and variance in noise."""
    report = Report(as_json, output, arg.graph_files(graph, other))
    g, sizes = arg.read_graph_and_shape(graph, shape, order, cut)
    h = None if other is None else arg.read_graph(other, g.order)
    size = int(sigma) if float(sigma).is_integer() else sigma  # keeps the result exact
    options: dict[str, Any] = {"shape": sizes, "noise": noise, "spike": spike, "sigma": size}
    variance = ic.variance(g, **options)  # first, so that one past the limit is refused at once
    formulas = {"mean": ic.mean(g, **options), "variance": variance}
    if len(g.legs) == 2:
        parts = vars(ic.cut_moments(g, **options))
        formulas |= {f"cut_{name}": formula for name, formula in parts.items()}
    results = {name: _written(formula, latex) for name, formula in formulas.items()}
    if h is not None:
        results |= {"with": h.einsum, "covariance": _written(ic.covariance(g, h, **options), latex)}
    model = f"{noise} noise, sigma = {size}, {'with' if spike else 'no'} spike"
    report.emit(
        {"graph": g.einsum} | options | results,
        aligned({"graph": g, "shape": format_shape(sizes), "model": model, **results}),
    )


def _written(formula: Any, latex: bool) -> str:
    from invariantc.theory.formulas import to_latex

    return to_latex(formula) if latex else str(formula)


def _threshold_record(found: "ic.Threshold", latex: bool) -> Fields:
    return found._record() | {"asymptotic": _written(found.asymptotic, latex)}


def threshold(
    graph: arg.GraphText,
    shape: arg.Shape = None,
    noise: arg.Ensemble = "iid",
    alpha: arg.Alpha = 0.01,
    power: arg.Power = 0.9,
    cut: arg.Cut = None,
    overlap: Annotated[
        float | None, typer.Option(help="For a cut: the overlap to reach; by default 0.9.")
    ] = None,
    beta: Annotated[
        float | None, typer.Option(help="For a cut: also give the phase at this strength.")
    ] = None,
    order: arg.Order = None,
    latex: arg.Latex = False,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give the weakest spike that a graph detects or a cut recovers, in units of the noise."""
    report = Report(as_json, output, arg.graph_files(graph))
    g, sizes = arg.read_graph_and_shape(graph, shape, order, cut)
    if not g.legs and (overlap, beta) != (None, None):
        raise ic.GraphError(
            "--overlap and --beta are about recovery, which needs a cut. Add --cut."
        )
    overlap = 0.9 if overlap is None else overlap
    phase = None if beta is None else ic.phase(g, beta, sizes, noise, alpha, power, overlap)
    if g.legs:
        found, goal = ic.recovery_threshold(g, sizes, noise, overlap), {"overlap": overlap}
    else:
        found, goal = ic.threshold(g, sizes, noise, alpha, power), {"alpha": alpha, "power": power}
    record, rows = _threshold_record(found, latex), found.summary().rows
    rows |= {"asymptotic": record["asymptotic"]} if latex else {}
    if phase:
        record["phase"] = {"beta": beta, **vars(phase)}
        rows["phase"] = f"at beta = {beta:g}, {phase}"
    report.emit(
        {"graph": g.einsum, "shape": sizes, "noise": noise} | goal | record,
        [ic.Summary.of(None, {"graph": g, "shape": sizes, "goal": _goal(noise, goal), **rows})],
    )


def _goal(noise: str, goal: dict[str, float]) -> str:
    return ", ".join([f"{noise} noise", *(f"{name} = {value:g}" for name, value in goal.items())])


def best(
    shape: arg.Sizes,
    degree: Annotated[int, typer.Option(help="The highest degree of a graph.")] = 4,
    order: Annotated[int | None, typer.Option(help="By default the shape's, or 3.")] = None,
    noise: arg.Noise = "iid",
    alpha: arg.Alpha = 0.01,
    power: arg.Power = 0.9,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give the sum of all graphs up to a degree that detects the weakest spike."""
    report, sizes = Report(as_json, output), arg.whole_shape(arg.read_shape(shape), order or 3)
    found = ic.best_invariant(
        len(sizes) if order is None else order, degree, sizes, noise, alpha, power
    )
    settings = {"shape": sizes, "degree": degree, "noise": noise, "alpha": alpha, "power": power}
    weights = {graph.einsum: weight for graph, weight in found.weights.items()}
    record = _threshold_record(found.threshold, False) | {"flops": found.program.flops}
    report.emit(settings | record | {"weights": weights}, [found.summary()])


def explain(
    graph: arg.GraphText,
    shape: arg.Sizes,
    cut: arg.Cut = None,
    symmetric: arg.Symmetric = False,
    single: arg.Single = False,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Show a graph's program: its steps, what is shared, its flops, time and peak memory."""
    report = Report(as_json, output, arg.graph_files(graph))
    g, sizes = arg.read_graph_and_shape(graph, shape, None, cut)
    limit = arg.read_bytes(memory_limit)
    program = ic.compile(g, sizes, symmetric, limit, "single" if single else "double")
    lines = program.explain().splitlines()
    costs = {"flops": program.flops, "seconds": program.seconds, "peak_bytes": program.peak_bytes}
    report.emit({"graph": g.einsum, "shape": sizes, **costs, "explanation": lines}, lines)
