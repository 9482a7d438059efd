"""Tensor power iteration, with deflation, on a tensor that need never be formed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.solvers.fixed_point import Step, iterate, squarem
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import Components, column_products, farthest, unit_columns
from invariantc.solvers.slicing import Constraint, random_slicing_starts, unconstrained

_SCREENING_STEPS = 12  # the step converges quadratically near a component, so these rank the starts
_SCREENING_TOLERANCE = 1e-3  # a column's weight then has six digits, enough to rank it
_FIRST_SHIFT = 0.25  # of the gradient's length: enough to damp a swing, at little cost in rate
_LARGEST_SHIFT = 1e4  # a step that is shortened this much and still falls is at a maximum
_STALLED = 1e-4  # of the best value; a start that gains less in a step will not overtake it
_DAMPED_SHARE = 0.25  # of a symmetric exploration: the last steps, in which columns settle
_PLAIN_SHARE = 0.1  # of an overrelaxed one, whose columns settle at once


def power_step(
    tensor: ImplicitTensor, start: Sequence[Floats], constraint: Constraint = unconstrained
) -> Components:
    """One sweep of the higher-order power method. Without symmetry the modes take turns."""
    factors = list(start)
    for mode in range(1 if tensor.symmetric else tensor.order):
        gradient = tensor.apply(mode, factors)
        factors[mode] = unit_columns(constraint(mode, gradient), factors[mode])
    weights = column_products(gradient, factors[mode])
    return Components(weights, factors[:1] * tensor.order if tensor.symmetric else factors)


def _shifted_step(tensor: ImplicitTensor, signs: Floats | None, constraint: Constraint) -> Step:
    """The shifted symmetric power method of Kolda and Mayo (2011). No step lowers the value.

    With one vector in all modes a plain step can overshoot. So it keeps a part of the old vector,
    which is doubled whenever the value would fall.
    """
    shifts: Any = _FIRST_SHIFT
    last, last_gradient = None, np.zeros(0)

    def step(factors: Sequence[Floats]) -> Components:
        nonlocal shifts, signs, last, last_gradient
        columns = factors[0]
        gradient = last_gradient if columns is last else tensor.apply(0, [columns] * tensor.order)
        values, lengths = column_products(gradient, columns), np.linalg.norm(gradient, axis=0)
        signs = np.where(values < 0, -1.0, 1.0) if signs is None else signs
        while True:
            shifted = signs * gradient + shifts * lengths * columns
            last = unit_columns(constraint(0, shifted), columns)
            last_gradient = tensor.apply(0, [last] * tensor.order)
            new_values = column_products(last_gradient, last)
            falls = signs * (values - new_values) > STEP_ROUNDING * lengths
            if not (falls := falls & (shifts <= _LARGEST_SHIFT)).any():
                return Components(new_values, [last] * tensor.order)
            shifts = np.where(falls, 2 * shifts, shifts)

    return step


def power_iteration(
    tensor: ImplicitTensor,
    start: Sequence[Floats],
    constraint: Constraint = unconstrained,
    max_iter: int = 500,
    tol: float = 1e-8,
    accelerate: bool = False,
    signs: Floats | None = None,
) -> Components:
    """Take each column, on its own, to a best rank-one fit. Stop when none moves by ``tol``.

    The weights are the tensor's values on the columns. Only a symmetric tensor's can be negative:
    they seek these ``signs``, by default those that they start with. ``accelerate`` is for one
    column.
    """
    step: Step = partial(power_step, tensor, constraint=constraint)
    if tensor.symmetric:
        step, start = _shifted_step(tensor, signs, constraint), [start[0]] * tensor.order
    return (squarem if accelerate else iterate)(step, start, max_iter, tol)


def explore(
    tensor: ImplicitTensor,
    start: Sequence[Floats],
    steps: int,
    goal: float = np.inf,
    constraint: Constraint = unconstrained,
    overrelaxation: float = 0.0,
) -> Components:
    """The best fit that any column passes through, stopping early at ``goal``.

    Taking turns, each column climbs to the nearest maximum, or with ``overrelaxation`` goes that
    part further at each step, and so crosses the shallow ones. The symmetric step overshoots by
    itself, so that a column wanders until a spike of either sign catches it. The last steps settle.
    """
    factors = list(start)
    best, previous = Components(np.zeros(1), [f[:, :1] for f in factors]), np.zeros(1)
    for step in range(steps):
        gradient = tensor.apply(0, factors)
        sizes = np.abs(values := column_products(gradient, factors[0]))
        if sizes[top := int(sizes.argmax())] > best.strength:
            best = Components(values, factors, step, False).taken([top])
        if best.strength >= goal or np.abs(sizes - previous).max() <= _STALLED * best.strength:
            break
        previous = sizes
        is_settling = step >= (1 - (_DAMPED_SHARE if tensor.symmetric else _PLAIN_SHARE)) * steps
        if tensor.symmetric and is_settling:
            gradient = gradient + values / 2 * factors[0]
        for mode in range(1 if tensor.symmetric else tensor.order):
            gradient = tensor.apply(mode, factors) if mode else gradient
            old = factors[mode]
            factors[mode] = new = unit_columns(constraint(mode, gradient), old)
            if overrelaxation and step and not (is_settling or tensor.symmetric):
                factors[mode] = unit_columns(new + overrelaxation * (new - old))
        factors = factors[:1] * tensor.order if tensor.symmetric else factors
    return best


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
    found, iterations, converged = Components.empty(tensor.shape), 0, True
    for _ in range(rank):
        rest = tensor if constraint is None else tensor.less(found.weights, found.factors)
        allowed = constraint or partial(away_from, found.factors)
        starts = random_slicing_starts(rest, n_starts, random, allowed)
        for mode, guess in enumerate(guesses or ()):
            spare = starts[mode][:, :1]
            starts[mode] = np.hstack([starts[mode], unit_columns(allowed(mode, guess), spare)])
        trials = power_iteration(rest, starts, allowed, _SCREENING_STEPS, _SCREENING_TOLERANCE)
        best = trials.taken([int(np.abs(trials.weights).argmax())])
        found = found.joined(one := power_iteration(rest, best.factors, allowed, max_iter, tol))
        iterations, converged = max(iterations, one.iterations), converged and one.converged
    return replace(found, iterations=iterations, converged=converged)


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
    gradient = tensor.apply(0, factors)
    weights, last_step = column_products(gradient, factors[0]), np.zeros_like(gradient)

    def polar_update(columns: Floats) -> Floats:
        # The least of shifts holds in place the columns whose gradient is zero.
        shifts = shift * weights**2 + STEP_ROUNDING * (weights @ weights)
        return nearest_orthonormal(gradient * weights + columns * shifts)

    for iteration in range(1, max_iter + 1):  # noqa: B007
        sizes = np.abs(weights) / (np.abs(weights).max() or 1)
        if tensor.symmetric:
            proposal = polar_update(factors[0])
            step = proposal - factors[0]
            change = farthest(proposal * sizes, factors[0] * sizes)
            its_gradient = tensor.apply(0, [proposal] * tensor.order)
            its_weights = column_products(its_gradient, proposal)
            falls = its_weights @ its_weights < (1 - STEP_ROUNDING) * (weights @ weights)
            if falls or np.vdot(step + 0.8 * last_step, last_step) < 0:
                shift = max(1.5 * shift, _FIRST_SHIFT)
            if not falls:
                factors, gradient = [proposal] * tensor.order, its_gradient
                weights, last_step = its_weights, step
        else:
            change = 0.0
            for mode, old in enumerate(factors):
                gradient = tensor.apply(mode, factors)
                factors[mode] = polar_update(old)
                weights = column_products(gradient, factors[mode])
                change = max(change, farthest(factors[mode] * sizes, old * sizes))
        if change < tol:
            break
    return Components(weights, factors, iteration, change < tol)
