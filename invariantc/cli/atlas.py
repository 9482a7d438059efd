"""The command that makes an atlas."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from invariantc.cli import arguments as arg


def atlas(
    graphs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[GRAPH]...", help="Your own: names, einsum text or .toml files."),
    ] = None,
    degree: Annotated[
        int | None, typer.Option(help="List every graph up to this number of vertices.")
    ] = None,
    order: Annotated[
        int | None, typer.Option(help="The number of slots; by default the shape's, or 3.")
    ] = None,
    kind: Annotated[str, typer.Option(help="colored, mixed or symmetric.")] = "colored",
    connected: Annotated[
        bool, typer.Option("--connected/--all", help="Whether to leave out disconnected graphs.")
    ] = True,
    permute_colors: Annotated[
        bool, typer.Option("--permute-colors", help="One graph for all orders of the colours.")
    ] = False,
    bipartite: Annotated[bool, typer.Option("--bipartite", help="Only bipartite graphs.")] = False,
    melonic: Annotated[bool, typer.Option("--melonic", help="Only melonic graphs.")] = False,
    loops: Annotated[
        bool, typer.Option("--loops/--no-loops", help="Whether to keep graphs with loops.")
    ] = True,
    shape: Annotated[
        str, typer.Option(help="The tensor's sizes, such as 50,60,70, or one for every mode.")
    ] = "100",
    noise: Annotated[
        str | None, typer.Option(help="iid or symmetric; by default iid unless the kind is.")
    ] = None,
    alpha: arg.Alpha = 0.01,
    power: Annotated[float, typer.Option(help="The chance of detecting the spike.")] = 0.9,
    as_json: arg.Json = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .html, .csv or .json file; without --json, atlas.html."
        ),
    ] = None,
) -> None:
    """Make a table of graphs: their drawings, exact moments, thresholds and costs."""
    from invariantc.experiments.atlas import FORMATS
    from invariantc.experiments.atlas import atlas as make_atlas
    from invariantc.experiments.atlas_entries import is_file
    from invariantc.io.results import check_destination

    texts, sizes = graphs or [], _read_sizes(shape)
    if output is None and not as_json:
        output = Path("atlas.html")
    if output is not None:
        check_destination(output, FORMATS, map(Path, filter(is_file, texts)))
    if order is None and len(sizes) > 1:
        order = len(sizes)
    found = make_atlas(
        order,
        degree,
        kind,
        connected,
        permute_colors=permute_colors,
        bipartite=bipartite,
        melonic=melonic,
        loops=loops,
        graphs=[text if is_file(text) else arg.read_graph(text, order) for text in texts],
        shape=sizes[0] if len(sizes) == 1 else sizes,
        noise=noise,
        alpha=alpha,
        power=power,
    )
    if output is not None:
        found.save(output)
    if as_json:
        typer.echo(found.to_json())
        return
    if best := [row for row in found.rows if row.front == 1]:
        typer.echo(f"{'beta':>9}  {'flops':>8}  what detects most for least")
    for row in best:
        words = " ".join(f"{row.graph} {row.name and f'({row.name})'}".split())
        _say(f"{row.beta:9.5g}  {row.flops:8.2e}  {words}")
    _say(f"Wrote {len(found.rows):,} graph{'s' * (len(found.rows) != 1)} to {output}")


def _say(line: str) -> None:
    """Print a line with users' names in it, which the output's encoding may lack."""
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(line.encode(encoding, "replace").decode(encoding))


def _read_sizes(text: str) -> list[Any]:
    """What is not a number is left as text, for the check of the shape to name."""
    parts = re.split(r"\s*[,×x]\s*|\s+", text.strip("()[] "))
    return [int(part) if re.fullmatch(r"-?\d{1,18}", part) else part for part in parts]
