"""Tucker on tensors that it has no room to hold."""

import pickle
import warnings
from functools import partial

import numpy as np
import pytest
import xarray

import invariantc as ic
from invariantc.arrays.dense import source_of
from invariantc.models import Tucker
from invariantc.runtime.context import Context
from invariantc.solvers.outliers import capped_outliers
from tests.helpers import traced_peak
from tests.models.planted import oblique, orthonormal, outer_sum, sin_theta
from tests.streaming import Chunked

SHAPE = 24, 26, 28


def planted(shape=SHAPE, weights=(200, 150), noise=1.0):
    rng = np.random.default_rng(0)
    signal = outer_sum(weights, orthonormal(shape, len(weights), rng))
    return signal + noise * rng.standard_normal(shape)


def with_outliers():
    X = planted(weights=(60, 50))
    X[3, 4, 5], X[3, 9, 5], X[20, 1, 7] = 300, -200, 250
    return X


def with_repeats():
    X = planted(noise=0)
    X[5], X[:, 3] = X[7], 0
    return X


def background():
    weights = [100, 60, 40, *(1 / np.arange(1, 99))]
    return outer_sum(weights, oblique(SHAPE, len(weights), np.random.default_rng(0)))


def fitted(X, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return Tucker(**options).fit(X), [str(each.message) for each in caught]


CASES = {
    "noisy": (planted, {}),
    "hidden from the spectra": (partial(planted, weights=[200, 15]), {}),
    "background": (background, {}),
    "exact, with repeats": (with_repeats, {}),
    "exact and faint": (partial(planted, weights=[1, 1e-9], noise=0), {}),
    "rank too high": (planted, {"rank": 3}),
    "hosvd": (planted, {"rank": (2, 3, 2), "method": "hosvd"}),
    "outliers": (with_outliers, {"rank": 2}),
    "huge": (lambda: planted() * 1e200, {"rank": 2}),
    "matrix": (partial(planted, (150, 140)), {}),
    "matrix with heavy tails": (partial(planted, (150, 140)), {"rank": 2, "heavy_tails": True}),
    "long": (partial(planted, (6, 700, 7), noise=0), {}),
    "order 5": (partial(planted, (6, 7, 8, 7, 6)), {"rank": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_fit_is_the_one_in_memory(case):
    make, options = CASES[case]
    X = make()
    expected, warned = fitted(X, **options)
    found, also_warned = fitted(Chunked(X), memory_limit=2 * X.nbytes, **options)
    assert (found.rank_, found.heavy_tails_) == (expected.rank_, expected.heavy_tails_)
    assert also_warned == warned
    assert found.relative_error_ == pytest.approx(expected.relative_error_, rel=1e-3, abs=1e-14)
    kept = 2 if warned else None  # a direction of noise is a matter of luck
    pairs = zip(found.factors_, expected.factors_)
    sines = np.array([sin_theta(own[:, :kept], other[:, :kept]) for own, other in pairs])
    assert (sines < 0.05 * expected.angle_errors_ + 1e-6).all()


@pytest.mark.parametrize(
    ("shape", "stored", "options"),
    [
        ((100, 110, 120), partial(Chunked, chunks=(10, 11, 24)), {}),
        ((130, 140, 150), partial(np.asfortranarray, dtype="float32"), {"rank": 2}),
        ((4000, 18, 20), np.ma.masked_invalid, {"rank": 2, "heavy_tails": True}),
        ((1200, 1100), Chunked, {}),
    ],
)
def test_the_limit_holds_on_eight_times_as_much(shape, stored, options):
    X = planted(shape, (900, 700), noise=0.01 * ("rank" in options or len(shape) == 2))
    given = stored(X)
    limit = X.size * given.dtype.itemsize // 8
    fit = partial(Tucker(memory_limit=limit, **options).fit, given)
    fit()  # the plans that the compiler keeps are no small part of so low a limit
    model, peak = traced_peak(fit)
    assert peak <= limit
    assert set(model.rank_) == {2}


def test_the_passes_are_few_and_explained():
    X = planted((60, 70, 80), noise=0.1)
    file = Chunked(X, (10, 10, 20))
    model = Tucker(2, memory_limit=X.nbytes // 2).fit(file)
    assert (model.n_iter_, file.passes) == (
        2,
        pytest.approx(1 + 3 + 2 * 1.5, abs=0.3),
    )  # and corners
    assert "sweep" in model.explain().split("== HOOI sweep, the pass before mode 0 ==")[1]
    assert pickle.loads(pickle.dumps(model)).explain() == model.explain()
    for method, passes in (model.transform, 2), (model.score, 3):
        np.testing.assert_allclose(
            method(file := Chunked(X)), getattr(Tucker(2).fit(X), method.__name__)(X)
        )
        assert file.passes == passes


def test_the_same_entries_are_capped():
    X = np.random.default_rng(0).standard_t(2.5, (12, 9, 10, 8))
    capped = capped_outliers(source_of(X).streamed(), Context(40_000)).to_array()
    assert (capped != X).any()
    np.testing.assert_allclose(capped, capped_outliers(X, Context()))


def test_bad_entries_are_found_on_the_way():
    X, model = planted(), Tucker(2, memory_limit=100_000)
    spot = np.zeros(SHAPE, bool)
    spot[20, 3, 17] = spot[22, 0, 0] = True
    for bad, cause in [
        (Chunked(np.where(spot, -np.inf, X)), r"infinite entry at \(20, 3, 17\)"),
        (Chunked(0 * X), "zero everywhere"),
        (Chunked(1j * X), "complex"),
        (Chunked(X[:0]), "empty"),
        (Chunked(X.ravel()), "at least 2 axes"),
    ]:
        with pytest.raises(ic.InvariantError, match=cause):
            model.fit(bad)


def test_what_has_no_room_is_refused():
    file = Chunked(planted())
    with pytest.raises(ic.LimitError, match=r"rank \(20, 20, 20\).*512,000 bytes"):
        Tucker(20, memory_limit=100_000).fit(file)
    assert not file.passes
    with pytest.raises(ic.LimitError, match="give a rank"):
        Tucker(memory_limit=150_000).fit(Chunked(planted((150, 140), [300] * 30)))


def test_labelled_slices_are_put_in_order_as_they_are_read():
    X, coords = planted(), {"b": np.arange(26)}
    labelled = xarray.DataArray(X, {"b": coords["b"]}, ("a", "b", "c"))
    model = Tucker(2, memory_limit=X.nbytes).fit(labelled)
    order = np.random.default_rng(0).permutation(26)
    other = ic.LabelledTensor(Chunked(X[:, order].T), ("c", "b", "a"), {"b": order})
    np.testing.assert_allclose(model.transform(other), model.transform(X))


def test_a_reconstruction_can_go_to_a_file(tmp_path):
    model = Tucker(2).fit(planted()).set_params(memory_limit=50_000)
    out = np.lib.format.open_memmap(tmp_path / "fit.npy", "w+", float, SHAPE, fortran_order=True)
    filled, peak = traced_peak(partial(model.reconstruct, out))
    assert filled is out
    assert peak < 50_000
    np.testing.assert_allclose(out, model.reconstruct(), atol=1e-12)
    with pytest.raises(ic.ShapeError, match="floats"):
        model.reconstruct(np.zeros(SHAPE, int))
    vast = Tucker.from_tensorly((np.ones((1, 1, 1)), [np.ones((10**5, 1))] * 3))
    with pytest.raises(ic.LimitError, match="as out"):
        vast.reconstruct()
