"""The CP decomposition by alternating least squares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from invariantc.arrays import FIT_ROUNDING, SUM_ROUNDING, Floats, TensorLike, energy_of
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import Alternation, alternate
from invariantc.solvers.fixed_point import squarem
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import multiplied, outer_residual, residual_of
from invariantc.solvers.outer_products import Components, unit_columns
from invariantc.solvers.slicing import Constraint
from invariantc.solvers.spectral import compress, with_spare

_CANCELLED_LOSS = 1e-8  # of the energy; below it a loss from inner products is mostly rounding
_SCREENING_SWEEPS = 60  # for each start: with momentum, enough to tell a swamp from a descent
_SCREENING_FALL = 1e-4  # of the loss in a sweep, below which a start is ranked as it stands

Update = Callable[[int, Floats, Floats, Floats], Floats]
"""Takes a mode, its MTTKRP, the other modes' Hadamard product of Grams, and its old columns."""


def least_squares_columns(products: Floats, grams: Floats, old: Floats) -> Floats:
    """Solve ``columns @ grams = products``. What that leaves open stays as it was in ``old``."""
    lengths = np.sqrt(grams.diagonal())
    lengths = np.where(lengths > 0, lengths, 1)
    damped = grams / np.outer(lengths, lengths) + FIT_ROUNDING * np.eye(len(lengths))
    step: Floats = ((products - old @ grams) / lengths) @ np.linalg.inv(damped) / lengths
    return old + step


def _update(
    constraint: Constraint | None, mode: int, products: Floats, grams: Floats, old: Floats
) -> Floats:
    """Least squares; under a constraint, one column at a time, as in hierarchical ALS."""
    if not constraint:
        return least_squares_columns(products, grams, old)
    columns = old.copy()
    for one in np.flatnonzero(grams.diagonal() > 0):
        best = columns[:, one] + (products[:, one] - columns @ grams[one]) / grams[one, one]
        columns[:, one] = constraint(mode, best[:, None])[:, 0]
    return columns


def _sweep(tensor: ImplicitTensor, factors: list[Floats], update: Update) -> tuple[Floats, Floats]:
    """Replace each factor in turn. Gives the last MTTKRP, and the components' inner products."""
    grams = [factor.T @ factor for factor in factors]
    for mode, old in enumerate(factors):
        others = np.prod(grams[:mode] + grams[mode + 1 :], axis=0)
        factors[mode] = update(mode, products := tensor.apply(mode, factors), others, old)
        grams[mode] = factors[mode].T @ factors[mode]
    return products, others * grams[-1]


class LeastSquares:
    """The squared error of a sum of outer products as a fit to one tensor, and its descent.

    ``outside`` is added to the error: it is what a compressed tensor has lost of the original.
    """

    def __init__(
        self,
        tensor: TensorLike,
        context: Context,
        title: str = "ALS sweep",
        outside: float = 0.0,
        constraint: Constraint | None = None,
    ) -> None:
        self.implicit = ImplicitTensor.of(tensor, context, title=title)
        self._tensor, self._context, self._update = tensor, context, partial(_update, constraint)
        self._energy, self._outside = context.energy(tensor) + outside, outside
        self._weakest = 0.0

    def descend(self, start: Sequence[Floats], max_iter: int, tol: float) -> Alternation:
        """Accelerated sweeps from ``start``. The weights are spread over the columns."""
        floor = SUM_ROUNDING**2 * self._energy
        return alternate(self._sweep, start, max_iter, tol, floor, True, lambda: self._weakest)

    def _sweep(self, factors: list[Floats]) -> tuple[list[Floats], float]:
        products, inner_products = _sweep(self.implicit, factors, self._update)
        self._weakest = len(inner_products) * float(inner_products.diagonal().min())
        explained = 2 * float(np.vdot(products, factors[-1]))
        loss = self._energy - explained + float(inner_products.sum())
        if loss < _CANCELLED_LOSS * max(self._energy, inner_products.trace()):
            residual = outer_residual(self._tensor, factors, self._context)
            loss = self._context.energy(residual) + self._outside
        return factors, loss


def refined_components(
    tensor: ImplicitTensor, start: Sequence[Floats], max_iter: int, tol: float
) -> Components:
    """By accelerated ALS on unit columns, until none moves by ``tol``.

    No loss is computed, so unlike :class:`LeastSquares` it can reach full precision without ever
    reading a residual.
    """
    weights = np.zeros(0)

    def update(_: int, products: Floats, grams: Floats, old: Floats) -> Floats:
        nonlocal weights
        # Of least norm: components that coincide then share a weight, and do not cancel.
        columns = np.asarray(np.linalg.lstsq(grams, products.T)[0].T, float)
        weights = np.linalg.norm(columns, axis=0)
        return unit_columns(columns, old)

    def step(given: Sequence[Floats]) -> Components:
        _sweep(tensor, factors := list(given), update)
        return Components(weights, factors)

    return squarem(step, start, max_iter, tol)


