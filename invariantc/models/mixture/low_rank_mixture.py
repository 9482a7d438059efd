"""Clusters of matrices or tensors, around centres of low rank."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.errors import one_of
from invariantc.models.base import RandomState
from invariantc.models.figures.mixtures import CentreFigures
from invariantc.models.mixture.base import MixtureEstimator, Outcome, supported_count
from invariantc.models.mixture.centre_search import CentreSearch
from invariantc.models.mixture.independent import independent_slices, with_all_slices
from invariantc.models.mixture.separable_noise import FORM_NAMES, SeparableNoise
from invariantc.models.samples import Centred, checked_samples
from invariantc.models.state import optional
from invariantc.models.validation import Rank, checked_rank, checked_ranks
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS
from invariantc.solvers.clustering.low_rank_em import improves_on, low_rank_approximation
from invariantc.solvers.clustering.spherical_em import SphericalMixture
from invariantc.summaries.tables import Positions


class LowRankMixture(ClusterMixin, CentreFigures, MixtureEstimator):  # type: ignore[misc]
    """Each sample is one of a few centres of low rank, plus Gaussian noise.

    Labels from a Tucker decomposition of the stacked samples start low-rank Lloyd iterations.
    EM finishes the best of them.

    Parameters
    ----------
    n_components
        The number of centres. ``"auto"`` chooses up to 20 by a penalised likelihood, and merges
        those that only tile one cluster.
    rank
        Of each centre: one number, or one for each mode of a sample. ``"auto"`` gives each centre
        the directions that stand above its noise.
    noise
        ``"auto"`` chooses by BIC, for each mode, between white noise, a variance for each slice,
        and a full covariance. With over twice as many samples as entries, a joint covariance of all
        entries competes with those. ``"white"`` takes it to be white, and then merges no centres
        and leaves no outliers out.
    n_init
        The number of starts that follow a first, unless gaps part all its clusters.
    max_iter, tol
        Up to ``max_iter`` steps of each kind. EM stops once it gains under ``tol`` a sample.
    random_state
        Seeds the starts.

    Attributes
    ----------
    means_ : array
        The centres along axis 0, by falling weight.
    weights_, labels_ : array
    outliers_ : array of int
        The samples that were left out of the fit, for lying far from every cluster.
    ranks_ : array
        A row for each centre, and a column for each mode.
    noise_ : array of str
        For each mode ``"white"``, ``"diagonal"`` or ``"full"``, or for all ``"joint"``.
    noise_variance_ : float
        The geometric mean of the variances along the noise's axes.
    slices_ : list of arrays
        For each mode, those that the densities are of. Those that others determine are left out.
    n_components_ : int
    n_iter_, converged_
        The iterations that were done, and whether the fit settled within ``max_iter``.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((100, 12, 15))
    >>> X[:70, :6] += 1
    >>> X[70:, :, :5] -= 1
    >>> mixture = LowRankMixture().fit(X)
    >>> mixture.weights_.round(2), mixture.ranks_.tolist()
    (array([0.7, 0.3]), [[1, 1], [1, 1]])
    """

    _stored = (
        *(*MixtureEstimator._stored, "ranks_", "noise_variance_"),
        *optional("noise_", "slices_", "_whiteners", "_joint_whiteners"),
    )

    def __init__(
        self,
        n_components: int | str = "auto",
        rank: Rank = "auto",
        *,
        noise: Literal["auto", "white"] = "auto",
        n_init: int = 9,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.rank = rank
        self.noise = noise
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to samples along axis 0. ``y`` is ignored."""
        count = checked_rank(self.n_components, "n_components")
        one_of(self.noise, "noise", ("auto", "white"))
        samples, context = checked_samples(X), self._fit_context()
        fit = partial(self._fit_samples, count=count, context=context)
        self._fit_inliers(samples, fit, count, may_trim=self.noise == "auto")
        self.programs_ = context.programs
        return self

    def _fit_samples(self, samples: Floats, count: int | None, context: Context) -> Outcome:
        data = Centred.of(samples)
        ranks, is_white = checked_ranks(self.rank, data.mean.shape), self.noise == "white"
        # A cluster for each sample would fit perfectly, and say nothing.
        most = supported_count(samples, count, MOST_CLUSTERS)
        most = min(most, len(data.deviations) // 2)

        slices = independent_slices(data)
        if is_white and count:
            slices = [np.arange(size) for size in data.mean.shape]
        centred, mean = _taken(data.deviations, slices), _taken(data.mean[np.newaxis], slices)[0]
        fewer = ranks and tuple(map(min, ranks, mean.shape))
        search = CentreSearch(
            centred, mean, fewer, is_white, self.n_init, self.max_iter, self.tol, context
        )
        best, noise, are_apart = found = (
            search.widened(search.fitted(count)) if count else search.selected(most)
        )

        order = self._set_mixture(best, mean.ravel() * data.unit, data.unit)
        self.n_features_in_, self.slices_ = data.mean.size, slices
        self._whiteners, self._joint_whiteners = list(noise.whiteners), best.mixture.whiteners
        forms = [FORM_NAMES[each.ndim] for each in noise.whiteners]
        self.noise_ = np.array(["joint"] * len(forms) if found.is_joint else forms)
        self.ranks_ = np.array(best.mixture.ranks)[order]
        means = with_all_slices(search.means(found)[order], data.deviations, slices) + data.mean
        if ranks and mean.shape != data.mean.shape:  # a constant slice may add to the rank
            means = np.array([low_rank_approximation(m, ranks, 0, context)[0] for m in means])
        self.means_ = means * data.unit
        self.noise_variance_ = float(best.mixture.variances[0]) * data.unit * data.unit

        diagnostic = None
        if (used := len(np.unique(self.labels_))) < len(order):
            diagnostic = (
                f"only {used} of the {len(order)} centres are the likeliest for any sample. Use "
                "fewer components, or a higher rank."
            )
        elif len(order) > 1 and not (
            are_apart or improves_on(best, search.widened(search.single).fit)
        ):
            diagnostic = (
                "the clusters fit no better than clusters of pure noise would. There may be none; "
                "or use fewer components, a lower rank or more samples."
            )
        elif not best.converged:
            diagnostic = (
                f"the likelihood was still rising after {self.max_iter} steps. Raise max_iter."
            )
        elif count is None and len(order) == MOST_CLUSTERS:
            diagnostic = f"'auto' stopped at {len(order)} components. Give n_components a number."
        return Outcome(search.distances(found)[order], math.inf, diagnostic)

    def _new_samples(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return checked_samples(X, self.means_.shape[1:], type(self).__name__)

    def _fitted_entries(self, samples: Floats) -> Floats:
        return _taken(samples, getattr(self, "slices_", [])).reshape(len(samples), -1)

    def _posterior(self, rows: Floats, mixture: SphericalMixture) -> tuple[Floats, Floats]:
        if hasattr(self, "_whiteners"):
            samples = rows.reshape(-1, *map(len, self.slices_))
            noise = SeparableNoise([np.asarray(each) for each in self._whiteners])
            rows = noise.whitened(samples, Context()).reshape(rows.shape)
        whiteners = np.array(getattr(self, "_joint_whiteners", mixture.whiteners))
        return replace(mixture, whiteners=whiteners).posterior(rows.T)

    def _summary_rows(self) -> dict[str, Any]:
        noise = {"noise": getattr(self, "noise_", None), "noise variance": self.noise_variance_}
        return super()._summary_rows() | noise

    def _component_columns(self) -> dict[str, Any]:
        return super()._component_columns() | {"rank": list(map(tuple, self.ranks_))}

    def _other_parameters(self) -> list[Positions]:
        """A whitener is a matrix or its diagonal, over the slices that were kept."""
        found = [Positions.of_entries("noise variance", self.noise_variance_)]
        for axis, whitener in enumerate(getattr(self, "_whiteners", []), 1):
            (name, labels), kept = self._axis_labels(axis), self.slices_[axis - 1]
            if order := np.ndim(whitener):
                places = [kept if labels is None else labels[kept]] * order
                found.append(Positions.of_entries(f"whitener of {name}", whitener, places))
        if np.size(joint := getattr(self, "_joint_whiteners", 1)) > 1:
            found.append(Positions.of_entries("joint whitener", np.squeeze(joint)))
        return [*super()._other_parameters(), *found]


def _taken(samples: Floats, slices: Sequence[NDArray[np.intp]]) -> Floats:
    for axis, kept in enumerate(slices, 1):
        if len(kept) < samples.shape[axis]:
            samples = samples.take(kept, axis)
    return samples
