"""Judging a fit by what it leaves: is it better than noise would give, and how accurate is it?"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from invariantc.arrays import Floats, Slices, Source, SparseTensor
from invariantc.pca.deflation import deflated
from invariantc.pca.noise.scales import NoiseScales, noise_scales
from invariantc.pca.power import Fit, measured
from invariantc.pca.recover import sparse_significance as sparse_verdicts
from invariantc.pca.recover.problem import Problem
from invariantc.pca.steps import Columns
from invariantc.runtime.context import Context

SIGNIFICANT = 0.01
_DOMINANT = 1.25


@dataclass(frozen=True)
class Significance:
    """A single spike, judged.

    Attributes
    ----------
    is_reweighted
        Whether it was fitted to the tamed tensor, and not by least squares.
    score
        The fit to the tamed tensor, in units of the noise.
    is_dominant
        Whether it is so far above the noise that no noisy slice can have bent it.
    """

    fit: Fit
    noise: NoiseScales
    is_reweighted: bool
    p_value: float
    score: float
    is_dominant: bool
    overlaps: tuple[float, ...]

    @property
    def is_significant(self) -> bool:
        """Whether noise rarely has so good a fit."""
        return self.p_value <= SIGNIFICANT


def judge(
    problem: Problem, tensor: Source, fit: Fit, is_reweighted: bool = False, earlier: int = 0
) -> Significance:
    """Compare a fit with the best that even Gaussian noise gives, once the noise is tamed.

    ``earlier`` is the number of spikes that were already taken from the tensor.
    """
    if isinstance(tensor, SparseTensor):
        return _judge_sparse(problem, tensor, fit, is_reweighted)
    null_law, noise = problem.null_law, noise_left(problem, tensor, fit)
    sigma = noise.sigma * null_law.shortfall(earlier)
    # Least squares weighs a slice by its vector's entry, and the tamed tensor is over the scales.
    power = -1 if is_reweighted else 1
    direction, gains = rescaled(fit, noise, power)
    score = measured(
        problem.single.on(noise.tamed(tensor, problem.context)), direction.columns
    ).size
    if noise.is_plain:
        # Where nothing else is out of line, only the fit's largest entry can be an outlier.
        score = max(score, fit.size * math.sqrt(max(1 - peak_shares(fit.columns)[0], 0)))
    score /= sigma
    # Scales that were taken from the residual flatter the slices in which the fit is largest.
    uneven = (c for c, scale in zip(direction.columns, noise.scales) if np.any(scale != 1))
    unevenness = sum(len(c) * float(np.sum(c**4)) - 1 for c in uneven)
    score /= math.sqrt(1 + unevenness * score**2 / (2 * math.prod(problem.shape)))

    spreads = gains[:, 0] ** power
    errors = null_law.errors(fit.size / (sigma * spreads.prod()))
    overlaps = tuple(math.sqrt(max(1 - e / s**2, 0)) for e, s in zip(errors, spreads))
    is_dominant = null_law.p_value(score / _DOMINANT) <= SIGNIFICANT
    return Significance(
        fit, noise, is_reweighted, null_law.p_value(score), score, is_dominant, overlaps
    )


def _judge_sparse(
    problem: Problem, tensor: SparseTensor, fit: Fit, is_reweighted: bool
) -> Significance:
    noise = sparse_verdicts.stored_noise(tensor, has_outliers=is_reweighted)
    overlaps = sparse_verdicts.overlaps(tensor, fit.columns)
    if is_reweighted:
        tensor = tensor.holding(tensor.values.clip(-noise.clip, noise.clip))
    p_value, score = sparse_verdicts.significance(tensor, fit, problem.null_law.symmetry)
    return Significance(fit, noise, is_reweighted, p_value, score, p_value <= SIGNIFICANT, overlaps)


def noise_left(problem: Problem, tensor: Source, fit: Fit) -> NoiseScales:
    """The scales of the residual. Where the fit is exact, that is rounding and counts as zero."""
    if isinstance(tensor, SparseTensor):
        return sparse_verdicts.stored_noise(tensor, has_outliers=False)
    residual, shares = less(tensor, fit, problem.context), peak_shares(fit.columns)
    # Beside a lone outlier, real noise can be as small as rounding.
    peaks = np.abs(fit.weights) * np.sqrt(shares) * (shares < 1 - problem.precision)
    rounding = problem.precision * peaks.max()

    def resolved(_: Slices, values: Floats) -> Floats:
        return np.asarray(values * (np.abs(values) > rounding))

    single = fit.columns if len(fit.weights) == 1 else ()
    noise = problem.context.lazily(resolved, residual)
    scales = noise_scales(noise, problem.null_law, problem.largest, problem.context, single)
    return scales.levelled(problem.centred)


def peak_shares(columns: Columns) -> Floats:
    """The share of each spike's energy that lies in its largest entry."""
    return np.asarray(np.prod([np.square(c).max(0) for c in columns], axis=0))


def rescaled(fit: Fit, noise: NoiseScales, power: int) -> tuple[Fit, Floats]:
    """The spikes times a power of the slices' scales, and each vector's gain in length."""
    columns = [c * scale[:, np.newaxis] ** power for c, scale in zip(fit.columns, noise.scales)]
    gains = np.array([np.linalg.norm(c, axis=0) for c in columns])
    columns = [c / gain for c, gain in zip(columns, gains)]
    return fit._replace(columns=columns, weights=fit.weights * gains.prod(0)), gains


def less(tensor: Source, fit: Fit, context: Context) -> Source:
    """The tensor less the spikes, computed when it is read."""
    if isinstance(tensor, SparseTensor):
        return deflated(tensor, fit.columns, fit.weights)

    def compute(block: Slices, values: Floats) -> Floats:
        for spike, weight in enumerate(fit.weights):
            first, *others = (c[cut, spike] for c, cut in zip(fit.columns, block))
            values = values - reduce(np.multiply.outer, others, weight * first)
        return values

    return context.lazily(compute, tensor)
