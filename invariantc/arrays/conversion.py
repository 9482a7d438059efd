"""Where data enter: whatever users pass becomes a ``Source``, once, and is never copied whole."""

from typing import Any

import numpy as np
from numpy import ma
from numpy.typing import ArrayLike

from invariantc.arrays.adapters.netcdf_variables import sliced_array
from invariantc.arrays.adapters.sequences import other_contents, regular
from invariantc.arrays.blocks import whole
from invariantc.arrays.chunked import Chunked
from invariantc.arrays.complex_tensor import ComplexTensor
from invariantc.arrays.dense import source_of
from invariantc.arrays.labels import data_and_gaps, modes_of, unlabelled
from invariantc.arrays.pytorch import TorchTensor, is_torch
from invariantc.arrays.remote import Remote
from invariantc.arrays.source import LazyTensor, Source
from invariantc.arrays.sparse import SparseTensor, is_sparse
from invariantc.arrays.tables import unstacked
from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import DataError, ShapeError

Given = ArrayLike | Source
"""A tensor as users pass it."""


def as_source(
    given: Given,
    name: str = "the tensor",
    *,
    is_operand: bool = False,
    allow_absent: bool = False,
) -> Source:
    """A non-empty tensor of real numbers, with the names and labels of its modes.

    Nothing is read from a file or a cluster, and entries keep their type. Masked ones are NaN.

    Parameters
    ----------
    name
        What errors call it.
    is_operand
        For a program: entries may be complex, a PyTorch tensor stays in its graph, and a frame of
        numbers is a matrix.
    allow_absent
        Take a table or a sparse array whose absent entries are missing, and not zero.

    Examples
    --------
    >>> source = as_source([[1, 2, 3], [4, 5, 6]])
    >>> source.shape, source.map_reduce(lambda block, values: float(values.max()), 10**6, 0, max)
    ((2, 3), 6.0)
    """
    if type(given) is np.ndarray:
        return _checked(given, name, is_operand)
    if is_operand and isinstance(given, Source):
        return given
    given = unstacked(given, name, numbers_are_a_matrix=is_operand)
    data, gaps = data_and_gaps(given, name) if allow_absent else (unlabelled(given, name), 0)
    if is_sparse(data):
        source: Source = data.with_attributes(has_gaps=True) if gaps else SparseTensor.of(data)
    elif is_operand and isinstance(data, Source):
        source = data
    else:
        source = as_tensor(data, name, is_operand)
    return source.with_attributes(modes=modes) if (modes := modes_of(given)) else source


def as_tensor(given: Given, name: str = "the tensor", is_operand: bool = False) -> Source:
    """The same without labels, for a tensor that must be dense."""
    data = given if type(given) is np.ndarray else unlabelled(given, name)
    if is_sparse(data):
        raise DataError(
            f"{name} is sparse, but this needs an array. Call its form() or toarray() for one."
        )
    if isinstance(data, Source) and data.stored is data:
        return data
    if is_torch(data):
        return TorchTensor(data, name) if is_operand else TorchTensor(data, name).for_host()
    if hasattr(data, "_as_operand"):
        data = data._as_operand()
    if isinstance(data, list | tuple) and data and is_stored(data[0]):
        data = [in_memory(member, name) for member in data]
    data = sliced_array(data, name) or data
    return _checked(data if is_stored(data) else regular(data, name), name, is_operand)


def _checked(array: Any, name: str, is_operand: bool) -> Source:
    if array.dtype.kind == "c" and not is_operand:
        raise complex_values(name)
    if array.dtype.kind not in "biufc":
        raise DataError(f"{name} must hold real numbers, but {other_contents(array)}.")
    if not all(size > 0 for size in array.shape):
        if any(size != size for size in array.shape):
            raise ShapeError(
                f"the shape of {name} is not known yet. Call its compute_chunk_sizes()."
            )
        checked_shape(array.shape)
    source = _source(array)
    return ComplexTensor(source) if array.dtype.kind == "c" and not source.is_complex else source


def _source(array: Any) -> Source:
    if hasattr(array, "__dask_graph__"):
        remote = Remote(array)
        return remote if remote.is_remote else Chunked(remote.array, remote.layout.chunk)
    if not isinstance(array, np.ndarray):
        return Chunked(array, array.chunks)
    values = np.asarray(array)
    if isinstance(array, ma.MaskedArray) and ma.is_masked(array):
        mask = ma.getmaskarray(array)
        return LazyTensor(array.shape, lambda b: np.where(mask[b], np.nan, values[b]), array.dtype)
    return source_of(values)


def is_stored(data: Any) -> bool:
    """Whether data without labels are dense and read by blocks, as from a file."""
    if isinstance(data, Source):
        return not data.spec.storage
    # A frame's columns are attributes too, and one may be named chunks.
    has_chunks = hasattr(data, "chunks") and bool(getattr(data, "shape", None))
    return (has_chunks or bool(sliced_array(data))) and not is_frame(data)


def is_frame(given: Any) -> bool:
    """Whether this is a data frame of any library, such as pandas, Polars or Arrow."""
    return hasattr(type(given), "columns")


def in_memory(data: Any, name: str = "the tensor") -> Any:
    """Data without labels as a NumPy array of their own type, if they are held anywhere else."""
    if not (is_stored(data) or is_torch(data)):
        return data
    source = as_tensor(data, name)
    return source[whole(source.shape)]


def for_host(data: Any, name: str = "X") -> Any:
    """The same for a PyTorch tensor. Data in a file or on a cluster stay there."""
    return in_memory(data, name) if is_torch(data) else data


def complex_values(name: str) -> DataError:
    """The error for a tensor that has them."""
    return DataError(
        f"{name} has complex values, but statistics and estimators need a real tensor. Take their "
        "real part or their modulus."
    )
