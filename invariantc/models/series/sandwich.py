"""Standard errors for the tensor autoregression, by the sandwich formula.

They allow any covariance within a step, and one that changes over time.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, combinations, pairwise

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.graph.dsl import Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.models.series.autoregression import cross_products, legs, propagated, regressor_gram
from invariantc.runtime.context import Context

_SINGULAR = 1e-10  # an eigenvalue of the scaled curvature: 100 times the damping, FIT_ROUNDING
_SCORES_AT_ONCE = 2**22  # entries; 32 MB repays the solver's call, and bounds the memory


@cache
def _crossed(order: int, first: int, second: int) -> Expression:
    """Products of the derivatives by entry (l, a, b) of one mode and (m, c, d) of another."""
    one, other = f"i{first}", f"i{second}"
    left = Tensor(order + 2, name="Z")[legs(order, "l", "t", **{one: "b", other: "c"})]
    right = Tensor(order + 2, name="W")[legs(order, "m", "t", **{one: "a", other: "d"})]
    return contract(left * right, legs(0, *"labmcd"))


def _curvature(regressors: Sequence[Floats], places: Sequence[slice], context: Context) -> Floats:
    """The Gram matrix of the derivatives of the expected present by all coefficients."""
    order, matrix = len(places), np.zeros((places[-1].stop,) * 2)
    for mode, (own, place) in enumerate(zip(regressors, places)):
        gram = context.evaluate(f"curvature in mode {mode}", regressor_gram(order, mode), Z=own)
        lags, size = gram.shape[:2]
        entries = np.arange(place.start, place.stop).reshape(lags, size, size)
        for row in range(size):  # each row of the matrices is a regression of its own
            matrix[np.ix_(*[entries[:, row].ravel()] * 2)] = gram.reshape(lags * size, -1)
    for first, second in combinations(range(order), 2):
        title, product = f"curvature across modes {first}, {second}", _crossed(order, first, second)
        block = matrix[places[first], places[second]]
        crossed = context.evaluate(title, product, Z=regressors[first], W=regressors[second])
        block[...] = crossed.reshape(block.shape)
        matrix[places[second], places[first]] = block.T
    return matrix


def standard_errors(
    residual: Floats, past: Floats, coefficients: Sequence[Floats], context: Context
) -> list[Floats]:
    """Of coefficients whose norm is held to 1 in all modes but the last, and shaped like them.

    An error is infinite where the data do not determine the coefficient.
    """
    order, lags = len(coefficients), len(past)
    ends = accumulate((each.size for each in coefficients), initial=0)
    places = [slice(*pair) for pair in pairwise(ends)]
    regressors = [propagated(past, coefficients, context, mode) for mode in range(order)]
    curvature = _curvature(regressors, places, context)
    scales = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
    curvature /= scales
    curvature /= scales[:, None]
    # Scale can pass between the modes at no cost. Holding the norms makes the matrix invertible.
    for place, matrices in zip(places[:-1], coefficients):
        for lag, matrix in enumerate(matrices):
            own = slice(place.start + lag * matrix.size, place.start + (lag + 1) * matrix.size)
            normal = matrix.ravel() / scales[own]
            curvature[own, own] += np.outer(normal, normal) / (normal @ normal or 1)
    curvature[np.diag_indices_from(curvature)] += FIT_ROUNDING
    factored = cho_factor(curvature.T, overwrite_a=True, check_finite=False)

    variances, batch = np.zeros(len(scales)), max(_SCORES_AT_ONCE // len(scales), 1)
    for start in range(0, len(residual), batch):
        steps, scores = residual[start : start + batch], []
        for mode, own_regressors in enumerate(regressors):
            title, part = f"scores of mode {mode}", own_regressors[:, start : start + batch]
            score = context.evaluate(
                title, cross_products(order, mode, by_step=True), Y=steps, Z=part
            )
            scores.append(score.reshape(len(steps), -1))
        variances += np.square(cho_solve(factored, (np.hstack(scores) / scales).T)).sum(axis=1)
    free = len(scales) - lags * (order - 1)
    errors = np.sqrt(variances * residual.size / max(residual.size - free, 1)) / scales
    # Along a direction that the data leave open, only the damping bounds a random solution.
    probes = cho_solve(factored, np.random.default_rng(0).standard_normal((len(scales), 4)))
    errors[np.abs(probes).max(axis=1) * _SINGULAR > 1] = np.inf
    return [errors[place].reshape(each.shape) for place, each in zip(places, coefficients)]
