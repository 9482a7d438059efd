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
    symmetric_modes: arg.SymmetricModes = None,
    cumulants: arg.Cumulants = None,
    spike: arg.Spike = False,
    strengths: arg.Strengths = None,
    sigma: arg.Sigma = "1",
    others: Annotated[
        list[str] | None,
        typer.Option(
            "--with", help="Also give the covariance with this graph; repeated, the joint cumulant."
        ),
    ] = None,
    cumulant: Annotated[
        int | None, typer.Option(help="Also give the cumulant of this order.", min=1)
    ] = None,
    wick: Annotated[bool, typer.Option("--wick", help="Take the Wick-ordered invariant.")] = False,
    leading: arg.Leading = False,
    cut: arg.Cut = None,
    order: arg.Order = None,
    latex: arg.Latex = False,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give a graph's exact mean and variance in noise."""
    report = Report(as_json, output, arg.graph_files(graph, *others or []))
    g, sizes = arg.read_graph_and_shape(graph, shape, order, cut)
    joined, size = [arg.read_graph(each, g.order) for each in others or []], arg.read_sigma(sigma)
    law = arg.NoiseOptions(noise, symmetric_modes, cumulants)
    null: dict[str, Any] = {"shape": sizes, "noise": law.read(), "sigma": size}
    spikes, signal = arg.read_spikes(spike, strengths)
    options: dict[str, Any] = null | {"spike": spikes}
    statistic = ic.wick(g, **null) if wick else g
    variance = ic.variance(statistic, **options)  # first, so that one past the limit is refused
    formulas = {"mean": ic.mean(statistic, **options), "variance": variance}
    if cumulant:
        formulas[f"cumulant_{cumulant}"] = ic.cumulant(statistic, cumulant, **options)
    if len(g.legs) == 2 and strengths is None:
        parts = vars(ic.cut_moments(statistic, **options))
        formulas |= {f"cut_{name}": formula for name, formula in parts.items()}
    if len(joined) == 1:
        formulas["covariance"] = ic.covariance(statistic, joined[0], **options)
    elif joined:
        formulas["joint_cumulant"] = ic.cumulant([statistic, *joined], **options)
    if leading:
        formulas = {k: each if each.is_Matrix else ic.leading(each) for k, each in formulas.items()}
    given = {"wick": str(statistic) if wick else None, "with": " ".join(h.einsum for h in joined)}
    results = {name: text for name, text in given.items() if text}
    results |= {name: written(formula, latex) for name, formula in formulas.items()}
    model = f"{law}, sigma = {size}, {signal}"
    report.emit(
        {"graph": g.einsum} | options | law.record() | results,
        aligned({"graph": g, "shape": format_shape(sizes), "model": model, **results}),
    )


def written(formula: Any, latex: bool) -> str:
    """As text that SymPy reads, or in LaTeX."""
    from invariantc.theory.formulas import to_latex

    return to_latex(formula) if latex else str(formula)


def _threshold_record(found: "ic.Threshold", latex: bool) -> Fields:
    return found._record() | {"asymptotic": written(found.asymptotic, latex)}


def threshold(
    graph: Annotated[
        str,
        typer.Argument(metavar="GRAPH", help="As for moments; or fit, for the best fit's test."),
    ],
    shape: arg.Shape = None,
    noise: arg.Ensemble = "iid",
    symmetric_modes: arg.SymmetricModes = None,
    cumulants: arg.Cumulants = None,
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
    is_fit, law = (
        graph.strip().lower() == "fit",
        arg.NoiseOptions(noise, symmetric_modes, cumulants),
    )
    if is_fit and cut is not None:
        raise ic.GraphError("the best fit has no edge to cut. Leave --cut out, or name a graph.")
    g, sizes = arg.read_graph_and_shape("melon" if is_fit else graph, shape, order, cut)
    if not g.legs and (overlap, beta) != (None, None):
        raise ic.GraphError(
            "--overlap and --beta are about recovery, which needs a cut. Add --cut."
        )
    overlap, model = 0.9 if overlap is None else overlap, law.read()
    phase = None if beta is None else ic.phase(g, beta, sizes, model, alpha, power, overlap)
    goal = {"overlap": overlap} if g.legs else {"alpha": alpha, "power": power}
    if g.legs:
        found = ic.recovery_threshold(g, sizes, model, overlap)
    elif is_fit:
        found = ic.threshold("fit", sizes or ("n",) * g.order, model, alpha, power)
    else:
        found = ic.threshold(g, sizes, model, alpha, power)
    record, rows = _threshold_record(found, latex), found.summary().rows
    rows |= {"asymptotic": record["asymptotic"]} if latex else {}
    if phase:
        record["phase"] = {"beta": beta, **vars(phase)}
        rows["phase"] = f"at beta = {beta:g}, {phase}"
    name = "fit" if is_fit else g.einsum
    aim = [str(law), *(f"{title} = {value:g}" for title, value in goal.items())]
    report.emit(
        {"graph": name, "shape": sizes} | law.record() | goal | record,
        [ic.Summary.of(None, {"graph": name, "shape": sizes, "goal": aim, **rows})],
    )


def best(
    shape: arg.Sizes,
    degree: Annotated[int, typer.Option(help="The highest degree of a graph.")] = 4,
    order: Annotated[int | None, typer.Option(help="By default the shape's, or 3.")] = None,
    noise: arg.Noise = "iid",
    symmetric_modes: arg.SymmetricModes = None,
    alpha: arg.Alpha = 0.01,
    power: arg.Power = 0.9,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give the sum of all graphs up to a degree that detects the weakest spike."""
    report, sizes = Report(as_json, output), arg.whole_shape(arg.read_shape(shape), order or 3)
    law = arg.NoiseOptions(noise, symmetric_modes)
    found = ic.best_invariant(
        len(sizes) if order is None else order, degree, sizes, law.read(), alpha, power
    )
    settings = {"shape": sizes, "degree": degree, **law.record(), "alpha": alpha, "power": power}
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
