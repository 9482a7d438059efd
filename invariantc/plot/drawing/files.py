"""A graph's picture in a file, whose suffix names the format."""

import os
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from invariantc.errors import FileError, cause_of
from invariantc.plot.drawing.scene import arrange
from invariantc.plot.drawing.svg import scene_svg
from invariantc.plot.drawing.tikz import as_document, graph_tikz

_SUFFIXES = ".svg", ".pdf", ".png", ".tikz", ".tex"
_LINE_ART_DPI = 600  # what journals ask of a drawing


def write_graph(
    path: str | os.PathLike[str],
    vertices: Sequence[Sequence[str]],
    legs: Sequence[str] = (),
    *,
    colored: bool = True,
    conjugated: Sequence[bool] = (),
) -> None:
    """The file is not touched before the picture is whole. See :func:`graph_svg`."""
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"expected the path of a file to draw in; got {path!r}.")
    if (suffix := Path(path).suffix.lower()) not in _SUFFIXES:
        raise FileError(f"cannot write {path}: its name must end in {' or '.join(_SUFFIXES)}.")
    if suffix in (".pdf", ".png"):
        from invariantc.plot.drawing.axes import graph_figure

        figure = graph_figure(vertices, legs, colored=colored, conjugated=conjugated)
        image = BytesIO()
        figure.savefig(
            image, format=suffix[1:], dpi=_LINE_ART_DPI, bbox_inches="tight", pad_inches=0
        )
        content = image.getvalue()
    elif suffix == ".svg":
        content = scene_svg(arrange(vertices, legs), colored, conjugated).encode()
    else:
        picture = graph_tikz(arrange(vertices, legs), colored, conjugated)
        content = (as_document(picture) if suffix == ".tex" else picture).encode()
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise FileError(f"cannot write {path}: {cause_of(error)}.") from error
