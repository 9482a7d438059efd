"""The commands that work on a tensor."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.report import FIGURE_FORMATS, TEXT_FORMATS, Report, aligned, format_shape

_ARRAY_FORMATS = (".npz", ".json")


def _load(file: Path, graph: str | None, cut: str | None = None) -> tuple[Any, Any]:
    """The tensor, and the graph if one is named. A cut alone is the melon's."""
    from invariantc.io.tensors import load_npy

    if cut is not None and graph is None:
        graph = "melon"
    tensor = load_npy(file)
    # A named graph takes the tensor's order. Below 2 there is none, and the shape is the fault.
    order = tensor.ndim if tensor.ndim >= 2 else None
    return tensor, None if graph is None else arg.read_graph(graph, order, cut)


def _format_array(array: Any) -> str:
    import numpy as np

    return np.array2string(array, precision=4, threshold=8**array.ndim, max_line_width=100)


def evaluate(
    graph: arg.GraphText,
    file: arg.TensorFile,
    cut: arg.Cut = None,
    symmetric: arg.Symmetric = False,
    single: arg.Single = False,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Also save the result, as .npy, .json or .txt."),
    ] = None,
) -> None:
    """Compute a graph on a tensor: a number, or an array if the graph has open legs."""
    report = Report(as_json, output, [file], (".npy", *TEXT_FORMATS))
    tensor, g = _load(file, graph, cut)
    value = ic.evaluate(
        g,
        tensor,
        symmetric=symmetric,
        memory_limit=arg.read_bytes(memory_limit),
        precision="single" if single else "double",
    )
    lines = [repr(value)]
    if g.legs:
        rows = value.reshape(-1, value.shape[-1])
        lines = [f"# {format_shape(value.shape)}"]
        if output and output.suffix.lower() == ".txt":
            lines += [" ".join(map(repr, row)) for row in rows.tolist()]
        else:
            lines.append(_format_array(value))
    report.emit({"graph": g.einsum, "shape": tensor.shape, "value": value}, lines)


def _detection_record(result: "ic.Detection") -> dict[str, Any]:
    return {name: value for name, value in asdict(result).items() if name != "null_scores"}


def detect(
    file: arg.TensorFile,
    graph: arg.OptionalGraph = None,
    cut: arg.Cut = None,
    eigenvalue: Annotated[
        bool, typer.Option("--eigenvalue", help="Test the top eigenvalues of the graph's cuts.")
    ] = False,
    sigma: Annotated[
        float | None, typer.Option(help="The size of the noise, if it is Gaussian and known.")
    ] = None,
    alpha: arg.Alpha = 0.01,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
    plot: arg.Plot = None,
) -> None:
    """Test a tensor for a signal."""
    report = Report(as_json, output, [file], figure=plot)
    tensor, g = _load(file, graph, cut)
    statistic: Any = "eigenvalue" if eigenvalue else None
    limit = arg.read_bytes(memory_limit)
    result = ic.detect(tensor, g, sigma, alpha, seed, limit, statistic=statistic)
    graphs = result.graphs
    rows = {
        "shape": format_shape(tensor.shape),
        "null hypothesis": result.null_hypothesis,
        "statistic": "top eigenvalues" if result.statistic == "eigenvalue" else None,
        "graphs": "  ".join(graphs) if len(graphs) <= 4 else f"{len(graphs)}; --json lists them",
        "p-value from": result.calibration,
        "missing entries": result.missing or None,
    }
    report.emit({"shape": tensor.shape, **_detection_record(result)}, [str(result), *aligned(rows)])
    report.draw(result.plot)


def _spike_rows(result: "ic.Recovery") -> dict[str, str]:
    vectors = result.vectors[: 1 if result.symmetric else None]
    names = ["every mode"] if result.symmetric else [f"mode {m}" for m in range(len(vectors))]
    return dict(zip(names, map(_format_array, vectors)))


