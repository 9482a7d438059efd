"""A regression's responses and groups, checked and put in the form that a fit computes with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.errors import DataError, ShapeError
from invariantc.models.named_data import plain_responses
from invariantc.models.real_data import own_errors, regular_array
from invariantc.models.validation import checked_tensor, rescaled
from invariantc.solvers.descents.families import FAMILIES, Family, Multinomial

FOR_CLASSES = "binomial", "multinomial"


def _per_sample(values: ArrayLike, name: str, count: int, is_numeric: bool) -> NDArray[Any]:
    """Text or finite numbers, with the samples along axis 0."""
    if np.ma.is_masked(values := plain_responses(values)):
        raise DataError(f"{name} has masked values. Leave those samples out.")
    given = regular_array(values, name)
    if given.ndim not in (1, 2) or not given.size:
        raise ShapeError(
            f"{name} has shape {given.shape}, but it needs a value or a row for each sample."
        )
    if len(given) != count:
        raise ShapeError(f"X has {count} samples along axis 0, but {name} has {len(given)}.")
    if given.dtype.kind == "O" and is_numeric:
        with own_errors(f"{name} must hold numbers: "):
            given = given.astype(float)
    if given.dtype.kind == "O" and not any(isinstance(each, str) for each in given.flat):
        given = np.array(given.tolist())
    if (unusable := ~np.isfinite(given) if given.dtype.kind == "f" else given != given).any():
        sample = np.argwhere(unusable)[0, 0]
        raise DataError(f"{name} is NaN or infinite for sample {sample}. Leave it out.")
    if given.dtype.kind == "O" and not all(isinstance(each, str) for each in given.flat):
        kinds = " and ".join(sorted({type(each).__name__ for each in given.flat}))
        raise DataError(f"Unknown label type: {name} holds {kinds}. Labels are text or numbers.")
    return np.asarray(given)


def checked_responses(y: ArrayLike | None, count: int, family: str, warn: bool) -> NDArray[Any]:
    """A value or a row for each sample. ``warn`` is scikit-learn's, about a single column."""
    if y is None:
        raise DataError("TensorRegression requires y to be passed, but the target y is None.")
    given = _per_sample(y, "y", count, is_numeric=family not in FOR_CLASSES)
    return np.asarray(column_or_1d(given, warn=warn)) if given.shape[1:] == (1,) else given


def checked_groups(groups: ArrayLike | None, count: int) -> NDArray[np.intp] | None:
    """The number of each sample's group, from 0."""
    if groups is None:
        return None
    given = _per_sample(groups, "groups", count, is_numeric=False)
    if given.size != count:
        raise ShapeError(f"groups has shape {given.shape}, but it needs one label for each sample.")
    labels, numbers = np.unique(given.ravel(), return_inverse=True)
    if len(labels) < 2:
        raise DataError("all samples are in one group, but at least 2 are needed to hold one out.")
    return numbers


@dataclass(frozen=True)
class Targets:
    """The responses as ``unit * scales * (values + shift)``, and their distribution.

    Attributes
    ----------
    scales
        For several Gaussian responses, what evens out their spreads.
    classes
        The labels that ``values`` encode.
    """

    values: Floats
    family: Family
    unit: float = 1.0
    shift: float | Floats = 0.0
    scales: Floats | None = None
    classes: NDArray[Any] | None = None

    @classmethod
    def of(cls, given: NDArray[Any], family: str, centre: bool, standardise: bool) -> Targets:
        """From checked responses. Only Gaussian ones can be centred or standardised."""
        if family in FOR_CLASSES:
            return cls._encoded(given)
        values = checked_tensor(given, "y", 1)
        if family == "poisson":
            if values.min() < 0 or not values.any(axis=0).all():
                raise DataError("family='poisson' needs counts: none below zero, and not all zero.")
            return cls(values, FAMILIES[family])
        values, unit = rescaled(values, "y") if values.any() else (values, 1.0)
        shift, scales = np.median(values, axis=0) if centre else 0.0, None
        values = values - shift
        if standardise and values.ndim == 2:
            spreads = np.sqrt(np.square(values).mean(axis=0))
            # A response that varies only by rounding must not be magnified into noise.
            scales = np.where(spreads > FIT_ROUNDING * np.abs(shift), spreads, np.abs(shift))
            scales[scales == 0] = 1
            values, shift = values / scales, shift / scales
        return cls(values, FAMILIES[family], unit, shift, scales)

    @classmethod
    def _encoded(cls, labels: NDArray[Any]) -> Targets:
        try:
            kind = type_of_target(labels, "y", raise_unknown=True)
        except (TypeError, ValueError) as error:
            raise DataError(f"y does not hold class labels: {error}") from error
        if kind.startswith("continuous"):
            raise DataError(
                "Unknown label type: y is continuous, not classes. Use family='gaussian'."
            )
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise DataError("y has only 1 class, but at least two are needed.")
        if len(classes) == 2:
            return cls(codes.astype(np.float64), FAMILIES["binomial"], classes=classes)
        if labels.ndim == 2:
            raise DataError(
                f"y has several columns, which must share two classes, but it has {len(classes)}. "
                "Fit each column on its own, as MultiOutputClassifier does."
            )
        return cls(np.eye(len(classes))[codes], Multinomial(), classes=classes)

    def restored(self, predictor: float | Floats) -> Floats:
        """A predictor of ``values`` as one of the responses."""
        scales = 1.0 if self.scales is None else self.scales
        return np.asarray((predictor + self.shift) * scales * self.unit)
