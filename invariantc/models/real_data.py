"""Lists, object arrays and data frames as arrays of real numbers. No error prints the data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Complex, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array

from invariantc.arrays import Floats, is_sparse, is_stored
from invariantc.arrays.adapters.sequences import first_ragged
from invariantc.arrays.tables import is_pandas
from invariantc.errors import DataError, ShapeError
from invariantc.models.frames import check_members
from invariantc.models.named_data import plain_responses

_NESTED = list, tuple, np.ndarray


class DataTypeError(DataError, TypeError):
    """The data are of a kind that cannot be used. scikit-learn expects a ``TypeError`` for that."""


@contextmanager
def own_errors(context: str = "") -> Iterator[None]:
    """Turn the complaints of NumPy and of scikit-learn's checks into this package's errors."""
    try:
        yield
    except TypeError as error:
        raise DataTypeError(f"{context}{error}") from error
    except ValueError as error:
        raise DataError(f"{context}{error}") from error


def is_missing(value: Any) -> bool:
    """Whether one value is ``None``, NaN or pandas's ``NA``."""
    return (
        value is None or value is getattr(sys.modules.get("pandas"), "NA", None) or value != value
    )


def regular_array(given: Any, name: str) -> NDArray[Any]:
    """An array that is neither ragged nor complex. It may hold text, and NaN for what is missing.

    Examples
    --------
    >>> regular_array([[1, 2], [3]], "X")
    Traceback (most recent call last):
    invariantc.errors.DataError: X is ragged: X[0] has shape (2,), but X[1] has shape (1,). ...
    """
    check_members(given, name)
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        if found := first_ragged(given):
            raise DataError(
                f"{name} is ragged: {name}{found.first} has shape {found.first_shape}, but "
                f"{name}{found.other} has shape {found.other_shape}. Cut or pad them to one shape."
            ) from None
        raise DataError(f"{name} is not a regular array of numbers: {error}") from error
    check_not_complex(array, name)
    if array.dtype.kind != "O":
        return array
    kinds = _types(array)
    if all(issubclass(kind, Real | str) for kind in kinds):
        return array
    if any(issubclass(kind, _NESTED) or hasattr(kind, "iloc") for kind in kinds):
        return regular_array(array.tolist(), name)
    return np.where(np.vectorize(is_missing, [bool])(array), np.nan, array)


def check_not_complex(array: NDArray[Any], name: str) -> None:
    """The message starts in scikit-learn's words."""
    if any(issubclass(kind, Complex) and not issubclass(kind, Real) for kind in _types(array)):
        raise DataError(
            f"Complex data not supported: {name} has complex values. Take their real part or "
            "their modulus."
        )


def _types(array: NDArray[Any]) -> set[type]:
    return set(map(type, array.flat)) if array.dtype.kind == "O" else {array.dtype.type}


def real_array(given: Any, name: str) -> Any:
    """Numbers, with NaN for what is missing. Masked, sparse and stored data stay as they are."""
    if is_pandas(given) and given.ndim == 2:
        return _frame_values(given, name)
    if isinstance(given, np.ma.MaskedArray) or is_sparse(given) or is_stored(given):
        return given
    array = regular_array(given, name)
    with own_errors(f"{name} must hold real numbers: "):
        return array.astype(np.float64) if array.dtype.kind == "O" else array


def _frame_values(frame: Any, name: str) -> NDArray[Any]:
    """In the narrowest type that holds all the columns, since that tells how they are rounded."""
    types = set(frame.dtypes)
    if types and all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types):
        return np.asarray(frame.to_numpy(np.result_type(*types)))
    columns = []
    for label, column in frame.items():
        title = f"column {label!r} of {name}"
        columns.append(values := real_array(column, title))
        if values.dtype.kind not in "biuf":
            raise DataTypeError(f"{title} must hold real numbers, but its type is {column.dtype}.")
    return np.column_stack(columns) if columns else np.empty(frame.shape)


def sample_array(given: ArrayLike, **options: Any) -> NDArray[Any]:
    """``X`` by scikit-learn's rules and in its words, with samples along axis 0. It may have NaN.

    ``options`` are those of ``check_array``.
    """
    data = real_array(given, "X")
    if not is_sparse(data) and data.ndim < 2:
        raise ShapeError(
            f"Expected 2D array or higher, got {data.ndim}D array instead: X has shape "
            f"{data.shape}. Reshape your data to have the samples along axis 0, with "
            "X.reshape(-1, 1) for one feature or X.reshape(1, -1) for one sample."
        )
    with own_errors():
        array: NDArray[Any] = check_array(data, ensure_all_finite=False, input_name="X", **options)
    return array


def sample_weights(given: ArrayLike | None, count: int) -> Floats | None:
    """A weight for each of ``count`` samples, of which the largest is 1, or ``None`` for none."""
    if given is None:
        return None
    weights = real_array(plain_responses(given), "sample_weight")
    if weights.shape != (count,):
        raise ShapeError(
            f"sample_weight needs a number for each of the {count} samples, but its shape is "
            f"{weights.shape}."
        )
    with own_errors("sample_weight must hold real numbers: "):
        scaled: Floats = np.ma.filled(weights.astype(np.float64), np.nan)
    if not (np.isfinite(scaled).all() and scaled.min() >= 0 and scaled.any()):
        raise DataError("sample_weight must be finite, none below zero, and not all zero.")
    return scaled / float(scaled.max())