def _pencil_start(
    core: Floats,
    rank: int,
    implicit: ImplicitTensor,
    context: Context,
) -> list[Floats] | None:
    """From the eigenvectors of one random slice over another, which is exact without noise."""
    *others, first, second = sorted(range(core.ndim), key=core.shape.__getitem__)
    if not others or core.shape[first] < rank:
        return None
    leading = core[(slice(rank),) * core.ndim]
    slices = []
    for _ in range(2):
        slicers = {
            mode: context.random.standard_normal((leading.shape[mode], 1)) for mode in others
        }
        matrix = multiplied(leading, slicers, context, "random slice").reshape(rank, rank)
        slices.append(matrix if first < second else matrix.T)
    values, vectors = np.linalg.eig(slices[0] @ np.linalg.pinv(slices[1]))
    rows = np.where(values.imag < 0, vectors.imag, vectors.real)
    columns = (np.linalg.pinv(rows) @ slices[1]).T
    # The dual vectors of those two modes pick out one component each, and so give the others.
    duals = [context.random.standard_normal((size, rank)) for size in core.shape]
    found = {}
    for mode, own in (first, rows), (second, columns):
        embedding = np.eye(core.shape[mode], rank)
        found[mode], duals[mode] = embedding @ own, embedding @ np.linalg.pinv(unit_columns(own)).T
    found |= {mode: implicit.apply(mode, duals) for mode in others}
    return [unit_columns(found[mode], duals[mode]) for mode in range(core.ndim)]


def components_of(found: Alternation) -> Components:
    """Weights and unit columns."""
    return replace(
        Components.of(found.blocks), iterations=found.iterations, converged=found.converged
    )


@dataclass(frozen=True)
class ALSOptions:
    """How hard to look: the starts to try, and when to stop.

    ``exact`` is the relative error that the rounding of the data explains.
    """

    n_init: int = 4
    max_iter: int = 2000
    tol: float = 1e-6
    exact: float = FIT_ROUNDING


class CompressedALS:
    """CP fits of one tensor, up to some rank. Nearly all their sweeps are on a small core."""

    def __init__(
        self,
        tensor: TensorLike,
        most: int,
        context: Context,
        options: ALSOptions,
        delete_diagonal: bool = False,
    ) -> None:
        sizes = [with_spare(most, size) for size in tensor.shape]
        self._small = compress(tensor, sizes, context, delete_diagonal, options.exact)
        self.core, energy = self._small.core, context.energy(tensor)
        outside = energy - energy_of(self.core)
        if outside < _CANCELLED_LOSS * energy:
            bases = [basis for basis in self._small.bases if basis is not None]
            outside = context.energy(
                residual_of(tensor, self.core, bases, context, "expand the core")
            )
        self._on_core = LeastSquares(self.core, context, "ALS sweep on the core", outside)
        self._whole = LeastSquares(tensor, context)
        self._context, self._options, self._outside = context, options, outside
        self._exact = options.exact**2 * energy

    def is_exact(self, found: Alternation) -> bool:
        """Whether rounding explains the error."""
        return found.loss <= self._exact

    def on_core(self, rank: int, most: int | None = None) -> Alternation:
        """The most promising of several starts, followed on the core for at ``most`` sweeps."""
        options, core = self._options, self.core
        trials = []
        for number in range(options.n_init if core.ndim > 2 else 1):
            start = [
                unit_columns(self._context.random.standard_normal((size, rank)))
                for size in core.shape
            ]
            if number == (core.ndim > 2 and options.n_init > 1):
                for factor in start:
                    factor[:, : len(factor)] = np.eye(len(factor))[:, :rank]
            elif number % 2 == 0:
                implicit = self._on_core.implicit
                start = _pencil_start(core, rank, implicit, self._context) or start
            sweeps = min(_SCREENING_SWEEPS, options.max_iter)
            trials.append(self._on_core.descend(start, sweeps, max(_SCREENING_FALL, options.tol)))
            if self.is_exact(trials[-1]):
                return replace(trials[-1], converged=True)
        return self.continued(min(trials, key=lambda trial: trial.loss), most)

    def continued(self, found: Alternation, most: int | None = None) -> Alternation:
        """A fit of the core after more sweeps there."""
        return self._on_core.descend(
            found.blocks, most or self._options.max_iter, self._options.tol
        )

    def finished(self, found: Alternation) -> Alternation:
        """A fit of the core, carried over to the whole tensor and refined there."""
        options, blocks = self._options, self._small.expanded(found.blocks)
        if self._outside <= self._exact:
            return replace(found, blocks=blocks)
        # What did not settle in all those cheap sweeps will not in as many costly ones.
        sweeps = options.max_iter if found.converged else min(_SCREENING_SWEEPS, options.max_iter)
        last = self._whole.descend(blocks, sweeps, options.tol)
        return replace(last, iterations=max(found.iterations, last.iterations))

    def refined(self, start: Sequence[Floats]) -> Alternation:
        """The fit that a start in the whole tensor leads to."""
        return self._whole.descend(start, self._options.max_iter, self._options.tol)

    def fit(self, rank: int) -> Alternation:
        """The best fit found, with fewer than ``rank`` components if those fit exactly."""
        on_core, least = self.on_core, max(self.core.shape)
        if least < rank and self._outside <= self._exact and self.is_exact(found := on_core(least)):
            return self.finished(found)
        found = on_core(rank)
        while (
            rank > least + 1 and self.is_exact(found) and self.is_exact(less := on_core(rank - 1))
        ):
            found, rank = less, rank - 1
        return self.finished(found)
