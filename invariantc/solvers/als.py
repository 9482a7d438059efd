"""The CP decomposition by alternating least squares."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, TensorLike, source_of
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import Alternation, alternate
from invariantc.solvers.fixed_point import squarem
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import only_observed, outer_residual
from invariantc.solvers.outer_products import Components, column_products, unit_columns
from invariantc.solvers.rows import NormalMatrices, best_rows, times_normal
from invariantc.solvers.slicing import Constraint

CANCELLED_LOSS = 1e-8  # of the energy; below it a loss from inner products is mostly rounding
_DORMANT = 1e-3  # of a column that would vanish; the other modes then keep its direction

Update = Callable[[int, Floats, Floats, Floats], Floats]
"""Takes a mode, its normal matrices, its MTTKRP and its old columns."""


@dataclass(frozen=True)
class ModeConstraints:
    """The modes whose matrices have no negative entry, and those that stay as they start."""

    nonnegative: Collection[int] = ()
    fixed: Collection[int] = ()

    def __bool__(self) -> bool:
        return bool(self.nonnegative or self.fixed)

    def update(
        self, mode: int, normal: Floats, products: Floats, old: Floats, variance: float = 0.0
    ) -> Floats:
        """As :func:`best_rows`. No column is lost by one step that has no use for it."""
        if mode not in self.nonnegative:
            return best_rows(normal, products, old, variance)
        new = best_rows(normal, products, old, variance, nonnegative=True)
        if (is_live := new.any(axis=0)).all():
            return new
        return np.where(is_live, new, _DORMANT * np.abs(old))


def sweep(
    tensor: ImplicitTensor,
    factors: list[Floats],
    update: Update,
    fixed: Collection[int] = (),
    normal_matrices: NormalMatrices | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Replace each factor in turn. Gives the last one, with its normal matrices and its MTTKRP."""
    grams = [] if normal_matrices else [factor.T @ factor for factor in factors]
    for mode in (k for k in range(len(factors)) if k not in fixed):
        if normal_matrices:
            normal = normal_matrices(mode, factors)
        else:
            normal = np.multiply.reduce(grams[:mode] + grams[mode + 1 :])
        products = tensor.apply(mode, factors)
        factors[mode] = last = update(mode, normal, products, factors[mode])
        if grams:
            grams[mode] = last.T @ last
    return last, normal, products


class LeastSquares:
    """The squared error of a sum of outer products as a fit to one tensor, and its descent.

    Parameters
    ----------
    outside
        It is added to the error: what a compressed tensor has lost of the original.
    constraint
        A projection of single columns, which are then updated in turn, as in hierarchical ALS.
    observed
        One at the entries that count, and zero at the others, where the tensor is zero too.
    """

    def __init__(
        self,
        tensor: TensorLike,
        context: Context,
        title: str = "ALS sweep",
        outside: float = 0.0,
        constraint: Constraint | None = None,
        observed: TensorLike | None = None,
        modes: ModeConstraints | None = None,
    ) -> None:
        self.implicit = ImplicitTensor.of(tensor, context, title=title)
        self._tensor, self._context, self._constraint = tensor, context, constraint
        self._energy, self._outside = context.energy(tensor) + outside, outside
        self._observed, self._modes = observed, modes or ModeConstraints()
        self._normal = None if observed is None else NormalMatrices(observed, context)
        self._count = tensor.size if observed is None else context.energy(observed)
        self._has_residual = observed is not None or not source_of(tensor).is_sparse
        self._weakest = self._loss = 0.0

    def descend(self, start: Sequence[Floats], max_iter: int, tol: float) -> Alternation:
        """Accelerated sweeps from ``start``. The weights are spread over the columns."""
        floor, self._loss = SUM_ROUNDING ** (1 + self._has_residual) * self._energy, 0.0
        return alternate(self._sweep, start, max_iter, tol, floor, True, lambda: self._weakest)

    def _update(self, mode: int, normal: Floats, products: Floats, old: Floats) -> Floats:
        if not self._constraint:
            return self._modes.update(mode, normal, products, old, self._loss / self._count)
        columns = old.copy()
        for one in np.flatnonzero(normal.diagonal() > 0):
            best = columns[:, one] + (products[:, one] - columns @ normal[one]) / normal[one, one]
            columns[:, one] = self._constraint(mode, best[:, None])[:, 0]
        return columns

    def _sweep(self, factors: list[Floats]) -> tuple[list[Floats], float]:
        last, normal, products = sweep(
            self.implicit, factors, self._update, self._modes.fixed, self._normal
        )
        energies = column_products(last * normal.diagonal(0, -2, -1), last)
        self._weakest = len(energies) * float(energies.min())
        loss = self._energy - float(np.vdot(2 * products - times_normal(last, normal), last))
        if self._has_residual and loss < CANCELLED_LOSS * max(self._energy, energies.sum()):
            residual = outer_residual(self._tensor, factors, self._context)
            residual = only_observed(residual, self._observed, self._context)
            loss = self._context.energy(residual) + self._outside
        self._loss = min(max(loss, 0.0), self._energy)
        return factors, max(loss, 0.0)


def refined_components(
    tensor: ImplicitTensor, start: Sequence[Floats], max_iter: int, tol: float
) -> Components:
    """By accelerated ALS on unit columns, until none moves by ``tol``.

    No loss is computed, so unlike :class:`LeastSquares` it can reach full precision without ever
    reading a residual.
    """
    weights = np.zeros(0)

    def update(_: int, grams: Floats, products: Floats, old: Floats) -> Floats:
        nonlocal weights
        # Of least norm: components that coincide then share a weight, and do not cancel.
        columns = np.asarray(np.linalg.lstsq(grams, products.T)[0].T, float)
        weights = np.linalg.norm(columns, axis=0)
        return unit_columns(columns, old)

    def step(given: Sequence[Floats]) -> Components:
        sweep(tensor, factors := list(given), update)
        return Components(weights, factors)

    return squarem(step, start, max_iter, tol)


def components_of(found: Alternation) -> Components:
    """Weights and unit columns."""
    return replace(
        Components.of(found.blocks), iterations=found.iterations, converged=found.converged
    )
