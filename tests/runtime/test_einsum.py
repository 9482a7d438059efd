"""``einsum`` against NumPy's."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from invariantc.runtime.einsum import _planned
from tests.helpers import miniature_machine, traced_peak

TYPES = "bool", "int32", "int64", "uint32", "float32", "float64", "complex64", "complex128"


@st.composite
def calls(draw):
    """With diagonals, ellipses, broadcasting, empty axes, scalars and arrays that repeat."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    sizes = {k: draw(st.sampled_from([2, 3, 3, 4, 1, 2, 3, 0])) for k in "abCd"}
    batch, texts, operands = draw(st.sampled_from([(), (2,), (3, 2)])), [], []
    for _ in range(draw(st.integers(1, 4))):
        labels = draw(st.text("abCd", max_size=3))
        thin = draw(st.sampled_from("abCd----"))
        shape = [1 if k == thin else sizes[k] for k in labels]
        if batch and draw(st.booleans()):
            at = draw(st.integers(0, len(labels)))
            shape[at:at], labels = (
                batch[draw(st.integers(0, 1)) :],
                f"{labels[:at]}...{labels[at:]}",
            )
        same = [each for each in operands if each.shape == tuple(shape)]
        values = rng.integers(0, 4, shape) * (1 + 2j)
        kind = draw(st.sampled_from(TYPES))
        new = np.asarray(values if "complex" in kind else np.real(values)).astype(kind)
        operands.append(same[0] if same else new.copy(draw(st.sampled_from("CF"))))
        texts.append(labels)
    text, used = ",".join(texts), sorted(set("".join(texts)) - {"."})
    if draw(st.booleans()):
        kept = draw(st.permutations(used))[: draw(st.integers(0, len(used)))]
        text += "->" + "..." * ("." in text) + "".join(kept)
    return text, operands


@settings(max_examples=300)
@given(calls())
def test_shapes_types_and_values_are_numpys(call):
    text, operands = call
    expected, found = np.einsum(text, *operands), ic.einsum(text, *operands)
    assert (np.shape(found), found.dtype) == (np.shape(expected), expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert not any(np.shares_memory(found, each) for each in operands)


def test_lists_out_and_types(rng):
    A, B = rng.standard_normal((2, 3, 4)), rng.standard_normal((4, 5))
    for call in (
        (A, [..., 30, 1], B, [1, 2]),
        (A, [0, 1, 2], B, [2, 3], [3, 0]),
        ("i,i", [1], [2.5]),
    ):
        np.testing.assert_allclose(ic.einsum(*call), np.einsum(*call))
    out = np.empty((2, 3, 5))
    assert ic.einsum("abc,cd", A, B, out=out, optimize="greedy") is out
    np.testing.assert_allclose(out, A @ B)
    assert ic.einsum("abc,cd", A, B, dtype="f4", casting="same_kind").dtype == "f4"
    assert ic.einsum("abc,cd", A, B, order="F").flags.f_contiguous
    assert np.isnan(ic.einsum("i,i", [1, np.nan], [1, 2]))


def test_an_array_passed_twice_is_one_operand():
    text, shapes = "abc,ade,fbe,fdc", ((40, 40, 40),) * 4
    once, apart = (_planned(text, shapes, own)[1].schedule() for own in ((0,) * 4, (0, 1, 2, 3)))
    assert once.flops == ic.compile(ic.tetrahedron(), shapes[0]).flops < apart.flops / 2


@pytest.mark.parametrize("kind", ["float32", "float64", "complex64", "complex128"])
def test_no_operand_is_copied_for_its_type_or_a_transpose(rng, kind):
    A = rng.standard_normal((2000, 100)).astype(kind)
    for text, left in ("ij,ik", A), ("ji,ik", A.T):
        ic.einsum(text, left, A)  # which plans
        assert traced_peak(partial(ic.einsum, text, left, A))[1] < A.nbytes / 3
    expected = A.T.astype(complex) @ A
    np.testing.assert_allclose(ic.einsum("ji,ik", A.T, A), expected, atol=1e4 * np.finfo(kind).eps)


def test_a_view_is_the_same_operand_only_if_it_has_the_same_entries(rng):
    A = rng.standard_normal((6, 6))
    for other in A.T, A[::-1], A.T[::-1], A.view("i8").T, np.broadcast_to(A[0], (6, 6)):
        np.testing.assert_allclose(ic.einsum("ij,jk", A, other), A @ other)


def test_double_precision_can_be_asked_for_single_operands():
    values = np.array([1e8, 1, -1e8], np.float32)
    assert ic.einsum("i,i", values, np.ones(3, np.float32), precision="double") == 1


@settings(max_examples=60)
@given(calls())
def test_loops_keep_each_type(call):
    text, operands = call
    with miniature_machine():
        _planned.cache_clear()
        found = ic.einsum(text, *operands)
    _planned.cache_clear()
    np.testing.assert_allclose(found, np.einsum(text, *operands), rtol=1e-5)


@pytest.mark.parametrize("power", [20, 29, 31])
def test_integers_are_exact(power):
    big = 2**power + 1
    left, right = np.array([big, big, 3, -big]), np.array([big, -big, 1, -1])
    assert ic.einsum("i,i", left, right) == 3 + big


def test_integers_do_not_wrap():
    for kind, value in ("int8", 100), ("uint64", 2**40):
        with pytest.raises(ic.DataError, match=f"{2 * value**2}, which {kind} cannot hold"):
            ic.einsum("i,i", *[np.full(2, value, kind)] * 2)
    assert ic.einsum("i,i", *[np.full(2, 2**40)] * 2, dtype=object) == 2**81


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("ab,bc", np.ones((2, 3)), np.ones((4, 2))), "index 'b' has the size 4 in operand 1"),
        (("aa", np.ones((1, 3))), "index 'a'"),
        (("ab", np.ones(3)), "but 2 indices"),
        (("a,b", np.ones(3)), "cannot read"),
        (("a->b", np.ones(3)), "cannot read"),
        (("a->aa", np.ones(3)), "repeats|cannot read"),
        (("...a->a", np.ones((2, 3))), "ellipsis"),
        (("a", ["x"]), "needs numbers"),
        ((np.ones(3), [0], [1]), "indices that the operands have"),
        (("a",), "at least one operand"),
    ],
)
def test_a_bad_call_names_its_cause(call, cause):
    with pytest.raises(ic.InvariantError, match=cause):
        ic.einsum(*call)
