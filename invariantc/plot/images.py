"""Matrices as images: components, a slice beside its fit, and a matrix sorted by cluster."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from invariantc.plot import canvas
from invariantc.plot.factors import draw_panel
from invariantc.plot.heatmaps import Shading, color_bar, heatmap
from invariantc.plot.labelling import label_room
from invariantc.plot.scales import Panel, Scale, is_continuum
from invariantc.plot.text import LITERAL, LONGEST_TITLE, shortened

_MOST_OBLONG = 3  # ratio of sides up to which a matrix without labels is taken for a picture
_PICTURES_A_ROW = 6  # of an inch and a half each
_LINEAR_WEIGHTS = 20  # times the median; beyond it the usual edge would be nearly white


def _as_matrix(values: NDArray[Any], scales: Sequence[Scale]) -> tuple[NDArray[Any], Scale, Scale]:
    """The matrices of a higher order, such as a picture's channels, stand side by side."""
    rows, columns, *rest = scales
    if rest:
        name = " × ".join(scale.name for scale in rest)
        blocks = [
            ", ".join(shortened(scale.names[k]) for scale, k in zip(rest, index))
            for index in np.ndindex(*values.shape[2:])
        ]
        size, groups = prod(values.shape[1:]), np.repeat(blocks, columns.size)
        labels = np.tile(columns.names, len(blocks))
        columns = Scale(f"{columns.name}, by {name}", size, labels, "categories", groups)
    return np.moveaxis(values, 1, -1).reshape(rows.size, -1), rows, columns


def _is_picture(rows: Scale, columns: Scale) -> bool:
    """Whether its cells are best taken for square pixels."""
    short, long = sorted([rows.size, columns.size])
    return rows.is_numbered and columns.is_numbered and long <= _MOST_OBLONG * short


def _panel_size(rows: Scale, columns: Scale) -> tuple[float, float]:
    """With room for many names."""
    width, height = (0.115 * min(each.size, 36) * each.is_named for each in (columns, rows))
    return max(2.6, width), max(2.4, height)


def _hide_inner_labels(panels: list[Axes], columns: int) -> None:
    for place, axes in enumerate(panels):
        if place % columns:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
        if place + columns < len(panels):
            axes.set_xlabel("")
            axes.tick_params(labelbottom=False)


def gallery_figure(
    images: Mapping[str, NDArray[Any]], scales: Sequence[Scale], quantity: str, ax: Any = None
) -> Figure:
    """Images by their titles, on one scale of colours. ``scales`` has that of each axis."""
    shown = [_as_matrix(image, scales) for image in images.values()]
    _, rows, columns = shown[0]
    is_picture = _is_picture(rows, columns)
    is_bare = is_picture and rows.labels is None and columns.labels is None and len(shown) > 1
    size = (1.5, 1.5 * rows.size / columns.size + 0.3) if is_bare else _panel_size(rows, columns)
    size = (1.4 * size[0], 1.4 * size[1]) if len(shown) == 1 else size
    most = _PICTURES_A_ROW if is_bare else max(2, int(10.5 / size[0]))
    margins = (0.9, 0) if is_bare else (1.4 + label_room(rows), 0.5 + label_room(columns))
    figure, panels = canvas.grid(ax, len(shown), most, size, margins, "compressed")
    shading = Shading.of(images.values())
    for axes, title, image in zip(panels, images, shown):
        heatmap(axes, *image, shading, square=is_picture)
        canvas.set_title(axes, title)
        if is_bare:
            axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
    if ax is None:
        _hide_inner_labels(panels, canvas.grid_shape(len(shown), most)[1])
    color_bar(panels, shading, quantity)
    return figure


def fit_figure(
    measured: NDArray[Any],
    fitted: NDArray[Any],
    scales: Sequence[Scale],
    title: str,
    ax: Any = None,
) -> Figure:
    """A slice, its fit and the residual. A vector and its fit share a panel."""
    if measured.ndim == 1:
        figure, panels = canvas.grid(ax, 2, 1, (8, 2.3 + label_room(scales[0])))
        _draw_vectors(panels, measured, fitted, scales[0])
    else:
        parts = {"measured": measured, "fitted": fitted, "residual": measured - fitted}
        shown = [_as_matrix(values, scales) for values in parts.values()]
        _, rows, columns = shown[0]
        size, is_picture = _panel_size(rows, columns), _is_picture(rows, columns)
        margins = 2 + label_room(rows), 0.8 + label_room(columns)
        figure, panels = canvas.grid(ax, 3, size=size, margins=margins)
        common, own = Shading.of([measured, fitted]), Shading.of([parts["residual"]], signed=True)
        for axes, name, image, shading in zip(panels, parts, shown, (common, common, own)):
            heatmap(axes, *image, shading, square=is_picture)
            canvas.set_title(axes, name)
        color_bar(panels[1:2], common)
        color_bar(panels[2:], own)
        if ax is None:
            _hide_inner_labels(panels, 3)
    if ax is None:
        figure.suptitle(shortened(title, LONGEST_TITLE), size="medium", **LITERAL)
    return figure


def _draw_vectors(
    panels: list[Axes], measured: NDArray[Any], fitted: NDArray[Any], along: Scale
) -> None:
    both, names = np.column_stack([measured, fitted]), np.array(["measured", "fitted"])
    kind = "line" if is_continuum(along, fitted[:, None]) else "points"
    marks = draw_panel(panels[0], Panel(both, along, Scale("", 2, names), "", "value", kind=kind))
    canvas.legend(panels[0], marks, list(names), **canvas.BESIDE)
    residual = (measured - fitted)[:, None]
    draw_panel(panels[1], Panel(residual, along, Scale("", 1), "", "residual", kind=kind))


def matrix_figure(
    matrix: NDArray[Any],
    rows: Scale,
    columns: Scale,
    quantity: str,
    is_network: bool,
    ax: Any = None,
) -> Figure:
    """A matrix with lines between its clusters. A network's is white where it has no edge."""
    figure, [axes] = canvas.grid(ax, 1, size=(7, 6))
    shading, weights = Shading.of([matrix]), matrix[matrix != 0]
    if is_network and len(weights) and weights.min() > 0:
        is_skewed = weights.max() > _LINEAR_WEIGHTS * np.median(weights)
        low, high = weights.min(), weights.max()
        shading = Shading.on_white(LogNorm(low, high) if is_skewed else Normalize(0, high))
        matrix = np.where(matrix, matrix, np.nan)
    elif is_network:
        shading = Shading.of([matrix], signed=True)
    heatmap(axes, matrix, rows, columns, shading, square=rows.size == columns.size)
    color_bar([axes], shading, quantity)
    return figure
