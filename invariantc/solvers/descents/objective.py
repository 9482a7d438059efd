"""The loss of a tensor that is seen through linear measurements: what the descents minimise."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod
from typing import Any, Generic, TypeVar

import numpy as np

from invariantc.arrays import Floats
from invariantc.runtime.context import Context
from invariantc.solvers.descents.families import Family
from invariantc.solvers.descents.hessian import Hessian
from invariantc.solvers.descents.low_rank import LowRank

Point = TypeVar("Point", LowRank, Floats)


def formed(point: LowRank | Floats) -> Floats:
    """As a dense tensor."""
    return point.form() if isinstance(point, LowRank) else point


@dataclass(frozen=True)
class Iterate(Generic[Point]):
    """A tensor, its predictor of every target, and its loss without and with the penalty."""

    point: Point
    predictor: Floats
    intercept: float | Floats
    misfit: float
    loss: float


@dataclass(frozen=True)
class Descent(Generic[Point]):
    """A solver's last iterate, the iterations that it did, and whether it converged."""

    last: Iterate[Point]
    iterations: int
    converged: bool


@dataclass(frozen=True, kw_only=True)
class Objective(ABC):
    """Half the mean deviance of the targets, plus ``alpha / 2 * ‖T − anchor‖²``.

    A subclass says how a tensor is measured: it gives the linear map and its adjoint. The
    intercept is always the best one for the tensor, so solvers need not know of it.

    Attributes
    ----------
    shape
        That of the unknown tensor.
    targets
        The observed value of each measurement, or a row of several responses.
    weights
        They add up to 1. A target that is held out has weight zero, and is still predicted.
    family
        The distribution of a target given its measurement.
    context
        It compiles and lists the contractions.
    floor
        The loss that the rounding of the data explains.
    has_intercept
        Whether one free number is added to all measurements of a response.
    alpha, anchor
        The weight of the penalty, and the number towards which the ridge shrinks every entry.
    """

    shape: tuple[int, ...]
    targets: Floats
    weights: Floats
    family: Family
    context: Context
    floor: float
    has_intercept: bool = False
    alpha: float = 0.0
    anchor: float = 0.0

    @abstractmethod
    def measure(self, point: LowRank) -> Floats:
        """The measurements of a tensor of low rank."""

    @abstractmethod
    def measure_dense(self, tensor: Floats) -> Floats:
        """The measurements of any tensor."""

    @abstractmethod
    def adjoint(self, values: Floats) -> Any:
        """The dense or sparse sum of the measuring tensors, each times its value."""

    @abstractmethod
    def best_block(self, point: LowRank, block: int) -> Floats:
        """The update of one block of a normalised point that lowers the loss, given the others."""

    @abstractmethod
    def directions(self, slopes: Floats, mode: int, count: int) -> Floats:
        """At least ``count`` leading singular vectors of the gradient, each times its value."""

    @abstractmethod
    def typical_curvature(self) -> float:
        """The misfit's second derivative along a typical unit step: the scale of ``alpha``."""

    def misfit(self, predictor: Floats) -> float:
        """Half the mean deviance, summed over the responses."""
        return float(np.sum(self.weights @ self.family.losses(self.targets, predictor)))

    def assess(self, point: Point, measured: Floats, penalty: float) -> Iterate[Point]:
        """The iterate whose measurements and penalty these are."""
        intercept: float | Floats = 0.0
        if self.has_intercept:
            best = self.family.intercept if measured.ndim == 1 else self.family.intercepts
            intercept = best(self.targets, measured, self.weights)
            measured = measured + intercept
        misfit = self.misfit(measured)
        return Iterate(point, measured, intercept, misfit, misfit + penalty)

    def at(self, point: LowRank) -> Iterate[LowRank]:
        """The loss of a tensor of low rank."""
        distance = point.inner(point) if self.alpha else 0.0
        if self.alpha and self.anchor:
            distance += self.anchor**2 * prod(self.shape) - 2 * point.inner(self.centre(point))
        return self.assess(point, self.measure(point), self.alpha * max(distance, 0) / 2)

    def at_constant(self, value: float = 0.0) -> Iterate[Floats]:
        """The loss when all measurements are the same."""
        return self.assess(np.array(value), np.full(self.targets.shape, value), 0.0)

    def centre(self, like: LowRank) -> LowRank:
        """The anchor as a tensor."""
        return like.constant(self.anchor, self.shape, self.context)

    def slopes(self, predictor: Floats) -> Floats:
        """The derivative of the misfit by each measurement."""
        return (self.weights * (self.family.mean(predictor) - self.targets).T).T

    def curvatures(self, predictor: Floats) -> Floats:
        """The second derivative of the misfit by each measurement."""
        return (self.weights * self.family.curvature(predictor).T).T

    def bend(self, predictor: Floats, change: Floats) -> float:
        """The second derivative of the misfit along a change of the measurements."""
        hessian = Hessian(self.curvatures(predictor), self.family.shares(predictor), False)
        return float(np.vdot(hessian.curvatures, hessian.contrasts(change) ** 2))

    def dense_adjoint(self, values: Floats) -> Floats:
        """:meth:`adjoint` as an array."""
        tensor = self.adjoint(values)
        return tensor if isinstance(tensor, np.ndarray) else np.asarray(tensor.form())

    def partial(self, point: LowRank, gradient: Any, block: int) -> Floats:
        """The derivative of the loss by a block, from the gradient of the misfit by the tensor."""
        partial = point.gradient(gradient, block)
        if self.alpha:
            partial = partial + self.alpha * point.gradient(point, block)
        if self.alpha and self.anchor:
            partial = partial - self.alpha * point.gradient(self.centre(point), block)
        return partial

    def partials(self, at: Iterate[LowRank]) -> list[Floats]:
        """The derivative of the loss by each block."""
        gradient = self.adjoint(self.slopes(at.predictor))
        return [self.partial(at.point, gradient, block) for block in range(len(at.point.blocks))]
