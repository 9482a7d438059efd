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
    k_means,
    label_cost,
    renumbered,
    without_empty_clusters,
)
from invariantc.solvers.dimension_tree import DimensionTree
from invariantc.solvers.multilinear import mode_products, multiplied, unfolded
from invariantc.solvers.spectral import mode_svd
from invariantc.solvers.tucker import hooi, possible_ranks

_SWEEPS = 20
_ROUNDS = 5
_MARGIN = 3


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


def _nearest(rows: Floats, labels: Labels, count: int) -> Labels:
    distances = cdist(rows, centroids(rows, labels), "sqeuclidean")
    return without_empty_clusters(distances.argmin(axis=1), count, distances.min(axis=1))


@dataclass(frozen=True)
class Blocking:
    """Labels for each mode, and the energy of the block means."""

    labels: list[Labels]
    explained: float
    iterations: int
    converged: bool

    def stands_out(self, noise: float) -> bool:
        """Whether it explains more than the luckiest of all such labels would of pure noise."""
        free = math.prod(int(each.max()) + 1 for each in self.labels) - 1
        tail = sum(map(label_cost, self.labels)) + _MARGIN
        # Laurent and Massart's bound on the chi-squared quantile of probability exp(-tail).
        return self.explained / noise > free + 2 * math.sqrt(free * tail) + 2 * tail


@dataclass(frozen=True)
class BlockSearch:
    """The search for the blocks of one tensor, whose mean is zero."""

    tensor: Floats
    n_init: int
    max_iter: int
    random: np.random.Generator
    context: Context

    def fit(self, counts: Sequence[int], seen: Sequence[int]) -> Blocking:
        """The best of several runs. ``seen`` directions of each mode stand above the noise.

        The means may have a lower rank than ``counts``, or directions too weak to be seen.
        """
        subspaces = []
        for sides in dict.fromkeys([tuple(counts), tuple(map(int, np.clip(seen, 1, counts)))]):
            fit = hooi(self.tensor, possible_ranks(sides), self.context, max_iter=_SWEEPS, tol=1e-3)
            subspaces.append([basis for basis in fit.factors if basis is not None])
        features = [[self._scores(bases, m) for m in range(len(counts))] for bases in subspaces]
        runs: dict[bytes, Blocking] = {}
        for run in range(self.n_init):
            seedings = RESTARTS if run < len(features) else 1
            pairs = zip(features[run % len(features)], counts)
            labels = [k_means(rows, count, self.random, seedings) for rows, count in pairs]
            if (key := np.concatenate(labels).tobytes()) not in runs:
                runs[key] = self.lloyd(labels, counts)
        return max(runs.values(), key=lambda each: each.explained)

    def _scores(self, bases: Sequence[Floats], mode: int) -> Floats:
        rows = profiles(self.tensor, bases, mode, self.context)
        values, vectors = mode_svd(rows, 0, min(bases[mode].shape[1], *rows.shape), self.context)
        return vectors * values

    def lloyd(self, start: Sequence[Labels], counts: Sequence[int]) -> Blocking:
        """Move each slice to its nearest cluster. When none moves, try new seeds in each mode."""
        order, floor = len(counts), FIT_ROUNDING * energy_of(self.tensor)
        labels = [
            without_empty_clusters(each, count, self.random.random(len(each)))
            for each, count in zip(start, counts)
        ]
        bases = list(map(indicators, labels))
        products = [mode_products(order, (*range(m), *range(m + 1, order))) for m in range(order)]
        held = DimensionTree(self.tensor, products, bases, self.context, "Lloyd sweep")
        explained, was_still = 0.0, False
        for iteration in range(1, self.max_iter + 1):
            is_still = True
            for mode, count in enumerate(counts):
                rows, new = unfolded(held.result(mode, bases), mode), labels[mode]
                explained = _explained(rows, new)
                new = k_means(rows, count, self.random) if was_still else new
                new = _nearest(rows, new, count)
                if (more := _explained(rows, new)) > explained + floor:
                    labels[mode], bases[mode] = new, indicators(new)
                    explained, is_still = more, False
            if is_still and was_still:
                return Blocking(list(map(renumbered, labels)), explained, iteration, True)
            was_still = is_still
        return Blocking(list(map(renumbered, labels)), explained, self.max_iter, False)

    def fit_counts(self, start: Sequence[Floats]) -> Blocking:
        """Count each mode's clusters along the other modes' directions, and then their blocks."""
        tensor, bases, seen = self.tensor, start, set()
        core = multiplied(tensor, bases, self.context, "core")
        energy, ranks = energy_of(tensor), core.shape
        noise = max(energy - energy_of(core), FIT_ROUNDING * energy) / tensor.size
        for _ in range(_ROUNDS):
            modes = (profiles(tensor, bases, mode, self.context) for mode in range(tensor.ndim))
            counts = tuple(int(auto_k_means(rows, noise, self.random).max()) + 1 for rows in modes)
            if counts in seen:
                break
            seen.add(counts)
            found = self.fit(counts, ranks)
            bases, noise = list(map(indicators, found.labels)), self.noise(found.labels)
        # Modes can vouch for each other's splits of noise, so the whole must pay for all labels.
        return found if found.stands_out(noise) else self.fit([1] * tensor.ndim, ranks)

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