def recover(
    file: arg.TensorFile,
    graph: arg.OptionalGraph = None,
    cut: arg.Cut = None,
    method: Annotated[
        str | None, typer.Option(help="Start from unfolding, homotopy, power or amp instead.")
    ] = None,
    refine: Annotated[bool, typer.Option(help="Continue by power iteration.")] = True,
    symmetric: arg.OneVector = None,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.ArrayOutput = None,
    plot: arg.Plot = None,
) -> None:
    """Estimate the strongest spike in a tensor: its strength and a vector for each mode."""
    report = Report(as_json, output, [file], _ARRAY_FORMATS, figure=plot)
    tensor, g = _load(file, graph, cut)
    named: Any = method and method.lower()
    result = ic.recover(
        tensor, g, refine, symmetric, seed, arg.read_bytes(memory_limit), method=named
    )
    ending = "converged" if result.converged else "did NOT converge"
    rows = {
        "beta": f"{result.beta:.9g}",
        "shape": format_shape(tensor.shape),
        "start": g or named,
        "power iteration": f"{ending} in {result.iterations} steps" if refine else "none",
        "fitted with": "noisy slices weighted down, outliers clipped"
        if result.reweighted
        else None,
        **_spike_rows(result),
    }
    record = {"graph": g and g.einsum, "method": named, "shape": tensor.shape, **asdict(result)}
    report.emit(record, [str(result), *aligned(rows)])
    report.draw(result.plot)


def recover_all(
    file: arg.TensorFile,
    rank: Annotated[
        int | None, typer.Option(help="The number of spikes; by default, as many as stand out.")
    ] = None,
    symmetric: arg.OneVector = None,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.ArrayOutput = None,
) -> None:
    """Count the spikes in a tensor, and estimate them all."""
    import numpy as np

    report = Report(as_json, output, [file], _ARRAY_FORMATS)
    tensor, _ = _load(file, None)
    limit = arg.read_bytes(memory_limit)
    spikes = ic.recover_all(tensor, "auto" if rank is None else rank, symmetric, seed, limit)
    record: dict[str, Any] = {"shape": tensor.shape, "rank": len(spikes)}
    record |= {f.name: [getattr(spike, f.name) for spike in spikes] for f in fields(ic.Recovery)}
    record["vectors"] = [
        np.reshape([spike.vectors[mode] for spike in spikes], (-1, size))
        for mode, size in enumerate(tensor.shape)
    ]
    lines = [f"{len(spikes)} spike{'s' * (len(spikes) != 1)} in {format_shape(tensor.shape)}"]
    for spike in spikes:
        lines += ["", str(spike), *aligned(_spike_rows(spike))]
    report.emit(record, lines)


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The figure: .png, .pdf or .svg.")
    ] = Path("invariantc-demo.png"),
    seed: arg.Seed = 0,
    as_json: arg.Json = False,
) -> None:
    """Do the whole job on a planted tensor and on handwritten digits, and draw a figure."""
    from rich.console import Console

    from invariantc.io.results import check_destination

    check_destination(output, FIGURE_FORMATS, ())
    with Console(stderr=True).status("Running the demo"):
        from invariantc.experiments.demo import digits_study, draw, planted_study

        planted, digits = planted_study(seed), digits_study(seed)
        draw(planted, digits, output)

    facts = planted.facts
    overlaps = ", ".join(f"{overlap:.3f}" for overlap in facts["overlaps"])
    planted_rows = {
        "graph": f"{facts['graph']} (the tetrahedron), in {facts['flops']:.2g} flops",
        "under noise": f"mean {facts['mean']}, variance {facts['variance']}",
        "threshold": f"beta = {facts['threshold']:.1f}; planted {facts['planted_beta']:.1f}",
        "detect": planted.detection,
        "recover": f"beta = {facts['recovered_beta']:.1f}, overlaps {overlaps}",
    }
    digits_rows = {
        "detect": digits.detection,
        "if shuffled": digits.control,
        "recover": f"beta = {digits.recovery.beta:.1f}",
    }
    record = {
        "planted": {**facts, "detection": _detection_record(planted.detection)},
        "digits": {
            "detection": _detection_record(digits.detection),
            "shuffled": _detection_record(digits.control),
            "beta": digits.recovery.beta,
        },
        "figure": str(output),
    }
    lines = [
        f"A spike planted in Gaussian noise, {format_shape(facts['shape'])}",
        *(f"  {line}" for line in aligned(planted_rows)),
        f"\nHandwritten digits less their mean, {format_shape(digits.images.shape)}, noise unknown",
        *(f"  {line}" for line in aligned(digits_rows)),
        f"\nFigure: {output}",
    ]
    Report(as_json, None).emit(record, lines)
