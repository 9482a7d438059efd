"""Judging a fit by what it leaves: is it better than noise would give, and how accurate is it?"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from invariantc.pca.power import Fit, measured
from invariantc.pca.problem import Problem
from invariantc.pca.scales import NoiseScales, noise_scales
from invariantc.runtime.arrays import Floats, LazyTensor, Slices, Source, read

SIGNIFICANT = 0.01
_DOMINANT = 1.25


@dataclass(frozen=True)
class Verdict:
    """A single spike, judged.

    Attributes
    ----------
    is_reweighted
        Whether it was fitted to the tamed tensor, and not by least squares.
    is_dominant
        Whether it is so far above the noise that no noisy slice can have bent it.
    """

    fit: Fit
    noise: NoiseScales
    is_reweighted: bool
    p_value: float
    is_dominant: bool
    overlaps: tuple[float, ...]

    @property
    def is_significant(self) -> bool:
        """Whether noise rarely has so good a fit."""
        return self.p_value <= SIGNIFICANT


def judge(problem: Problem, tensor: Source, fit: Fit, is_reweighted: bool = False) -> Verdict:
    """Compare a fit with the best that even Gaussian noise gives, once the noise is tamed."""
    ceiling, space = problem.ceiling, problem.space
    noise = noise_scales(less(tensor, fit), ceiling, problem.largest, space, fit.columns)
    # Least squares weighs a slice by its vector's entry, and the tamed tensor is over the scales.
    power = -1 if is_reweighted else 1
    direction, gains = rescaled(fit, noise, power)
    clipped = measured(problem.single.on(noise.tamed(tensor, space)), direction.columns)
    score = clipped.size / noise.sigma
    # Scales that were taken from the residual flatter the slices in which the fit is largest.
    uneven = (c for c, scale in zip(direction.columns, noise.scales) if np.any(scale != 1))
    unevenness = sum(len(c) * float(np.sum(c**4)) - 1 for c in uneven)
    score /= math.sqrt(1 + unevenness * score**2 / (2 * math.prod(problem.shape)))

    spreads = gains[:, 0] ** power
    errors = ceiling.errors(fit.size / (noise.sigma * spreads.prod()))
    overlaps = tuple(math.sqrt(max(1 - e / s**2, 0)) for e, s in zip(errors, spreads))
    is_dominant = ceiling.p_value(score / _DOMINANT) <= SIGNIFICANT
    return Verdict(fit, noise, is_reweighted, ceiling.p_value(score), is_dominant, overlaps)


def rescaled(fit: Fit, noise: NoiseScales, power: int) -> tuple[Fit, Floats]:
    """The spikes times a power of the slices' scales, and each vector's gain in length."""
    columns = [c * scale[:, np.newaxis] ** power for c, scale in zip(fit.columns, noise.scales)]
    gains = np.array([np.linalg.norm(c, axis=0) for c in columns])
    columns = [c / gain for c, gain in zip(columns, gains)]
    return fit._replace(columns=columns, weights=fit.weights * gains.prod(0)), gains


def less(tensor: Source, fit: Fit) -> Source:
    """The tensor less the spikes, computed when it is read."""

    def compute(block: Slices) -> Floats:
        values = read(tensor, block)
        for spike, weight in enumerate(fit.weights):
            first, *others = (c[cut, spike] for c, cut in zip(fit.columns, block))
            values = values - reduce(np.multiply.outer, others, weight * first)
        return values

    return LazyTensor(tensor.shape, compute)
