"""Independent component analysis, by fitted scores or by the fourth cumulant."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.errors import DataError, ShapeError, one_of
from invariantc.models.base import ContractionEstimator, RandomState
from invariantc.models.figures.sources import ICAFigures
from invariantc.models.ica.gaussianity import negentropies
from invariantc.models.ica.separation import by_kurtosis, by_scores
from invariantc.models.ica.whitening import whiten
from invariantc.models.real_data import sample_weights
from invariantc.models.reports import Columns
from invariantc.models.tables import new_samples, training_samples
from invariantc.models.validation import checked_rank, checked_tensor
from invariantc.solvers.outer_products import signs_of

# With fewer, mixtures that fit a few outlying samples look as independent as the sources do.
_SAMPLES_PER_SOURCE = 16
_SINGLE_RESOLVES = 1e-5  # radians: a hundred roundings of single precision


class TensorICA(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ICAFigures,
    ContractionEstimator,
):
    """Unmix channels into independent sources of unit variance, the least Gaussian first.

    Parameters
    ----------
    n_components
        ``None`` for as many as the rank of the data. A number keeps that many principal
        components first. ``"auto"`` unmixes all, and keeps the sources that are not Gaussian.
    contrast
        ``"robust"`` turns the whitened data by log-cosh, and then by a score fitted to each source.
        ``"kurtosis"`` diagonalises their fourth cumulant, which is held as the samples. That is
        less accurate, and follows outliers.
    max_iter
        For each stage.
    tol
        Roughly the angle, in radians, that sources may have left to turn. Below 1e-5, the passes
        over the samples are in double precision.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_channels)
        The sources are ``(X - mean_) @ components_.T``.
    mixing_ : array of shape (n_channels, n_components_)
        How each source shows in the channels. Its largest entry is positive.
    kurtosis_, negentropy_ : arrays of shape (n_components_,)
        Each source's excess kurtosis, and a robust measure of how far it is from Gaussian.
    is_gaussian_ : array of bool
        The sources that cannot be told from Gaussian, with the rows taken as a series that may be
        autocorrelated. Two or more are arbitrary mixtures.
    n_iter_, converged_
        Of the last stage.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> sources = np.column_stack([random.laplace(size=5000), random.uniform(-1, 1, 5000)])
    >>> found = TensorICA().fit_transform(sources @ [[1, 2], [3, 1]])
    >>> abs(np.corrcoef(found.T, sources.T)[:2, 2:]).round(1)
    array([[1., 0.],
           [0., 1.]])
    """

    _takes_tensors = False
    _first_axis = "sample"
    _kept_variance: float | None = None  # as a part of all; a file may lack it
    _stored = (
        *("n_components_", "components_", "mixing_", "mean_", "kurtosis_", "negentropy_"),
        *("is_gaussian_", "n_iter_", "converged_", "n_features_in_"),
    )

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = None,
        *,
        contrast: Literal["robust", "kurtosis"] = "robust",
        max_iter: int = 500,
        tol: float = 1e-4,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.contrast = contrast
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the sources of ``X``, which has a row for each sample and a column a channel."""
        wanted = self.n_components
        count = None if wanted is None else checked_rank(wanted, "n_components")
        one_of(self.contrast, "contrast", ["robust", "kurtosis"])
        context = self._fit_context()

        data = whiten(training_samples(self, X), count, context)
        if self.contrast == "kurtosis":
            found = by_kurtosis(data.white, context, self.max_iter, self.tol)
        else:
            white = data.white.astype(np.float32) if self.tol >= _SINGLE_RESOLVES else data.white
            found = by_scores(white, context, self.max_iter, self.tol)
        size, length = data.white.shape
        kept = np.argsort(-found.negentropies, kind="stable")
        if wanted == "auto" and not len(kept := kept[~found.is_gaussian[kept]]):
            raise DataError(
                f"no source can be told from Gaussian with {length} samples, and Gaussian sources "
                "cannot be separated. Use more samples, fewer channels, or PCA."
            )

        basis = found.basis[:, kept] * signs_of(data.backward @ found.basis[:, kept])
        self.components_, self.mixing_ = (data.forward @ basis).T, data.backward @ basis
        self._kept_variance = float(np.square(self.mixing_ / data.spread).sum())
        self.mean_, self.n_components_ = data.mean, len(kept)
        self.kurtosis_, self.negentropy_ = found.kurtoses[kept], found.negentropies[kept]
        self.is_gaussian_ = found.is_gaussian[kept]
        self.n_iter_, self.converged_ = found.iterations, found.converged
        self.programs_ = context.programs

        if size > 1 and length < _SAMPLES_PER_SOURCE * size:
            self._warn(
                f"{length} samples are few for unmixing {size} dimensions, so the sources may be "
                f"artefacts. Have {_SAMPLES_PER_SOURCE} samples for each, or lower n_components."
            )
        elif (gaussian := int(self.is_gaussian_.sum())) > 1:
            self._warn(
                f"{gaussian} of the {size} sources cannot be told from Gaussian with {length} "
                "samples, so they are arbitrary mixtures of each other (see is_gaussian_). "
                "n_components='auto' leaves them out."
            )
        elif not found.converged:
            self._warn(
                f"the sources were still turning after {self.max_iter} steps. Raise max_iter."
            )
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def transform(self, X: ArrayLike) -> Floats:
        """The sources, a column for each."""
        return self._sources(X)

    def _sources(self, X: ArrayLike) -> Floats:
        """An array, whatever ``set_output`` makes of :meth:`transform`."""
        sources: Floats = (new_samples(self, X) - self.mean_) @ self.components_.T
        return sources

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """The channels that these sources make. Zero a column first to remove its source."""
        check_is_fitted(self)
        sources = checked_tensor(X, "X")
        if sources.shape[1:] != (self.n_components_,):
            raise ShapeError(
                f"X needs a column for each of the {self.n_components_} sources, "
                f"but its shape is {sources.shape}."
            )
        channels: Floats = sources @ self.mixing_.T + self.mean_
        return channels

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The total negentropy of the sources of ``X``, roughly. Mixing sources lowers it."""
        sources = self._sources(X)
        weights = sample_weights(sample_weight, len(sources))
        sources -= np.average(sources, 0, weights)
        deviations = np.sqrt(np.average(sources**2, 0, weights))
        standardised = sources[:, deviations > 0] / deviations[deviations > 0]
        return float(negentropies(standardised, weights).sum())

    def _explained(self) -> float | None:
        return self._kept_variance

    def _summary_rows(self) -> dict[str, Any]:
        return {"components": self.n_components_}

    def _component_columns(self) -> dict[str, Any]:
        variances = np.square(self.mixing_ / np.abs(self.mixing_).max()).sum(axis=0)
        title, shares = self._shares(variances / variances.sum())
        found = {"kurtosis": self.kurtosis_, "negentropy": self.negentropy_}
        return {title: shares, **found, "like Gaussian": self.is_gaussian_}

    def _sample_columns(self, X: Any) -> dict[str, Any]:
        return {"component": self.transform(X)}

    def _result_columns(self) -> Columns:
        return {1: {"component": self.mixing_, "unmixing": self.components_.T}}
