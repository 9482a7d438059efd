"""Figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from invariantc.models.figures.base import FactorFigures

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure


class ICAFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """How each source shows in the channels, and the weights that extract it."""
        check_is_fitted(self)
        return self._figure([self.mixing_, self.components_.T], [1, 1], ["mixing", "unmixing"])
