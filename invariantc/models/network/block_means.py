"""The tensor block model: a higher-order spectral start, then higher-order Lloyd iterations.

Partitions are compared by their description length: the deviance, and a price for the labels and
for each block's mean.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.models.network.block_losses import BlockLoss, block_sizes, profiles
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import (
    K_MEANS_PATIENCE,
    MOST_CLUSTERS,
    RESTARTS,
    Labels,
    k_means,
    label_cost,
    renumbered,
    without_empty_clusters,
)
from invariantc.solvers.dimension_tree import DimensionTree
from invariantc.solvers.multilinear import mode_products, unfolded
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.spectral import mode_svd
from invariantc.solvers.tucker import hooi, possible_ranks

_START_SWEEPS = 20  # of HOOI, for subspaces that Lloyd's iterations will improve on
_MODE_SWEEPS = 5  # in one mode, after k-means has done most of the work


def _price(labels: Sequence[Labels], spread: float) -> float:
    """The nats that describe the labels, the clusters' sizes, and each mean to its precision.

    The means have the variance ``spread``, in units of that of the noise. None costs less than
    the one nat of Akaike's criterion.
    """
    sizes = sum(int(each.max()) * math.log(len(each)) / 2 for each in labels)
    means = float(np.maximum(np.log1p(spread * block_sizes(labels)) + 1, 2).sum()) / 2
    return sum(map(label_cost, labels)) + sizes + means


def _with(labels: Sequence[Labels], mode: int, own: Labels) -> list[Labels]:
    return [*labels[:mode], own, *labels[mode + 1 :]]


@dataclass(frozen=True)
class BlockPartition:
    """Labels for each mode, and what their likeliest means explain."""

    labels: list[Labels]
    explained: float
    iterations: int
    converged: bool

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of clusters in each mode."""
        return tuple(int(each.max()) + 1 for each in self.labels)


