"""The command that makes an atlas."""

from pathlib import Path
from typing import Annotated

import typer

from invariantc.cli import arguments as arg
from invariantc.cli.report import say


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
    kind: arg.Kind = "colored",
    connected: arg.Connected = True,
    permute_colors: arg.PermuteColors = False,
    bipartite: arg.Bipartite = False,
    melonic: arg.Melonic = False,
    loops: arg.Loops = True,
    shape: arg.Sizes = "100",
    noise: Annotated[
        str | None, typer.Option(help="iid or symmetric; by default iid unless the kind is.")
    ] = None,
    alpha: arg.Alpha = 0.01,
    power: arg.Power = 0.9,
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

    texts, sizes = graphs or [], arg.read_shape(shape)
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
        say(f"{row.beta:9.5g}  {row.flops:8.2e}  {words}")
    say(f"Wrote {len(found.rows):,} graph{'s' * (len(found.rows) != 1)} to {output}")
