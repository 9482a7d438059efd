"""A tensor with names for its modes and labels for their positions."""

import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.adapters.toolbox import unwrapped
from invariantc.arrays.adapters.xarray_variables import data_of
from invariantc.arrays.modes import Mode, Modes, named_modes, plain_labels
from invariantc.arrays.pytorch import is_torch
from invariantc.arrays.sparse import SparseTensor, is_sparse
from invariantc.errors import DataError, MissingEntriesError, ShapeError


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
    reading : tuple of str
        How the file was read, in a few phrases: which column has the values, and what was dropped.
    unordered : tuple of str
        The modes that were sorted, but whose labels do not tell their order in time, such as months
        in French. Models of time series refuse such a mode as their time.
    """

    data: Any
    dims: tuple[str, ...]
    coords: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    missing: int = 0
    reading: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()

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

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """Plain data; but ``X[rows, ...]``, as scikit-learn takes samples, keeps the labels."""
        rows, *rest = index if isinstance(index, tuple) and len(index) == 2 else (index, None)
        if rest[0] is not Ellipsis or not isinstance(rows, np.ndarray) or rows.ndim != 1:
            return self.data[index]
        if is_sparse(self.data):
            raise DataError(
                "this tensor is held as its entries, so it cannot be split into samples. Split the "
                "indices and the values of its attribute data."
            )
        data, coords = self.data[index], dict(self.coords)
        if self.dims[0] in coords:
            coords[self.dims[0]] = np.asarray(coords[self.dims[0]])[rows]
        missing = int(np.count_nonzero(np.isnan(data))) if self.missing else 0
        return replace(self, data=data, coords=coords, missing=missing)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(unlabelled(self), SparseTensor):
            raise DataError("this tensor is held as its entries, in its attribute data.")
        return np.array(self.data, dtype, copy=copy)

    def __repr__(self) -> str:
        modes = ", ".join(f"{name}: {size}" for name, size in zip(self.dims, self.shape))
        head = f"({modes}){f', {self.missing} missing' * bool(self.missing)}"
        return f"<LabelledTensor {'; '.join([head, *self.reading])}>"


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


def stacked(given: Any, name: str = "the tensor") -> Any:
    """Nested lists as one array, where NumPy's conversion would drop masks or gradients.

    ``DataArray`` members whose names or labels differ are refused.
    """
    if not isinstance(given, list | tuple) or not given or np.isscalar(given[0]):
        return given
    members = [stacked(member, name) for member in given]
    try:
        if all(map(is_torch, members)):
            return sys.modules["torch"].stack(members)
        if any(map(np.ma.is_masked, members)):
            return np.ma.stack(members)
        if named := [each for member in members if (each := data_array(member, name)) is not None]:
            if len(orders := {each.dims for each in named}) > 1:
                raise ValueError(f"their modes are {' and '.join(sorted(map(str, orders)))}")
            sys.modules["xarray"].align(*named, join="exact", copy=False)
    except (ValueError, RuntimeError) as error:
        raise DataError(
            f"the members of {name} do not line up, so make one array of them first: {error}"
        ) from error
    return given


def data_and_gaps(given: Any, name: str = "the tensor") -> tuple[Any, int]:
    """The data without any labels, and how many entries they lack that are missing, not zero.

    That number is above zero only for a ``SparseTensor``. Nothing is read from a file.
    """
    is_incomplete = False
    if isinstance(given, LabelledTensor):
        given, is_incomplete = given.data, bool(given.missing)
    if (array := data_array(given, name)) is not None:
        given = array.variable
    if isinstance(given, getattr(sys.modules.get("xarray"), "Variable", ())):
        given = data_of(given)
    given = stacked(unwrapped(given, name), name)
    if is_sparse(given) and (is_incomplete or np.isnan(getattr(given, "fill_value", 0))):
        given = SparseTensor.stored_in(given)
        return given, prod(given.shape) - len(given.values)
    return given, 0


def unlabelled(given: Any, name: str = "the tensor") -> Any:
    """The data of a ``LabelledTensor`` or a ``DataArray``; anything else as it is."""
    data, gaps = data_and_gaps(given, name)
    if gaps:
        raise MissingEntriesError(
            f"{name} has {gaps} missing entries. Only the decompositions, MultiwayPCA, "
            "TensorCompletion, the models of time series, recover, and detect without sigma, can "
            "leave entries out."
        )
    return data


def modes_of(given: Any) -> Modes:
    """Those of a ``LabelledTensor`` or a ``DataArray``. Anything else has none."""
    if isinstance(given, LabelledTensor):
        if len(given.dims) != given.ndim:
            raise ShapeError(f"the names {given.dims} do not suit the shape {given.shape}.")
        modes = named_modes(given.dims, given.coords)
        for mode, size in zip(modes, given.shape):
            if mode.labels is not None and mode.labels.shape != (size,):
                raise ShapeError(f"{mode.name!r} has {size} positions, but not as many labels.")
        return modes
    if (array := data_array(given)) is None:
        return ()
    return tuple(_mode_of(array.coords, dim) for dim in array.dims)


def _mode_of(coords: Any, dim: Hashable) -> Mode:
    others = [name for name, each in coords.variables.items() if each.dims != (dim,)]
    axis = coords.to_dataset().drop_vars(others).coords
    return Mode(str(dim), plain_labels(axis[dim].values) if dim in axis else None, axis, dim)
