"""The tree of structs, cells and arrays into which every version of MAT-file is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import SparseTensor
from invariantc.io.binary.variables import Variable, array_variable

KIND = "MATLAB file"

Struct = Mapping[str, "Variable | Struct"]
Node = Variable | Struct


@dataclass(frozen=True)
class Cells(Variable):
    """A cell array or a struct array. ``member`` gives a cell by its position in column order."""

    shape: tuple[int, ...] | None = ()
    refusal: str = "is a cell array or a struct array. Save the element as a variable of its own."
    layout: tuple[int, ...] = (0, 0)
    member: Callable[[int], Node] = lambda _: {}


@dataclass(frozen=True)
class Text(Variable):
    """A char array. ``read`` gives its rows, without the blanks that pad them."""


def text(codes: Callable[[], NDArray[Any]]) -> Text:
    """From the UTF-16 code units that ``codes`` gives."""

    def rows() -> list[str]:
        units = np.asarray(codes(), "<u2")
        lines = (
            (row.tobytes().decode("utf-16-le", "replace") for row in units) if units.size else ()
        )
        return [line.rstrip(" \0") for line in lines]

    return Text((), rows, array_variable((), np.dtype(str), rows).refusal)


def opaque(kind: str) -> Variable:
    """An object whose contents the format does not describe."""
    return Variable(
        None if "tensor" in kind.lower() or kind == "dataset" else (),
        refusal=f"is an object of class {kind!r}, which only MATLAB can read. "
        "Save double(X) instead, or struct(X) for a sparse tensor or a DataSet.",
    )


def sparse_matrix(
    shape: tuple[int, ...], starts: NDArray[Any], rows: NDArray[Any], values: NDArray[Any]
) -> SparseTensor:
    """From compressed columns, which may have room for more entries than they hold."""
    counts = np.diff(starts := starts.astype(np.int64))
    is_ordered = len(counts) == shape[1] and starts[0] == 0 and counts.min() >= 0
    if not is_ordered or (total := starts[-1]) > min(len(rows), len(values)):
        raise ValueError("the columns of its sparse matrix do not suit its entries")
    columns = np.repeat(np.arange(shape[1]), counts)
    return checked_entries(shape, rows[:total].astype(np.int64), columns, values[:total])


def checked_entries(
    shape: tuple[int, ...], rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any]
) -> SparseTensor:
    """A sparse matrix. Entries that it cannot have are damage to the file, not the user's error."""
    try:
        return SparseTensor(np.column_stack([rows, columns]), values, shape)
    except ValueError as error:
        raise ValueError(str(error)) from error


def are_counts(numbers: NDArray[Any]) -> bool:
    """Whether all are whole numbers from 1, as MATLAB's sizes and indices are."""
    return bool(np.all((numbers >= 1) & (numbers < 2**62) & (numbers == np.floor(numbers))))
