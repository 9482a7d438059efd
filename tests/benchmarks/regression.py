"""Tensor regression beside TensorLy: error over the oracle's rate, and accuracy on EEG data.

Run with ``python -m tests.benchmarks.regression``. The EEG rows need ``eeg_alcohol_X.npy`` and
``eeg_alcohol_y.npy``, in the folder given or in ``shared/data`` beside the checkout.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import RepeatedStratifiedKFold
from tensorly.regression import CPRegressor, TuckerRegressor

from invariantc.models import TensorRegression
from tests.benchmarks.decompositions import AMINO
from tests.benchmarks.timing import OURS, row, turns, verdict
from tests.models.planted import orthonormal, outer_sum
from tests.models.planted_measurements import linear_predictor

SHAPE, SIGMA, FREEDOM = (15, 15, 15), 0.5, 86


def planted(count, seed):
    rng = np.random.default_rng(seed)
    truth = outer_sum([1, 0.7], orthonormal(SHAPE, 2, rng))
    truth *= 5 / np.linalg.norm(truth)
    X = rng.standard_normal((count, *SHAPE))
    return X, linear_predictor(X, truth) + SIGMA * rng.standard_normal(count), truth


def ours(decomposition, X, y, seed):
    return TensorRegression(2, decomposition, random_state=seed).fit(X, y).coef_


def theirs(decomposition, X, y, seed):
    if decomposition == "cp":
        return CPRegressor(2, random_state=seed, verbose=0).fit(X, y).weight_tensor_
    return TuckerRegressor([2] * 3, random_state=seed, verbose=0).fit(X, y).weight_tensor_


def on_planted_data(decomposition, count, offset, runs=10, peer_runs=10):
    rate = SIGMA * np.sqrt(FREEDOM / (count - FREEDOM))
    results = {OURS: [], "TensorLy": []}
    for seed in range(runs):
        X, y, truth = planted(count, seed)
        fits = {OURS: ours} | ({"TensorLy": theirs} if seed < peer_runs else {})
        calls = {k: partial(fit, decomposition, X, y + offset, seed) for k, fit in fits.items()}
        times, values = turns(calls, 1, pause=0)
        for name in calls:
            results[name].append((np.linalg.norm(values[name] - truth) / rate, times[name]))
    cells = []
    for ratios, times in map(np.transpose, results.values()):
        cells.append(
            f"median {np.median(ratios):.2f}, worst {ratios.max():.2f} of {len(ratios)}, "
            f"in {np.median(times):.1f} s"
        )
    ratios = np.transpose(results[OURS])[0]
    work = f"15³, {decomposition} rank 2, n = {count}" + f", y + {offset}" * bool(offset)
    is_met = np.median(ratios) <= 1.1 and ratios.max() <= 1.35
    row(work, *cells, "median 1.1, worst 1.35", verdict(is_met))


def on_eeg_data(X, y, repeats=2):
    def by_ours(rank, train, test):
        return TensorRegression(rank, "cp", "binomial").fit(X[train], y[train]).predict(X[test])

    def by_tensorly(rank, train, test):
        mean, signs = X[train].mean(axis=0), 2.0 * y[train] - 1
        model = CPRegressor(rank, reg_W=100, random_state=0, verbose=0)
        return (
            model.fit(X[train] - mean, signs - signs.mean()).predict(X[test] - mean) > -signs.mean()
        )

    def by_ridge(train, test):
        flat = X.reshape(len(X), -1)
        return (
            RidgeClassifierCV(np.logspace(0, 6, 13)).fit(flat[train], y[train]).predict(flat[test])
        )

    def accuracies(methods):
        results = {name: [] for name in methods}
        for train, test in RepeatedStratifiedKFold(n_repeats=repeats, random_state=0).split(X, y):
            times, labels = turns({k: partial(m, train, test) for k, m in methods.items()}, 1, 0)
            for name, own in results.items():
                own.append((np.mean(labels[name] == y[test]), times[name]))
        return ["{:.2f} in {:.2f} s".format(*np.mean(own, axis=0)) for own in results.values()]

    for rank in 1, 2:
        cells = accuracies({OURS: partial(by_ours, rank), "TensorLy": partial(by_tensorly, rank)})
        row(f"EEG, CP rank {rank}: accuracy in {repeats} × 5 folds", *cells, "report", "")
    row("EEG, scikit-learn's ridge on flattened samples", "", *accuracies({"": by_ridge}), "", "")


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else AMINO.parent
    row("Work", OURS, "TensorLy", "Target", "")
    row(*["---"] * 5)
    for count in 300, 500:
        on_planted_data("tucker", count, 0, peer_runs=5)
    on_planted_data("tucker", 300, 20, peer_runs=1)
    on_planted_data("cp", 500, 20, peer_runs=1)
    if not (folder / "eeg_alcohol_X.npy").exists():
        row("EEG", "", "", "report", "not run: no eeg_alcohol_X.npy")
        return
    X, y = (np.load(folder / f"eeg_alcohol_{part}.npy") for part in "Xy")
    with warnings.catch_warnings():
        # With 49 subjects, a second component is more than the data support.
        warnings.filterwarnings("ignore", ".*predicts held-out", ConvergenceWarning)
        on_eeg_data(X.astype(float), y.ravel())


if __name__ == "__main__":
    main()
