"""What the estimators for samples of tensors share: their checks, and Gaussian projections."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import FIT_ROUNDING, Alike, Floats, energy_of, epsilon
from invariantc.arrays.reductions import check_finite
from invariantc.errors import DataError, ShapeError
from invariantc.models.base import ContractionEstimator
from invariantc.models.real_data import sample_array, sample_weights
from invariantc.models.state import Declarations
from invariantc.models.validation import checked_tensor, dense_source, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.slices import scaled

# How many times float64's spacing the error of a computed score or singular value may be, relative
# to the samples' spread. It is generous, as what lies below it is called no variance at all.
_ERROR_GROWTH = 1e4


def checked_samples(X: ArrayLike, shape: tuple[int, ...] | None = None, owner: str = "") -> Floats:
    """Finite samples along axis 0, each of the ``shape`` that ``owner`` was fitted to, if given."""
    if isinstance(X, np.ma.MaskedArray):  # scikit-learn would drop the mask
        X = checked_tensor(X, "X")
    return _of_shape(checked_tensor(sample_array(X, allow_nd=True), "X"), shape, owner)


def samples_with_gaps(
    X: ArrayLike, shape: tuple[int, ...] | None = None, owner: str = ""
) -> Floats:
    """The same with NaN for the entries that are missing."""
    source = dense_source(
        X if isinstance(X, np.ma.MaskedArray) else sample_array(X, allow_nd=True), "X"
    )
    check_finite(source, Context().scan_bytes, "X", allow_missing=True)
    return _of_shape(source.to_array(), shape, owner)


def _of_shape(samples: Floats, shape: tuple[int, ...] | None, owner: str) -> Floats:
    if shape is not None and samples.shape[1:] != tuple(shape):
        raise ShapeError(
            f"X has {samples[0].size} features, but {owner} is expecting {math.prod(shape)} "
            f"features as input: samples of shape {shape} along axis 0, not {samples.shape[1:]}."
        )
    return samples


def weighted_mean(values: Floats, sample_weight: ArrayLike | None) -> float:
    """The mean of all entries, where each sample along axis 0 counts by its weight."""
    means = values.reshape(len(values), -1).mean(axis=1)
    return float(np.average(means, weights=sample_weights(sample_weight, len(values))))


def weighted(
    samples: Alike, sample_weight: ArrayLike | None, context: Context | None = None
) -> Alike:
    """The samples, scaled so that each counts by its weight in a sum of squares."""
    if (weights := sample_weights(sample_weight, samples.shape[0])) is None:
        return samples
    return scaled(samples, {0: np.sqrt(weights)}, context or Context())


@dataclass(frozen=True)
class Centred:
    """Centred samples in a safe unit. A sum of squares up to ``rounding`` counts as 0."""

    deviations: Floats
    mean: Floats
    unit: float
    rounding: float

    @classmethod
    def of(cls, samples: Floats) -> Centred:
        """Refuses samples that do not vary."""
        if len(samples) < 2:
            raise ShapeError("X has 1 sample along axis 0, but at least 2 are needed.")
        if (samples == samples[0]).all():
            raise DataError("X is constant: all its samples are equal, so there is nothing to fit.")
        safe, unit = rescaled(samples, "X")
        # Less one sample, a constant entry is exactly zero, and a large offset costs no accuracy.
        deviations = safe - safe[0]
        shift = deviations.mean(axis=0)
        deviations -= shift
        mean = safe[0] + shift
        varying = mean[deviations.any(axis=0)]
        spread, offset = energy_of(deviations), len(samples) * (varying @ varying)
        rounding = float(epsilon(safe.dtype) ** 2 * (_ERROR_GROWTH**2 * spread + offset))
        return cls(deviations, mean, unit, rounding)


class SampleProjection(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ContractionEstimator,
    ABC,
):
    """An estimator that gives each centred sample's coordinates along orthonormal directions."""

    factors_: list[Floats]
    _first_axis = "sample"
    _stored: Declarations = (
        *("factors_", "mean_", "explained_variance_", "explained_variance_ratio_"),
        *("noise_variance_", "n_iter_", "n_features_in_"),
        *("_n_features_out", "_noise_scale", "_relative_variances"),
    )

    @abstractmethod
    def _coordinates(self, deviations: Floats) -> Floats:
        """A row for each centred sample."""

    @abstractmethod
    def _deviations(self, coordinates: Floats) -> Floats:
        """The centred samples that have these coordinates, and nothing else."""

    def _set_variances(self, data: Centred, coordinates: Floats) -> None:
        """Set the attributes that follow from the coordinates of the training samples."""
        n_samples, self._n_features_out = coordinates.shape
        self.n_features_in_ = data.mean.size
        variances = coordinates.var(axis=0, ddof=1)
        total = energy_of(data.deviations) / (n_samples - 1)
        noise = max(total - variances.sum(), 0) / max(data.mean.size - len(variances), 1)
        self.mean_ = data.mean * data.unit
        self.explained_variance_ratio_ = variances / total
        with np.errstate(over="ignore"):
            self.explained_variance_ = variances * data.unit * data.unit
            self.noise_variance_ = float(noise * data.unit * data.unit)
        noise = max(noise, FIT_ROUNDING * total / data.mean.size)  # so that densities are finite
        self._noise_scale = math.sqrt(noise) * data.unit
        self._relative_variances = np.maximum(variances / noise, 1)

    def _explained(self) -> float:
        return float(self.explained_variance_ratio_.sum())

    def _sample_columns(self, X: Any) -> dict[str, Any]:
        return {"component": self.transform(X)}

    def _centre(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        deviations: Floats = checked_samples(X, self.mean_.shape, type(self).__name__) - self.mean_
        return deviations

    def transform(self, X: ArrayLike) -> Floats:
        """The coordinates of each centred sample, as a row."""
        return self._coordinates(self._centre(X))

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The samples that have these rows of coordinates, and no noise."""
        check_is_fitted(self)
        coordinates = checked_samples(X, (self._n_features_out,), "inverse_transform")
        samples: Floats = self._deviations(coordinates) + self.mean_
        return samples

    def score_samples(self, X: ArrayLike) -> Floats:
        """Each sample's log-density, were its coordinates and the noise independent Gaussians."""
        deviations = self._centre(X) / self._noise_scale
        coordinates = self._coordinates(deviations)
        deviations -= self._deviations(coordinates)
        distances = np.square(deviations).reshape(len(deviations), -1).sum(axis=1)
        distances += (coordinates**2 / self._relative_variances).sum(axis=1)
        log_volume = self.n_features_in_ * (math.log(2 * math.pi) + 2 * math.log(self._noise_scale))
        densities: Floats = -(distances + log_volume + np.log(self._relative_variances).sum()) / 2
        return densities

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean of :meth:`score_samples`. On held-out samples it chooses a rank."""
        return weighted_mean(self.score_samples(X), sample_weight)
