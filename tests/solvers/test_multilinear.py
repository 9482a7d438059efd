import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.compiler.ir.schedule import count_flops
from invariantc.runtime.context import Context
from invariantc.runtime.operators import applied
from invariantc.solvers.dimension_tree import DimensionTree
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import gram, mode_products, mttkrp, multiplied, named


@settings(max_examples=10)
@given(shape=st.lists(st.integers(1, 4), min_size=2, max_size=5), mode=st.integers(0, 4))
def test_the_expressions_agree_with_unfoldings(shape, mode):
    rng, order, mode = np.random.default_rng(0), len(shape), mode % len(shape)
    X, factors = rng.integers(-5, 6, shape), [rng.integers(-5, 6, (size, 2)) for size in shape]
    rows = np.moveaxis(X, mode, 0).reshape(shape[mode], -1)
    others = {k: factor for k, factor in enumerate(factors) if k != mode}
    kronecker = np.ones((1, 1))
    for factor in others.values():
        kronecker = np.kron(kronecker, factor)

    projected = np.moveaxis(multiplied(X, others, Context(), ""), mode, 0)
    np.testing.assert_array_equal(projected.reshape(shape[mode], -1), rows @ kronecker)
    pulled = ic.evaluate(mttkrp(order, mode), T=X, **named(others))
    np.testing.assert_array_equal(pulled, rows @ kronecker[:, [0, -1]])
    deleted, vector = rows @ rows.T * (1 - np.eye(shape[mode])), factors[mode][:, 0]
    np.testing.assert_array_equal(ic.evaluate(gram(order, mode, delete_diagonal=True), X), deleted)
    image = ic.evaluate(applied(gram(order, mode, delete_diagonal=True).terms, "v"), T=X, v=vector)
    np.testing.assert_array_equal(image, deleted @ vector)


@pytest.mark.parametrize("is_cp", [True, False])
@pytest.mark.parametrize(("size", "order"), [(120, 3), (36, 4), (18, 5)])
def test_a_sweep_reads_the_tensor_twice_whatever_the_order(is_cp, size, order):
    rank, modes = 4, range(order)
    updates = [
        mttkrp(order, m) if is_cp else mode_products(order, tuple(k for k in modes if k != m))
        for m in modes
    ]
    factors = [np.ones((size, rank)) for _ in modes]
    held = DimensionTree(np.ones((size,) * order), updates, factors, Context(), "sweep")
    done = 0
    for mode in modes:
        held.memo.hold(named({mode - 1: factors[mode - 1]}) if mode else {})
        waiting = count_flops(held.memo.pending(modes))
        held.result(mode, factors)
        done += waiting - count_flops(held.memo.pending(modes))
    alone = 0
    for mode, update in enumerate(updates):
        shapes = {name: (size, rank) for name in named(factors) if name != f"U{mode}"}
        alone += ic.compile(update, {"T": (size,) * order, **shapes}).flops
    assert done < 1.2 * alone * 2 / order


@pytest.mark.parametrize("shape", [(3, 4), (3, 4, 5), (2, 3, 1, 4)])
def test_a_small_core_has_the_mttkrp_of_a_program(shape, rng):
    core, stacks = rng.standard_normal(shape), [rng.standard_normal((2, n, 3)) for n in shape]
    direct = ImplicitTensor.of_core(core, Context(), "core")
    compiled = ImplicitTensor.of(core, Context()).stackable()
    for mode in range(len(shape)):
        for factors in stacks, [stack[0] for stack in stacks]:
            np.testing.assert_allclose(direct.apply(mode, factors), compiled.apply(mode, factors))
