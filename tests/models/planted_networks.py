"""Networks and tensors with known clusters, real ones, and the matrix method to compare with."""

import csv
import math
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.linalg import toeplitz
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import eigsh
from scipy.special import expit
from sklearn.cluster import KMeans

DATA = Path(__file__).parents[3] / "shared" / "data"


def high_school():
    """The hyperedges, and the class of each pupil by name."""
    lines = (DATA / "contact_high_school_hyperedges.txt").read_text().split()
    classes = np.loadtxt(DATA / "contact_high_school_node_labels.txt", dtype=int)
    return [tuple(map(int, line.split(","))) for line in lines], dict(enumerate(classes, 1))


def primary_school():
    """The contacts of each two people in each hour, and each person's class."""
    with np.load(DATA / "school_counts.npz") as file:
        return file["X"], file["classes"]


def school_hypergraphs(counts):
    """Its contacts as hyperedges, in several ways."""
    hourly = np.argwhere(counts)[:, :2]
    hourly, totals = hourly[hourly[:, 0] < hourly[:, 1]], np.triu(counts.sum(axis=2))
    pairs, triples = np.argwhere(totals), set()
    for hour in np.moveaxis(counts >= 4, 2, 0):
        upper = np.triu(hour)
        triples |= {
            (i, j, k) for i, j in np.argwhere(upper) for k in np.flatnonzero(upper[i] & upper[j])
        }
    return {
        "every contact": np.repeat(pairs, totals[totals > 0], axis=0).tolist(),
        "pairs of each hour": hourly.tolist(),
        "pairs, and triangles of one hour": [*pairs.tolist(), *sorted(triples)],
        "pairs that ever met": pairs.tolist(),
    }


def aucs():
    """The layers, which nodes are in exactly one of the seven groups, and their groups."""
    nodes, edges = (
        list(csv.DictReader((DATA / f"aucs_{name}.csv").read_text().splitlines()))
        for name in ("nodes", "edges")
    )
    numbers = {row["node"]: number for number, row in enumerate(nodes)}
    layers = sorted({row["layer"] for row in edges})
    X = np.zeros((len(nodes), len(nodes), len(layers)))
    for row in edges:
        X[numbers[row["u"]], numbers[row["v"]], layers.index(row["layer"])] = 1
    groups = np.array([row["group"] for row in nodes])
    scored = np.isin(groups, [f"G{number}" for number in range(1, 8)])
    return np.maximum(X, X.transpose(1, 0, 2)), scored, groups[scored]


def hypergraph(rng, sizes, edges_by_order, purity, rule="together", tail=None):
    """A part ``purity`` of the edges obey the rule, and the rest are drawn by degree alone.

    Their nodes are ``together`` in a community, all ``apart``, or of a ``parity`` that no pair
    shows. ``tail`` is the Pareto index of the degrees.
    """
    labels, count = rng.permutation(np.repeat(np.arange(len(sizes)), sizes)), len(sizes)
    activity = 1 + rng.pareto(tail, len(labels)) if tail else np.ones(len(labels))
    shares, edges = np.bincount(labels, activity) / activity.sum(), []
    for order, number in edges_by_order.items():
        groups = rng.choice(count, (number, order), p=shares)
        ruled = groups[: int(purity * number)]
        if rule == "together":
            ruled[:] = ruled[:, :1]
        elif rule == "apart":
            ruled[:] = (ruled[:, :1] + np.arange(order)) % count
        else:
            ruled[:, 0] = -ruled[:, 1:].sum(axis=1) % count
        rows = np.empty_like(groups)
        for group in range(count):
            members, wanted = np.flatnonzero(labels == group), groups == group
            chances = activity[members] / activity[members].sum()
            rows[wanted] = rng.choice(members, wanted.sum(), p=chances)
        edges += map(tuple, rng.permutation(rows).tolist())
    return edges, labels


