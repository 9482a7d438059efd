"""Tucker and CP beside TensorLy and pyttb: accuracy and time on real and planted tensors.

Run with ``python -m tests.benchmarks.decompositions``. The amino acid rows need ``amino.npy``, at
the path given or in ``shared/data`` beside the checkout.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyttb
from sklearn.exceptions import ConvergenceWarning
from tensorly import cp_to_tensor, decomposition, tucker_to_tensor
from tensorly.datasets import load_indian_pines

from invariantc.models import CP, Tucker
from tests.benchmarks.timing import OURS, row, timed, turns, verdict
from tests.models.planted import orthonormal, outer_sum, relative_error, sin_theta

AMINO = Path(__file__).parents[3] / "shared" / "data" / "amino.npy"


def by_pyttb(method, tensor, rank, seed, tol=None):
    np.random.seed(seed)  # noqa: NPY002  (pyttb draws its start from the global state)
    return method(tensor, rank, printitn=0, **({"stoptol": tol} if tol else {}))[0]


def by_tensorly(method, tensor, rank, seed, tol=None):
    options = {"tol": tol, "n_iter_max": 1000} if tol else {}
    return method(tensor, rank, random_state=seed, **options)


def tucker_calls(X, ranks):
    """Each returns the core and the factors. pyttb's copy into its own class is not timed."""
    theirs = pyttb.tensor(X)

    def by_tucker_als(seed, tol=None):
        fit = by_pyttb(pyttb.tucker_als, theirs, ranks, seed, tol)
        return fit.core.data, fit.factor_matrices

    return {
        OURS: lambda seed: Tucker(ranks, random_state=seed).fit(X).to_tensorly(),
        "TensorLy": partial(by_tensorly, decomposition.tucker, X, ranks),
        "pyttb": by_tucker_als,
    }


def cp_calls(X, rank):
    """Each returns the weights and the factors."""
    theirs = pyttb.tensor(X)

    def by_cp_als(seed, tol=None):
        fit = by_pyttb(pyttb.cp_als, theirs, rank, seed, tol)
        return fit.weights, fit.factor_matrices

    return {
        OURS: lambda seed: CP(rank, random_state=seed).fit(X).to_tensorly(),
        "TensorLy": partial(by_tensorly, decomposition.parafac, X, rank),
        "pyttb": by_cp_als,
    }


def by_seed(calls, seeds):
    """Each call's times and results, in turns. TensorLy's start is no matter of chance."""
    runs = {name: [] for name in calls}
    for seed in range(seeds):
        now = {k: partial(call, seed) for k, call in calls.items() if k != "TensorLy" or seed < 2}
        times, values = turns(now, 1)
        for name in now:
            runs[name].append((times[name], values[name]))
    return runs


def spread(values, digits):
    low, high = (f"{value:.{digits}f}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def on_real_data(work, X, calls, rebuild, seeds, error, rival=None, speedup=None):
    """The target ``error`` is text, so that it is met to the digits that it has."""
    runs = by_seed(calls, seeds)
    errors = {k: [relative_error(X, rebuild(fit)) for _, fit in own] for k, own in runs.items()}
    times = {k: np.median([seconds for seconds, _ in own]) for k, own in runs.items()}
    cells = [f"{spread(errors[k], 5)} in {times[k]:.2f} s" for k in calls]
    is_met = round(max(errors[OURS]), len(error) - 2) <= float(error)
    target = f"error {error} on {seeds} seeds"
    if rival:
        ratio = times[rival] / times[OURS]
        target += f", {speedup}× as fast as {rival} (is {ratio:.1f}×)"
        is_met = is_met and ratio >= speedup
    row(work, *cells, target, verdict(is_met))


def on_planted_data(seeds=5, size=100, rank=3):
    sines, times, found = {}, {}, {Tucker: [], CP: []}
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        truth = orthonormal((size,) * 3, rank, rng)
        X = outer_sum([1.5 * size**0.75] * rank, truth) + rng.standard_normal((size,) * 3)
        calls = {k: partial(call, seed) for k, call in tucker_calls(X, [rank] * 3).items()}
        seconds, fits = turns(calls, 1)
        for name, (_, factors) in fits.items():
            sines.setdefault(name, []).append(max(map(sin_theta, factors, truth)))
            times.setdefault(name, []).append(seconds[name])
        for Model, own in found.items():
            own.append(timed(partial(Model().fit, X)))
    work = f"Planted {size}³, rank {rank}, λ = 1.5·d^¾"
    cells = [f"{spread(sines[k], 3)} in {np.median(times[k]):.2f} s" for k in sines]
    row(f"{work}: the worst mode's sin Θ", *cells, "0.27", verdict(max(sines[OURS]) <= 0.27))
    for Model, own in found.items():
        right = sum(np.all(np.equal(model.rank_, rank)) for _, model in own)
        cell = f"right in {right} of {seeds}, in {np.median([s for s, _ in own]):.1f} s"
        row(f'The same, `{Model.__name__}("auto")`', cell, "", "", "all", verdict(right == seeds))


def main():
    amino = Path(sys.argv[1]) if sys.argv[1:] else AMINO
    pines = np.asarray(load_indian_pines().tensor, dtype=float)
    row("Work", OURS, "TensorLy", "pyttb", "Target", "")
    row(*["---"] * 6)
    work, calls = "Tucker (20, 20, 10), Indian Pines", tucker_calls(pines, [20, 20, 10])
    on_real_data(work, pines, calls, tucker_to_tensor, 9, "0.0571", "pyttb", 1.5)
    with warnings.catch_warnings():
        # At this rank components diverge, whoever fits them.
        warnings.filterwarnings("ignore", ".*largely cancel", ConvergenceWarning)
        work, calls = "CP rank 10, Indian Pines", cp_calls(pines, 10)
        on_real_data(work, pines, calls, cp_to_tensor, 6, "0.0772", "TensorLy", 5)
    if amino.exists():
        X = np.load(amino)
        on_real_data("CP rank 3, amino acids", X, cp_calls(X, 3), cp_to_tensor, 20, "0.02505")
    else:
        row("CP rank 3, amino acids", "", "", "", "error 0.02505", f"not run: no {amino.name}")
    on_planted_data()


if __name__ == "__main__":
    main()
