"""What standardising leaves behind, beyond the centring that differences undo."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import nnls

from invariantc.arrays import Floats, Slices, Source
from invariantc.arrays.conversion import positions, zero_filled
from invariantc.arrays.sparse import absent_count
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.errors import LimitError
from invariantc.graph.canonical import Symmetry
from invariantc.graph.named import melon
from invariantc.pca.cuts import TENSOR, cut_matrices
from invariantc.pca.noise.centring import CENTRED, Fibres
from invariantc.pca.noise.scales import slice_means
from invariantc.runtime.context import Context

Weights = Mapping[int, Floats]

_ONE_SIZE = 0.02  # the variance of the slices' energies, over what Gaussian noise gives
_MOST_SLICES = 1000
_COPIES = 6
_MARGIN = 2
_SHORT = 10
_UNEVEN = 1.5


def slice_energies(tensor: Source, context: Context, has_gaps: bool) -> list[Floats]:
    """The mean square of the observed entries in each slice of each mode."""
    energies, _ = slice_means(tensor, lambda values, _: np.square(zero_filled(values)), context)
    if not has_gaps:
        return energies
    if absent_count(tensor):
        seen, _ = slice_means(tensor, lambda values, _: 1.0 * ~np.isnan(values), context)
        return [energy / np.where(share, share, 1) for energy, share in zip(energies, seen)]
    gaps, _ = slice_means(tensor, lambda values, _: 1.0 * np.isnan(values), context)
    return [energy / np.where(gap < 1, 1 - gap, 1) for energy, gap in zip(energies, gaps)]


def stays_correlated(fibres: Fibres, energies: Floats) -> bool:
    """Whether differences along a centred mode may still be correlated enough to show.

    If its slices differ in scale, dividing each fibre by its own deviation correlates them by a
    small fraction of one over their number.
    """
    is_scaled = fibres.effective > fibres.count * (1 - 1 / fibres.length)
    is_short = fibres.count > _SHORT * fibres.length
    return bool(is_scaled and is_short and energies.max() > _UNEVEN * energies.min())


def lost_scales(
    tensor: Source, energies: Sequence[Floats], symmetry: Symmetry, context: Context
) -> Weights:
    """Weights for the slices of each mode that was centred, and whose slices were then equalised.

    Standardising along a second mode does that. The fibres sum to nearly zero again once the slices
    have their old scales back, and those are the positive weights with the least variable sum.
    """
    shape, size = tensor.shape, math.prod(tensor.shape)
    found: dict[int, Floats] = {}
    for mode, energy in enumerate(energies):
        count, fibres = shape[mode], size // shape[mode]
        if (
            1 < count <= min(fibres / 2, _MOST_SLICES)
            and _COPIES * ENTRY_BYTES * count**2 <= context.own_bytes
            and energy.var() * fibres / 2 < _ONE_SIZE * energy.mean() ** 2
            and (weights := _weights(tensor, mode, context)) is not None
        ):
            found.setdefault(symmetry[mode], weights)
    return {mode: found[name] for mode, name in enumerate(symmetry) if name in found}


def _weights(tensor: Source, mode: int, context: Context) -> Floats | None:
    shape, count = tensor.shape, tensor.shape[mode]
    cut = cut_matrices(melon(len(shape)).terms, len(shape), one_vector=False)[mode]
    try:
        [program] = context.reserve([(cut, {TENSOR: TensorSpec(shape)})])
    except LimitError:
        return None
    [gram] = program.run({TENSOR: context.map(zero_filled, tensor)})
    gram /= np.diag(gram).mean()
    values, vectors = np.linalg.eigh(gram)
    root = (vectors * np.sqrt(values.clip(0))).T
    weights, _ = nnls(np.vstack([root, np.ones(count)]), np.eye(count + 1)[-1], maxiter=30 * count)

    # Independent slices have no combination below the lower edge of the Marchenko-Pastur law.
    by_chance = (1 - count / math.sqrt(math.prod(shape))) ** 2
    plain, least = gram.sum() / count, weights @ gram @ weights / (weights @ weights)
    if plain < CENTRED or _MARGIN * least > by_chance:
        return None
    return np.asarray(weights / weights.max())


def weighted(tensor: Source, weights: Weights, context: Context) -> Source:
    """The slices times their weights, computed when they are read."""

    def compute(block: Slices, values: Floats) -> Floats:
        index = positions(block)
        for mode, each in weights.items():
            values = values * each[index[mode]]
        return values

    return context.lazily(compute, tensor) if weights else tensor
