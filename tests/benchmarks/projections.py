"""The errors that principal subspaces report, and both projections' "auto" in each kind of noise.

Run ``python -m tests.benchmarks.projections``; ``--runs`` sets the runs of each shape.
"""

import argparse
import warnings

import numpy as np
from scipy.linalg import subspace_angles

from invariantc.models import MultiwayPCA, PrincipalSubspaces
from tests.benchmarks.timing import header, row
from tests.models.planted_samples import mode_wise, spiked
from tests.models.projection.sample_noise import NOISES

SHAPES = (60, 6, 7), (100, 12, 15), (20, 100, 6)
SUBSPACES = [((300, 6), (3, 2), 20), ((20, 30), (2, 3), 100), ((8, 9, 10), (2, 1, 3), 30)]


def warns(model, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X)
    return bool(caught)


def share(flags):
    return f"{sum(flags)} of {len(flags)}"


def reported_errors(runs):
    header("Noise", "Modes within a factor of 2", "Fits over 40° off that warn", "Under 20°")
    for title, noise in NOISES.items():
        rng, close, bad, good = np.random.default_rng(10), [], [], []
        for shape, ranks, n in SUBSPACES:
            for run in range(runs):
                kind, level = ("white", "lopsided", "core")[run % 3], (1, 0.3)[run % 2]
                X, planted = mode_wise(rng, shape, ranks, n, kind, noise=0)
                warned = warns(model := PrincipalSubspaces(ranks), X + level * noise(rng, X.shape))
                angles = np.array([subspace_angles(*p)[0] for p in zip(model.factors_, planted)])
                close.extend(abs(np.log2(model.angle_errors_ / angles)) < 1)
                bad += [warned] * bool(np.degrees(angles.max()) > 40)
                good += [warned] * bool(np.degrees(angles.max()) < 20)
        row(title, f"{np.mean(close):.0%}", share(bad), share(good))


def automatic(runs):
    header("Noise", "Subspaces: warns", "PCA: finds none", "Finds 1 of 1", "Finds 2 of 2")
    for title, noise in NOISES.items():
        rng, results = np.random.default_rng(11), []
        for n, *shape in SHAPES * runs:
            X, pca = noise(rng, (n, *shape)), MultiwayPCA(tol=1e-3)
            results.append([warns(PrincipalSubspaces(), X)])
            results[-1].append(warns(pca, X) and pca.n_components_ == 1)
            for sigmas in (12,), (12, 9):
                warned = warns(pca, X + spiked(rng, shape, sigmas, n, noise=0)[0])
                results[-1].append(not warned and pca.n_components_ == len(sigmas))
        row(title, *map(share, zip(*results)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=12)
    runs = parser.parse_args().runs
    reported_errors(runs)
    automatic(runs)


if __name__ == "__main__":
    main()
