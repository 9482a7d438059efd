"""The evidence for each rank."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import StrMethodFormatter
from numpy.typing import NDArray

from invariantc.plot.canvas import grid, legend, marker_style
from invariantc.plot.labelling import label_axis
from invariantc.plot.scales import Scale

_LINEAR_UP_TO = 20  # times the noise; on a longer axis the line at 1 would merge with 0
_LEAST_CONSISTENCY = -100  # that is drawn; a degenerate fit has millions below zero
_BEST: dict[str, Any] = {"color": "0.92", "linewidth": 0}
_LIMIT: dict[str, Any] = {"color": "0.4", "linewidth": 1, "linestyle": ":"}


class _Evidence(NamedTuple):
    """A panel: its columns with their names in a legend, and the line that a rank must pass."""

    quantity: str
    columns: dict[str, str]
    limit: float | None = None


_EVIDENCE = (
    _Evidence("relative error", {"relative_error": "fitted", "held_out_error": "held out"}),
    _Evidence("weakest part / noise", {"over_noise": ""}, 1),
    _Evidence("core consistency (%)", {"core_consistency": ""}, 0),
    _Evidence("congruence", {"restarts": "restarts", "halves": "split halves"}, 0.95),
)


def rank_figure(
    ranks: Sequence[str], columns: Mapping[str, NDArray[Any]], best: int, ax: Any = None
) -> Figure:
    """The evidence for each rank, by the names of ``RankSelection.to_frame``.

    The best rank is shaded, and those that are not sound have open markers.
    """
    shown = [each for each in _EVIDENCE if any(np.isfinite(columns[k]).any() for k in each.columns)]
    figure, panels = grid(ax, len(shown), size=(3.4, 2.5), margins=(0, 0.3))
    for axes, evidence in zip(panels, shown):
        axes.axvspan(best - 0.4, best + 0.4, zorder=0, **_BEST)
        _draw_evidence(axes, evidence, columns)
        axes.set(ylabel=evidence.quantity, xlim=(-0.5, len(ranks) - 0.5))
        label_axis(axes, Scale("rank", len(ranks), np.array(ranks), "categories"))
    if ax is None:
        dot = Line2D([], [], color="0.3", marker="o", mfc="white", linestyle="")
        keys = [Patch(**_BEST), dot, Line2D([], [], **_LIMIT)]
        legend(
            figure, keys, ["best rank", "not sound", "limit"], loc="outside lower center", ncols=3
        )
    return figure


def _draw_evidence(axes: Axes, evidence: _Evidence, columns: Mapping[str, NDArray[Any]]) -> None:
    is_sound, lines = columns["sound"].astype(bool), {}
    for number, (name, label) in enumerate(evidence.columns.items()):
        if np.isfinite(given := columns[name].astype(float)).any():
            values, style = np.maximum(given, _LEAST_CONSISTENCY), marker_style(number)
            axes.plot(values, mfc="white", linewidth=1.2, **style)[0].set_linestyle("-")
            [lines[label]] = axes.plot(np.flatnonzero(is_sound), values[is_sound], **style)
            if (given < _LEAST_CONSISTENCY).any():
                axes.set_yticks([-100, -50, 0, 50, 100], ["≤ −100", "−50", "0", "50", "100"])
    if evidence.limit is not None:
        axes.axhline(evidence.limit, **_LIMIT)
    if "over_noise" in evidence.columns and (columns["over_noise"] > _LINEAR_UP_TO).any():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    if len(evidence.columns) > 1:
        legend(axes, list(lines.values()), list(lines))
