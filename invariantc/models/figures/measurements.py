"""The figures of completion and regression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from invariantc.arrays import Floats, Source
from invariantc.models.figures.base import FactorFigures, factor_panels
from invariantc.models.figures.images import FactorImages, StackImages
from invariantc.models.figures.samples import (
    SliceFigures,
)
from invariantc.models.figures.scales import (
    feature_scale,
)
from invariantc.plot.scales import Panel, Scale

if TYPE_CHECKING:
    pass


class CompletionFigures(FactorFigures, FactorImages, SliceFigures):
    """The factors of the fitted tensor, and its slices beside the observed entries."""

    def _panels(self: Any) -> list[Panel]:
        return factor_panels(self, self.factors_)

    def _measured(self: Any, X: Any) -> Source:
        return self._observed(X).with_attributes(has_gaps=True)  # type: ignore[no-any-return]

    def _fitted_slice(self: Any, X: Any, row: int) -> Floats:
        indices = np.indices((1, *self.shape_[1:])).reshape(len(self.shape_), -1).T
        indices[:, 0] = row
        return np.asarray(self._point().entries(indices).reshape(self.shape_[1:]))


class RegressionFigures(FactorFigures, StackImages):
    """The coefficients, and their factors along each mode of a sample."""

    def _panels(self: Any) -> list[Panel]:
        if len(factors := self._sample_factors()) > 1:
            return factor_panels(self, factors, 1)
        stack, _, quantity = self._image_stack()
        along = feature_scale(self, stack.shape[1], "feature")
        return [Panel(stack.T, along, self._responses(), quantity=quantity)]

    def _responses(self: Any) -> Scale:
        count, classes = np.size(self.intercept_), getattr(self, "classes_", None)
        if isinstance(classes, np.ndarray) and count > 2 and classes.shape == (count,):
            return Scale("class", count, classes, "categories")
        return Scale("response", count)

    def _image_stack(self: Any) -> tuple[Floats, list[str], str]:
        if not np.ndim(self.intercept_):
            return self.coef_[None], [""], "coefficient"
        responses = self._responses()
        return self.coef_, [f"{responses.name} {name}" for name in responses.names], "coefficient"
