import numpy as np
import pytest
import xarray as xr

import invariantc as ic
from invariantc.arrays.labels import modes_of
from invariantc.errors import DataError, ShapeError

T, A, B = ic.Tensor(3, name="T"), ic.Tensor(2, name="A"), ic.Tensor(2, name="B")
i, j, k, r = ic.indices("i j k r")
COORDS = {"site": list("cab"), "day": [1.5, np.nan, 3.5]}
X = xr.DataArray(np.arange(36.0).reshape(3, 3, 4), COORDS, ("site", "day", "band"))


def test_compiled_and_bound_programs_name_their_results():
    program = ic.compile([ic.melon().cut("b"), ic.melon()], X.shape)
    bound = program.bind(X)
    for cut in program(X)[0], bound()[0], bound.result(-2):
        assert cut.dims == ("day", "day_2")
    assert type(bound(X.values)[0]) is np.ndarray


def test_bound_programs_and_operators_check_labels_too():
    product, first = ic.contract(A[i, j] * B[i, k], out=(j, k)), X[..., 0]
    with pytest.raises(DataError, match="labels differ"):
        ic.compile(product, {"A": (3, 3), "B": (3, 3)}).bind(A=first)(first.sortby("site"))
    with pytest.raises(DataError, match="labels differ"):
        ic.linear_operator(product, A=first, B=first.sortby("site"))


def test_a_cut_has_its_mode_twice():
    gram = xr.dot(X, X.rename(site="site_2"), dim=["day", "band"])
    xr.testing.assert_identical(ic.evaluate(ic.melon().cut("a"), T=X), gram)
    clashing = X.assign_coords(site_2=("site", [7, 8, 9]))
    assert ic.evaluate(ic.melon().cut("a"), T=clashing).dims == ("site", "site_3")
    assert ic.evaluate(ic.melon(), T=X) == float((X**2).sum())


def test_an_axis_without_a_name_takes_that_of_its_index():
    update = ic.contract(T[i, j, k] * A[j, r], out=(r, i))
    found = ic.evaluate(update, T=X, A=np.ones((3, 2)))
    assert (found.dims, found.site.values.tolist()) == (("r", "site"), list("cab"))
    assert (
        type(ic.evaluate(ic.contract(T[i, j, k] * A[j, r], out=r), T=X, A=np.eye(3))) is np.ndarray
    )


def test_a_batch_keeps_its_mode():
    both = xr.concat([X, 2 * X], "run").assign_coords(run=["low", "high"])
    expected = (both**2).sum(X.dims)
    xr.testing.assert_identical(ic.evaluate(ic.melon(), batch=True, T=both), expected)


@pytest.mark.parametrize(
    "what",
    [
        ic.contract(A[i, j] * B[i, k], out=(j, k)),
        ic.contract(A[i, j], out=i) - ic.contract(B[k, j], out=k),
    ],
)
def test_operands_whose_labels_differ_are_not_paired(what):
    first = X[..., 0]
    np.testing.assert_array_equal(
        ic.evaluate(what, A=first, B=first), ic.evaluate(what, A=first.values, B=first.values)
    )
    for other in first.sortby("site"), first.assign_coords(site=[1, 2, 3]):
        with pytest.raises(DataError, match=r"'site' of operand A is paired .* position 0 is 'c'"):
            ic.evaluate(what, A=first, B=other)


def test_modes_of_one_tensor_are_paired_by_position_unless_they_share_labels():
    trace = ic.contract(T[i, i, k], out=k)
    np.testing.assert_array_equal(ic.evaluate(trace, T=X), np.trace(X.values))
    with pytest.raises(DataError, match="labels differ"):
        ic.evaluate(trace, T=X.assign_coords(day=list("abc")))


def test_names_that_are_numbers_become_text():
    modes = modes_of(xr.DataArray(X.values, dims=(0, 1, 2)))
    assert [(mode.name, mode.labels) for mode in modes] == [("0", None), ("1", None), ("2", None)]


def test_a_result_keeps_names_that_are_not_text():
    numbered = xr.DataArray(X.values, dims=(0, 1, 2))
    assert ic.evaluate(ic.melon().cut("b"), numbered).dims == (1, "1_2")


def test_the_coordinates_of_one_mode_never_replace_those_of_another():
    product = ic.contract(A[i, j] * B[k, j], out=(i, k))
    stacked = X.stack(pair=("site", "band")).T
    found = ic.evaluate(product, A=stacked, B=stacked.rename(pair="other"))
    assert found.indexes["pair"].equals(stacked.indexes["pair"])
    assert list(found.other.values) == list(stacked.pair.values)
    assert ic.evaluate(product, A=stacked, B=X[..., 0]).site.dims == ("site",)


def test_a_repeated_mode_keeps_the_type_of_its_labels():
    days = xr.date_range("2020", periods=3).to_period()
    found = ic.evaluate(ic.melon().cut("b"), X.assign_coords(day=days))
    assert found.indexes["day_2"].dtype == found.indexes["day"].dtype


def test_labels_are_compared_by_value():
    inner, first = ic.contract(A[i, j] * B[i, j]), X[..., 0].assign_coords(site=[1, 2, 3])
    boxed = first.assign_coords(site=first.site.astype(object))
    assert ic.evaluate(inner, A=first, B=boxed) == (first**2).sum()
    with pytest.raises(DataError, match="of type int64 in one and <U1 in the other"):
        ic.evaluate(inner, A=first, B=first.assign_coords(site=list("123")))


def test_names_and_labels_must_suit_the_shape():
    with pytest.raises(ShapeError, match="do not suit the shape"):
        modes_of(ic.LabelledTensor(X.values, ("a", "b")))
    with pytest.raises(ShapeError, match="'a' has 3 positions"):
        modes_of(ic.LabelledTensor(X.values, ("a", "b", "c"), {"a": np.arange(2)}))
