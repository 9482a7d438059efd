"""The default ``recover`` beside TensorLy's rank-one fits, and the melon test beside one pass.

Run ``python -m tests.benchmarks.recovery`` from the top of the checkout.
"""

from functools import partial

import numpy as np
from tensorly.decomposition import parafac

import invariantc as ic
from tests.benchmarks.timing import OURS, turns

CASES = [
    ((100,) * 3, "symmetric", 15, 20),
    ((100,) * 3, "symmetric", 50, 5),
    ((100,) * 3, "iid", 32, 20),
    ((100,) * 3, "iid", 100, 5),
    ((100,) * 3, "iid", 0, 3),
    ((200,) * 3, "symmetric", 25.2, 5),
    ((200,) * 3, "iid", 53.8, 5),
    ((30,) * 4, "symmetric", 9, 8),
    ((30,) * 4, "iid", 30, 8),
]


def by_us(X):
    return ic.recover(X).vectors


def by_tensorly(X):
    return [factor[:, 0] / np.linalg.norm(factor) for factor in parafac(X, 1).factors]


def compare(shape, noise, beta, runs):
    """For us and for TensorLy, the mean overlap and the mean time."""
    rng, rows = np.random.default_rng(0), {OURS: [], "TensorLy": []}
    for run in range(runs):
        X, planted = ic.spiked_tensor(shape, beta, noise, rng=rng)
        if not run:
            by_us(X)  # compiles
        times, found = turns({OURS: partial(by_us, X), "TensorLy": partial(by_tensorly, X)}, 1)
        for name, row in rows.items():
            row.append([np.mean([abs(u @ v) for u, v in zip(planted, found[name])]), times[name]])
    return [np.mean(row, axis=0) for row in rows.values()]


def main():
    print("| Shape | Noise | β | Runs | Overlap | TensorLy's | Time | TensorLy's time over ours |")
    print("|---|---|---|---|---|---|---|---|")
    for shape, noise, beta, runs in CASES:
        (ours, seconds), (theirs, their_seconds) = compare(shape, noise, beta, runs)
        print(
            f"| {shape} | {noise} | {beta} | {runs} | {ours:.2f} | {theirs:.2f} | {seconds:.2f} s "
            f"| {their_seconds / seconds:.2f} |",
            flush=True,
        )
    X, _ = ic.spiked_tensor((400,) * 3, 0)
    calls = {OURS: lambda: ic.detect(X, ic.melon(), sigma=1), "vdot": lambda: np.vdot(X, X)}
    times, _ = turns(calls, 7)
    print(f"\nThe melon test on 400³ takes {times[OURS] / times['vdot']:.2f} times numpy.vdot.")


if __name__ == "__main__":
    main()
