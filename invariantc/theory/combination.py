"""The weighted sum of statistics that sees the weakest spike."""

from collections.abc import Sequence
from fractions import Fraction

import sympy

from invariantc.theory.law import at, first_crossing
from invariantc.theory.model import Model, Statistic

_DETECTABLE_SHIFT = 3.6  # standard deviations: 90% power at 1% false alarms


def best_weights(parts: Sequence[Statistic], null: Model, spiked: Model) -> list[Fraction]:
    """Weights that maximise the shift of the mean, in null standard deviations.

    The best weights depend on beta, and are taken at the weakest spike that they detect. The first
    part weighs 1, and a part that the ones before it add up to weighs 0.
    """
    covariance = sympy.Matrix(
        [[null.in_beta(null.covariance(a, b))[0] for a in parts] for b in parts]
    )
    independent = list(covariance.rref()[1])
    inverse = covariance.extract(independent, independent).inv()
    means = [spiked.in_beta(spiked.moment((parts[k], 1))) for k in independent]

    def shifts(beta: float) -> sympy.Matrix:
        return sympy.Matrix([at(mean, beta) - mean[0] for mean in means])

    def excess(beta: float) -> float:
        return float(shifts(beta).dot(inverse * shifts(beta))) - _DETECTABLE_SHIFT**2

    best = inverse * shifts(first_crossing(excess))
    weights = dict(zip(independent, best / best[0]))
    return [Fraction(float(weights.get(k, 0))) for k in range(len(parts))]
