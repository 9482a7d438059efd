"""ICA and spherical mixtures beside scikit-learn: their accuracy and time on the same data."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from invariantc.models import MomentMixture, TensorICA
from tests.benchmarks.timing import OURS, row, turns, verdict
from tests.helpers import traced_peak
from tests.mixtures import FOETAL_ROW, amari, independent_sources, spherical_mixture

FOETAL_ECG = Path(__file__).parents[3] / "shared" / "data" / "foetal_ecg.txt"
PEER = "scikit-learn"
RUNS = 20


def fit_in_turns(models, X):
    return turns({name: partial(model.fit, X) for name, model in models.items()}, 1, pause=0)


def ica_models(seed):
    return {OURS: TensorICA(random_state=seed), PEER: FastICA(random_state=seed)}


def planted_ica(kind, size, length, runs):
    errors, times = {OURS: [], PEER: []}, {OURS: [], PEER: []}
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        mixing = rng.standard_normal((size, size))
        X = independent_sources(rng, kind, length, size) @ mixing.T
        seconds, models = fit_in_turns(ica_models(seed), X)
        for name, model in models.items():
            errors[name].append(amari(model.components_ @ mixing))
            times[name].append(seconds[name])
    ratio = np.median(errors[OURS]) / np.median(errors[PEER])
    row(
        f"ICA, {kind}, d = {size}, n = {length:,}: median Amari error of {runs}",
        *(f"{np.median(errors[k]):.4f} in {np.median(times[k]):.2f} s" for k in (OURS, PEER)),
        f"ratio {ratio:.2f}, at most 1.05: {verdict(ratio <= 1.05)}",
    )
    return X


def ica_memory(X):
    ours, peer = (traced_peak(partial(model.fit, X))[1] for model in ica_models(0).values())
    formed = 8 * X.shape[1] ** 4
    row(
        f"The same: peak memory, beside {X.nbytes / 1e6:.0f} MB of data",
        *(f"{peak / 1e6:.0f} MB" for peak in (ours, peer)),
        f"no array of {formed / 1e9:.1f} GB: {verdict(ours < formed / 10)}",
    )


def foetal_ecg():
    work = "ICA, foetal ECG: correlation with the published source"
    if not FOETAL_ECG.exists():
        return row(work, "no data", "no data", "not run")
    X = np.loadtxt(FOETAL_ECG)
    published = X / X.std(axis=0) @ FOETAL_ROW
    seconds, models = fit_in_turns(ica_models(0), X)
    best = {
        k: abs(np.corrcoef(published, m.transform(X).T)[0, 1:]).max() for k, m in models.items()
    }
    row(
        work,
        *(f"{best[name]:.4f} in {seconds[name]:.2f} s" for name in (OURS, PEER)),
        f"within 5%: {verdict(best[OURS] >= 0.95 * best[PEER])}",
    )


def planted_mixture(norm, **options):
    gaps, times = {OURS: [], PEER: []}, {OURS: [], PEER: []}
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        means = norm * np.linalg.qr(rng.standard_normal((50, 8)))[0].T
        X, labels, oracle = spherical_mixture(rng, means, 10_000)
        models = {
            OURS: MomentMixture(8, random_state=seed, **options),
            PEER: GaussianMixture(8, covariance_type="spherical", random_state=seed),
        }
        seconds, _ = fit_in_turns(models, X)
        for name, model in models.items():
            found = adjusted_rand_score(labels, model.predict(X))
            gaps[name].append(adjusted_rand_score(labels, oracle) - found)
            times[name].append(seconds[name])
    close = {name: sum(gap <= 0.01 for gap in own) for name, own in gaps.items()}
    row(
        f"Mixture, d = 50, 8 means of norm {norm}, n = 10,000"
        + "".join(f", {name}={value}" for name, value in options.items())
        + ": runs within 0.01 of the oracle's adjusted Rand index",
        *(
            f"{close[k]} (worst {max(gaps[k]):.3f}) in {np.median(times[k]):.2f} s"
            for k in (OURS, PEER)
        ),
        f"{RUNS} of {RUNS}: {verdict(close[OURS] == RUNS)}",
    )


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    row("Work", OURS, PEER, "Target")
    row(*["---"] * 4)
    for kind in "laplace", "mixed":
        for length in 10_000, 1_000:
            planted_ica(kind, 50, length, runs=9)
    ica_memory(planted_ica("laplace", 200, 40_000, runs=1))
    foetal_ecg()
    for norm in 3, 5:
        planted_mixture(norm)
        planted_mixture(norm, n_init=0)  # with no start but the moments


if __name__ == "__main__":
    main()
