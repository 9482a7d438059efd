"""The significance and the accuracy of a fit, from the noise in its residual."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariantc.arrays import Floats, Slices, Source
from invariantc.pca.noise.scales import NoiseScales, noise_scales
from invariantc.pca.recover import sparse_significance
from invariantc.pca.recover.dispersion import (
    fibre_dispersion,
    mirror_dispersion,
    spectral_dispersion,
    tail_dispersion,
)
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.solvers.outer_products import Components

SIGNIFICANT = 0.01  # the p-value that the manual promises
_MOST_CROWDING = 1e3  # of the energy; with less left than that, the spikes were all there was
_DOMINANT = 1.25  # a fit that is significant at a fifth less needs no further search


@dataclass(frozen=True)
class Significance:
    """A single spike, with its test against the noise.

    Attributes
    ----------
    is_reweighted
        Whether it was fitted to the winsorised tensor, and not by least squares.
    raw_score, score
        The fit to the standardised and winsorised tensor, in units of the noise. The second also
        allows for the variance along the fit.
    is_dominant
        Whether it is so far above the noise that no noisy slice can have bent it.
    """

    fit: Components
    noise: NoiseScales
    is_reweighted: bool
    p_value: float
    raw_score: float
    score: float
    is_dominant: bool
    overlaps: tuple[float, ...]

    @property
    def is_significant(self) -> bool:
        """Whether noise rarely has so good a fit."""
        return self.p_value <= SIGNIFICANT


def significance_of(
    problem: SpikeProblem,
    tensor: Source,
    fit: Components,
    is_reweighted: bool = False,
    earlier: int = 0,
) -> Significance:
    """Compare a fit with the best that even Gaussian noise gives, once that is standardised.

    ``earlier`` is the number of spikes that were already taken from the tensor.
    """
    if tensor.is_sparse:
        return _of_sparse(problem, tensor, fit, is_reweighted)
    null_law, noise = problem.null_law, noise_left(problem, tensor, fit)
    sigma = noise.sigma * null_law.shortfall(earlier + problem.fitted)
    strength = (
        problem.implicit(tensor).on(fit.factors).strength if problem.observed else fit.strength
    )
    if earlier and (frames := problem.noise.white.frames):
        # Whitening made room for the earlier spikes by crowding the noise into other directions.
        whole, left = (problem.context.energy(each) for each in (problem.tensor, tensor))
        sigma *= min(whole / (left or 1), _MOST_CROWDING) ** (len(frames) / 2)
    # Least squares weighs a slice by its vector's entry, and a robust fit divides by its scale.
    power = -1 if is_reweighted else 1
    direction, gains = rescaled(fit, noise, power)
    spreads, winsorised = gains[:, 0] ** power, noise.winsorised(tensor, problem.context)
    score = problem.implicit(winsorised).on(direction.factors).strength
    if not noise.has_outliers:
        # Where nothing else is out of line, only the fit's largest entry can be an outlier.
        others = math.sqrt(max(1 - peak_shares(direction.factors)[0], 0))
        score = max(score, strength / spreads.prod() * others)
    score /= sigma
    # Scales that were taken from the residual flatter the slices in which the fit is largest.
    uneven = (c for c, scale in zip(direction.factors, noise.scales) if np.any(scale != 1))
    unevenness = sum(len(c) * float(np.sum(c**4)) - 1 for c in uneven)
    score /= math.sqrt(1 + unevenness * score**2 / (2 * math.prod(problem.shape)))

    del winsorised
    if null_law.p_value(raw_score := score) < 1:
        residual = noise.winsorised(problem.less(tensor, fit), problem.context)
        score = _dispersed(score, problem, problem.context.held(residual), noise, direction)
        del residual
    errors = null_law.errors(strength / (sigma * spreads.prod()))
    overlaps = tuple(math.sqrt(max(1 - e / s**2, 0)) for e, s in zip(errors, spreads))
    is_dominant = null_law.p_value(raw_score / _DOMINANT) <= SIGNIFICANT
    return Significance(
        fit, noise, is_reweighted, null_law.p_value(score), raw_score, score, is_dominant, overlaps
    )


def _dispersed(
    score: float, problem: SpikeProblem, residual: Source, noise: NoiseScales, fit: Components
) -> float:
    context = problem.context
    vectors = [factor[:, 0] for factor in fit.factors]
    vectors[0] = vectors[0] * np.sign(fit.weights[0])
    law = problem.null_law
    dispersion = max(
        tail_dispersion(residual, vectors, law.edge, context),
        mirror_dispersion(residual, vectors, law.symmetry, context),
        spectral_dispersion(residual, vectors, law.symmetry, context),
    )
    # Large fibres saturate a whitened mode as a signal does, so saturation excuses nothing there.
    of_fibres = fibre_dispersion(residual, vectors, problem.noise, noise.sigma, context)
    return min(law.dispersed(score, dispersion), score / math.sqrt(of_fibres))


def _of_sparse(
    problem: SpikeProblem, tensor: Source, fit: Components, is_reweighted: bool
) -> Significance:
    noise = sparse_significance.stored_noise(tensor, problem.context, has_outliers=is_reweighted)
    overlaps = sparse_significance.overlaps(tensor, fit.factors, problem.context)
    if is_reweighted:
        tensor = problem.context.map(lambda values: values.clip(-noise.clip, noise.clip), tensor)
    p_value, score = sparse_significance.significance(
        tensor, fit, problem.null_law.symmetry, problem.context
    )
    return Significance(
        fit, noise, is_reweighted, p_value, score, score, p_value <= SIGNIFICANT, overlaps
    )


def noise_left(problem: SpikeProblem, tensor: Source, fit: Components) -> NoiseScales:
    """The scales of the residual. Where the fit is exact, that is rounding and counts as zero."""
    if tensor.is_sparse:
        return sparse_significance.stored_noise(tensor, problem.context, has_outliers=False)
    residual, shares = problem.less(tensor, fit), peak_shares(fit.factors)
    # Beside a lone outlier, real noise can be as small as rounding.
    peaks = np.abs(fit.weights) * np.sqrt(shares) * (shares < 1 - problem.precision)
    rounding = problem.precision * peaks.max()

    def resolved(_: Slices, values: Floats) -> Floats:
        return np.asarray(values * (np.abs(values) > rounding))

    single = fit.factors if fit.rank == 1 else ()
    noise = problem.context.map_blocks(resolved, residual)
    scales = noise_scales(
        noise, problem.null_law, problem.largest, problem.context, single, problem.is_rare
    )
    return scales.floored(problem.centred)


def peak_shares(columns: Sequence[Floats]) -> Floats:
    """The share of each spike's energy that lies in its largest entry."""
    return np.asarray(np.prod([np.square(c).max(0) for c in columns], axis=0))


def rescaled(fit: Components, noise: NoiseScales, power: int) -> tuple[Components, Floats]:
    """The spikes times a power of the slices' scales, and each vector's gain in length."""
    columns = [c * scale[:, np.newaxis] ** power for c, scale in zip(fit.factors, noise.scales)]
    gains = np.array([np.linalg.norm(c, axis=0) for c in columns])
    columns = [c / gain for c, gain in zip(columns, gains)]
    return replace(fit, factors=columns, weights=fit.weights * gains.prod(0)), gains
