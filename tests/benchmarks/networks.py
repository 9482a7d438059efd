"""Communities and blocks beside matrix spectral clustering, plain HOOI and k-means.

Run ``python -m tests.benchmarks.networks``; ``--seeds`` sets the fits of each row, and
``--nodes`` the size of the large hypergraph. ``--only`` names some of the tables.
"""

import argparse
import resource
import warnings
from functools import partial
from itertools import permutations

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from invariantc.models import HypergraphCommunities, MultilayerCommunities, TensorBlockModel
from invariantc.models.network.block_losses import block_means
from invariantc.runtime.context import Context
from invariantc.solvers.tucker import hooi
from tests.benchmarks.real_data import measured
from tests.benchmarks.timing import header, row, timed
from tests.models import planted_networks as planted

COLUMNS = (
    *("Told the number", "Its range by seed", "Matrix spectral", "Plain HOOI"),
    *("auto (clusters)", "Spectral by eigengap", "Seconds"),
)
REAL_TENSORS = {  # with the clusters of each mode
    "flights": (5, 5, 5),
    "school": (10, 10, 3),
    "digits": (10, 8, 8),
    **dict.fromkeys(
        ["amino", "dorrit", "elind", "alcohol", "EEG", "Fama-French", "COVID"], (3, 3, 3)
    ),
}
HYPERGRAPHS = {
    "Sparse triples": ([300] * 3, {3: 3000}, 0.45),
    "Sizes 2, 3 and 7, heavy degrees": ([300] * 3, {2: 2000, 3: 1000, 7: 200}, 0.45, "together", 2),
    "Communities of 600 to 40": ([600, 200, 60, 40], {3: 4000}, 0.6),
    "Communities that repel": ([100] * 3, {3: 2000}, 0.6, "apart"),
    "Communities that no pair shows": ([100] * 2, {3: 4000}, 0.8, "parity"),
}


def plain_hooi(tensor, ranks):
    factors = hooi(tensor.astype(float), ranks, Context(), max_iter=30).factors
    return planted.k_means(normalize(factors[0]), ranks[0])


def compare(name, model, X, truth, matrix, by_hooi, seeds, scored=slice(None)):
    def index(labels):
        return "" if labels is None else f"{adjusted_rand_score(truth, labels[scored]):.2f}"

    seconds, labels = zip(
        *(timed(partial(model.set_params(random_state=s).fit_predict, X)) for s in range(seeds))
    )
    ours, spectral = list(map(index, labels)), planted.matrix_spectral(matrix, model.n_clusters)
    auto = type(model)().fit(X)
    told = ours[0], f"{min(ours)} to {max(ours)}", index(spectral), index(by_hooi)
    found = f"{index(auto.labels_)} ({auto.n_clusters_})", index(planted.matrix_spectral(matrix))
    row(name, *told, *found, f"{np.median(seconds):.2f}")


def compare_hypergraph(name, edges, classes, count, seeds, with_hooi=False):
    nodes, by_hooi = sorted({node for edge in edges for node in edge}), None
    if with_hooi:
        tensor = np.zeros((len(nodes),) * 3)
        for columns in permutations(np.searchsorted(nodes, edges).T):
            tensor[columns] = 1
        by_hooi = plain_hooi(tensor, (count,) * 3)
    truth, matrix = [classes[node] for node in nodes], planted.clique_expansion(edges, nodes)
    compare(name, HypergraphCommunities(count), edges, truth, matrix, by_hooi, seeds)


def compare_layers(name, X, truth, count, seeds, scored=slice(None)):
    summed, by_hooi = (
        X.sum(axis=2, dtype=float),
        plain_hooi(X, (count, count, min(X.shape[2], count))),
    )
    compare(name, MultilayerCommunities(count), X, truth, summed, by_hooi, seeds, scored)


def real_communities(seeds):
    if not planted.DATA.exists():
        return
    header("Adjusted Rand index", *COLUMNS)
    edges, classes = planted.high_school()
    triples = [edge for edge in edges if len(edge) == 3]
    compare_hypergraph("High school, triples", triples, classes, 9, seeds, True)
    compare_hypergraph("High school, all sizes", edges, classes, 9, seeds)
    X, classes = planted.primary_school()
    for name, edges in planted.school_hypergraphs(X).items():
        compare_hypergraph(f"Primary school, {name}", edges, classes, 10, seeds)
    compare_layers("Primary school, hours as layers", X, classes, 10, seeds)
    X, scored, groups = planted.aucs()
    compare_layers("AUCS", X, groups, 7, 2 * seeds, scored)


def communities(seeds):
    header("Adjusted Rand index", *COLUMNS)
    rng, thirds = np.random.default_rng(0), np.arange(240) % 3
    layers = [planted.two_levels(3, 0.06, 0.02), planted.two_levels(3, 0.01, 0.05)] * 3
    compare_layers("Layers that cancel", planted.multilayer(rng, thirds, layers), thirds, 3, seeds)
    for name, recipe in HYPERGRAPHS.items():
        compare_hypergraph(name, *planted.hypergraph(rng, *recipe), len(recipe[0]), seeds)
    halves, weak = np.arange(1500) % 2, [planted.two_levels(2, 6 / 1500, 2 / 1500)] * 2
    compare_layers("Weak communities", planted.multilayer(rng, halves, weak), halves, 2, seeds)


