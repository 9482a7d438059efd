"""Programs on a PyTorch device, beside cotengra's optimal path on the same device.

Run ``python -m tests.benchmarks.devices`` from the top of the checkout; see ``--help``.
"""

import argparse
from functools import partial

import cotengra
import torch

import invariantc as ic
from tests.benchmarks.timing import OURS, best_times, equation, header, noise, row

CASES = {
    "melon": (ic.melon(), 200),
    "melon, cut": (ic.melon().cut("a"), 150),
    "pillow": (ic.pillow(1), 150),
    "tetrahedron": (ic.tetrahedron(), 60),
    "tetrahedron, cut": (ic.tetrahedron().cut("a"), 50),
    "K3,3": (ic.Graph.parse("abc,def,ghi,aei,dhc,gbf"), 36),
}


def finished(call, X, backward):
    """A few numbers of the value or its gradient, on the host, so that the device has finished."""
    value = call(X)
    if backward:
        [value] = torch.autograd.grad(value.sum(), X)
    return value.flatten()[:100].numpy(force=True)


def compare(graph, X, backward, rounds):
    theirs = cotengra.einsum_expression(
        equation(graph), *[tuple(X.shape)] * graph.degree, optimize="optimal"
    )
    calls = {OURS: ic.compile(graph, X.shape), "cotengra": lambda X: theirs(*[X] * graph.degree)}
    calls = {name: partial(finished, call, X, backward) for name, call in calls.items()}
    for call in calls.values():
        call()  # plans are made, and kernels loaded, at the first call
    return best_times(calls, rounds, pause=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every dimension")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print(f"PyTorch {torch.__version__} on {options.device}, {torch.get_num_threads()} threads")
    header("graph", "n", "passes", OURS, "cotengra", "speed-up")
    for name, (graph, size) in CASES.items():
        n = round(size * options.scale)
        X = torch.tensor(noise((n,) * graph.order), device=options.device)
        for backward in False, True:
            times = compare(graph, X.requires_grad_(backward), backward, options.rounds)
            seconds = [f"{each:.3g} s" for each in times.values()]
            passes = "forward and backward" if backward else "forward"
            row(name, n, passes, *seconds, f"{times['cotengra'] / times[OURS]:.2f}")


if __name__ == "__main__":
    main()
