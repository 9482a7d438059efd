"""The tensor block model: a higher-order spectral start, then higher-order Lloyd iterations.

Times the orthonormal cluster indicators of the other modes, a slice becomes a short profile with
little noise. Clustering one mode's profiles by k-means minimises the squared error exactly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import (
    RESTARTS,
    Labels,
    auto_k_means,
    centroids,
    hard_labels,
    k_means,
    label_cost,
    renumbered,
    without_empty_clusters,
)
from invariantc.solvers.dimension_tree import DimensionTree
from invariantc.solvers.multilinear import mode_products, multiplied, unfolded
from invariantc.solvers.spectral import mode_svd
from invariantc.solvers.tucker import hooi, possible_ranks

_START_SWEEPS = 20  # of HOOI, for subspaces that Lloyd's iterations will improve on
_COUNTING_ROUNDS = 5  # of counting clusters and fitting them, if the counts do not recur sooner
_LOG_TEST_LEVEL = -3  # noise passes the test of the blocks with a chance below exp(-3), or 5%


def indicators(labels: Labels, power: float = 0.5) -> Floats:
    """A column for each cluster, over its size to that power: by default, orthonormal columns."""
    sizes = np.bincount(labels)
    columns: Floats = (labels[:, None] == np.arange(len(sizes))) / sizes**power
    return columns


def block_means(tensor: Floats, labels: Sequence[Labels], context: Context) -> Floats:
    """The mean of each block."""
    return multiplied(tensor, [indicators(each, 1) for each in labels], context, "block means")


def profiles(tensor: Floats, bases: Sequence[Floats], mode: int, context: Context) -> Floats:
    """A row for each slice of a mode, along the columns of the other modes."""
    others = {k: basis for k, basis in enumerate(bases) if k != mode}
    return unfolded(multiplied(tensor, others, context, f"profiles of mode {mode}"), mode)


def _explained(rows: Floats, labels: Labels) -> float:
    return energy_of(indicators(labels).T @ rows)


@dataclass(frozen=True)
class BlockPartition:
    """Labels for each mode, and the energy of the block means."""

    labels: list[Labels]
    explained: float
    iterations: int
    converged: bool

    def is_significant(self, noise: float) -> bool:
        """Whether it explains more than the best of all such labels would of pure noise."""
        free = math.prod(int(each.max()) + 1 for each in self.labels) - 1
        tail = sum(map(label_cost, self.labels)) - _LOG_TEST_LEVEL
        # Laurent and Massart's bound on the chi-squared quantile of probability exp(-tail).
        return self.explained / noise > free + 2 * math.sqrt(free * tail) + 2 * tail


@dataclass(frozen=True)
class BlockSearch:
    """The search for the blocks of one tensor, whose mean is zero."""

    tensor: Floats
    n_init: int
    max_iter: int
    context: Context

    def fit(self, counts: Sequence[int], seen: Sequence[int]) -> BlockPartition:
        """The best of several runs. ``seen`` directions of each mode stand above the noise.

        The means may have a lower rank than ``counts``, or directions too weak to be seen.
        """
        subspaces = []
        for sides in dict.fromkeys([tuple(counts), tuple(map(int, np.clip(seen, 1, counts)))]):
            ranks = possible_ranks(sides)
            fit = hooi(self.tensor, ranks, self.context, max_iter=_START_SWEEPS, tol=1e-3)
            subspaces.append([basis for basis in fit.factors if basis is not None])
        features = [[self._scores(bases, m) for m in range(len(counts))] for bases in subspaces]
        runs: dict[bytes, BlockPartition] = {}
        for run in range(self.n_init):
            seedings = RESTARTS if run < len(features) else 1
            pairs = zip(features[run % len(features)], counts)
            labels = [k_means(rows, count, self.context.random, seedings) for rows, count in pairs]
            if (key := np.concatenate(labels).tobytes()) not in runs:
                runs[key] = self.lloyd(labels, counts)
        return max(runs.values(), key=lambda each: each.explained)

    def _scores(self, bases: Sequence[Floats], mode: int) -> Floats:
        rows = profiles(self.tensor, bases, mode, self.context)
        values, vectors = mode_svd(rows, 0, min(bases[mode].shape[1], *rows.shape), self.context)
        return vectors * values

    def lloyd(self, start: Sequence[Labels], counts: Sequence[int]) -> BlockPartition:
        """Move each slice to its nearest cluster. When none moves, try new seeds in each mode."""
        order, floor = len(counts), FIT_ROUNDING * energy_of(self.tensor)
        random = self.context.random
        labels = [
            without_empty_clusters(each, count, random.random(len(each)))
            for each, count in zip(start, counts)
        ]
        bases = list(map(indicators, labels))
        products = [mode_products(order, (*range(m), *range(m + 1, order))) for m in range(order)]
        tree = DimensionTree(self.tensor, products, bases, self.context, "Lloyd sweep")
        explained, was_stable = 0.0, False
        for iteration in range(1, self.max_iter + 1):
            is_stable = True
            for mode, count in enumerate(counts):
                rows, new = unfolded(tree.result(mode, bases), mode), labels[mode]
                explained = _explained(rows, new)
                new = k_means(rows, count, random) if was_stable else new
                new = hard_labels(-cdist(rows, centroids(rows, new), "sqeuclidean"), count)
                if (more := _explained(rows, new)) > explained + floor:
                    labels[mode], bases[mode] = new, indicators(new)
                    explained, is_stable = more, False
            if is_stable and was_stable:
                return BlockPartition(list(map(renumbered, labels)), explained, iteration, True)
            was_stable = is_stable
        return BlockPartition(list(map(renumbered, labels)), explained, self.max_iter, False)

    def fit_counts(self, start: Sequence[Floats]) -> BlockPartition:
        """Count each mode's clusters along the other modes' directions, and then their blocks."""
        tensor, bases, seen = self.tensor, start, set()
        core = multiplied(tensor, bases, self.context, "core")
        energy, ranks = energy_of(tensor), core.shape
        noise = max(energy - energy_of(core), FIT_ROUNDING * energy) / tensor.size
        for _ in range(_COUNTING_ROUNDS):
            modes = (profiles(tensor, bases, mode, self.context) for mode in range(tensor.ndim))
            counts = tuple(
                int(auto_k_means(rows, noise, self.context.random).max()) + 1 for rows in modes
            )
            if counts in seen:
                break
            seen.add(counts)
            found = self.fit(counts, ranks)
            bases, noise = list(map(indicators, found.labels)), self.noise(found.labels)
        # Splits of noise in different modes reinforce each other, so all are tested together.
        return found if found.is_significant(noise) else self.fit([1] * tensor.ndim, ranks)

    def noise(self, labels: Sequence[Labels]) -> float:
        """The variance within blocks. Noisy blocks count for more, since they mislead the most."""
        residual = self.tensor - block_means(self.tensor, labels, self.context)[np.ix_(*labels)]
        variances = block_means(np.square(residual, out=residual), labels, self.context)
        sizes = math.prod(np.ix_(*map(np.bincount, labels)))
        total, floor = float((sizes * variances).sum()), FIT_ROUNDING * energy_of(self.tensor)
        if total <= floor:
            return floor / residual.size
        inflation = residual.size / max(residual.size - variances.size, 1)
        return inflation * float((sizes * variances**2).sum()) / total
