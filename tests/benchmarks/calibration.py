"""False alarms and power of ``detect``, by seeded simulation.

Run ``python -m tests.benchmarks.calibration [runs]`` from the top of the checkout.
"""

import sys
from functools import partial

import numpy as np

import invariantc as ic
from tests.noises import NOISES


def rate(runs, draw, **options):
    rng = np.random.default_rng(2024)
    return np.mean([ic.detect(draw(rng=rng), rng=rng, **options).detected for _ in range(runs)])


def planted(shape, beta, noise="iid", symmetric_spike=None):
    return lambda rng: ic.spiked_tensor(shape, beta, noise, symmetric_spike, rng)[0]


def main(runs):
    print(f"{runs} runs a figure, alpha = 1%\n\nFalse alarms without sigma")
    shapes = [(30, 30, 30), (6, 6, 6), (5, 40, 60)]
    print("| Noise | " + " | ".join(map(str, shapes)) + " |")
    for name, noise in NOISES.items():
        cells = [
            f"{rate(runs, partial(noise, shape=shape)):.1%}"
            if "symmetric" not in name or len(set(shape)) == 1
            else ""
            for shape in shapes
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("\nn = 40: false alarms, and power at beta = 1.5 n^(3/4)")
    for name, options in [
        ("default without sigma", {}),
        ("default with sigma", {"sigma": 1}),
        ("melon with sigma", {"sigma": 1, "graph": ic.melon()}),
    ]:
        rates = [rate(runs, planted((40,) * 3, b), **options) for b in (0, 1.5 * 40**0.75)]
        print(f"| {name} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
