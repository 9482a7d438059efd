"""The figures of mixtures."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.figures.base import FactorFigures, factor_panels
from invariantc.models.figures.images import StackImages
from invariantc.models.figures.scales import (
    feature_scale,
)
from invariantc.plot.scales import Panel, Scale
from invariantc.runtime.context import Context
from invariantc.solvers.outer_products import signs_of
from invariantc.solvers.spectral import mode_svd

if TYPE_CHECKING:
    pass


class MixtureFigures(FactorFigures, StackImages):
    """The images are the centres."""

    def _image_stack(self: Any) -> tuple[Floats, list[str], str]:
        return self.means_, [f"centre {k}" for k in range(len(self.means_))], "mean"


class CentreFigures(MixtureFigures):
    """A panel for each mode has the singular vectors of all the centres."""

    def _panels(self: Any) -> list[Panel]:
        factors, names = [], []
        for mode, ranks in enumerate(zip(*self.ranks_)):
            pairs = zip(self.means_ / self._unit, ranks)
            vectors = np.hstack([mode_svd(each, mode, rank, Context())[1] for each, rank in pairs])
            factors.append(vectors * signs_of(vectors))
            names.append([f"{k}, {j}" for k, rank in enumerate(ranks) for j in range(rank)])
        return [
            replace(panel, columns=Scale("centre, vector", len(own), np.array(own)))
            for panel, own in zip(factor_panels(self, factors, 1), filter(None, names))
        ]


class MeanFigures(MixtureFigures):
    """The one panel has each component's mean, feature by feature."""

    def _panels(self: Any) -> list[Panel]:
        count, size = self.means_.shape
        features = feature_scale(self, size, "feature")
        return [Panel(self.means_.T, features, Scale("component", count), quantity="mean")]
