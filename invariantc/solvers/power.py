"""Tensor power iteration, with deflation, on a tensor that need never be formed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.solvers.implicit import ImplicitTensor, column_products, unit_columns
from invariantc.solvers.slicing import Constraint, random_slicing_starts, unconstrained

_TRIAL_STEPS = 12
_TRIAL_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Components:
    """Weights, a matrix of unit columns for each mode, and how the search ended."""

    weights: Floats
    factors: list[Floats]
    iterations: int
    converged: bool


def power_iteration(
    tensor: ImplicitTensor,
    start: Sequence[Floats],
    constraint: Constraint = unconstrained,
    max_iter: int = 500,
    tol: float = 1e-8,
) -> Components:
    """Take each column, on its own, to a best rank-one fit. Stop when none moves by ``tol``.

    The weights are the tensor's values on the columns. Only a symmetric tensor's can be negative.
    """
    if tensor.symmetric:
        return _ascend(tensor, start[0], constraint, max_iter, tol)
    factors = list(start)
    for iteration in range(1, max_iter + 1):  # noqa: B007
        change = 0.0
        for mode, old in enumerate(factors):
            pulled = tensor.apply(mode, factors)
            factors[mode] = unit_columns(constraint(mode, pulled), old)
            change = max(change, _farthest(factors[mode], old))
        if change < tol:
            break
    return Components(column_products(pulled, factors[-1]), factors, iteration, change < tol)


def _farthest(new: Floats, old: Floats) -> float:
    return float(np.linalg.norm(new - old, axis=0).max())


def _ascend(
    tensor: ImplicitTensor, columns: Floats, constraint: Constraint, max_iter: int, tol: float
) -> Components:
    """With one vector in all modes a step can overshoot. Each time it does, it is shortened."""
    pulled = tensor.apply(0, [columns] * tensor.order)
    values = column_products(pulled, columns)
    shifts, last_step = np.zeros_like(values), np.zeros_like(columns)
    for iteration in range(1, max_iter + 1):  # noqa: B007
        signs = np.where(values < 0, -1, 1)
        proposal = unit_columns(constraint(0, signs * pulled + shifts * columns), columns)
        if converged := _farthest(proposal, columns) < tol:
            break
        its_pull = tensor.apply(0, [proposal] * tensor.order)
        its_values, step = column_products(its_pull, proposal), proposal - columns
        sizes = np.linalg.norm(pulled, axis=0)
        falls = np.abs(its_values) < np.abs(values) - STEP_ROUNDING * sizes
        returns = column_products(step + 0.8 * last_step, last_step) < 0
        shifts = np.where(falls | returns, np.maximum(1.5 * shifts, sizes / 4), shifts)
        columns, pulled = np.where(falls, columns, proposal), np.where(falls, pulled, its_pull)
        values, last_step = np.where(falls, values, its_values), np.where(falls, 0, step)
    return Components(values, [columns] * tensor.order, iteration, converged)


def away_from(found: Sequence[Floats], mode: int, columns: Floats) -> Floats:
    """The part of the columns that is orthogonal to the orthonormal ones found in their mode."""
    basis = found[mode]
    rest = columns - basis @ (basis.T @ columns)
    # What is left of a column that lay in the basis is rounding, which points anywhere.
    rest *= column_products(rest, rest) > STEP_ROUNDING**2 * column_products(columns, columns)
    return rest - basis @ (basis.T @ rest)


def deflation(
    tensor: ImplicitTensor,
    rank: int,
    random: np.random.Generator,
    n_starts: int = 8,
    guesses: Sequence[Floats] | None = None,
    constraint: Constraint | None = None,
    max_iter: int = 500,
    tol: float = 1e-8,
) -> Components:
    """Find components one after another, each from the best of several starts.

    Parameters
    ----------
    n_starts
        The number of random slices tried for each component.
    guesses
        More starts, as a matrix for each mode.
    constraint
        By default each component is orthogonal to the earlier ones in every mode. With a
        constraint of the caller's, the earlier ones are subtracted from the tensor instead.

    Examples
    --------
    >>> weights = np.array([[1.0], [-3.0], [2.0]])
    >>> diagonal = ImplicitTensor.from_symmetric(lambda u: weights * u**3, size=3, order=4)
    >>> deflation(diagonal, 3, np.random.default_rng(0)).weights.round(6)
    array([-3.,  2.,  1.])
    """
    weights, found = np.empty(0), [np.empty((size, 0)) for size in tensor.shape]
    iterations, converged = 0, True
    for _ in range(rank):
        rest = tensor if constraint is None else tensor.less(weights, found)
        allowed = constraint or partial(away_from, found)
        starts = random_slicing_starts(rest, n_starts, random, allowed)
        for mode, guess in enumerate(guesses or ()):
            spare = starts[mode][:, :1]
            starts[mode] = np.hstack([starts[mode], unit_columns(allowed(mode, guess), spare)])
        trials = power_iteration(rest, starts, allowed, _TRIAL_STEPS, _TRIAL_TOLERANCE)
        best = [factor[:, [np.abs(trials.weights).argmax()]] for factor in trials.factors]
        one = power_iteration(rest, best, allowed, max_iter, tol)
        weights = np.append(weights, one.weights)
        found = [np.hstack(pair) for pair in zip(found, one.factors)]
        iterations, converged = max(iterations, one.iterations), converged and one.converged
    return Components(weights, found, iterations, converged)


def nearest_orthonormal(matrix: Floats) -> Floats:
    """The polar factor of a matrix."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    result: Floats = left @ right
    return result


def orthogonal_iteration(
    tensor: ImplicitTensor, start: Sequence[Floats], max_iter: int = 500, tol: float = 1e-8
) -> Components:
    """Power iteration on all columns at once, kept orthonormal, towards the least squared error.

    Deflation hands the error of each component on to the later ones. This spreads it evenly.
    """
    factors, shift = list(start), 0.0
    pulled = tensor.apply(0, factors)
    weights, last_step = column_products(pulled, factors[0]), np.zeros_like(pulled)

    def pulled_towards(columns: Floats) -> Floats:
        # The least of shifts holds in place the columns on which the tensor does not pull at all.
        shifts = shift * weights**2 + STEP_ROUNDING * (weights @ weights)
        return nearest_orthonormal(pulled * weights + columns * shifts)

    for iteration in range(1, max_iter + 1):  # noqa: B007
        sizes = np.abs(weights) / (np.abs(weights).max() or 1)
        if tensor.symmetric:
            proposal = pulled_towards(factors[0])
            step = proposal - factors[0]
            change = _farthest(proposal * sizes, factors[0] * sizes)
            its_pull = tensor.apply(0, [proposal] * tensor.order)
            its_weights = column_products(its_pull, proposal)
            falls = its_weights @ its_weights < (1 - STEP_ROUNDING) * (weights @ weights)
            if falls or np.vdot(step + 0.8 * last_step, last_step) < 0:
                shift = max(1.5 * shift, 0.25)
            if not falls:
                factors, pulled = [proposal] * tensor.order, its_pull
                weights, last_step = its_weights, step
        else:
            change = 0.0
            for mode, old in enumerate(factors):
                pulled = tensor.apply(mode, factors)
                factors[mode] = pulled_towards(old)
                weights = column_products(pulled, factors[mode])
                change = max(change, _farthest(factors[mode] * sizes, old * sizes))
        if change < tol:
            break
    return Components(weights, factors, iteration, change < tol)
