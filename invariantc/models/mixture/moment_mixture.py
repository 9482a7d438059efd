"""A mixture of Gaussians or of Student's t, by the method of moments and EM."""

from __future__ import annotations

import math
from hashlib import blake2b
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.errors import InvariantError, one_of
from invariantc.models.base import RandomState
from invariantc.models.figures.mixtures import MeanFigures
from invariantc.models.mixture.base import MixtureEstimator, supported_count
from invariantc.models.mixture.form_search import FORMS, FormSearch, form_of, is_at_limit
from invariantc.models.mixture.independent import independent_columns, regressed
from invariantc.models.mixture.moments import CovarianceSpectrum
from invariantc.models.mixture.split_merge import SplitMergeSearch
from invariantc.models.state import optional
from invariantc.models.tables import SampleMatrix, new_samples, training_samples
from invariantc.models.validation import checked_rank, rescaled
from invariantc.solvers.clustering.gaussian_em import (
    EllipticalMixture,
    expectation,
    squared_distances,
)
from invariantc.solvers.clustering.spherical_em import MixtureFit, SphericalEM, SphericalMixture

_VARIANCES = "auto", "shared", "separate"
_MOST_BY_AUTO = 50  # components; clusters that no form describes would take ever more
_SAMPLES_PER_COMPONENT = 5  # for "auto"; with fewer, components fit single samples


