"""The commands that describe one graph, and need no data."""

from typing import Annotated

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.report import Report, aligned, format_shape


def moments(
    graph: arg.GraphText,
    shape: arg.Shape = None,
    noise: arg.Noise = "iid",
    spike: Annotated[bool, typer.Option("--spike", help="Add a spike of strength beta.")] = False,
    sigma: Annotated[float, typer.Option(help="The size of the noise.")] = 1,
    other: Annotated[
        str | None, typer.Option("--with", help="Also give the covariance with this graph.")
    ] = None,
    order: arg.Order = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give a graph's exact mean and variance under Gaussian noise."""
    report = Report(as_json, output)
    g, sizes = arg.read_graph_and_shape(graph, shape, order)
    h = None if other is None else arg.read_graph(other, g.order)
    size = int(sigma) if float(sigma).is_integer() else sigma  # keeps the result exact
    variance = ic.variance(g, noise=noise, spike=spike, sigma=size, shape=sizes)
    mean = ic.mean(g, noise=noise, spike=spike, sigma=size, shape=sizes)
    results = {"mean": str(mean), "variance": str(variance)}
    if h is not None:
        covariance = ic.covariance(g, h, noise=noise, spike=spike, sigma=size, shape=sizes)
        results |= {"with": h.einsum, "covariance": str(covariance)}
    model = f"{noise} noise, sigma = {size}, {'with' if spike else 'no'} spike"
    report.emit(
        {"graph": g.einsum, "shape": sizes, "noise": noise, "spike": spike, "sigma": size}
        | results,
        aligned({"graph": g, "shape": format_shape(sizes), "model": model, **results}),
    )


def threshold(
    graph: arg.GraphText,
    shape: arg.Shape = None,
    noise: arg.Noise = "iid",
    alpha: arg.Alpha = 0.01,
    power: Annotated[float, typer.Option(help="The chance of detecting the spike.")] = 0.9,
    order: arg.Order = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Give the weakest spike that a graph detects, in units of the noise."""
    report = Report(as_json, output)
    g, sizes = arg.read_graph_and_shape(graph, shape, order)
    found = ic.threshold(g, sizes, noise, alpha, power)
    beta = found.beta if sizes and all(isinstance(size, int) for size in sizes) else None
    settings = {"graph": g.einsum, "shape": sizes, "noise": noise, "alpha": alpha, "power": power}
    report.emit(
        settings | {"beta": beta, "asymptotic": str(found.asymptotic), "method": found.method},
        aligned(
            {
                "graph": g,
                "shape": format_shape(sizes),
                "test": f"{noise} noise, alpha = {alpha:g}, power = {power:g}",
                "beta": None if beta is None else f"{beta:.6g}",
                "asymptotic": found.asymptotic.evalf(5),
                "method": found.method,
            }
        ),
    )


def explain(
    graph: arg.GraphText,
    shape: Annotated[str, typer.Option(help="The tensor's sizes, such as 100,100,100.")],
    cut: arg.Cut = None,
    symmetric: arg.Symmetric = False,
    single: arg.Single = False,
    memory_limit: arg.MemoryLimit = None,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """Show a graph's program: its steps, what is shared, its flops, time and peak memory."""
    report = Report(as_json, output)
    g, sizes = arg.read_graph_and_shape(graph, shape, None, cut)
    limit = arg.read_bytes(memory_limit)
    program = ic.compile(g, sizes, symmetric, limit, "single" if single else "double")
    lines = program.explain().splitlines()
    costs = {"flops": program.flops, "seconds": program.seconds, "peak_bytes": program.peak_bytes}
    report.emit({"graph": g.einsum, "shape": sizes, **costs, "explanation": lines}, lines)
