"""K-means for the rows of a matrix, the choice of the number of clusters, and a test of them."""

import math
import warnings
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from invariantc.arrays import Floats
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.theory.edge import noise_edge

Labels = NDArray[np.intp]

MOST_CLUSTERS = 20  # that "auto" tries; each number costs a fit, and reaching it gives a warning
RESTARTS = 5  # half of scikit-learn's former default, since searches run k-means many times
K_MEANS_PATIENCE = 3  # numbers tried past the best, since one more cluster alone may not pay

_ROWS_A_CLUSTER = 500  # more leave few local optima, so that three runs do
_SPLIT_GAIN = 0.8  # of the top eigenvalue of noise; cutting a Gaussian in two explains 2/π of it


def renumbered(labels: Labels) -> Labels:
    """The same partition, with its clusters numbered as they first appear.

    Examples
    --------
    >>> renumbered(np.array([5, 5, 0, 2, 0])).tolist()
    [0, 0, 1, 2, 1]
    """
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]


def label_cost(labels: Labels) -> float:
    """Minus the log-probability of the labels, if each is drawn with its own frequency."""
    sizes = np.bincount(labels)
    return -float(xlogy(sizes, sizes / len(labels)).sum())


def k_means(
    rows: Floats,
    count: int,
    random: np.random.Generator,
    n_init: int = RESTARTS,
    weights: Floats | None = None,
) -> Labels:
    """Cluster the rows of a matrix by Lloyd's algorithm, from k-means++ seeds.

    Clusters are numbered as they first appear. There are fewer than ``count`` if fewer rows differ.

    Parameters
    ----------
    n_init
        The number of runs, of which the best is kept. At most 3 above 500 rows a cluster.
    weights
        Of each row in the sum of squares.

    Examples
    --------
    >>> k_means(np.array([[9.0], [0.0], [8.0], [1.0]]), 2, np.random.default_rng(0)).tolist()
    [0, 1, 0, 1]
    """
    if count == 1:
        return np.zeros(len(rows), np.intp)
    if len(rows) > _ROWS_A_CLUSTER * count:
        n_init = min(n_init, 3)
    model = KMeans(count, n_init=n_init, random_state=random.integers(2**31))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return renumbered(model.fit_predict(rows, sample_weight=weights))


def without_empty_clusters(labels: Labels, count: int, misfit: Floats) -> Labels:
    """With each empty cluster given the worst fitted member that another can spare."""
    labels = labels.copy()
    for empty in np.flatnonzero(np.bincount(labels, minlength=count) == 0):
        can_spare = np.bincount(labels)[labels] > 1
        labels[np.where(can_spare, misfit, -np.inf).argmax()] = empty
    return labels


def hard_labels(scores: Floats, count: int | None = None) -> Labels:
    """The column of each row's highest score, with none of ``count`` clusters left empty."""
    labels = scores.argmax(axis=1)
    return without_empty_clusters(labels, count or scores.shape[1], -scores.max(axis=1))


def centroids(rows: Floats, labels: Labels, weights: Floats | None = None) -> Floats:
    """The mean of each cluster, none of which is empty."""
    members = (labels == np.arange(labels.max() + 1)[:, None]) * (1 if weights is None else weights)
    centres: Floats = members @ rows / members.sum(axis=1, keepdims=True)
    return centres


def auto_k_means(
    rows: Floats, noise: float, random: np.random.Generator, weights: Floats | None = None
) -> Labels:
    """K-means, with the number of clusters, up to 20, that has the least description length.

    Paying for the labels outweighs what a split of pure noise gains, and paying for the centres
    does so where rows are few and long.

    Parameters
    ----------
    noise
        The variance of an entry within its cluster, in a row of weight 1.
    weights
        Of each row. They divide its variance.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> rows = np.repeat(9 * np.eye(3), 20, axis=0) + random.standard_normal((60, 3))
    >>> np.bincount(auto_k_means(rows, 1.0, random)).tolist()
    [20, 20, 20]
    """
    price = (rows.shape[1] + 1) * math.log(max(rows.size, 20)) / 2

    def candidates() -> Iterator[Candidate[Labels]]:
        least = math.inf
        for count in range(1, min(len(rows), MOST_CLUSTERS) + 1):
            labels = k_means(rows, count, random, weights=weights)
            squares = np.square(rows - centroids(rows, labels, weights)[labels]).sum(axis=1)
            scatter = squares.sum() if weights is None else squares @ weights
            cost = scatter / (2 * noise) + label_cost(labels) + count * price
            yield Candidate(labels, cost < least)
            least = min(least, cost)

    return forward_selection(np.zeros(len(rows), np.intp), candidates(), K_MEANS_PATIENCE)


def are_separated(
    rows: Floats, labels: Labels, noise: float, weights: Floats | None = None
) -> bool:
    """Whether every two clusters differ by more than the halves of one cluster of noise would."""
    sizes, masses = np.bincount(labels).tolist(), np.bincount(labels, weights)
    centres = centroids(rows, labels, weights)
    gains = cdist(centres, centres, "sqeuclidean") / (1 / masses[:, None] + 1 / masses)
    return all(
        gains[a, b] > _SPLIT_GAIN * noise * noise_edge([sizes[a] + sizes[b], rows.shape[1]]) ** 2
        for a, b in combinations(range(len(sizes)), 2)
    )
