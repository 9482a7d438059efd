from contextlib import ExitStack

import netCDF4
import numpy as np
import pytest
import scipy.io

import invariantc as ic
from invariantc.arrays.conversion import as_tensor
from tests.files import DIMS
from tests.helpers import traced_peak

_RNG = np.random.default_rng(0)
FULL = _RNG.normal(size=(10, 11, 12)).round(2) + 5
GAPPY = np.where(_RNG.random(FULL.shape) < 0.05, np.nan, FULL)


class Proxy:
    """Its slices are masked, but NumPy's conversion of it is not."""

    def __init__(self, variable):
        self._variable, self.shape = variable, variable.shape

    def __getitem__(self, block):
        return self._variable[block]

    def __array__(self, dtype=None, copy=None):
        return self._variable[:].data


def write(path, values, form="NETCDF3_CLASSIC"):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, size in zip(DIMS, (None, *values.shape[1:])):
            file.createDimension(name, size)
        variable = file.createVariable("X", "i2", DIMS, fill_value=-9999)
        variable.setncatts({"scale_factor": 0.01, "add_offset": 5.0})
        variable[:] = np.ma.array(np.nan_to_num(values), mask=np.isnan(values))
    return path


@pytest.fixture(params=["netCDF4", "MFDataset", "scipy", "scipy decoding", "h5netcdf", "proxy"])
def opened(request, tmp_path):
    def opened(values):
        path = tmp_path / "x.nc"
        if request.param == "MFDataset":
            file = netCDF4.MFDataset(
                [write(path, values[:4]), write(tmp_path / "y.nc", values[4:])]
            )
        elif request.param == "h5netcdf":
            file = pytest.importorskip("h5netcdf").File(write(path, values, "NETCDF4"), "r")
        elif request.param.startswith("scipy"):
            decodes = request.param != "scipy"
            file = scipy.io.netcdf_file(write(path, values), mmap=False, maskandscale=decodes)
        else:
            file = netCDF4.Dataset(write(path, values, "NETCDF4"))
        stack.callback(file.close)
        return (Proxy if request.param == "proxy" else lambda v: v)(file.variables["X"])

    with ExitStack() as stack:
        yield opened


@pytest.mark.filterwarnings("ignore:TensorCompletion")
def test_filled_entries_are_missing(opened):
    variable = opened(GAPPY)
    for given, expected in (variable, GAPPY), ([variable] * 2, [GAPPY] * 2):
        np.testing.assert_allclose(as_tensor(given).to_array(), expected)
    assert ic.detect(variable).p_value == pytest.approx(ic.detect(GAPPY).p_value)
    completed = [ic.models.TensorCompletion(1, random_state=0).fit(X) for X in (variable, GAPPY)]
    np.testing.assert_allclose(*(fit.predict([[0, 1, 2], [5, 4, 3]]) for fit in completed), 1e-6)
    for model in ic.models.Tucker(1), ic.models.MultiwayPCA(1):
        np.testing.assert_allclose(
            *(model.fit(X).factors_[1] for X in (variable, GAPPY)), atol=1e-5
        )
    for refuses in (
        lambda X: ic.evaluate(ic.melon(), X),
        lambda X: ic.detect(X, sigma=1),
        ic.models.PrincipalSubspaces(1).fit,
    ):
        with pytest.raises(ic.DataError, match="NaN"):
            refuses(variable)


def test_packed_entries_are_unpacked(opened):
    variable = opened(FULL)
    assert as_tensor(variable).layout
    assert ic.evaluate(ic.melon(), variable) == pytest.approx(np.square(FULL).sum())
    assert ic.recover(variable).beta == pytest.approx(ic.recover(FULL).beta)
    fits = [ic.models.CP(1, random_state=0).fit(X) for X in (variable, FULL)]
    np.testing.assert_allclose(fits[0].weights_, fits[1].weights_)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_variable_is_read_within_the_limit(tmp_path, form):
    values, limit = np.tile(FULL, (6, 7, 7)), 10**6
    with netCDF4.Dataset(write(tmp_path / "x.nc", values, form)) as file:
        value, peak = traced_peak(lambda: ic.evaluate(ic.melon(), file["X"], memory_limit=limit))
    assert value == pytest.approx(np.square(values).sum())
    assert peak < limit


def test_a_variable_of_a_closed_file_is_an_error(tmp_path):
    with netCDF4.Dataset(write(tmp_path / "x.nc", FULL)) as file:
        variable = file["X"]
    with pytest.raises(ic.DataError, match="still open"):
        ic.detect(variable)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (
            [FULL[0], FULL[1, 1:]],
            r"ragged.*\[0\] has the shape \(11, 12\) and \[1\] has \(10, 12\)",
        ),
        ([[[1, 2], [3, 4]], [[5, 6], [7]]], r"\[1\]\[0\] has the shape \(2,\) and \[1\]\[1\] has"),
        (np.fromiter([FULL[0], FULL[1, 1:]], object), "ragged"),
        (FULL * 1j, "complex values"),
        ((FULL * 1j).tolist(), "complex values"),
        ((FULL * 1j).astype(object), r"entry \(0, 0, 0\) is a complex"),
        (FULL.astype(str), "holds text"),
    ],
)
def test_an_error_names_the_cause_and_prints_no_entries(given, cause):
    with pytest.raises(ic.DataError, match=cause) as caught:
        ic.detect(given)
    assert len(str(caught.value)) < 200


def test_filled_responses_are_not_fitted(tmp_path, rng):
    with netCDF4.Dataset(tmp_path / "y.nc", "w") as file:
        file.createDimension("sample", 30)
        y = file.createVariable("y", "f8", "sample", fill_value=-999)
        y[:29] = rng.normal(size=29)
        with pytest.raises(ic.DataError, match=r"NaN|missing"):
            ic.models.TensorRegression(1).fit(rng.normal(size=(30, 2, 2)), y)
