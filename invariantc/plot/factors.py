"""A picture of a model's factor matrices."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

_PANELS_A_ROW = 4
_MOST_MARKERS = 30
_COLORS = 10


def factor_figure(
    factors: Sequence[ArrayLike],
    titles: Sequence[str] | None = None,
    errors: Sequence[ArrayLike] | None = None,
) -> Figure:
    """A panel for each matrix and a line for each column, in a band of ± ``errors`` if given.

    The first ten columns are in colour, and the rest in grey behind them.

    Examples
    --------
    >>> figure = factor_figure([np.eye(3, 2), np.eye(5, 2)])
    >>> [axes.get_title() for axes in figure.axes]
    ['mode 0', 'mode 1']
    """
    matrices = [np.asarray(factor) for factor in factors]
    rows = -(-len(matrices) // _PANELS_A_ROW)
    columns = -(-len(matrices) // rows)
    figure = Figure(figsize=(4 * columns + 0.8, 3.2 * rows), layout="constrained")
    lines = {}
    for place, matrix in enumerate(matrices):
        axes = figure.add_subplot(rows, columns, place + 1)
        axes.axhline(0, color="0.85", linewidth=1, zorder=0)
        marker = "o" if len(matrix) <= _MOST_MARKERS else ""
        for number, column in enumerate(matrix.T):
            if number >= _COLORS:
                axes.plot(column, color="0.8", linewidth=0.6, zorder=1)
                continue
            color = f"C{number}"
            [lines[number]] = axes.plot(column, color=color, marker=marker, markersize=3.5)
            if errors is not None:
                half = np.asarray(errors[place])[:, number]
                band = np.arange(len(column)), column - half, column + half
                axes.fill_between(*band, color=color, alpha=0.2, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set(title=f"mode {place}" if titles is None else titles[place], xlabel="index")
    if len(lines) > 1:
        names = list(map(str, lines))
        figure.legend(lines.values(), names, title="column", loc="outside right center")
    return figure
