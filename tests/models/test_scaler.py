import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

import invariantc as ic
from invariantc.models import CP, MultiwayScaler
from tests.models.planted import oblique, outer_sum

modes = st.sets(st.integers(0, 2))


@settings(max_examples=30)
@given(center=modes, scale=st.sets(st.integers(1, 2)), gaps=st.sampled_from([0, 0.1]))
def test_fibres_are_centred_and_slices_scaled(center, scale, gaps):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (9, 8, 7)) * rng.uniform(1, 3, (8, 7))
    X[rng.random(X.shape) < gaps] = np.nan
    Z = MultiwayScaler(sorted(center), sorted(scale)).fit_transform(X)
    np.testing.assert_array_equal(np.isnan(Z), np.isnan(X))
    for mode in center - scale:
        np.testing.assert_allclose(np.nanmean(Z, axis=mode), 0, atol=1e-7)
    for mode in scale:
        np.testing.assert_allclose(np.nanmean(Z**2, axis=tuple({0, 1, 2} - {mode})), 1, rtol=1e-6)


def test_the_rank_is_kept_and_an_offset_is_lost(rng):
    X = outer_sum([3, 2], oblique((9, 8, 7), 2, rng)) + rng.standard_normal((8, 7))
    assert make_pipeline(MultiwayScaler(scale=(1, 2)), CP()).fit(X)[-1].rank_ == 2


def test_new_samples_get_the_statistics_of_the_fit(rng, tmp_path):
    X, new = rng.normal(3, 2, (9, 4, 5)), rng.standard_normal((2, 4, 5))
    X[:, 1] = 0.1
    scaler = MultiwayScaler(scale="b").fit(xarray.DataArray(X, dims=("a", "b", "c")))
    ic.save_model(scaler, tmp_path / "scaler.npz")
    sizes = np.sqrt(X.var(axis=0).mean(axis=1))
    sizes[1] = 1
    Z = ic.load_model(tmp_path / "scaler.npz").transform(new)
    np.testing.assert_allclose(Z, (new - X.mean(axis=0)) / sizes[:, None])
    np.testing.assert_allclose(scaler.inverse_transform(Z), new)


def test_what_cannot_be_done_is_refused(rng):
    X = rng.standard_normal((5, 4, 3))
    with pytest.raises(ic.InvariantError, match="cannot be undone"):
        MultiwayScaler(center=1).fit(X).inverse_transform(X)
    with pytest.raises(ic.InvariantError, match="scale must be modes"):
        MultiwayScaler(scale=3).fit(X)
    with pytest.raises(ic.ShapeError, match="samples of shape"):
        MultiwayScaler().fit(X).transform(X[:, :2])
