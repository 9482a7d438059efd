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
from invariantc.pca.noise.flip_flop import Whitened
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
_LIVE = 1e-9  # of the largest entry; smaller ones are gaps, or the zeros of an antisymmetry


Kind = Literal["independent", "correlated", "background"]


def kind_of(residual: TensorLike, context: Context) -> Kind:
    """What the residual is, by a corner of it."""
    tensor = source_of(residual)
    if on_corner(_is_plainly_background, tensor, context, most=_SCREENED_ENTRIES):
        return "background"
    return on_corner(_kind, tensor, context, most=_TESTED_ENTRIES)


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
    return "background"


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
