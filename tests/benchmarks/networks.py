"""Communities and blocks beside matrix spectral clustering, plain HOOI and k-means.

Run ``python -m tests.benchmarks.networks``; ``--seeds`` sets the fits of each row, and
``--nodes`` the size of the large hypergraph.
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
from invariantc.runtime.context import Context
from invariantc.solvers.tucker import hooi
from tests.benchmarks.timing import header, row, timed
from tests.models import planted_networks as planted

COLUMNS = "invariantc", "Its range by seed", "Matrix spectral", "Plain HOOI", "Target", "Seconds"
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


def compare(name, model, X, truth, peers, target, seeds, scored=slice(None)):
    seconds, labels = zip(
        *(timed(partial(model.set_params(random_state=s).fit_predict, X)) for s in range(seeds))
    )
    ours = [adjusted_rand_score(truth, each[scored]) for each in labels]
    theirs = ["" if p is None else f"{adjusted_rand_score(truth, p[scored]):.2f}" for p in peers]
    spread = f"{min(ours):.2f} to {max(ours):.2f}"
    row(name, f"{ours[0]:.2f}", spread, *theirs, target, f"{np.median(seconds):.2f}")


def compare_hypergraph(name, edges, classes, count, target, seeds, with_hooi=False):
    nodes, by_hooi = sorted({node for edge in edges for node in edge}), None
    if with_hooi:
        tensor = np.zeros((len(nodes),) * 3)
        for columns in permutations(np.searchsorted(nodes, edges).T):
            tensor[columns] = 1
        by_hooi = plain_hooi(tensor, (count,) * 3)
    peers = planted.matrix_spectral(planted.clique_expansion(edges, nodes), count), by_hooi
    truth = [classes[node] for node in nodes]
    compare(name, HypergraphCommunities(count), edges, truth, peers, target, seeds)


def compare_layers(name, X, truth, count, target, seeds, scored=slice(None)):
    summed = planted.matrix_spectral(X.sum(axis=2, dtype=float), count)
    peers = summed, plain_hooi(X, (count, count, min(X.shape[2], count)))
    compare(name, MultilayerCommunities(count), X, truth, peers, target, seeds, scored)


def communities(seeds):
    header("Adjusted Rand index", *COLUMNS)
    if planted.DATA.exists():
        edges, classes = planted.high_school()
        triples = [edge for edge in edges if len(edge) == 3]
        compare_hypergraph("High school, triples", triples, classes, 9, 0.75, seeds, True)
        compare_hypergraph("High school, all sizes", edges, classes, 9, 0.97, seeds)
        X, scored, groups = planted.aucs()
        compare_layers("AUCS", X, groups, 7, 0.85, 2 * seeds, scored)
    rng, thirds = np.random.default_rng(0), np.arange(240) % 3
    layers = [planted.two_levels(3, 0.06, 0.02), planted.two_levels(3, 0.01, 0.05)] * 3
    X = planted.multilayer(rng, thirds, layers)
    compare_layers("Layers that cancel", X, thirds, 3, "recovers", seeds)
    for name, recipe in HYPERGRAPHS.items():
        compare_hypergraph(name, *planted.hypergraph(rng, *recipe), len(recipe[0]), "", seeds)


def blocks(seeds):
    header("Planted blocks", "Exact recovery", "K-means on unfoldings", "Its Rand index", "Seconds")
    for shape, counts, spread in ((60,) * 3, (4,) * 3, 0.13), ((20,) * 4, (3,) * 4, 0.1):
        results = []
        for seed in range(seeds):
            X, labels = planted.blocks(np.random.default_rng(seed), shape, counts, spread)
            seconds, model = timed(partial(TensorBlockModel(counts).fit, X))
            unfoldings = (np.moveaxis(X, m, 0).reshape(size, -1) for m, size in enumerate(shape))
            found = model.labels_, map(planted.k_means, unfoldings, counts)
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
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    large(options.nodes)
    communities(options.seeds)
    blocks(options.seeds)


if __name__ == "__main__":
    main()
