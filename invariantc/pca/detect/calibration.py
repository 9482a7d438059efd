"""From a z-score to a p-value, where no formula for its law is good enough."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.runtime.context import Context
from invariantc.theory.law import upper_tail

_ENOUGH_EXCEEDANCES = 10  # the h of Besag and Clifford (1991), who suggest 10 or 20
_USUAL_DRAWS = 999  # with the data that makes 1000, so that p-values step by 0.001
MOST_DRAWS = 19_999  # likewise 20,000: enough for an alpha of 1e-4
_TIE = 1e-9  # z-scores that differ by less than this are equal but for rounding

CONCLUSIVE = 1e-4
"""A conservative p-value below this, and below alpha, makes simulation pointless."""


@dataclass(frozen=True)
class TailProbability:
    """A score, its p-value, and what was known of its law under the null hypothesis."""

    z_score: float
    p_value: float
    calibration: str
    null_skewness: float | None = field(repr=False)
    null_scores: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True)
class Evidence(TailProbability):
    """What a test found, and what it did to find it."""

    graphs: tuple[str, ...]
    symmetric_modes: tuple[tuple[int, ...], ...]
    centred_modes: tuple[int, ...]


def evidence_of(
    tail: TailProbability, graphs: tuple[str, ...], symmetry: Symmetry, centred: tuple[int, ...]
) -> Evidence:
    """A tail, with what led to it."""
    groups = mode_groups(symmetry)
    return Evidence(**vars(tail), graphs=graphs, symmetric_modes=groups, centred_modes=centred)


def gamma_tail(z: float, skewness: float, calibration: str) -> TailProbability:
    """By the shifted gamma of this skewness."""
    return TailProbability(z, upper_tail(z, skewness), calibration, max(skewness, 0.0), ())


def polynomial_tail(z: float, degree: int) -> float:
    """A bound on the chance of ``z`` for any polynomial in independent signs or Gaussians.

    Hypercontractivity bounds the q-th norm by (q - 1)^(degree/2) standard deviations.
    """
    if z <= 1:
        return 1.0
    return math.exp(min(q * (degree / 2 * math.log(q - 1) - math.log(z)) for q in range(2, 200)))


def simulated_tail(
    z: float,
    draws: Iterable[float],
    alpha: float,
    bound: float,
    what: str,
    context: Context,
    least: int = _USUAL_DRAWS,
) -> TailProbability:
    """By the sequential Monte Carlo p-value of Besag and Clifford.

    Drawing stops once a few null z-scores have reached ``z``, so noise is dismissed quickly.
    If none does, ``bound`` stands in for the tail that the draws cannot resolve.
    """
    if bound < min(CONCLUSIVE, alpha):
        return TailProbability(z, bound, "a conservative bound on the tail", None, ())
    most = min(max(least, math.ceil(min(2 / alpha, 2 * MOST_DRAWS)) - 1), MOST_DRAWS)
    scores, exceedances = [], 0
    with context.progress(what, most) as tick:
        for score in islice(draws, most):
            scores.append(float(score))
            exceedances += scores[-1] >= z - _TIE
            tick(1)
            if exceedances == _ENOUGH_EXCEEDANCES:
                p_value = exceedances / len(scores)
                break
        else:
            p_value = (exceedances + 1) / (most + 1) if exceedances else min(1 / (most + 1), bound)
    return TailProbability(z, p_value, f"{len(scores)} {what}", None, tuple(scores))
