"""A tensor that is held as the coordinates and values of some of its entries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from invariantc.arrays.adapters import toolbox
from invariantc.arrays.blocks import Floats, Slices, Stored
from invariantc.arrays.patterns import ABSENT, Groups, Integers, Pattern, stacked
from invariantc.arrays.source import FLOAT64, Compute, Deflation, Source
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.tiles import Scanned
from invariantc.compiler.ir.spec import Entries, TensorSpec, checked_shape
from invariantc.errors import DataError, ShapeError


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A number, or an array, at each entry of a pattern."""

    pattern: Pattern
    values: NDArray[np.float64]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class SparseTensor(Table, Source):
    """A tensor that is zero except at the stored entries. It never changes.

    Parameters
    ----------
    indices
        The coordinates, one row for each entry. None may be repeated or out of range.
    values
        A real number for each entry. Both are copied, and keep their order.
    shape
        The size of each mode. Their product may be any size.

    Examples
    --------
    >>> import invariantc as ic
    >>> X = ic.SparseTensor([[0, 0, 0], [7, 5, 99_999]], [3, 4], shape=(10**5,) * 3)
    >>> ic.evaluate(ic.melon(), X)
    25.0
    """

    dtype: np.dtype[Any]
    """The type whose rounding the values have. They are held in float64."""

    has_gaps = False  # whether the entries that are not stored are missing; programs read zeros
    is_sparse, is_lazy, is_native = True, False, True

    def __init__(self, indices: ArrayLike, values: ArrayLike, shape: Iterable[int]) -> None:
        pattern = _checked_pattern(indices, checked_shape(shape))
        vars(self).update(vars(SparseTensor.on(pattern, *_checked_values(values, pattern))))

    @staticmethod
    def on(
        pattern: Pattern, values: NDArray[np.float64], dtype: np.dtype[Any] = FLOAT64
    ) -> SparseTensor:
        """Build without any check or copy, for callers that hand over the values."""
        tensor = object.__new__(SparseTensor)
        values.flags.writeable = False
        vars(tensor).update(pattern=pattern, values=values, dtype=dtype)
        return tensor

    @staticmethod
    def of(tensor: Any) -> SparseTensor:
        """From a sparse array of SciPy, pydata or pyttb, or the non-zero entries of a dense one.

        Entries that SciPy holds more than once are an error here: call ``sum_duplicates()`` first.
        """
        if not is_sparse(tensor):
            array = _numbers(toolbox.unwrapped(tensor, "the tensor"), "the tensor")
            indices = np.argwhere(array)
            return SparseTensor(indices, array[tuple(indices.T)], array.shape)
        if (fill := getattr(tensor, "fill_value", 0)) != 0:
            raise DataError(
                f"absent entries must be zero, but the fill value is {fill}. Call todense() for "
                "an array."
            )
        return SparseTensor.stored_in(tensor)

    @staticmethod
    def stored_in(tensor: Any) -> SparseTensor:
        """The stored entries of a sparse array of any kind, whatever the others stand for."""
        if isinstance(tensor, SparseTensor):
            return tensor
        if toolbox.is_sptensor(tensor):
            indices = tensor.subs if tensor.subs.size else []
            return SparseTensor(indices, tensor.vals.ravel(), tensor.shape)
        coo = tensor.asformat("coo")
        return SparseTensor(np.transpose(coo.coords), coo.data, coo.shape)

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        """The shape of the formed tensor."""
        return self.pattern.shape

    @property
    def indices(self) -> Integers:
        """The coordinates, one row for each entry."""
        pattern = self.pattern
        return pattern.keep("indices", lambda: _frozen(np.array(pattern.columns, np.int64)).T)

    @property
    def spec(self) -> TensorSpec:
        """What :func:`invariantc.compile` takes as this operand's shape."""
        return TensorSpec(self.shape, storage=Entries(self.pattern.count))

    def with_values(self, values: ArrayLike) -> SparseTensor:
        """Other values at the same entries, which then need no checking or sorting again."""
        return SparseTensor.on(self.pattern, *_checked_values(values, self.pattern))

    def holding(self, values: NDArray[np.float64]) -> Self:
        """As :meth:`with_values`, without any check or copy."""
        return self.with_attributes(**vars(SparseTensor.on(self.pattern, values)))

    def form(self) -> NDArray[np.float64]:
        """The tensor as an array."""
        if (needed := FLOAT64.itemsize * np.prod(self.shape, dtype=float)) > resolve_limit(None):
            raise DataError(f"an array of shape {self.shape} would take {needed:.3g} bytes.")
        return self[tuple(slice(0, size) for size in self.shape)]

    def __getitem__(self, block: tuple[slice, ...]) -> NDArray[np.float64]:
        """A block as an array, given a slice with a start and a stop for each mode."""
        if isinstance(block, Stored) and block.pattern is self.pattern:
            return self.values
        columns = [column - cut.start for column, cut in zip(self.pattern.columns, block)]
        array = np.zeros([cut.stop - cut.start for cut in block])
        inside = np.all([(c >= 0) & (c < size) for c, size in zip(columns, array.shape)], axis=0)
        array[tuple(column[inside] for column in columns)] = self.values[inside]
        return array

    @property
    def absent(self) -> int:  # type: ignore[override]
        """The entries that are missing, and not zero, by not being stored."""
        return self.size - self.pattern.count if self.has_gaps else 0

    def operand(self, load: bool = False) -> Self:
        return self

    def to_array(self) -> NDArray[np.float64]:
        """As :meth:`form`, but with NaN for the entries that are missing."""
        array = self.form()
        if self.has_gaps:
            array.fill(np.nan)
            array[self.pattern.columns] = self.values
        return array

    def blocks(
        self,
        limit: int,
        region: Slices | None = None,
        others: Sequence[Source] = (),
        in_tiles: bool = False,
    ) -> Iterator[Scanned]:
        if self.pattern.count:
            block = Stored(self.pattern)
            yield block, [tensor.read(block) for tensor in (self, *others)]

    def map_blocks(self, compute: Compute, limit: int, others: Sequence[Source] = ()) -> Self:
        block = Stored(self.pattern)
        return self.holding(compute(block, self.values, *(each.read(block) for each in others)))

    def mirrored(self, first: int, second: int) -> Self:
        mirrors = mirror_entries(self.pattern, first, second)
        values = taken(self.values, mirrors)
        return self.holding(np.where(mirrors == ABSENT, np.nan, values) if self.absent else values)

    def less(self, weights: Floats, factors: Sequence[Floats], limit: int) -> Self:
        """The result is dense, so it holds its stored entries, and the rest as a deflation.

        MTTKRPs and tests of significance allow for that. Other programs see the stored entries
        alone, which is enough for a start.
        """
        zeros = self.holding(np.zeros_like(self.values))
        fitted = Source.less(zeros, -weights, factors, limit).read(Stored(self.pattern))
        rest = self.holding(self.values - fitted)
        if known := self.deflation:
            weights, fitted = np.append(known.weights, weights), known.fitted + fitted
            factors = [np.hstack(pair) for pair in zip(known.factors, factors)]
        return rest.with_attributes(deflation=Deflation(weights, list(factors), fitted))

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        """An array of this shape can be vast, so it is never made by accident."""
        raise DataError("a SparseTensor is held as its entries. Call its form() for an array.")

    def __repr__(self) -> str:
        return f"<SparseTensor of shape {self.shape}, with {self.pattern.count} entries>"


