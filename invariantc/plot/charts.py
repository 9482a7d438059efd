"""Pictures of plain arrays. No display is needed, and matplotlib's global state is left alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.stats import pearson3

from invariantc.plot.factors import name_axes

_NOISE, _SIGNAL = "#4477aa", "#ee7733"
_LINEAR_AXIS_UP_TO = 40  # z-score; beyond it a linear axis would squeeze the null law to a line


def panel_grid(
    titles: Sequence[str], columns: int, width: float = 4
) -> tuple[Figure, list[list[Axes]]]:
    """A figure with one titled row of panels for each title."""
    figure = Figure(figsize=(width * columns, 3.7 * len(titles)), layout="constrained")
    rows = []
    for part, title in zip(figure.subfigures(len(titles), 1, squeeze=False).flat, titles):
        part.suptitle(title, fontweight="bold", parse_math=False)
        rows.append(list(part.subplots(1, columns, squeeze=False).flat))
    return figure, rows


def null_histogram(axes: Axes, null_scores: NDArray[Any], observed: float, title: str) -> None:
    """Where a z-score falls among those of pure noise."""
    axes.hist(null_scores, bins=15, color=_NOISE, label="pure noise")
    axes.axvline(observed, color=_SIGNAL, linewidth=2, label="this tensor")
    axes.set(title=title, xlabel="z-score", ylabel="tensors")
    axes.legend(loc="upper center")


def detection_figure(
    observed: float,
    skewness: float | None,
    null_scores: NDArray[Any],
    critical: float | None,
    title: str,
    source: str,
) -> Figure:
    """A z-score beside null ones, or beside the shifted gamma of this skewness."""
    figure, [[axes]] = panel_grid([title], 1, width=7.5)
    if len(null_scores):
        bins = max(12, round(len(null_scores) ** 0.5))
        axes.hist(null_scores, bins, density=True, color=_NOISE, label=f"noise: {source}")
    else:
        z = np.linspace(-4.5, 6, 400)
        label = "a standard normal, for scale" if skewness is None else "noise"
        axes.fill_between(z, pearson3.pdf(z, skewness or 0), color=_NOISE, lw=0, label=label)
    if critical is not None:
        axes.axvline(critical, color="0.3", linestyle="--", label="detected from here")
    axes.axvline(observed, color=_SIGNAL, linewidth=2, label="this tensor")
    if abs(observed) > _LINEAR_AXIS_UP_TO:
        axes.set_xscale("symlog", linthresh=10, linscale=max(2, np.log10(abs(observed)) / 2))
    axes.set(xlabel="z-score", ylabel="density", ylim=(0, 1.35 * axes.get_ylim()[1]))
    axes.legend(loc="upper center", ncols=3, fontsize="small", framealpha=1)
    return figure


def spike_figure(
    vectors: Sequence[NDArray[Any]],
    overlaps: Sequence[float] | None,
    titles: Sequence[str],
    title: str,
    labels: Sequence[NDArray[Any] | None],
) -> Figure:
    """Unit vectors, each over the band that holds 95% of its error's entries."""
    figure, [row] = panel_grid([title], len(vectors), width=4 if len(vectors) > 1 else 7)
    for mode, (axes, vector) in enumerate(zip(row, vectors)):
        if overlaps:
            error = 1.96 * np.sqrt((1 - overlaps[mode] ** 2) / len(vector))
            axes.axhspan(-error, error, color=_NOISE, alpha=0.2, lw=0, label="95% of the error")
        axes.axhline(0, color="0.7", linewidth=1)
        axes.plot(vector, color=_SIGNAL, linewidth=1, marker="o" * (len(vector) <= 120), ms=3)
        name_axes(axes, titles[mode], None, labels[mode])
    row[0].set_ylabel("entry of the vector")
    if overlaps:
        row[0].legend()
    return figure


def agreement(axes: Axes, truth: NDArray[Any], estimate: NDArray[Any], title: str) -> None:
    """An estimated vector against the true one, whose sign it is given."""
    axes.axline((0, 0), slope=1, color="0.7", linewidth=1)
    axes.scatter(truth, estimate * np.sign(truth @ estimate), s=14, color=_SIGNAL, zorder=2)
    axes.set(title=title, xlabel="planted entry", ylabel="recovered entry")


def image(axes: Axes, values: NDArray[Any], title: str, signed: bool = False) -> None:
    """A matrix in grey, or in two colours about zero if ``signed``."""
    if signed:
        top = np.abs(values).max()
        axes.imshow(values, cmap="RdBu_r", vmin=-top, vmax=top)
    else:
        axes.imshow(values, cmap="gray_r")
    axes.set(title=title, xticks=[], yticks=[])


def by_class(
    axes: Axes, values: NDArray[Any], classes: NDArray[Any], title: str, what: str
) -> None:
    """The spread of ``values`` within each class."""
    names = np.unique(classes)
    axes.axhline(0, color="0.7", linewidth=1)
    axes.boxplot(
        [values[classes == name] for name in names],
        showfliers=False,
        medianprops={"color": _SIGNAL, "linewidth": 2},
    )
    axes.set(title=title, xlabel=what, ylabel="entry of the vector", xticklabels=names)
