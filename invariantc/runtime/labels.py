"""A tensor with names for its modes and labels for their positions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import DataError
from invariantc.runtime.sparse import SparseTensor


@dataclass(frozen=True, eq=False, repr=False)
class LabelledTensor:
    """What :func:`invariantc.load` returns for a file that names its modes.

    It is accepted wherever its ``data`` are.

    Attributes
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
        return np.dtype(self.data.dtype)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self.data, SparseTensor):
            raise DataError("this tensor is held as its entries, in its attribute data.")
        return np.array(self.data, dtype, copy=copy)

    def __repr__(self) -> str:
        modes = ", ".join(f"{name}: {size}" for name, size in zip(self.dims, self.shape))
        return f"<LabelledTensor ({modes}){f', {self.missing} missing' * bool(self.missing)}>"


def unlabelled(given: Any, name: str = "the tensor") -> Any:
    """The data of a labelled tensor; anything else as it is."""
    if not isinstance(given, LabelledTensor):
        return given
    if given.missing and isinstance(given.data, SparseTensor):
        raise DataError(
            f"{name} has {given.missing} missing entries. Only TensorCompletion, and detect "
            "without sigma, can leave entries out."
        )
    return given.data
