"""Labels for the rows of a matrix: k-means, the number of clusters, and whether they are real."""

import math
import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from invariantc.arrays import Floats

Labels = NDArray[np.intp]

MOST_AUTOMATIC = 20

_ROWS_A_CLUSTER = 500
_SEEDINGS = 5
_PATIENCE = 3
_USUAL_LUCK = 0.8


def in_order(labels: Labels) -> Labels:
    """The same partition, with its clusters numbered as they first appear.

    Examples
    --------
    >>> in_order(np.array([5, 5, 0, 2, 0])).tolist()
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
    n_init: int,
    random: np.random.Generator,
    weights: Floats | None = None,
) -> Labels:
    """The best of ``n_init`` runs. It has fewer clusters than ``count`` if fewer rows differ."""
    if count == 1:
        return np.zeros(len(rows), np.intp)
    if len(rows) > _ROWS_A_CLUSTER * count:  # so many rows leave few local optima
        n_init = min(n_init, 3)
    model = KMeans(count, n_init=n_init, random_state=random.integers(2**31))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return in_order(model.fit_predict(rows, sample_weight=weights))


def filled(labels: Labels, count: int, misfit: Floats) -> Labels:
    """With each empty cluster given the worst fitted member that another can spare."""
    labels = labels.copy()
    for empty in np.flatnonzero(np.bincount(labels, minlength=count) == 0):
        can_spare = np.bincount(labels)[labels] > 1
        labels[np.where(can_spare, misfit, -np.inf).argmax()] = empty
    return labels


def centres_of(rows: Floats, labels: Labels, weights: Floats | None = None) -> Floats:
    """The mean of each cluster, none of which is empty."""
    shares = (labels == np.arange(labels.max() + 1)[:, None]) * (1 if weights is None else weights)
    centres: Floats = shares @ rows / shares.sum(axis=1, keepdims=True)
    return centres


def counted_labels(
    rows: Floats, noise: float, random: np.random.Generator, weights: Floats | None = None
) -> Labels:
    """K-means, with the number of clusters that describes the rows most briefly.

    An entry's variance is ``noise`` over its row's weight. Paying for the labels outweighs what a
    split of pure noise gains, and paying for the centres does so where rows are few and long.
    """
    price = (rows.shape[1] + 1) * math.log(max(rows.size, 20)) / 2
    best, least = np.zeros(len(rows), np.intp), math.inf
    for count in range(1, min(len(rows), MOST_AUTOMATIC) + 1):
        if count > best.max() + 1 + _PATIENCE:
            break
        labels = k_means(rows, count, _SEEDINGS, random, weights)
        squares = np.square(rows - centres_of(rows, labels, weights)[labels]).sum(axis=1)
        scatter = squares.sum() if weights is None else squares @ weights
        if (cost := scatter / (2 * noise) + label_cost(labels) + count * price) < least:
            best, least = labels, cost
    return best


def are_apart(rows: Floats, labels: Labels, noise: float, weights: Floats | None = None) -> bool:
    """Whether every two clusters differ by more than the halves of one split along its noise."""
    sizes, masses = np.bincount(labels), np.bincount(labels, weights)
    centres = centres_of(rows, labels, weights)
    gains = cdist(centres, centres, "sqeuclidean") / (1 / masses[:, None] + 1 / masses)
    luck = _USUAL_LUCK * noise * (np.sqrt(sizes[:, None] + sizes) + math.sqrt(rows.shape[1])) ** 2
    return bool((gains > luck)[np.triu_indices(len(sizes), 1)].all())
