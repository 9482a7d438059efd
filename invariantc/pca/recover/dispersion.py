"""How far noise that is not Gaussian, or not of one size, widens the law of one fit.

The Kac-Rice law is for Gaussian entries of one variance. Each function here gives the factor by
which the variance along a fit's own vectors exceeds that, as its residual shows.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations
from operator import add

import numpy as np

from invariantc.arrays import Floats, Slices, Source, energy_of
from invariantc.arrays.tiles import Scanned
from invariantc.arrays.views import block_product
from invariantc.graph.canonical import Symmetry
from invariantc.pca.noise.model import NoiseModel
from invariantc.pca.noise.symmetry import matrix_modes, mirror_sums, spectral_skewness
from invariantc.runtime.context import Context

_BY_CHANCE = 3  # standard errors, which are taken off each estimate so that Gaussian noise keeps 1
_ALIKE = 0.25  # the squared cosine of two vectors; noise without symmetry has fits as good below it
_UNLIKE = 4  # times the variance that Gaussian fibres' energies have; t(5) noise comes near it
_ONE_FIBRE = 0.25  # of a fit's energy; random vectors of 30 entries put about 0.05 in any one


def tail_dispersion(
    residual: Source, vectors: Sequence[Floats], level: float, context: Context
) -> float:
    """From the entries' skewness and kurtosis, by the Cramér series of a weighted sum.

    The series is taken at the ``level`` that a fit must pass, in standard deviations.
    """

    def moments(_: Slices, values: Floats) -> Floats:
        squares = values * values
        return np.array([squares.sum(), np.vdot(squares, values), energy_of(squares)])

    second, third, fourth = context.map_reduce(moments, residual, np.zeros(3)) / residual.size
    if not (second**2):
        return 1.0
    errors = _BY_CHANCE * np.sqrt(np.array([15, 24]) / residual.size)
    skewness, kurtosis = third / second**1.5, fourth / second**2 - 3
    skewness, kurtosis = (
        np.sign(skewness) * max(abs(skewness) - errors[0], 0),
        max(kurtosis - errors[1], 0),
    )
    cubes, fourths = (math.prod(float(np.sum(v**power)) for v in vectors) for power in (3, 4))
    return float(1 + max(skewness * cubes * level / 3, 0) + kurtosis * fourths * level**2 / 12)


def fibre_dispersion(
    residual: Source,
    vectors: Sequence[Floats],
    noise: NoiseModel,
    sigma: float,
    context: Context,
) -> float:
    """For noise whose fibres along some mode each have a covariance of their own.

    The variance along the fit is estimated in each fibre from its whole energy, and as a sandwich:
    from its residual's product with the fit's vector or, if the mode is not correlated, their
    squares. A fit leaves no residual in a fibre that it lies in, so such a one is not counted,
    unless all the others are alike. Nor is such a slice, where correlated fibres are plainly
    unlike: they may share a spectral line, each with any sign.
    """
    largest = 1.0
    for mode in noise.fibre_modes:
        others = [np.square(own) for other, own in enumerate(vectors) if other != mode]
        if sum(len(own) > 1 for own in others) < 2:
            continue
        vector, size = vectors[mode], len(vectors[mode])
        is_correlated = mode in noise.modes and mode not in noise.white.stationary
        measure = partial(_fibre_products, mode, vector, is_correlated, sigma, residual.shape)
        along, energies = context.scan(measure, lambda a, b: list(map(add, a, b)), residual)
        along, freedom = (along * along, 1) if is_correlated else (along, 1 / energy_of(vector**2))
        peaks = [float(own.max()) for own in others]
        excess = max(
            _least_mean(energies / size, others, size), _least_mean(along, others, freedom)
        )
        are_alike = not (noise.has_lone_fibres or noise.white.maps or _differ(energies, size))
        share = 0 if are_alike else math.prod(peaks)
        for axis, weights in enumerate(others if is_correlated else ()):
            by_slice = np.moveaxis(along, axis, 0).reshape(len(weights), -1).mean(axis=1)
            excess = max(excess, _least_mean(by_slice, [weights], along.size // len(weights)))
            are_unlike = (
                _differ(by_slice, along.size // len(weights)) or _scatter(energies, size) > _UNLIKE
            )
            if are_unlike and len(weights) > 1:
                share = max(share, peaks[axis])
        largest = max(largest, excess / max(1 - share if share > _ONE_FIBRE else 1, 1e-300))
    return largest


def _scatter(variances: Floats, freedom: float) -> float:
    """The variance of some estimates of a variance, over what one Gaussian law would give them."""
    return float(variances.var() * freedom / (2 * variances.mean() ** 2 or 1))


def _differ(variances: Floats, freedom: float) -> bool:
    error = math.sqrt((2 + 12 / freedom) / variances.size)
    return freedom > 1 and _scatter(variances, freedom) > 1 + _BY_CHANCE * error


def _least_mean(variances: Floats, weights: Sequence[Floats], freedom: float) -> float:
    """The weighted mean of such estimates, less its error unless they plainly differ."""
    error = math.sqrt(2 * math.prod(map(energy_of, weights)) / freedom)
    margin = 0 if _differ(variances, freedom) else _BY_CHANCE * error
    mean = block_product(variances, {mode: own[np.newaxis] for mode, own in enumerate(weights)})
    return max(float(mean.item()) - margin, 1)


def _fibre_products(
    mode: int,
    vector: Floats,
    is_correlated: bool,
    sigma: float,
    shape: tuple[int, ...],
    parts: Iterable[Scanned],
) -> list[Floats]:
    totals = np.zeros((2, *shape[:mode], *shape[mode + 1 :]))
    for block, [values] in parts:
        fibres, place = np.moveaxis(values, mode, -1) / sigma, block[:mode] + block[mode + 1 :]
        squares, weights = fibres * fibres, vector[block[mode]]
        totals[0][place] += fibres @ weights if is_correlated else squares @ weights**2
        totals[1][place] += squares.sum(-1)
    return list(totals)


def mirror_dispersion(
    residual: Source, vectors: Sequence[Floats], symmetry: Symmetry, context: Context
) -> float:
    """For noise that is partly symmetric in two modes, in which the fit has like vectors."""
    dispersion = 1.0
    for first, second in combinations(range(residual.ndim), 2):
        u, v = vectors[first], vectors[second]
        are_apart = symmetry[first] != symmetry[second] and len(u) == len(v) > 1
        if are_apart and (likeness := float(u @ v) ** 2) > _ALIKE:
            sums = mirror_sums(residual, (first, second), 0, context)
            by_chance = _BY_CHANCE * math.sqrt(2 / max(sums.pairs, 1))
            dispersion *= 1 + likeness * max(sums.products / (sums.squares or 1) - by_chance, 0)
    return dispersion


def spectral_dispersion(
    residual: Source, vectors: Sequence[Floats], symmetry: Symmetry, context: Context
) -> float:
    """For symmetric matrices with a skewed spectrum, such as sample covariances.

    Their entries are uncorrelated, but not independent. A weighted sum of such matrices has its top
    eigenvalue at 2 + k sum(w³) deviations and not at 2, where k is the skewness of one's spectrum.
    """
    if not (pair := matrix_modes(symmetry)):
        return 1.0
    skewness = spectral_skewness(residual, pair, context)
    # The fit's sign lies in the first vector, which cancels if that is one of the pair.
    sign = math.copysign(1, vectors[pair[0]] @ vectors[pair[1]])
    weights = math.prod(float(np.sum(v**3)) for k, v in enumerate(vectors) if k not in pair)
    return float(1 + max(sign * skewness * weights, 0) / 2) ** 2
