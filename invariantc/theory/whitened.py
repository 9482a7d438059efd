"""The best rank-one fit to Gaussian noise that was whitened by its own Gram matrices.

Whatever its covariance was, a whitened mode's unfolding is a Haar frame. So the Kac-Rice count of
``kac_rice`` changes in two places. A slice lies on a sphere, which thins the tail of the fit, and
bounds it. And the Hessian's rows for that mode are part of a frame, which the saddle point of its
mean determinant takes as a rectangular spherical integral.

For one whitened mode that agrees with simulation. For several, the corrections are added up, which
is conservative: by about 0.3 at 40 × 40 × 40.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from invariantc.arrays import Floats
from invariantc.theory.kac_rice import KacRiceLaw

_SADDLE_STEPS = 400  # of a fixed-point iteration; a level at which it needs more is at the edge
_LEVELS = 150  # at which the density is tabulated; between them its logarithm is nearly straight
_MOST_DEPTH = 30  # minus the logarithm of the part of a slice that a fit leaves; past it, rounding


class WhitenedLaw(KacRiceLaw):
    """For noise without symmetry, of which the ``whitened`` modes have the identity as Gram matrix.

    Examples
    --------
    >>> plain, whitened = KacRiceLaw((40,) * 3, (0, 1, 2)), WhitenedLaw((40,) * 3, (0, 1, 2))
    >>> round(plain.level(0.01), 1), round(whitened.level(0.01), 1)
    (18.1, 17.0)
    """

    def __init__(self, shape: tuple[int, ...], whitened: tuple[int, ...]) -> None:
        super().__init__(shape, tuple(range(len(shape))))
        self._slices = [self.entries / shape[mode] for mode in whitened]
        # Whitening a further mode only lowers the fit, so the longest alone gives a bound too.
        choices = {whitened, (max(whitened, key=shape.__getitem__),)}
        self._tails = [_log_tail(shape, modes) for modes in choices]
        share = -math.expm1(-min(depths[0] for depths, _ in self._tails))
        self._plain_edge, value = self.edge, share * min(self._slices)
        self.edge = min(self.edge, 0.999 * math.sqrt(self.freedom * value / (self.entries - value)))

    def _square(self, fit: float) -> float:
        """Of a fit's value, in units of the root mean square entry and not of the residual's."""
        return self.entries / (1 + self.freedom / fit**2) if fit else 0.0

    def p_value(self, fit: float) -> float:
        if fit <= self.edge:
            return 1.0
        left = 1 - self._square(min(fit, self.entries)) / min(self._slices)
        depth = -math.log(max(left, math.exp(-_MOST_DEPTH)))
        count = min(np.interp(depth, *tail, left=math.inf) for tail in self._tails)
        plain = super().p_value(fit) if fit > self._plain_edge else 1.0
        return min(-math.expm1(-math.exp(min(count, 100))), plain)

    def dispersed(self, fit: float, dispersion: float) -> float:
        """It is the spike before whitening that counts less, whereas its fit may have saturated."""
        least, square = min(self._slices), self._square(min(fit, self.entries))
        square /= dispersion - (dispersion - 1) * min(square / least, 1)
        return math.sqrt(self.freedom * square / (self.entries - square))

    def errors(self, fit: float) -> list[float]:
        """For a fit in units of the noise along it, which whitening does not change."""
        return super().errors(max(fit, self._plain_edge))


@lru_cache(maxsize=64)
def whitened_law(shape: tuple[int, ...], whitened: tuple[int, ...]) -> WhitenedLaw:
    """The law, made once for recent shapes."""
    return WhitenedLaw(shape, whitened)


def _log_tail(shape: Sequence[int], whitened: Sequence[int]) -> tuple[Floats, Floats]:
    """Depths from the edge up, and the logarithm of the mean number of maxima beyond each.

    A fit t has the depth -log(1 - t²/M), where M is the size of the smallest whitened slice.
    """
    least = math.prod(shape) / max(shape[mode] for mode in whitened)
    depths = np.geomspace(max(shape) / least / 4, _MOST_DEPTH, _LEVELS)
    for _ in range(2):  # first to find the edge, and then from there
        fits = np.sqrt(-least * np.expm1(-depths))
        density = _log_density(shape, whitened, fits) + np.log(least / (2 * fits)) - depths
        first = min(int(np.flatnonzero(np.isnan(np.append(np.nan, density)))[-1]), _LEVELS - 2)
        known = depths[first:], np.nan_to_num(density[first:], nan=100)
        edge = depths[max(first - 1, 0)]
        depths = edge + np.geomspace(1e-3 * edge, _MOST_DEPTH - edge, _LEVELS)
    depths, density = known
    falls = np.abs(np.diff(density)) + 1e-9
    pieces = np.maximum(density[1:], density[:-1]) + np.log(
        -np.diff(depths) * np.expm1(-falls) / falls
    )
    return depths, np.logaddexp.accumulate(np.append(pieces, density[-1])[::-1])[::-1]


def _log_sphere(
    dimension: float, known: float, square: Floats | float, radius: Floats | float
) -> Floats:
    """The density of so many coordinates of a point on a sphere, given the two squared lengths."""
    rest = max(dimension - known, 1)
    gammas = gammaln(dimension / 2) - gammaln(rest / 2) - known / 2 * np.log(np.pi * radius)
    return np.asarray(gammas + (rest - 2) / 2 * np.log1p(-square / radius))


def _log_density(shape: Sequence[int], whitened: Sequence[int], fits: Floats) -> Floats:
    """Of the stationary points of the fit; NaN below the edge, where there is no saddle point."""
    sizes, order, squares = np.array(shape, float), len(shape), fits**2
    entries, directions = sizes.prod(), sizes - 1
    slices, fixed = entries / sizes, 1 + directions.sum()

    # The density of the value and of a zero gradient, and the variances of the Hessian's blocks.
    overall = _log_sphere(entries, fixed, squares, entries)
    usual = (entries - squares) / (entries - fixed)
    density, variances = overall, np.multiply.outer(usual, 1 - np.eye(order))
    for mode in whitened:
        size, own = slices[mode], directions[mode]
        density = density - overall + _log_sphere(size, fixed - own, squares, size)
        density += _log_sphere(size - 1, own, 0, size - squares)
        ratios = np.multiply.outer((size - squares) / (size - fixed + own), np.ones((order, order)))
        ratios[:, mode] = ratios[:, :, mode] = size / (size - 1)
        variances *= ratios / usual[:, np.newaxis, np.newaxis]

    frames = np.isin(np.arange(order), whitened) / slices

    def potential(traces: Floats) -> tuple[Floats, Floats]:
        """Of the traces of the resolvent's blocks, with its gradient."""
        fields = (variances * traces[:, np.newaxis]).sum(2)
        roots = np.sqrt(1 + 4 * (loads := traces * fields * frames))
        value = traces * fields / 2 + slices * (roots - 1 - np.log((1 + roots) / 2) - loads)
        slopes = 2 / (1 + roots) - 1
        gradient = (1 + slopes) * fields + (variances * (slopes * traces)[:, np.newaxis]).sum(2)
        return value.sum(1), gradient

    traces, levels = directions / fits[:, np.newaxis], fits[:, np.newaxis]
    for _ in range(_SADDLE_STEPS):
        traces = directions / np.maximum(levels - potential(traces)[1], 1e-3)
    value, gradient = potential(traces)
    scales = traces / np.maximum(directions, 1)
    changes = [
        (potential(traces * (1 + 1e-6 * row))[1] - gradient) * scales for row in np.eye(order)
    ]
    curvature = np.linalg.det(np.eye(order) - np.stack(changes, axis=2) / 1e-6)
    is_saddle = np.isclose(traces * (levels - gradient), directions, 1e-4).all(1) & (curvature > 0)

    entropy = directions * (1 + np.log(np.where(directions, scales, 1)))
    determinant = (levels * traces - entropy).sum(1) - value - np.log(curvature.clip(1e-3)) / 2
    volume = (sizes / 2 * math.log(math.pi) - gammaln(sizes / 2)).sum() + math.log(2)
    return np.where(is_saddle, volume + density + determinant, np.nan)