def is_sparse(given: object) -> bool:
    """Whether this is a ``SparseTensor``, or a sparse array of SciPy, pydata or pyttb."""
    return (
        isinstance(given, SparseTensor) or hasattr(given, "asformat") or toolbox.is_sptensor(given)
    )


def taken(array: NDArray[np.float64], rows: Integers) -> NDArray[np.float64]:
    """Rows of an array, with zeros for those that are ``ABSENT``."""
    if not len(array):
        return np.zeros((len(rows), *array.shape[1:]))
    found = array.take(rows, axis=0, mode="clip")
    found[np.flatnonzero(rows == ABSENT)] = 0
    return found


def mirror_entries(pattern: Pattern, first: int, second: int) -> Integers:
    """For each entry, the one that has two of its coordinates exchanged, or ``ABSENT``."""
    swap = {first: second, second: first}
    modes = tuple(swap.get(mode, mode) for mode in range(len(pattern.shape)))
    return pattern.keep(("mirror", modes), lambda: pattern.find(modes, pattern))


def summed(parts: Sequence[Table]) -> SparseTensor:
    """The sum of tables of numbers, whose entries may repeat."""
    groups = Groups(stacked([part.pattern for part in parts]), _all_modes(parts[0].pattern))
    values = np.concatenate([part.values for part in parts])
    total = np.bincount(groups.numbers, values, groups.count)
    return SparseTensor.on(groups.pattern, total.astype(np.float64, copy=False))


def _all_modes(pattern: Pattern) -> tuple[int, ...]:
    return tuple(range(len(pattern.shape)))


def _frozen(array: Integers) -> Integers:
    array.flags.writeable = False
    return array


def _numbers(given: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a regular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold real numbers, but the type is {array.dtype}.")
    is_masked = isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given)
    return np.where(np.ma.getmask(given), np.nan, array) if is_masked else array


def _checked_values(
    given: ArrayLike, pattern: Pattern
) -> tuple[NDArray[np.float64], np.dtype[Any]]:
    values = _numbers(given, "values")
    if values.shape != (pattern.count,):
        raise ShapeError(
            f"values must have one number for each of the {pattern.count} entries, "
            f"but its shape is {values.shape}."
        )
    return values.astype(np.float64), values.dtype


def _checked_pattern(given: ArrayLike, shape: tuple[int, ...]) -> Pattern:
    TensorSpec(shape, storage=Entries(0))
    indices = _numbers(given, "indices")
    if indices.shape == (0,):
        indices = indices.reshape(0, len(shape))
    if indices.ndim != 2 or indices.shape[1] != len(shape):
        raise ShapeError(
            f"indices must have one row for each entry and {len(shape)} columns, one for each "
            f"mode, but its shape is {indices.shape}."
        )
    if indices.dtype.kind not in "iu" and indices.size:
        raise DataError(f"indices must be integers, but the type is {indices.dtype}.")
    columns = _frozen(np.array(indices.T, np.int64, order="C"))
    for column, size in zip(columns, shape):
        if len(column) and not 0 <= column.min() <= column.max() < size:
            entry = int(np.argmax((column < 0) | (column >= size)))
            raise DataError(
                f"entry {entry} has the coordinates {tuple(indices[entry].tolist())}, which are "
                f"out of range for the shape {shape}. Coordinates count from 0."
            )
    pattern = Pattern(list(columns), shape, len(indices))
    pattern.keep("indices", lambda: columns.T)
    groups = Groups(pattern, _all_modes(pattern))
    if groups.count < pattern.count:
        entry = groups.order[groups.starts[np.argmax(np.diff(groups.starts) > 1)]]
        raise DataError(
            f"the coordinates {tuple(indices[entry].tolist())} are repeated. Give each entry "
            "once: add up or average its values first, as SciPy's sum_duplicates() does."
        )
    return pattern
