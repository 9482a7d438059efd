"""A point for each sample: scores against scores, and residual against leverage."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from invariantc.errors import InvariantError
from invariantc.plot import canvas
from invariantc.plot.heatmaps import Shading, color_bar
from invariantc.plot.labelling import name_points
from invariantc.plot.scales import Scale
from invariantc.plot.text import LITERAL

_SCATTER_SIZE = 4.4, 3.8  # inches: a column of a journal, with text of 8 points
_ALL_NAMED_UP_TO = 40  # samples; of more, only the most extreme are named
_EXTREMES = 6  # that are named; more would hide their neighbours
_MOST_GROUPS = 24  # two columns of a legend
_LINEAR_SPAN = 30  # times the median; beyond it the usual samples would lie on the axis


def score_figure(
    points: NDArray[Any],
    titles: list[str],
    samples: Scale,
    groups: Scale | None = None,
    ax: Any = None,
) -> Figure:
    """Points in a plane. The labels of ``groups`` are each one's class, or a number to shade by."""
    figure, [axes] = canvas.grid(ax, 1, size=_SCATTER_SIZE, margins=(0.9 * bool(groups), 0))
    size = canvas.marker_size(len(points) // 6)
    if groups is None:
        axes.plot(*points.T, markersize=size, mew=0, **canvas.marker_style(0))
    else:
        _draw_groups(axes, points, groups, size)
    axes.margins(0.08)
    for line, values in zip((axes.axvline, axes.axhline), points.T):
        if values.min() < 0 < values.max():
            line(0, color="0.8", linewidth=0.8, zorder=0)
    axes.locator_params(nbins=5)
    axes.ticklabel_format(scilimits=(-3, 5), useMathText=True)
    axes.set_xlabel(titles[0], **LITERAL)
    axes.set_ylabel(titles[1], **LITERAL)
    if groups is None or len(points) <= _ALL_NAMED_UP_TO:
        name_points(axes, points, samples.names, _most_extreme(points))
    return figure


def _draw_groups(axes: Axes, points: NDArray[Any], groups: Scale, size: float) -> None:
    values = groups.names
    classes, members = np.unique(values, return_inverse=True)
    is_fractional = values.dtype.kind == "f" and bool((np.nan_to_num(values) % 1).any())
    if values.dtype.kind in "iuf" and (is_fractional or len(classes) > _MOST_GROUPS):
        shading = Shading.on_white(Normalize(np.nanmin(values), np.nanmax(values)))
        axes.scatter(
            points[:, 0],
            points[:, 1],
            s=size**2,
            c=shading.cmap(shading.norm(values)),
            lw=0.3,
            ec="0.4",
        )
        color_bar([axes], shading, groups.name)
        return
    if len(classes) > _MOST_GROUPS:
        raise InvariantError(
            f"groups has {len(classes)} different labels, and a legend holds {_MOST_GROUPS}. Merge "
            "some, or give a number for each sample."
        )
    marks = [
        axes.plot(*points[members == k].T, ms=size, mew=0, alpha=0.85, **canvas.marker_style(k))[0]
        for k in range(len(classes))
    ]
    canvas.legend(axes, marks, list(classes), groups.name, markerscale=6 / size, **canvas.BESIDE)


def _most_extreme(points: NDArray[Any]) -> list[int]:
    """The farthest from the median first: all of a few points, or a few of many."""
    spans = np.ptp(points, axis=0)
    distances = np.hypot(*((points - np.median(points, axis=0)) / np.where(spans, spans, 1)).T)
    order: list[int] = np.argsort(-distances, kind="stable").tolist()
    return order if len(order) <= _ALL_NAMED_UP_TO else order[:_EXTREMES]


def influence_figure(
    leverages: NDArray[Any],
    residuals: NDArray[Any],
    is_outlier: NDArray[np.bool_],
    samples: Scale,
    ax: Any = None,
) -> Figure:
    """Residual against leverage, with the outliers marked, and named before the others."""
    figure, [axes] = canvas.grid(ax, 1, size=_SCATTER_SIZE)
    points, size = np.column_stack([leverages, residuals]), canvas.marker_size(len(residuals) // 6)
    axes.plot(
        *points[~is_outlier].T, markersize=size, mew=0, clip_on=False, **canvas.marker_style(0)
    )
    if is_outlier.any():
        marks = axes.plot(*points[is_outlier].T, "^", color=canvas.color(1), ms=6.5, mew=0)
        canvas.legend(axes, marks, ["outlier"], loc="best", frameon=True)
    axes.margins(0.08)
    axes.locator_params(nbins=5)
    axes.ticklabel_format(scilimits=(-3, 5), useMathText=True)
    for name, values in zip("xy", points.T):
        is_skewed = values.min() > 0 and values.max() > _LINEAR_SPAN * np.median(values)
        axes.update({f"{name}scale": "log"} if is_skewed else {f"{name}lim": (0, None)})
    axes.set(xlabel="leverage", ylabel="residual sum of squares")
    flagged = np.flatnonzero(is_outlier)
    flagged = flagged[np.argsort(-residuals[flagged])][:_ALL_NAMED_UP_TO]
    extreme, urgent = _most_extreme(points)[:_EXTREMES], min(len(flagged), _EXTREMES)
    name_points(axes, points, samples.names, dict.fromkeys([*flagged, *extreme]), urgent)
    return figure
