"""The model of noise on measured data, and what the experiment commands do not show.

Run ``python -m tests.benchmarks.noise [RUNS [FOLDER]]`` from the top of the checkout. The folder
may hold ``amino.npy``, ``dorrit.npz``, ``elind.npz`` and ``eeg_trials.npz``, with an array ``X``.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from tensorly.datasets import load_covid19_serology, load_kinetic

import invariantc as ic
from invariantc.experiments.noises import prepared
from tests.benchmarks.timing import turns
from tests.noises import mapped_spikes, unit


def measured(folder):
    kinetic = load_kinetic()
    tensors = {
        "kinetic": np.where(kinetic.missing_values_position, np.nan, kinetic.tensor),
        "COVID": np.asarray(load_covid19_serology().tensor),
        "digits": load_digits().images,
    }
    for path in sorted(folder.glob("*.np[yz]")) if folder else ():
        if path.stem in ("amino", "dorrit", "elind", "eeg_trials"):
            stored = np.load(path)
            tensors[path.stem] = (stored["X"] if path.suffix == ".npz" else stored).astype(float)
    if "elind" in tensors:
        tensors["elind"] = prepared(tensors["elind"], "centred0+centred1+centred2", None)
    return tensors


def scrambled(traces, rng):
    """Each trace shifted and flipped at random, which leaves nothing that they share."""
    *others, length = traces.shape
    times = (np.arange(length) + rng.integers(length, size=(*others, 1))) % length
    return np.take_along_axis(traces, times, -1) * rng.choice([-1, 1], (*others, 1))


def overlaps_in_mapped_noise(runs):
    """Once the maps are undone; then in the data's own coordinates, and its estimate."""
    rows = []
    for seed in range(runs):
        X, maps, planted = mapped_spikes((40, 40, 40), 1.2 * 40**0.75, seed)
        found = ic.recover(X)
        for matrix, u, v, estimate in zip(maps, planted, found.vectors, found.overlaps):
            rows.append([unit(np.linalg.solve(matrix, v)) @ u, unit(matrix @ u) @ v, estimate])
    return np.abs(rows).mean(axis=0)


def main(runs=100, folder=None):
    rng, tensors = np.random.default_rng(0), measured(folder and Path(folder))
    for name, X in tensors.items():
        print(f"{name}: {ic.detect(X)}; {ic.recover(X)}")
    print("overlaps: undone, own, estimated", overlaps_in_mapped_noise(int(runs)).round(3))
    for beta in 0, 100:
        detect = partial(ic.detect, ic.spiked_tensor((100, 100, 100), beta)[0])
        calls = {
            "default": detect,
            "invariants": partial(detect, statistic="invariant", correlated=()),
        }
        print(f"seconds at 100³ and beta = {beta}:", turns(calls, 5)[0])
    if "eeg_trials" in tensors:
        nulls = (scrambled(tensors["eeg_trials"], rng) for _ in range(int(runs)))
        alarms = np.sum([(ic.detect(X).detected, ic.recover(X).significant) for X in nulls], axis=0)
        print(f"scrambled EEG: false alarms of detect and recover in {runs} runs", alarms)


if __name__ == "__main__":
    main(*sys.argv[1:])