@dataclass(frozen=True)
class BlockSearch:
    """The search for the blocks of one tensor, under one likelihood."""

    loss: BlockLoss
    n_init: int
    max_iter: int
    context: Context

    def profiles(self, labels: Sequence[Labels], mode: int) -> Floats:
        """Those of a mode's slices, along the clusters of the others."""
        bases = [self.loss.basis(k, each) for k, each in enumerate(labels)]
        return profiles(self.loss.tensor, bases, mode, self.context)

    def explained(self, labels: Sequence[Labels]) -> float:
        """Minus the deviance, but for a constant."""
        return self.loss.explained(self.profiles(labels, 0), labels, 0)

    def gain(self, labels: Sequence[Labels]) -> float:
        """The log-likelihood over that of a single block."""
        single = [np.zeros_like(each) for each in labels]
        return (self.explained(labels) - self.explained(single)) / self.loss.dispersion / 2

    def fit(
        self, counts: Sequence[int], seen: Sequence[int], *starts: Sequence[Labels]
    ) -> BlockPartition:
        """The best of several runs. ``seen`` directions of each mode stand above the noise.

        The means may have a lower rank than ``counts``, or directions too weak to be seen.
        """
        if max(counts) == 1:
            return self.lloyd([np.zeros(size, np.intp) for size in self.loss.tensor.shape], counts)
        sides = dict.fromkeys([tuple(counts), tuple(map(int, np.clip(seen, 1, counts)))])
        features, runs = list(map(self._scores, sides)), list(starts)
        for run in range(self.n_init):
            seedings = RESTARTS if run < len(features) else 1
            modes = zip(features[run % len(features)], counts, range(len(counts)))
            runs.append([self._k_means(rows, count, m, seedings) for rows, count, m in modes])
        different = {np.concatenate(labels).tobytes(): labels for labels in runs}
        found = (self.lloyd(labels, counts) for labels in different.values())
        return max(found, key=lambda each: each.explained)

    def _k_means(self, rows: Floats, count: int, mode: int, seedings: int = RESTARTS) -> Labels:
        random = self.context.random
        labels = k_means(rows, count, random, seedings, self.loss.weights(mode))
        return without_empty_clusters(labels, count, random.random(len(labels)))

    def _scores(self, sides: Sequence[int]) -> list[Floats]:
        """For each mode, its slices' coordinates in a Tucker fit to the whitened tensor."""
        centred, maps = self.loss.tensor - self.loss.tensor.mean(), self.loss.maps
        white = self.loss.whitened(centred)
        ranks = possible_ranks(np.minimum(sides, white.shape).tolist())
        fit = hooi(white, ranks, self.context, max_iter=_START_SWEEPS, tol=1e-3)
        bases = [basis for basis in fit.factors if basis is not None]
        bases = [maps[k].forward.T @ basis if k in maps else basis for k, basis in enumerate(bases)]
        scores = []
        for mode, rank in enumerate(ranks):
            rows = profiles(centred, bases, mode, self.context)
            values, vectors = mode_svd(rows, 0, min(rank, *rows.shape), self.context)
            scores.append(vectors * values)
        return scores

    def _descended(
        self, rows: Floats, labels: Sequence[Labels], mode: int, sweeps: int = _MODE_SWEEPS
    ) -> list[Labels]:
        for _ in range(sweeps):
            old = labels[mode]
            labels = _with(labels, mode, self.loss.reassigned(rows, labels, mode))
            if np.array_equal(old, labels[mode]):
                break
        return list(labels)

    def _seeded(
        self, rows: Floats, labels: Sequence[Labels], mode: int, count: int
    ) -> list[Labels]:
        return self._descended(rows, _with(labels, mode, self._k_means(rows, count, mode)), mode)

    def lloyd(self, start: Sequence[Labels], counts: Sequence[int]) -> BlockPartition:
        """Move each slice to its likeliest cluster. When none moves, try new seeds in each mode."""
        loss, order, labels = self.loss, len(counts), list(start)
        bases = [loss.basis(mode, each) for mode, each in enumerate(labels)]
        products = [mode_products(order, (*range(m), *range(m + 1, order))) for m in range(order)]
        tree = DimensionTree(loss.tensor, products, bases, self.context, "Lloyd sweep")
        explained, was_stable = 0.0, False
        for iteration in range(1, self.max_iter + 1):
            is_stable = True
            for mode, count in enumerate(counts):
                rows = unfolded(tree.result(mode, bases), mode)
                explained = loss.explained(rows, labels, mode)
                if was_stable:
                    new = self._seeded(rows, labels, mode, count)
                else:
                    new = self._descended(rows, labels, mode, 1)
                more = loss.explained(rows, new, mode)
                if more > explained + FIT_ROUNDING * abs(explained):
                    labels, bases[mode] = new, loss.basis(mode, new[mode])
                    explained, is_stable = more, False
            if is_stable and was_stable:
                return BlockPartition(list(map(renumbered, labels)), explained, iteration, True)
            was_stable = is_stable
        return BlockPartition(list(map(renumbered, labels)), explained, self.max_iter, False)

    def recounted(self, labels: Sequence[Labels], mode: int) -> Labels:
        """The partition of one mode that is shortest to describe, given those of the others."""
        rows = self.profiles(labels, mode)
        # Empirical Bayes, up to about the price of BIC. Without blocks there is no estimate.
        gain = self.gain(labels)
        spread = min(2 * gain / self.loss.tensor.size, 1 / math.e) if gain > 0 else 1

        def length(trial: Sequence[Labels]) -> float:
            return (
                _price(trial, spread)
                - self.loss.explained(rows, trial, mode) / self.loss.dispersion / 2
            )

        def candidates() -> Iterator[Candidate[Labels]]:
            least = math.inf
            for count in range(1, min(len(rows), MOST_CLUSTERS) + 1):
                trials = [self._seeded(rows, labels, mode, count)]
                trials += [list(labels)] if count == labels[mode].max() + 1 else []
                best = min(trials, key=length)
                yield Candidate(best[mode], length(best) < least, count <= labels[mode].max())
                least = min(least, length(best))

        return forward_selection(labels[mode], candidates(), K_MEANS_PATIENCE)
