"""Clusters in every mode of a tensor, such that it is constant on each block but for noise."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from invariantc.arrays import Floats, energy_of
from invariantc.errors import DataError
from invariantc.models.base import ContractionEstimator, RandomState
from invariantc.models.figures.networks import BlockFigures
from invariantc.models.network.block_losses import FAMILIES, Squares, indicators, profiles
from invariantc.models.network.block_noise import BlockNoise, family_of
from invariantc.models.network.block_selection import find_blocks
from invariantc.models.samples import checked_samples, weighted, weighted_mean
from invariantc.models.state import sizes
from invariantc.models.validation import Rank, checked_ranks, rescaled
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS, Labels
from invariantc.summaries.tables import Positions


class TensorBlockModel(BlockFigures, ContractionEstimator):
    """Each entry is the mean of its block, plus noise. The blocks come from a partition a mode.

    K-means on the factors of a Tucker decomposition starts Lloyd iterations, in which each slice
    is averaged over the blocks of the other modes before it picks a cluster.

    Parameters
    ----------
    n_clusters
        One number, or one for each mode. ``"auto"`` chooses up to 20 by a penalised likelihood.
    loss
        ``"gaussian"`` is least squares, ``"poisson"`` is for counts and ``"bernoulli"`` for 0 and
        1. ``"auto"`` takes the one that suits the values. It also clips heavy tails, and whitens
        noise that is uneven or correlated.
    n_init
        The number of starts.
    max_iter
        The most Lloyd sweeps from each.
    random_state
        Seeds the starts.

    Attributes
    ----------
    labels_ : list of arrays
        For each mode, the cluster of each slice.
    means_ : array of shape n_clusters_
    n_clusters_ : tuple of int
    loss_ : str
        The likelihood that was fitted: ``"gaussian"``, ``"poisson"`` or ``"bernoulli"``.
    relative_error_ : float
        The norm of the residual over that of the tensor.
    n_iter_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((6, 20, 30))
    >>> X[::2, :10, 15:] += 2
    >>> model = TensorBlockModel().fit(X)
    >>> model.n_clusters_, model.labels_[0].tolist()
    ((2, 2, 2), [0, 1, 0, 1, 0, 1])
    """

    _stored = (
        *(sizes("n_clusters_"), "labels_", "means_", "relative_error_", "n_iter_"),
        *("n_features_in_", "_unit"),
    )

    def __init__(
        self,
        n_clusters: Rank = "auto",
        *,
        loss: str = "auto",
        n_init: int = 6,
        max_iter: int = 100,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.loss = loss
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to a tensor of order 2 or more. ``y`` is ignored."""
        given, context = checked_samples(X), self._fit_context()
        counts = checked_ranks(self.n_clusters, given.shape, "n_clusters")
        if given.min() == given.max():
            raise DataError("X is constant, so it has no clusters to find.")
        tensor, unit = rescaled(given, "X")
        family = family_of(given, self.loss)
        offset = tensor.mean() if family is Squares else 0
        fitted, scale = rescaled(tensor - offset)

        noise = BlockNoise(fitted, family, self.loss == "auto", context)
        blocks = find_blocks(noise, counts, self.n_init, self.max_iter)
        found = blocks.partition
        means = offset + scale * noise.means(found.labels, blocks.search.loss)
        error = energy_of(tensor - means[np.ix_(*found.labels)])
        self.labels_, self.means_, self.n_clusters_ = found.labels, means * unit, means.shape
        self.relative_error_, self.n_iter_ = math.sqrt(error / energy_of(tensor)), found.iterations
        self.programs_, self.n_features_in_, self._unit = context.programs, tensor[0].size, unit
        loss = blocks.search.loss
        self.loss_ = next(name for name, kind in FAMILIES.items() if type(loss) is kind)
        self._dispersion = loss.dispersion
        self._bases = [loss.basis(mode, each) for mode, each in enumerate(found.labels)]

        close = [mode for mode in range(tensor.ndim) if not blocks.are_separated(mode)]
        if not found.converged:
            self._warn(f"slices were still moving after {self.max_iter} sweeps. Raise max_iter.")
        elif means.size > 1 and not blocks.is_significant():
            self._warn(
                "the blocks explain no more than blocks of pure noise would. There may be none; or "
                "use fewer clusters."
            )
        elif close:
            self._warn(
                f"two clusters of mode {close[0]} differ no more than noise would make them, so "
                "the split between them may be arbitrary. Use fewer clusters there."
            )
        elif counts is None and max(means.shape) == MOST_CLUSTERS:
            self._warn(f"'auto' stopped at {MOST_CLUSTERS} clusters. Give n_clusters a number.")
        return self

    def reconstruct(self) -> Floats:
        """The fitted tensor: the mean of each entry's block."""
        check_is_fitted(self)
        return self.means_[np.ix_(*self.labels_)]

    def _slices(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        shape = tuple(map(len, self.labels_[1:]))
        return checked_samples(X, shape, type(self).__name__) / self._unit

    def _centres(self) -> Floats:
        """The fitted slice of each cluster of mode 0."""
        return self.means_[np.ix_(np.arange(len(self.means_)), *self.labels_[1:])] / self._unit

    def predict(self, X: ArrayLike) -> Labels:
        """The likeliest cluster of mode 0 for each new slice along that mode."""
        slices = self._slices(X)
        bases = getattr(self, "_bases", None) or list(map(indicators, self.labels_))
        rows, centres = (profiles(each, bases, 0, Context()) for each in (slices, self._centres()))
        loss = FAMILIES[getattr(self, "loss_", "gaussian")](slices, getattr(self, "_dispersion", 1))
        labels: Labels = loss.log_likelihoods(rows, centres, self.labels_, 0).argmax(axis=1)
        return labels

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The part of the variance of new slices that their nearest clusters explain."""
        slices = self._slices(X)
        loss = energy_of(weighted(slices - self._centres()[self.predict(X)], sample_weight))
        deviations = slices - weighted_mean(slices, sample_weight)
        return 1 - loss / (energy_of(weighted(deviations, sample_weight)) or 1)

    def _profiles(self, weights: list[Floats], mode: int) -> Floats:
        """A row for each cluster of a mode: the block means, so weighted in the other modes."""
        return profiles(self.means_, weights, mode, Context())

    def _summary_rows(self) -> dict[str, Any]:
        found = {"clusters": self.n_clusters_, "loss": getattr(self, "loss_", None)}
        return found | {"relative error": self.relative_error_}

    def _other_parameters(self) -> list[Positions]:
        return [Positions.of_entries("means", self.means_)]
