"""Multiway PCA's intervals, principal subspaces and the low-rank mixture, beside their targets.

Run ``python -m tests.benchmarks.multiway``; ``--runs`` sets the runs of each coverage row.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from invariantc.models import LowRankMixture, MultiwayPCA, PrincipalSubspaces
from tests.benchmarks.timing import header, row, timed, turns
from tests.models.planted_samples import (
    clustered,
    largest_sine,
    matched,
    mode_wise,
    spiked,
    unfolding_vectors,
)

COVERAGE = [
    ((10, 10, 10), (3, 2), 200, "Gaussian"),
    ((10, 10, 10), (3, 2), 1000, "Gaussian"),
    ((10, 10, 10), (2, 2), 200, "Gaussian"),
    ((10, 10, 10), (2, 2), 1000, "Gaussian"),
    ((30, 40), (2.5, 2.5, 2.5), 100, "Gaussian"),
    ((4, 5, 6, 7), (5, 4), 40, "Gaussian"),
    ((200, 4), (6, 4), 60, "Gaussian"),
    ((8, 6), (3, 2), 300, "Student"),
]
SUBSPACES = [
    ((20, 30), (2, 3), 100, "white"),
    ((20, 30), (2, 3), 100, "lopsided"),
    ((8, 9, 10), (2, 1, 3), 50, "core"),
]
MIXTURES = [
    ((30, 30), 3, 2, 300, 3.0),
    ((30, 30), 3, 2, 300, 5.0),
    ((20, 30), 6, 2, 300, 4.0),
    ((50, 50), 2, 1, 100, 3.0),
    ((10, 10, 10), 3, 2, 150, 3.5),
]


def size(shape):
    return "×".join(map(str, shape))


def coverage(runs):
    header(
        "Samples", "σ", "n", "Noise", "95% intervals", "± 1.96 errors", "Warned", "Time", "Target"
    )
    for shape, sigmas, n, noise in COVERAGE:
        rng, inside, near, seconds, warned = np.random.default_rng(0), [], [], [], 0
        for _ in range(runs):
            X, planted = spiked(rng, shape, sigmas, n, heavy=noise == "Student")
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", ConvergenceWarning)
                elapsed, pca = timed(partial(MultiwayPCA(len(sigmas)).fit, X))
            seconds.append(elapsed)
            warned += bool(caught)
            truth, fitted = np.vstack(matched(planted, pca.factors_)), np.vstack(pca.factors_)
            lower, upper = map(np.vstack, pca.confidence_intervals())
            inside.append((lower <= truth) & (truth <= upper))
            near.append(abs(fitted - truth) <= 1.96 * np.vstack(pca.standard_errors_))
        shares = f"{np.mean(inside):.1%}", f"{np.mean(near):.1%}", f"{warned} of {runs}"
        row(size(shape), sigmas, n, noise, *shares, f"{np.median(seconds):.2f} s", "92 to 98%")


def subspaces(runs=5):
    header("Samples", "Ranks", "n", "Terms", "sin Θ", "HOSVD's", '"auto" right', "Time")
    for shape, ranks, n, kind in SUBSPACES:
        rng, results = np.random.default_rng(0), []
        for _ in range(runs):
            X, planted = mode_wise(rng, shape, ranks, n, kind)
            seconds, model = timed(partial(PrincipalSubspaces(ranks).fit, X))
            sines = [
                largest_sine(f, planted) for f in (model.factors_, unfolding_vectors(X, ranks))
            ]
            results.append([*sines, PrincipalSubspaces().fit(X).rank_ == ranks, seconds])
        ours, peer, right, seconds = np.mean(results, axis=0)
        cells = f"{ours:.3f}", f"{peer:.3f}", f"{right * runs:.0f} of {runs}", f"{seconds:.2f} s"
        row(size(shape), ranks, n, kind, *cells)


def mixtures(runs=5):
    print("\nAdjusted Rand index. Target: clearly above k-means on the flattened samples.")
    header("Samples", "Centres", "n", "Oracle", "Ours", 'rank="auto"', "k-means")
    for shape, count, rank, n, norm in MIXTURES:
        rng, indices, seconds = np.random.default_rng(0), [], []
        for _ in range(runs):
            X, centres, labels = clustered(rng, shape, count, rank, n, norm)
            flat = X.reshape(n, -1)
            calls = {
                "ours": partial(LowRankMixture(count, rank).fit_predict, X),
                "auto": partial(LowRankMixture(count).fit_predict, X),
                "k-means": partial(KMeans(count, n_init=10, random_state=0).fit_predict, flat),
            }
            times, found = turns(calls, rounds=1)
            oracle = (flat @ centres.reshape(count, -1).T).argmax(axis=1)
            indices.append([adjusted_rand_score(labels, z) for z in (oracle, *found.values())])
            seconds.append(list(times.values()))
        oracle, *others = np.mean(indices, axis=0)
        cells = (f"{index:.2f} in {s:.2f} s" for index, s in zip(others, np.median(seconds, 0)))
        row(size(shape), f"{count} of rank {rank}, norm {norm:g}", n, f"{oracle:.2f}", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    coverage(parser.parse_args().runs)
    subspaces()
    mixtures()


if __name__ == "__main__":
    main()
