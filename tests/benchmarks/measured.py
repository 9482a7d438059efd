"""CP and Tucker on measured data beside TensorLy and pyttb, with their ranks and their errors.

Run with ``python -m tests.benchmarks.measured [speed] [real] [ranks]``; by default all three.
"""

import subprocess
import sys
import warnings
from functools import partial
from itertools import pairwise

import numpy as np

import invariantc as ic
from invariantc.experiments.noises import draw_noise, prepared
from invariantc.models import CP, Tucker
from invariantc.solvers.outer_products import congruence, hadamard_gram
from tests.benchmarks.real_data import NAMES, measured
from tests.benchmarks.timing import OURS, header, row, timed, turns
from tests.models.planted import column_sines, orthonormal, outer_sum, relative_error

VAST = 15000, 15000, 10000
NOISES = (
    *("gaussian", "t5", "uneven0", "ar10on1", "ar90on1", "ar95on01", "ar95on012"),
    *("ar50on0+ar90on1+uneven2", "detrended2", "differenced2", "baselined2", "grouped2"),
)


def fitted(model, X):
    """The model, and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return model.fit(X), [str(each.message) for each in caught]


def spread(values, digits):
    low, high = (f"{value:.{digits}f}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def beside(work, make, X, figure, digits, peers, seeds):
    """``peers`` give a reconstruction's weights and factors. The ratio is to the fastest."""
    fitted(make(0), X)
    runs = [timed(partial(fitted, make(seed), X)) for seed in range(seeds)]
    ours = np.median([seconds for seconds, _ in runs])
    fits = [model.to_tensorly() for _, (model, _) in runs]
    same = min(congruence(a[1], b[1]) for a, b in pairwise(fits))
    warned = sum(bool(caught) for _, (_, caught) in runs)
    cell = f"{spread([figure(outer_sum(*fit)) for fit in fits], digits)} in {ours:.3f} s"
    times, results = turns(peers, 1 if ours > 0.2 else 3)
    theirs = [
        f"{k}: {figure(outer_sum(*results[k])):.{digits}f} in {times[k]:.2f} s" for k in peers
    ]
    agreement = f"{seeds} seeds agree to {same:.3f}; {warned} warn"
    row(work, cell, agreement, "; ".join(theirs), f"{min(times.values()) / ours:.1f}×")


def vast():
    rng = np.random.default_rng(0)
    indices = np.unique(rng.integers(VAST, size=(10**6, 3)), axis=0)
    return ic.SparseTensor(indices, rng.random(len(indices)), VAST)


def peak_memory(model):
    """Of a new process that makes the vast tensor and fits it."""
    code = (
        "import resource; from tests.benchmarks.measured import *;"
        f"fitted({model}, vast()); print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", code])) / 1e3


def speed():
    import pyttb
    from tensorly.decomposition import non_negative_parafac_hals, parafac

    def by_pyttb(method, *arguments, **options):
        np.random.seed(0)  # noqa: NPY002  (pyttb draws its start from the global state)
        fit = method(*arguments, printitn=0, **options)[0]
        return fit.weights, fit.factor_matrices

    header("Work", OURS, "Its seeds", "Peers", "The fastest's time over ours")
    if (X := measured("dorrit")) is not None:
        hals = partial(non_negative_parafac_hals, X, 4)
        peers = {"HALS": hals, "from a random start": partial(hals, init="random", random_state=0)}
        make = lambda seed: CP(4, nonnegative=True, random_state=seed)  # noqa: E731
        beside("Nonnegative, dorrit", make, X, partial(relative_error, X), 4, peers, 10)

    gappy = measured("kinetic")
    seen, zeros = ~np.isnan(gappy), np.nan_to_num(gappy)
    peers = {"TensorLy": partial(parafac, zeros, 4, mask=seen)}
    error = lambda fit: relative_error(zeros, fit * seen)  # noqa: E731
    beside("Gaps, kinetic", lambda seed: CP(4, random_state=seed), gappy, error, 5, peers, 10)

    if (counts := measured("school")) is not None:
        sparse, at = ic.SparseTensor.of(counts), counts > 0
        # Its dense form is the quicker, and unless it is stopped it may take 1,000 iterations.
        peers = {"cp_apr": partial(by_pyttb, pyttb.cp_apr, pyttb.tensor(counts), 10, maxiters=50)}
        loss = lambda fit: fit.sum() - counts[at] @ np.log(fit[at] + 1e-300)  # noqa: E731
        make = lambda seed: CP(10, loss="poisson", random_state=seed)  # noqa: E731
        beside("Poisson, school", make, sparse, loss, 0, peers, 10)

    tensor = vast()
    theirs = pyttb.sptensor(tensor.indices.copy(), tensor.values[:, None].copy(), VAST)
    calls = {
        OURS: lambda sweeps: fitted(CP(10, n_init=1, max_iter=sweeps, tol=0), tensor),
        "pyttb": lambda sweeps: by_pyttb(pyttb.cp_als, theirs, 10, maxiters=sweeps, stoptol=0),
    }
    calls[OURS](1)
    each = {k: (timed(partial(f, 5))[0] - timed(partial(f, 1))[0]) / 4 for k, f in calls.items()}
    peaks = [f"{peak_memory(f'{name}(10, max_iter=5)'):.0f} MB" for name in ("CP", "Tucker")]
    cell = f"{each[OURS]:.2f} s; CP in {peaks[0]}, Tucker in {peaks[1]}"
    ratio = f"{each['pyttb'] / each[OURS]:.1f}×"
    row("A sweep, a million entries", cell, "", f"pyttb: {each['pyttb']:.2f} s", ratio)


