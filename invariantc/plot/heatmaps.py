"""A matrix in colours."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, LogNorm, Normalize
from matplotlib.dates import date2num
from matplotlib.ticker import LogLocator, StrMethodFormatter
from numpy.typing import NDArray

from invariantc.plot.labelling import label_axis
from invariantc.plot.scales import Scale
from invariantc.plot.text import LITERAL

_SLIGHTLY_NEGATIVE = 0.2  # of the largest entry: noise about the zero of a positive quantity
_EVEN = 0.25  # of a cell: how far coordinates may lie from a regular grid, as months do
_MOST_SHARP_CELLS = 1000  # along the shorter side; more have no pixel each, and are averaged


class Shading(NamedTuple):
    """The map from values to colours."""

    cmap: Colormap
    norm: Normalize

    @classmethod
    def of(cls, arrays: Iterable[NDArray[Any]], signed: bool = False) -> "Shading":
        """Red and blue about zero if ``signed`` or there are both signs, and else light to dark."""
        values = np.concatenate([each[np.isfinite(each)] for each in arrays])
        low, high = (values.min(), values.max()) if len(values) else (0, 1)
        if signed or min(-low, high) > _SLIGHTLY_NEGATIVE * max(-low, high) or low == high:
            top = max(-low, high) or 1
            return cls(colormaps["RdBu_r"], Normalize(-top, top))
        return cls(colormaps["YlGnBu"], Normalize(low, high))

    @classmethod
    def on_white(cls, norm: Normalize) -> "Shading":
        """Without the palest colours, for marks that must stand out from the page."""
        colors = colormaps["YlGnBu"](np.linspace(0.25, 1, 256))
        return cls(ListedColormap(colors).with_extremes(bad="white"), norm)


def heatmap(
    axes: Axes,
    matrix: NDArray[Any],
    rows: Scale,
    columns: Scale,
    shading: Shading,
    square: bool = False,
) -> None:
    """Rows run down, as in a matrix or a picture, unless they have measured coordinates.

    Missing entries are hatched.
    """
    y, x = (_edges(scale) for scale in (rows, columns))
    if all(map(_is_even, (x, y))):
        smoothing = "none" if min(matrix.shape) <= _MOST_SHARP_CELLS else "antialiased"
        extent = x[0], x[-1], y[-1], y[0]
        axes.imshow(matrix, *shading, aspect="auto", interpolation=smoothing, extent=extent)
    else:
        axes.pcolormesh(x, y, matrix, cmap=shading.cmap, norm=shading.norm, rasterized=True)
    if np.isnan(matrix).any() and not shading.cmap.get_bad()[3]:
        axes.patch.set(hatch="////", edgecolor="0.7", linewidth=0)
    rises = rows.coordinates is not None and not rows.is_numbered
    axes.set(xlim=sorted(x[[0, -1]]), ylim=sorted(y[[0, -1]], reverse=not rises))
    if square:
        axes.set_box_aspect(rows.size / columns.size)
        axes.apply_aspect()
    axes.spines[:].set(visible=True, linewidth=0.5)
    label_axis(axes, columns)
    label_axis(axes, rows, along_x=False)


def _edges(scale: Scale) -> NDArray[Any]:
    """Of the cells, halfway between the places."""
    places = scale.places
    centres = date2num(places) if places.dtype.kind == "M" else places.astype(float)  # type: ignore[no-untyped-call]
    if len(centres) == 1:
        return np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def _is_even(edges: NDArray[Any]) -> bool:
    even, step = np.linspace(edges[0], edges[-1], len(edges), retstep=True)
    return bool(np.abs(edges - even).max() <= _EVEN * abs(step))


def color_bar(panels: list[Axes], shading: Shading, quantity: str = "") -> None:
    """To the right of these panels. That of a single one is a part of it."""
    last = panels[-1]
    where: dict[str, Any] = {"ax": panels, "aspect": 25, "pad": 0.02}
    if len(panels) == 1:
        inch = last.figure.dpi / last.bbox.width
        where = {"cax": last.inset_axes((1 + 0.08 * inch, 0, 0.11 * inch, 1))}
    bar = last.figure.colorbar(ScalarMappable(shading.norm, shading.cmap), **where)
    if isinstance(shading.norm, LogNorm):
        bar.locator, bar.formatter = LogLocator(subs=(1, 3)), StrMethodFormatter("{x:g}")
        bar.minorticks_off()
    bar.set_label(quantity, **LITERAL)
    bar.ax.tick_params(labelsize="small")
    bar.ax.spines[:].set_linewidth(0.5)
