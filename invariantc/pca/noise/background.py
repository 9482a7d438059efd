"""Whether the model of noise describes a residual, which is otherwise a background.

Once its correlations are undone, noise has independent entries of some law. What measurements leave
is more signal, and has fibres of very different sizes.
"""

from collections.abc import Iterable
from contextlib import suppress
from math import inf, sqrt
from typing import Literal

import numpy as np

from invariantc.arrays import Floats, Source, TensorLike, energy_of, source_of, whole
from invariantc.arrays.views import block_product
from invariantc.errors import LimitError
from invariantc.pca.noise.corner import on_corner
from invariantc.pca.noise.covariance import Covariance
from invariantc.pca.noise.flip_flop import Whitened, free_fibres
from invariantc.pca.noise.model import noise_model
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import unfolded
from invariantc.solvers.slices import scaled_block

_TESTED_ENTRIES = 2**15  # which show the fibres' sizes well enough, in some milliseconds
# The variance of the fibres' sizes over that for independent entries. Noise reaches 1.1, and the
# measured tensors of the benchmarks 1.5 to 300.
_OVERDISPERSED = 1.4
_SCREENED_ENTRIES = 2**13  # which take a millisecond
_ALIKE_SLICES = 0.2  # the cosine of neighbours, up to which it adds under a tenth to that variance
_PLAINLY = 1.8  # that variance after two rounds of whitening, where noise reaches 1.3
_FEWEST_LEFT = 500  # that whitening must leave; a smooth signal shrinks to a few directions
_LONG_ENOUGH = 16  # of a long mode that is cut short; fewer say little of the others
_FEW_SPIKES = 4  # leading directions of the longest mode, among which those of spikes lie
_LEAST_REST = 0.05  # of the energy; noise leaves more beyond them, and smooth measurements less
_LIVE = 1e-9  # of the largest entry; smaller ones are gaps, or the zeros of an antisymmetry


Kind = Literal["independent", "correlated", "background"]


def kind_of(residual: TensorLike, context: Context) -> Kind:
    """What the residual is, by a corner of it."""
    tensor = source_of(residual)
    if on_corner(_is_plainly_background, tensor, context, most=_SCREENED_ENTRIES):
        return "background"
    return on_corner(_kind, tensor, context, most=_TESTED_ENTRIES)


def is_noise_but_for_spikes(tensor: TensorLike, context: Context) -> bool:
    """Spikes in the quiet directions of correlated noise make its whitened fibres uneven too."""
    return kind_of(tensor, context) != "background" or on_corner(
        _is_noise_beyond_leading, source_of(tensor), context, most=_TESTED_ENTRIES
    )


def _is_noise_beyond_leading(block: Floats) -> bool:
    rows = unfolded(block, mode := int(np.argmax(block.shape)))
    if min(rows.shape) < _LONG_ENOUGH or not rows.all():  # zeros would be filled in
        return False
    leading = np.linalg.svd(rows, full_matrices=False).U[:, :_FEW_SPIKES]
    rest = block - block_product(block_product(block, {mode: leading.T}), {mode: leading})
    is_much = energy_of(rest) > _LEAST_REST * energy_of(block)
    return is_much and kind_of(rest, Context()) != "background"


def is_noise(white: Whitened, residual: Source, context: Context) -> bool:
    """For the residual of a whitened tensor. If directions were dropped, anything would pass."""
    is_shrunk = white.maps and white.tensor.size < _FEWEST_LEFT
    if white.is_truncated or is_shrunk or not white.is_identifiable:
        return False
    return on_corner(_has_even_fibres, residual, context, most=_TESTED_ENTRIES)


def _is_plainly_background(block: Floats) -> bool:
    """After a rough whitening of every mode, which saves finding out which are correlated."""
    if block.size < _SCREENED_ENTRIES // 4 or (sizes := np.abs(block)).min() <= _LIVE * sizes.max():
        return False
    tested = set(range(block.ndim))
    for mode in sorted(range(block.ndim), key=block.shape.__getitem__) * 2:
        rows = unfolded(block, mode)
        if 2 * len(rows) > rows.shape[1]:  # too long for a covariance, so it is only scaled
            inverse = np.vecdot(rows, rows) ** -0.5
            block = scaled_block({mode: inverse}, whole(block.shape), block)
            cosines = np.vecdot(rows[1:], rows[:-1]) * inverse[1:] * inverse[:-1]
            if np.abs(cosines).mean() > _ALIKE_SLICES + rows.shape[1] ** -0.5:
                tested.discard(mode)
        elif (covariance := Covariance.of(rows @ rows.T)).rank < len(rows):
            return False
        else:
            whitener = covariance.vectors @ covariance.principal_whitener()
            block = block_product(block, {mode: whitener})
    return _overdispersion(block, tested) >= _PLAINLY


def _kind(block: Floats) -> Kind:
    tensor, apart = source_of(block), tuple(range(block.ndim))
    context = Context(data=tensor)
    with suppress(LimitError):
        white = (
            noise_model(tensor, None, None, apart, apart, context, True).white
            if block.any()
            else None
        )
        if white and is_noise(white, white.tensor, context):
            return "correlated" if white.maps else "independent"
        if white and white.is_truncated and (part := _short_enough(block, *white.frames)).size:
            return _kind(part)
    return "background"


def _short_enough(block: Floats, mode: int) -> Floats:
    """As many slices of a mode as can be whitened, since part of noise is noise; or else none."""
    count = free_fibres(block.shape, mode) // 2
    is_useful = _LONG_ENOUGH <= count < block.shape[mode]
    return np.take(block, np.arange(count * is_useful), mode)


def _has_even_fibres(block: Floats) -> bool:
    return not block.any() or _overdispersion(block, range(block.ndim)) < _OVERDISPERSED


def _overdispersion(block: Floats, modes: Iterable[int]) -> float:
    """The most of any of these modes' fibres, less twice its standard error."""
    is_live = (sizes := np.abs(block)) > _LIVE * sizes.max()
    sizes = np.minimum(sizes, 2 * sqrt(np.square(sizes[is_live]).mean()))
    sizes = (sizes - sizes[is_live].mean()) * is_live
    if not (total := energy_of(sizes)):
        return inf
    excesses = (
        energy_of(sizes.sum(axis=k)) / total - sqrt(8 * block.shape[k] / block.size) for k in modes
    )
    return max(excesses, default=0.0)
