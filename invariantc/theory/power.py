"""The chance that the one-sided test of a statistic finds a spike, at a numeric shape."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from invariantc.arrays import Floats
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import GraphError
from invariantc.graph.canonical import mode_groups
from invariantc.graph.expression import Expression, degree_of
from invariantc.theory.law import (
    ThreeCumulantLaw,
    at,
    first_crossing,
    ratio_to_root,
    upper_quantile,
    upper_tail,
)
from invariantc.theory.model import SpikedModel, Statistic, checked_variance
from invariantc.theory.noise import noise_of

_ESTIMATE_HOLDS = 1.5  # up to this skewness of the noise
_LARGEST_SKEW_ESTIMATE = 2.0  # that of the exponential law; a first-order estimate fails beyond
_DIFFERENCE_STEP = 1e-6  # relative; the moments are exact fractions, so nothing cancels
_SIMULATED_TENSORS = 4000  # gives a power of 0.9 a standard error of 0.005
_EXCEEDANCES = 10  # draws beyond a simulated quantile; with fewer it is too noisy
_LARGEST_SIMULATED = 2000  # entries; all draws together then take 64 MB
_SIMULATION_FLOPS = 1e11  # a few seconds at most


def laws(model: SpikedModel, statistic: Statistic) -> Callable[[float], ThreeCumulantLaw]:
    """The law of a statistic at each beta, for a numeric shape and unit noise."""
    highest = 3 if model.reaches_skewness(statistic) else 2
    mean, variance, *third = map(model.in_beta, model.cumulants(statistic, highest))
    if not variance[0]:
        raise GraphError("this statistic is constant under the noise, so it can detect nothing.")

    def law(beta: float) -> ThreeCumulantLaw:
        spread = checked_variance(at(variance, beta))
        skewness = ratio_to_root(at(third[0], beta), spread**3) if third else None
        return ThreeCumulantLaw(at(mean, beta), spread, skewness)

    return law


class PowerCurve:
    """The power of ``detect`` with sigma, at one chance of a false alarm.

    Attributes
    ----------
    method : str
        The law that the statistic is taken to have, in words.
    """

    def __init__(self, spiked: SpikedModel, statistic: Statistic, alpha: float) -> None:
        self._spiked, self._alpha = laws(spiked, statistic), alpha
        null = laws(SpikedModel([statistic], spiked.shape, spiked.ensemble), statistic)(0)
        self._null, self._critical = null, upper_quantile(alpha, null.skewness or 0)
        is_estimated = self._spiked(0).skewness is None
        is_doubtful = not null.fits_gamma or (
            is_estimated and (null.skewness or 0) > _ESTIMATE_HOLDS
        )
        self._values = _simulation(spiked, statistic) if is_doubtful else None

        if self._values:
            self.method = f"{_SIMULATED_TENSORS} simulated tensors"
            if not null.fits_gamma:
                self._critical = self._simulated_critical()
        elif is_estimated:
            which = "skewness" if null.skewness is None else "skewness with the spike"
            self.method = (
                f"a shifted gamma with the exact mean and variance, and an estimated {which}"
            )
        else:
            self.method = "a shifted gamma with the exact mean, variance and skewness"

    def power(self, strength: float) -> float:
        """The chance of a detection."""
        if self._values:
            return float(np.mean(self._scores(strength) > self._critical))
        return upper_tail(*self._standardised(strength))

    def strength(self, power: float) -> float:
        """The least strength that gives this power."""

        def excess(strength: float) -> float:
            if self._values:
                return float(np.quantile(self._scores(strength), 1 - power)) - self._critical
            z, skewness = self._standardised(strength)
            return upper_quantile(power, skewness) - z

        return first_crossing(excess)

    def _simulated_critical(self) -> float:
        """The simulated critical value, extrapolated by the gamma if alpha is too small."""
        chance, skewness = (
            max(self._alpha, _EXCEEDANCES / _SIMULATED_TENSORS),
            self._null.skewness or _LARGEST_SKEW_ESTIMATE,
        )
        further = upper_quantile(self._alpha, skewness) - upper_quantile(chance, skewness)
        return float(np.quantile(self._scores(0), 1 - chance)) + further

    def _scores(self, strength: float) -> Floats:
        assert self._values
        return (self._values(strength) - float(self._null.mean)) / math.sqrt(self._null.variance)

    def _standardised(self, strength: float) -> tuple[float, float]:
        """The critical value as a z-score of the law with the spike, and that law's skewness."""
        null, law = self._null, self._spiked(strength)
        critical, skewness = self._critical, law.skewness
        spread = ratio_to_root(law.variance, law.variance * null.variance)
        if skewness is None:
            estimate, noise = self._estimated_skewness(strength), null.skewness
            if noise is None:
                noise = min(estimate, self._estimated_skewness(0))
                critical = upper_quantile(self._alpha, noise)
            skewness = estimate + (noise - estimate) / max(spread, 1) ** 3
        return critical / spread + law.z_score(null.mean), skewness

    def _estimated_skewness(self, strength: float) -> float:
        """From how the variance grows with the mean, as for a function of one Gaussian.

        For f(beta + g), to first order, the variance is f'^2 and the third cumulant 3 f'^2 f''.
        """
        law, near = (
            self._spiked(strength),
            self._spiked(strength + _DIFFERENCE_STEP * (1 + strength)),
        )
        if near.mean <= law.mean:
            return 0.0
        slope = (near.variance - law.variance) / (near.mean - law.mean)
        return min(max(1.5 * ratio_to_root(slope, law.variance), 0), _LARGEST_SKEW_ESTIMATE)


def _simulation(model: SpikedModel, statistic: Statistic) -> Callable[[float], Floats] | None:
    """The statistic on seeded draws of the noise with a spike of any strength, if that is quick.

    On each draw it is a polynomial in the strength, which a few values fix.
    """
    from invariantc.runtime.program import compile  # thresholds seldom need the compiler

    shape, degree = tuple(map(int, model.shape)), degree_of(statistic)
    if math.prod(shape) > _LARGEST_SIMULATED or model.ensemble.cumulants:
        return None
    program = compile(
        Expression(statistic), TensorSpec(shape, mode_groups(model.ensemble.unsigned_symmetry))
    )
    if program.flops * _SIMULATED_TENSORS * (degree + 1) > _SIMULATION_FLOPS:
        return None
    tensors = noise_of(model.ensemble, shape, np.random.default_rng(0), [_SIMULATED_TENSORS])
    # A graph is invariant under rotations, so the spike may lie along the axes.
    corner = tensors.reshape(_SIMULATED_TENSORS, -1)[:, 0]
    noise, reach = corner.copy(), 3 * math.prod(shape) ** 0.25
    nodes, values = chebyshev.chebpts1(degree + 1), []
    for node in nodes:
        corner[:] = noise + reach * node
        values.append(program(tensors))
    coefficients = chebyshev.chebfit(nodes, np.array(values), degree)
    return lambda strength: np.asarray(chebyshev.chebval(strength / reach, coefficients))
