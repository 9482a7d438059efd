"""A mixture of spherical Gaussians, by the method of moments and EM."""

from __future__ import annotations

from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.errors import one_of
from invariantc.models.base import RandomState
from invariantc.models.mixture.base import MixtureEstimator, supported_count
from invariantc.models.mixture.moments import CovarianceSpectrum
from invariantc.models.mixture.split_merge import SplitMergeSearch
from invariantc.models.tables import SampleMatrix, new_samples, training_samples
from invariantc.models.validation import checked_rank, rescaled
from invariantc.solvers.clustering.spherical_em import SphericalEM

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure

_VARIANCES = "auto", "shared", "separate"
_MOST_BY_AUTO = 50  # components; clusters that are not spherical would take ever more
_SAMPLES_PER_COMPONENT = 5  # for "auto"; with fewer, components fit single samples


class MomentMixture(MixtureEstimator):
    """Spherical Gaussians of unknown variance, from the second and third moments, finished by EM.

    The means may be at any angles. The moments determine up to as many of them as there are
    features, if they lie in no smaller flat than they must. Other mixtures start from k-means++.

    Parameters
    ----------
    n_components
        ``"auto"`` counts the covariance's eigenvalues above the noise, adds components while BIC
        falls, and removes those that only fit noise.
    variance
        Whether the components have a ``"shared"`` variance or ``"separate"`` ones. ``"auto"``
        chooses by BIC.
    n_init
        The number of k-means++ starts that compete with the moments.
    max_iter, tol
        The last run of EM ends when the log-likelihood gains less than ``tol`` a sample.

    Attributes
    ----------
    weights_, means_, variances_ : arrays with a row for each component
        The heaviest first. A variance is that of each feature.
    labels_ : array of shape (n_samples,)
        The likeliest component of each training sample.
    features_ : array of int
        The columns that the densities are of. Constant ones and exact repeats are left out.
    start_ : str
        ``"moments"`` or ``"k-means++"``.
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
    """

    _takes_tensors = False
    _stored = *MixtureEstimator._stored, "variances_", "features_", "start_", "_free_parameters"

    _least_n_init = 0  # the moments give a start

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        variance: Literal["auto", "shared", "separate"] = "auto",
        n_init: int = 2,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.variance = variance
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the mixture to ``X``, which has a row for each sample."""
        count = checked_rank(self.n_components, "n_components")
        one_of(self.variance, "variance", _VARIANCES)
        context = self._fit_context()

        table = training_samples(self, X)
        features, sources = _distinct_columns(table)
        samples, centre, unit = _standardised(table.values.take(features, axis=1))
        distinct = supported_count(samples, count, _MOST_BY_AUTO + 1)

        em = SphericalEM(samples, context)
        search = SplitMergeSearch(em, CovarianceSpectrum.of(em), self.variance == "shared")
        most = max(min(distinct, _MOST_BY_AUTO, em.length // _SAMPLES_PER_COMPONENT), 1)
        first_count = count or min(search.spectrum.count_signals() + 1, most)
        self.start_, rough = search.best_start(first_count, self.n_init)
        rough = search.repaired(rough)
        rough = rough if count else search.resized(rough, most)
        fit = em.run(rough.responsibilities, search.is_shared, self.max_iter, self.tol)
        if self.variance == "auto":
            shared = em.run(fit.responsibilities, True, self.max_iter, self.tol)
            fit = min(shared, fit, key=lambda each: each.bic)

        self._set_mixture(fit, centre, unit)
        self.features_, self._free_parameters = features, fit.parameters
        means = self._scaled_means.T * unit + centre
        self.means_ = np.where(sources >= 0, means[:, sources], table.values[0])
        with np.errstate(over="ignore"):
            self.variances_ = self._scaled_variances * unit * unit
        self.programs_ = context.programs

        if count and search.without_spare(fit):
            self._warn(
                f"the data do not support {count} components: one fewer fits as well, so some "
                "are arbitrary. Lower n_components, or use 'auto'."
            )
        elif not count and fit.count == most < distinct:
            self._warn(
                f"'auto' stopped at its limit of {most} components for these samples. The clusters "
                "may be more, or not spherical. Give n_components as a number."
            )
        elif not fit.converged:
            self._warn(f"EM was still improving after {self.max_iter} steps. Raise max_iter.")
        return self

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

    def plot(self) -> Figure:
        """Each component's mean, feature by feature."""
        check_is_fitted(self)
        return self._figure([self.means_.T], titles=["means"])

    def _summary_rows(self) -> dict[str, Any]:
        return super()._summary_rows() | {"variances": self.variances_}


def _distinct_columns(table: SampleMatrix) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The columns that vary and repeat no other, and which of them each column is, or −1.

    Noise cannot be spherical across the others, and the mixture would try to explain that.
    """
    places: dict[bytes, int] = {}
    sources = np.full(table.values.shape[1], -1)
    for column in table.varying():
        digest = blake2b(table.values[:, column].tobytes()).digest()
        sources[column] = places.setdefault(digest, len(places))
    return np.unique(sources, return_index=True)[1][-len(places) :], sources


def _standardised(own: Floats) -> tuple[Floats, Floats, float]:
    """Samples less their mean, in one unit for all features; the mean; the unit. Edits ``own``."""
    own, coarse = rescaled(own, "X")
    own -= (centre := own.mean(axis=0))
    own /= (fine := float(np.sqrt(np.vdot(own, own) / own.size)))
    return own, centre * coarse, fine * coarse
