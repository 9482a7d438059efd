"""The tensor that a driver works on."""

from invariantc.arrays import Given, Source, as_source, source_of
from invariantc.errors import LimitError, ShapeError
from invariantc.runtime.context import Context

_ALWAYS_FORMED = 2**12  # entries; dense programs on so few are quicker than sorting coordinates
_SAFE_MAGNITUDE = 2.0**16  # its powers up to the 32nd, and their sums, stay within float64


def data_tensor(given: Given, driver: str, limit: int, allow_absent: bool = False) -> Source:
    """The user's tensor, which must have order 3 or more.

    A sparse one is formed if that takes less memory than its entries do, or next to none.
    """
    tensor = as_source(given, allow_absent=allow_absent)
    if tensor.ndim < 3:
        raise ShapeError(
            f"{driver} needs a tensor of order 3 or more, but the shape {tensor.shape} "
            f"has order {tensor.ndim}."
        )
    if (stored := tensor.spec.storage) and tensor.size <= max(2 * stored.count, _ALWAYS_FORMED):
        array = source_of(tensor.to_array())
        return array.with_attributes(dtype=tensor.dtype, modes=tensor.modes)
    return tensor.within(limit)


def in_safe_scale(tensor: Source, largest: float, context: Context) -> tuple[Source, float]:
    """The tensor over a scale at which its powers stay within float64, and that scale."""
    if not largest or 1 / _SAFE_MAGNITUDE < largest < _SAFE_MAGNITUDE:
        if tensor.is_native or not context.can_copy(tensor.shape):
            return tensor, 1.0
        largest = 1.0
    return context.map(lambda values: values / largest, tensor), largest


def formed(tensor: Source, context: Context) -> tuple[Source, Context]:
    """For the tests that compare a tensor with simulated Gaussian ones, which are dense."""
    if not tensor.is_sparse:
        return tensor, context
    if not context.can_copy((2, *tensor.shape)):
        raise LimitError(
            f"given sigma, this statistic is compared with dense noise of shape {tensor.shape}, "
            "which does not fit in the memory limit. Call detect without sigma."
        )
    dense = source_of(tensor.to_array())
    return dense, context.with_data(dense)
