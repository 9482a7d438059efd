"""The tensor that a driver works on."""

import numpy as np

from invariantc.arrays import Given, Source, as_source, source_of, zero_filled
from invariantc.arrays.reductions import check_finite
from invariantc.errors import DataError, LimitError, ShapeError
from invariantc.runtime.context import Context

_ALWAYS_FORMED = 2**12  # entries; dense programs on so few are quicker than sorting coordinates
_SAFE_MAGNITUDE = 2.0**16  # its powers up to the 32nd, and their sums, stay within float64
_SIMULATED = (
    "given sigma, this statistic is compared with dense noise {}. Call detect without sigma."
)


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


def formed(tensor: Source, context: Context, why: str = _SIMULATED) -> tuple[Source, Context]:
    """A sparse tensor as an array, for what cannot do without one."""
    if not tensor.is_sparse:
        return tensor, context
    if not context.can_copy((2, *tensor.shape)):
        raise LimitError(
            why.format(f"of shape {tensor.shape}, which does not fit in the memory limit")
        )
    dense = source_of(tensor.to_array())
    return dense, context.with_data(dense)


def check_observed(data: Source, context: Context) -> tuple[float, int]:
    """The largest magnitude, and the number of missing entries, which must not be all."""
    largest, missing = check_finite(data, context.scan_bytes, allow_missing=True)
    if missing == data.size:
        raise DataError("every entry of the tensor is missing (NaN).")
    return largest, missing


def without_gaps(data: Source, context: Context) -> tuple[Source, Source, Context]:
    """The tensor with zeros for its missing entries, and one that is 1 at all the others."""
    if not data.absent:
        data, context = formed(data, context, "NaN beside absent zeros needs a dense tensor {}.")
    data = data.with_attributes(has_gaps=False) if data.absent else data
    filled = context.map(zero_filled, data)
    return filled, context.map(lambda values: 1.0 * ~np.isnan(values), data), context
