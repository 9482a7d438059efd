"""The commands that work on a tensor."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.report import TEXT_FORMATS, Report, aligned, format_shape

_FIGURE_FORMATS = (".png", ".pdf", ".svg")


def _load(file: Path, graph: str | None, cut: str | None = None) -> tuple[Any, Any]:
    """The tensor, and the graph if one is named."""
    from invariantc.io.tensors import load_npy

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


def detect(
    file: arg.TensorFile,
    graph: arg.OptionalGraph = None,
    sigma: Annotated[
        float | None, typer.Option(help="The size of the noise, if it is Gaussian and known.")
    ] = None,
    alpha: arg.Alpha = 0.01,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Test a tensor for a signal."""
    report = Report(as_json, output, [file])
    tensor, g = _load(file, graph)
    result = ic.detect(tensor, g, sigma, alpha, seed, arg.read_bytes(memory_limit))
    graphs = result.graphs
    rows = {
        "shape": format_shape(tensor.shape),
        "null hypothesis": result.null_hypothesis,
        "graphs": "  ".join(graphs) if len(graphs) <= 4 else f"{len(graphs)}; --json lists them",
        "p-value from": result.calibration,
        "missing entries": result.missing or None,
    }
    report.emit({"shape": tensor.shape, **asdict(result)}, [str(result), *aligned(rows)])


def recover(
    file: arg.TensorFile,
    graph: arg.OptionalGraph = None,
    cut: arg.Cut = None,
    refine: Annotated[bool, typer.Option(help="Continue by power iteration.")] = True,
    symmetric: Annotated[
        bool | None,
        typer.Option(help="Fit one vector for all modes; by default, as the tensor is."),
    ] = None,
    seed: arg.Seed = 0,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Also save the result, as .npz or .json."),
    ] = None,
) -> None:
    """Estimate the strongest spike in a tensor: its strength and a vector for each mode."""
    report = Report(as_json, output, [file], (".npz", ".json"))
    tensor, g = _load(file, "melon" if graph is None else graph, cut)
    result = ic.recover(tensor, g, refine, symmetric, seed, arg.read_bytes(memory_limit))
    ending = "converged" if result.converged else "did NOT converge"
    rows = {
        "beta": f"{result.beta:.9g}",
        "shape": format_shape(tensor.shape),
        "graph": g,
        "power iteration": f"{ending} in {result.iterations} steps" if refine else "none",
    }
    for mode, vector in enumerate(result.vectors[: 1 if result.symmetric else None]):
        rows["every mode" if result.symmetric else f"mode {mode}"] = _format_array(vector)
    report.emit({"graph": g.einsum, "shape": tensor.shape, **asdict(result)}, aligned(rows))


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The figure: .png, .pdf or .svg.")
    ] = Path("invariantc-demo.png"),
    seed: arg.Seed = 0,
    as_json: arg.Json = False,
) -> None:
    """Do the whole job on a planted tensor and on handwritten digits, and draw a figure."""
    from rich.console import Console

    from invariantc.io.results import check_destination, replacing

    check_destination(output, _FIGURE_FORMATS, ())
    with Console(stderr=True).status("Running the demo"):
        from invariantc.experiments.demo import digits_study, draw, planted_study

        planted, digits = planted_study(seed), digits_study(seed)
        with replacing(output) as scratch:
            draw(planted, digits, scratch)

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
        "planted": {**facts, "detection": asdict(planted.detection)},
        "digits": {
            "detection": asdict(digits.detection),
            "shuffled": asdict(digits.control),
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
