"""Random-slicing starts for power iteration.

Contracted with random vectors in all modes but two, a sum of outer products becomes a matrix in
which one component tends to stand out, even where their weights are equal.
"""

from collections.abc import Callable

import numpy as np

from invariantc.arrays import Floats
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import unit_columns

Constraint = Callable[[int, Floats], Floats]
"""Takes a mode and columns to the nearest columns that are allowed there, of any length."""

_SLICE_STEPS = 4  # of the power method on a slice, which need only favour its top vector
_DIFFERENCE = 1e-3  # the step of a central difference, whose error is then about 1e-6


def unconstrained(_: int, columns: Floats) -> Floats:
    """Allow any columns."""
    return columns


def random_where_zero(random: np.random.Generator, _: int, columns: Floats) -> Floats:
    """With its generator bound, a constraint that restarts each column whose gradient vanishes."""
    is_nonzero = columns.any(axis=0)
    if is_nonzero.all():
        return columns
    return np.where(is_nonzero, columns, random.standard_normal(columns.shape))


def random_slicing_starts(
    tensor: ImplicitTensor,
    count: int,
    random: np.random.Generator,
    constraint: Constraint = unconstrained,
) -> list[Floats]:
    """A matrix for each mode, whose columns are near the top singular vectors of random slices."""

    def allowed(mode: int, columns: Floats, fallback: Floats | None = None) -> Floats:
        return unit_columns(constraint(mode, columns), fallback)

    factors = [allowed(k, random.standard_normal((n, count))) for k, n in enumerate(tensor.shape)]
    if tensor.symmetric:
        # The slice at a vector is the derivative of the MTTKRP there, so no slice is formed.
        columns, slicers = factors[:2]
        for _ in range(2 * _SLICE_STEPS):
            ahead, behind = (
                tensor.apply(0, [slicers + step * columns] * tensor.order)
                for step in (_DIFFERENCE, -_DIFFERENCE)
            )
            columns = allowed(0, ahead - behind, columns)
        return [columns] * tensor.order
    for mode in [0, 1] * _SLICE_STEPS + list(range(2, tensor.order)):
        factors[mode] = allowed(mode, tensor.apply(mode, factors), factors[mode])
    return factors
