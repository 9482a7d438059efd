"""Figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from invariantc.models.figures.base import FactorFigures

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure


class CompletionFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """A matplotlib figure of the fitted tensor's factors, with a panel for each mode."""
        check_is_fitted(self)
        return self._figure(self.factors_)


class RegressionFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """A matplotlib figure of the coefficients' factors, with a panel for each mode of ``X``."""
        return self._figure(self._sample_factors())
