"""The checks of estimators whose data are a matrix of samples by features."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from invariantc.errors import DataError
from invariantc.models.validation import checked_tensor
from invariantc.runtime.arrays import Floats

_ROUNDINGS = 4


class DataTypeError(DataError, TypeError):
    """The data are of a kind that cannot be used. scikit-learn expects a ``TypeError`` for that."""


@contextmanager
def own_errors() -> Iterator[None]:
    """Turn the complaints of scikit-learn's checks into this package's errors."""
    try:
        yield
    except TypeError as error:
        raise DataTypeError(str(error)) from error
    except ValueError as error:
        raise DataError(str(error)) from error


class Table(NamedTuple):
    """Finite samples in contiguous float64. They may be the user's own, so never write to them."""

    values: Floats
    rounding: float
    """The relative error that the type they came in can have left in them."""

    def varying(self) -> NDArray[np.intp]:
        """The columns that are not constant to within rounding. There must be one."""
        low, high = self.values.min(axis=0), self.values.max(axis=0)
        varies = high / 2 - low / 2 > self.rounding * np.maximum(high, -low) / 2
        if not varies.any():
            raise DataError("every column of X is constant, so there are no components to find.")
        return np.flatnonzero(varies)


def training_table(estimator: BaseEstimator, given: ArrayLike) -> Table:
    """The data of ``fit``, whose number of features and their names the estimator remembers."""
    return _validated(estimator, given, reset=True, ensure_min_samples=2)


def new_samples(estimator: BaseEstimator, given: ArrayLike) -> Floats:
    """Data for a fitted estimator, which must have the features that it was fitted to."""
    check_is_fitted(estimator)
    return _validated(estimator, given, reset=False).values


def _validated(estimator: BaseEstimator, given: ArrayLike, **options: object) -> Table:
    if isinstance(given, np.ma.MaskedArray):  # scikit-learn would drop the mask
        checked_tensor(given, "X")
    kept_types = [np.float64, np.float32, np.float16]
    with own_errors():
        array = validate_data(
            estimator, given, dtype=kept_types, ensure_all_finite=False, **options
        )
    return Table(checked_tensor(array, "X"), _ROUNDINGS * float(np.finfo(array.dtype).eps))
