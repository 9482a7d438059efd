"""Nonnegativity, losses, starts, fixed modes and whole modes."""

import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize, nnls
from scipy.special import expit, xlogy
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import invariantc as ic
from invariantc.models import CP, Tucker
from invariantc.models.decomposition import ranks
from invariantc.solvers.rows import exact_rows
from tests.models.planted import column_sines, oblique, outer_sum, relative_error

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SHAPE = 20, 22, 24


def positive(rng, rank=2, shape=SHAPE):
    factors = [rng.gamma(0.5, size=(size, rank)) for size in shape]
    return outer_sum([2] * rank, factors), [f / np.linalg.norm(f, axis=0) for f in factors]


@settings(max_examples=20)
@given(st.integers(1, 6), st.integers(0, 99))
def test_nonnegative_rows_are_those_of_lawson_and_hanson(rank, seed):
    rng = np.random.default_rng(seed)
    design, targets = rng.random((15, rank)), rng.standard_normal((4, 15)) + 0.3
    found = exact_rows(design.T @ design, targets @ design, nonnegative=True)
    np.testing.assert_allclose(found, [nnls(design, row)[0] for row in targets], atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_nonnegative_cp_meets_the_conditions_for_a_minimum(gaps, rng):
    signal, truth = positive(rng)
    X, seen = signal + rng.standard_normal(SHAPE), rng.random(SHAPE) >= gaps
    model = CP(2, nonnegative=True, tol=1e-12).fit(holed := np.where(seen, X, np.nan))
    _, second, third = model.factors_
    slopes = np.einsum("ijk,jr,kr->ir", (model.reconstruct() - X) * seen, second, third)
    assert min(factor.min() for factor in model.factors_) == 0
    assert slopes.min() > -1e-3
    assert abs(slopes[model.factors_[0] > 0]).max() < 1e-3
    assert column_sines(model.factors_, truth).max() < 0.15
    np.testing.assert_allclose(
        model.transform(holed), model.factors_[0] * model.weights_, atol=1e-3
    )


@pytest.mark.parametrize("Model", [CP, Tucker])
def test_only_some_modes_need_be_nonnegative(Model, rng):
    factors = [oblique(SHAPE, 2, rng)[0], *positive(rng)[1][1:]]
    X = xarray.DataArray(outer_sum([90, 60], factors), dims=("sample", "band", "time"))
    model = Model(2, nonnegative=["band", 2]).fit(X + 0.01 * rng.standard_normal(SHAPE))
    assert [factor.min() >= 0 for factor in model.factors_] == [False, True, True]
    assert relative_error(X.values, model.reconstruct()) < 0.01
    with pytest.raises(ic.InvariantError, match="nonnegative must be modes"):
        Model(2, nonnegative="colour").fit(X)


def test_nonnegative_tucker_has_a_nonnegative_core(rng):
    factors = positive(rng, 3)[1]
    signal = np.einsum("abc,ia,jb,kc->ijk", 50 * rng.random((3, 3, 3)), *factors)
    X = signal + 0.05 * rng.standard_normal(SHAPE)
    model = Tucker(3, nonnegative=True).fit(X)
    assert min(each.min() for each in [model.core_, *model.factors_, model.transform(X)]) >= 0
    rebuilt = np.einsum("abc,ia,jb,kc->ijk", model.core_, *model.factors_)
    np.testing.assert_allclose(rebuilt, model.reconstruct(), atol=1e-10)
    assert model.relative_error_ == pytest.approx(relative_error(X, rebuilt))
    assert model.relative_error_ < relative_error(X, signal)


def test_a_poisson_fit_of_rank_one_is_the_product_of_the_margins(rng):
    X = rng.poisson(positive(rng, 1)[0])
    margins = X.sum((1, 2)), X.sum((0, 2)), X.sum((0, 1))
    expected = np.einsum("i,j,k->ijk", *margins) / X.sum() ** 2
    np.testing.assert_allclose(CP(1, loss="poisson").fit(X).reconstruct(), expected, atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_counts_are_fitted_by_their_likelihood(gaps, rng):
    rates, truth = positive(rng, 3)
    X, seen = rng.poisson(rates), rng.random(SHAPE) >= gaps
    model = CP(3, loss="poisson").fit(np.where(seen, X, np.nan))
    own, true = ((each - xlogy(X, each))[seen].sum() for each in (model.reconstruct(), rates))
    assert own < true
    assert column_sines(model.factors_, truth).max() < 0.25


@pytest.mark.parametrize(
    ("options", "link"),
    [({}, expit), ({"nonnegative": True}, lambda rates: -np.expm1(-rates))],
    ids=["log-odds", "rates"],
)
def test_binary_entries_get_their_chances(options, link, rng):
    signal = positive(rng)[0] if options else outer_sum([150, 100], oblique(SHAPE, 2, rng))
    X = rng.random(SHAPE) < link(signal)
    model = CP(2, loss="bernoulli", **options).fit(X)
    chances = model.reconstruct()
    np.testing.assert_allclose(chances, link(outer_sum(*model.to_tensorly())), atol=1e-12)
    assert relative_error(link(signal), chances) < 0.15
    assert model.relative_error_ == pytest.approx(relative_error(1.0 * X, chances))
    assert relative_error(chances, model.inverse_transform(model.transform(X))) < 0.03


def test_hubers_loss_ignores_gross_errors(rng):
    truth = oblique(SHAPE, 2, rng)
    X = outer_sum([100, 70], truth) + rng.standard_normal(SHAPE)
    X += 100 * rng.standard_normal(SHAPE) * (rng.random(SHAPE) < 0.05)
    model = CP(loss="huber").fit(X)
    assert model.rank_ == 2
    assert column_sines(model.factors_, truth).max() < 0.12
    patterns, corner = model.inverse_transform(np.eye(2)), 1.345 * model.noise_

    def loss(scores):
        sizes = abs(X[0] - np.tensordot(scores, patterns, 1))
        return np.where(sizes < corner, sizes**2 / 2, corner * (sizes - corner / 2)).sum()

    np.testing.assert_allclose(model.transform(X[:1])[0], minimize(loss, [0, 0]).x, atol=1e-3)


def test_data_that_a_loss_cannot_have_are_refused():
    X = np.ones((3, 4, 5))
    for model, bad, cause in [
        (CP(1, loss="poisson"), -X, "counts, but X has -1"),
        (CP(1, loss="bernoulli"), 2 * X, "0 and 1, but X has 2"),
        (CP(1, loss="absolute"), X, "loss must be one of"),
        (CP(1, loss="poisson", heavy_tails=True), X, "does not go with"),
        (CP(1, True, sparsity=2), X, "sparsity"),
        (CP(1, loss="huber"), ic.SparseTensor([[0, 0, 0]], [1], (10**4,) * 3), "every entry"),
    ]:
        with pytest.raises(ic.InvariantError, match=cause):
            model.fit(bad)


@pytest.mark.parametrize("loss", ["gaussian", "poisson", "huber"])
def test_fixed_modes_keep_their_columns_in_order(loss, rng, tmp_path):
    signal, truth = positive(rng, 3)
    known = 5 * truth[1][:, np.argsort(rng.random(3))]
    X = rng.poisson(5 * signal)
    model = CP(loss=loss, init=[None, known, None], fixed_modes=[1]).fit(X)
    np.testing.assert_allclose(model.factors_[1], known / 5, atol=1e-12)
    assert column_sines(model.factors_, truth).max() < 0.15
    assert not model.angle_errors_[1].any()
    ic.save_model(model, tmp_path / "model.npz")
    again = clone(ic.load_model(tmp_path / "model.npz")).fit(X)
    np.testing.assert_allclose(again.weights_, model.weights_)


def test_a_start_may_be_a_model_a_pair_or_matrices(rng):
    X = outer_sum([50, 30], oblique(SHAPE, 2, rng)) + rng.standard_normal(SHAPE)
    first = CP(2).fit(X)
    for init in first, first.to_tensorly(), first.factors_:
        model = clone(CP(init=init)).fit(X)
        assert model.n_iter_ <= 3
        np.testing.assert_allclose(model.weights_, first.weights_, rtol=1e-4)
    for options, cause in [
        ({"init": first.factors_[:2]}, "2 matrices"),
        ({"init": first.factors_[::-1]}, "shape"),
        ({"init": first, "rank": 3}, "2 columns"),
        ({"init": first, "nonnegative": True}, "negative entry"),
        ({"init": first, "fixed_modes": True}, "one mode free"),
        ({"init": "svd"}, "matrix for each mode"),
        ({"fixed_modes": 1}, "init must give it"),
    ]:
        with pytest.raises(ic.InvariantError, match=cause):
            CP(**options).fit(X)


def test_none_leaves_a_mode_whole(rng, tmp_path):
    X = rng.standard_normal(SHAPE) + outer_sum([90, 60], oblique(SHAPE, 2, rng))
    model = Tucker((None, 2, 2)).fit(X)
    assert model.rank_ == (20, 2, 2)
    np.testing.assert_array_equal(model.factors_[0], np.eye(20))
    core = np.einsum("ijk,jb,kc->ibc", X, *model.factors_[1:])
    np.testing.assert_allclose(model.core_, core, atol=1e-9)
    ic.save_model(model, tmp_path / "model.npz")
    np.testing.assert_allclose(
        ic.load_model(tmp_path / "model.npz").transform(X), core.reshape(20, 4), atol=1e-9
    )
    values = np.linalg.svd(X.reshape(-1, 24), compute_uv=False)
    error = Tucker((None, None, 2)).fit(X).relative_error_
    assert error == pytest.approx(np.linalg.norm(values[2:]) / np.linalg.norm(values))


@pytest.mark.parametrize("model", [CP(3, max_iter=5), Tucker(3, max_iter=5)])
def test_a_sparse_tensor_is_not_searched_for_a_weighted_fit(model, monkeypatch):
    rng, searches = np.random.default_rng(0), []
    indices = np.unique(rng.integers(600, size=(8000, 3)), axis=0)
    monkeypatch.setattr(ranks, "significant_spikes", lambda *given: searches.append(given))
    with pytest.warns(ConvergenceWarning):
        model.fit(ic.SparseTensor(indices, rng.random(len(indices)), (600,) * 3))
    assert not model.weighted_
    assert not searches
