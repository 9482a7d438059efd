"""The stages of ICA on white data, from a random slice of the cumulant to fitted scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.models.ica.contrast import lbfgs_rotation
from invariantc.models.ica.cumulant import cumulant_of, sliced_basis
from invariantc.models.ica.fastica import fastica
from invariantc.models.ica.gaussianity import effective_lengths, look_gaussian, negentropies
from invariantc.runtime.context import Context
from invariantc.solvers.outer_products import Components
from invariantc.solvers.power import orthogonal_iteration

_CUMULANT_STEPS = 20  # where the cumulant only gives a start to the robust stages
_CUMULANT_TOLERANCE = 0.05  # a move of a column there: about 3°
_SKEWNESS_ERRORS = 4  # standard errors, which independent sources pass in one pair of 16,000
_MOST_LOST = 0.05  # of the negentropy, beside what a search over all angles can add by chance


@dataclass(frozen=True)
class Separation:
    """An orthonormal basis, what the data are like along each column, and how the search ended."""

    basis: Floats
    kurtoses: Floats
    negentropies: Floats
    is_gaussian: NDArray[np.bool]
    iterations: int
    converged: bool


def separate(
    white: Floats, robust: bool, context: Context, max_iter: int, tol: float
) -> Separation:
    """The rotation that makes the columns of ``white`` most independent."""
    (length, size), cumulant = white.shape, cumulant_of(white, 4, context)
    basis = sliced_basis(white, cumulant, context)
    if robust:
        # With fewer samples the cumulant's top eigenvectors are single samples, not sources.
        if length >= size**2:
            start = [basis] * 4
            rough = orthogonal_iteration(cumulant, start, _CUMULANT_STEPS, _CUMULANT_TOLERANCE)
            basis = rough.factors[0]
        basis = fastica(white, basis, context, max_iter)
        basis = _unmixed_by_skewness(white, basis, context)
        last = _maximum_likelihood(white, basis, context, max_iter, tol)
    else:
        last = orthogonal_iteration(cumulant, [basis] * 4, max_iter, tol)
    basis = last.factors[0]
    kurtoses, negentropy = cumulant.values([basis] * 4), negentropies(white @ basis)
    # A source without kurtosis is as good as Gaussian to a search that sees nothing else.
    seen = negentropy if robust else np.minimum(negentropy, kurtoses**2 / 48)
    is_gaussian = look_gaussian(seen, effective_lengths(white @ basis))
    return Separation(basis, kurtoses, negentropy, is_gaussian, last.iterations, last.converged)


def _unmixed_by_skewness(white: Floats, basis: Floats, context: Context) -> Floats:
    """Even contrasts are blind to some skewed sources, and leave them mixed.

    Mixtures of those have third moments with each other, and the third cumulant separates them.
    """
    sources, identity = white @ basis, np.eye(len(basis))
    crossed = cumulant_of(sources, 3, context, once=True).apply(0, [identity] * 3) * (1 - identity)
    errors = np.sqrt((np.square(sources).var(axis=0) + 1) / len(white))
    is_tied = np.abs(crossed) > _SKEWNESS_ERRORS * errors
    mixed = is_tied.any(axis=0) | is_tied.any(axis=1)
    if not mixed.any():
        return basis
    part = sources.compress(mixed, axis=1)
    third, start = cumulant_of(part, 3, context), [np.eye(part.shape[1])] * 3
    found = orthogonal_iteration(third, start, _CUMULANT_STEPS, _CUMULANT_TOLERANCE / 100)
    rotation = found.factors[0]
    if negentropies(part @ rotation).sum() <= negentropies(part).sum():
        return basis
    return np.hstack([basis[:, ~mixed], basis[:, mixed] @ rotation])


def _maximum_likelihood(
    white: Floats, basis: Floats, context: Context, max_iter: int, tol: float
) -> Components:
    """With a cubic score for each source, unless that shows the sources not to be independent.

    If they are, all contrasts agree to within sampling error, and a fitted score only narrows that.
    If it instead gives up much negentropy, the model does not hold, and log-cosh is the safer.
    """
    (length, size), before = white.shape, negentropies(white @ basis)
    is_gaussian = look_gaussian(before, effective_lengths(white @ basis))
    fitted = lbfgs_rotation(white, basis, 3, is_gaussian, context, max_iter, tol)
    lost = before.sum() - negentropies(white @ fitted.factors[0]).sum()
    if lost > _MOST_LOST * before.sum() + size**2 / length:
        return lbfgs_rotation(white, basis, 1, is_gaussian, context, max_iter, tol)
    return fitted
