"""CP and Tucker beside TensorLy and pyttb, the cost of finding a rank, and completion of a file."""

import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tensorly import cp_to_tensor, tucker_to_tensor

from invariantc.models import CP, Tucker
from tests.benchmarks.decompositions import cp_calls, tucker_calls
from tests.benchmarks.real_data import measured
from tests.benchmarks.timing import OURS, timed, turns
from tests.models.planted import orthonormal, outer_sum, relative_error

SEEDS = range(3)
AS_WELL = 1.001  # times our error
TOLERANCES = 1e-5, 1e-6, 1e-7, 1e-9


def planted(shape, rank):
    """Components of 3 to 6 n^¾ in unit noise."""
    rng = np.random.default_rng(0)
    weights = np.linspace(6, 3, rank) * np.prod(shape) ** (0.75 / len(shape))
    return outer_sum(weights, orthonormal(shape, rank, rng)) + rng.standard_normal(shape)


def race(X, calls, rebuild):
    """By median times over the seeds, against the faster of the peers that fit as well.

    A peer that stops short of our error runs again with ever smaller tolerances.
    """

    def measure(call, seeds):
        is_large, rows = X.size > 10**6, []
        for seed in seeds:
            with warnings.catch_warnings(action="ignore"):
                seconds, fits = turns({0: partial(call, seed)}, *((1,) if is_large else (5, 0)))
            rows.append([seconds[0], relative_error(X, rebuild(fits[0]))])
        return np.median(rows, axis=0)

    ours, error = measure(calls.pop(OURS), SEEDS)
    seeds = {"TensorLy": SEEDS[:1], "pyttb": SEEDS}  # TensorLy's start is no matter of chance
    found = {name: measure(call, seeds[name]) for name, call in calls.items()}
    quickest = min(found, key=lambda name: found[name][0])
    seconds, its_error = found[quickest]
    text = f"error {error:.5f}; {quickest} by default {its_error:.5f}, {seconds / ours:.2f}×"
    for name, call in calls.items():
        for tol in TOLERANCES:
            if found[name][1] > AS_WELL * error:
                found[name] = measure(partial(call, tol=tol), seeds[name])
    equal = [seconds for seconds, its_error in found.values() if its_error <= AS_WELL * error]
    return min(equal or [seconds]) / ours, text + "; no peer fits as well" * (not equal)


def races():
    large, amino = planted((200,) * 3, 3), measured("amino")
    for name, X, rank in ("dorrit", measured("dorrit"), 4), ("amino", amino, 3), ("200³", large, 3):
        if X is not None:
            yield f"CP rank {rank}, {name}", *race(X, cp_calls(X, rank), cp_to_tensor)
    for name, X, ranks in [
        ("20³", planted((20,) * 3, 3), [3, 3, 3]),
        ("50 × 40 × 30", planted((50, 40, 30), 5), [5, 5, 5]),
        ("amino", amino, [3, 3, 3]),
        ("200³", large, [3, 3, 3]),
        ("Indian Pines", measured("Indian Pines"), [20, 20, 10]),
    ]:
        if X is not None:
            yield (
                f"Tucker {tuple(ranks)}, {name}",
                *race(X, tucker_calls(X, ranks), tucker_to_tensor),
            )


def automatic_ranks():
    X = planted((200,) * 3, 3)
    for Model in CP, Tucker:
        times, models = turns({k: partial(Model(k, random_state=0).fit, X) for k in ("auto", 3)}, 2)
        found = f"{times['auto']:.2f} s, and finds {models['auto'].rank_}"
        work = f'`{Model.__name__}("auto")` over `{Model.__name__}(3)`, on 200³ of rank 3'
        yield work, "At most 10", f"{times['auto'] / times[3]:.1f}; takes {found}"


def completion(shape=(200, 200, 100), count=100_000):
    rng = np.random.default_rng(0)
    places = np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape)
    rows = [rng.standard_normal((size, 3))[own] for size, own in zip(shape, places)]
    values = np.prod(rows, axis=0).sum(axis=1) + 0.1 * rng.standard_normal(count)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "entries.tns"
        np.savetxt(path, np.column_stack([np.transpose(places) + 1, values]), "%d %d %d %.6g")
        command = [sys.executable, "-m", "invariantc", "fit", "tensor-completion", path]
        seconds, _ = timed(partial(subprocess.run, command, check=True, capture_output=True))
    work = f"`invariantc fit tensor-completion` on a `.tns` file of {count:,} entries"
    yield work, "Seconds", f"{seconds:.1f} s"


SECTIONS = [automatic_ranks, completion]
