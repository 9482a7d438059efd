"""Sparse programs beside plain NumPy and SciPy code, and how their time grows with the entries.

Run with ``python -m tests.benchmarks.sparse``. Both sides may sort the entries beforehand.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy.sparse import csr_array

import invariantc as ic
from tests.benchmarks.timing import OURS, best_times, timed
from tests.helpers import traced_peak

RANK = 3
PLAIN = "plain"
W, G = ic.Tensor(3, name="W"), ic.Tensor(3, name="G")
A, B, C = (ic.Tensor(2, name=name) for name in "ABC")
a, i, j, k, p, q, r, s, t = ic.indices("a i j k p q r s t")


def scattered(rng, size, count):
    places = np.sort(rng.integers(size**3, size=count))
    places = rng.permutation(places[np.diff(places, prepend=-1) > 0])
    indices = np.transpose(np.unravel_index(places, (size,) * 3))
    return ic.SparseTensor(indices, rng.standard_normal(len(places)), (size,) * 3)


def works(X, dense):
    """For each work, its expression and what one would write by hand."""
    (rows, second, third), values, size = X.indices.T, X.values, X.shape[0]
    by_row = csr_array((values, (rows, np.arange(len(rows)))), shape=(size, len(rows)))
    _, fibres = np.unique(second * size + third, return_inverse=True)
    unfolding = csr_array((values, (rows, fibres)), shape=(size, fibres.max() + 1))

    def outer():
        pairs = dense["B"][second, :, None] * dense["C"][third, None, :]
        return pairs.reshape(len(rows), -1)

    def tucker():
        through_core = outer() @ dense["G"].reshape(RANK, -1).T
        return values * np.einsum("er,er->e", through_core, dense["A"][rows])

    def normal():
        design = outer()
        columns = [by_row @ (design * design[:, [column]]) for column in range(RANK**2)]
        return np.stack(columns, axis=1).reshape(size, *[RANK] * 4)

    return {
        "MTTKRP": (
            ic.contract(W[i, j, k] * B[j, r] * C[k, r], out=(i, r)),
            lambda: by_row @ (dense["B"][second] * dense["C"][third]),
        ),
        "two-mode product": (
            ic.contract(W[i, j, k] * B[j, r] * C[k, s], out=(i, r, s)),
            lambda: (by_row @ outer()).reshape(size, RANK, RANK),
        ),
        "Tucker model at the entries": (
            ic.contract(W[i, j, k] * G[t, r, s] * A[i, t] * B[j, r] * C[k, s], out=(i, j, k)),
            tucker,
        ),
        "normal equations": (
            ic.contract(W[i, j, k] * B[j, r] * C[k, s] * B[j, p] * C[k, q], out=(i, r, s, p, q)),
            normal,
        ),
        "Gram matrix, applied": (
            ic.contract(W[i, j, k] * W[a, j, k] * A[a, r], out=(i, r)),
            lambda: unfolding @ (unfolding.T @ dense["A"]),
        ),
        "pillow": (
            ic.contract(W[i, j, k] * W[a, j, k] * W[a, p, q] * W[i, p, q]),
            lambda: np.square((unfolding @ unfolding.T).data).sum(),
        ),
    }


def run(program, operands):
    value = program(**operands)
    return value.values if isinstance(value, ic.SparseTensor) else value


def context(cases):
    print("| Work | Size | Entries | First call | Later | Plain code | Memory | Plain code |")
    print("|---|---|---|---|---|---|---|---|")
    for size, count in cases:
        rng = np.random.default_rng(0)
        X = scattered(rng, size, count)
        dense = {name: rng.standard_normal((size, RANK)) for name in "ABC"}
        dense["G"] = rng.standard_normal((RANK,) * 3)
        for name, (expression, plain) in works(X, dense).items():
            fresh = ic.SparseTensor(X.indices, X.values, X.shape)
            operands = {f.name: dense.get(f.name, fresh) for f in expression.terms[0].factors}
            shapes = {key: getattr(each, "spec", each.shape) for key, each in operands.items()}
            calls = {OURS: partial(run, ic.compile(expression, shapes), operands), PLAIN: plain}
            first, _ = timed(calls[OURS])
            times = best_times(calls, rounds=2, pause=0)
            peaks = [f"{traced_peak(call)[1] / 1e6:.0f} MB" for call in calls.values()]
            cells = [f"{seconds:.2f} s" for seconds in (first, times[OURS], times[PLAIN])]
            print(f"| {name} | {size}³ | {count:,} | {' | '.join(cells + peaks)} |", flush=True)


def drivers(size, counts, width=8):
    print(f"\nA block of {width}³ ones among Gaussian entries, in a tensor of {size}³:\n")
    print("| Entries | tetrahedron | detect | z | recover | Overlap |\n|---|---|---|---|---|---|")
    block = np.array(list(product(range(width), repeat=3)))
    for count in counts:
        noise = scattered(np.random.default_rng(0), size, count)
        values = np.append(noise.values, np.ones(len(block)))
        X = ic.SparseTensor(np.vstack([noise.indices, block]), values, noise.shape)
        calls = partial(ic.evaluate, ic.tetrahedron()), ic.detect, ic.recover
        (graph, _), (detect, test), (recover, fit) = (timed(partial(call, X)) for call in calls)
        overlap = min(abs(vector[:width].sum()) for vector in fit.vectors) / np.sqrt(width)
        print(
            f"| {count:,} | {graph:.1f} s | {detect:.1f} s | {test.z_score:.0f} | {recover:.1f} s "
            f"| {overlap:.4f} |",
            flush=True,
        )


def main():
    print("Target: time and memory follow the entries, and not the size.\n")
    context([(5000, 500_000), (5000, 5_000_000), (100_000, 500_000)])
    drivers(100_000, [100_000, 1_000_000])


if __name__ == "__main__":
    main()
