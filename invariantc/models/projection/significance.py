"""Whether a multiway principal component has more variance than noise would give it.

Noise may have a covariance in each mode, samples of unequal size or in a series, and outliers. All
of those show outside the components, since components are orthogonal in every mode.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from invariantc.arrays import STEP_ROUNDING, Floats, energy_of
from invariantc.arrays.system.blas import gram_matrix
from invariantc.arrays.views import block_product
from invariantc.models.projection.jackknife import serial_inflation
from invariantc.solvers.outer_products import Components
from invariantc.theory.kac_rice import kac_rice_law

_COMPONENT_TEST_LEVEL = 0.01  # the chance that a component of white noise passes
_NOT_WHITE = 0.1  # the level of each test of whiteness; a false alarm costs only a little power
_PRIOR_ENTRIES = 10  # of the mean size, which steady the measured size of a small sample
_HEAVY_ENTRIES = 4  # a kurtosis: that of Student's t(10), and far beyond chance for a Gaussian's 3
_WINSORISED = 20  # times the median squared score: three deviations, for Gaussian scores


class ComponentTest:
    """The Kac–Rice test of the last of some components of these centred samples."""

    def __init__(self, centred: Floats) -> None:
        self._centred, self._total = centred, energy_of(centred)
        self._varying = int(np.count_nonzero(centred.any(axis=0)))  # constant entries have no noise

    def beats_white(self, fit: Components) -> bool:
        """Against white noise with the mean variance of all other directions."""
        freedom = len(self._centred) - 1
        if (free := (self._varying - fit.rank) * freedom) < 1:
            return False
        noise = max(self._total - fit.energy, STEP_ROUNDING * self._total) / free
        rooms = [size - fit.rank + 1 for size in self._centred.shape[1:]]
        return _is_beyond_chance(fit.weights[-1] ** 2 / noise, [freedom, *rooms])

    def beats_noise(self, fit: Components) -> bool:
        """Also against the noise that shows outside the components, if that is not white."""
        return self.beats_white(fit) and self._beats_structured(fit.factors[1:])

    def _beats_structured(self, factors: Sequence[Floats]) -> bool:
        """With a covariance in each mode, the variance along u ⊗ v is (u ⊗ v⊥)(u⊥ ⊗ v)/(u⊥ ⊗ v⊥).

        That says nothing of vectors, whose components are their covariance.
        """
        widths, modes = [len(f) - f.shape[1] for f in factors], range(len(factors))
        outer, entries = _block(self._centred, factors, along=()), math.prod(widths)
        if not entries or (energy := energy_of(outer)) <= STEP_ROUNDING * self._total:
            return True
        n_samples, sizes = len(outer), np.vecdot(outer, outer) * len(outer) / energy
        is_uneven = sizes.max() * entries > chdtri(entries, _NOT_WHITE / n_samples)
        is_heavy = energy_of(outer * outer) * outer.size > _HEAVY_ENTRIES * energy**2
        sizes = sizes + _PRIOR_ENTRIES / entries if is_uneven else np.ones(n_samples)
        outer /= np.sqrt(sizes)[:, None]

        def squares(*along: int) -> Floats:
            rows = _block(self._centred, factors, along)
            return np.asarray(np.vecdot(rows, rows) / sizes * math.prod(widths[k] for k in along))

        level, inflation = energy_of(outer), _peak_inflation(outer)
        freedom = math.ceil((n_samples - 1) / inflation)
        # The gain of a long mode rests on few fibres, too few to tell a weak correlation from none.
        gains = [
            squares(mode).sum() / level * _upper_ratio(freedom * entries // widths[mode])
            for mode in modes
            if len(modes) > 1
        ] or [1.0]
        own = squares(*modes)  # one sample makes no component, and in heavy tails neither do a few
        if is_uneven or is_heavy or inflation > 1:
            own = np.minimum(own, _WINSORISED * np.median(own) if is_heavy else np.sort(own)[-2])
        # A search has only as much room as there are directions with nearly the greatest variance.
        rooms = [1 + math.ceil(width / max(each, 1)) for width, each in zip(widths, gains)]
        noise = level * math.prod(max(each, 1) for each in gains)
        return _is_beyond_chance(freedom * own.sum() / noise, [freedom, *rooms])


def _peak_inflation(rows: Floats) -> float:
    """How far serial dependence raises the variance of the strongest pattern across the samples.

    The autocorrelations of a short series understate that, but its Gram matrix shows it.
    """
    if (inflation := serial_inflation(rows)) == 1 or len(rows) > rows.shape[1]:
        return inflation
    peak = np.linalg.eigvalsh(gram_matrix(rows))[-1] * (len(rows) - 1) / energy_of(rows)
    return max(inflation, float(peak))


def _upper_ratio(freedom: int) -> float:
    """An upper confidence bound of a variance, over its estimate from so many squares."""
    return float(freedom / chdtri(freedom, 1 - _NOT_WHITE))


def _is_beyond_chance(energy: float, sizes: Sequence[int]) -> bool:
    """For the best rank-one fit to white noise of unit variance and this shape."""
    # A mode with no room left counts as 2, since the noise is measured outside that room as well.
    shape = tuple(max(size, 2) for size in sizes)
    return (
        kac_rice_law(shape, tuple(range(len(shape)))).p_value(math.sqrt(energy))
        < _COMPONENT_TEST_LEVEL
    )


def _block(samples: Floats, factors: Sequence[Floats], along: Sequence[int]) -> Floats:
    """As rows: along the last component in some modes, and outside all components in the others."""
    samples = block_product(samples, {mode + 1: factors[mode][:, -1:].T for mode in along})
    for axis, factor in enumerate(factors, 1):
        if axis - 1 not in along:
            inside = block_product(block_product(samples, {axis: factor.T}), {axis: factor})
            samples = np.subtract(samples, inside, out=inside)
    return samples.reshape(len(samples), -1)
