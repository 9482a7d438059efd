"""Figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from invariantc.models.figures.base import FactorFigures

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure


class MultiwayPCAFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """The factors of each mode, in bands of two standard errors."""
        check_is_fitted(self)
        return self._figure(self.factors_, errors=[2 * each for each in self.standard_errors_])


class SubspaceFigures(FactorFigures):
    """Its figures."""

    def plot(self: Any) -> Figure:
        """The basis of each mode's subspace."""
        check_is_fitted(self)
        modes = [mode for mode, rank in enumerate(self.rank_) if rank]
        titles = list(map(self._mode_name, modes))
        return self._figure([self.factors_[k] for k in modes], [k + 1 for k in modes], titles)
