"""Figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure


class FactorFigures:
    """The figure of an estimator's matrices."""

    def _figure(
        self: Any,
        factors: Sequence[ArrayLike],
        axes: Sequence[int] | None = None,
        titles: Sequence[str] | None = None,
        errors: Sequence[ArrayLike] | None = None,
        rows: Sequence[NDArray[np.intp]] | None = None,
    ) -> Figure:
        """A panel for each matrix, whose rows lie along these ``axes`` of the data of the fit.

        By default those are the last axes. ``rows`` picks and orders the rows of each.
        """
        from invariantc.plot.factors import factor_figure

        picks: Sequence[Any] = rows or [slice(None)] * len(factors)
        matrices = [np.asarray(factor)[pick] for factor, pick in zip(factors, picks)]
        if not (modes := self._modes()):
            return factor_figure(matrices, titles, errors)
        shown = [modes[axis] for axis in axes or range(-len(factors), 0)]
        labels = [None if m.labels is None else m.labels[pick] for m, pick in zip(shown, picks)]
        names = [mode.name for mode in shown]
        return factor_figure(matrices, titles or names, errors, names, labels)
