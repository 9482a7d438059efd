"""What standardising leaves behind, beyond the centring that differences undo."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import scipy  # its parts load on first use

from invariantc.arrays import Floats, Source, zero_filled
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import LimitError
from invariantc.graph.canonical import Symmetry
from invariantc.pca.noise.centring import CENTRED, FibreSums
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import gram
from invariantc.solvers.slices import slice_means

Weights = Mapping[int, Floats]

_ONE_SIZE = 0.02  # the variance of the slices' energies, over what Gaussian noise gives
_MOST_SLICES = 1000  # nonnegative least squares takes their cube, and past this takes seconds
_GRAM_COPIES = 6  # the Gram matrix, its eigenvectors, its root, and what nnls makes of that
_BELOW_CHANCE = 2  # the factor by which a weighted sum must be below the Marchenko-Pastur edge
_MANY_FIBRES = 10  # for each slice; with fewer, so small a correlation does not show
_UNEVEN = 1.5  # the largest slice's energy over the least, from which that correlation counts


def mean_squares(tensor: Source, context: Context, has_gaps: bool) -> list[Floats]:
    """The mean square of the observed entries in each slice of each mode."""
    energies, _ = slice_means(lambda _, values: np.square(zero_filled(values)), tensor, context)
    if not has_gaps:
        return energies
    if tensor.absent:
        seen, _ = slice_means(lambda _, values: 1.0 * ~np.isnan(values), tensor, context)
        return [energy / np.where(share, share, 1) for energy, share in zip(energies, seen)]
    gaps, _ = slice_means(lambda _, values: 1.0 * np.isnan(values), tensor, context)
    return [energy / np.where(gap < 1, 1 - gap, 1) for energy, gap in zip(energies, gaps)]


def stays_correlated(fibres: FibreSums, energies: Floats) -> bool:
    """Whether differences along a centred mode may still be correlated enough to show.

    If its slices differ in scale, dividing each fibre by its own deviation correlates them by a
    small fraction of one over their number.
    """
    is_scaled = fibres.effective > fibres.count * (1 - 1 / fibres.length)
    is_short = fibres.count > _MANY_FIBRES * fibres.length
    return bool(is_scaled and is_short and energies.max() > _UNEVEN * energies.min())


def lost_scales(
    tensor: Source, energies: Sequence[Floats], symmetry: Symmetry, context: Context
) -> Weights:
    """Weights for the slices of each mode that was centred, and whose slices were then equalised.

    Standardising along a second mode does that. The fibres sum to nearly zero again once the slices
    have their old scales back, and those are the positive weights with the least variable sum.
    """
    shape, size = tensor.shape, tensor.size
    found: dict[int, Floats] = {}
    for mode, energy in enumerate(energies):
        count, fibres = shape[mode], size // shape[mode]
        if (
            1 < count <= min(fibres / 2, _MOST_SLICES)
            and _GRAM_COPIES * ENTRY_BYTES * count**2 <= context.own_bytes
            and energy.var() * fibres / 2 < _ONE_SIZE * energy.mean() ** 2
            and (weights := _weights(tensor, mode, context)) is not None
        ):
            found.setdefault(symmetry[mode], weights)
    return {mode: found[name] for mode, name in enumerate(symmetry) if name in found}


def _weights(tensor: Source, mode: int, context: Context) -> Floats | None:
    shape, count = tensor.shape, tensor.shape[mode]
    try:
        [program] = context.reserve([(gram(tensor.ndim, mode), {"T": TensorSpec(shape)})])
    except LimitError:
        return None
    [matrix] = program.run({"T": context.map(zero_filled, tensor)})
    matrix /= np.diag(matrix).mean()
    values, vectors = np.linalg.eigh(matrix)
    root = (vectors * np.sqrt(values.clip(0))).T
    weights, _ = scipy.optimize.nnls(
        np.vstack([root, np.ones(count)]), np.eye(count + 1)[-1], maxiter=30 * count
    )

    # Independent slices have no combination below the lower edge of the Marchenko-Pastur law.
    by_chance = (1 - count / math.sqrt(math.prod(shape))) ** 2
    plain, least = matrix.sum() / count, weights @ matrix @ weights / (weights @ weights)
    if plain < CENTRED or _BELOW_CHANCE * least > by_chance:
        return None
    return np.asarray(weights / weights.max())
