"""Tensor completion beside TensorLy and pyttb: error on unseen entries, time, and memory.

Run with ``python -m tests.benchmarks.completion``. With ``--full`` the ill-conditioned case too
has the size 5000³, and fractions below 0.5% are tried, which takes many minutes.
"""

import json
import logging
import resource
import subprocess
import sys
import warnings
from functools import partial
from time import perf_counter

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from invariantc.models import TensorCompletion
from tests.benchmarks.timing import row, verdict
from tests.models.planted import relative_error
from tests.models.planted_measurements import (
    diagonal_core,
    random_indices,
    random_tucker,
    tucker_entries,
    tucker_tensor,
    with_gaps,
)

ILL = 1, 0.3, 0.1
SOLVED = 1e-6


def timed_fit(model, *data):
    """The seconds of the fit, and whether it warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        start = perf_counter()
        model.fit(*data)
    return perf_counter() - start, bool(caught)


def by_ours(X, rank, decomposition="tucker"):
    model = TensorCompletion(rank, decomposition)
    return *timed_fit(model, X), model.reconstruct()


# The peers are imported late, so that they do not count towards the memory of the large case.
def by_tensorly(X, rank, decomposition="tucker", **options):
    import tensorly

    fit, rebuild = tensorly.decomposition.tucker, tensorly.tucker_to_tensor
    if decomposition == "cp":
        fit, rebuild = tensorly.decomposition.parafac, tensorly.cp_to_tensor
    start = perf_counter()
    found = fit(np.nan_to_num(X), rank, mask=1.0 - np.isnan(X), random_state=0, **options)
    return perf_counter() - start, False, rebuild(found)


def by_pyttb(X, rank, iterations):
    """Its only fit with a mask is CP, by L-BFGS-B."""
    import pyttb
    from pyttb.gcp.handles import Objectives
    from pyttb.gcp.optimizers import LBFGSB

    logging.disable(logging.WARNING)  # it remarks on its own copies at every step
    np.random.seed(0)  # noqa: NPY002  (pyttb draws its start from the global state)
    data, mask = pyttb.tensor(np.nan_to_num(X)), pyttb.tensor(1.0 - np.isnan(X))
    start, optimiser = perf_counter(), LBFGSB(maxiter=iterations)
    found = pyttb.gcp_opt(data, rank, Objectives.GAUSSIAN, optimiser, mask=mask, printitn=0)[0]
    return perf_counter() - start, False, found.full().data


def judged(result, truth, X):
    """The seconds, whether it warned, and the relative error on the missing entries."""
    *rest, fitted = result
    return *rest, relative_error(truth[np.isnan(X)], fitted[np.isnan(X)])


def cell(seconds, warned, error):
    return f"{error:.3g} in {seconds:.1f} s" + ", with a warning" * warned


def planted(fraction, seed, weights=None):
    rng = np.random.default_rng(seed)
    core, factors = random_tucker((100,) * 3, (3,) * 3, rng)
    truth = tucker_tensor(core if weights is None else diagonal_core(weights), factors)
    return truth, with_gaps(truth, fraction, rng)


def runs_of_ten(fraction, weights=None):
    for seed in range(10):
        truth, X = planted(fraction, seed, weights)
        yield judged(by_ours(X, 3), truth, X)


def at_one_percent():
    seconds, _, errors = np.transpose(list(runs_of_ten(0.01)))
    truth, X = planted(0.01, 0)
    peers = [cell(*judged(fit, truth, X)) for fit in (by_tensorly(X, [3] * 3), by_pyttb(X, 5, 200))]
    ours = f"at most {errors.max():.1e}, in {np.median(seconds):.1f} s"
    row("100³, rank 3, 1%", ours, *peers, "1e-6 in 10 of 10", verdict(errors.max() < SOLVED))


def least_fraction(fractions):
    for fraction in fractions:
        work = f"The same, {fraction:.1%}"
        for run, (_, warned, error) in enumerate(runs_of_ten(fraction), 1):
            if error >= SOLVED:
                ours = f"run {run} fails, {'with' if warned else 'WITHOUT'} a warning"
                row(work, ours, "", "", "report the least", "")
                return
        row(work, "below 1e-6 in 10 of 10", "", "", "report the least", "")


def at_two_percent(speedup=20, batch=200):
    """TensorLy goes on from its own result until it gets there, or is well past the target."""
    import tensorly

    truth, X = planted(0.02, 0)
    ours = min(judged(by_ours(X, 3), truth, X) for _ in range(3))
    mask, filled, fit, seconds, error = 1.0 - np.isnan(X), np.nan_to_num(X), "svd", 0.0, 1.0
    while error > 1e-5 and seconds < 1.5 * speedup * ours[0]:
        start = perf_counter()
        fit = tensorly.decomposition.tucker(
            filled, [3] * 3, init=fit, mask=mask, n_iter_max=batch, tol=0, random_state=0
        )
        seconds += perf_counter() - start
        filled = np.where(mask, X, tensorly.tucker_to_tensor(fit))
        error = judged([filled], truth, X)[0]
    ratio = f"{'over ' if error > 1e-5 else ''}{seconds / ours[0]:.0f}×"
    is_met = ours[2] < 1e-5 and seconds >= speedup * ours[0]
    target = f"1e-5, {speedup}× as fast as TensorLy (is {ratio})"
    row("The same, 2%", cell(*ours), cell(seconds, False, error), "", target, verdict(is_met))


def on_real_data(work, tensor, rank, decomposition, published, peers):
    truth = np.asarray(tensor, dtype=float)
    X = np.where(np.random.default_rng(0).random(truth.shape) < 0.2, np.nan, truth)
    ours = judged(by_ours(X, rank, decomposition), truth, X)
    theirs = [peer and judged(peer(X), truth, X) for peer in peers]
    best = min(published, *(each[2] for each in theirs if each))
    cells = [cell(*each) if each else "" for each in (ours, *theirs)]
    row(work, *cells, f"within 2% of {best:.3g}", verdict(ours[2] <= 1.02 * best))


def large_case(is_ill, size, count, unseen=100_000):
    """For a process of its own, whose peak memory includes the making of the data."""
    rng, shape = np.random.default_rng(0), (size,) * 3
    core, factors = random_tucker(shape, (3,) * 3, rng)
    indices = random_indices(shape, count + unseen, rng)
    values = tucker_entries(diagonal_core(ILL) if is_ill else core, factors, indices)
    model = TensorCompletion(3, shape=shape)
    seconds, warned = timed_fit(model, indices[:count], values[:count])
    error = relative_error(values[count:], model.predict(indices[count:]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, warned, error, peak * (1 if sys.platform == "darwin" else 1024)]))


def in_subprocess(is_ill, size):
    """A smaller size keeps the entries in proportion to size^1.5, and so the difficulty."""
    count = round(5e6 * (size / 5000) ** 1.5)
    call = f"from tests.benchmarks.completion import large_case; large_case{is_ill, size, count}"
    done = subprocess.run([sys.executable, "-c", call], check=True, stdout=subprocess.PIPE)
    seconds, warned, error, peak = json.loads(done.stdout)
    work = f"{size}³ from {count:,} entries" + f", weights {ILL}" * is_ill
    target = ("1e-5 or a warning" if is_ill else "1e-5") + ", under 2 GB"
    is_met = (error < 1e-5 or (is_ill and warned)) and peak < 2e9
    ours = f"{cell(seconds, warned, error)} and {peak / 1e9:.2f} GB"
    row(work, ours, *["needs a dense mask"] * 2, target, verdict(is_met))


def on_both_real_tensors():
    from tensorly.datasets import load_covid19_serology, load_indian_pines

    peers = partial(by_tensorly, rank=[20, 20, 10], n_iter_max=15), None
    work = "Indian Pines (20, 20, 10), 20% held out"
    on_real_data(work, load_indian_pines().tensor, (20, 20, 10), "tucker", 0.0574, peers)
    peers = (
        partial(by_tensorly, rank=6, decomposition="cp"),
        partial(by_pyttb, rank=6, iterations=1000),
    )
    work = "COVID-19 serology, CP rank 6, 20% held out"
    on_real_data(work, load_covid19_serology().tensor, 6, "cp", 0.443, peers)


def main():
    is_full = "--full" in sys.argv
    row("Work", "invariantc", "TensorLy", "pyttb", "Target", "")
    row(*["---"] * 6)
    # These come first, since on Linux a child's peak memory starts from its parent's.
    in_subprocess(is_ill=False, size=5000)
    in_subprocess(is_ill=True, size=5000 if is_full else 1000)
    at_one_percent()
    least_fraction([0.005, 0.004, 0.003, 0.002] if is_full else [0.005])
    at_two_percent()
    on_both_real_tensors()


if __name__ == "__main__":
    main()
