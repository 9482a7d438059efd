"""The peers, and how they and the compiler are timed against each other."""

import time
from functools import cache

import cotengra
import numpy as np
import opt_einsum

ROUNDS = 5
PEERS = "opt_einsum", "cotengra"
SHARED = "opt_einsum, shared"
OURS = "invariantc"

_AT_LEAST = 0.2  # seconds; the margin keeps the best of several turns above 0.1 s


def equation(graph):
    return graph.einsum if graph.legs else f"{graph.einsum}->"


def peers(graph, X):
    """A call for each peer, with its optimal path already found."""
    text, shapes, copies = equation(graph), [X.shape] * graph.degree, [X] * graph.degree
    by_opt_einsum = opt_einsum.contract_expression(text, *shapes, optimize="optimal")
    by_cotengra = cotengra.einsum_expression(text, *shapes, optimize="optimal")

    def with_sharing():
        with opt_einsum.shared_intermediates():
            return by_opt_einsum(*copies)

    return {
        "opt_einsum": lambda: by_opt_einsum(*copies),
        "cotengra": lambda: by_cotengra(*copies),
        SHARED: with_sharing,
    }


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def best_times(calls, rounds=ROUNDS):
    """The least time of each call. They take turns, so that a noisy machine slows all alike."""
    times, values = dict.fromkeys(calls, np.inf), {}
    for _ in range(rounds):
        for name, call in calls.items():
            seconds, values[name] = timed(call)
            times[name] = min(times[name], seconds)
    first = next(iter(values.values()))
    for name, value in values.items():
        np.testing.assert_allclose(value, first, atol=1e-9 * np.abs(first).max(), err_msg=name)
    return times


def fastest_peer(times):
    return min(times[name] for name in PEERS)


@cache
def _entries():
    return np.random.default_rng(0).standard_normal(2**25)


def noise(shape):
    return np.resize(_entries(), shape)


def cube_for(graph):
    """The smallest tensor of a ladder on which the faster peer takes long enough to be timed."""
    n = 8
    while True:
        X = noise((n,) * graph.order)
        calls = peers(graph, X)
        if all(timed(calls[name])[0] >= _AT_LEAST for name in (*PEERS, *PEERS)):
            return X
        n += max(2, 2 * round(n / 14))


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))