def real():
    header("Tensor", "CP", "Error", "Least triple cosine", "Core", "Tucker", "Seconds", "Warnings")
    for name in NAMES:
        if (X := measured(name)) is not None:
            (first, (cp, own)), (second, (tucker, more)) = (
                timed(partial(fitted, model, X)) for model in (CP(), Tucker())
            )
            figures = (
                cp.relative_error_,
                min(hadamard_gram(cp.factors_).min(), 0),
                cp.core_consistency_,
            )
            warned = "; ".join(message[:50] for message in own + more)
            shown = (f"{figure:.{digits}f}" for figure, digits in zip(figures, (3, 2, 0)))
            row(name, cp.rank_, *shown, tucker.rank_, f"{first:.1f}, {second:.1f}", warned)
    if (X := measured("dorrit")) is not None:
        model, rng, sines = CP(4).fit(X), np.random.default_rng(0), []
        for _ in range(10):
            halves = [fitted(CP(4), X[rows])[0] for rows in np.array_split(rng.permutation(27), 2)]
            sines.append(column_sines(*(half.factors_[1:] for half in halves)).mean())
        print(f"\ndorrit: angle errors {model.angle_errors_[1:].mean():.2f} in the spectra, where")
        print(f"halves differ by {np.mean(sines):.2f}; outliers", end=" ")
        print(np.flatnonzero(model.influence(X)["outlier"]).tolist())


def ranks(runs=8, shape=(30, 30, 30)):
    """One to four components: of 2 n^¾ before the noise's maps, or of 4 n^¾ added after them."""
    header("Noise", "CP, mapped", "Tucker", "CP, added", "Tucker", "True over estimated angles")
    for noise in NOISES:
        right, ratios = np.zeros((2, 2), int), []
        for seed in range(runs):
            rng, rank = np.random.default_rng([seed, len(noise)]), 1 + seed % 4
            truth = orthonormal(shape, rank, rng)
            signal = outer_sum(np.prod(shape) ** 0.25 * (2 + 0.2 * np.arange(rank)), truth)
            law = draw_noise("t5" if noise == "t5" else "gaussian", shape, rng)
            own = draw_noise(noise, shape, rng)
            part = tuple(map(slice, own.shape))
            tensors = (
                prepared(signal + law / law.std(), noise, rng),
                2 * signal[part] + own / own.std(),
            )
            for kind, X in enumerate(tensors):
                cp, tucker = (fitted(model, X)[0] for model in (CP(), Tucker()))
                right[kind] += cp.rank_ == rank, tucker.rank_ == (rank,) * len(shape)
            if cp.rank_ == rank:
                cut = [f[rows] / np.linalg.norm(f[rows], axis=0) for f, rows in zip(truth, part)]
                ratios.append(column_sines(cp.factors_, cut).mean() / cp.angle_errors_.mean())
        row(noise, *(f"{count} of {runs}" for count in right.ravel()), spread(ratios or [0], 2))


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "real", "ranks"):
        {"speed": speed, "real": real, "ranks": ranks}[name]()
