"""The checks of estimators whose data are a matrix of samples by features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, epsilon
from invariantc.errors import DataError
from invariantc.models.real_data import sample_array
from invariantc.models.validation import checked_tensor

_ROUNDINGS = 4  # that an entry is taken to have been through; more would hide faint channels


class SampleMatrix(NamedTuple):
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


def training_samples(estimator: BaseEstimator, given: ArrayLike) -> SampleMatrix:
    """The data of ``fit``, whose number of features the estimator remembers."""
    table = _validated(estimator, given, least=2)
    estimator.n_features_in_ = table.values.shape[1]
    return table


def new_samples(estimator: BaseEstimator, given: ArrayLike) -> Floats:
    """Data for a fitted estimator, which must have as many features as it was fitted to."""
    check_is_fitted(estimator)
    values = _validated(estimator, given, least=1).values
    if values.shape[1] != estimator.n_features_in_:
        raise DataError(
            f"X has {values.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return values


def _validated(estimator: BaseEstimator, given: ArrayLike, least: int) -> SampleMatrix:
    if isinstance(given, np.ma.MaskedArray):  # scikit-learn would drop the mask
        checked_tensor(given, "X")
    kept_types = [np.float64, np.float32, np.float16]
    array = sample_array(given, dtype=kept_types, ensure_min_samples=least, estimator=estimator)
    return SampleMatrix(checked_tensor(array, "X"), _ROUNDINGS * epsilon(array.dtype))
