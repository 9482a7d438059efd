"""Clusters of matrices or tensors, around centres of low rank."""

from collections.abc import Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats
from invariantc.models.base import RandomState
from invariantc.models.mixture.base import MixtureEstimator, supported_count
from invariantc.models.mixture.cluster_starts import starting_labels
from invariantc.models.repeats import past_repeats, taken
from invariantc.models.samples import Centred, checked_samples
from invariantc.models.validation import Rank, checked_rank, checked_ranks
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS
from invariantc.solvers.clustering.low_rank_em import LowRankEM, improves_on
from invariantc.solvers.clustering.spherical_em import MixtureFit
from invariantc.solvers.outer_products import signs_of
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.spectral import mode_svd

if TYPE_CHECKING:
    from invariantc.plot.factors import Figure

_CENTRES_PATIENCE = 2  # numbers tried past the best: each is a whole fit, and one may fail by luck
_FINALISTS = 3  # starts that EM finishes, since Lloyd's iterations may rank close ones wrongly
_BY_OBJECTIVE = attrgetter("objective")


class LowRankMixture(ClusterMixin, MixtureEstimator):  # type: ignore[misc]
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

    _stored = *MixtureEstimator._stored, "ranks_", "noise_variance_"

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
        data, context = Centred.of(checked_samples(X)), self._fit_context()
        centred, ranks = data.deviations, checked_ranks(self.rank, data.mean.shape)
        # A cluster for each sample would fit perfectly, and say nothing.
        most = min(supported_count(centred, count, MOST_CLUSTERS), len(centred) // 2)

        def fitted(em: LowRankEM, count: int, rival: MixtureFit | None = None) -> MixtureFit:
            hard = [
                em.lloyd(each, count, self.max_iter)
                for each in starting_labels(em, count, self.n_init)
            ]
            finalists = sorted(hard, key=_BY_OBJECTIVE, reverse=True)[:_FINALISTS]
            fits = (
                em.run(each.responsibilities, True, self.max_iter, self.tol) for each in finalists
            )
            first = next(fits)
            if rival and not improves_on(first, rival):
                return first  # a surplus centre, which EM is slowest to settle
            return max([first, *fits], key=_BY_OBJECTIVE)

        def candidates(em: LowRankEM, best: MixtureFit) -> Iterator[Candidate[MixtureFit]]:
            for more in range(2, most + 1):
                fit = fitted(em, more, best)
                best = max(best, fit, key=_BY_OBJECTIVE)
                yield Candidate(fit, fit is best)

        def selected(em: LowRankEM) -> MixtureFit:
            single = fitted(em, 1)
            return forward_selection(single, candidates(em, single), _CENTRES_PATIENCE)

        em = LowRankEM(centred, data.mean, ranks, context)
        if count:
            best = fitted(em, count)
        elif takes := past_repeats(centred, range(1, centred.ndim), context):
            distinct = taken(centred, takes, context)
            mean = taken(data.mean[np.newaxis], takes, context)[0]
            fewer = ranks and tuple(map(min, ranks, mean.shape))
            start = selected(LowRankEM(distinct, mean, fewer, context.unlisted()))
            best = em.run(start.responsibilities, True, self.max_iter, self.tol)
        else:
            best = selected(em)

        order = self._set_mixture(best, data.mean.ravel() * data.unit, data.unit)
        self.n_features_in_ = data.mean.size
        self.means_ = (self._scaled_means.T.reshape(-1, *data.mean.shape) + data.mean) * data.unit
        self.ranks_ = np.array(best.mixture.ranks)[order]
        self.noise_variance_ = float(best.mixture.variances[0]) * data.unit * data.unit
        self.programs_ = context.programs

        if (used := len(np.unique(self.labels_))) < len(order):
            self._warn(
                f"only {used} of the {len(order)} centres are the likeliest for any sample. Use "
                "fewer components, or a higher rank."
            )
        elif len(order) > 1 and not improves_on(best, fitted(em, 1)):
            self._warn(
                "the clusters fit no better than clusters of pure noise would. There may be none; "
                "or use fewer components, a lower rank or more samples."
            )
        elif not best.converged:
            self._warn(
                f"the likelihood was still rising after {self.max_iter} steps. Raise max_iter."
            )
        elif count is None and len(order) == MOST_CLUSTERS:
            self._warn(f"'auto' stopped at {len(order)} components. Give n_components a number.")
        return self

    def plot(self) -> "Figure":
        """The singular vectors of each centre, in each mode."""
        check_is_fitted(self)
        factors, axes, titles = [], [], []
        for k, (centre, ranks) in enumerate(zip(self.means_ / self._unit, self.ranks_)):
            for mode, rank in enumerate(ranks):
                vectors = mode_svd(centre, mode, rank, Context())[1]
                factors.append(vectors * signs_of(vectors))
                axes.append(mode + 1)
                titles.append(f"centre {k}, {self._mode_name(mode)}")
        return self._figure(factors, axes, titles)

    def _rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        samples = checked_samples(X, self.means_.shape[1:], type(self).__name__)
        return samples.reshape(len(samples), -1)

    def _summary_rows(self) -> dict[str, Any]:
        ranks = list(map(tuple, self.ranks_))
        return super()._summary_rows() | {"noise variance": self.noise_variance_, "ranks": ranks}
