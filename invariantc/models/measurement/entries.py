"""The objective of completion: each measurement is one entry."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

from invariantc.arrays import Floats, SparseTensor
from invariantc.graph.dsl import Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.solvers.descents.low_rank import Layout, LowRank
from invariantc.solvers.descents.objective import Objective
from invariantc.solvers.outer_products import column_products
from invariantc.solvers.spectral import ModeSVD

# From this part of all entries, matrix products over whole arrays beat visits to single entries.
_DENSE_FROM = 0.1
_SIGNS_BELOW = 5  # entries in a fibre
_OFF_CENTRE = 3  # standard errors
_START_TOLERANCE = 1e-2
_DAMPING = 1e-10
_BRAKE = 5
_CORE_STEPS = 10
_CORE_TOLERANCE = 0.1


@cache
def _sampled(layout: Layout) -> Expression:
    return contract(Tensor(layout.order, name="W")[layout.entry] * layout.product(), layout.entry)


@cache
def _normal_matrices(layout: Layout, mode: int) -> Expression:
    """For each row of a mode's matrix, the Gram matrix of the features of its slice's entries."""
    mask = Tensor(layout.order, name="W")[layout.entry]
    features = layout.product(mode) * layout.product(mode, letter="s")
    return contract(mask * features, [*layout.legs(mode), layout.legs(mode, "s")[1]])


def dense_positions(pattern: SparseTensor) -> NDArray[np.intp] | None:
    """Where its entries lie in the flattened tensor, if they are enough to work on that."""
    if len(pattern.values) < _DENSE_FROM * prod(pattern.shape):
        return None
    return np.asarray(np.ravel_multi_index(tuple(pattern.indices.T), pattern.shape))


@dataclass(frozen=True, kw_only=True)
class Entries(Objective):
    """``pattern`` has a 1 at the place of each target, and ``positions`` are its dense ones."""

    pattern: SparseTensor
    positions: NDArray[np.intp] | None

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
        sampled = self.run("observed entries", expression, W=self.pattern, **point.operands())
        return np.asarray(sampled.values)

    def measure_dense(self, tensor: Floats) -> Floats:
        if self.positions is None:
            return np.asarray(tensor[tuple(self.pattern.indices.T)])
        return tensor.take(self.positions)

    def adjoint(self, values: Floats) -> Any:
        if self.positions is None:
            return self.pattern.with_values(values)
        tensor = np.zeros(prod(self.shape))
        tensor[self.positions] = values
        return tensor.reshape(self.shape)

    def typical_curvature(self) -> float:
        return 1 / prod(self.shape)

    def directions(self, slopes: Floats, mode: int, count: int) -> Floats:
        """From the U-statistic: the Gram matrix in which no entry meets itself.

        On few entries it is led astray by the largest, so their signs are taken instead. The mean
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
        solver = ModeSVD(self.shape, mode, self.run.context, title, True, _START_TOLERANCE)
        lengths, vectors = solver(self._paired(values, mode), count)
        longest = lengths[0] or 1.0
        vectors = vectors * np.maximum(lengths, _DAMPING * longest)
        return np.column_stack([vectors, np.full(size, is_off_centre * longest / sqrt(size))])

    def _paired(self, values: Floats, mode: int) -> Any:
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
        old = point.blocks[block]
        if block == point.layout.order:
            return old - self._core_step(point)
        title, expression = (
            f"normal matrices of mode {block}",
            _normal_matrices(point.layout, block),
        )
        normal = self.run(title, expression, W=self._mask, **point.operands(block))
        data, fitted = point.pull(self._data, block), (normal * old[:, None, :]).sum(axis=2)
        metric = point.metric(block)
        pulled = data - fitted - self.alpha * old @ metric
        if self.alpha and self.anchor:
            pulled += self.alpha * point.overlap(self.centre(point), block)
        # A needless column would soon gather on a few rows and fit single entries, with wild values
        # between them. So columns move slowly while they explain no more than noise would.
        error = max(self._mean_square - np.vdot(old, 2 * data - fitted), 0)
        lengths = np.maximum(column_products(old, old), np.finfo(float).tiny ** 0.5)
        brake = _BRAKE * error * len(old) / len(self.targets) / lengths
        # What a slice's entries leave open stays as it was.
        typical = np.maximum(normal.mean(axis=0).diagonal(), 0)
        damping = _DAMPING * (typical + _DAMPING * typical.max()) + (not typical.any())
        normal = normal + self.alpha * metric + np.diag(brake + damping)
        return np.asarray(old + np.linalg.solve(normal, pulled[..., None])[..., 0])

    def _core_step(self, point: LowRank) -> Floats:
        """By conjugate gradients. Orthonormal factors make the system nearly the identity."""
        last, core = point.layout.order, point.blocks[-1]

        def image(flat: Floats) -> Floats:
            measured = self.measure(point.with_block(last, flat.reshape(core.shape)))
            return (
                point.pull(self.adjoint(self.weights * measured), last).ravel() + self.alpha * flat
            )

        gradient = self.partial(point, self.adjoint(self.slopes(self.measure(point))), last)
        system = LinearOperator((core.size, core.size), image, dtype=np.float64)
        step, _ = cg(system, gradient.ravel(), rtol=_CORE_TOLERANCE, maxiter=_CORE_STEPS)
        return np.asarray(step).reshape(core.shape)
