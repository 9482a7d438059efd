"""Tensors held as their Tucker or CP blocks, which iterative solvers move.

The blocks are a matrix for each mode and then, for Tucker, the core. Block k is the operand
``Uk``, so the core of a tensor of order 3 is ``U3``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from math import prod
from operator import mul
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats, Slices, TensorLike, positions, source_of
from invariantc.arrays.views import block_product
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.solvers.als import LeastSquares
from invariantc.solvers.multilinear import (
    expanded_block,
    mode_products,
    named,
    only_observed,
    outer_block,
    outer_residual,
    residual_of,
    unfolded,
)
from invariantc.solvers.outer_products import hadamard_gram, unit_columns
from invariantc.solvers.slices import slice_energies
from invariantc.solvers.spectral import compress
from invariantc.solvers.tucker import possible_ranks

Ranks = tuple[int, ...]
"""The columns of each mode's matrix."""

_ROWS_AT_ONCE = 2**15  # enough to repay a program's call; more only enlarge the gathered rows
_NEAREST_CP_SWEEPS = 10  # of ALS, which starts one gradient step from its answer
_NEAREST_CP_FALL = 1e-6  # of the loss in such a sweep; the default of CP itself


@dataclass(frozen=True)
class Layout:
    """How the blocks of a decomposition meet, and the expressions that follow from that.

    Examples
    --------
    >>> Layout(order=2, has_core=True).gradient(0)
    (T[i0,i1]*U1[i1,r1]*U2[r0,r1] -> i0,r0)
    """

    order: int
    has_core: bool

    @property
    def entry(self) -> list[Index]:
        """The indices of the whole tensor."""
        return [Index(f"i{mode}") for mode in range(self.order)]

    def legs(self, block: int, letter: str = "r") -> list[Index]:
        """The indices of a block."""
        inner = [
            Index(f"{letter}{mode}" if self.has_core else letter) for mode in range(self.order)
        ]
        return inner if block == self.order else [self.entry[block], inner[block]]

    def product(self, without: int | None = None, name: str = "U", letter: str = "r") -> Any:
        """The product of the blocks, or of all but one."""
        legs = {k: self.legs(k, letter) for k in range(self.order + self.has_core) if k != without}
        return reduce(mul, (Tensor(len(own), name=f"{name}{k}")[own] for k, own in legs.items()))

    @cache  # noqa: B019  (there are only a few layouts)
    def whole(self) -> Expression:
        """The tensor that the blocks stand for."""
        return contract(self.product(), self.entry)

    @cache  # noqa: B019
    def rowwise(self) -> Expression:
        """Entries of the tensor, when each matrix holds the row that each of them needs."""
        row = Index("n")
        rows = [Tensor(2, name=f"U{k}")[row, self.legs(k)[1]] for k in range(self.order)]
        core = (
            Tensor(self.order, name=f"U{self.order}")[self.legs(self.order)] if self.has_core else 1
        )
        return contract(reduce(mul, rows) * core, row)

    @cache  # noqa: B019
    def gradient(self, block: int, of_blocks: bool = False) -> Expression:
        """The gradient by one block of the inner product with ``T``, or with the blocks ``Vk``."""
        other = self.product(None, "V", "s") if of_blocks else Tensor(self.order)[self.entry]
        own = self.product(block)
        return contract(own * other if of_blocks else other * own, self.legs(block))

    @cache  # noqa: B019
    def normal_matrices(self, mode: int) -> Expression:
        """For each row of a mode's matrix, the Gram matrix of its slice's features."""
        mask = Tensor(self.order, name="W")[self.entry]
        features = self.product(mode) * self.product(mode, letter="s")
        return contract(mask * features, [*self.legs(mode), self.legs(mode, "s")[1]])


