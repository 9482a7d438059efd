"""A forecast with its intervals, times and labels."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.models.series.timeline import ON_THE_GRID, grid_places
from invariantc.summaries.summary import Summarised, Summary
from invariantc.summaries.tables import Labels, Table, entry_table
from invariantc.summaries.text import format_shape

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Forecast(Summarised):
    """The result of a time series model's ``get_forecast``.

    Attributes
    ----------
    mean, lower, upper : array
        A step after another along axis 0. The bounds are ``None`` for a model that was saved
        without its errors.
    level : float
        The chance with which each interval holds.
    axes : tuple
        The name and labels, or ``None``, of each axis. Times go on from the series' if those are
        evenly spaced.
    """

    mean: Floats = field(repr=False)
    lower: Floats | None = field(repr=False)
    upper: Floats | None = field(repr=False)
    level: float
    model: str
    axes: tuple[tuple[str, Labels | None], ...] = field(repr=False)

    def table(self) -> Table:
        """A row for each entry of each step."""
        (time, times), *rest = self.axes
        ahead = np.arange(1, len(self.mean) + 1)
        first = ("steps ahead", ahead) if times is None else (time, times)
        values = {"forecast": self.mean, "lower": self.lower, "upper": self.upper}
        return entry_table("forecast", [first, *rest], values)

    def to_frame(self) -> pd.DataFrame:
        """A column for each mode, then ``forecast``, ``lower`` and ``upper``."""
        return self.table().to_frame(is_indexed=False)

    def summary(self) -> Summary:
        """The model, the horizon and the first rows."""
        rows = {
            "model": self.model,
            "forecast": format_shape(self.mean.shape, [name for name, _ in self.axes]),
            "intervals": "not saved with the model"
            if self.lower is None
            else f"{self.level * 100:g}%",
        }
        return Summary.of(None, rows, [self.table()])


def next_times(times: NDArray[Any] | None, steps: int) -> NDArray[Any] | None:
    """Those that follow numbers or dates, if these lie on a regular grid or a calendar's.

    Examples
    --------
    >>> next_times(np.array([1978, 1979, 1980, 1982, 1983]), 2).tolist()
    [1984, 1985]
    >>> next_times(np.array([202109, 202110, 202111]), 2).tolist()
    [202112, 202201]
    >>> months = np.array(["2020-01-31", "2020-02-29", "2020-03-31"], "M8[D]")
    >>> next_times(months, 1).astype(str).tolist()
    ['2020-04-30']
    """
    if times is not None and times.dtype.kind == "U":  # as a table's decimals and dates are
        for kind in float, "M8":
            with suppress(ValueError, UserWarning), warnings.catch_warnings(action="error"):
                return next_times(times.astype(kind), steps)
    if times is None or times.dtype.kind not in "iufmM" or len(times) < 3:
        return None
    if times.dtype.kind != "M":
        return _next_months(times, steps) if _are_months(times) else _on_grid(times, steps)
    months, days = times.astype("M8[M]"), times.astype("M8[D]")
    if (later := _on_grid(months, steps)) is not None:
        ends = (later + 1).astype("M8[D]") - 1
        is_at_ends = ((days + 1).astype("M8[M]") > months).all()
        same_day = np.minimum(later.astype("M8[D]") + (days[-1] - months[-1]), ends)
        return np.asarray(ends if is_at_ends else same_day).astype(times.dtype)
    if np.is_busday(days).all() and (np.diff(days) == np.timedelta64(1, "D")).any():
        working = _on_grid(np.busday_count(days[0], days), steps)
        if working is not None:
            return np.asarray(np.busday_offset(days[0], working) + (times[-1] - days[-1]))
    return _on_grid(times, steps)


def _are_months(times: NDArray[Any]) -> bool:
    """Written as 202112, which is usual in economics."""
    if times.dtype.kind == "m":
        return False
    years, months = np.divmod(times, 100)
    return bool(((years >= 1000) & (years < 3000) & np.isin(months, range(1, 13))).all())


def _next_months(times: NDArray[Any], steps: int) -> NDArray[Any] | None:
    later = _on_grid((times // 100 * 12 + times % 100 - 1).astype(int), steps)
    return None if later is None else later // 12 * 100 + later % 12 + 1


def _on_grid(times: NDArray[Any], steps: int) -> NDArray[Any] | None:
    places = np.arange(len(times)) if (gapped := grid_places(times)) is None else gapped
    elapsed = times - times[0]
    stride = elapsed[-1].astype(float) / places[-1]
    if not stride > 0 or np.abs(elapsed.astype(float) / stride - places).max() > ON_THE_GRID:
        return None
    return np.asarray(times[-1] + (np.arange(1, steps + 1) * stride).astype(elapsed.dtype))
