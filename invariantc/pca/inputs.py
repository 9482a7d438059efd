"""The tensor that a driver works on."""

from math import prod

from numpy.typing import ArrayLike

from invariantc.arrays import Source, SparseTensor
from invariantc.arrays.conversion import as_source, within
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import LimitError, ShapeError
from invariantc.runtime.context import Context

_TINY = 2**12


def formed(tensor: SparseTensor, context: Context) -> tuple[Source, Context]:
    """For the tests that compare a tensor with simulated Gaussian ones, which are dense."""
    if not context.can_copy((2, *tensor.shape)):
        raise LimitError(
            f"given sigma, this statistic is compared with dense noise of shape {tensor.shape}, "
            "which does not fit in the memory limit. Call detect without sigma."
        )
    return tensor.form(), Context(context.limit)


def data_tensor(given: ArrayLike, driver: str, memory_limit: float | None) -> Source:
    """The user's tensor, which must have order 3 or more.

    A sparse one is formed if that takes less memory than its entries do, or next to none.
    """
    tensor = as_source(given)
    if len(tensor.shape) < 3:
        raise ShapeError(
            f"{driver} needs a tensor of order 3 or more, but the shape {tensor.shape} "
            f"has order {len(tensor.shape)}."
        )
    if isinstance(tensor, SparseTensor) and prod(tensor.shape) <= max(
        2 * len(tensor.values), _TINY
    ):
        return tensor.form().astype(tensor.dtype, copy=False)
    return within(tensor, resolve_limit(memory_limit))
