"""Noise whose covariance is a Kronecker product, with a white, diagonal or full factor a mode.

Whitening it multiplies each mode by a matrix, which keeps the ranks of the centres.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import gram, multiplied
from invariantc.solvers.slices import slice_energies

FORM_NAMES = "white", "diagonal", "full"  # by the number of a whitener's axes

_FACTOR_ROUNDS = 10  # of flip-flop, which usually settles in three
# A round's gain in log-likelihood, which is below the price of any parameter.
_FACTORS_SETTLED = 1.0
_FIBRES_PER_SLICE = 2  # for a full factor; with fewer it is close to singular by chance
# Times the median slice's; a Gaussian slice reaches that under 1% of the time.
_UNUSUAL_KURTOSIS = 2
LONGEST_FULL = 2000  # slices; a longer mode's factor takes seconds to decompose, at every step


@dataclass(frozen=True)
class SeparableNoise:
    """The shape of the noise's covariance, whose determinant is 1.

    Attributes
    ----------
    whiteners
        For each mode of a sample the number 1, a vector of factors, or a symmetric matrix.
    penalty
        BIC's price of their parameters, in log-likelihood.
    """

    whiteners: Sequence[Floats]
    penalty: float = 0.0

    @classmethod
    def white(cls, order: int) -> "SeparableNoise":
        """In every mode."""
        return cls([np.ones(())] * order)

    @property
    def is_white(self) -> bool:
        """In every mode."""
        return not any(each.ndim for each in self.whiteners)

    def inverse(self) -> "SeparableNoise":
        """That whose whitening undoes this one's."""
        inverses = (np.linalg.inv(w) if w.ndim == 2 else 1 / w for w in self.whiteners)
        return SeparableNoise([np.asarray(each, float) for each in inverses])

    def whitened(self, samples: Floats, context: Context) -> Floats:
        """Samples along axis 0. They are not copied if the noise is white."""
        matrices = {mode: w for mode, w in enumerate(self.whiteners, 1) if w.ndim == 2}
        samples = multiplied(samples, matrices, context, "whitening")
        for mode, each in enumerate(self.whiteners, 1):
            if each.ndim == 1:
                samples = samples * each.reshape(-1, *[1] * (samples.ndim - 1 - mode))
        return samples

    def refitted(
        self, residuals: Floats, count: int, ridges: Sequence[Floats], context: Context
    ) -> "SeparableNoise":
        """By flip-flop from this one: each mode's best factor by BIC, given the others.

        ``count`` is the number of samples that the ``residuals`` stand for. ``ridges`` are those
        of :func:`outlier_ridges`.
        """
        whiteners, prices = list(self.whiteners), [0.0] * len(self.whiteners)
        entries, last = count * residuals[0].size, math.inf
        for _ in range(_FACTOR_ROUNDS):
            for mode, size in enumerate(residuals.shape[1:]):
                whiteners[mode] = np.ones(())
                rest = SeparableNoise(whiteners).whitened(residuals, context)
                whiteners[mode], prices[mode], variance = _best_factor(
                    rest, mode + 1, entries // size, ridges[mode], context
                )
            found = SeparableNoise(whiteners, sum(prices))
            loss = entries * math.log(variance) / 2 + found.penalty
            if found.is_white or last - loss < _FACTORS_SETTLED:
                break
            last = loss
        return found


def outlier_ridges(centred: Floats, context: Context) -> list[Floats]:
    """For each slice of each mode, a variance to add, as a part of the mode's mean variance.

    A slice that is nearly always zero has little variance, and whitening would turn its rare
    entries into clusters. Its variance is raised by as much as its kurtosis is unusual.
    """
    ridges = []
    fourths = slice_energies(np.square(centred), context)[1:]
    for second, fourth in zip(slice_energies(centred, context)[1:], fourths):
        peaks = fourth / np.maximum(second, tiny := FIT_ROUNDING**2 * second.max())
        usual = _UNUSUAL_KURTOSIS * np.median(peaks / np.maximum(second, tiny))
        ridges.append(np.maximum(peaks / usual - second, 0) / second.mean())
    return ridges


def _best_factor(
    residuals: Floats, axis: int, fibres: int, ridge: Floats, context: Context
) -> tuple[Floats, float, float]:
    """Its whitener, its price, and the variance that is left."""
    size, axes = residuals.shape[axis], None
    if _FIBRES_PER_SLICE * size < fibres and size <= LONGEST_FULL:
        matrix = context.evaluate("noise covariance", gram(residuals.ndim, axis), T=residuals)
        energies = np.diagonal(matrix)
        values, axes = np.linalg.eigh(matrix + np.diag(ridge * energies.mean()))
    else:
        energies = slice_energies(residuals, context)[axis]
        values = energies + ridge * energies.mean()
    # Samples are in a unit of about 1, so that the second floor is their rounding.
    floor = FIT_ROUNDING * max(energies.mean(), FIT_ROUNDING * fibres)
    energies = energies + ridge * energies.mean()
    spectra = [np.maximum(each, floor) for each in (energies.mean(), energies, values)]
    volumes = np.array([np.log(each).mean() for each in spectra])
    prices = np.array([0, size - 1, size * (size + 1) / 2 - 1]) * math.log(fibres) / 2
    form = np.argmin(fibres * size * volumes / 2 + prices)
    factors = np.sqrt(np.exp(volumes[form]) / spectra[form])
    whitener = axes * factors @ axes.T if form == 2 and axes is not None else factors
    return whitener if form else np.ones(()), prices[form], math.exp(volumes[form]) / fibres
