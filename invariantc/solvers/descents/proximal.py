"""Convex penalties on a dense tensor, by accelerated proximal gradient descent."""

from abc import ABC, abstractmethod

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats, energy_of
from invariantc.solvers.descents.descent import with_momentum
from invariantc.solvers.descents.objective import Descent, Iterate, Objective
from invariantc.solvers.multilinear import unfolded

_DOUBLINGS = 60
_RELAXING = 0.95
_PASSES = 20


class Penalty(ABC):
    """A norm."""

    @abstractmethod
    def __call__(self, tensor: Floats) -> float:
        """Its value."""

    @abstractmethod
    def shrunk(self, tensor: Floats, level: float, memory: list[Floats]) -> Floats:
        """The minimiser of ``level`` times the norm plus half the squared distance to ``tensor``.

        ``memory`` starts empty, and lasts from one call of a descent to the next.
        """

    @abstractmethod
    def silencing(self, gradient: Floats) -> float:
        """A multiple of the norm from which zero is the best tensor, given the gradient there."""


class FibreNorms(Penalty):
    """The sum of the lengths of the fibres along some axes. Along none, they are the entries."""

    def __init__(self, axes: tuple[int, ...]) -> None:
        self._axes = axes

    def _lengths(self, tensor: Floats) -> Floats:
        lengths: Floats = np.sqrt(np.square(tensor).sum(axis=self._axes, keepdims=True))
        return lengths

    def __call__(self, tensor: Floats) -> float:
        return float(self._lengths(tensor).sum())

    def shrunk(self, tensor: Floats, level: float, memory: list[Floats]) -> Floats:
        lengths = self._lengths(tensor)
        return tensor * (np.maximum(lengths - level, 0) / np.where(lengths > 0, lengths, 1))

    def silencing(self, gradient: Floats) -> float:
        return float(self._lengths(gradient).max())


def _singular_values(tensor: Floats, mode: int) -> Floats:
    return np.asarray(np.linalg.svd(unfolded(tensor, mode).T, compute_uv=False), float)


def _capped(tensor: Floats, mode: int, level: float) -> Floats:
    """With the singular values of one unfolding lowered to ``level``."""
    left, values, right = np.linalg.svd(unfolded(tensor, mode).T, full_matrices=False)
    matrix: Floats = ((left * np.minimum(values, level)) @ right).T
    return np.moveaxis(matrix.reshape(np.moveaxis(tensor, mode, 0).shape), 0, mode)


class NuclearNorms(Penalty):
    """The sum over modes of the nuclear norm of the unfolding."""

    def __call__(self, tensor: Floats) -> float:
        return sum(float(_singular_values(tensor, mode).sum()) for mode in range(tensor.ndim))

    def shrunk(self, tensor: Floats, level: float, memory: list[Floats]) -> Floats:
        """There is no formula, so each mode in turn takes what it can of what the others leave."""
        memory[:] = memory or [np.zeros_like(tensor)] * tensor.ndim
        rest = tensor - level * sum(memory)
        for mode, share in enumerate(memory):
            offered = rest + level * share
            taken = _capped(offered, mode, level)
            memory[mode], rest = taken / level, offered - taken
        return rest

    def silencing(self, gradient: Floats) -> float:
        tops = [_singular_values(gradient, mode)[0] for mode in range(gradient.ndim)]
        return 1 / sum(1 / float(top) for top in tops) if min(tops) else 0.0


def proximal_descent(
    penalty: Penalty, objective: Objective, start: Floats, most: int, tol: float
) -> Descent[Floats]:
    """Minimise the misfit plus ``objective.alpha``, which is above zero, times the penalty."""
    curvature, alpha = objective.typical_curvature(), objective.alpha
    memory: list[Floats] = []
    lowest = np.inf

    def assessed(tensor: Floats, weight: float) -> Iterate[Floats]:
        cost = weight * penalty(tensor) if weight else 0.0
        return objective.assess(tensor, objective.measure_dense(tensor), cost)

    def sweep(blocks: list[Floats]) -> tuple[list[Floats], Iterate[Floats]]:
        nonlocal curvature, lowest
        origin = assessed(blocks[0], 0)
        gradient = objective.dense_adjoint(objective.slopes(origin.predictor))
        curvature, passes = curvature * _RELAXING, 0
        for _ in range(_DOUBLINGS):
            aim = origin.point - gradient / curvature
            reached = assessed(penalty.shrunk(aim, alpha / curvature, memory), alpha)
            step = reached.point - origin.point
            bound = origin.misfit + np.vdot(gradient, step) + curvature * energy_of(step) / 2
            if reached.misfit > bound + STEP_ROUNDING * origin.misfit + objective.floor:
                curvature *= 2
            elif not memory or reached.loss <= lowest or (passes := passes + 1) > _PASSES:
                break  # or else the shrinking, which improves with each call, may be at fault
        lowest = min(lowest, reached.loss)
        return [reached.point], reached

    lowest = assessed(start, alpha).loss
    return with_momentum(sweep, [start], objective.floor, most, tol)
