"""Fitting spikes again once the noise is known: by least squares if it is even, else robustly."""

from dataclasses import replace

import numpy as np

from invariantc.pca.noise.scales import NoiseScales
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.significance import (
    Significance,
    noise_left,
    peak_shares,
    rescaled,
    significance_of,
)
from invariantc.solvers.outer_products import Components

_REWEIGHTINGS = 2  # the second takes its scales from a residual that the outliers did not bend


def finished(problem: SpikeProblem, found: Significance, refine: bool) -> Significance:
    """A spike that a search found, with the strength that neither gaps nor outliers have moved."""
    tensor, fit, noise = problem.tensor, found.fit, found.noise
    if problem.observed and refine and found.is_significant:
        fit, is_robust = joint_fit(problem, Components.empty(problem.shape), found)
        return replace(significance_of(problem, tensor, fit, is_robust), p_value=found.p_value)
    if found.is_reweighted:
        residual = noise.winsorised(problem.less(tensor, fit), problem.context)
        scaled = [f * scale[:, np.newaxis] for f, scale in zip(fit.factors, noise.scales)]
        fit = replace(fit, weights=fit.weights + problem.implicit(residual).values(scaled))
    return replace(found, fit=problem.over_observed(fit))


def joint_fit(
    problem: SpikeProblem, known: Components, found: Significance
) -> tuple[Components, bool]:
    """The joint fit with one more spike, and whether it is a robust one.

    In uneven noise, the errors of least squares would stand out in the quiet slices as new spikes.
    """
    fit, noise = known.joined(found.fit), found.noise
    plain = problem.refined(problem.tensor, fit)
    is_outlier = peak_shares(plain.factors).max() > 0.5
    if noise.is_plain or (not is_outlier and noise_left(problem, problem.tensor, plain).is_plain):
        return plain, False
    for again in range(_REWEIGHTINGS):
        noise = noise_left(problem, problem.tensor, fit) if again else noise
        fit, _ = rescaled(_robust_fit(problem, fit, noise), noise, 1)
    return fit, True


def _robust_fit(problem: SpikeProblem, fit: Components, noise: NoiseScales) -> Components:
    """Only the residual is winsorised, since the spikes are no outliers."""
    start, _ = rescaled(fit, noise, -1)
    residual = noise.winsorised(problem.less(problem.tensor, fit), problem.context)
    restored = problem.less(residual, replace(start, weights=-start.weights))
    return problem.refined(problem.context.held(restored), start)
