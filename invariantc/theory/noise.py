"""Drawing the noise of the model."""

from collections.abc import Sequence

import numpy as np

from invariantc.arrays import Floats
from invariantc.graph.canonical import Symmetry, mode_groups


def gaussian_noise(shape: Sequence[int], symmetry: Symmetry, random: np.random.Generator) -> Floats:
    """Standard Gaussian entries, averaged over all orders of the symmetric modes."""
    noise = random.standard_normal(shape)
    for group in mode_groups(symmetry):
        # Every order of a group is an order of all but its last mode, and then one exchange.
        for count, mode in enumerate(group[1:], start=1):
            total = noise.copy()
            for other in group[:count]:
                total += noise.swapaxes(other, mode)
            total /= count + 1
            noise = total
    return noise
