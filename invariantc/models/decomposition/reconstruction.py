"""A fitted tensor as an array: a new one, or one in a file that is filled block by block."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from invariantc.arrays import Floats, as_tensor, whole
from invariantc.arrays.blocks import cover, tile_within
from invariantc.arrays.system.memory import resolve_limit
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import LimitError, ShapeError
from invariantc.runtime.context import Context
from invariantc.solvers.descents.low_rank import LowRank

_LARGEST_TILE = 2**24  # entries that are written at once: 128 MB, past which no file gains


def reconstructed(
    form: LowRank, out: Any, limit: int | None, expected: Callable[[Floats], Floats]
) -> Floats:
    """The ``expected`` entries, given the decomposition's. Only ``out`` keeps to the ``limit``."""
    shape, limit = tuple(map(len, form.factors)), resolve_limit(limit)
    if out is None:
        if (needed := ENTRY_BYTES * prod(shape)) > (most := max(limit, resolve_limit(None))):
            raise LimitError(
                f"the fitted tensor would take {needed:,} bytes, and there is room for {most:,}. "
                "Give reconstruct an array in a file as out, or use factors_."
            )
        return expected(type(form)(form.blocks, Context(2 * most)).form())
    if getattr(out, "shape", None) != shape or np.dtype(out.dtype).kind != "f":
        raise ShapeError(f"out must be an array of floats with the shape {shape}.")
    layout = as_tensor(out, "out").best_layout()
    tile = tile_within(whole(shape), layout.chunk, min(Context(limit).room, _LARGEST_TILE))
    for block in cover(whole(shape), tile, layout.is_reversed):
        out[block] = expected(form.block(block))
    filled: Floats = out
    return filled
