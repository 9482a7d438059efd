"""A picture of a model's factor matrices."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

_PANELS_A_ROW = 4  # of 4 inches each; more would not fit a screen
_MOST_MARKERS = 30  # more would overlap in a panel
_COLORED_COLUMNS = 10  # the length of matplotlib's default colour cycle
_MOST_LABELS = 20  # slanted tick labels that fit along a panel
_SAMPLED_LABELS = 6  # shown of more; as many as the ticks of an axis without labels
_LONGEST_LABEL = 20  # characters; a longer one would take the panel's height
_LETTERS_IN_A_ROW = 36  # that fit along a panel before labels must slant
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
_LINEAR_UP_TO = 20  # times the noise; on a longer axis the line at 1 would merge with 0
_LEAST_CONSISTENCY = -100  # that is drawn; a degenerate fit has millions below zero
_RANK_PANELS: dict[
    str, tuple[dict[str, str], float | None]
] = {  # with the line that a rank must pass
    "relative error": ({"relative_error": "fitted", "held_out_error": "held out"}, None),
    "weakest part over the noise": ({"over_noise": ""}, 1),
    "core consistency, from −100": ({"core_consistency": ""}, 0),
    "agreement": ({"restarts": "of restarts", "halves": "of halves"}, 0.95),
}


def name_axes(axes: Axes, title: str, name: str | None, labels: NDArray[Any] | None) -> None:
    """Title a panel whose positions lie along a mode, and show all its labels or a few of them.

    These are users' words, so a dollar sign in them starts no formula.
    """
    axes.set_title(title, parse_math=False)
    if name is not None and name != title:
        axes.set_xlabel(name, parse_math=False)
    elif labels is None:
        axes.set_xlabel("index")
    if labels is None:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        return
    step = 1 if len(labels) <= _MOST_LABELS else -(-len(labels) // _SAMPLED_LABELS)
    texts = list(map(_shortened, labels[::step]))
    style = _SLANTED if len(texts) * max(map(len, texts)) > _LETTERS_IN_A_ROW else {}
    axes.set_xticks(range(0, len(labels), step), texts, parse_math=False, size="small", **style)


def _shortened(label: Any) -> str:
    if isinstance(label, np.datetime64):
        label = np.datetime_as_string(label, "auto")
    text = f"{label:.7g}" if isinstance(label, np.floating) else str(label)
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def factor_figure(
    factors: Sequence[ArrayLike],
    titles: Sequence[str] | None = None,
    errors: Sequence[ArrayLike] | None = None,
    names: Sequence[str] | None = None,
    labels: Sequence[NDArray[Any] | None] | None = None,
) -> Figure:
    """A panel for each matrix and a line for each column, in a band of ± ``errors`` if given.

    The first ten columns are in colour, and the rest in grey behind them. ``names`` and ``labels``
    are those of each panel's rows.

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
            if number >= _COLORED_COLUMNS:
                axes.plot(column, color="0.8", linewidth=0.6, zorder=1)
                continue
            color = f"C{number}"
            [lines[number]] = axes.plot(column, color=color, marker=marker, markersize=3.5)
            if errors is not None:
                half = np.asarray(errors[place])[:, number]
                band = np.arange(len(column)), column - half, column + half
                axes.fill_between(*band, color=color, alpha=0.2, linewidth=0)
        title = f"mode {place}" if titles is None else titles[place]
        name_axes(axes, title, names[place] if names else None, labels[place] if labels else None)
    if len(lines) > 1:
        numbers = list(map(str, lines))
        figure.legend(lines.values(), numbers, title="column", loc="outside right center")
    return figure


def rank_figure(ranks: Sequence[str], columns: Mapping[str, NDArray[Any]], best: int) -> Figure:
    """The evidence for each rank, by the names of ``RankSelection.to_frame``.

    The best rank is shaded, and those that are not sound have open markers.
    """
    panels = {
        title: (names, line)
        for title, (names, line) in _RANK_PANELS.items()
        if any(np.isfinite(columns[name]).any() for name in names)
    }
    figure = Figure(figsize=(3.3 * len(panels), 3.2), layout="constrained")
    places, is_sound = np.arange(len(ranks)), columns["sound"]
    for axes, (title, (names, line)) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items()
    ):
        axes.axvspan(best - 0.4, best + 0.4, color="0.92", zorder=0)
        for (name, label), color, marker in zip(names.items(), ("C0", "C1"), "os"):
            if np.isfinite(values := columns[name].astype(float)).any():
                values = np.maximum(values, _LEAST_CONSISTENCY)
                axes.plot(places, values, color=color, marker=marker, mfc="white", label=label)
                axes.plot(places[is_sound], values[is_sound], marker, color=color)
        if line is not None:
            axes.axhline(line, color="0.5", linewidth=1, linestyle=":")
        if "over_noise" in names and np.nanmax(columns["over_noise"]) > _LINEAR_UP_TO:
            axes.set_yscale("log")
        style = _SLANTED if len(ranks) * max(map(len, ranks)) > _LETTERS_IN_A_ROW else {}
        axes.set_xticks(places, ranks, **style)
        axes.set(title=title, xlabel="rank", xlim=(-0.5, len(ranks) - 0.5))
        if len(names) > 1:
            axes.legend(frameon=False)
    return figure
