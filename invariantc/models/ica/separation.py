"""The stages of ICA on white data, by the fourth cumulant or by fitted scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.models.ica.contrast import lbfgs_rotation
from invariantc.models.ica.cumulant import cumulant_of, sliced_basis
from invariantc.models.ica.fastica import fastica
from invariantc.models.ica.gaussianity import are_gaussian, look_gaussian, negentropies_of
from invariantc.models.ica.sources import FOURTH, Rows, Sources
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.power import nearest_orthonormal, orthogonal_iteration

_ROUGH_LENGTH = 2000  # samples for the first steps; with fewer, a pass is mostly its calls
_ROUGH_PER_SOURCE = 100  # of those samples, which find most sources to within a few degrees
_LEAST_THINNED = 0.1  # a variance there; less is a source whose rare events were left out
_CUMULANT_STEPS = 20  # on the third cumulant, which only gives a start to the fitted scores
_CUMULANT_TOLERANCE = 0.02  # a move of a column there: about 1°
_SKEWNESS_ERRORS = 4  # standard errors, which independent sources pass in one pair of 16,000
_MOST_LOST = 0.2  # of the negentropy, beside what a search over all angles can add by chance


@dataclass(frozen=True)
class Separation:
    """An orthonormal basis, what the data are like along each column, and how the search ended."""

    basis: Floats
    kurtoses: Floats
    negentropies: Floats
    is_gaussian: NDArray[np.bool]
    iterations: int
    converged: bool


def by_kurtosis(white: Floats, context: Context, max_iter: int, tol: float) -> Separation:
    """The rotation of the rows of ``white`` that makes their fourth cumulant most diagonal."""
    cumulant = cumulant_of(white.T, context)
    start = [sliced_basis(white.T, cumulant, context)] * 4
    last = orthogonal_iteration(cumulant, start, max_iter, tol)
    basis = last.factors[0]
    kurtoses = cumulant.values([basis] * 4)
    del cumulant  # it may hold the formed tensor
    negentropy = negentropies_of(sources := Sources(white.astype(np.float32)).turned(basis))
    # A source without kurtosis is as good as Gaussian to a search that sees nothing else.
    is_gaussian = are_gaussian(sources, np.minimum(negentropy, kurtoses**2 / 48))
    return Separation(basis, kurtoses, negentropy, is_gaussian, last.iterations, last.converged)


def by_scores(white: Rows, context: Context, max_iter: int, tol: float) -> Separation:
    """The rotation of the rows of ``white`` that makes them most independent.

    Each source gets a cubic score, unless that shows the sources not to be independent. If they
    are, all contrasts agree to within sampling error, and a fitted score only narrows that. If it
    instead gives up much negentropy, the model does not hold, and log-cosh is the safer.
    """
    sources = Sources(white)
    basis = nearest_orthonormal(context.random.standard_normal((sources.size,) * 2))
    if (stride := sources.length // max(_ROUGH_LENGTH, _ROUGH_PER_SOURCE * sources.size)) > 2:
        basis = fastica(_thinned(white, stride), basis, max_iter)
    basis = _unmixed_by_skewness(sources.turned(fastica(sources, basis, max_iter)))
    before = negentropies_of(sources.turned(basis))
    is_gaussian = look_gaussian(before, sources.length)
    least = (1 - _MOST_LOST) * before.sum() - basis.size / sources.length
    last = lbfgs_rotation(sources, basis, 3, is_gaussian, max_iter, tol, least)
    last = last or lbfgs_rotation(sources, basis, 1, is_gaussian, max_iter, tol)
    assert last
    negentropy = negentropies_of(sources.turned(last.factors[0]))
    kurtoses, is_gaussian = sources.means()[:, FOURTH] - 3, are_gaussian(sources, negentropy)
    ending = last.iterations, last.converged
    return Separation(last.factors[0], kurtoses, negentropy, is_gaussian, *ending)


def _thinned(white: Rows, stride: int) -> Sources:
    """Some of the samples, made white again by the least change. FastICA cycles otherwise."""
    rows = np.ascontiguousarray(white[:, ::stride])
    rows -= rows.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(rows @ rows.T / rows.shape[1])
    return Sources((axes / np.sqrt(variances.clip(_LEAST_THINNED))) @ axes.T @ rows)


def _unmixed_by_skewness(sources: Sources) -> Floats:
    """Even contrasts are blind to some skewed sources, and leave them mixed.

    Mixtures of those have third moments with each other, and the third cumulant separates them.
    """
    basis, errors = sources.basis, np.sqrt(sources.means()[:, FOURTH] / sources.length)
    is_tied = np.abs(sources.with_squares()) > _SKEWNESS_ERRORS * errors
    np.fill_diagonal(is_tied, False)
    if not is_tied.any():
        return basis
    mixed = (is_tied | is_tied.T).any(axis=0)
    part = Sources(sources.values[mixed])
    third = ImplicitTensor.from_symmetric(lambda U: U @ part.turned(U).with_squares(), part.size, 3)
    start = [np.eye(part.size)] * 3
    rotation = orthogonal_iteration(third, start, _CUMULANT_STEPS, _CUMULANT_TOLERANCE).factors[0]
    if negentropies_of(part.turned(rotation)).sum() <= negentropies_of(sources)[mixed].sum():
        return basis
    return np.hstack([basis[:, ~mixed], basis[:, mixed] @ rotation])
