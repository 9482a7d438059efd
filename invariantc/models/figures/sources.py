"""The figures of independent components."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from invariantc.arrays import Floats
from invariantc.models.figures.base import FactorFigures
from invariantc.models.figures.images import StackImages
from invariantc.models.figures.samples import (
    SourceFigures,
)
from invariantc.models.figures.scales import (
    feature_scale,
)
from invariantc.plot.scales import Panel, Scale

if TYPE_CHECKING:
    pass


class ICAFigures(FactorFigures, StackImages, SourceFigures):
    """How each source shows in the channels, the weights that extract it, and its course."""

    def _panels(self: Any) -> list[Panel]:
        channels = feature_scale(self, len(self.mixing_), "channel")
        sources = Scale("source", self.n_components_)
        matrices = {"mixing": self.mixing_, "unmixing": self.components_.T}
        return [Panel(each, channels, sources, title, "weight") for title, each in matrices.items()]

    def _image_stack(self: Any) -> tuple[Floats, list[str], str]:
        return self.mixing_.T, list(map(self._score_name, range(self.n_components_))), "weight"

    def _score_name(self, number: int) -> str:
        return f"source {number}"
