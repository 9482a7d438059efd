import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import invariantc as ic
from invariantc.arrays.system import blas
from invariantc.runtime.backends import products
from invariantc.runtime.plans import plan_for


@given(st.integers(1, 12), st.integers(1, 5), st.sampled_from([(), (2,)]), st.booleans())
def test_blocks_give_the_whole_product(size, terms, batch, is_gram):
    rows, others = np.random.default_rng(size).standard_normal((2, *batch, size, terms))
    columns = (rows if is_gram else others).mT
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blas, "_WIDEST_GRAM", 4)
        result = blas.matmul(rows, columns)
    np.testing.assert_allclose(result, np.einsum("...ik,...kj", rows, columns), atol=1e-13)
    assert not is_gram or np.array_equal(result, result.mT)


@pytest.mark.parametrize(("unit", "precision"), [(1, "double"), (1, "single"), (1 + 2j, "double")])
def test_a_program_gives_blas_no_gram_matrix_wider_than_is_safe(monkeypatch, unit, precision):
    A = unit * np.random.default_rng(0).standard_normal((300, 200))
    widths, plain = [], np.matmul

    def watched(rows, columns, out=None):
        widths.append(rows.shape[-2])
        return plain(rows, columns, out=out)

    monkeypatch.setattr(blas, "_WIDEST_GRAM", 64)
    monkeypatch.setattr(np, "matmul", watched)
    cut = ic.Graph.parse("ka,kb*->ab" if np.iscomplexobj(A) else "ka,kb->ab")
    result = ic.evaluate(cut, A, precision=precision)
    np.testing.assert_allclose(result, A.T @ A.conj(), atol=1e-3)
    assert max(widths) == 64


@pytest.mark.parametrize("is_shared", [False, True])
def test_threads_take_turns_at_brief_products_only_if_blas_shares_buffers(monkeypatch, is_shared):
    A, B = np.random.default_rng(0).standard_normal((2, 20_000, 8, 8))
    turns, plain = set(), np.matmul

    def watched(rows, columns, out=None):
        turns.add(products._TURN.locked())
        return plain(rows, columns, out=out)

    monkeypatch.setattr(products, "blas_shares_buffers", lambda: is_shared)
    monkeypatch.setattr(products, "matrix_product", products.MatrixProduct)
    monkeypatch.setattr(np, "matmul", watched)
    plan_for.cache_clear()
    np.testing.assert_allclose(ic.einsum("bij,bjk->bik", A, B), plain(A, B), atol=1e-12)
    assert turns == {is_shared}
