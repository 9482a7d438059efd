"""ICA beside FastICA, regression beside TensorLy, and the cost of needless principal components."""

import warnings
from functools import partial

import numpy as np
from sklearn.decomposition import FastICA
from tensorly.regression import CPRegressor, TuckerRegressor

from invariantc.models import MultiwayPCA, TensorICA, TensorRegression
from tests.benchmarks.ica import negentropy
from tests.benchmarks.real_data import FOLDER, measured
from tests.benchmarks.timing import OURS, turns
from tests.mixtures import amari, independent_sources
from tests.models.planted import orthonormal, outer_sum
from tests.models.planted_measurements import linear_predictor
from tests.models.planted_samples import spiked

PEER, SEEDS = "peer", range(3)


def race(pairs, loss, rounds):
    """Over the seeds, the peer's total time over ours, and the median loss of each."""
    times, losses = [], []
    for seed in SEEDS:
        fits, measure = pairs(seed)
        with warnings.catch_warnings(action="ignore"):
            seconds, models = turns(dict(zip((OURS, PEER), fits)), rounds, pause=0)
        times.append([seconds[OURS], seconds[PEER]])
        losses.append([measure(models[OURS]), measure(models[PEER])])
    ours, peer = np.sum(times, axis=0)
    return peer / ours, "{} {:.3g} against {:.3g}".format(loss, *np.median(losses, axis=0))


def ica_fits(X, count, seed):
    return [partial(kind(count, random_state=seed).fit, X) for kind in (TensorICA, FastICA)]


def planted_ica(kind, length, size, seed):
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((size, size))
    X = independent_sources(rng, kind, length, size) @ mixing.T
    return ica_fits(X, size, seed), lambda model: amari(model.components_ @ mixing)


def measured_ica(X, count, seed):
    return ica_fits(X, count, seed), lambda model: negentropy(model.transform(X))


def planted_regression(decomposition, count, shape, rank, seed):
    """Both have about the same ridge: TensorLy's default is 1 on a sum over the samples."""
    rng = np.random.default_rng(seed)
    truth = outer_sum(np.linspace(4, 2.8, rank), orthonormal(shape, rank, rng))
    X = rng.standard_normal((count, *shape))
    y = linear_predictor(X, truth) + 0.5 * rng.standard_normal(count)
    ours = TensorRegression(rank, decomposition, alpha=1 / count, random_state=seed)
    peer = CPRegressor(rank) if decomposition == "cp" else TuckerRegressor([rank] * len(shape))
    peer.set_params(random_state=seed, verbose=0)

    def error(model):
        found = model.coef_ if model is ours else model.weight_tensor_
        return np.linalg.norm(found - truth) / np.linalg.norm(truth)

    return [partial(model.fit, X, y) for model in (ours, peer)], error


def ica_races():
    for kind, length, size in [
        ("mixed", 2000, 4),
        ("student", 5000, 10),
        ("mixed", 100_000, 10),
        ("laplace", 30_000, 40),
    ]:
        pairs = partial(planted_ica, kind, length, size)
        yield f"ICA, {length:,} × {size}, {kind}", *race(pairs, "Amari error", 3)
    tables = {}
    if (path := FOLDER / "foetal_ecg.txt").exists():
        tables["foetal ECG"] = np.loadtxt(path), 8
    if (trials := measured("EEG trials")) is not None:
        tables["EEG, 20 of 64"] = np.hstack(trials[:60]).T.copy(), 20
    for name, table in tables.items():
        yield f"ICA, {name}", *race(partial(measured_ica, *table), "negentropy", 2)


def regression_races():
    for case in [
        ("cp", 200, (8, 8), 2),
        ("tucker", 1000, (25, 25), 3),
        ("tucker", 500, (15, 15, 15), 2),
        ("cp", 500, (15, 15, 15), 2),
        ("cp", 2000, (20, 20, 20), 3),
    ]:
        name = f"Regression, {case[0]} rank {case[3]}, {case[1]:,} of {'×'.join(map(str, case[2]))}"
        yield name, *race(partial(planted_regression, *case), "error", 1 + (case[1] < 2000))


def races():
    yield from ica_races()
    yield from regression_races()


def needless_components():
    X = spiked(np.random.default_rng(0), (20, 20, 20), [12], 500)[0]
    with warnings.catch_warnings(action="ignore"):
        times = turns({k: partial(MultiwayPCA(k).fit, X) for k in (1, 3)}, 2)[0]
    yield (
        "`MultiwayPCA(3)` over `MultiwayPCA(1)`, on 500 of 20³ with one component",
        "At most 5",
        f"{times[3] / times[1]:.1f}",
    )


SECTIONS = [needless_components]
