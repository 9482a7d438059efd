"""A tensor that is known only by what it does to columns, and so need never be formed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariantc.arrays import Floats, TensorLike, source_of
from invariantc.runtime.context import Context
from invariantc.solvers.dimension_tree import Apply, mttkrps
from invariantc.solvers.multilinear import rough_precision
from invariantc.solvers.outer_products import Components, column_products

_BRIEF_CORE = 2**12  # entries; in more, sharing partial products repays a program


@dataclass(frozen=True)
class ImplicitTensor:
    """A tensor's shape, and its MTTKRP with any number of columns.

    One that is ``symmetric`` is only ever applied to the same matrix in every mode.
    """

    shape: tuple[int, ...]
    apply: Apply
    symmetric: bool = False
    takes_stacks: bool = False

    @classmethod
    def from_symmetric(
        cls, apply: Callable[[Floats], Floats], size: int, order: int
    ) -> ImplicitTensor:
        """From the map that takes each column u of a matrix to T(·, u, …, u)."""
        return cls((size,) * order, lambda _, factors: apply(factors[-1]), symmetric=True)

    @classmethod
    def of(
        cls,
        tensor: TensorLike,
        context: Context,
        symmetric: bool = False,
        title: str = "power iteration",
        is_rough: bool = False,
    ) -> ImplicitTensor:
        """From a tensor of any kind. It may keep partial products, so hold only one at a time.

        One that ``is_rough`` may have only the seven digits of single precision, as for a search.
        """
        source = source_of(tensor)
        precision = rough_precision(source, context) if is_rough else "double"
        if taken := source.deflation:
            restored = context.map_blocks(lambda _, values: values + taken.fitted, source)
            original = cls.of(
                restored.with_attributes(deflation=None), context, symmetric, title, is_rough
            )
            return original.less(taken.weights, taken.factors)
        by_width: dict[int, Apply] = {}

        def apply(mode: int, factors: Sequence[Floats]) -> Floats:
            if (width := factors[0].shape[1]) not in by_width:
                by_width.clear()
                by_width[width] = mttkrps(source, factors, symmetric, context, title, precision)
            return by_width[width](0 if symmetric else mode, factors)

        return cls(source.shape, apply, symmetric)

    @classmethod
    def of_core(cls, core: Floats, context: Context, title: str) -> ImplicitTensor:
        """A small one is multiplied directly, which takes less time than a program's dispatch."""
        if core.size > _BRIEF_CORE or core.size * core.ndim > context.room:
            return cls.of(core, context, title=title)
        turned = [np.moveaxis(core, mode, 0).copy() for mode in range(core.ndim)]

        def apply(mode: int, factors: Sequence[Floats]) -> Floats:
            *others, last = (factor.mT for k, factor in enumerate(factors) if k != mode)
            columns, size = last.shape[:-1], last.shape[-1]
            rows = last.reshape(-1, size) @ turned[mode].reshape(-1, size).T
            for other in reversed(others):
                rows = rows.reshape(*columns, -1, other.shape[-1]) @ other[..., np.newaxis]
            return rows.reshape(*columns, -1).mT

        return cls(core.shape, apply, takes_stacks=True)

    @property
    def order(self) -> int:
        """The number of modes."""
        return len(self.shape)

    def stackable(self) -> ImplicitTensor:
        """The same, which also takes a stack of matrices for each mode, and then gives a stack."""
        if self.takes_stacks:
            return self
        given: list[Floats | None] = [None] * self.order
        side_by_side: list[Floats] = [np.zeros(0)] * self.order

        def apply(mode: int, factors: Sequence[Floats]) -> Floats:
            if factors[0].ndim == 2:
                return self.apply(mode, factors)
            for k, stack in enumerate(factors):  # a dimension tree knows a matrix by its identity
                if stack is not given[k] and (k != mode or side_by_side[k].size != stack.size):
                    given[k] = stack
                    side_by_side[k] = stack.swapaxes(0, 1).reshape(self.shape[k], -1)
            count, size, rank = factors[mode].shape
            return self.apply(mode, side_by_side).reshape(size, count, rank).swapaxes(0, 1)

        return replace(self, apply=apply, takes_stacks=True)

    def values(self, factors: Sequence[Floats]) -> Floats:
        """The tensor contracted in all modes, for each column."""
        return column_products(self.apply(0, factors), factors[0])

    def on(self, factors: Sequence[Floats]) -> Components:
        """These columns as they are, weighted by the tensor's values on them."""
        return Components(self.values(factors), list(factors))

    def less(self, weights: Floats, components: Sequence[Floats]) -> ImplicitTensor:
        """This tensor less a weighted sum of outer products: deflation."""

        def apply(mode: int, factors: Sequence[Floats]) -> Floats:
            cosines = weights[:, None]
            for other in set(range(self.order)) - {mode}:
                cosines = cosines * (components[other].T @ factors[other])
            return self.apply(mode, factors) - components[mode] @ cosines

        return replace(self, apply=apply, takes_stacks=False)
