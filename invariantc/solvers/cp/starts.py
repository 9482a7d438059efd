"""Starts for a sum of outer products: algebraic, spectral and random ones."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from invariantc.arrays import Floats
from invariantc.arrays.views import block_product
from invariantc.runtime.context import Context
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import unit_columns


def _pencil_start(
    core: Floats,
    rank: int,
    implicit: ImplicitTensor,
    context: Context,
) -> list[Floats] | None:
    """From the eigenvectors of one random slice over another, which is exact without noise."""
    *others, first, second = sorted(range(core.ndim), key=core.shape.__getitem__)
    if not others or core.shape[first] < rank:
        return None
    leading = core[(slice(rank),) * core.ndim]
    slices = []
    for _ in range(2):
        slicers = {
            mode: context.random.standard_normal((1, leading.shape[mode])) for mode in others
        }
        matrix = block_product(leading, slicers).reshape(rank, rank)
        slices.append(matrix if first < second else matrix.T)
    values, vectors = np.linalg.eig(np.linalg.lstsq(slices[1].T, slices[0].T)[0].T)
    rows = np.where(values.imag < 0, vectors.imag, vectors.real)
    columns = np.linalg.lstsq(rows, slices[1])[0].T
    # The dual vectors of those two modes pick out one component each, and so give the others.
    duals = [context.random.standard_normal((size, rank)) for size in core.shape]
    found = {}
    for mode, own in (first, rows), (second, columns):
        embedding = np.eye(core.shape[mode], rank)
        found[mode] = embedding @ own
        duals[mode] = embedding @ np.linalg.pinv(unit_columns(np.asarray(own, float))).T
    found |= {mode: implicit.apply(mode, duals) for mode in others}
    return [unit_columns(found[mode], duals[mode]) for mode in range(core.ndim)]


def core_starts(
    core: Floats, rank: int, implicit: ImplicitTensor, context: Context, is_alone: bool = False
) -> Iterator[list[Floats]]:
    """Endless starts in a tensor's singular vectors. The second is those, or one that is alone."""
    for number in count():
        start = [unit_columns(context.random.standard_normal((size, rank))) for size in core.shape]
        if number == (core.ndim > 2 and not is_alone):
            for factor in start:
                factor[:, : len(factor)] = np.eye(len(factor))[:, :rank]
        elif number % 2 == 0:
            start = _pencil_start(core, rank, implicit, context) or start
        yield start
