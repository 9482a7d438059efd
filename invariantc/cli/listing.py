"""The command that lists and counts graphs."""

import json
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

import invariantc as ic
from invariantc.cli import arguments as arg
from invariantc.cli.report import Report

_INDENT = " " * 4


def enumerate_(
    degree: Annotated[int, typer.Option(help="The number of vertices.")],
    order: Annotated[int, typer.Option(help="The number of slots of a vertex.")] = 3,
    kind: arg.Kind = "colored",
    connected: arg.Connected = True,
    permute_colors: arg.PermuteColors = False,
    bipartite: arg.Bipartite = False,
    melonic: arg.Melonic = False,
    loops: arg.Loops = True,
    count: Annotated[bool, typer.Option("--count", help="Only count them.")] = False,
    as_json: arg.Json = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also save the list, as .json or .txt.")
    ] = None,
) -> None:
    """List one graph of each class, as einsum text."""
    report = Report(as_json, output)
    request: dict[str, Any] = {
        "order": order,
        "degree": degree,
        "kind": kind,
        "connected": connected,
        "permute_colors": permute_colors,
        "bipartite": bipartite,
        "melonic": melonic,
        "loops": loops,
    }
    record = {**request, "count": ic.count_graphs(**request)}
    if count:
        report.emit(record, [_heading(record)])
        return
    graphs = ic.enumerate_graphs(**request)
    # A bar would be torn apart by graphs that scroll through the same terminal.
    has_bar = output is not None or not sys.stdout.isatty()
    with closing(_texts(graphs, record["count"], has_bar)) as texts:
        shown = texts if output is None else _through_file(output, record, texts)
        for line in (_json_lines if as_json else _text_lines)(record, shown):
            typer.echo(line)


def _texts(graphs: Iterable["ic.Graph"], total: int, has_bar: bool) -> Generator[str, None, None]:
    if not has_bar:
        yield from (graph.einsum for graph in graphs)
        return
    from invariantc.runtime.progress import progress

    with progress(f"Listing {total:,} graphs", total) as tick:
        for graph in graphs:
            yield graph.einsum
            tick(1)


def _through_file(path: Path, record: Mapping[str, Any], texts: Iterable[str]) -> Iterator[str]:
    """Save the graphs now, and read them back, so that a closed pipe cannot cut the file short."""
    from invariantc.io.results import replacing

    is_json = path.suffix.lower() == ".json"
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for line in (_json_lines if is_json else _text_lines)(record, texts):
            file.write(f"{line}\n")

    def saved() -> Iterator[str]:
        with path.open(encoding="utf-8") as file:
            next(file)
            for line in file:
                if not is_json:
                    yield line.rstrip()
                elif line.startswith(_INDENT):
                    yield json.loads(line.rstrip(",\n"))

    return saved()


def _heading(record: Mapping[str, Any]) -> str:
    words = [name for name in ("connected", "bipartite", "melonic") if record[name]]
    words += [record["kind"], "graph" if record["count"] == 1 else "graphs"]
    return (
        f"# {record['count']} {' '.join(words)} of order {record['order']} "
        f"and degree {record['degree']}{', without loops' * (not record['loops'])}"
        f"{', up to permutation of colours' * record['permute_colors']}"
    )


def _text_lines(record: Mapping[str, Any], texts: Iterable[str]) -> Iterator[str]:
    yield _heading(record)
    yield from texts


def _json_lines(record: Mapping[str, Any], texts: Iterable[str]) -> Iterator[str]:
    from invariantc.io.results import to_json

    before, after = to_json({**record, "graphs": []}).rsplit("[]", 1)
    yield f"{before}["
    for number, text in enumerate(texts, 1):
        yield f"{_INDENT}{json.dumps(text)}{',' * (number < record['count'])}"
    yield f"  ]{after}"
