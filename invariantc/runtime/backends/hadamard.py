"""The compiled loop of a sparse MTTKRP. It has its own module, since Numba is slow to import."""

import numpy as np

from invariantc.arrays import Floats
from invariantc.arrays.patterns import Integers
from invariantc.runtime.jit import compiled_sums


@compiled_sums
def hadamard_sums(
    weights: Floats, starts: Integers, matrices: tuple[Floats, ...], rows: tuple[Integers, ...]
) -> Floats:
    """For each run of entries, the weighted sum of the entrywise products of their ``rows``."""
    width, last = matrices[0].shape[1], len(matrices) - 1
    sums, product = np.zeros((len(starts) - 1, width)), np.empty(width)
    for run in range(len(sums)):
        total = sums[run]
        for entry in range(starts[run], starts[run + 1]):
            weight, row = weights[entry], matrices[0][rows[0][entry]]
            for k in range(1, last):
                other = matrices[k][rows[k][entry]]
                for column in range(width):
                    product[column] = row[column] * other[column]
                row = product
            other = matrices[last][rows[last][entry]]
            for column in range(width):
                total[column] += weight * row[column] * other[column]
    return sums
