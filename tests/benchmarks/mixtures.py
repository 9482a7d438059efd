"""The mixtures' defaults beside k-means and ``GaussianMixture``, on real and planted data.

Run ``python -m tests.benchmarks.mixtures``. Words after it pick the rows whose names hold them.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

from invariantc.models import LowRankMixture, MomentMixture
from tests.benchmarks.real_data import FOLDER, measured
from tests.benchmarks.timing import header, row, verdict
from tests.models.mixture.planted import MATRICES, VECTORS

MOST = 15  # clusters that a rival tries
LARGEST_FULL = 150  # features, above which GaussianMixture tries no full covariance


def k_means(X, counts, seed):
    """With the number of clusters that has the best silhouette."""
    found = [KMeans(k, n_init=10, random_state=seed).fit_predict(X) for k in counts if k > 1]
    return max(found, key=partial(silhouette_score, X, sample_size=1000, random_state=seed))


def gaussian_mixture(X, counts, seed):
    """With the number of components and the covariance that have the least BIC."""
    forms = ("spherical", "diag", "tied", "full")[: 4 if X.shape[1] <= LARGEST_FULL else 2]
    fits = (
        GaussianMixture(k, covariance_type=form, random_state=seed).fit(X)
        for k in counts
        for form in forms
    )
    return min(fits, key=lambda fit: fit.bic(X)).predict(X)


def bundled(name, is_scaled=False):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return scale(X) if is_scaled else X, y


def images(chosen):
    X, y = bundled("digits")
    return X[np.isin(y, chosen)].reshape(-1, 8, 8), y[np.isin(y, chosen)]


def eeg():
    return None if (X := measured("EEG")) is None else (X, np.load(FOLDER / "eeg_alcohol_y.npy"))


def eeg_trials():
    if (X := measured("EEG trials")) is None:
        return None
    return X[..., ::4], np.load(FOLDER / "eeg_trials.npz")["group"]


def serology():
    from tensorly.datasets import load_covid19_serology

    return measured("COVID"), np.asarray(load_covid19_serology().ticks[0])


def pines(rng):
    """Every tenth band of 1,000 pixels, from the six commonest kinds of ground."""
    from tensorly.datasets import load_indian_pines

    ground = np.asarray(load_indian_pines().ticks[0]).ravel()
    common = np.argsort(np.bincount(ground)[1:])[-6:] + 1
    pixels = rng.choice(np.flatnonzero(np.isin(ground, common)), 1000, replace=False)
    return measured("Indian Pines").reshape(len(ground), -1)[pixels, ::10], ground[pixels]


REAL_VECTORS = {
    f"{name}{', scaled' * is_scaled}": lambda _, own=(name, is_scaled): bundled(*own)
    for name in ("iris", "wine", "breast_cancer", "digits")
    for is_scaled in (False, True)
} | {"Indian Pines": pines}
REAL_MATRICES = {
    "images of 0, 1, 7": lambda _: images((0, 1, 7)),
    "images of 2, 3, 4, 6": lambda _: images((2, 3, 4, 6)),
    "images of all digits": lambda _: images(range(10)),
    "EEG": lambda _: eeg(),
    "EEG trials": lambda _: eeg_trials(),
    "COVID serology": lambda _: serology(),
}


def compare(estimator, name, draw, runs):
    """Each method chooses the number of clusters, and is then told it."""
    indices, counts = [], []
    for seed in range(runs):
        if (data := draw(np.random.default_rng(seed))) is None:
            return
        X, labels = data
        flat, count = X.reshape(len(X), -1), len(set(labels))
        found = []
        for given, tried in ("auto", range(1, min(count + 5, MOST) + 1)), (count, [count]):
            found.append(estimator(given, random_state=seed).fit_predict(X))
            found += [rival(flat, tried, seed) for rival in (k_means, gaussian_mixture)]
        indices.append([adjusted_rand_score(labels, each) for each in found])
        counts.append(len(set(found[0])))
    cells = []
    for own in np.hsplit(np.array(indices), 2):
        means = own.mean(axis=0)
        gaps = own[:, 1 + means[1:].argmax()] - own[:, 0]
        error = gaps.std(ddof=1) / np.sqrt(runs) if runs > 1 else 0
        is_met = gaps.mean() <= max(0.05 * means[1:].max(), error)
        cells += [" / ".join(f"{mean:.2f}" for mean in means), verdict(is_met)]
    row(name, count, ", ".join(map(str, counts)), *cells)


def noise(estimator, name, draw, runs):
    found = (estimator().fit(draw(np.random.default_rng(seed))) for seed in range(runs))
    single = sum(model.n_components_ == 1 for model in found)
    row(estimator.__name__, name, f"{single} of {runs}", verdict(single >= 0.95 * runs))


def correlated(rng, shape):
    X = rng.standard_normal(shape)
    for mode, size in enumerate(shape[1:], 1):
        X = np.moveaxis(np.tensordot(X, rng.standard_normal((size, size)), (mode, 0)), -1, mode)
    return X


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--noise-runs", type=int, default=40)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    def picked(title, cases):
        return [(n, d) for n, d in cases.items() if any(w in f"{title} {n}" for w in options.words)]

    print("Adjusted Rand index: ours / k-means / GaussianMixture")
    for estimator, title, cases in [
        (MomentMixture, "Real vectors", REAL_VECTORS),
        (MomentMixture, "Planted vectors", VECTORS),
        (LowRankMixture, "Real matrices", REAL_MATRICES),
        (LowRankMixture, "Planted matrices", MATRICES),
    ]:
        header(title, "Classes", "Found", "Number chosen", "Target", "Number given", "Target")
        for name, draw in picked(title, cases):
            compare(estimator, name, draw, options.runs)

    header("Pure noise", "Data", "One cluster", "Target")
    for estimator, shapes in [
        (MomentMixture, [(50, 2), (60, 20), (500, 8)]),
        (LowRankMixture, [(40, 4, 5), (150, 10, 12)]),
    ]:
        for shape in shapes:
            cases = {
                f"white, {shape}": lambda rng, shape=shape: rng.standard_normal(shape),
                f"correlated, {shape}": partial(correlated, shape=shape),
            }
            for name, draw in picked(f"Pure noise {estimator.__name__}", cases):
                noise(estimator, name, draw, options.noise_runs)


if __name__ == "__main__":
    main()
