"""A tensor that is known only by what it does to columns, and so need never be formed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariantc.arrays import Floats
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import DimensionTree, mttkrp

Apply = Callable[[int, Sequence[Floats]], Floats]
"""Takes a mode and a matrix for each mode. Contracts all the other modes, column by column."""


def column_products(first: Floats, second: Floats) -> Floats:
    """The inner product of each column of one matrix with the same column of the other."""
    products: Floats = (first * second).sum(axis=0)
    return products


def unit_columns(matrix: Floats, fallback: Floats | None = None) -> Floats:
    """Each column scaled to length 1. One that is zero stays so, or is taken from ``fallback``."""
    lengths = np.sqrt(column_products(matrix, matrix))
    units: Floats = matrix / np.where(lengths > 0, lengths, 1)
    return units if fallback is None or lengths.all() else np.where(lengths > 0, units, fallback)


@dataclass(frozen=True)
class ImplicitTensor:
    """A tensor's shape, and how to apply it to any number of columns.

    One that is ``symmetric`` is only ever applied to the same matrix in every mode.
    """

    shape: tuple[int, ...]
    apply: Apply
    symmetric: bool = False

    @classmethod
    def from_symmetric(
        cls, image: Callable[[Floats], Floats], size: int, order: int
    ) -> ImplicitTensor:
        """From the map that takes each column u of a matrix to T(·, u, …, u)."""
        return cls((size,) * order, lambda _, factors: image(factors[-1]), symmetric=True)

    @classmethod
    def from_array(
        cls,
        tensor: Floats,
        context: Context,
        symmetric: bool = False,
        title: str = "power iteration",
    ) -> ImplicitTensor:
        """From a dense array, with a bound program for each number of columns."""
        updates = [mttkrp(tensor.ndim, mode) for mode in range(1 if symmetric else tensor.ndim)]
        held: dict[int, DimensionTree] = {}

        def apply(mode: int, factors: Sequence[Floats]) -> Floats:
            width = factors[0].shape[1]
            if width not in held:
                held.clear()
                held[width] = DimensionTree(tensor, updates, factors, context, title)
            return held[width].result(0 if symmetric else mode, factors)

        return cls(tensor.shape, apply, symmetric)

    @property
    def order(self) -> int:
        """The number of modes."""
        return len(self.shape)

    def values(self, factors: Sequence[Floats]) -> Floats:
        """The tensor contracted in all modes, for each column."""
        return column_products(self.apply(0, factors), factors[0])

    def less(self, weights: Floats, components: Sequence[Floats]) -> ImplicitTensor:
        """This tensor less a weighted sum of outer products: deflation."""

        def apply(mode: int, factors: Sequence[Floats]) -> Floats:
            shares = weights[:, None]
            for other in set(range(self.order)) - {mode}:
                shares = shares * (components[other].T @ factors[other])
            return self.apply(mode, factors) - components[mode] @ shares

        return replace(self, apply=apply)
