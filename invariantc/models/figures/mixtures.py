"""Figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from invariantc.models.figures.base import FactorFigures
from invariantc.runtime.context import Context
from invariantc.solvers.outer_products import signs_of
from invariantc.solvers.spectral import mode_svd

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure


class CentreFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """The singular vectors of each centre, in each mode."""
        check_is_fitted(self)
        factors, axes, titles = [], [], []
        for k, (centre, ranks) in enumerate(zip(self.means_ / self._unit, self.ranks_)):
            for mode, rank in enumerate(ranks):
                vectors = mode_svd(centre, mode, rank, Context())[1]
                factors.append(vectors * signs_of(vectors))
                axes.append(mode + 1)
                titles.append(f"centre {k}, {self._mode_name(mode)}")
        return self._figure(factors, axes, titles)


class MeanFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """Each component's mean, feature by feature."""
        check_is_fitted(self)
        return self._figure([self.means_.T], titles=["means"])
