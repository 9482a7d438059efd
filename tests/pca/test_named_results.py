"""``detect`` and ``recover`` on labelled, masked and sparse tensors, against the plain array."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import sparse
import xarray as xr
from scipy.sparse import coo_array

import invariantc as ic
from invariantc.errors import DataError

DIMS = r"$\site$", "day", "band"
COORDS = {DIMS[0]: [rf"$\{c}$" for c in "abcdefgh"], "day": pd.date_range("2020", periods=9)}
VALUES = ic.spiked_tensor((8, 9, 10), beta=30, rng=1)[0]
CUBE = xr.DataArray(VALUES, COORDS, DIMS)


def incomplete(holed):
    seen = ~np.isnan(holed)
    entries = ic.SparseTensor(np.argwhere(seen), holed[seen], holed.shape)
    return ic.LabelledTensor(entries, DIMS, missing=int((~seen).sum()))


def test_recovered_vectors_lie_along_their_modes():
    plain = ic.recover(VALUES)
    assert (plain.dims, plain.coords) == (None, {})
    for found in pickle.loads(pickle.dumps(ic.recover(CUBE))), *ic.recover_all(CUBE, 1):
        assert found.dims == DIMS
        assert f"{found.overlaps[1]:.3f} (day)" in str(found)
        for dim, vector, expected in zip(DIMS, found.vectors, plain.vectors):
            coords = {dim: COORDS[dim]} if dim in COORDS else None
            xr.testing.assert_allclose(vector, xr.DataArray(expected, coords, dim), atol=1e-4)


def test_a_stacked_mode_unstacks_again():
    stacked = CUBE.expand_dims(run=["a", "b"]).stack(both=("run", "day")).assign_coords(year=1)
    vector = ic.recover(stacked).vectors[2]
    assert set(vector.coords) == {"both", "run", "day"}
    assert vector.unstack().sizes == {"run": 2, "day": 9}


def test_the_figure_shows_names_and_labels_as_text():
    found = ic.recover(ic.LabelledTensor(VALUES, DIMS, COORDS))
    assert all(type(vector) is np.ndarray for vector in found.vectors)
    figure = found.plot()
    figure.draw_without_rendering()  # which fails on a name that is taken for a formula
    assert tuple(axes.get_title() for axes in figure.axes) == DIMS
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == COORDS[DIMS[0]]
    assert figure.axes[1].lines[-1].get_xdata()[1] == np.datetime64("2020-01-02")


def test_a_detection_speaks_of_modes_by_name():
    found = ic.detect(CUBE - CUBE.mean("band"), ic.melon(), sigma=1)
    assert (found.dims, found.centred_modes) == (DIMS, (2,))
    assert found.null_hypothesis.endswith("centring along mode band")
    assert ic.detect(VALUES, ic.melon(), sigma=1).dims is None


def test_modes_that_are_paired_must_have_their_labels_in_one_order():
    X = xr.DataArray(VALUES[:3, :3, :3], {"a": list("xyz"), "c": list("zyx")}, tuple("abc"))
    for call in (
        lambda: ic.recover(X, symmetric=True),
        lambda: ic.recover_all(X, symmetric=True),
        lambda: ic.detect(X, ic.Graph.parse("iji,kjk"), sigma=1),
    ):
        with pytest.raises(DataError, match="mode 'a' of the tensor is paired with mode 'c'"):
            call()


def test_sparse_and_masked_arrays_give_the_answers_of_the_formed_one():
    thin = np.where(abs(VALUES) > 1, VALUES, 0)
    z, beta = ic.detect(thin, ic.pillow(), sigma=1).z_score, ic.recover(thin).beta
    held = sparse.COO(thin)
    for X in held, CUBE.copy(data=held), coo_array(thin), np.ma.array(thin):
        assert ic.detect(X, ic.pillow(), sigma=1).z_score == pytest.approx(z)
        assert ic.recover(X).beta == pytest.approx(beta)


@pytest.mark.parametrize("shape", [(8, 9, 10), (20, 21, 22)])
def test_absent_entries_that_are_missing_count_as_nan(shape, rng):
    holed = np.where(rng.random(shape) < 0.3, rng.standard_normal(shape), np.nan)
    expected = ic.detect(holed, ic.pillow())
    filled = sparse.COO.from_numpy(holed, fill_value=np.nan)
    for X in incomplete(holed), filled, np.ma.masked_invalid(holed):
        found = ic.detect(X, ic.pillow())
        assert found.missing == np.isnan(holed).sum()
        assert (found.z_score, found.p_value) == pytest.approx((expected.z_score, expected.p_value))
        with pytest.raises(DataError, match=r"missing entr.*detect without sigma"):
            ic.detect(X, sigma=1)


def symmetric(noise, seen):
    return np.where(seen, sum(noise.transpose(order) for order in permutations(range(3))), np.nan)


def centred(noise, seen):
    holed = np.where(seen, noise, np.nan)
    return holed - np.nanmean(holed, axis=0)


@pytest.mark.parametrize("made", [symmetric, centred])
def test_structure_is_recognised_among_the_observed_entries(made, rng):
    holed = made(rng.standard_normal((24,) * 3), rng.random((24,) * 3) < 0.4)
    found, expected = (ic.detect(X, ic.pillow()) for X in (incomplete(holed), holed))
    assert expected.symmetric_modes or expected.centred_modes
    assert (found.z_score, found.p_value) == pytest.approx((expected.z_score, expected.p_value))
    for name in "symmetric_modes", "centred_modes", "missing":
        assert getattr(found, name) == getattr(expected, name)


def test_a_vast_table_is_tested_without_forming_it(rng):
    entries = ic.SparseTensor(rng.integers(10**5, size=(500, 4)), np.ones(500), (10**5,) * 4)
    table = ic.LabelledTensor(entries, tuple("abcd"), missing=10**20 - 500)
    assert ic.detect(table, ic.pillow(order=4)).missing == 10**20 - 500
