"""The peers, and how they and the compiler are timed against each other."""

import time
from importlib.util import find_spec

import cotengra
import numpy as np
import opt_einsum

import invariantc as ic

GRAPHS = [graph for degree in (4, 6) for graph in ic.enumerate_graphs(3, degree)]

OURS = "invariantc"
PEERS = "opt_einsum", "cotengra"
SHARED = "shared"
TBLIS = "pytblis"

# After a call, OpenBLAS's threads spin for about 0.1 s, which slows other threads.
PAUSE = 0.15
_AT_LEAST = 0.2  # seconds; the margin keeps the best of several turns above 0.1 s


def equation(graph):
    text = graph.einsum.replace("*", "")
    return text if graph.legs else f"{text}->"


def peers(graph, X, shared=False, tblis=False):
    """A call for each peer, with its optimal path already found and the conjugate at hand."""
    text, shapes, conjugate = equation(graph), [X.shape] * graph.degree, X.conj()
    copies = [conjugate if star else X for star in graph.conjugated]
    by_opt_einsum = opt_einsum.contract_expression(text, *shapes, optimize="optimal")
    by_cotengra = cotengra.einsum_expression(text, *shapes, optimize="optimal")

    def with_sharing():
        with opt_einsum.shared_intermediates():
            return by_opt_einsum(*copies)

    calls = {"opt_einsum": lambda: by_opt_einsum(*copies), "cotengra": lambda: by_cotengra(*copies)}
    if shared:
        calls[SHARED] = with_sharing
    if tblis and find_spec("pytblis"):
        calls[TBLIS] = lambda: by_opt_einsum(*copies, backend="pytblis")
    return calls


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def turns(calls, rounds, pause=PAUSE):
    """The least time of each call, and its value. Taking turns, all suffer the same noise."""
    times, values = dict.fromkeys(calls, np.inf), {}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(pause)
            seconds, values[name] = timed(call)
            times[name] = min(times[name], seconds)
    return times, values


def best_times(calls, rounds, tolerance=1e-9, pause=PAUSE):
    """The least time of each call, after a check that they agree."""
    times, values = turns(calls, rounds, pause)
    ours = values.pop(OURS)
    for name, value in values.items():
        for got, expected in zip(*((ours, value) if isinstance(ours, list) else ([ours], [value]))):
            atol = tolerance * np.abs(expected).max()
            np.testing.assert_allclose(got, expected, rtol=0, atol=atol, err_msg=name)
    return times


def fastest_peer(times):
    return min(times[name] for name in PEERS)


def noise(shape, is_complex=False):
    real = (rng := np.random.default_rng(0)).standard_normal(shape)
    return real + 1j * rng.standard_normal(shape) if is_complex else real


def cube_for(graph):
    """The smallest of a ladder of tensors on which the faster peer takes long enough to time."""
    n, is_complex = 12, any(graph.conjugated)
    while True:
        calls = peers(graph, np.ones((n,) * graph.order, complex if is_complex else float))
        seconds = timed(calls[PEERS[1]])[0]
        if seconds >= _AT_LEAST and fastest_peer(turns(calls, 1, 0)[0]) >= _AT_LEAST:
            return noise((n,) * graph.order, is_complex)
        n += max(1, n // (3 if seconds < _AT_LEAST / 10 else 9))


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(list(ratios)))))


def spread(ratios):
    return f"{geometric_mean(ratios := list(ratios)):.2f}×, least {min(ratios):.2f}×"


def versus(ratios):
    names = {PEERS: "the peers", SHARED: "shared", TBLIS: "pytblis"}
    return ", ".join(f"{ratios[key]:.2f}× {name}" for key, name in names.items() if key in ratios)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def verdict(is_met):
    return "met" if is_met else "MISSED"
