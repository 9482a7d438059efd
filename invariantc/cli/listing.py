"""The command that lists and counts graphs."""

from collections.abc import Iterable
from itertools import chain
from typing import Annotated

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.report import Report


def enumerate_(
    degree: Annotated[int, typer.Option(help="The number of vertices.")],
    order: Annotated[int, typer.Option(help="The number of slots of a vertex.")] = 3,
    kind: Annotated[str, typer.Option(help="colored, mixed or symmetric.")] = "colored",
    connected: Annotated[
        bool, typer.Option("--connected/--all", help="Whether to leave out disconnected graphs.")
    ] = True,
    count: Annotated[bool, typer.Option("--count", help="Only count them.")] = False,
    as_json: arg.Json = False,
    output: arg.Output = None,
) -> None:
    """List one graph of each class, as einsum text."""
    report = Report(as_json, output)
    total = ic.count_graphs(order, degree, kind, connected)
    record = {
        "order": order,
        "degree": degree,
        "kind": kind,
        "connected": connected,
        "count": total,
    }
    graphs: Iterable[str] = ()
    if not count:
        graphs = (graph.einsum for graph in ic.enumerate_graphs(order, degree, kind, connected))
        if as_json or output:
            graphs = record["graphs"] = list(graphs)
    what = f"{'connected ' * connected}{kind} graph{'s' * (total != 1)}"
    report.emit(record, chain([f"# {total} {what} of order {order} and degree {degree}"], graphs))
