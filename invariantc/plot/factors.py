"""A model's matrices, with each mode drawn as what it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from invariantc.plot import canvas
from invariantc.plot.canvas import PANEL_HEIGHT, PANEL_WIDTH, PANELS_A_ROW
from invariantc.plot.heatmaps import Shading, color_bar, heatmap
from invariantc.plot.labelling import all_fit, label_axis, label_room, name_points
from invariantc.plot.scales import Panel, Scale

_MOST_NAMES_IN_A_PANEL = 20  # that fit along a narrow one
_MOST_BARS_IN_A_PANEL = 60  # at over two points each
_MOST_POINTS_IN_A_PANEL = 150  # positions that a narrow one tells apart
_MOST_MARKERS = 12  # on a line; with more it is a curve, and they only clutter it
_MOST_MARKED = 40  # positions along an axis that have room for a number or a dot each
_MOST_VECTOR_POINTS = 5000  # more make a PDF slow to open, and are drawn as pixels
_TRACE_HEIGHT, _TALLEST = 0.55, 11  # inches: of a stacked trace, and of a page


def factor_figure(panels: Sequence[Panel], ax: Any = None) -> Figure:
    """A panel for each matrix.

    Examples
    --------
    >>> sites = Scale("site", 3, np.array(["north", "south", "west"]))
    >>> [axes] = factor_figure([Panel(np.eye(3, 2), sites, Scale("component", 2))]).axes
    >>> len(axes.patches), axes.get_xticklabels()[2].get_text()
    (6, 'west')
    """
    figure, places = _laid_out(panels) if ax is None else canvas.given_axes(ax, len(panels))
    keys = {axes: (draw_panel(axes, panel), panel.columns) for axes, panel in zip(places, panels)}
    keys = {axes: key for axes, key in keys.items() if len(key[0]) > 1}
    if not keys:
        return figure
    longest = max((columns for _, columns in keys.values()), key=lambda columns: columns.size)
    if not all(_begins(longest, columns) for _, columns in keys.values()):
        for axes, (handles, columns) in keys.items():
            canvas.legend(axes, handles, list(columns.names), columns.name, **canvas.BESIDE)
        return figure
    # One key serves lines, bars and points alike, if it shows the marks of them all.
    full = [marks for marks, _ in keys.values() if len(marks) == longest.size]
    handles = list(map(_merged, zip(*full)))
    corner = {"loc": f"outside right {'upper' if places[0] in keys else 'lower'}"}
    owner, place = (figure, corner) if ax is None else ([*keys][-1], canvas.BESIDE)
    canvas.legend(owner, handles, list(longest.names), longest.name, **place)
    return figure


def _begins(whole: Scale, part: Scale) -> bool:
    return whole.name == part.name and list(whole.names[: part.size]) == list(part.names)


def _merged(marks: Sequence[Any]) -> Any:
    """Lines and markers on top of each other, or else a bar."""
    return tuple(mark for mark in marks if hasattr(mark, "get_marker")) or marks[0]


def _is_wide(panel: Panel) -> bool:
    along, kind = panel.along, panel.chosen_kind
    if kind == "stacked" or (along.is_named and along.size > _MOST_NAMES_IN_A_PANEL):
        return True
    if kind == "bars":
        return panel.matrix.size > _MOST_BARS_IN_A_PANEL
    most = _MOST_MARKED if kind == "points" and panel.columns.size > 1 else _MOST_POINTS_IN_A_PANEL
    return kind != "line" and along.size > most


def _height(panel: Panel) -> float:
    each = {"stacked": _TRACE_HEIGHT, "heatmap": 0.12}.get(panel.chosen_kind, 0)
    height = min(max(PANEL_HEIGHT, 0.8 + each * panel.columns.size), _TALLEST)
    return height + label_room(panel.along)


def _laid_out(panels: Sequence[Panel]) -> tuple[Figure, list[Axes]]:
    """Narrow panels share rows, and each of the others has its own."""
    rows = [[place] for place, panel in enumerate(panels) if _is_wide(panel)]
    narrow = [place for place, panel in enumerate(panels) if not _is_wide(panel)]
    columns = canvas.grid_shape(len(narrow), PANELS_A_ROW)[1] if narrow else 1
    width = PANEL_WIDTH * max(columns, 2.6 if rows else 1.5)
    rows = sorted(rows + [narrow[k : k + columns] for k in range(0, len(narrow), columns)])
    heights = [max(_height(panels[place]) for place in row) for row in rows]
    has_bars = any(panel.chosen_kind == "heatmap" for panel in panels)
    figure = canvas.new_figure(width + (0.6 * columns if has_bars else 0.9), sum(heights))
    cells = figure.add_gridspec(len(rows), columns, height_ratios=heights)
    spans = {
        place: cells[number, slice(None) if _is_wide(panels[place]) else column]
        for number, row in enumerate(rows)
        for column, place in enumerate(row)
    }
    return figure, [canvas.plain(figure.add_subplot(spans[k])) for k in range(len(panels))]


def draw_panel(axes: Axes, panel: Panel) -> list[Artist]:
    """Returns a mark for each column, if they need a legend."""
    kind, marks = panel.chosen_kind, []
    if kind == "heatmap":
        _draw_heatmap(axes, panel)
    elif kind == "stacked":
        _draw_stacked(axes, panel)
    else:
        canvas.zero_line(axes)
        axes.set_ylabel(panel.quantity)
        marks = {"line": _draw_lines, "bars": _draw_bars, "points": _draw_points}[kind](axes, panel)
    canvas.set_title(axes, panel.title)
    if panel.title == panel.along.title:
        axes.set_xlabel("index" if panel.along.labels is None else "")
    return marks


def _draw_lines(axes: Axes, panel: Panel) -> list[Artist]:
    x, marks = panel.along.places, list[Artist]()
    width = 1.5 if len(x) <= 2 * _MOST_POINTS_IN_A_PANEL else 0.8
    for number, column in enumerate(panel.matrix.T):
        style = canvas.line_style(number)
        if len(x) <= _MOST_MARKERS:
            style = canvas.marker_style(number) | style
        marks += axes.plot(x, column, linewidth=width, markersize=4, **style)
        if panel.errors is not None:
            band = column - panel.errors[:, number], column + panel.errors[:, number]
            axes.fill_between(x, *band, color=style["color"], alpha=0.2, linewidth=0)
    axes.margins(x=0.03)
    label_axis(axes, panel.along)
    return marks


def _offsets(count: int, span: float) -> Any:
    """Of marks that stand side by side at one position."""
    return span * ((np.arange(count) + 0.5) / count - 0.5)


def _draw_bars(axes: Axes, panel: Panel) -> list[Artist]:
    size, count = panel.matrix.shape
    marks = list[Artist]()
    for number, (column, offset) in enumerate(zip(panel.matrix.T, _offsets(count, 0.8))):
        x = np.arange(size) + offset
        marks.append(axes.bar(x, column, 0.8 / count, color=canvas.color(number))[0])
        if panel.errors is not None:
            axes.errorbar(x, column, panel.errors[:, number], fmt="none", ecolor="0.15", lw=0.7)
    axes.set_xlim(-0.6, size - 0.4)
    label_axis(axes, panel.along.as_categories(), every=size <= _MOST_MARKED)
    return marks


def _draw_points(axes: Axes, panel: Panel) -> list[Artist]:
    along, matrix, marks = panel.along, panel.matrix, list[Artist]()
    along = along if along.is_numbered or along.role != "samples" else along.as_categories()
    is_spread = along.coordinates is None and panel.errors is not None
    size, is_many = canvas.marker_size(matrix.size), matrix.size > _MOST_VECTOR_POINTS
    for number, (column, offset) in enumerate(zip(matrix.T, _offsets(matrix.shape[1], 0.6))):
        x, style = along.places + offset if is_spread else along.places, canvas.marker_style(number)
        if panel.errors is not None:
            half = panel.errors[:, number]
            axes.vlines(x, column - half, column + half, style["color"], linewidth=0.6, alpha=0.6)
        marks += axes.plot(x, column, markersize=size, mew=0, rasterized=is_many, **style)
    if along.coordinates is None:
        margin = max(0.6, 0.01 * along.size)
        axes.set_xlim(-margin, along.size - 1 + margin)
    label_axis(axes, along)
    if along.is_named and all_fit(axes, along):
        axes.grid(axis="x", color="0.93", linewidth=0.6)
        axes.set_axisbelow(True)
    elif along.is_named and along.groups is None:  # the axis cannot name those that matter
        axes.margins(y=0.1)
        rows = np.argsort(-np.abs(matrix), axis=0)[: max(1, 6 // matrix.shape[1])]
        points = np.column_stack([np.repeat(along.places, matrix.shape[1]), matrix.ravel()])
        flat = rows * matrix.shape[1] + np.arange(matrix.shape[1])
        name_points(
            axes, points, np.repeat(along.names, matrix.shape[1]), flat.ravel(), rows.shape[1]
        )
    return marks


def _draw_heatmap(axes: Axes, panel: Panel) -> None:
    """With errors, a dot marks each entry whose interval leaves out zero."""
    matrix, shading = panel.matrix, Shading.of([panel.matrix], signed=panel.errors is not None)
    heatmap(axes, matrix.T, panel.columns.as_categories(), panel.along, shading)
    label_axis(axes, panel.columns.as_categories(), along_x=False, every=True)
    quantity = panel.quantity
    if panel.errors is not None and max(matrix.shape) <= _MOST_MARKED:
        x, y = np.nonzero(np.abs(matrix) > panel.errors)
        axes.plot(panel.along.places[x], y, "o", markersize=4, mfc="white", mec="black", mew=0.7)
        quantity += " (○ significant)"
    color_bar([axes], shading, quantity)


def _draw_stacked(axes: Axes, panel: Panel) -> None:
    """Each column as a trace of its own, scaled to the height that it has."""
    low, high = np.nanmin(panel.matrix, axis=0), np.nanmax(panel.matrix, axis=0)
    heights = (panel.matrix - (low + high) / 2) / np.where(high > low, high - low, 1)
    for number, trace in enumerate(heights.T):
        width = 0.6 if len(trace) > 2 * _MOST_POINTS_IN_A_PANEL else 1
        axes.plot(panel.along.places, number - 0.92 * trace, color="0.15", linewidth=width)
    axes.set_ylim(panel.columns.size - 0.45, -0.55)
    axes.margins(x=0)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    label_axis(axes, panel.along)
    label_axis(axes, panel.columns.as_categories(), along_x=False, every=True)
