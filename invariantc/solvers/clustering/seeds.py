"""First clusters for EM, from greedy k-means++ and a few of Lloyd's iterations."""

import math

import numpy as np

from invariantc.arrays import Floats
from invariantc.runtime.jit import compiled
from invariantc.solvers.clustering.covariances import row_sums
from invariantc.solvers.clustering.densities import highest_rows, squared_distances

_LLOYD_STEPS = 20  # each is several times cheaper than a step of EM, which does the rest


def seeded_clusters(columns: Floats, count: int, random: np.random.Generator) -> Floats:
    """A row for each cluster, with a 1 for each of its columns.

    Examples
    --------
    >>> members = seeded_clusters(np.array([[0.0, 1, 8, 9, 10]]), 2, np.random.default_rng(0))
    >>> sorted(members.sum(axis=1).tolist())
    [2.0, 3.0]
    """
    draws = random.random((count, 2 + int(math.log(count))))  # as Arthur and Vassilvitskii tried
    return _lloyd(columns, _seeds(columns, draws))


@compiled
def _seeds(columns: Floats, draws: Floats) -> Floats:
    """Each is the best of a few columns, drawn by their squared distance from the earlier ones."""
    (size, length), (count, tries) = columns.shape, draws.shape
    seeds, offers, nearest = np.empty((count, size)), np.empty((tries, size)), np.ones(length)
    total = float(length)
    for k in range(count):
        for t in range(tries):
            s, left = 0, draws[k, t] * total - nearest[0]
            while left > 0 and s < length - 1:
                s += 1
                left -= nearest[s]
            for j in range(size):
                offers[t, j] = columns[j, s]
        distances = squared_distances(columns, offers, np.ones((1, 1, 1)))
        for t in range(tries if k else 0):
            for s in range(length):
                distances[t, s] = min(distances[t, s], nearest[s])
        totals, best = row_sums(distances), 0
        for t in range(tries if k else 0):
            best = t if totals[t] < totals[best] else best
        nearest, total = distances[best], totals[best]
        for j in range(size):
            seeds[k, j] = offers[best, j]
    return seeds


@compiled
def _lloyd(columns: Floats, means: Floats) -> Floats:
    (count, size), length = means.shape, columns.shape[1]
    members, labels = np.zeros((count, length)), np.zeros(length, np.intp)
    for step in range(_LLOYD_STEPS):
        distances, moved = squared_distances(columns, means, np.ones((1, 1, 1))), 0
        for s, best in enumerate(highest_rows(np.negative(distances, distances))):
            if best != labels[s] or not step:
                members[labels[s], s], members[best, s] = 0, 1
                labels[s], moved = best, moved + 1
        if moved * moved <= length / 4:  # fewer than chance puts on either side of a boundary
            break
        sums, masses = np.dot(members, columns.T), row_sums(members)
        for k in range(count):
            for j in range(size if masses[k] >= 1 else 0):
                means[k, j] = sums[k, j] / masses[k]
    return members
