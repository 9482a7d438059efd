"""The figures of a decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.figures.base import FactorFigures, factor_panels
from invariantc.models.figures.images import FactorImages
from invariantc.models.figures.samples import (
    InfluenceFigures,
    ScoreFigures,
    SliceFigures,
)
from invariantc.plot.scales import Panel

if TYPE_CHECKING:
    pass


class DecompositionFigures(
    FactorFigures, FactorImages, ScoreFigures, SliceFigures, InfluenceFigures
):
    """The factors, also as images; and the samples' scores, fit and influence."""

    def _panels(self: Any) -> list[Panel]:
        """A mode that is left whole has the identity as its factor, which shows nothing."""
        whole = getattr(self, "_whole", ())
        return factor_panels(
            self, [f[:, :0] if k in whole else f for k, f in enumerate(self.factors_)]
        )

    def _own_scores(self: Any) -> Floats:
        return np.asarray(self._fitted_scores())
