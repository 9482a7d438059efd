"""A tensor with names for its modes and labels for their positions."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import DataError
from invariantc.runtime.sparse import SparseTensor, is_sparse


@dataclass(frozen=True, eq=False, repr=False)
class LabelledTensor:
    """What :func:`invariantc.load` returns for a file that names its modes.

    It is accepted wherever its ``data`` are. The parameters are also its attributes.

    Parameters
    ----------
    data
        An array, an array in a file, or a ``SparseTensor``.
    dims : tuple of str
        The name of each mode.
    coords : dict
        By a mode's name, the label of each position, for the modes that have labels.
    missing : int
        The number of entries that the file left out. They are NaN in an array, and absent from a
        ``SparseTensor``.
    """

    data: Any
    dims: tuple[str, ...]
    coords: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    missing: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each mode."""
        return tuple(self.data.shape)

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the entries."""
        dtype: np.dtype[Any] = np.dtype(self.data.dtype)
        return dtype

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(unlabelled(self), SparseTensor):
            raise DataError("this tensor is held as its entries, in its attribute data.")
        return np.array(self.data, dtype, copy=copy)

    def __repr__(self) -> str:
        modes = ", ".join(f"{name}: {size}" for name, size in zip(self.dims, self.shape))
        return f"<LabelledTensor ({modes}){f', {self.missing} missing' * bool(self.missing)}>"


@dataclass(frozen=True, eq=False)
class UnreadArray:
    """An xarray ``Variable`` that is still in its file, and stays there while blocks are read."""

    variable: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None

    @property
    def ndim(self) -> int:
        """The number of modes."""
        return len(self.shape)

    def __getitem__(self, block: Any) -> NDArray[Any]:
        return np.asarray(self.variable[block].values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)


def data_array(given: Any, name: str = "the tensor") -> Any:
    """``given`` if it is a ``DataArray``, the one variable of a ``Dataset``, or else ``None``."""
    xarray = sys.modules.get("xarray")  # whoever holds one of its arrays has imported it
    if xarray is None:
        return None
    if isinstance(given, xarray.Dataset):
        if len(names := list(given.data_vars)) != 1:
            raise DataError(
                f"{name} is an xarray Dataset with the variables {names}. Pick one, as in "
                "dataset[name], or stack them along a new mode with to_dataarray()."
            )
        return given[names[0]]
    return given if isinstance(given, xarray.DataArray) else None


def _data_of(variable: Any) -> Any:
    # xarray has no public way to ask whether reading ``data`` would load a file.
    is_lazy = isinstance(variable._data, sys.modules["xarray"].core.indexing.ExplicitlyIndexed)
    if variable._in_memory or not is_lazy:
        return variable.data
    sizes = variable.encoding.get("preferred_chunks", {})
    chunks = tuple(min(sizes.get(dim, n), n) for dim, n in zip(variable.dims, variable.shape))
    return UnreadArray(variable, variable.shape, variable.dtype, chunks if sizes else None)


def data_and_gaps(given: Any, name: str = "the tensor") -> tuple[Any, int]:
    """The data without any labels, and how many entries they lack that are missing, not zero.

    That number is above zero only for a ``SparseTensor``. Nothing is read from a file.
    """
    is_incomplete = False
    if isinstance(given, LabelledTensor):
        given, is_incomplete = given.data, bool(given.missing)
    if (array := data_array(given, name)) is not None:
        given = _data_of(array.variable)
    if isinstance(given, list | tuple) and any(map(np.ma.is_masked, given)):
        with suppress(ValueError):  # members of unequal shapes are refused later
            given = np.ma.stack(given)  # NumPy's own conversion would drop the masks
    if is_sparse(given) and (is_incomplete or np.isnan(getattr(given, "fill_value", 0))):
        given = SparseTensor.stored_in(given)
        return given, prod(given.shape) - len(given.values)
    return given, 0


def unlabelled(given: Any, name: str = "the tensor") -> Any:
    """The data of a ``LabelledTensor`` or a ``DataArray``; anything else as it is."""
    data, gaps = data_and_gaps(given, name)
    if gaps:
        raise DataError(
            f"{name} has {gaps} missing entries. Only TensorCompletion, and detect "
            "without sigma, can leave entries out."
        )
    return data
