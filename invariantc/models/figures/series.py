"""Figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc.models.figures.base import FactorFigures

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure

_ERRORS_IN_A_BAND = 1.96  # the 97.5% point of the normal law


class FactorSeriesFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """The loadings of each mode, and the factors over time."""
        check_is_fitted(self)
        titles = [f"loadings of {self._mode_name(mode)}" for mode in range(len(self.loadings_))]
        factors = self.factors_.reshape(len(self.factors_), -1)
        axes = [*range(1, len(titles) + 1), 0]
        return self._figure([*self.loadings_, factors], axes, [*titles, "factors over time"])


class AutoregressionFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """The columns of each matrix, which are the effects of one slice, with 95% intervals."""
        check_is_fitted(self)
        places = list(np.ndindex(len(self.coef_), self.mean_.ndim))
        titles = [f"coef_[{lag}][{mode}]" for lag, mode in places]
        errors = [each for lag in self.standard_errors_ or [] for each in lag]
        bands = [_ERRORS_IN_A_BAND * np.where(np.isinf(each), np.nan, each) for each in errors]
        matrices = [self.coef_[lag][mode] for lag, mode in places]
        return self._figure(matrices, [mode + 1 for _, mode in places], titles, bands or None)
