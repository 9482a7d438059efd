"""How far independent noise moves a decomposition, and how much of one it can fake.

Sizes are in units of the noise's standard deviation.
"""

from collections.abc import Sequence
from math import log, sqrt

import numpy as np

from invariantc.arrays import Floats
from invariantc.theory.edge import noise_edge


def freedom(size: int, nonzero: int) -> float:
    """The dimension of the unit vectors with that many nonzero entries, counting their choice."""
    return min(size - 1, nonzero - 1 + 2 * nonzero * log(size / nonzero))


def component_errors(
    weights: Floats, factors: Sequence[Floats], freedoms: Sequence[float]
) -> Floats:
    """To first order, the sine of each column's angle to the truth, with a row for each mode.

    For orthogonal components it is √(d − 1)/λ, whatever the gaps between the weights. Collinearity
    in the other modes inflates it, as collinear regressors do.
    """
    grams = [factor.T @ factor for factor in factors]
    errors = np.empty((len(factors), len(weights)))
    for mode, dimension in enumerate(freedoms):
        values, vectors = np.linalg.eigh(np.prod(grams[:mode] + grams[mode + 1 :], axis=0))
        errors[mode] = np.sqrt(dimension * (vectors**2 / np.maximum(values, 1e-30)).sum(axis=1))
    errors /= np.abs(weights)
    return errors


def compounded(errors: Floats) -> Floats:
    """First-order sines by mode, allowing for the signal that the other modes' errors lose."""
    squares = np.minimum(errors, 1) ** 2
    kept = 1 - (squares.sum(axis=0) - squares)
    sines: Floats = np.divide(errors, kept, out=np.ones_like(errors), where=errors < kept)
    return sines


def subspace_errors(spectra: Sequence[Floats], shape: Sequence[int]) -> Floats:
    """To first order, sin Θ of each mode's subspace: (√(d − r) + √r)/λ for its least value λ."""
    errors = np.zeros(len(shape))
    for mode, (values, size) in enumerate(zip(spectra, shape)):
        if (rank := len(values)) < size:
            width = sqrt(size - rank) + sqrt(rank - 1)
            errors[mode] = width / values[-1] if values[-1] else np.inf
    return errors


def weak_mode(
    core: Floats, spectra: Sequence[Floats], shape: Sequence[int], noise: float
) -> int | None:
    """The mode whose last direction noise of this size explains best, if it explains any."""
    margins = {
        mode: values[-1] - noise * _faked_value(core, spectra, shape, mode)
        for mode, values in enumerate(spectra)
        if len(values) < shape[mode]
    }
    return min(
        (mode for mode in margins if margins[mode] < 0), key=margins.__getitem__, default=None
    )


def _faked_value(core: Floats, spectra: Sequence[Floats], shape: Sequence[int], mode: int) -> float:
    """The singular value that noise alone could give the weakest direction of a mode.

    That direction's slice of the all-orthogonal ``core`` can turn to fit noise in its own mode,
    and in as many directions of the others as no stronger slice holds in place.
    """
    squares = np.square(np.take(core, [-1], axis=mode))
    freedoms = [float(shape[mode] - core.shape[mode]), squares.size - 1.0]
    for other, values in enumerate(spectra):
        if other != mode:
            own = squares.sum(axis=tuple(set(range(core.ndim)) - {other}))
            share = np.divide(own, values**2, out=np.zeros_like(own), where=values**2 > 0).sum()
            freedoms.append(float(share) * (shape[other] - len(values)))
    return noise_edge(freedoms)
