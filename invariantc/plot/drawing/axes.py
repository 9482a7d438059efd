"""Pictures of graphs, in matplotlib."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch
from matplotlib.path import Path

from invariantc.plot.canvas import given_axes, new_figure
from invariantc.plot.drawing import pens
from invariantc.plot.drawing.scene import RADIUS, arrange
from invariantc.plot.text import LITERAL, printable

_CUBIC = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]


def graph_figure(
    vertices: Sequence[Sequence[str]],
    legs: Sequence[str] = (),
    *,
    colored: bool = True,
    conjugated: Sequence[bool] = (),
    ax: Any = None,
) -> Figure:
    """The picture of :func:`graph_svg`, at its own size or scaled to fill ``ax``."""
    scene = arrange(vertices, legs)
    width, height = scene.size.real, scene.size.imag
    if ax is None:
        inches = pens.POINTS_A_PIXEL / 72
        ax = new_figure(width * inches, height * inches, "none").add_axes((0, 0, 1, 1))
    figure, [axes] = given_axes(ax, 1)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    axes.set_axis_off()
    axes.apply_aspect()
    unit = axes.bbox.width * 72 / figure.dpi / width  # points to a pixel of the scene

    for points, pen in (each for strand in scene.strands for each in pens.strokes(strand, colored)):
        path = Path([(point.real, point.imag) for point in points], _CUBIC)
        # matplotlib measures dashes in widths of the line.
        dashes: Any = (0, [length / pens.STROKE for length in pen.dashes]) if pen.dashes else "-"
        axes.add_patch(PathPatch(path, fill=False, ec=pen.color, lw=pens.STROKE * unit, ls=dashes))
    centred: dict[str, Any] = {"ha": "center", "va": "center_baseline", **LITERAL}
    for vertex, at in scene.discs.items():
        is_filled = any(conjugated[vertex : vertex + 1])
        fill, ink = (pens.DARK, "white") if is_filled else ("white", pens.DARK)
        axes.add_patch(
            Circle((at.real, at.imag), RADIUS, fc=fill, ec=pens.INK, lw=pens.OUTLINE * unit)
        )
        axes.text(at.real, at.imag, str(vertex), color=ink, size=pens.DISC_FONT * unit, **centred)
    for text, at in scene.tags:
        font = {"color": pens.DARK, "size": pens.TAG_FONT * unit, "style": "italic"}
        axes.text(at.real, at.imag, printable(text), font, **centred)
    return figure
