"""Thresholds against seeded simulation, through ``detect`` and ``recover`` themselves.

Run ``python -m tests.benchmarks.thresholds`` from the top of the checkout. Name sections to run
only those.
"""

import sys

import numpy as np

import invariantc as ic

NAMED = [ic.melon, ic.tadpole, ic.pillow, ic.tetrahedron]
NOISES = "iid", "symmetric"


def rate(runs, draw, **options):
    rng = np.random.default_rng(2024)
    return np.mean([ic.detect(draw(rng=rng), rng=rng, **options).detected for _ in range(runs)])


def planted(shape, beta, noise="iid", symmetric_spike=None):
    return lambda rng: ic.spiked_tensor(shape, beta, noise, symmetric_spike, rng)[0]


def rates(graph, shape, noise, beta, runs, power_runs):
    draws = (planted(shape, b, noise, symmetric_spike=True) for b in (0, beta))
    alarms, power = (rate(r, d, graph=graph, sigma=1) for r, d in zip((runs, power_runs), draws))
    return f"{alarms:.2%} | {power:.1%}"


def detection():
    print("| Graph | n | iid: false alarms | power | symmetric: false alarms | power |")
    for named in NAMED:
        for n in 10, 30:
            graph, shape = named(), (n,) * 3
            betas = [ic.threshold(graph, shape, noise).beta for noise in NOISES]
            cells = [rates(graph, shape, *case, 20_000, 10_000) for case in zip(NOISES, betas)]
            print(f"| {named.__name__} | {n} | {' | '.join(cells)} |", flush=True)


def mean_overlap(cut, shape, noise, beta, runs):
    """With the same noise at every beta, so that the curve is smooth."""
    mode = next(vertex.index(cut.legs[0]) for vertex in cut.vertices if cut.legs[0] in vertex)
    overlaps = []
    for seed in range(runs):
        X, vectors = ic.spiked_tensor(shape, beta, noise, len(set(shape)) == 1, rng=seed)
        overlaps.append(abs(ic.recover(X, cut, refine=False).vectors[mode] @ vectors[mode]))
    return np.mean(overlaps)


def simulated_threshold(cut, shape, noise, guess, runs):
    """Where the mean overlap crosses 0.9, between two strengths 4% apart."""
    low, high = guess / 1.02, guess * 1.02
    below, above = (mean_overlap(cut, shape, noise, beta, runs) for beta in (low, high))
    while above < 0.9:
        low, below, high = high, above, high * 1.04
        above = mean_overlap(cut, shape, noise, high, runs)
    while below > 0.9:
        high, above, low = low, below, low / 1.04
        below = mean_overlap(cut, shape, noise, low, runs)
    return float(np.interp(0.9, [below, above], [low, high]))


def recovery():
    print("| Cut | Shape | Noise | Predicted | Simulated | Error |")
    cases = [(named, (100,) * 3, noise) for named in NAMED for noise in NOISES]
    cases += [(ic.melon, (20, 200, 200), "iid"), (ic.tetrahedron, (30, 60, 120), "iid")]
    for named, shape, noise in cases:
        cut = named().cut("a")
        predicted = ic.recovery_threshold(cut, shape, noise).beta
        found = simulated_threshold(cut, shape, noise, predicted, runs=100)
        cells = f"{predicted:.1f} | {found:.1f} | {predicted / found - 1:+.1%}"
        print(f"| {named.__name__} | {shape} | {noise} | {cells} |", flush=True)


if __name__ == "__main__":
    for section in sys.argv[1:] or ["detection", "recovery"]:
        globals()[section]()