@dataclass(frozen=True)
class LowRank(ABC):
    """A tensor held as the blocks of a decomposition: a :class:`TuckerForm` or a :class:`CPForm`.

    Parameters
    ----------
    blocks
        A matrix for each mode and then, for Tucker, the core. They are never edited in place.
    context
        It compiles and lists the contractions of the blocks.
    """

    blocks: list[Floats]
    context: Context

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """How the blocks meet."""

    @abstractmethod
    def normalised(self, block: int | None = None) -> Self:
        """The same tensor in well-scaled blocks, given that only ``block`` may be out of scale."""

    @abstractmethod
    def metric(self, mode: int) -> Floats:
        """For a normalised tensor, M such that its squared norm is tr(U M Uᵀ) for this mode's U."""

    @abstractmethod
    def truncated(self, ranks: Ranks) -> Self:
        """Without its weakest parts."""

    @abstractmethod
    def nearest_to(self, tensor: Floats) -> Self:
        """Nearly the best approximation with these ranks to a dense tensor close to this one."""

    @classmethod
    @abstractmethod
    def constant(cls, value: float, shape: Sequence[int], context: Context) -> Self:
        """The tensor of rank one with this value everywhere."""

    @classmethod
    @abstractmethod
    def feasible(cls, ranks: Sequence[int], shape: Sequence[int]) -> Ranks:
        """The ranks, lowered where no tensor of this shape needs as many."""

    @classmethod
    @abstractmethod
    def freedom(cls, ranks: Ranks, shape: Sequence[int]) -> int:
        """The number of free parameters."""

    @property
    def factors(self) -> list[Floats]:
        """The matrix of each mode."""
        return self.blocks[: self.layout.order]

    @property
    def ranks(self) -> Ranks:
        """The columns of each mode's matrix."""
        return tuple(factor.shape[1] for factor in self.factors)

    def operands(self, without: int | None = None) -> dict[str, Floats]:
        """The blocks by name, or all but one."""
        return named([None if k == without else block for k, block in enumerate(self.blocks)])

    def with_blocks(self, blocks: Sequence[Floats]) -> Self:
        """A tensor of the same kind."""
        return replace(self, blocks=[np.ascontiguousarray(block) for block in blocks])

    def with_block(self, block: int, value: Floats) -> Self:
        """With one block replaced."""
        return self.with_blocks([*self.blocks[:block], value, *self.blocks[block + 1 :]])

    def scaled(self, factor: float) -> Self:
        """This tensor times a number."""
        return self.with_block(len(self.blocks) - 1, self.blocks[-1] * factor)

    def form(self) -> Floats:
        """The dense tensor."""
        tensor: Floats = self.context.run("form the tensor", self.layout.whole(), **self.operands())
        return tensor

    def entries(self, indices: NDArray[np.intp]) -> Floats:
        """The entry at each row of indices, which may repeat."""
        values = np.empty(len(indices))
        for start in range(0, len(indices), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            rows = [factor[column] for factor, column in zip(self.factors, indices[part].T)]
            operands = self.operands() | named(rows)
            values[part] = self.context.run("entries", self.layout.rowwise(), **operands)
        return values

    @abstractmethod
    def block(self, cuts: Slices) -> Floats:
        """A small block of the dense tensor."""

    @abstractmethod
    def _taken_from(self, tensor: TensorLike) -> TensorLike:
        """A dense tensor less this one."""

    def residual(self, tensor: TensorLike, observed: TensorLike | None = None) -> TensorLike:
        """The tensor less this one where it is ``observed``, or if sparse where it is stored."""

        def at_entries(block: Slices, values: Floats) -> Floats:
            return values - self.entries(np.transpose(positions(block)))

        if source_of(tensor).is_sparse:
            return self.context.map_blocks(at_entries, tensor)
        return only_observed(self._taken_from(tensor), observed, self.context)

    def squared_error(self, tensor: TensorLike, observed: TensorLike | None = None) -> float:
        """Over the observed entries, which for a sparse tensor without gaps include its zeros."""
        if source_of(tensor).is_sparse and observed is None:
            shared = float(np.vdot(self.gradient(tensor, 0), self.blocks[0]))
            return max(self.context.energy(tensor) - 2 * shared + self.inner(self), 0.0)
        return self.context.energy(self.residual(tensor, observed))

    def slice_errors(self, tensor: TensorLike, observed: TensorLike | None, mode: int) -> Floats:
        """The same for each slice of a mode."""
        if not source_of(tensor).is_sparse or observed is not None:
            return slice_energies(self.residual(tensor, observed), self.context)[mode]
        rows = self.blocks[mode] * (2 * self.gradient(tensor, mode) - self.gradient(self, mode))
        return np.asarray(slice_energies(tensor, self.context)[mode] - rows.sum(axis=1)).clip(0)

    def gradient(self, other: Any, block: int) -> Floats:
        """The gradient by one block of the inner product with another tensor; for CP, the MTTKRP.

        That tensor is an array, a ``SparseTensor``, or blocks of the same decomposition.
        """
        if of_blocks := isinstance(other, LowRank):
            title, theirs = "inner product", {f"V{k}": each for k, each in enumerate(other.blocks)}
        else:
            title, theirs = "gradient", {"T": other}
        title, what = f"{title} by block {block}", self.layout.gradient(block, of_blocks)
        gradient: Floats = self.context.run(title, what, **theirs, **self.operands(block))
        return gradient

    def normal_matrices(self, weights: TensorLike, mode: int) -> Floats:
        """Of each row of a mode's matrix, where each entry's squared error has a weight."""
        title, what = f"normal matrices of mode {mode}", self.layout.normal_matrices(mode)
        normal: Floats = self.context.run(title, what, W=weights, **self.operands(mode))
        return normal

    def inner(self, other: Self) -> float:
        """The inner product."""
        return float(np.vdot(self.gradient(other, len(self.blocks) - 1), self.blocks[-1]))


class TuckerForm(LowRank):
    """A core times a matrix in each mode. Normalised, those have orthonormal columns.

    Examples
    --------
    >>> TuckerForm([np.ones((2, 1)), np.ones((3, 1)), np.array([[5.0]])], Context()).form()
    array([[5., 5., 5.],
           [5., 5., 5.]])
    """

    @property
    def layout(self) -> Layout:
        return Layout(len(self.blocks) - 1, True)

    def normalised(self, block: int | None = None) -> Self:
        *factors, core = self.blocks
        modes = tuple(mode for mode in range(len(factors)) if block in (None, mode))
        if not modes:
            return self
        triangles = {}
        for mode in modes:
            basis, triangle = np.linalg.qr(factors[mode])
            # With these signs the blocks change smoothly, which momentum needs.
            signs = np.where(triangle.diagonal() < 0, -1.0, 1.0)
            factors[mode], triangles[mode] = basis * signs, triangle * signs[:, None]
        products = mode_products(core.ndim, modes, expand=True)
        core = self.context.run(
            f"orthonormalise modes {modes}", products, T=core, **named(triangles)
        )
        return self.with_blocks([*factors, core])

    def block(self, cuts: Slices) -> Floats:
        return expanded_block(self.blocks[-1], self.factors, cuts)

    def _taken_from(self, tensor: TensorLike) -> TensorLike:
        return residual_of(tensor, self.blocks[-1], self.factors, self.context)

    def metric(self, mode: int) -> Floats:
        core, others = self.blocks[-1], (k for k in range(self.layout.order) if k != mode)
        weighted = block_product(core, {k: self.blocks[k].T @ self.blocks[k] for k in others})
        return unfolded(weighted, mode) @ unfolded(core, mode).T

    def truncated(self, ranks: Ranks) -> Self:
        *factors, core = self.normalised().blocks
        small = compress(core, ranks, self.context)
        return self.with_blocks([*map(np.dot, factors, small.bases), small.core])  # type: ignore[arg-type]

    def nearest_to(self, tensor: Floats) -> Self:
        small = compress(tensor, self.ranks, self.context)
        return self.with_blocks([*(b for b in small.bases if b is not None), small.core])

    @classmethod
    def constant(cls, value: float, shape: Sequence[int], context: Context) -> Self:
        core = np.full([1] * len(shape), value)
        return cls([*(np.ones((size, 1)) for size in shape), core], context)

    @classmethod
    def feasible(cls, ranks: Sequence[int], shape: Sequence[int]) -> Ranks:
        return tuple(possible_ranks(list(map(min, ranks, shape))))

    @classmethod
    def freedom(cls, ranks: Ranks, shape: Sequence[int]) -> int:
        return prod(ranks) + sum(rank * (size - rank) for rank, size in zip(ranks, shape))


class CPForm(LowRank):
    """A sum of outer products. Normalised, each component's columns have the same length."""

    @property
    def layout(self) -> Layout:
        return Layout(len(self.blocks), False)

    @property
    def weights(self) -> Floats:
        """The norm of each component."""
        norms: Floats = np.prod([np.linalg.norm(block, axis=0) for block in self.blocks], axis=0)
        return norms

    def normalised(self, block: int | None = None) -> Self:
        if block is not None:  # it would change every block, and so undo a bound program's savings
            return self
        weights = self.weights
        lengths = np.where(weights > 0, weights ** (1 / len(self.blocks)), 1)
        return self.with_blocks([unit_columns(each) * lengths for each in self.blocks])

    def block(self, cuts: Slices) -> Floats:
        return outer_block(self.blocks, cuts)

    def _taken_from(self, tensor: TensorLike) -> TensorLike:
        return outer_residual(tensor, self.blocks, self.context)

    def metric(self, mode: int) -> Floats:
        return hadamard_gram(self.blocks[:mode] + self.blocks[mode + 1 :])

    def truncated(self, ranks: Ranks) -> Self:
        strongest = np.argsort(-self.weights, kind="stable")[: ranks[0]]
        return self.with_blocks([block[:, strongest] for block in self.blocks])

    def nearest_to(self, tensor: Floats) -> Self:
        problem = LeastSquares(tensor, self.context, "projection by ALS")
        found = problem.descend(self.blocks, _NEAREST_CP_SWEEPS, _NEAREST_CP_FALL)
        return self.with_blocks(found.blocks).normalised()

    @classmethod
    def constant(cls, value: float, shape: Sequence[int], context: Context) -> Self:
        return cls([np.ones((size, 1)) for size in shape], context).scaled(value)

    @classmethod
    def feasible(cls, ranks: Sequence[int], shape: Sequence[int]) -> Ranks:
        return (max(min(*ranks, prod(shape) // max(shape)), 1),) * len(shape)

    @classmethod
    def freedom(cls, ranks: Ranks, shape: Sequence[int]) -> int:
        if len(shape) == 2:
            return TuckerForm.freedom(ranks, shape)
        return min(ranks[0] * (sum(shape) - len(shape) + 1), prod(shape))
