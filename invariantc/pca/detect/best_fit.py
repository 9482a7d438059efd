"""The best rank-one fit as a statistic, against the Kac-Rice law of the best fit to noise."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from invariantc.graph.canonical import mode_groups
from invariantc.pca.detect.calibration import Evidence
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.refit import finished
from invariantc.pca.recover.search import MultistartSearch
from invariantc.pca.recover.significance import Significance
from invariantc.pca.recover.whitening import TOO_SMALL, WhitenedProblem
from invariantc.solvers.outer_products import Components
from invariantc.theory.kac_rice import KnownSigmaLaw

_LEAST_SCORE = -4.0  # for a p-value of 1, which a fit below those that noise abounds in has
_UNDERFLOW = 38.5  # the normal quantile of the least positive float64
_LARGEST_SCORE = 1e100  # its square is still finite


def fit_test(
    problem: WhitenedProblem, sigma: float | None, is_hasty: bool = False
) -> tuple[Evidence, Components]:
    """The evidence and the fit. The z-score is the normal quantile of the p-value."""
    data, working = problem.data, problem.working
    symmetric = mode_groups(data.null_law.symmetry)
    evidence = Evidence(
        0.0, 1.0, "none: every entry is zero", None, (), (), symmetric, data.centred
    )
    if not problem.noise.white.is_identifiable:
        return replace(evidence, calibration=f"none: {TOO_SMALL}"), Components.empty(data.shape)
    if not data.largest:
        return evidence, Components.empty(data.shape)

    def search(each: SpikeProblem) -> Significance:
        each.noise = replace(each.noise, has_lone_fibres=True)  # the null allows any variances
        found = MultistartSearch(each).strongest(each.tensor, is_hasty=is_hasty)
        return found if each is working else finished(each, found, refine=not is_hasty)

    found = problem.strongest(search, is_fit_wanted=False)
    p_value, score = found.p_value, found.score
    noise = "whitened " * problem.is_whitened + "Gaussian noise"
    calibration = f"the Kac-Rice law of the best fit to {noise}"
    if not problem.noise.white.is_identifiable:
        calibration = f"none: {TOO_SMALL}"
    elif sigma is not None:
        value = data.implicit(data.tensor).on(found.fit.factors).strength
        score = min(value * (data.scale / sigma), _LARGEST_SCORE)
        p_value = KnownSigmaLaw(data.shape, data.null_law.symmetry).p_value(score)
    elif working.tensor.is_sparse:
        calibration = "a bound on the best fit under random signs"
    z_score = normal_score(p_value, score)
    return replace(evidence, z_score=z_score, p_value=p_value, calibration=calibration), found.fit


def normal_score(p_value: float, score: float = 0.0) -> float:
    """The normal quantile. Where the p-value has underflowed, the fit's ``score`` stands in."""
    return float(np.clip(-ndtri(p_value), _LEAST_SCORE, max(score, _UNDERFLOW)))