def multilayer(rng, labels, blocks, activity=None):
    """A layer for each matrix of chances. ``activity`` scales them by node and layer."""
    chances = np.dstack(blocks)[np.ix_(labels, labels)]
    if activity is not None:
        chances = chances * activity[:, None] * activity
    upper = (rng.random(chances.shape) < chances) & ~np.tri(len(labels), dtype=bool)[..., None]
    return upper | upper.transpose(1, 0, 2)


def two_levels(count, within, between):
    return between + (within - between) * np.eye(count)


def autocorrelated(values, modes, correlation):
    """Mixed along those modes into autoregressions of order 1, of the same variance."""
    for mode in modes:
        root = np.linalg.cholesky(toeplitz(correlation ** np.arange(values.shape[mode])))
        values = np.moveaxis(np.tensordot(root, values, (1, mode)), 0, mode)
    return values


def _uneven(rng, values):
    return values * math.prod(np.ix_(*(rng.lognormal(0, 0.6, size) for size in values.shape)))


def _correlated(modes, correlation):
    return lambda rng, m: m + autocorrelated(rng.standard_normal(m.shape), modes, correlation)


# Each draws a tensor around a pattern, which is the log of the rate where that must be positive.
NOISES = {
    "Gaussian": lambda rng, m: m + rng.standard_normal(m.shape),
    "Student t(3)": lambda rng, m: m + rng.standard_t(3, m.shape),
    "Cauchy": lambda rng, m: m + rng.standard_cauchy(m.shape),
    "Lognormal": lambda rng, m: m + rng.lognormal(0, 1, m.shape),
    "Uneven slices": lambda rng, m: m + _uneven(rng, rng.standard_normal(m.shape)),
    "Skewed and uneven": lambda rng, m: m + _uneven(rng, rng.exponential(1, m.shape) - 1),
    "Lognormal and uneven": lambda rng, m: (
        m + _uneven(rng, rng.lognormal(0, 1, m.shape) - math.exp(0.5)) / 2
    ),
    "AR(0.9) in one mode": _correlated([2], 0.9),
    "AR(0.7) in all modes": _correlated([0, 1, 2], 0.7),
    "Bernoulli(0.01)": lambda rng, m: rng.random(m.shape) < 0.01 * np.exp(5 * m),
    "Bernoulli(0.3)": lambda rng, m: rng.random(m.shape) < expit(2 * m - 0.85),
    "Poisson(0.1)": lambda rng, m: rng.poisson(0.1 * np.exp(3 * m)),
    "Clumped counts": lambda rng, m: rng.poisson(rng.gamma(0.2, 5 * np.exp(2 * m))),
    "Rare weights": lambda rng, m: (
        (rng.random(m.shape) < 0.02 * np.exp(5 * m)) * rng.lognormal(0, 1, m.shape)
    ),
}


def blocks(rng, shape, counts, spread, noise="Gaussian"):
    """Noise on block means of that standard deviation, and the labels."""
    labels = [rng.permutation(size) % count for size, count in zip(shape, counts)]
    means = rng.standard_normal(counts)
    return NOISES[noise](rng, (spread * means / means.std())[np.ix_(*labels)]), labels


def clique_expansion(edges, nodes):
    numbers = {name: number for number, name in enumerate(nodes)}
    pairs = np.array([pair for e in edges for pair in combinations({numbers[n] for n in e}, 2)])
    matrix = coo_array((np.ones(len(pairs)), pairs.T), (len(nodes),) * 2).tocsr()
    return matrix + matrix.T


def k_means(rows, count):
    return KMeans(count, n_init=10, random_state=0).fit_predict(rows)


def matrix_spectral(matrix, count=None):
    """K-means on the unit rows of the leading eigenvectors of the regularised adjacency.

    Without a ``count``, the widest gap after the second of 21 eigenvalues gives it.
    """
    degrees = matrix.sum(axis=1)
    scales = diags_array((degrees + degrees.mean()) ** -0.5)
    start = np.random.default_rng(0).standard_normal(len(degrees))
    values, rows = eigsh(scales @ matrix @ scales, count or 21, which="LA", v0=start, tol=1e-6)
    count = count or 2 + np.diff(values)[-2::-1].argmax()
    rows = rows[:, -count:]
    return k_means(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12), count)
