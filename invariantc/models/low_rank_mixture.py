"""Clusters of matrices or tensors, around centres of low rank."""

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.errors import DataError, InvariantError, number_between, whole_number
from invariantc.models.base import ContractionEstimator, RandomState, generator_of
from invariantc.models.programs import Programs
from invariantc.models.samples import Centred, checked_samples
from invariantc.models.solvers.cluster_starts import starting_labels
from invariantc.models.solvers.lloyd import (
    Cloud,
    Labels,
    Mixture,
    inner_products,
    lloyd,
    log_joint,
    soften,
)
from invariantc.models.solvers.spectral import mode_svd, signs_of
from invariantc.models.validation import Rank, checked_rank, checked_ranks
from invariantc.runtime.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_AUTOMATIC = 20
_PATIENCE = 2
_FINALISTS = 3


class _Fit(NamedTuple):
    mixture: Mixture
    iterations: int
    converged: bool


class LowRankMixture(ClusterMixin, ContractionEstimator):  # type: ignore[misc]
    """Each sample is one of a few centres of low rank, plus white Gaussian noise.

    Labels from a Tucker decomposition of the stacked samples start low-rank Lloyd iterations.
    EM finishes the best of them.

    Parameters
    ----------
    n_components
        The number of centres. ``"auto"`` chooses up to 20 by a penalised likelihood.
    rank
        Of each centre: one number, or one for each mode of a sample. ``"auto"`` gives each centre
        the directions that stand above its noise.
    n_init
        The number of starts.
    max_iter, tol
        Up to ``max_iter`` steps of each kind. EM stops once it gains under ``tol`` a sample.
    random_state
        Seeds the starts.

    Attributes
    ----------
    means_ : array
        The centres along axis 0, by falling weight.
    weights_, labels_ : array
    ranks_ : array
        A row for each centre, and a column for each mode.
    noise_variance_ : float
    n_components_, n_iter_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((100, 12, 15))
    >>> X[:70, :6] += 1
    >>> X[70:, :, :5] -= 1
    >>> mixture = LowRankMixture().fit(X)
    >>> mixture.weights_.round(2), mixture.ranks_.tolist()
    (array([0.7, 0.3]), [[1, 1], [1, 1]])
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        rank: Rank = "auto",
        *,
        n_init: int = 9,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.rank = rank
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to samples along axis 0. ``y`` is ignored."""
        count = checked_rank(self.n_components, "n_components")
        n_init = whole_number(self.n_init, "n_init", 1, InvariantError)
        max_iter = whole_number(self.max_iter, "max_iter", 1, InvariantError)
        tol = number_between(self.tol, "tol", 0)
        data, random = Centred.of(checked_samples(X)), generator_of(self.random_state)
        ranks = checked_ranks(self.rank, data.mean.shape)
        most = _distinct(data.deviations, count or _MOST_AUTOMATIC)
        if count and most < count:
            raise DataError(
                f"n_components={count} is more than the data has: X holds only {most} different "
                "samples. Ask for fewer components."
            )

        def fitted(count: int) -> tuple[_Fit, Programs]:
            cloud = Cloud(data.deviations, data.mean, count, ranks, Programs())
            starts = starting_labels(cloud, n_init, random)
            hard = sorted((lloyd(cloud, each, max_iter) for each in starts), key=lambda m: -m.merit)
            soft = (_Fit(*soften(cloud, each, max_iter, tol)) for each in hard[:_FINALISTS])
            return max(soft, key=lambda fit: fit.mixture.merit), cloud.programs

        best, programs = fitted(count or 1)
        # A cluster for each sample would fit perfectly, and say nothing.
        for more in range(2, 0 if count else min(most, len(data.deviations) // 2) + 1):
            if more > len(best.mixture.weights) + _PATIENCE:
                break
            other, its_programs = fitted(more)
            if other.mixture.merit > best.mixture.merit:
                best, programs = other, its_programs

        mixture = best.mixture
        order = np.argsort(-mixture.weights, kind="stable")
        self.programs_, self.n_iter_, self.n_components_ = programs, best.iterations, len(order)
        self.n_features_in_ = data.mean.size
        self.means_ = (mixture.centres[order] + data.mean) * data.unit
        self.weights_, self.ranks_ = mixture.weights[order], np.array(mixture.ranks)[order]
        self.noise_variance_ = mixture.variance * data.unit * data.unit
        self._noise_scale = math.sqrt(mixture.variance) * data.unit
        self.labels_ = mixture.joint[:, order].argmax(axis=1)

        if (used := len(np.unique(self.labels_))) < len(order):
            self._warn(
                f"only {used} of the {len(order)} centres are the likeliest for any sample. Use "
                "fewer components, or a higher rank."
            )
        elif len(order) > 1 and not mixture.stands_out_from(fitted(1)[0].mixture):
            self._warn(
                "the clusters fit no better than clusters of pure noise would. There may be none; "
                "or use fewer components, a lower rank or more samples."
            )
        elif not best.converged:
            self._warn(f"the likelihood was still rising after {max_iter} steps. Raise max_iter.")
        elif count is None and len(order) == _MOST_AUTOMATIC:
            self._warn(f"'auto' stopped at {len(order)} components. Give n_components a number.")
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """The likeliest centre of each sample."""
        labels: Labels = self._log_joint(X).argmax(axis=1)
        return labels

    def predict_proba(self, X: ArrayLike) -> Floats:
        """For each sample, the chance of each centre."""
        chances: Floats = softmax(self._log_joint(X), axis=1)
        return chances

    def score_samples(self, X: ArrayLike) -> Floats:
        """The log-density of each sample."""
        joint = self._log_joint(X)
        volume = self.n_features_in_ * (math.log(2 * math.pi) / 2 + math.log(self._noise_scale))
        densities: Floats = logsumexp(joint, axis=1) - volume
        return densities

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of :meth:`score_samples`. On held-out samples it compares settings."""
        return float(self.score_samples(X).mean())

    def plot(self) -> "Figure":
        """The singular vectors of each centre, in each mode."""
        from invariantc.plot.factors import factor_figure

        check_is_fitted(self)
        factors, titles = [], []
        for k, (centre, ranks) in enumerate(zip(self.means_ / self._noise_scale, self.ranks_)):
            for mode, rank in enumerate(ranks):
                vectors = mode_svd(centre, mode, rank, Programs())[1]
                factors.append(vectors * signs_of(vectors))
                titles.append(f"centre {k}, mode {mode}")
        return factor_figure(factors, titles)

    def _log_joint(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        samples = checked_samples(X, self.means_.shape[1:], type(self).__name__)
        # Measured from a centre, distances lose nothing to an offset that all samples share.
        origin, scale = self.means_[0], self._noise_scale
        samples, centres = (samples - origin) / scale, (self.means_ - origin) / scale
        products = Programs().evaluate(
            "distances", inner_products(samples.ndim), T=samples, M=centres
        )
        norms = np.array([np.vdot(sample, sample) for sample in samples])
        return log_joint(products, norms, centres, self.weights_)


def _distinct(samples: Floats, enough: int) -> int:
    """How many of the samples differ, counted up to ``enough``."""
    seen = set()
    for sample in samples:
        seen.add((sample + 0.0).tobytes())  # the sum turns -0.0 into 0.0
        if len(seen) == enough:
            break
    return len(seen)
