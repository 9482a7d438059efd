"""Loading long tables of 5 million rows, beside ``pandas.read_csv``.

python -m tests.benchmarks.tables
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import invariantc as ic

SHAPE, ROUNDS = (200, 250, 100), 9


def tables(rng):
    i, j, k = np.indices(SHAPE).reshape(3, -1)
    numbered = pd.DataFrame({"i": i, "j": j, "k": k, "x": rng.normal(size=i.size)})
    shops, items = (np.array([f"{word}{n}" for n in range(250)]) for word in ("s", "item "))
    named = pd.DataFrame({"shop": shops[i], "item": items[j], "week": k})
    named["sales"] = rng.gamma(2, 50, i.size).round(2)
    yield "numbers", numbered
    yield "names", named
    yield "counts", numbered.assign(x=rng.poisson(3, i.size))
    yield (
        "a tenth of the values blank",
        numbered.assign(x=numbered.x.mask(rng.random(i.size) < 0.1)),
    )
    yield "a tenth of the rows absent", numbered[rng.random(i.size) < 0.9]
    yield "numbers, shuffled", numbered.sample(frac=1, random_state=0)
    yield "names, shuffled", named.sample(frac=1, random_state=0)


def seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main():
    print(f"pandas {pd.__version__}; medians of {ROUNDS} alternating runs")
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables(np.random.default_rng(0)):
            table.to_csv(path := Path(folder, "table.csv"), index=False)
            assert ic.load(path).shape == SHAPE
            runs = [[seconds(read, path) for read in (ic.load, pd.read_csv)] for _ in range(ROUNDS)]
            ours, theirs = np.median(runs, axis=0)
            print(f"{name:30}{ours:6.3f} s, against {theirs:.3f} s: {ours / theirs:.2f} times")


if __name__ == "__main__":
    main()
