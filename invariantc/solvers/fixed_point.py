"""Iterating a step on unit columns until they stand still, plainly or with extrapolation."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from invariantc.arrays import STEP_ROUNDING, Floats
from invariantc.solvers.outer_products import Components, farthest, unit_columns

Step = Callable[[Sequence[Floats]], Components]


def iterate(step: Step, start: Sequence[Floats], max_iter: int, tol: float) -> Components:
    """Repeat the step until no column moves by ``tol``."""
    factors = start
    for iteration in range(1, max_iter + 1):  # noqa: B007
        found = step(factors)
        if converged := max(map(farthest, found.factors, factors)) < tol:
            break
        factors = found.factors
    return replace(found, iterations=iteration, converged=converged)


def squarem(step: Step, start: Sequence[Floats], max_iter: int, tol: float) -> Components:
    """The same for a step that never lowers the energy, by SQUAREM (Varadhan and Roland, 2008).

    Two steps give a parabola, along which it extrapolates. That is kept unless the energy falls.
    """
    factors, count = start, 0
    while True:
        first = step(factors)
        second = step(first.factors)
        count += 2
        early = [b - a for a, b in zip(factors, first.factors)]
        late = [c - b for b, c in zip(first.factors, second.factors)]
        converged = max(map(np.linalg.norm, late)) < tol
        if converged or count >= max_iter:
            return replace(second, converged=bool(converged), iterations=count)
        bends = [b - a for a, b in zip(early, late)]
        if bend := np.linalg.norm(np.vstack(bends)):
            reach = np.linalg.norm(np.vstack(early)) / bend
            ahead = (f + 2 * reach * e + reach**2 * b for f, e, b in zip(factors, early, bends))
            leap = step(list(map(unit_columns, ahead, factors)))
            count += 1
            if leap.energy >= second.energy * (1 - STEP_ROUNDING):
                second = leap
        factors = second.factors
