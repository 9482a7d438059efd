"""A block that stands for a tensor in the tests of its noise."""

import math
from collections.abc import Callable
from typing import TypeVar

from invariantc.arrays import Floats, Source, whole
from invariantc.arrays.views import window
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.runtime.context import Context

Found = TypeVar("Found")

_ENOUGH_ENTRIES = 2**24  # of a block; a correlation that so many do not show is below 0.001
_LEAST_SIDE = 8  # of a block's other modes, so that some are left beside a signal's directions
_BLOCK_COPIES = 4  # of a block while it is whitened and unfolded


def on_corner(
    measure: Callable[[Floats], Found],
    tensor: Source,
    context: Context,
    last: int | None = None,
    most: int = _ENOUGH_ENTRIES,
) -> Found:
    """Of as large a block as there is room for, wherever that lies. One mode is cut ``last``."""
    shape, room = list(tensor.shape), context.own_bytes // (_BLOCK_COPIES * ENTRY_BYTES)
    while math.prod(shape) > min(max(room, 1), most):
        cuts = ((k != last and size > _LEAST_SIDE, size, k) for k, size in enumerate(shape))
        *_, size, mode = max(cuts)
        shape[mode] = size * 3 // 4
    if not tensor.is_remote:
        return measure(tensor.copied(context.scan_bytes, whole(tuple(shape))))
    return window(tensor, whole(tuple(shape))).scan_fibres(
        range(tensor.ndim),
        lambda parts: measure(next(iter(parts))[1][0]),
        lambda first, _: first,
        math.prod(shape),
        context.own_bytes,
    )
