"""Any loop nest at all gives the right value, not only those that the planner likes."""

from itertools import count

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.compiler.dense.loop_builder import LoopBuilder
from invariantc.compiler.dense.nest import LoopNest
from invariantc.compiler.dense.paths import choose_tree
from invariantc.compiler.dense.tiling import Band
from invariantc.compiler.ir.kernels import Policy
from invariantc.compiler.ir.network import Network
from invariantc.compiler.ir.schedule import Loop, Ref, Sharing, insert_frees
from invariantc.runtime.backends.interpreter import arranged, execute
from tests.helpers import einsum, graphs, seeds, symmetric_integers


def leaves(node):
    return [leaf for child in node.children for leaf in leaves(child)] or [node]


@settings(max_examples=150)
@given(graphs(max_slots=16, max_cuts=1), seeds, st.booleans(), st.integers(1, 4))
def test_random_bands_widths_and_shares(graph, seed, symmetric, band_size):
    rng = np.random.default_rng(seed)
    shape = (5,) * graph.order
    X = symmetric_integers(rng, shape) if symmetric else rng.integers(-2, 3, shape)
    network = Network(graph.terms[0], {"T": ic.TensorSpec(shape, symmetric)})
    root = choose_tree(network, {}, load=False)
    labels = [str(label) for label in rng.permutation(list(network.sizes))]
    groups = [labels[:band_size], labels[band_size : band_size + rng.integers(2)]]
    tiling = tuple(
        Band(tuple(group), tuple(rng.integers(1, 5, len(group)).tolist()))
        for group in groups[:: rng.choice([1, -1])]
        if group
    )
    inputs = {leaf: Ref(0, leaf.legs, shape) for leaf in leaves(root)}
    nest = LoopNest(network, root, inputs, tiling, LoopBuilder(Policy(10**6), count(1)), None)

    *before, loop = nest.steps
    private = None if before[-1].is_overwritten else nest.result
    shared = Loop(loop.size, loop.block, loop.body, Sharing(rng.integers(1, 4), private, 0))
    for last, threads in (loop, 1), (shared, 2):
        steps = insert_frees([*before, last], keep={nest.result.value})
        value = execute(steps, {0: X.astype(float)}, threads)[nest.result.value]
        assert np.array_equal(arranged(value, nest.result, graph.legs), einsum(graph, X))
