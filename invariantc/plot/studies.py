"""The figures of simulation studies. A curve is rows of x and y, and perhaps of an interval."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from invariantc.plot.canvas import color, new_figure, plain
from invariantc.plot.charts import panel_grid
from invariantc.plot.palette import COLORS, MARKERS

Curves = Mapping[str, NDArray[Any]]


def _curve(axes: Axes, curve: NDArray[Any], label: str, colour: str, **style: Any) -> None:
    x, y, *interval = curve
    axes.plot(x, y, color=colour, label=label, **{"linewidth": 1.2, "markersize": 4, **style})
    if interval and len(x) > 1:
        axes.fill_between(x, interval[0], interval[1], color=colour, alpha=0.15, linewidth=0)
    elif interval:
        axes.vlines(x, interval[0], interval[1], color=colour)


def _curves(axes: Axes, curves: Curves, title: str, ylabel: str) -> None:
    for (label, curve), colour, marker in zip(curves.items(), COLORS, MARKERS):
        _curve(axes, curve, label, colour, marker=marker)
    axes.set(title=title, xlabel="β", ylabel=ylabel, ylim=(-0.02, 1.02))
    axes.grid(color="0.92")
    axes.set_axisbelow(True)


def detection_figure(
    title: str, test: str, scores: Curves, separations: Curves, powers: Curves, alpha: float
) -> Figure:
    """One test's histograms, and for all tests how far they part and the power."""
    figure, [[left, middle, right]] = panel_grid([title], 3)
    bins = np.histogram_bin_edges(np.concatenate(list(scores.values())), 40).tolist()
    for (label, values), colour in zip(scores.items(), COLORS):
        left.hist(values, bins, color=colour, alpha=0.7, label=label)
    left.set(title=test, xlabel="z-score", ylabel="tensors")
    left.margins(y=0.15)
    left.legend(loc="upper center", ncols=2)
    _curves(middle, separations, "How far the histograms part", "1 − IoU")
    _curves(right, powers, f"Power at α = {alpha:g}, with 95% intervals", "detected")
    middle.legend(loc="lower right")
    return figure


def recovery_figure(
    title: str,
    panels: Mapping[str, Curves],
    default: NDArray[Any] | None,
    perfect: NDArray[Any] | None,
) -> Figure:
    """Overlap against strength, with the default and the optimum in every panel."""
    figure, [row] = panel_grid([f"{title}, with 95% intervals"], len(panels), width=6)
    for axes, (name, curves) in zip(row, panels.items()):
        _curves(axes, curves, name, "overlap with the truth")
        if default is not None:
            _curve(axes, default, "default recover", "black", linewidth=2, marker="o")
        if perfect is not None:
            _curve(axes, perfect, "perf", "black", linestyle="--", marker="_")
    row[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def rates_figure(
    title: str, rates: Sequence[tuple[str, str, float, float, float]], aim: float | None, what: str
) -> Figure:
    """Rates with their intervals. Each has a row's name and a group's, which sets its colour."""
    rows = list(dict.fromkeys(rate[0] for rate in rates))
    groups = list(dict.fromkeys(rate[1] for rate in rates))
    figure = new_figure(9, 1.6 + len(rows) * (0.2 + 0.07 * len(groups)))
    figure.suptitle(f"{title}, with 95% intervals", fontweight="bold")
    axes = plain(figure.add_subplot())
    for index, group in enumerate(groups):
        own = [rate for rate in rates if rate[1] == group]
        heights = [rows.index(rate[0]) + 0.7 * ((index + 0.5) / len(groups) - 0.5) for rate in own]
        value, low, high = np.array([rate[2:] for rate in own]).T
        colour, marker = color(index), MARKERS[index % len(MARKERS)]
        axes.hlines(heights, low, high, color=colour, linewidth=1)
        axes.scatter(value, heights, s=16, color=colour, marker=marker, label=group, zorder=3)
    if aim is not None:
        axes.axvline(aim, color="0.3", linestyle="--", linewidth=1)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_yticks(np.arange(len(rows) - 1) + 0.5, minor=True)
    axes.grid(axis="y", which="minor", color="0.92")
    axes.tick_params(axis="y", which="both", length=0)
    axes.set(xlabel=what, xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure
