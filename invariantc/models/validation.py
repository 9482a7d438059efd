"""The checks that estimators make of their data and their ranks."""

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from invariantc.arrays import Alike, Floats, Source, as_tensor, source_of, whole
from invariantc.arrays.blocks import native
from invariantc.arrays.reductions import check_finite
from invariantc.arrays.tables import is_pandas
from invariantc.errors import DataError, InvariantError, ShapeError, whole_number
from invariantc.models.real_data import real_array
from invariantc.runtime.context import Context

Rank = int | Sequence[int] | str

# Within this many powers of two from 1, high powers of the entries neither overflow nor vanish.
_SAFE_EXPONENT = 40
_NEEDS_EVERY_ENTRY = (
    "(NaN or masked) at {}. This model needs every entry: fill them in first by tensor completion, "
    "with TensorCompletion."
)


def dense_source(given: ArrayLike, name: str = "the tensor", least_order: int = 2) -> Source:
    """A dense tensor of real numbers, of which nothing has been read or converted yet."""
    if issparse(given):
        raise DataError(f"{name} is sparse, but this model needs a dense array. Use .toarray().")
    source = as_tensor(real_array(given, name) if is_pandas(given) else given, name)
    if len(source.shape) < least_order:
        raise ShapeError(f"{name} needs at least {least_order} axes; its shape is {source.shape}.")
    return source


def checked_tensor(given: ArrayLike, name: str = "the tensor", least_order: int = 2) -> Floats:
    """A finite array in contiguous float64. It may be the user's own, so never write to it.

    Examples
    --------
    >>> checked_tensor([[1, 2], [3, np.nan]])
    Traceback (most recent call last):
    invariantc.errors.MissingEntriesError: the tensor has a missing entry (NaN or masked) at ...
    """
    return finite(held_array(dense_source(given, name, least_order)), name)


def held_array(source: Source, keeps_layout: bool = False) -> Floats:
    """In contiguous float64. With ``keeps_layout``, an array in Fortran's order is not copied."""
    array = source[whole(source.shape)]
    stays = keeps_layout and not source.is_lazy and array.flags.f_contiguous
    return native(array.T).T if stays else native(array)


def finite(tensor: Alike, name: str = "the tensor", context: Context | None = None) -> Alike:
    """The tensor, unless it has NaN or an infinity. Its energy shows that it has none."""
    context = context or Context()
    if not math.isfinite(context.energy(tensor)):
        check_finite(source_of(tensor), context.scan_bytes, name, False, _NEEDS_EVERY_ENTRY, True)
    return tensor


def rescaled(
    tensor: Alike, name: str = "the tensor", context: Context | None = None
) -> tuple[Alike, float]:
    """The tensor in a unit that is safe to compute in, and that unit. Refuses a zero tensor.

    The unit is a power of two, so nothing is rounded. For ordinary data it is 1, without a copy.
    """
    context = context or Context()
    if 2.0**-_SAFE_EXPONENT < context.energy(tensor) < 4.0**_SAFE_EXPONENT:
        return tensor, 1.0
    largest, _ = check_finite(source_of(tensor), context.scan_bytes, name)
    if not largest:
        raise DataError(f"{name} is zero everywhere, so it has no components to find.")
    exponent = math.frexp(largest)[1] - 1
    if abs(exponent) <= _SAFE_EXPONENT:
        return tensor, 1.0
    return context.map_blocks(lambda _, v: np.ldexp(v, -exponent), tensor), math.ldexp(
        1.0, exponent
    )


def checked_rank(rank: object, name: str = "rank") -> int | None:
    """One whole number from 1, or ``None`` for ``"auto"``."""
    if isinstance(rank, str) and rank == "auto":
        return None
    if isinstance(rank, bool) or not isinstance(rank, Integral) or int(rank) < 1:
        raise InvariantError(f"{name} must be one whole number from 1, or 'auto'; got {rank!r}.")
    return int(rank)


def checked_ranks(rank: object, shape: Sequence[int], name: str = "rank") -> tuple[int, ...] | None:
    """A number for each mode, at most its dimension, or ``None`` for ``"auto"``.

    Examples
    --------
    >>> checked_ranks(2, (4, 5, 6)), checked_ranks("auto", (4, 5, 6))
    ((2, 2, 2), None)
    """
    if isinstance(rank, str) and rank == "auto":
        return None
    if isinstance(rank, np.ndarray):
        rank = rank.tolist()
    if isinstance(rank, Integral):
        rank = [rank] * len(shape)
    if isinstance(rank, str) or not isinstance(rank, Sequence):
        raise InvariantError(
            f"{name} must be a whole number, one for each mode, or 'auto'; got {rank!r}."
        )
    if len(rank) != len(shape):
        raise ShapeError(
            f"{name} {tuple(rank)} has {len(rank)} entries, but the shape {tuple(shape)} has "
            f"{len(shape)} modes. Give one for each mode, or a single number for all."
        )
    ranks = tuple(whole_number(each, name, 1, InvariantError) for each in rank)
    for mode, (each, size) in enumerate(zip(ranks, shape)):
        if each > size:
            raise ShapeError(
                f"{name} {each} is above the dimension {size} of mode {mode}. Use at most {size} "
                f"there, as in {name}={tuple(map(min, ranks, shape))}."
            )
    return ranks
