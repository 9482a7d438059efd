import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import invariantc as ic
from tests.helpers import least_memory, miniature_machine, seeds, traced_peak

T, A, B, C = ic.Tensor(3, name="T"), *(ic.Tensor(2, name=name) for name in "ABC")
i, j, k, r = ic.indices("i j k r")
UPDATES = [
    ic.contract(T[i, j, k] * B[j, r] * C[k, r], out=(i, r)),
    ic.contract(T[i, j, k] * A[i, r] * C[k, r], out=(j, r)),
    ic.contract(T[i, j, k] * A[i, r] * B[j, r], out=(k, r)),
]
EQUATIONS = [("ijk,jr,kr->ir", "TBC"), ("ijk,ir,kr->jr", "TAC"), ("ijk,ir,jr->kr", "TAB")]


def shapes_for(shape, rank):
    return {"T": shape, **{name: (size, rank) for name, size in zip("ABC", shape)}}


def expected(index, arrays):
    equation, names = EQUATIONS[index]
    return np.einsum(equation, *(arrays[name] for name in names), optimize=True)


@settings(max_examples=15)
@given(seeds, st.sampled_from([1, 1.5, 3, 1000]), st.sampled_from([float, np.int32]))
def test_any_sequence_of_changes_under_any_limit(seed, slack, dtype):
    rng = np.random.default_rng(seed)
    shapes = shapes_for(tuple(rng.integers(1, 8, 3).tolist()), 3)
    arrays = {name: rng.integers(-3, 4, shape).astype(dtype) for name, shape in shapes.items()}
    with miniature_machine():
        limit = slack * least_memory(partial(ic.compile, UPDATES, shapes))
        bound = ic.compile(UPDATES, shapes, memory_limit=limit).bind(**arrays)
    for name in rng.choice(list(shapes), 8):
        arrays[name][...] = rng.integers(-3, 4, shapes[name])  # the same array, edited in place
        index = rng.integers(3)
        result = bound.bind(**{name: arrays[name]}).result(index)
        assert np.array_equal(result, expected(index, arrays))
        result[...] = np.nan  # it is the caller's own
    assert all(np.array_equal(v, expected(index, arrays)) for index, v in enumerate(bound()))


def test_rebinding_recomputes_only_what_depends_on_the_operand(rng):
    shapes = shapes_for((60, 70, 900), 10)
    arrays = {name: rng.standard_normal(shape) for name, shape in shapes.items()}
    bound = ic.compile(UPDATES[:2], shapes).bind(**arrays)
    whole = bound.flops
    assert whole == pytest.approx(2 * 60 * 70 * 900 * 10, rel=0.02)  # T times C serves both
    bound()
    assert bound.flops == 0
    assert 0 < bound.bind(A=arrays["A"]).flops < whole / 100
    assert bound.bind(C=arrays["C"]).flops == whole


@pytest.mark.parametrize("limit", [None, 400_000])
def test_an_edit_in_place_never_mixes_old_values_with_new(limit):
    X, v = np.ones((40, 40, 40)), ic.Tensor(1, name="v")
    mixed = ic.contract(T[i, j, k] * T[r, j, k] * v[r], out=i) * ic.melon()
    bound = ic.compile(mixed, {"T": X.shape, "v": (40,)}, memory_limit=limit).bind(T=X)
    before = bound(v=np.ones(40))
    X *= 2
    assert np.array_equal(bound(v=np.ones(40)), before * (1 if limit is None else 16))


def test_memory_stays_within_the_limit_and_copies_can_be_declined(rng):
    shapes = shapes_for((100, 100, 100), 8)
    arrays = {name: rng.standard_normal(shape) for name, shape in shapes.items()}
    for limit, most in (1e6, 1e6), (3e6, 3e6), (1e9, 4e6):
        program = ic.compile(UPDATES, shapes, memory_limit=limit)
        program.bind()  # plans
        values, peak = traced_peak(
            lambda p=program, copy=limit < 1e9: p.bind(**arrays, copy=copy)(B=arrays["B"])
        )
        assert peak <= most
        assert np.allclose(values[2], expected(2, arrays))


def test_a_read_only_view_is_not_trusted():
    X = np.ones((3, 3, 3))
    view = np.lib.stride_tricks.as_strided(X, writeable=False)
    v = ic.Tensor(1, name="v")
    listed = [ic.melon(), ic.contract(T[i, j, k] * v[k])]
    bound = ic.compile(listed, {"T": X.shape, "v": (3,)}).bind(T=view)
    assert bound(np.ones(3)) == [27, 27]
    X *= 2
    assert bound(2 * np.ones(3)) == [27, 54]


def test_an_operand_that_is_read_afresh_is_checked_afresh():
    X = np.ones((40, 40, 40))
    bound = ic.compile(ic.tetrahedron(), X.shape, symmetric=True, memory_limit=400_000).bind(X)
    assert bound() == 40**6
    X[0, 1, 2] = 5
    with pytest.raises(ic.DataError, match="not symmetric"):
        bound()


def test_bad_operands_are_named_and_change_nothing():
    shapes = shapes_for((2, 3, 4), 2)
    arrays = {name: np.ones(shape) for name, shape in shapes.items()}
    bound = ic.compile(UPDATES, shapes).bind(T=arrays["T"], B=arrays["B"], C=arrays["C"])
    with pytest.raises(ic.GraphError, match="no array was given for the operand 'A'"):
        bound()
    with pytest.raises(ic.ShapeError, match="operand C has"):
        bound.bind(B=2 * arrays["B"], C=np.ones((9, 9)))
    with pytest.raises(ic.InvariantError, match="no result 3 among the 3"):
        bound.result(3)
    assert np.array_equal(pickle.loads(pickle.dumps(bound)).result(0), expected(0, arrays))
    with pytest.raises(ic.DataError, match="operand A has a missing entry"):
        bound(np.full((2, 2), np.nan))
