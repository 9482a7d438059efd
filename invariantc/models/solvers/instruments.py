"""Rank-one loadings of a series of tensors, with the factors of nearby steps as instruments.

Regressed on the factors before and after it, a series keeps its outer products and loses noise
that is white in time. The CP decomposition of that small tensor gives loadings, these give better
factors, and so on. The loadings need not be orthogonal, nor the factors of different strengths.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth

from invariantc.models.programs import Programs
from invariantc.models.solvers.als import (
    CompressedALS,
    LeastSquares,
    Search,
    components_of,
    least_squares_columns,
)
from invariantc.models.solvers.autocovariance import LaggedProducts, Loadings
from invariantc.models.solvers.multilinear import mttkrp, multiplied, named
from invariantc.models.solvers.spectral import mode_svd
from invariantc.runtime.arrays import Floats

_TUCKER_SWEEPS = 5
_MOST_COLUMNS = 200
_SWEEPS_A_ROUND = 30
_INDEPENDENT = 1e-7


def factors_of(series: Floats, loadings: Sequence[Floats], programs: Programs) -> Floats:
    """The weights of the outer products of the columns that fit each step best."""
    operands = named([None, *loadings])
    pulled = programs.evaluate("factors", mttkrp(series.ndim, 0), T=series, **operands)
    overlaps = np.prod([loading.T @ loading for loading in loadings], axis=0)
    return least_squares_columns(pulled, overlaps, np.zeros_like(pulled))


def flat_core(series: Floats, ranks: Sequence[int], products: LaggedProducts) -> Floats:
    """The factors of the Tucker form as a series of vectors, which has the rank of the CP form."""
    bases = products.loadings(series, ranks, _TUCKER_SWEEPS, 1e-3).bases
    core = multiplied(series, [None, *bases], products.programs, "Tucker factors")
    if core[0].size <= _MOST_COLUMNS:
        return core.reshape(len(core), -1)
    values, vectors = mode_svd(core, 0, min(_MOST_COLUMNS, len(core)), products.programs)
    return vectors * values


def _regressed(series: Floats, factors: Floats, products: LaggedProducts) -> Floats:
    """The series along an orthonormal basis of the factors shifted both ways in time."""
    lags, steps = products.lags, len(factors)
    padded = np.pad(factors, ((lags, lags), (0, 0)))
    shifted = [padded[start : start + steps] for start in range(2 * lags + 1) if start != lags]
    basis = orth(np.hstack(shifted), _INDEPENDENT)
    return multiplied(series, {0: basis}, products.programs, "regression on nearby factors")


def rank_one_loadings(
    series: Floats,
    rank: int,
    products: LaggedProducts,
    search: Search,
    random: np.random.Generator,
) -> Loadings:
    """Unit columns for each mode. The rounds end when none moves by more than ``search.tol``."""
    programs = products.programs
    flat = flat_core(series, [min(rank, size) for size in series.shape[1:]], products)
    factors = flat @ products.loadings(flat, [min(rank, flat.shape[1])], 0, 0).bases[0]
    small = _regressed(series, factors, products)
    loadings = components_of(CompressedALS(small, rank, programs, search).fit(rank, random))
    columns = loadings.factors[1:]
    for iteration in range(1, search.max_iter + 1):
        small = _regressed(series, factors_of(series, columns, programs), products)
        start = [factors_of(small, columns, programs), *columns]
        found = LeastSquares(small, programs).descend(start, _SWEEPS_A_ROUND, search.tol**2)
        old, columns = columns, components_of(found).factors[1:]
        if max(np.abs(new - before).max() for new, before in zip(columns, old)) <= search.tol:
            return Loadings(columns, iteration, True)
    return Loadings(columns, search.max_iter, False)
