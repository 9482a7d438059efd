"""Printing and saving a command's result."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import typer

from invariantc.errors import FileError
from invariantc.summaries.text import printable

TEXT_FORMATS = (".json", ".txt")
FIGURE_FORMATS = (".png", ".pdf", ".svg")

Writers = Mapping[str, Callable[[Path], object]]
"""By suffix, a function that writes the result to a path."""


class Report:
    """Where a result goes. Make it first: a bad destination is refused before any work is done."""

    def __init__(
        self,
        as_json: bool,
        output: Path | Sequence[Path] | None,
        inputs: Collection[Path] = (),
        formats: tuple[str, ...] = TEXT_FORMATS,
        figure: Path | None = None,
    ) -> None:
        self.as_json, self.figure = as_json, figure
        self.outputs = [output] if isinstance(output, Path) else list(output or [])
        paths = [*self.outputs, figure] if figure else self.outputs
        if not paths:
            return
        from invariantc.io.formats import matching
        from invariantc.io.results import check_destination, is_same_file

        inputs = [file for given in inputs for file in matching(given) or [given]]
        for path, suffixes in zip(paths, [formats] * len(self.outputs) + [FIGURE_FORMATS]):
            check_destination(path, suffixes, inputs)
        for first, second in combinations(paths, 2):
            if is_same_file(first, second):
                raise FileError(f"the outputs {first} and {second} are one file. Rename one.")

    def draw(self, plot: Callable[[], Any]) -> None:
        """Make and save the figure, if one was asked for."""
        from invariantc.io.results import save_figure

        if self.figure is not None:
            save_figure(self.figure, plot())

    def emit(
        self, record: Mapping[str, Any], lines: Iterable[str], writers: Writers | None = None
    ) -> None:
        """Save the result, and print it as JSON or as ``lines``."""
        from invariantc.io.results import replacing, to_json

        lines = list(lines)
        own: Writers = {
            ".json": lambda path: path.write_text(f"{to_json(record)}\n", "utf-8"),
            ".txt": lambda path: path.write_text("".join(f"{x}\n" for x in lines), "utf-8"),
            **(writers or {}),
        }
        for output in self.outputs:
            with replacing(output) as scratch:
                own[scratch.suffix](scratch)
        if self.as_json:
            typer.echo(to_json(record))
        else:
            say("\n".join(lines))


def say(text: str, err: bool = False) -> None:
    """Print lines that may hold users' text, even if the output's encoding lacks its letters."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    shown = "\n".join(map(printable, text.split("\n")))
    typer.echo(shown.encode(encoding, "replace").decode(encoding), err=err)


def warn(message: object) -> None:
    """A warning as a plain line on standard error."""
    say(f"warning: {message}", err=True)


def format_array(array: Any) -> str:
    """Four decimals, and only the ends of a long axis."""
    import numpy as np

    return np.array2string(array, precision=4, threshold=8**array.ndim, max_line_width=100)
