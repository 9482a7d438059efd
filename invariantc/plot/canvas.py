"""Figures, their panels and colours. No display is needed, and global settings are left alone."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Figure
from matplotlib.figure import SubplotParams

from invariantc.errors import InvariantError
from invariantc.plot.palette import COLORS, MARKERS
from invariantc.plot.text import LITERAL, LONGEST_TITLE, shortened

PANEL_WIDTH, PANEL_HEIGHT = 3.3, 2.7  # inches; three in a row shrink to a page with 7-point text
PANELS_A_ROW = 3  # more would leave the text too small on a page
_DPI = 200  # sharp in print, and at half size on a dense screen
_LEGEND_ROWS = 12  # that fit beside a panel

_DASHES = "-", "-", "-", "-", "--", "-.", "--", ":"


class NotebookFigure(Figure):
    """A matplotlib figure that a notebook shows whether or not pyplot has been imported."""

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, bytes], dict[str, Any]]:
        self.savefig(image := BytesIO(), format="png", dpi=_DPI)
        size = {"width": round(self.get_figwidth() * _DPI / 2)}
        return {"image/png": image.getvalue()}, {"image/png": size}


def new_figure(width: float, height: float, layout: Any = "constrained") -> Figure:
    """Of this size in inches."""
    # Labels are chosen before the layout runs, so the panels start at about their final size.
    across, up = (min(0.5 / inches, 0.4) for inches in (width, height))
    start = SubplotParams(across, up, 1 - 0.6 * across, 1 - 0.4 * up)
    return NotebookFigure((width, height), _DPI, layout=layout, subplotpars=start)


def given_axes(ax: Any, count: int) -> tuple[Figure, list[Axes]]:
    """The user's axes, one for each panel, and the figure that they are in."""
    found = list(np.ravel(np.array(list(ax.values()) if isinstance(ax, dict) else ax, object)))
    if not all(isinstance(each, Axes) for each in found):
        raise InvariantError(f"ax must be matplotlib axes, or a list of them; got {ax!r:.60}.")
    if len(found) != count:
        raise InvariantError(
            f"this figure has {count} panel(s), so ax needs as many axes; got {len(found)}."
        )
    return found[0].figure.figure, found


def grid(
    ax: Any,
    count: int,
    columns: int = PANELS_A_ROW,
    size: tuple[float, float] = (PANEL_WIDTH, PANEL_HEIGHT),
    margins: tuple[float, float] = (0, 0),
    layout: str = "constrained",
) -> tuple[Figure, list[Axes]]:
    """``ax`` if it is given. Otherwise new panels of this size, in rows of even lengths."""
    if ax is not None:
        return given_axes(ax, count)
    rows, columns = grid_shape(count, columns)
    figure = new_figure(size[0] * columns + margins[0], size[1] * rows + margins[1], layout)
    places = figure.add_gridspec(rows, columns)
    return figure, [plain(figure.add_subplot(places[place])) for place in range(count)]


def grid_shape(count: int, most_columns: int) -> tuple[int, int]:
    """The fewest rows for so many panels, and then the fewest columns."""
    rows = -(-count // most_columns)
    return rows, -(-count // rows)


def plain(axes: Axes) -> Axes:
    """In the style of the panels that are made here."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize="small")
    return axes


def color(number: int) -> str:
    """That of a component or a group."""
    return COLORS[number % len(COLORS)]


def marker_style(number: int) -> dict[str, Any]:
    """Colours and shapes come round at different rates, so 110 groups all differ."""
    return {"color": color(number), "marker": MARKERS[number % len(MARKERS)], "linestyle": ""}


def line_style(number: int) -> dict[str, Any]:
    """Lines from the fifth on, whose colours are nearer to the others, also have dashes."""
    return {"color": color(number), "linestyle": _DASHES[number % len(_DASHES)]}


def marker_size(count: int) -> float:
    """In points, so that this many do not hide each other."""
    return float(np.clip(14 / max(count, 1) ** 0.25, 1.5, 5.5))


def set_title(axes: Axes, title: str) -> None:
    """In a user's words."""
    axes.set_title(shortened(title, LONGEST_TITLE), size="medium", **LITERAL)


def zero_line(axes: Axes) -> None:
    """Behind the data."""
    axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)


def legend(
    owner: Any, handles: Sequence[Artist], names: Sequence[Any], title: str = "", **options: Any
) -> None:
    """Of a figure or a panel. The names are set afterwards, or one such as ``_a`` would be lost."""
    options = {
        "ncols": -(-len(names) // _LEGEND_ROWS),
        "fontsize": "small",
        "frameon": False,
        **options,
    }
    box = owner.legend(handles, ["?"] * len(names), **options)
    for text, name in zip(box.get_texts(), names):
        text.set(text=shortened(name), **LITERAL)
    box.set_title(shortened(title), {"size": "small"})
    box.get_title().set(**LITERAL)


BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
"""The place of a legend to the right of its panel."""
