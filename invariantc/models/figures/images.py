"""Components and centres as images."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from invariantc import plot
from invariantc.arrays import Floats
from invariantc.errors import InvariantError, ShapeError, whole_number
from invariantc.models.figures.scales import (
    Picks,
    mode_pair,
    picked,
    scales_of,
)
from invariantc.plot.scales import Scale

if TYPE_CHECKING:
    from invariantc.plot import Figure

_MOST_IMAGES = 24  # that are drawn unless the user picks them: four rows on a page


def _shown(components: Picks, count: int) -> list[int]:
    return picked(components, count)[: _MOST_IMAGES if components is None else None]


class FactorImages:
    """For an estimator whose components are products of a factor for each mode."""

    def _image_factors(self: Any) -> tuple[list[Floats], int]:
        """The factors, and the axis of the data along which the first lies."""
        return self.factors_, 0

    def _image_cores(self: Any, pair: tuple[int, ...]) -> dict[Any, Any]:
        """By its number, each component as a matrix of weights for two modes' columns.

        It may be given as the pair of the only columns that it has.
        """
        factors = self._image_factors()[0]
        if (core := getattr(self, "core_", None)) is None:
            return {k: (k, k) for k in range(factors[0].shape[1])}
        whole = getattr(self, "_whole", ())
        if core.ndim == 2 or any(mode not in pair for mode in whole):
            return column_pairs(factors, pair)
        slices = np.moveaxis(core, pair, (-2, -1))
        indices = np.ndindex(*slices.shape[:-2])
        return {index if index[1:] else index[0]: slices[index] for index in indices}

    def plot_images(
        self: Any,
        components: Picks = None,
        *,
        modes: Sequence[int | str] = (-2, -1),
        ax: Any = None,
    ) -> Figure:
        """Each component as an image of norm 1 over two ``modes``; by default the first 24."""
        check_is_fitted(self)
        factors, first = self._image_factors()
        scales = scales_of(self, list(map(len, factors)), first)
        pair = mode_pair(modes, scales)
        left, right = (factors[mode] for mode in pair)
        cores, images = list(self._image_cores(pair).items()), {}
        if not cores:
            raise InvariantError("one of these modes has rank 0, so there is no image to draw.")
        for number, core in (cores[k] for k in _shown(components, len(cores))):
            if isinstance(core, tuple):
                image = np.outer(left[:, core[0]], right[:, core[1]])
            else:
                image = left @ (core / (np.abs(core).max() or 1)) @ right.T
            images[f"component {number}"] = image / (np.linalg.norm(image) or 1)
        return plot.gallery_figure(images, [scales[mode] for mode in pair], "loading", ax)


def column_pairs(factors: Sequence[Floats], pair: tuple[int, ...]) -> dict[Any, Any]:
    """Components that are each a column of one mode times a column of another."""
    return {index: index for index in np.ndindex(*(factors[mode].shape[1] for mode in pair))}


class StackImages:
    """For an estimator that fits a few arrays in the shape of a sample."""

    def _image_stack(self) -> tuple[Floats, list[str], str]:
        """The arrays along axis 0, their titles, and what their entries are."""
        raise NotImplementedError

    def plot_images(
        self, components: Picks = None, *, shape: Sequence[int] | None = None, ax: Any = None
    ) -> Figure:
        """Each centre, source or set of coefficients as an image; by default the first 24.

        Samples that are rows of pixels need the ``shape`` of an image.
        """
        check_is_fitted(self)
        stack, titles, quantity = self._image_stack()
        scales = scales_of(self, stack.shape[1:])
        if shape is not None:
            sizes = [whole_number(k, "each size in shape", 1, ShapeError) for k in np.ravel(shape)]
            if prod(sizes) != stack[0].size:
                raise ShapeError(f"a sample has {stack[0].size} entries, unlike shape={shape!r}.")
            stack = stack.reshape(-1, *sizes)
            scales = [Scale(f"mode {mode}", size) for mode, size in enumerate(sizes)]
        if len(scales) < 2:
            raise ShapeError(
                f"a sample is a row of {stack[0].size} entries. Give the shape of its image, as in "
                "shape=(height, width)."
            )
        images = {titles[k]: stack[k] for k in _shown(components, len(stack))}
        return plot.gallery_figure(images, scales, quantity, ax)
