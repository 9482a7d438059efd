"""The CP decomposition by alternating least squares."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import mul

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats, TensorLike, source_of
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import Alternation, alternate
from invariantc.solvers.fixed_point import squarem
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import only_observed, outer_residual
from invariantc.solvers.outer_products import Components, unit_columns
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
        self,
        mode: int,
        normal: Floats,
        products: Floats,
        old: Floats,
        variance: float | Floats = 0.0,
    ) -> Floats:
        """As :func:`best_rows`. No column is lost by one step that has no use for it."""
        if mode not in self.nonnegative:
            return best_rows(normal, products, old, variance)
        new = best_rows(normal, products, old, variance, nonnegative=True)
        if (is_live := new.any(axis=-2, keepdims=True)).all():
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
    grams: dict[int, Floats] = {}
    for mode in (k for k in range(len(factors)) if k not in fixed):
        if normal_matrices:
            normal = normal_matrices(mode, factors)
        else:
            grams.pop(mode, None)
            grams |= {k: f.mT @ f for k, f in enumerate(factors) if k != mode and k not in grams}
            normal = reduce(mul, grams.values())
        products = tensor.apply(mode, factors)
        factors[mode] = last = update(mode, normal, products, factors[mode])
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
        self.implicit = ImplicitTensor.of(tensor, context, title=title).stackable()
        self._tensor, self._context, self._constraint = tensor, context, constraint
        self._energy, self._outside = context.energy(tensor) + outside, outside
        self._observed, self._modes = observed, modes or ModeConstraints()
        self._normal = None if observed is None else NormalMatrices(observed, context)
        self._count = tensor.size if observed is None else context.energy(observed)
        self._has_residual = observed is not None or not source_of(tensor).is_sparse
        self.floor = SUM_ROUNDING ** (1 + self._has_residual) * self._energy

    def descend(self, start: Sequence[Floats], max_iter: int, tol: float) -> Alternation:
        """Accelerated sweeps from ``start``. The weights are spread over the columns."""
        loss = weakest = np.zeros(())

        def step(factors: list[Floats]) -> tuple[list[Floats], float]:
            nonlocal loss, weakest
            loss, weakest = self.swept(factors, loss)
            return factors, float(loss)

        return alternate(step, start, max_iter, tol, self.floor, "if slow", lambda: float(weakest))

    def swept(self, factors: list[Floats], before: Floats) -> tuple[Floats, Floats]:
        """Replace the factors of a fit, or of a stack of fits, that had the loss ``before``.

        Gives the new loss, and what all components would explain if they were like the weakest.
        """
        variance = np.minimum(before, self._energy) / self._count if self._normal else 0.0
        update = partial(self._modes.update, variance=variance)
        if self._constraint:
            update = partial(_projected, self._constraint)
        last, normal, products = sweep(
            self.implicit, factors, update, self._modes.fixed, self._normal
        )
        diagonal = normal.diagonal(0, -2, -1)
        if self._normal:
            energies = np.vecdot((last * diagonal).mT, last.mT)
        else:
            energies = np.vecdot(last.mT, last.mT) * diagonal
        gains = np.vecdot(2 * products - times_normal(last, normal), last).sum(axis=-1)
        loss = np.asarray(self._energy - gains)
        is_rounding = loss < CANCELLED_LOSS * np.maximum(self._energy, energies.sum(axis=-1))
        if is_rounding.any():
            for fit in map(tuple, np.argwhere(is_rounding) if self._has_residual else ()):
                loss[fit] = self._from_residual([factor[fit] for factor in factors])
            loss = np.maximum(loss, 0)
        return loss, energies.shape[-1] * energies.min(axis=-1)

    def _from_residual(self, factors: list[Floats]) -> float:
        residual = outer_residual(self._tensor, factors, self._context)
        residual = only_observed(residual, self._observed, self._context)
        return self._context.energy(residual) + self._outside


def _projected(
    constraint: Constraint, mode: int, normal: Floats, products: Floats, old: Floats
) -> Floats:
    columns = old.copy()
    for one in np.flatnonzero(normal.diagonal() > 0):
        best = columns[:, one] + (products[:, one] - columns @ normal[one]) / normal[one, one]
        columns[:, one] = constraint(mode, best[:, None])[:, 0]
    return columns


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
