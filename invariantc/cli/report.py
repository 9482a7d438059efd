"""Printing and saving a command's result."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import typer

TEXT_FORMATS = (".json", ".txt")
FIGURE_FORMATS = (".png", ".pdf", ".svg")


class Report:
    """Where a result goes. Make it first: a bad destination is refused before any work is done."""

    def __init__(
        self,
        as_json: bool,
        output: Path | None,
        inputs: Collection[Path] = (),
        formats: tuple[str, ...] = TEXT_FORMATS,
        figure: Path | None = None,
    ) -> None:
        self.as_json, self.output, self.figure = as_json, output, figure
        for path, suffixes in (output, formats), (figure, FIGURE_FORMATS):
            if path is not None:
                from invariantc.io.results import check_destination

                check_destination(path, suffixes, inputs)

    def draw(self, plot: Callable[[], Any]) -> None:
        """Make and save the figure, if one was asked for."""
        from invariantc.io.results import save_figure

        if self.figure is not None:
            save_figure(self.figure, plot())

    def emit(self, record: Mapping[str, Any], lines: Iterable[str]) -> None:
        """Save the result, and print it as JSON or as ``lines``."""
        from invariantc.io.results import save, to_json

        if self.output is not None:
            lines = list(lines)
            save(self.output, record, lines)
        for line in [to_json(record)] if self.as_json else lines:
            typer.echo(line)


def aligned(rows: Mapping[str, object]) -> list[str]:
    """Names and values in two columns, without the values that are ``None``."""
    shown = {name: value for name, value in rows.items() if value is not None}
    width = max(map(len, shown)) + 2
    return [f"{name.ljust(width)}{value}" for name, value in shown.items()]


def format_shape(shape: Iterable[object] | None) -> str | None:
    """Sizes as ``5 x 6 x 7``."""
    return None if shape is None else " x ".join(map(str, shape))
