"""What every estimator for samples of tensors promises."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from invariantc.errors import InvariantError, ShapeError
from invariantc.models import LowRankMixture, MultiwayPCA, PrincipalSubspaces
from tests.models.planted_samples import clustered

X, _, LABELS = clustered(np.random.default_rng(0), (5, 6), 2, 1, 40, 12.0)


@pytest.fixture(
    params=[MultiwayPCA(1), PrincipalSubspaces(1), LowRankMixture(2, n_init=2)],
    ids=lambda model: type(model).__name__,
)
def model(request):
    return clone(request.param)


def directions(model):
    """What a fit says, free of the data's scale."""
    if isinstance(model, LowRankMixture):
        return model.means_ / abs(model.means_).max()
    return np.vstack(model.factors_)


def test_fits_repeat_and_pickle_and_leave_global_state_and_the_input_alone(model):
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, second = clone(model).fit(frozen), pickle.loads(pickle.dumps(model.fit(X)))
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    np.testing.assert_array_equal(directions(first), directions(second))
    assert first.score(X) == second.score(X)
    assert "flops" in second.explain()
    assert second.plot().axes


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_any_scale(model, scale):
    plain, scaled = clone(model).fit(X), model.fit(X * scale)
    np.testing.assert_allclose(directions(scaled), directions(plain), atol=1e-6)
    assert scaled.noise_variance_ / scale**2 == pytest.approx(plain.noise_variance_)
    assert scaled.score(X * scale) + 30 * np.log(scale) == pytest.approx(plain.score(X))


def test_bytes_do_not_wrap(model):
    pixels = (128 + 8 * X).clip(0, 255).astype(np.uint8)
    expected = clone(model).fit(pixels.astype(float)).score(pixels.astype(float))
    assert model.fit(pixels).score(pixels) == expected


def test_constant_and_repeated_channels(model):
    wider = np.concatenate([X, X[:, :1], np.full((40, 1, 6), 0.1)], axis=1)
    assert np.isfinite(model.fit(wider).score(wider))
    if isinstance(model, LowRankMixture):
        assert len(set(zip(model.labels_, LABELS))) == 2
    else:
        np.testing.assert_allclose(
            model.factors_[0][[5, 6], 0], [model.factors_[0][0, 0], 0], atol=1e-9
        )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.zeros((9, 3, 4)), "constant"),
        (np.broadcast_to(X[0], (9, 5, 6)), "constant"),
        (X[:1], "1 sample"),
        (np.where(np.arange(6) == 2, np.nan, X), "(?i)completion|no observed entry"),
        (np.ma.masked_where(X * 0 + np.arange(6) == 2, X), "(?i)completion|no observed entry"),
        (np.where(X > 3, np.inf, X), "infinite"),
        (X * 1j, "Complex"),
        (np.arange(5.0), "Reshape"),
        (np.ones((4, 0, 3)), "empty"),
    ],
)
def test_bad_data_name_their_cause(model, data, cause):
    with pytest.raises(InvariantError, match=cause):
        model.fit(data)


def test_new_samples_need_a_fit_and_its_shape(model):
    with pytest.raises(NotFittedError):
        model.score(X)
    with pytest.raises(ShapeError, match=r"shape \(5, 6\) along axis 0, not \(6, 5\)"):
        model.fit(X).score(X.swapaxes(1, 2))


@pytest.mark.parametrize("projection", [MultiwayPCA(1), PrincipalSubspaces(1)])
def test_projections_feed_a_classifier(projection):
    pipeline = make_pipeline(projection, LogisticRegression()).fit(X[:30], LABELS[:30])
    assert pipeline.score(X[30:], LABELS[30:]) == 1
