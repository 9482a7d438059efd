"""The shifted gamma (Pearson type III) law on three exact cumulants, for tests and thresholds."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction

import scipy  # its parts load on first use

from invariantc.errors import GraphError, number_between

# Below this the gamma is the normal law to within rounding. A negative skew is treated as none:
# the mirrored gamma would cut the upper tail off, and so overstate the evidence.
_NO_SKEW = 1e-6
# Beyond the skewness of one squared Gaussian, a gamma is wrong in its body and its lower tail.
# It takes a high degree on a tiny tensor to get there.
_TOO_SKEWED = 2.9
_LARGEST_BETA = 2.0**80  # ends the doubling search; n^(k/4) is far below it for any storable tensor
_ROOT_STEPS = 2200  # of bisection from the largest double to the smallest; a few are the rule


def checked_chances(alpha: float, power: float) -> tuple[float, float]:
    """The chances of a false alarm and of a detection, which must be the greater."""
    alpha = number_between(alpha, "alpha", 0, 1)
    return alpha, number_between(power, "power", alpha, 1)


def upper_tail(z: float, skewness: float) -> float:
    """The chance of ``z`` or more, for a law with mean 0, variance 1 and this skewness."""
    if skewness < _NO_SKEW:
        return float(scipy.special.ndtr(-z))
    shape = 4 / skewness**2
    return float(scipy.special.gammaincc(shape, max(shape + z * math.sqrt(shape), 0.0)))


def upper_quantile(chance: float, skewness: float) -> float:
    """The inverse of :func:`upper_tail`."""
    if skewness < _NO_SKEW:
        return -float(scipy.special.ndtri(chance))
    shape = 4 / skewness**2
    return (float(scipy.special.gammainccinv(shape, chance)) - shape) / math.sqrt(shape)


def ratio_to_root(value: Fraction, square: Fraction) -> float:
    """``value / sqrt(square)``, also where neither fits in a float."""
    ratio = math.sqrt(min(value * value / square, Fraction(1e300)))
    return -ratio if value < 0 else ratio


@dataclass(frozen=True)
class ThreeCumulantLaw:
    """The mean, variance and skewness of a statistic. The last is ``None`` if out of reach."""

    mean: Fraction
    variance: Fraction
    skewness: float | None

    @property
    def fits_gamma(self) -> bool:
        """Whether the shifted gamma can be trusted. If not, a test simulates the noise."""
        return self.skewness is not None and self.skewness <= _TOO_SKEWED

    def z_score(self, value: Fraction) -> float:
        """How many standard deviations ``value`` is above the mean."""
        return ratio_to_root(value - self.mean, self.variance)


def at(powers: Mapping[int, Fraction], beta: float) -> Fraction:
    """The value of a polynomial in beta."""
    return sum((value * Fraction(beta) ** power for power, value in powers.items()), Fraction(0))


def first_crossing(excess: Callable[[float], float]) -> float:
    """The first strength at which ``excess``, negative for weak spikes, reaches zero."""
    low, high = 0.0, 2.0**-10
    while excess(high) < 0:
        low, high = high, 2 * high
        if high > _LARGEST_BETA:
            raise GraphError(
                f"no spike up to beta = {_LARGEST_BETA:.0e} is strong enough. Only high values "
                "count as a signal, so a statistic that does not grow with beta finds none."
            )
    if not low and excess(0) >= 0:
        return 0.0
    return root_between(excess, low, high)


def root_between(
    function: Callable[[float], float], low: float, high: float, tolerance: float = 1e-13
) -> float:
    """Where it changes sign, to this relative tolerance, by Chandrupatla's method (1997).

    A step is by inverse quadratic interpolation where that is monotone, and else by bisection.
    SciPy's root finders would take longer to import than a small job takes.

    Examples
    --------
    >>> import math
    >>> round(root_between(math.cos, 0, 3), 12) == round(math.pi / 2, 12)
    True
    """
    a, b, fa, fb = float(low), float(high), float(function(low)), float(function(high))
    if fa and fb and (fa > 0) == (fb > 0):
        raise ValueError(f"the function has one sign at {low:g} and at {high:g}")
    part = 0.5
    for _ in range(_ROOT_STEPS):
        best, value = (a, fa) if abs(fa) < abs(fb) else (b, fb)
        if not value or (least := tolerance * max(abs(a), abs(b)) / abs(b - a)) > 0.5:
            break
        x = a + min(max(part, least), 1 - least) * (b - a)
        if ((fx := float(function(x))) > 0) == (fa > 0):
            c, fc = a, fa
        else:
            c, fc, b, fb = b, fb, a, fa
        a, fa, part = x, fx, 0.5
        along, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        if rise * rise < along and (1 - rise) * (1 - rise) < 1 - along:
            part = fa / (fb - fa) * fc / (fb - fc)
            part += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    return best
