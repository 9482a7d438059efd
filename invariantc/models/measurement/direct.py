"""A regression of given rank and penalty on all samples, where it needs no folds to be trusted.

A component that stands far above the noise is no accident of the search. The model is then nearly
linear around the fit, and leverages give each sample's held-out error.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import inf

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.models.measurement.held_out import FOLD_TOLERANCE, Folds, PathOptions
from invariantc.models.measurement.rank_search import CLEAR_GAIN, first_ridge
from invariantc.models.measurement.responses import RegressionObjective
from invariantc.solvers.descents.completion import SPARE_DIRECTIONS
from invariantc.solvers.descents.growth import grown
from invariantc.solvers.descents.low_rank import LowRank, Ranks
from invariantc.solvers.descents.objective import Descent
from invariantc.theory.edge import noise_edge

_DIRECT_LOAD = 0.5  # parameters for each sample; with more, a fit can mistake noise for signal
_ROUGH_FALL = 0.02  # of the misfit in a step, at the strong ridge that only has to find the basin
_SURE_DEVIATIONS = 2  # above the edge of noise, which itself bounds its best component loosely


@dataclass(frozen=True)
class _Linearised:
    """A fit, its leave-one-out misfit, and how far the misfit rises without its weakest part."""

    found: Descent[LowRank]
    error: float
    weakest: float

    @classmethod
    def of(cls, objective: RegressionObjective, found: Descent[LowRank]) -> _Linearised:
        """By a Newton step for each sample. Leverages that ignore the ridge make it cautious."""
        point, predictor = found.last.point, found.last.predictor
        curvatures = (hessian := objective.hessian(predictor)).curvatures
        designs = (objective.design(point, block) for block in range(len(point.blocks)))
        features = hessian.contrasts(np.hstack([each.reshape(len(each), -1) for each in designs]))
        features *= np.sqrt(curvatures)[:, None]
        products = features.T @ features
        scales = products.diagonal() + FIT_ROUNDING * (products.max() or 1)
        products.flat[:: len(products) + 1] += FIT_ROUNDING * scales  # the blocks' gauge is free
        whitened = solve_triangular(cholesky(products), features.T, trans="T")
        leverages = np.vecdot(whitened.T, whitened.T)
        leverages += objective.has_intercept * curvatures / curvatures.sum()
        if leverages.max() >= 1:
            return cls(found, inf, 0.0)
        moves = objective.slopes(predictor) / curvatures * leverages / (1 - leverages)
        return cls(found, objective.misfit(predictor + moves), _weakest_gain(point, products))


def _weakest_gain(point: LowRank, products: Floats) -> float:
    """The least rise of the misfit without a column, if the rest of its matrix is fitted anew.

    ``products`` is the Hessian by all the blocks. A Tucker matrix is first turned to its mode's
    singular vectors.
    """
    gains, start, has_core = [], 0, point.layout.has_core
    for mode, factor in enumerate(point.factors):
        own = slice(start, start := start + factor.size)
        covariance = np.linalg.inv(products[own, own]).reshape(factor.shape * 2)
        turn = np.linalg.eigh(point.metric(mode))[1] if has_core else np.eye(factor.shape[1])
        for direction in turn.T:
            column, its_covariance = factor @ direction, direction @ (covariance @ direction)
            gains.append(column @ np.linalg.solve(its_covariance, column) / 2)
    return float(min(gains))


def direct_fit(
    folds: Folds,
    kind: type[LowRank],
    ranks: Ranks,
    options: PathOptions[LowRank],
    attempts: int,
    stopping: tuple[int, float],
) -> tuple[Descent[LowRank], float] | None:
    """The fit, and the part of the held-out deviance that it leaves; ``None`` if it is in doubt.

    It takes one response of independent samples. While what is left could hide a stronger component
    than the weakest, that one is found anew, up to ``attempts`` times.
    """
    whole, (max_iter, tol) = folds.whole, stopping
    if type(whole) is not RegressionObjective or folds.has_groups or options.alpha is None:
        return None
    count, shape = len(whole.targets), whole.shape
    if (load := (kind.freedom(ranks, shape) + 1) / count) > _DIRECT_LOAD:
        return None
    objective = replace(whole, alpha=options.alpha)
    strong = replace(whole, alpha=max(first_ridge(whole.typical_curvature(), load), options.alpha))

    def fitted(known: LowRank | None) -> _Linearised:
        start = grown(objective if known else strong, kind, known, ranks, SPARE_DIRECTIONS)
        if not known:
            start = options.solver(strong, start, options.iterations, _ROUGH_FALL).last.point
        rough = options.solver(objective, start, options.iterations, max(tol, FOLD_TOLERANCE))
        return _Linearised.of(objective, rough)

    best, lower = fitted(None), kind.feasible([max(rank - 1, 1) for rank in ranks], shape)
    for _ in range(attempts if lower != ranks else 0):
        if best.weakest > best.error:
            break
        known = best.found.last.point.truncated(lower)
        other = fitted(options.solver(objective, known, options.iterations, _ROUGH_FALL).last.point)
        if other.found.last.loss > CLEAR_GAIN * best.found.last.loss:
            break
        best = other

    dispersion = max(best.error, whole.floor if whole.family.is_quadratic else 1 / 2)
    if not best.weakest > dispersion * noise_edge(shape, _SURE_DEVIATIONS) ** 2 / count:
        return None
    found = options.solver(objective, best.found.last.point, max_iter, tol)
    return found, best.error / whole.at_constant().misfit
