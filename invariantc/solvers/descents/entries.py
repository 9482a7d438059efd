"""The objective of completion: each measurement is one entry."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

from invariantc.arrays import FIT_ROUNDING, Floats, SparseTensor, energy_of
from invariantc.graph.dsl import Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.solvers.descents.families import FAMILIES
from invariantc.solvers.descents.low_rank import Layout, LowRank
from invariantc.solvers.descents.objective import Objective
from invariantc.solvers.rows import best_rows, times_normal
from invariantc.solvers.spectral import ModeSVD

# From this part of all entries, matrix products over whole arrays beat visits to single entries.
_DENSE_FROM = 0.1
_SIGNS_BELOW = 5  # entries in a fibre; with fewer, the largest few decide the Gram matrix
_OFF_CENTRE = 3  # standard errors of the mean slope, which chance exceeds 3 times in 1,000
_START_TOLERANCE = 1e-2  # of Lanczos's method; the descent refines the start anyway
_FAINTEST = 1e-10  # of the longest direction: far above rounding, and far below any signal
_CORE_STEPS = 10  # of conjugate gradients, on a system that is nearly the identity
_CORE_TOLERANCE = 0.1  # of its residual; the next sweep changes the system anyway


@cache
def _sampled(layout: Layout, is_dense: bool = False) -> Expression:
    """The blocks' product, or the dense tensor ``T``, at the stored entries of the mask ``W``."""
    tensor = Tensor(layout.order)[layout.entry] if is_dense else layout.product()
    return contract(Tensor(layout.order, name="W")[layout.entry] * tensor, layout.entry)


def dense_positions(pattern: SparseTensor) -> NDArray[np.intp] | None:
    """Where its entries lie in the flattened tensor, if they are enough to work on that."""
    if len(pattern.values) < _DENSE_FROM * prod(pattern.shape):
        return None
    return np.asarray(np.ravel_multi_index(tuple(pattern.indices.T), pattern.shape))


@dataclass(frozen=True, kw_only=True)
class CompletionObjective(Objective):
    """``pattern`` has a 1 at the place of each target.

    With ``positions``, its places in the flattened tensor, the arithmetic is on dense arrays.
    """

    pattern: SparseTensor
    positions: NDArray[np.intp] | None

    @classmethod
    def of(cls, entries: SparseTensor, context: Context) -> CompletionObjective:
        """Least squares on these observed entries."""
        values, count = entries.values, len(entries.values)
        return cls(
            shape=entries.shape,
            pattern=entries.with_values(np.ones(count)),
            positions=dense_positions(entries),
            targets=values,
            weights=np.full(count, 1 / count),
            family=FAMILIES["gaussian"],
            context=context,
            floor=FIT_ROUNDING**2 * (energy_of(values) / count or 1.0),
            anchor=float(values.mean()),
        )

    @cached_property
    def _mask(self) -> Any:
        return self.adjoint(self.weights)

    @cached_property
    def _data(self) -> Any:
        return self.adjoint(self.weights * self.targets)

    @cached_property
    def _mean_square(self) -> float:
        return float(self.weights @ self.targets**2)

    def measure(self, point: LowRank) -> Floats:
        if self.positions is not None:
            return self.measure_dense(point.form())
        expression = _sampled(point.layout)
        sampled = self.context.run(
            "observed entries", expression, W=self.pattern, **point.operands()
        )
        return np.asarray(sampled.values)

    def measure_dense(self, tensor: Floats) -> Floats:
        if self.positions is not None:
            return tensor.take(self.positions)
        expression = _sampled(Layout(tensor.ndim, False), is_dense=True)
        sampled = self.context.run("observed entries", expression, W=self.pattern, T=tensor)
        return np.asarray(sampled.values)

    def adjoint(self, values: Floats) -> Any:
        if self.positions is None:
            return self.pattern.with_values(values)
        tensor = np.zeros(prod(self.shape))
        tensor[self.positions] = values
        return tensor.reshape(self.shape)

    def typical_curvature(self) -> float:
        return 1 / prod(self.shape)

    def directions(self, slopes: Floats, mode: int, count: int) -> Floats:
        """From the diagonal-deleted Gram matrix, a U-statistic that sampling does not bias.

        On few entries it is dominated by the largest, so their signs are taken instead. The mean
        would decide all of those, and so is set aside as a direction of its own.
        """
        size, used = self.shape[mode], self.weights > 0
        mean, error = slopes[used].mean(), slopes[used].std() / sqrt(used.sum())
        is_off_centre = abs(mean) > _OFF_CENTRE * error
        values = (slopes - mean * is_off_centre) * used
        if len(values) * size < _SIGNS_BELOW * prod(self.shape):
            values = np.sign(values)
        values = values / (np.abs(values).max() or 1)
        title = f"U-statistic of mode {mode}"
        solver = ModeSVD(self.shape, mode, self.context, title, True, _START_TOLERANCE)
        lengths, vectors = solver(self._without_singletons(values, mode), count)
        longest = lengths[0] or 1.0
        vectors = vectors * np.maximum(lengths, _FAINTEST * longest)
        return np.column_stack([vectors, np.full(size, is_off_centre * longest / sqrt(size))])

    def _without_singletons(self, values: Floats, mode: int) -> Any:
        """Without entries that are alone in their fibre, if those are most: they add nothing."""
        if len(values) * self.shape[mode] > prod(self.shape):
            return self.adjoint(values)
        fibres = np.zeros(len(values), np.uint64)
        for other in set(range(len(self.shape))) - {mode}:  # an overflow only keeps more entries
            fibres = fibres * np.uint64(self.shape[other])
            fibres += self.pattern.indices[:, other].astype(np.uint64)
        order, kept = np.argsort(fibres), np.zeros(len(values), bool)
        twins = np.flatnonzero(np.diff(fibres[order]) == 0)
        kept[order[twins]] = kept[order[twins + 1]] = True
        return SparseTensor(self.pattern.indices[kept], values[kept], self.shape)

    def best_block(self, point: LowRank, block: int) -> Floats:
        """Damped least squares for each row of a mode's matrix, on the entries of its slice."""
        old = point.blocks[block]
        if block == point.layout.order:
            return old - self._core_step(point)
        normal, data = point.normal_matrices(self._mask, block), point.gradient(self._data, block)
        error = max(self._mean_square - np.vdot(old, 2 * data - times_normal(old, normal)), 0)
        if self.alpha:
            normal = normal + self.alpha * point.metric(block)
        if self.alpha and self.anchor:
            data = data + self.alpha * point.gradient(self.centre(point), block)
        return best_rows(normal, data, old, error / len(self.targets))

    def _core_step(self, point: LowRank) -> Floats:
        """By conjugate gradients. Orthonormal factors make the system nearly the identity."""
        last, core = point.layout.order, point.blocks[-1]

        def hessian_times(flat: Floats) -> Floats:
            measured = self.measure(point.with_block(last, flat.reshape(core.shape)))
            weighted = self.adjoint(self.weights * measured)
            return point.gradient(weighted, last).ravel() + self.alpha * flat

        gradient = self.partial(point, self.adjoint(self.slopes(self.measure(point))), last)
        system = LinearOperator((core.size, core.size), hessian_times, dtype=np.float64)
        step, _ = cg(system, gradient.ravel(), rtol=_CORE_TOLERANCE, maxiter=_CORE_STEPS)
        return np.asarray(step).reshape(core.shape)
