"""From a z-score to a p-value, where no formula for its law is good enough."""

import math
from collections.abc import Callable
from dataclasses import dataclass

_ENOUGH_EXCEEDANCES = 10
_DRAWS = 999
_MOST_DRAWS = 19_999
_TIE = 1e-9

CONCLUSIVE = 1e-4
"""A conservative p-value below this, and below alpha, makes simulation pointless."""


@dataclass(frozen=True)
class Evidence:
    """What a test found, and what it did to find it."""

    z_score: float
    p_value: float
    calibration: str
    graphs: tuple[str, ...]
    symmetric_modes: tuple[tuple[int, ...], ...]
    centred_modes: tuple[int, ...]


def polynomial_tail(z: float, degree: int) -> float:
    """A bound on the chance of ``z`` for any polynomial in independent signs or Gaussians.

    Hypercontractivity bounds the q-th norm by (q - 1)^(degree/2) standard deviations.
    """
    if z <= 1:
        return 1.0
    return math.exp(min(q * (degree / 2 * math.log(q - 1) - math.log(z)) for q in range(2, 200)))


def simulated_p_value(
    z: float, draw: Callable[[], float], alpha: float, bound: float, what: str
) -> tuple[float, str]:
    """The sequential Monte Carlo p-value of Besag and Clifford, and a description of it.

    Drawing stops once a few null z-scores have reached ``z``, so noise is dismissed quickly.
    If none does, ``bound`` stands in for the tail that the draws cannot resolve.
    """
    if bound < min(CONCLUSIVE, alpha):
        return bound, "a conservative bound on the tail"
    most = int(min(max(_DRAWS, 2 / alpha), _MOST_DRAWS))
    exceedances = 0
    for count in range(1, most + 1):
        exceedances += draw() >= z - _TIE
        if exceedances == _ENOUGH_EXCEEDANCES:
            return exceedances / count, f"{count} {what}"
    p_value = (exceedances + 1) / (most + 1)
    return p_value if exceedances else min(p_value, bound), f"{most} {what}"
