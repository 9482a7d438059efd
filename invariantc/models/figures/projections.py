"""The figures of multiway PCA and of principal subspaces."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from invariantc.arrays import Floats
from invariantc.models.figures.base import FactorFigures, factor_panels
from invariantc.models.figures.images import FactorImages, column_pairs
from invariantc.models.figures.samples import (
    InfluenceFigures,
    ScoreFigures,
    SliceFigures,
)
from invariantc.plot.scales import Panel

if TYPE_CHECKING:
    pass


class ProjectionFigures(FactorFigures, FactorImages, ScoreFigures, SliceFigures):
    """Their factors lie along the modes of a sample."""

    def _image_factors(self: Any) -> tuple[list[Floats], int]:
        return self.factors_, 1


class MultiwayPCAFigures(ProjectionFigures, InfluenceFigures):
    """The factors are drawn with intervals of two standard errors."""

    def _panels(self: Any) -> list[Panel]:
        return factor_panels(self, self.factors_, 1, [2 * each for each in self.standard_errors_])


class SubspaceFigures(ProjectionFigures):
    """The factors are the basis of each mode's subspace."""

    def _panels(self: Any) -> list[Panel]:
        return factor_panels(self, self.factors_, 1)

    def _image_cores(self: Any, pair: tuple[int, ...]) -> dict[Any, Any]:
        return column_pairs(self.factors_, pair)
