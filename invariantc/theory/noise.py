"""Drawing the noise of the model."""

from collections.abc import Sequence
from math import comb, factorial, prod, sqrt
from typing import Any

import numpy as np

from invariantc.arrays import Floats
from invariantc.errors import InvariantError
from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.theory.ensembles import Ensemble


def gaussian_noise(shape: Sequence[int], symmetry: Symmetry, random: np.random.Generator) -> Floats:
    """Standard Gaussian entries, averaged over all orders of the symmetric modes."""
    return _averaged(random.standard_normal(shape), symmetry, 0, 1)


def noise_of(
    ensemble: Ensemble, shape: Sequence[int], random: np.random.Generator, batch: Sequence[int] = ()
) -> Any:
    """A draw from an ensemble, or a batch of them along the first axes."""
    if ensemble.cumulants:
        raise InvariantError("cumulants do not say how to draw the entries. Draw them with NumPy.")
    lead, noise = len(batch), random.standard_normal((*batch, *shape, *[2] * ensemble.is_complex))
    if ensemble.is_complex:
        modes = tuple(range(lead, noise.ndim))
        is_haar = ensemble.kind == "haar"
        noise /= np.sqrt(np.square(noise).sum(modes, keepdims=True)) if is_haar else sqrt(2)
        return noise.view(np.complex128)[..., 0]
    noise = _averaged(noise, ensemble.symmetry, lead, -1 if ensemble.is_signed else 1)
    order, trace, total = len(shape), noise, noise
    for count in range(1, ensemble.most_traces + 1):
        # The propagator's terms with so many traces, all alike once they are symmetrised.
        part = trace = np.trace(trace, axis1=-2, axis2=-1)
        for _ in range(count):
            part = np.multiply.outer(part, np.eye(shape[0]))
        ways = comb(order, 2 * count) * factorial(2 * count) / (4**count * factorial(count) ** 2)
        total = total + ways * prod(ensemble.trace_weights(shape[0])[:count]) * part
    return noise if total is noise else _averaged(total, ensemble.symmetry, lead, 1)


def _averaged(noise: Floats, symmetry: Symmetry, lead: int, sign: int) -> Floats:
    """Over all orders of the symmetric modes, with this sign for an exchange of two."""
    for group in mode_groups(symmetry):
        # Every order of a group is an order of all but its last mode, and then one exchange.
        for count, mode in enumerate(group[1:], start=1):
            total = noise.copy()
            for other in group[:count]:
                (np.add if sign > 0 else np.subtract)(
                    total, noise.swapaxes(lead + other, lead + mode), out=total
                )
            total /= count + 1
            noise = total
    return noise
