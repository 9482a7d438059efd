"""The ridge penalty of the tensor autoregression, by rolling validation."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from invariantc.arrays import Floats
from invariantc.models.series.autoregression import descend, first_start, propagated
from invariantc.models.series.combination import Fold, Part
from invariantc.models.series.recursions import FromRest, damping, lagged
from invariantc.runtime.context import Context

# From none to a penalty that leaves a hundredth of the coefficients of uncorrelated entries.
PENALTIES = 0.0, 1e-3, 1e-2, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0
_FOLD_SWEEPS, _FOLD_FALL = 10, 1e-4  # a fit that is only ranked need not have settled
_WORTH_A_BIAS = 0.01  # of the squared error: for a smaller gain, keep the less biased coefficients
_LEVEL = 0.025  # of the test against the mean: half of 5%, since the best penalty is tested


def recursion_of(coefficients: Sequence[Floats]) -> FromRest:
    """That of the matrices of each mode, with the lag along their axis 0."""
    context = Context()
    return FromRest(lambda past: propagated(past, coefficients, context), len(coefficients[0]))


def stabilised(coefficients: Sequence[Floats]) -> list[Floats]:
    """Damped just enough that forecasts do not explode."""
    *others, last = coefficients
    shape = tuple(each.shape[1] for each in coefficients)
    return [*others, last * damping(recursion_of(coefficients), shape)[:, None, None]]


def ridge_path(
    series: Floats, lags: int, penalties: Sequence[float], context: Context
) -> list[list[Floats]]:
    """Rough coefficients for each penalty."""
    present, past = series[lags:], lagged(series, lags)
    start = first_start(present, past, context)
    return [
        descend(present, past, start, alpha, _FOLD_SWEEPS, _FOLD_FALL, context).blocks
        for alpha in penalties
    ]


def validated_penalty(
    folds: Sequence[Fold], lags: int, context: Context
) -> tuple[float, list[list[Floats]]]:
    """The least penalty that forecasts about as well as any, and its coefficients in each fold.

    It is infinite if none is significantly better than the mean, by Diebold and Mariano's test.
    """
    if (held_out := sum(fold.stop - fold.start for fold in folds)) < 2:
        return math.inf, []
    paths = [ridge_path(fold.training(), lags, PENALTIES, context) for fold in folds]

    def losses(fits: Sequence[Sequence[Floats]]) -> Floats:
        errors = [fold.errors(recursion_of(each), Part()) for fold, each in zip(folds, fits)]
        squares: Floats = np.square(np.concatenate(errors)).sum(axis=1)
        return squares

    by_penalty = np.array([losses(fits) for fits in zip(*paths)])
    totals = by_penalty.sum(axis=1)
    of_mean = losses([[0 * each for each in path[0]] for path in paths])
    gains = of_mean - by_penalty[totals.argmin()]
    if gains.mean() <= stdtrit(held_out - 1, 1 - _LEVEL) * gains.std(ddof=1) / math.sqrt(held_out):
        return math.inf, []
    allowance = min(_WORTH_A_BIAS * totals.min(), gains.sum() / 2)
    chosen = int(np.argmax(totals <= totals.min() + allowance))
    return PENALTIES[chosen], [stabilised(path[chosen]) for path in paths]
