"""Pictures of plain arrays. No display is needed, and matplotlib's global state is left alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.stats import pearson3

from invariantc.plot import canvas
from invariantc.plot.factors import factor_figure
from invariantc.plot.palette import BLUE as _NOISE
from invariantc.plot.palette import VERMILION as _SIGNAL
from invariantc.plot.scales import Panel, Scale, is_continuum
from invariantc.plot.text import LITERAL, printable

_LINEAR_AXIS_UP_TO = 40  # z-score; beyond it a linear axis would squeeze the null law to a line


def panel_grid(
    titles: Sequence[str], columns: int, width: float = 4
) -> tuple[Figure, list[list[Axes]]]:
    """A figure with one titled row of panels for each title."""
    figure = canvas.new_figure(width * columns, 3.7 * len(titles))
    rows = []
    for part, title in zip(figure.subfigures(len(titles), 1, squeeze=False).flat, titles):
        part.suptitle(title, fontweight="bold", **LITERAL)
        rows.append(list(map(canvas.plain, part.subplots(1, columns, squeeze=False).flat)))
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
    ax: Any = None,
) -> Figure:
    """A z-score beside null ones, or beside the shifted gamma of this skewness."""
    figure, [axes] = canvas.grid(ax, 1, size=(6.5, 3.2))
    axes.set_title(title, size="medium", **LITERAL)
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
    axes.legend(loc="upper center", ncols=3, fontsize="small", framealpha=1, edgecolor="none")
    return figure


def spike_figure(
    vectors: Sequence[NDArray[Any]],
    overlaps: Sequence[float] | None,
    titles: Sequence[str],
    title: str,
    labels: Sequence[NDArray[Any] | None],
    ax: Any = None,
) -> Figure:
    """Unit vectors, each over the band that holds 95% of its error's entries."""
    panels = []
    for vector, name, own in zip(vectors, titles, labels):
        along = Scale(name, len(vector), own)
        kind = "line" if is_continuum(along, vector[:, None]) else "points"
        panels.append(Panel(vector[:, None], along, Scale("", 1), along.name, "entry", kind=kind))
    figure, bands = factor_figure(panels, ax), []
    places = figure.axes if ax is None else canvas.given_axes(ax, len(panels))[1]
    for axes, vector, overlap in zip(places, vectors, overlaps or ()):
        error = 1.96 * np.sqrt((1 - overlap**2) / len(vector))
        bands.append(axes.axhspan(-error, error, color="0.88", linewidth=0, zorder=-1))
    if ax is None:
        figure.set_figheight(figure.get_figheight() + 0.6)
        figure.suptitle(printable(title), size="medium", **LITERAL)
    if bands:
        owner, place = (figure, "outside lower center") if ax is None else (places[0], "best")
        canvas.legend(owner, bands[:1], ["95% of the error"], loc=place)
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
    axes.spines[:].set(visible=True, linewidth=0.5)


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
