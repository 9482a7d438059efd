"""How good a rank-one fit Gaussian noise gives, and what a better one says of its own accuracy.

The fit is a Gaussian field on a product of spheres, one for each class of symmetric modes. The
Kac-Rice formula counts its maxima above a level from the mean determinant of its Hessian. At the
saddle point of that mean, the resolvent g of a class with d directions and k modes solves
g (x + d g / k) = 1, and the level is x + sum(d g). So x serves as the variable throughout.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import gammaln, logsumexp

from invariantc.arrays import Floats
from invariantc.graph.canonical import Symmetry
from invariantc.theory.law import root_between

_GRID = np.concatenate([[0], np.geomspace(1e-7, 1e3, 500)])  # for the tail, 50 points a decade
_LARGEST_FIT = 1e100  # its square is still finite, and its p-value is long since zero


def independent_entries(shape: Sequence[int], symmetry: Symmetry) -> int:
    """The entries of a tensor, with mirror images counted once."""
    return math.prod(math.comb(shape[c] + k - 1, k) for c, k in Counter(symmetry).items())


class KacRiceLaw:
    """The best fits to noise of one shape. A fit is counted in units of the noise's size.

    Attributes
    ----------
    entries
        The number of independent entries.
    freedom
        What is left of it after one fit. The residual's energy over this estimates sigma squared.
    edge
        The level below which maxima abound.

    Examples
    --------
    >>> law = KacRiceLaw((100, 100, 100), symmetry=(0, 0, 0))
    >>> round(law.edge, 1), round(law.level(0.01), 1)
    (16.2, 16.8)
    """

    def __init__(self, shape: tuple[int, ...], symmetry: Symmetry) -> None:
        classes = Counter(symmetry)
        self.symmetry = symmetry
        self.entries = independent_entries(shape, symmetry)
        self._classes = [c for c in classes if shape[c] > 1]
        self._directions = np.array([[shape[c] - 1.0] for c in self._classes]).reshape(-1, 1)
        self._modes = np.array([[float(classes[c])] for c in self._classes]).reshape(-1, 1)
        self.freedom = self.entries - 1 - int(self._directions.sum())
        self._lowest, self._levels = 0.0, dict[float, float]()
        if self._slope(np.zeros(1))[0] < -1e-9:
            far = 2 * len(shape) * math.sqrt(max(shape))
            self._lowest = root_between(lambda x: self._slope(np.array([x]))[0], 0, far)
        self.edge = float(self._level(np.array([self._lowest]))[0])

    def shortfall(self, earlier: float) -> float:
        """By what factor a residual understates sigma, if this many more spikes were fitted."""
        left = self.freedom - earlier * (self.entries - self.freedom)
        return math.sqrt(self.freedom / left) if left > 0 else math.inf if earlier else 1.0

    def p_value(self, fit: float) -> float:
        """The chance that noise has a fit this good, when its size is taken from the residual."""
        if fit <= self.edge or self.freedom < 1:
            return 1.0
        start = self._solve(min(fit, _LARGEST_FIT))
        x = start + _GRID * (1 + start)
        density = self._log_density(x)
        count = logsumexp(np.logaddexp(density[1:], density[:-1]), b=np.diff(x) / 2)
        return -math.expm1(-math.exp(min(count, 100)))

    def level(self, chance: float) -> float:
        """The fit that has this p-value."""
        if chance not in self._levels:
            self._levels[chance] = self._level_of(chance)
        return self._levels[chance]

    def _level_of(self, chance: float) -> float:
        high = self.edge + 1
        while self.p_value(high) > chance:
            if (high := 2 * high) > _LARGEST_FIT:
                return math.inf
        return float(root_between(lambda fit: self.p_value(fit) - chance, self.edge, high, 1e-6))

    def dispersed(self, fit: float, dispersion: float) -> float:
        """What a fit counts as, if the variance along it is this many times the noise's."""
        return fit / math.sqrt(dispersion)

    def errors(self, fit: float) -> list[float]:
        """For a stationary fit, each mode's expected squared sine of the angle with the truth."""
        x = np.array([self._solve(min(fit, _LARGEST_FIT)) if fit > self.edge else self._lowest])
        by_class = dict(zip(self._classes, (self._feedback(x) / self._modes)[:, 0].tolist()))
        return [by_class.get(name, 0.0) for name in self.symmetry]

    def strength(self, fit: float) -> float:
        """The spike whose mean best fit is this, above the edge."""
        return self._solve(fit) / math.prod(math.sqrt(1 - error) for error in self.errors(fit))

    def _resolvents(self, x: Floats) -> Floats:
        return np.asarray(2 / (x + np.sqrt(x * x + 4 * self._directions / self._modes)))

    def _feedback(self, x: Floats) -> Floats:
        return np.asarray(self._directions * self._resolvents(x) ** 2)

    def _level(self, x: Floats) -> Floats:
        return np.asarray(x + (self._directions * self._resolvents(x)).sum(0))

    def _slope(self, x: Floats) -> Floats:
        feedback = self._feedback(x)
        return np.asarray(1 - (feedback / (1 + feedback / self._modes)).sum(0))

    def _solve(self, fit: float) -> float:
        return float(root_between(lambda x: self._level(np.array([x]))[0] - fit, self._lowest, fit))

    def _log_density(self, x: Floats) -> Floats:
        """Of the maxima of the fit's magnitude, by x."""
        d, k, g = self._directions, self._modes, self._resolvents(x)
        volume = (math.log(math.pi) / 2 + d / 2 * np.log(k / 2) - gammaln((d + 1) / 2)).sum()
        determinant = (
            (d * g).sum(0) ** 2 / 2
            - ((d * g) ** 2 / (2 * k) + d * np.log(g) + np.log1p(d * g * g / k) / 2).sum(0)
            + np.log(np.maximum(self._slope(x), 1e-300)) / 2
        )
        return np.asarray(math.log(2 / math.pi) / 2 + volume + determinant + self._log_height(x))

    def _log_height(self, x: Floats) -> Floats:
        """Student's density takes the place of the Gaussian, since sigma is estimated."""
        total, left = self.entries, self.freedom
        return np.asarray(
            gammaln(total / 2)
            - gammaln(left / 2)
            + (total - left) / 2 * math.log(2 / left)
            - total / 2 * np.log1p(self._level(x) ** 2 / left)
        )


class KnownSigmaLaw(KacRiceLaw):
    """The same where the size of the noise is known."""

    def _log_height(self, x: Floats) -> Floats:
        return -(self._level(x) ** 2) / 2


@lru_cache(maxsize=64)
def kac_rice_law(shape: tuple[int, ...], symmetry: Symmetry) -> KacRiceLaw:
    """The law, made once for recent shapes."""
    return KacRiceLaw(shape, symmetry)
