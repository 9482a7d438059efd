"""The default ``TensorICA`` beside FastICA where its assumptions fail, and its test on series.

Run ``python -m tests.benchmarks.ica``; ``--runs`` sets the runs of each row.
"""

import argparse
import warnings

import numpy as np
from scipy import signal, stats
from sklearn.datasets import load_breast_cancer, load_sample_images, load_wine
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from invariantc.models import TensorICA
from tests.benchmarks.real_data import FOLDER, measured
from tests.benchmarks.timing import OURS, header, row, verdict
from tests.mixtures import amari, independent_sources

LENGTH, SIZE = 2000, 6
GAUSSIAN_SERIES = {
    "White": [1],
    "AR(0.8)": [1, -0.8],
    "AR(0.98)": [1, -0.98],
    "Random walks": [1, -1],
    "Narrow band": [1, -1.86, 0.96],
}


def filtered(innovations, denominator, burn_in=500):
    return signal.lfilter([1], denominator, innovations, axis=0)[burn_in:]


def waves(rng):
    phases = np.arange(LENGTH)[:, None] * rng.uniform(0.03, 0.3, SIZE) + rng.uniform(0, 7, SIZE)
    shapes = np.sin, signal.square, signal.sawtooth
    clean = np.column_stack([shapes[k % 3](phase) for k, phase in enumerate(phases.T)])
    return clean + rng.normal(0, 0.2, clean.shape)


def photographs(rng):
    """Crops from scikit-learn's two photographs, each as one source."""
    images = [image.mean(axis=2) for image in load_sample_images().images]
    corners = rng.integers(300, size=(SIZE, 2))
    crops = [images[k % 2][i : i + 100, j : j + 200] for k, (i, j) in enumerate(corners)]
    return np.column_stack([crop.ravel() for crop in crops])


def eeg_channels(rng):
    """Different trials of different channels, end to end."""
    trials = measured("EEG trials")
    picks = zip(rng.permutation(len(trials))[: 8 * SIZE].reshape(SIZE, 8), rng.permutation(64))
    return np.column_stack([trials[some, channel].ravel() for some, channel in picks])


def plain(rng, kind="mixed", length=LENGTH):
    return independent_sources(rng, kind, length, SIZE)


SOURCES = {
    "None: Laplace and uniform": plain,
    "None: Student t(3)": lambda rng: plain(rng, "student"),
    "None: exponential": lambda rng: plain(rng, "exponential"),
    "None: nearly Gaussian, t(10)": lambda rng: rng.standard_t(10, (LENGTH, SIZE)),
    "None: counts": lambda rng: rng.poisson(0.5, (LENGTH, SIZE)),
    "Few samples, 150": lambda rng: plain(rng, length=150),
    "Series: AR(0.5) of Laplace": lambda rng: filtered(plain(rng, "laplace", 2500), [1, -0.5]),
    "Series: AR(0.9) of t(3)": lambda rng: filtered(plain(rng, "student", 2500), [1, -0.9]),
    "Series: waves": waves,
    "Series: bursts": lambda rng: (
        plain(rng, "gaussian") * np.exp(filtered(plain(rng, "gaussian", 2500), [1, -0.98]) / 10)
    ),
    "Dependent: one volatility": lambda rng: (
        plain(rng, "laplace") * rng.lognormal(0, 0.4, (LENGTH, 1))
    ),
    "Dependent: correlation 0.1": lambda rng: plain(rng) + rng.normal(0, 1 / 3, (LENGTH, 1)),
    "Sensor noise of 0.3": lambda rng: plain(rng) + plain(rng, "gaussian") @ _spread(rng, 0.3),
    "Outliers: 0.5% of samples": lambda rng: (
        plain(rng) + 5 * (rng.random((LENGTH, 1)) < 0.005) * plain(rng, "gaussian")
    ),
    "Drifting mixture": lambda rng: (
        (S := plain(rng)) + np.linspace(-1, 1, LENGTH)[:, None] * S @ _spread(rng, 0.3)
    ),
    "One Gaussian source": lambda rng: np.c_[plain(rng)[:, 1:], rng.standard_normal(LENGTH)],
    "Real: photographs": photographs,
    "Real: EEG channels": eeg_channels,
}


def _spread(rng, deviation):
    return rng.normal(0, deviation / SIZE**0.5, (SIZE, SIZE))


def compared(title, losses):
    """A row from pairs of losses, ours first."""
    (ours, peer), error = np.mean(losses, axis=0), stats.sem(np.subtract(*np.transpose(losses)))
    is_met = ours - peer <= max(0.05 * abs(peer), error)
    row(title, f"{abs(ours):.4f}", f"{abs(peer):.4f}", f"{error:.4f}", verdict(is_met))


def known_sources(runs):
    header("Broken assumption: mean Amari error", OURS, "FastICA", "Error of the gap", "Target")
    for title, draw in SOURCES.items():
        if draw is eeg_channels and measured("EEG trials") is None:
            continue
        losses = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            mixing = rng.standard_normal((SIZE, SIZE))
            X = stats.zscore(draw(rng)) @ mixing.T
            models = TensorICA(random_state=seed), FastICA(random_state=seed)
            losses.append([amari(model.fit(X).components_ @ mixing) for model in models])
        compared(title, losses)


def tables():
    """Real samples by channels."""
    if (path := FOLDER / "foetal_ecg.txt").exists():
        yield "Foetal ECG", np.loadtxt(path)
    if (X := measured("EEG trials")) is not None:
        yield "EEG trials", np.hstack(X[::5]).T
    for name in "Fama-French", "digits", "COVID":
        if (X := measured(name)) is not None:
            yield name, X.reshape(len(X), -1)
    yield "Indian Pines", measured("Indian Pines")[::2, ::2].reshape(-1, 200)
    yield "wine", stats.zscore(load_wine().data)
    yield "breast cancer", stats.zscore(load_breast_cancer().data)


def negentropy(sources):
    """In all, from the spacings of sorted values, which neither method optimises."""
    entropies = stats.differential_entropy(stats.zscore(sources), method="ebrahimi")
    return np.sum(stats.norm.entropy() - entropies)


def unknown_sources(runs):
    header("Held-out negentropy, in nats", OURS, "FastICA", "Error of the gap", "Target")
    for title, X in tables():
        losses, count = [], min(8, len(X) // 32)
        for seed in range(runs):
            train, test = np.array_split(np.random.default_rng(seed).permutation(len(X)), 2)
            models = TensorICA(count, random_state=seed), FastICA(count, random_state=seed)
            found = (model.fit(X[np.sort(train)]).transform(X[test]) for model in models)
            losses.append([-negentropy(sources) for sources in found])
        compared(title, losses)


def gaussian_series(runs):
    shapes = (500, 3), (2000, 5), (3000, 10)
    header("Gaussian sources: runs that mark none as real", *(f"{n} × {d}" for n, d in shapes))
    for title, denominator in GAUSSIAN_SERIES.items():
        rng, cells = np.random.default_rng(1), []
        for length, size in shapes:
            draws = rng.standard_normal((runs, length + 500, size))
            fits = (TensorICA().fit(filtered(each, denominator)) for each in draws)
            cells.append(f"{sum(fit.is_gaussian_.all() for fit in fits)} of {runs}")
        row(title, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore", ConvergenceWarning)
    known_sources(runs)
    unknown_sources(runs // 2)
    gaussian_series(runs)


if __name__ == "__main__":
    main()