def empty_networks(seeds):
    header("Degrees alone", "One community")
    rng, runs, ones = np.random.default_rng(0), 4 * seeds, np.zeros(60, int)

    def layers():
        activity = rng.lognormal(0, 0.5, (60, 1))
        return planted.multilayer(rng, ones, [np.full((1, 1), 0.06)] * 4, activity)

    def edges():
        return planted.hypergraph(rng, [80], {2: 300, 3: 200}, 0, tail=3)[0]

    for model, draw in (HypergraphCommunities(), edges), (MultilayerCommunities(), layers):
        empty = sum(model.fit(draw()).n_clusters_ == 1 for _ in range(runs))
        row(type(model).__name__, f"{empty} of {runs}")


def by_unfoldings(X, counts):
    unfoldings = (np.moveaxis(X, m, 0).reshape(size, -1) for m, size in enumerate(X.shape))
    return list(map(planted.k_means, unfoldings, counts))


def empty_blocks(seeds):
    header("Pure noise, 20×20×20", "One block")
    rng, runs = np.random.default_rng(0), 2 * seeds
    for name, draw in planted.NOISES.items():
        fits = (TensorBlockModel().fit(draw(rng, np.zeros((20,) * 3))) for _ in range(runs))
        row(name, f"{sum(fit.means_.size == 1 for fit in fits)} of {runs}")


def noisy_blocks(seeds):
    header("Rand index, 3 clusters a mode in 20×20×20", "auto", "Told", "Least squares", "K-means")
    models = TensorBlockModel(), TensorBlockModel(3), TensorBlockModel(3, loss="gaussian")
    for name in planted.NOISES:
        results = []
        for seed in range(seeds):
            X, labels = planted.blocks(np.random.default_rng(seed), (20,) * 3, (3,) * 3, 0.35, name)
            found = [*(model.fit(X).labels_ for model in models), by_unfoldings(X, (3,) * 3)]
            results.append([np.mean(list(map(adjusted_rand_score, labels, x))) for x in found])
        row(name, *(f"{each:.2f}" for each in np.mean(results, axis=0)))


def real_blocks(_):
    header("Relative error", "Likelihood", "invariantc", "K-means on unfoldings")
    for name, counts in REAL_TENSORS.items():
        if (X := measured(name)) is not None:
            model, labels = TensorBlockModel(counts).fit(X), by_unfoldings(X, counts)
            residual = X - block_means(X, labels, Context())[np.ix_(*labels)]
            errors = model.relative_error_, np.linalg.norm(residual) / np.linalg.norm(X)
            row(name, model.loss_, *(f"{each:.3f}" for each in errors))


def blocks(seeds):
    header("Planted blocks", "Exact recovery", "K-means on unfoldings", "Its Rand index", "Seconds")
    for shape, counts, spread in ((60,) * 3, (4,) * 3, 0.13), ((20,) * 4, (3,) * 4, 0.1):
        results = []
        for seed in range(seeds):
            X, labels = planted.blocks(np.random.default_rng(seed), shape, counts, spread)
            seconds, model = timed(partial(TensorBlockModel(counts).fit, X))
            found = model.labels_, by_unfoldings(X, counts)
            results.append([*(min(map(adjusted_rand_score, labels, x)) for x in found), seconds])
        ours, theirs, seconds = np.transpose(results)
        exact = (f"{np.sum(each == 1)} of {seeds}" for each in (ours, theirs))
        name = f"{'×'.join(map(str, shape))}, {counts[0]} clusters a mode, means of size {spread}σ"
        row(name, *exact, f"{theirs.mean():.2f}", f"{np.median(seconds):.2f}")


def large(nodes):
    """It runs first, so that the peak of the process is its own."""
    sizes = {2: 2 * nodes, 3: 7 * nodes, 5: nodes}
    edges, labels = planted.hypergraph(
        np.random.default_rng(0), [nodes // 5] * 5, sizes, 0.6, tail=3
    )
    seconds, model = timed(partial(HypergraphCommunities(5).fit, edges))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    index = adjusted_rand_score(labels[model.nodes_], model.labels_)
    header("Planted hypergraph", "Adjusted Rand index", "Peak GB", "Target", "Seconds")
    name = f"{nodes:,} nodes, {len(edges):,} edges of sizes 2, 3 and 5"
    row(name, f"{index:.3f}", f"{peak:.2f}", "4 GB", f"{seconds:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--nodes", type=int, default=100_000)
    parts = (
        real_communities,
        communities,
        empty_networks,
        blocks,
        noisy_blocks,
        empty_blocks,
        real_blocks,
    )
    tables = {table.__name__: table for table in (large, *parts)}
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in options.only:
        tables[name](options.nodes if name == "large" else options.seeds)


if __name__ == "__main__":
    main()
