"""Figures of samples: their scores, their fit and their influence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from invariantc import plot
from invariantc.arrays import Floats, Source, as_source
from invariantc.arrays.modes import plain_labels
from invariantc.arrays.views import selected
from invariantc.errors import InvariantError, ShapeError
from invariantc.models.figures.scales import (
    Picks,
    picked,
    position,
    sample_scale,
    scale_of,
    scales_of,
)
from invariantc.models.frames import check_order, labels_along
from invariantc.models.real_data import real_array
from invariantc.plot.scales import Panel, Scale
from invariantc.plot.text import shortened
from invariantc.runtime.context import Context

if TYPE_CHECKING:
    from invariantc.plot import Figure


class ScoreFigures:
    """For an estimator that gives each sample coordinates."""

    def _own_scores(self) -> Floats | None:
        """Those of the samples of the fit, if it keeps them."""
        return None

    def _score_name(self, number: int) -> str:
        shares = getattr(self, "explained_variance_ratio_", None)
        return f"component {number}" + ("" if shares is None else f" ({shares[number]:.1%})")

    def plot_scores(
        self: Any,
        X: Any = None,
        components: Sequence[int] = (0, 1),
        *,
        groups: ArrayLike | None = None,
        ax: Any = None,
    ) -> Figure:
        """The samples' scores on one component against those on another.

        Parameters
        ----------
        X
            By default the samples of the fit, if the model keeps their scores.
        groups
            A class for each sample, which sets its colour and marker, or a number to shade it by.
        """
        scores, samples = scores_of(self, X)
        if scores.shape[1] < 2:
            raise InvariantError(
                "the fit has one component, and this figure needs two. Use plot()."
            )
        if len(pair := picked(components, scores.shape[1])) != 2:
            raise InvariantError(f"components must be two different numbers; got {components!r}.")
        classes = None
        if groups is not None:
            if np.shape(groups) != (samples.size,):
                raise ShapeError(
                    f"groups needs a label for each of the {samples.size} samples, but its shape "
                    f"is {np.shape(groups)}."
                )
            check_order(labels_along(groups, 0), samples.labels, "groups", "the samples")
            name = getattr(groups, "name", None)
            classes = Scale("" if name is None else str(name), samples.size, plain_labels(groups))
        titles = list(map(self._score_name, pair))
        return plot.score_figure(scores[:, pair], titles, samples, classes, ax)


def scores_of(model: Any, X: Any) -> tuple[Floats, Scale]:
    """A row for each sample of ``X``, or else of the fit, and what those samples are."""
    check_is_fitted(model)
    if X is not None:
        scores = np.asarray(model.transform(X))
        return scores, sample_scale(model, X, len(scores))
    if (own := model._own_scores()) is None:
        raise InvariantError(f"{type(model).__name__} does not keep its samples. Pass them as X.")
    return own, scale_of(model, 0, len(own))


class SourceFigures(ScoreFigures):
    """For an estimator whose samples are steps in time."""

    def _sources_scale(self, count: int) -> Scale:
        return Scale("source", count)

    def _sources_panel(self, X: Any) -> Panel:
        scores, steps = scores_of(self, X)
        columns = self._sources_scale(scores.shape[1])
        return Panel(scores, replace(steps, role="time"), columns, "", "value", kind="stacked")

    def plot_sources(self, X: Any = None, components: Picks = None, *, ax: Any = None) -> Figure:
        """Each source or factor over time, as a trace that is scaled to its own range.

        ``X`` is by default the series of the fit, if the model keeps its factors.
        """
        panel = self._sources_panel(X)
        return plot.factor_figure([panel.with_columns(picked(components, panel.columns.size))], ax)


class SliceFigures:
    """For an estimator that fits each slice along axis 0."""

    def _measured(self: Any, X: Any) -> Source:
        """The data in the order of the fit."""
        return as_source(real_array(self._new_data(X), "X"), "X", allow_absent=True)

    def _fitted_slice(self: Any, X: Any, row: int) -> Floats:
        return np.asarray(self.inverse_transform(np.asarray(self.transform(X))[[row]])[0])

    def plot_fit(self: Any, X: Any, sample: Any = None, *, ax: Any = None) -> Figure:
        """One sample of ``X`` as measured and as fitted, and the residual.

        ``sample`` is its label, or else its position; by default the first.
        """
        check_is_fitted(self)
        data = self._measured(X)
        samples = sample_scale(self, X, data.shape[0])
        row = 0 if sample is None else position(sample, samples, "sample")
        fitted = self._fitted_slice(X, row)
        one = selected(data, {0: np.array([row])}, Context().scan_bytes)
        title = f"{samples.name} {shortened(samples.names[row])}"
        return plot.fit_figure(one.to_array()[0], fitted, scales_of(self, fitted.shape), title, ax)


class InfluenceFigures:
    """For an estimator that has ``influence``."""

    def plot_influence(self: Any, X: Any, *, ax: Any = None) -> Figure:
        """Each sample's residual against its leverage, with the outliers of :meth:`influence`."""
        table = self.influence(X)
        columns = (table[name].to_numpy() for name in ("leverage", "residual", "outlier"))
        leverages, residuals, flags = columns
        samples = sample_scale(self, X, len(table))
        return plot.influence_figure(leverages, residuals, flags, samples, ax)
