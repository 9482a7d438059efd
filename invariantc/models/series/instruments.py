"""Rank-one loadings of a series of tensors, with the factors of nearby steps as instruments.

Regressed on the factors before and after it, a series keeps its outer products and loses noise
that is white in time. The CP decomposition of that small tensor gives loadings, these give better
factors, and so on. The loadings need not be orthogonal, nor the factors of different strengths.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth

from invariantc.arrays import Floats
from invariantc.models.series.autocovariance import LaggedProducts, Loadings
from invariantc.runtime.context import Context
from invariantc.solvers.als import LeastSquares, components_of
from invariantc.solvers.cp.least_squares import CompressedALS
from invariantc.solvers.cp.restarts import ALSOptions
from invariantc.solvers.multilinear import mttkrp, multiplied, named
from invariantc.solvers.outer_products import hadamard_gram
from invariantc.solvers.rows import least_squares_columns
from invariantc.solvers.spectral import mode_svd

_MOST_CORE_COLUMNS = 200  # of the flattened core, since TOPUP on it costs their square a step
_SWEEPS_A_ROUND = 30  # of ALS; the next round changes the tensor, and starts where this one ends
_COLLINEAR = 1e-7  # of the instruments' top singular value: the root of SUM_ROUNDING


def factors_of(series: Floats, loadings: Sequence[Floats], context: Context) -> Floats:
    """The weights of the outer products of the columns that fit each step best."""
    operands = named([None, *loadings])
    products = context.evaluate("factors", mttkrp(series.ndim, 0), T=series, **operands)
    return least_squares_columns(products, hadamard_gram(loadings), np.zeros_like(products))


def flat_core(series: Floats, ranks: Sequence[int], products: LaggedProducts) -> Floats:
    """The factors of the Tucker form as a series of vectors, which has the rank of the CP form."""
    bases = products.rough_loadings(series, ranks)
    core = multiplied(series, [None, *bases], products.context, "Tucker factors")
    if core[0].size <= _MOST_CORE_COLUMNS:
        return core.reshape(len(core), -1)
    values, vectors = mode_svd(core, 0, min(_MOST_CORE_COLUMNS, len(core)), products.context)
    return vectors * values


def _regressed(series: Floats, factors: Floats, products: LaggedProducts) -> Floats:
    """The series along an orthonormal basis of the factors shifted both ways in time."""
    lags, steps = products.lags, len(factors)
    padded = np.pad(factors, ((lags, lags), (0, 0)))
    shifted = [padded[start : start + steps] for start in range(2 * lags + 1) if start != lags]
    basis = orth(np.hstack(shifted), _COLLINEAR)
    small = multiplied(series, {0: basis}, products.context, "regression on nearby factors")
    return np.ascontiguousarray(small)  # or else ALS would not hold it in a dimension tree


def rank_one_loadings(
    series: Floats, rank: int, products: LaggedProducts, options: ALSOptions
) -> Loadings:
    """Unit columns for each mode. The rounds end when none moves by more than ``options.tol``."""
    context = products.context
    flat = flat_core(series, [min(rank, size) for size in series.shape[1:]], products)
    factors = flat @ products.loadings(flat, [min(rank, flat.shape[1])], 0, 0).bases[0]
    small = _regressed(series, factors, products)
    loadings = components_of(CompressedALS(small, rank, context, options).fit(rank))
    columns = loadings.factors[1:]
    for iteration in range(1, options.max_iter + 1):
        small = _regressed(series, factors_of(series, columns, context), products)
        start = [factors_of(small, columns, context), *columns]
        found = LeastSquares(small, context).descend(start, _SWEEPS_A_ROUND, options.tol**2)
        old, columns = columns, components_of(found).factors[1:]
        if max(np.abs(new - before).max() for new, before in zip(columns, old)) <= options.tol:
            return Loadings(columns, iteration, True)
    return Loadings(columns, options.max_iter, False)
