"""The figures of time series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from invariantc import plot
from invariantc.arrays import Floats
from invariantc.errors import InvariantError
from invariantc.models.figures.base import FactorFigures, factor_panels
from invariantc.models.figures.images import FactorImages, column_pairs
from invariantc.models.figures.samples import (
    SourceFigures,
)
from invariantc.models.figures.scales import (
    position,
    sample_scale,
    scale_of,
    scales_of,
)
from invariantc.plot.scales import Outlook, Panel, Scale
from invariantc.plot.text import shortened

if TYPE_CHECKING:
    from invariantc.plot import Figure

_ERRORS_IN_A_BAND = 1.96  # the 97.5% point of the normal law
_USUAL_ENTRIES = 4  # panels, unless the user picks them: two rows of two
_PAST_A_STEP, _LEAST_PAST = 4, 36  # steps that are shown before the forecast; three years of months
_SHORT_MONTH = 26  # days between the last working days of January and February


class ForecastFigures(FactorFigures):
    """For a model of a series."""

    def plot_forecast(
        self: Any,
        steps: int = 12,
        history: Any = None,
        *,
        entries: Sequence[Any] | None = None,
        level: float = 0.95,
        actual: Any = None,
        ax: Any = None,
    ) -> Figure:
        """The end of ``history``, and its :meth:`forecast` in an interval.

        Parameters
        ----------
        history
            Without it, only the few last steps that the model keeps are drawn.
        entries
            For each panel, a label or a position along each mode of a step. By default four, from
            the first entry to the last.
        actual
            The steps that followed, to draw over the forecast.
        """
        lower, upper = self.forecast_intervals(steps, history, level)
        forecast, scales = self.forecast(steps, history), scales_of(self, self.mean_.shape)
        if history is None:
            past = self._restored(self._history(None)[0])
            known = self.coords_.get(self.dims_[0]) if getattr(self, "dims_", None) else None
            times = scale_of(self, 0, len(past) if known is None else len(known))
        else:
            past = self._steps_of(history)
            times = sample_scale(self, history, len(past))
        past = past[-min(max(_PAST_A_STEP * steps, _LEAST_PAST), times.size) :]
        observed = (
            past if actual is None else np.concatenate([past, self._steps_of(actual)[:steps]])
        )
        outlooks = {}
        for index in _entries(entries, scales):
            title = ", ".join(_entry_name(scale, k) for scale, k in zip(scales, index))
            is_plain = not self._modes() and all(scale.labels is None for scale in scales)
            arrays = (
                np.moveaxis(each, 0, -1)[index] for each in (observed, forecast, lower, upper)
            )
            outlooks[f"entry {list(index)}" if is_plain else title] = Outlook(*arrays)
        return plot.forecast_figure(outlooks, _continued(times, len(past), steps), level, ax)

    def _steps_of(self: Any, X: Any) -> Floats:
        """As they are listed, with NaN for gaps."""
        deviations, listed = self._centred(self._new_data(X))
        return np.asarray(self._restored(deviations[listed]))


def _entry_name(scale: Scale, place: int) -> str:
    return f"{scale.name} " * (not scale.is_named) + shortened(scale.names[place])


def _entries(given: Any, scales: list[Scale]) -> list[tuple[int, ...]]:
    shape = [scale.size for scale in scales]
    if given is None:
        flat = np.unique(np.linspace(0, prod(shape) - 1, _USUAL_ENTRIES).round().astype(int))
        return [tuple(map(int, np.unravel_index(k, shape))) for k in flat]
    is_list = np.iterable(given) and not isinstance(given, str)
    listed = [tuple(each) if np.ndim(each) else (each,) for each in (given if is_list else [given])]
    if len(shape) > 1 and all(len(each) == 1 for each in listed):  # one entry, without the list
        listed = [sum(listed, ())]
    if not listed or any(len(each) != len(shape) for each in listed):
        raise InvariantError(
            f"entries must be a list, each with a label or position along the {len(shape)} "
            f"mode(s) of a step; got {given!r:.60}."
        )
    return [tuple(position(*pair, "an entry") for pair in zip(each, scales)) for each in listed]


def _continued(times: Scale, past: int, steps: int) -> Scale:
    """The last ``past`` times and the next ``steps``; without coordinates, counted from now."""
    if (known := times.coordinates) is None:
        return Scale("steps ahead", past + steps, np.arange(1 - past, steps + 1), "time")
    labels = np.concatenate([known[-past:], _following(known, np.arange(1, steps + 1))])
    return Scale(times.title, past + steps, labels, "time")


def _following(times: NDArray[Any], ahead: NDArray[Any]) -> Any:
    """The times so many steps on. Dates may go by months, by their ends, or by working days."""
    gaps = np.diff(times)
    step = gaps[np.abs(gaps).argmin()]
    if times.dtype.kind == "M":
        day, days, months = np.timedelta64(1, "D"), times.astype("M8[D]"), times.astype("M8[M]")
        if (stride := np.diff(months).min()) > np.timedelta64(
            0, "M"
        ) and step >= _SHORT_MONTH * day:
            starts = (months[-1] + stride * ahead).astype(times.dtype)
            is_at_ends = ((days + day).astype("M8[M]") != months).all()
            ends = (months[-1] + stride * ahead + np.timedelta64(1, "M")).astype("M8[D]") - day
            return ends if is_at_ends else np.minimum(starts + (times[-1] - months[-1]), ends)
        if step == day and gaps.max() > day and np.is_busday(days).all():
            return np.busday_offset(days[-1], ahead) + (times[-1] - days[-1])
    return times[-1] + step * ahead


class FactorSeriesFigures(ForecastFigures, FactorImages, SourceFigures):
    """The loadings of each mode, and the factors over time."""

    def _panels(self: Any) -> list[Panel]:
        return [*factor_panels(self, self.loadings_, 1), self._sources_panel(None)]

    def _own_scores(self: Any) -> Floats:
        return np.asarray(self.factors_.reshape(len(self.factors_), -1))

    def _sources_scale(self: Any, count: int) -> Scale:
        """Factors that are a tensor are named by their component in each mode."""
        names = [", ".join(map(str, index)) for index in np.ndindex(self.factors_.shape[1:])]
        return Scale("factor", count, np.array(names), "categories")

    def _score_name(self: Any, number: int) -> str:
        return f"factor {self._sources_scale(self.factors_[0].size).names[number]}"

    def _image_factors(self: Any) -> tuple[list[Floats], int]:
        return self.loadings_, 1

    def _image_cores(self: Any, pair: tuple[int, ...]) -> dict[Any, Any]:
        if self.factors_.ndim > 2:
            return column_pairs(self.loadings_, pair)
        return FactorImages._image_cores(self, pair)


class AutoregressionFigures(ForecastFigures):
    """Each matrix of coefficients, with a dot where the 95% interval leaves out zero."""

    def _panels(self: Any) -> list[Panel]:
        panels = []
        for lag, matrices in enumerate(self.coef_):
            for mode, scale in enumerate(scales_of(self, self.mean_.shape)):
                errors = None
                if self.standard_errors_:
                    errors = _ERRORS_IN_A_BAND * self.standard_errors_[lag][mode].T
                    errors = np.where(np.isinf(errors), np.nan, errors)
                cause, effect = (
                    replace(scale, name=f"{scale.name} at {time}", role="categories")
                    for time in (f"t − {lag + 1}", "t")
                )
                matrix = matrices[mode].T
                panels.append(Panel(matrix, cause, effect, "", "coefficient", errors, "heatmap"))
        return panels
