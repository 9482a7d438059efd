"""Forecasts, after the steps that they continue."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from invariantc.plot import canvas
from invariantc.plot.labelling import label_axis
from invariantc.plot.palette import BLUE
from invariantc.plot.scales import Outlook, Scale


def forecast_figure(
    entries: Mapping[str, Outlook], times: Scale, level: float, ax: Any = None
) -> Figure:
    """A panel for each entry, by its title. ``times`` ends with the steps that are forecast."""
    most, size = (2, (4.3, 2.3)) if len(entries) > 1 else (1, (6, 3))
    figure, panels = canvas.grid(ax, len(entries), most, size, (0, 0.3))
    for axes, (title, (observed, forecast, lower, upper)) in zip(panels, entries.items()):
        x, ahead = times.places, times.places[-len(forecast) :]
        band: Any = axes.fill_between(ahead, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
        if len(ahead) == 1:
            band = axes.vlines(ahead, lower, upper, BLUE, alpha=0.3, linewidth=5)
        gaps = np.pad(np.isnan(observed), 1, constant_values=True)
        alone = np.flatnonzero(gaps[:-2] & gaps[2:]).tolist()  # which no line would show
        [past] = axes.plot(x[: len(observed)], observed, color="0.15", linewidth=1)
        axes.plot(x[alone], observed[alone], ".", color="0.15", markersize=4)
        [line] = axes.plot(ahead, forecast, color=BLUE, marker="o" * (len(ahead) == 1), ms=4)
        axes.margins(x=0.02)
        label_axis(axes, times)
        canvas.set_title(axes, title)
    names = ["observed", "forecast", f"{100 * level:g}% interval"]
    if ax is None:
        canvas.legend(figure, [past, line, band], names, loc="outside lower center", ncols=3)
    else:
        canvas.legend(panels[0], [past, line, band], names)
    return figure
