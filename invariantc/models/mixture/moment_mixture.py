"""A mixture of Gaussians or of Student's t, by the method of moments and EM."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.errors import InvariantError, one_of
from invariantc.models.base import RandomState
from invariantc.models.figures.mixtures import MeanFigures
from invariantc.models.mixture.base import MixtureEstimator, Outcome, supported_count
from invariantc.models.mixture.form_search import FORMS, FormSearch, is_at_limit
from invariantc.models.mixture.independent import independent_columns, regressed
from invariantc.models.state import optional
from invariantc.models.tables import SampleMatrix, new_samples, training_samples
from invariantc.models.validation import checked_rank, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.gaussian_em import Form
from invariantc.solvers.clustering.spherical_em import SphericalMixture
from invariantc.summaries.tables import Positions

_VARIANCES = "auto", "shared", "separate"
_MOST_BY_AUTO = 50  # components; clusters that no form describes would take ever more
_SAMPLES_PER_COMPONENT = 5  # for "auto"; with fewer, components fit single samples


class MomentMixture(MeanFigures, MixtureEstimator):
    """A mixture of elliptical clusters, started from the samples' moments and finished by EM.

    The second and third moments give the means of round clusters, at any angles. That start
    competes with k-means++. Splits that no linear map of the features can hide mend or extend it.

    Parameters
    ----------
    n_components
        ``"auto"`` adds components while BIC clearly falls, and removes those that only fit noise.
    covariance
        ``"spherical"``, ``"diagonal"``, one ``"shared"`` matrix, ``"proportional"`` matrices, or a
        ``"full"`` one each. These give Gaussians. ``"auto"`` chooses by BIC among them, and between
        Gaussians and Student's t, and leaves far outliers out.
    variance
        ``"shared"`` or ``"separate"`` asks for spherical Gaussians with one variance, or one each.
    n_init
        The most k-means++ starts that compete with the moments. They stop once two starts agree.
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
    outliers_ : array of int
        The samples that were left out of the fit, for lying far from every cluster.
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
        tol: float = 1e-5,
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
        forms, context = self._checked_forms(), self._fit_context()
        values, rounding = training_samples(self, X)

        def fit(rows: Floats) -> Outcome:
            table = SampleMatrix(np.asfortranarray(rows), rounding)  # all work is by feature
            return self._fit_table(table, count, forms, context)

        self._fit_inliers(values, fit, count, may_trim=forms is None)
        self.programs_ = context.programs
        return self

    def _fit_table(
        self, table: SampleMatrix, count: int | None, forms: Sequence[Form] | None, context: Context
    ) -> Outcome:
        varying = features = table.varying()
        samples, centre, unit = _standardised(table, varying)
        if forms and forms[0].structure != "full":
            kept = _distinct_columns(samples)
        else:
            peaks = np.maximum(samples.max(axis=0), -samples.min(axis=0)) + np.abs(centre) / unit
            kept = independent_columns(samples, table.rounding * peaks)
        if len(kept) < len(varying):
            samples, centre, unit = _standardised(table, features := varying[kept])
        distinct = supported_count(table.values, count, _MOST_BY_AUTO + 1)
        most = max(min(distinct, _MOST_BY_AUTO, len(samples) // _SAMPLES_PER_COMPONENT), 1)

        if forms is None and _is_noiseless(samples, count):
            forms = FORMS["spherical"]
        search = FormSearch.of(samples.T, context, forms)
        self.start_, rough = (
            search.with_count(count, self.n_init)
            if count
            else search.with_any_count(most, self.n_init)
        )
        fit = search.finished(rough, self.max_iter, self.tol)
        if forms is None and not count:
            fit = search.confirmed(fit)

        as_given = fit
        if search.em.has_ties:  # EM spreads tied values out, and predict does not
            as_given = replace(fit, responsibilities=fit.mixture.posterior(fit.columns)[0])
        order = self._set_mixture(as_given, centre, unit)
        self.covariance_ = next(name for name, own in FORMS.items() if fit.form in own)
        self.degrees_of_freedom_, whiteners = fit.mixture.degrees, fit.mixture.whiteners
        self.__dict__.pop("_whiteners", None)
        if fit.form.structure != "spherical":
            whiteners = whiteners[order] if len(whiteners) > 1 else whiteners
            self._whiteners = whiteners if fit.form.structure == "full" else whiteners[:, 0]
        self.features_, self._free_parameters = features, fit.parameters
        self.means_ = np.tile(table.values[0], (fit.count, 1))
        if len(kept) < len(varying):  # those that were left out follow from the rest
            rest, its_centre, its_unit = _standardised(table, others := np.delete(varying, kept))
            found = regressed(rest, samples, self._scaled_means.T)
            self.means_[:, others] = found * its_unit + its_centre
        self.means_[:, features] = self._scaled_means.T * unit + centre
        with np.errstate(over="ignore"):
            self.variances_ = self._scaled_variances * unit * unit

        diagnostic = None
        if count and search.has_spare(rough) and (fit is rough or search.has_spare(fit)):
            diagnostic = (
                f"the data do not support {count} components: one fewer fits as well, so some "
                "are arbitrary. Lower n_components, or use 'auto'."
            )
        elif not count and is_at_limit(fit, most) and fit.count < distinct:
            diagnostic = (
                f"'auto' stopped at its limit of {fit.count} components for these samples. The "
                "clusters may be more, or of no simple shape. Give n_components as a number."
            )
        elif not fit.converged:
            diagnostic = f"EM was still improving after {self.max_iter} steps. Raise max_iter."
        return Outcome(fit.distances[order], fit.mixture.degrees, diagnostic)

    def _checked_forms(self) -> Sequence[Form] | None:
        one_of(self.covariance, "covariance", ("auto", *FORMS))
        one_of(self.variance, "variance", _VARIANCES)
        if self.variance == "auto":
            return FORMS.get(self.covariance)
        if self.covariance not in ("auto", "spherical"):
            raise InvariantError(
                f"variance={self.variance!r} is for spherical components, so it cannot go with "
                f"covariance={self.covariance!r}. Leave one of them out."
            )
        return [Form("spherical", "shared" if self.variance == "shared" else "proportional")]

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
        whiteners = np.array(getattr(self, "_whiteners", [[1.0]]))
        whiteners = whiteners.reshape(len(whiteners), -1, whiteners.shape[-1])
        degrees = getattr(self, "degrees_of_freedom_", math.inf)
        return replace(mixture, whiteners=whiteners, degrees=degrees).posterior(rows.T)

    def _new_samples(self, X: ArrayLike) -> Floats:
        return new_samples(self, X)

    def _fitted_entries(self, samples: Floats) -> Floats:
        return samples.take(self.features_, axis=1)

    def fit_predict(self, X: ArrayLike, y: object = None) -> NDArray[np.intp]:
        """Fit, and give ``labels_``."""
        labels: NDArray[np.intp] = self.fit(X).labels_
        return labels

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion on ``X``: lower is better."""
        densities = self.score_samples(X)
        return float(self._free_parameters * np.log(len(densities)) - 2 * densities.sum())

    def _summary_rows(self) -> dict[str, Any]:
        freedom = getattr(self, "degrees_of_freedom_", np.inf)
        return super()._summary_rows() | {
            "covariance": getattr(self, "covariance_", None),
            "degrees of freedom": freedom if np.isfinite(freedom) else None,
        }

    def _component_columns(self) -> dict[str, Any]:
        return super()._component_columns() | {"variance": self.variances_}

    def _other_parameters(self) -> list[Positions]:
        labels = self._axis_labels(1)[1]
        features = self.features_ if labels is None else labels[self.features_]
        found = [Positions.of_entries("variances", self.variances_, stem="component")]
        if hasattr(self, "_whiteners"):
            values = self.covariances_
            values = values if self._whiteners.ndim == 3 else values.diagonal(axis1=1, axis2=2)
            places = [features] * (values.ndim - 1)
            found.append(Positions.of_entries("covariances", values, places, "component"))
        if np.isfinite(freedom := getattr(self, "degrees_of_freedom_", np.inf)):
            found.append(Positions.of_entries("degrees of freedom", freedom))
        return [*super()._other_parameters(), *found]


def _is_noiseless(samples: Floats, count: int | None) -> bool:
    """Whether they only repeat a few points, which leaves no covariance to choose."""
    few = min(max(count or 0, samples.shape[1] + 1), len(samples) // 2)
    return supported_count(samples, None, few + 1) <= few


def _distinct_columns(samples: Floats) -> NDArray[np.intp]:
    """The columns that repeat no other. Noise cannot be independent across the rest."""
    bits, by_checksum = samples.T.view(np.uint64), dict[int, list[int]]()
    for place, checksum in enumerate(bits @ np.arange(1, 2 * len(samples), 2, dtype=np.uint64)):
        alike = by_checksum.setdefault(checksum, [])
        if not any(np.array_equal(bits[place], bits[other]) for other in alike):
            alike.append(place)
    return np.sort([place for alike in by_checksum.values() for place in alike])


def _standardised(table: SampleMatrix, features: NDArray[np.intp]) -> tuple[Floats, Floats, float]:
    """These columns less their mean, in one unit for all; the mean; the unit."""
    own, coarse = rescaled(table.values.T[features], "X")
    own -= (centre := own.mean(axis=1))[:, None]
    own *= 1 / (fine := math.sqrt(np.vdot(own, own) / own.size))
    return own.T, centre * coarse, fine * coarse
