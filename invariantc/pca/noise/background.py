"""Whether the model of noise describes a residual, which is otherwise a background.

Once its correlations are undone, noise has independent entries of some law. What measurements leave
is more signal, and has fibres of very different sizes.
"""

from contextlib import suppress
from math import sqrt
from typing import Literal

import numpy as np

from invariantc.arrays import Floats, Source, TensorLike, source_of
from invariantc.errors import LimitError
from invariantc.pca.noise.corner import on_corner
from invariantc.pca.noise.flip_flop import Whitened
from invariantc.pca.noise.model import noise_model
from invariantc.runtime.context import Context

_TESTED_ENTRIES = 2**15  # which show the fibres' sizes well enough, in some milliseconds
# The variance of the fibres' sizes over that for independent entries. Noise reaches 1.1, and the
# measured tensors of the benchmarks 1.5 to 300.
_OVERDISPERSED = 1.4
_FEWEST_LEFT = 500  # that whitening must leave; a smooth signal shrinks to a few directions
_LIVE = 1e-9  # of the largest entry; smaller ones are gaps, or the zeros of an antisymmetry


Kind = Literal["independent", "correlated", "background"]


def kind_of(residual: TensorLike, context: Context) -> Kind:
    """What the residual is, by a corner of it."""
    return on_corner(_kind, source_of(residual), context, most=_TESTED_ENTRIES)


def is_noise(white: Whitened, residual: Source, context: Context) -> bool:
    """For the residual of a whitened tensor. If directions were dropped, anything would pass."""
    is_shrunk = white.maps and white.tensor.size < _FEWEST_LEFT
    if white.is_truncated or is_shrunk or not white.is_identifiable:
        return False
    return on_corner(_has_even_fibres, residual, context, most=_TESTED_ENTRIES)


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
    if not (sizes := np.abs(block)).any():
        return True
    is_live = sizes > _LIVE * sizes.max()
    sizes = np.minimum(sizes, 2 * sqrt(np.square(sizes[is_live]).mean()))
    sizes = (sizes - sizes[is_live].mean()) * is_live
    total = np.square(sizes).sum()
    ratios = ((np.square(sizes.sum(axis=k)).sum(), n) for k, n in enumerate(sizes.shape))
    return all(own < total * (_OVERDISPERSED + sqrt(8 * n / sizes.size)) for own, n in ratios)
