"""Detection at high orders and in pure noise, and recovery beside TensorLy's fit of rank one."""

import warnings
from functools import partial

import numpy as np
from scipy.sparse import coo_array
from tensorly.decomposition import parafac

import invariantc as ic
from tests.benchmarks.timing import OURS, noise, timed, turns
from tests.models.planted import orthonormal, outer_sum

PEER, SEEDS = "TensorLy", range(6)


def sparse_noise(shape, count):
    rng = np.random.default_rng(0)
    places = np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape)
    return coo_array((rng.standard_normal(count), places), shape)


def detection():
    """The first call of each, which plans its programs too."""
    ic.detect(noise((5, 6, 7)), rng=0)  # the imports are timed from a cold shell
    for name, X, target in [
        ("8⁵ of noise", noise((8,) * 5), "0.65 s"),
        ("300 entries of a sparse 5⁷", sparse_noise((5,) * 7, 300), "1.5 s"),
        ("100³ of noise", noise((100,) * 3), ""),
    ]:
        seconds = timed(partial(ic.detect, X, rng=0))[0]
        yield f"`detect` on {name}", target, f"{seconds:.2f} s"


def recovery(size=100):
    for name, strength, target in ("noise", 0, "1×"), ("noise and a spike of 0.8 n^¾", 0.8, ""):
        times, overlaps = [], []
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            truth = orthonormal(shape := (size,) * 3, 1, rng)
            X = outer_sum([strength * size**0.75], truth) + rng.standard_normal(shape)
            calls = {
                OURS: partial(ic.recover, X, rng=seed),
                PEER: partial(parafac, X, 1, random_state=seed),
            }
            with warnings.catch_warnings(action="ignore"):
                seconds, fits = turns(calls, 1)
            times.append([seconds[OURS], seconds[PEER]])
            found = fits[OURS].vectors, [factor[:, 0] for factor in fits[PEER].factors]
            overlaps.append([least_overlap(vectors, truth) for vectors in found])
        ours, peer = np.sum(times, axis=0)
        measured = f"{peer / ours:.2f}× TensorLy's `parafac` of rank one"
        if strength:
            measured += "; mean overlap {:.2f} against {:.2f}".format(*np.mean(overlaps, axis=0))
        yield f"`recover` on {size}³ of {name}", target, measured


def least_overlap(vectors, truth):
    return min(abs(v @ u[:, 0]) / np.linalg.norm(v) for v, u in zip(vectors, truth))


SECTIONS = [detection, recovery]
