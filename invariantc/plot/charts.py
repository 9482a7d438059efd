"""Pictures of plain arrays. No display is needed, and matplotlib's global state is left alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

_NOISE, _SIGNAL = "#4477aa", "#ee7733"


def panel_grid(titles: Sequence[str], columns: int) -> tuple[Figure, list[list[Axes]]]:
    """A figure with one titled row of panels for each title."""
    figure = Figure(figsize=(4 * columns, 3.7 * len(titles)), layout="constrained")
    rows = []
    for part, title in zip(figure.subfigures(len(titles), 1, squeeze=False).flat, titles):
        part.suptitle(title, fontweight="bold")
        rows.append(list(part.subplots(1, columns, squeeze=False).flat))
    return figure, rows


def null_histogram(axes: Axes, null_scores: NDArray[Any], observed: float, title: str) -> None:
    """Where a z-score falls among those of pure noise."""
    axes.hist(null_scores, bins=15, color=_NOISE, label="pure noise")
    axes.axvline(observed, color=_SIGNAL, linewidth=2, label="this tensor")
    axes.set(title=title, xlabel="z-score", ylabel="tensors")
    axes.legend(loc="upper center")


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
