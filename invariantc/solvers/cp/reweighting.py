"""Outer products under a loss other than squares, by iteratively reweighted least squares.

At each entry the loss is bounded by a parabola that touches it at the present fit. A sweep of
weighted least squares on those parabolas therefore lowers it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtri, xlogy

from invariantc.arrays import SUM_ROUNDING, Floats, Slices, Source, TensorLike, source_of
from invariantc.runtime.context import Context
from invariantc.solvers.als import ModeConstraints, sweep
from invariantc.solvers.alternating import Alternation, alternate
from invariantc.solvers.cp.restarts import ALSOptions
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import outer_residual
from invariantc.solvers.rows import NormalMatrices

HUBER = 1.345  # deviations, at which Huber's estimate has 95% of the efficiency of least squares
_SAMPLE = 2**16  # entries, whose median is known to half a percent
_SCALE_ROUNDS = 30  # of estimating the scale anew; without noise, each lowers it several times
_SCALE_SETTLED = 0.9  # of the last scale; the fit is not sensitive to less
_ROUND_SWEEPS, _ROUND_FALL = 20, 1e-4  # between those, which need only bring the scale nearer


class Loss(ABC):
    """Of each entry, given its value and its fit."""

    @abstractmethod
    def of(self, values: Floats, fitted: Floats) -> Floats:
        """The loss."""

    @abstractmethod
    def downhill(self, values: Floats, fitted: Floats) -> Floats:
        """Minus its derivative by the fit."""

    @abstractmethod
    def bound(self, values: Floats, fitted: Floats) -> Floats:
        """The second derivative of the parabola."""

    @abstractmethod
    def curvature(self, values: Floats, fitted: Floats) -> Floats:
        """The loss's own second derivative."""


@dataclass(frozen=True)
class Huber(Loss):
    """Half the squared error up to the ``corner``, and linear beyond it."""

    corner: float

    def of(self, values: Floats, fitted: Floats) -> Floats:
        clipped = self.downhill(values, fitted)
        return clipped * (values - fitted - clipped / 2)

    def downhill(self, values: Floats, fitted: Floats) -> Floats:
        return np.clip(values - fitted, -self.corner, self.corner)

    def bound(self, values: Floats, fitted: Floats) -> Floats:
        return self.corner / np.maximum(np.abs(values - fitted), self.corner)

    def curvature(self, values: Floats, fitted: Floats) -> Floats:
        return np.asarray(np.abs(values - fitted) <= self.corner, float)


@dataclass(frozen=True)
class Logistic(Loss):
    """The fit is the log-odds of a 1. The bound is that of Jaakkola and Jordan.

    Each value is moved by the part ``prior`` towards the mean ``rate``. Otherwise a block of zeros
    or of ones would send a component to infinity.
    """

    rate: float
    prior: float

    def _softened(self, values: Floats) -> Floats:
        return values + self.prior * (self.rate - values)

    def of(self, values: Floats, fitted: Floats) -> Floats:
        own = self._softened(values)
        entropy = -xlogy(own, own) - xlogy(1 - own, 1 - own)
        return np.asarray(np.logaddexp(0, fitted) - own * fitted - entropy)

    def downhill(self, values: Floats, fitted: Floats) -> Floats:
        return np.asarray(self._softened(values) - expit(fitted))

    def bound(self, values: Floats, fitted: Floats) -> Floats:
        sizes = np.maximum(np.abs(fitted), SUM_ROUNDING)
        return np.asarray(np.tanh(sizes / 2) / (2 * sizes))

    def curvature(self, values: Floats, fitted: Floats) -> Floats:
        return np.asarray(expit(fitted) * expit(-fitted))


def typical_size(tensor: TensorLike, context: Context) -> float:
    """The deviation of a Gaussian whose median size is that of the entries that are not zero."""
    step = context.map_reduce(lambda _, v: int(np.count_nonzero(v)), tensor, 0) // _SAMPLE + 1
    parts = context.map_reduce(lambda _, v: [np.abs(v[v != 0][::step])], tensor, list[Floats]())
    sizes = np.concatenate([np.zeros(0), *parts])
    return float(np.median(sizes) / ndtri(0.75)) if len(sizes) else 0.0


@dataclass(frozen=True)
class Reweighted:
    """A loss on one tensor, and its descent. A sparse tensor counts at its stored entries alone."""

    loss: Loss
    tensor: TensorLike
    observed: TensorLike | None
    modes: ModeConstraints
    context: Context

    def _mapping(self, factors: Sequence[Floats]) -> Callable[[Callable[..., Floats]], Source]:
        """From a function of the values and the fit to the tensor of its observed results."""
        context, tensor = self.context, source_of(self.tensor)
        others = [source_of(outer_residual(self.tensor, list(factors), context))]
        others += [] if self.observed is None else [source_of(self.observed)]

        def mapped(function: Callable[..., Floats]) -> Source:
            def compute(_: Slices, values: Floats, residual: Floats, *seen: Floats) -> Floats:
                results = function(values, values - residual)
                return results * seen[0] if seen else results

            return context.held(tensor.map_blocks(compute, context.scan_bytes, others))

        return mapped

    def _total(self, tensor: Source) -> float:
        return self.context.map_reduce(lambda _, values: float(values.sum()), tensor, 0.0)

    def _sweep(self, factors: list[Floats]) -> tuple[list[Floats], float]:
        loss, mapped = self.loss, self._mapping(factors)
        targets = mapped(lambda x, fit: loss.bound(x, fit) * fit + loss.downhill(x, fit))
        implicit = ImplicitTensor.of(targets, self.context, title="reweighted ALS sweep")
        normal = NormalMatrices(mapped(loss.bound), self.context)
        sweep(implicit, factors, self.modes.update, self.modes.fixed, normal)
        return factors, self._total(self._mapping(factors)(loss.of))

    def descend(self, start: Sequence[Floats], max_iter: int, tol: float) -> Alternation:
        """Accelerated sweeps from ``start``."""
        floor = SUM_ROUNDING**2 * self.context.energy(self.tensor)
        return alternate(self._sweep, start, max_iter, tol, floor, accelerate=True)

    def working_tensor(self, factors: Sequence[Floats]) -> Source:
        """The fit plus its residuals as least squares would need them to make the same errors."""
        loss, mapped = self.loss, self._mapping(factors)
        count = (
            self.context.energy(self.observed) if self.observed is not None else self.tensor.size
        )
        curvature = self._total(mapped(loss.curvature)) / count or 1.0
        return mapped(lambda values, fit: fit + loss.downhill(values, fit) / curvature)

    def with_scale(
        self, found: Alternation, options: ALSOptions
    ) -> "tuple[Reweighted, Alternation]":
        """Huber's loss with the corner that its own residuals call for, and a fit near its best."""
        problem, last = self, np.inf
        for _ in range(_SCALE_ROUNDS):
            residual = self._mapping(found.blocks)(np.subtract)
            largest = np.prod([np.abs(factor).max(axis=0) for factor in found.blocks], 0).max()
            scale = max(typical_size(residual, self.context), options.exact * float(largest))
            problem = replace(self, loss=Huber(HUBER * scale))
            if scale > _SCALE_SETTLED * last:
                break
            sweeps, last = min(_ROUND_SWEEPS, options.max_iter), scale
            found = problem.descend(found.blocks, sweeps, max(options.tol, _ROUND_FALL))
        return problem, found
