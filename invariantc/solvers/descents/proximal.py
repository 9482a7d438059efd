"""Convex penalties on a dense tensor, by accelerated proximal gradient descent."""

from abc import ABC, abstractmethod
from functools import cache
from math import sqrt
from typing import Any

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats, energy_of
from invariantc.graph.dsl import Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.solvers.descents.descent import with_momentum
from invariantc.solvers.descents.low_rank import Layout
from invariantc.solvers.descents.objective import Descent, Iterate, Objective
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.solvers.multilinear import folded, gram, mode_products, unfolded

_MOST_BACKTRACKS = 60  # each doubles the curvature, and 2**60 is beyond float64's 53 bits
_CURVATURE_DECAY = 0.95  # a step, so that steps can grow again; it costs one retry in 14
_MOST_DUAL_PASSES = 20  # of an inexact proximal map in one step; the next step carries them on
_LEAST_GRAM_LEVEL = 1e-4  # of the norm; capping by the Gram matrix errs by 1e-16 over this


class Penalty(ABC):
    """A norm of a dense tensor, with what :func:`proximal_descent` needs of it."""

    @abstractmethod
    def __call__(self, tensor: Floats) -> float:
        """Its value."""

    @abstractmethod
    def prox(self, tensor: Floats, level: float, duals: list[Floats], context: Context) -> Floats:
        """The minimiser of ``level`` times the norm plus half the squared distance to ``tensor``.

        A map that only approximates it keeps its warm start in ``duals``, which begins empty.
        """

    @abstractmethod
    def alpha_max(self, gradient: Floats) -> float:
        """A weight of the norm from which zero is the best tensor, given the gradient there."""


class FibreNorms(Penalty):
    """The group lasso: the sum of the lengths of the fibres along ``axes``, or of the entries."""

    def __init__(self, axes: tuple[int, ...]) -> None:
        self._axes = axes

    def _lengths(self, tensor: Floats) -> Floats:
        lengths: Floats = np.sqrt(np.square(tensor).sum(axis=self._axes, keepdims=True))
        return lengths

    def __call__(self, tensor: Floats) -> float:
        return float(self._lengths(tensor).sum())

    def prox(self, tensor: Floats, level: float, duals: list[Floats], context: Context) -> Floats:
        lengths = self._lengths(tensor)
        return tensor * (np.maximum(lengths - level, 0) / np.where(lengths > 0, lengths, 1))

    def alpha_max(self, gradient: Floats) -> float:
        return float(self._lengths(gradient).max())


def _singular_values(tensor: Floats, mode: int) -> Floats:
    """Not from the Gram matrix, in which the many that are nearly zero lose half their digits."""
    return np.asarray(np.linalg.svd(unfolded(tensor, mode).T, compute_uv=False), float)


def _capped(tensor: Floats, mode: int, level: float, context: Context) -> Floats:
    """With the singular values of one unfolding lowered to ``level``.

    Only those above it matter, so the smaller Gram matrix serves unless the level is very low.
    """
    matrix = unfolded(tensor, mode)
    is_tall = len(matrix) > matrix.shape[1]
    right = matrix.T if is_tall else matrix
    if level > _LEAST_GRAM_LEVEL * sqrt(energy_of(tensor)):
        products = context.run(f"Gram matrix of unfolding {mode}", gram(2, 0), T=right)
        squares, vectors = leading_eigenpairs(products, len(products))
        values = np.sqrt(np.maximum(squares, 0))
        left = (vectors * (level / np.maximum(values, level))) @ vectors.T
    else:
        columns, values, rows = np.linalg.svd(right.T, full_matrices=False)
        left, right = rows.T * np.minimum(values, level), columns.T
    title, product = f"cap the singular values of unfolding {mode}", mode_products(2, (0,), True)
    capped: Floats = context.run(title, product, T=right, U0=left)
    return folded(capped.T if is_tall else capped, mode, tensor.shape)


class NuclearNorms(Penalty):
    """The overlapped nuclear norm: the sum over modes of the nuclear norm of the unfolding."""

    def __call__(self, tensor: Floats) -> float:
        return sum(float(_singular_values(tensor, mode).sum()) for mode in range(tensor.ndim))

    def prox(self, tensor: Floats, level: float, duals: list[Floats], context: Context) -> Floats:
        """It has no closed form. This is one pass of block coordinate ascent on its dual."""
        duals[:] = duals or [np.zeros_like(tensor)] * tensor.ndim
        rest = tensor - level * sum(duals)
        for mode, dual in enumerate(duals):
            released = rest + level * dual
            capped = _capped(released, mode, level, context)
            duals[mode], rest = capped / level, released - capped
        return rest

    def alpha_max(self, gradient: Floats) -> float:
        tops = [_singular_values(gradient, mode)[0] for mode in range(gradient.ndim)]
        return 1 / sum(1 / float(top) for top in tops) if min(tops) else 0.0


@cache
def _difference(order: int) -> Expression:
    entry = Layout(order, False).entry
    return contract(Tensor(order)[entry], entry) - contract(Tensor(order, name="G")[entry], entry)


def _gradient_step(tensor: Floats, gradient: Any, curvature: float, context: Context) -> Floats:
    """A sparse gradient is scattered into the tensor by a program."""
    if isinstance(gradient, np.ndarray):
        return np.asarray(tensor - gradient / curvature)
    title, step = "adjoint, in a gradient step", gradient.holding(gradient.values / curvature)
    return np.asarray(context.run(title, _difference(tensor.ndim), T=tensor, G=step))


def proximal_descent(
    penalty: Penalty, objective: Objective, start: Floats, max_iter: int, tol: float
) -> Descent[Floats]:
    """Accelerated proximal gradient descent on a dense tensor, with backtracking and restarts.

    It minimises the misfit plus ``objective.alpha``, which must be above zero, times the penalty
    in place of the ridge. It stops as :func:`conjugate_descent` does.
    """
    curvature, alpha, context = objective.typical_curvature(), objective.alpha, objective.context
    duals: list[Floats] = []
    lowest: float

    def assessed(tensor: Floats, weight: float) -> Iterate[Floats]:
        cost = weight * penalty(tensor) if weight else 0.0
        return objective.assess(tensor, objective.measure_dense(tensor), cost)

    def sweep(blocks: list[Floats]) -> tuple[list[Floats], Iterate[Floats]]:
        nonlocal curvature, lowest
        origin = assessed(blocks[0], 0)
        gradient = objective.adjoint(slopes := objective.slopes(origin.predictor))
        curvature, passes = curvature * _CURVATURE_DECAY, 0
        for _ in range(_MOST_BACKTRACKS):
            aim = _gradient_step(origin.point, gradient, curvature, context)
            reached = assessed(penalty.prox(aim, alpha / curvature, duals, context), alpha)
            # With an intercept the slopes add up to zero, so its change drops out.
            linear = np.vdot(slopes, reached.predictor - origin.predictor)
            bound = origin.misfit + linear + curvature * energy_of(reached.point - origin.point) / 2
            if reached.misfit > bound + STEP_ROUNDING * origin.misfit + objective.floor:
                curvature *= 2
            elif not duals or reached.loss <= lowest or (passes := passes + 1) > _MOST_DUAL_PASSES:
                break  # or else the proximal map, which improves with each call, may be at fault
        lowest = min(lowest, reached.loss)
        return [reached.point], reached

    lowest = assessed(start, alpha).loss
    return with_momentum(sweep, [start], objective.floor, max_iter, tol)