class MomentMixture(MeanFigures, MixtureEstimator):
    """A mixture of elliptical clusters, started from the samples' moments and finished by EM.

    The second and third moments give the means of round clusters, at any angles. That start
    competes with k-means++, and with splits that no linear map of the features can hide.

    Parameters
    ----------
    n_components
        ``"auto"`` adds components while BIC clearly falls, and removes those that only fit noise.
    covariance
        ``"spherical"``, ``"diagonal"``, one ``"shared"`` matrix, ``"proportional"`` matrices, or a
        ``"full"`` one each. These give Gaussians. ``"auto"`` chooses by BIC among them, and between
        Gaussians and Student's t.
    variance
        ``"shared"`` or ``"separate"`` asks for spherical Gaussians with one variance, or one each.
    n_init
        The number of k-means++ starts that compete with the moments.
    max_iter, tol
        The last run of EM ends when the log-likelihood gains less than ``tol`` a sample.

    Attributes
    ----------
    weights_, means_, variances_ : arrays with a row for each component
        The heaviest first. A variance is the geometric mean of those along a component's axes.
    covariance_ : str
        The form of the ``covariances_``.
    degrees_of_freedom_ : float
        Of Student's t, whose scale the variances then are. It is infinite for Gaussians.
    labels_ : array of shape (n_samples,)
        The likeliest component of each training sample.
    features_ : array of int
        The columns that the densities are of. Those that others determine are left out.
    start_ : str
        ``"moments"``, ``"k-means++"`` or ``"splits"``.
    n_components_ : int
    n_iter_, converged_
        The iterations that were done, and whether the fit settled within ``max_iter``.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> centres = np.array([[0, 0, 0, 0], [6, 0, 0, 0], [6, 6, 0, 0]])
    >>> X = np.repeat(centres, [5000, 3000, 2000], axis=0) + random.standard_normal((10_000, 4))
    >>> mixture = MomentMixture().fit(X)
    >>> mixture.weights_.round(2), mixture.variances_.round(1), mixture.start_
    (array([0.5, 0.3, 0.2]), array([1., 1., 1.]), 'moments')
    >>> mixture.fit(X @ random.standard_normal((4, 4))).weights_.round(2), mixture.covariance_
    (array([0.5, 0.3, 0.2]), 'shared')
    """

    _takes_tensors = False
    _stored = (
        *(*MixtureEstimator._stored, "variances_", "features_", "start_", "_free_parameters"),
        *optional("covariance_", "degrees_of_freedom_", "_whiteners"),
    )

    _least_n_init = 0  # the moments give a start

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        covariance: str = "auto",
        variance: Literal["auto", "shared", "separate"] = "auto",
        n_init: int = 2,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.variance = variance
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the mixture to ``X``, which has a row for each sample."""
        count = checked_rank(self.n_components, "n_components")
        covariance, context = self._checked_covariance(), self._fit_context()

        table = training_samples(self, X)
        features = _distinct_columns(table) if covariance == "spherical" else _free_columns(table)
        samples, centre, unit = _standardised(table.values.take(features, axis=1))
        distinct = supported_count(samples, count, _MOST_BY_AUTO + 1)
        most = max(min(distinct, _MOST_BY_AUTO, len(samples) // _SAMPLES_PER_COMPONENT), 1)

        em = SphericalEM(samples, context)
        if covariance == "spherical" or (covariance == "auto" and _is_noiseless(samples, count)):
            search = SplitMergeSearch(em, CovarianceSpectrum.of(em), self.variance == "shared")
            fit = self._spherical_fit(search, count, most)
        else:
            search = FormSearch.of(em, covariance)
            self.start_, rough = search.best(count, most, self.n_init)
            fit = search.finished(rough, self.max_iter, self.tol)
            if covariance == "auto" and not count:
                fit = search.confirmed(fit)

        order = self._set_mixture(fit, centre, unit)
        self.covariance_ = next(name for name, own in FORMS.items() if form_of(fit) in own)
        self.__dict__.pop("_whiteners", None)
        self.degrees_of_freedom_ = math.inf
        if isinstance(fit.mixture, EllipticalMixture):
            self.degrees_of_freedom_ = fit.mixture.degrees
            whiteners = fit.mixture.whiteners
            self._whiteners = whiteners[order] if len(whiteners) > 1 else whiteners
        self.features_, self._free_parameters = features, fit.parameters
        self.means_ = _all_means(table, features, samples, self._scaled_means.T)
        self.means_[:, features] = self._scaled_means.T * unit + centre
        with np.errstate(over="ignore"):
            self.variances_ = self._scaled_variances * unit * unit
        self.programs_ = context.programs

        if count and search.without_spare(fit):
            self._warn(
                f"the data do not support {count} components: one fewer fits as well, so some "
                "are arbitrary. Lower n_components, or use 'auto'."
            )
        elif not count and is_at_limit(fit, most) and fit.count < distinct:
            self._warn(
                f"'auto' stopped at its limit of {fit.count} components for these samples. The "
                "clusters may be more, or of no simple shape. Give n_components as a number."
            )
        elif not fit.converged:
            self._warn(f"EM was still improving after {self.max_iter} steps. Raise max_iter.")
        return self

    def _checked_covariance(self) -> str:
        one_of(self.covariance, "covariance", ("auto", *FORMS))
        one_of(self.variance, "variance", _VARIANCES)
        if self.variance == "auto":
            return self.covariance
        if self.covariance not in ("auto", "spherical"):
            raise InvariantError(
                f"variance={self.variance!r} is for spherical components, so it cannot go with "
                f"covariance={self.covariance!r}. Leave one of them out."
            )
        return "spherical"

    def _spherical_fit(self, search: SplitMergeSearch, count: int | None, most: int) -> MixtureFit:
        first_count = count or min(search.spectrum.count_signals() + 1, most)
        self.start_, rough = search.best_start(first_count, self.n_init)
        rough = search.repaired(rough)
        rough = rough if count else search.resized(rough, most)
        fit = search.em.run(rough.responsibilities, search.is_shared, self.max_iter, self.tol)
        if self.variance != "auto":
            return fit
        shared = search.em.run(fit.responsibilities, True, self.max_iter, self.tol)
        return min(shared, fit, key=lambda each: each.bic)

    @property
    def covariances_(self) -> Floats:
        """Each component's covariance matrix, or scale matrix for a t, over ``features_``."""
        check_is_fitted(self)
        shapes = np.eye(len(self.features_))[np.newaxis]
        if (whiteners := getattr(self, "_whiteners", None)) is not None:
            roots = np.linalg.inv(whiteners) if whiteners.ndim == 3 else shapes / whiteners[:, None]
            shapes = roots.swapaxes(1, 2) @ roots
        covariances: Floats = self.variances_[:, None, None] * shapes
        return covariances

    def _posterior(self, rows: Floats, mixture: SphericalMixture) -> tuple[Floats, Floats]:
        if not hasattr(self, "_whiteners"):
            return super()._posterior(rows, mixture)
        distances = np.maximum(squared_distances(rows, mixture.means, self._whiteners), 0)
        return expectation(
            distances / mixture.variances[:, None], mixture, self.degrees_of_freedom_
        )

    def _rows(self, X: ArrayLike) -> Floats:
        return new_samples(self, X).take(self.features_, axis=1)

    def fit_predict(self, X: ArrayLike, y: object = None) -> NDArray[np.intp]:
        """Fit, and give ``labels_``."""
        labels: NDArray[np.intp] = self.fit(X).labels_
        return labels

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion on ``X``: lower is better."""
        densities = self.score_samples(X)
        return float(self._free_parameters * np.log(len(densities)) - 2 * densities.sum())

    def _summary_rows(self) -> dict[str, Any]:
        form = getattr(self, "covariance_", None)
        return super()._summary_rows() | {"covariance": form, "variances": self.variances_}


def _is_noiseless(samples: Floats, count: int | None) -> bool:
    """Whether they only repeat a few points, which leaves no covariance to choose."""
    few = min(max(count or 0, samples.shape[1] + 1), len(samples) // 2)
    return supported_count(samples, None, few + 1) <= few


def _distinct_columns(table: SampleMatrix) -> NDArray[np.intp]:
    """The columns that vary and repeat no other. Noise cannot be spherical across the rest."""
    places: dict[bytes, int] = {}
    for column in table.varying():
        places.setdefault(blake2b(table.values[:, column].tobytes()).digest(), column)
    return np.array(list(places.values()))


def _free_columns(table: SampleMatrix) -> NDArray[np.intp]:
    """The columns that vary, and are no linear function of others."""
    own = table.values.take(varying := table.varying(), axis=1)
    own /= np.abs(own).max(axis=0)
    return varying[independent_columns(own - own.mean(axis=0), table.rounding)]


def _all_means(
    table: SampleMatrix, features: NDArray[np.intp], samples: Floats, means: Floats
) -> Floats:
    """The means in every column, of which those that were left out follow from the ``samples``."""
    found = np.tile(table.values[0], (len(means), 1))
    if len(others := np.setdiff1d(table.varying(), features)):
        rest, centre, unit = _standardised(table.values.take(others, axis=1))
        found[:, others] = regressed(rest, samples, means) * unit + centre
    return found


def _standardised(own: Floats) -> tuple[Floats, Floats, float]:
    """Samples less their mean, in one unit for all features; the mean; the unit. Edits ``own``."""
    own, coarse = rescaled(own, "X")
    own -= (centre := own.mean(axis=0))
    own /= (fine := float(np.sqrt(np.vdot(own, own) / own.size)))
    return own, centre * coarse, fine * coarse
