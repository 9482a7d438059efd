"""The rank, the errors and the outliers, in noise that is not white and on measured data."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import invariantc as ic
from invariantc.experiments.noises import draw_noise, prepared
from invariantc.models import CP, ODECO, MultiwayPCA, Tucker, select_rank
from tests.models.planted import column_sines, oblique, orthonormal, outer_sum, sin_theta

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SHAPE = 24, 24, 24
MIXED = "ar50on0+ar90on1+uneven2"


@pytest.fixture
def dorrit(amino):
    return np.load(amino.with_name("dorrit.npz"))["X"]


def added(recipe, weights, rng):
    truth, noise = orthonormal(SHAPE, len(weights), rng), draw_noise(recipe, SHAPE, rng)
    return outer_sum(weights, truth) + noise / noise.std(), truth


@pytest.mark.parametrize("Model", [Tucker, CP, ODECO])
@pytest.mark.parametrize("recipe", [MIXED, "ar90on1", "uneven0"])
def test_two_spikes_are_counted_in_the_noise_that_was_found(Model, recipe, rng):
    X = outer_sum([26, 24], orthonormal(SHAPE, 2, rng)) + rng.standard_normal(SHAPE)
    assert np.all(np.equal(Model().fit(prepared(X, recipe, rng)).rank_, 2))


@pytest.mark.parametrize("Model", [Tucker, CP, ODECO])
def test_a_fit_that_would_land_in_noisy_slices_is_weighted(Model, rng):
    X, truth = added("uneven0+uneven1+uneven2", [25, 20], rng)
    model = Model(2).fit(X)
    assert model.weighted_
    assert max(map(sin_theta, model.factors_, truth)) < 0.2


def test_recover_all_does_not_count_what_least_squares_fits_of_the_noise(rng):
    X, truth = added("ar95on012", [45, 40], rng)
    vectors = np.transpose([spike.vectors[0] for spike in ic.recover_all(X)])
    assert vectors.shape == (24, 2)
    assert column_sines([vectors], truth[:1]).max() < 0.2


@pytest.mark.parametrize(("recipe", "weight"), [("ar70on012", 400), (MIXED, 400), (MIXED, 40)])
def test_the_angle_errors_hold_in_such_noise(recipe, weight, rng):
    truth = orthonormal(SHAPE, 2, rng)
    signal = outer_sum([weight, 0.8 * weight], truth)
    X = prepared(signal + rng.standard_normal(SHAPE), recipe, np.random.default_rng(1))
    exact = CP(2).fit(prepared(signal, recipe, np.random.default_rng(1))).factors_
    cp, tucker = CP(2).fit(X), Tucker(2).fit(X)
    assert 0.5 < column_sines(cp.factors_, exact).mean() / cp.angle_errors_.mean() < 2
    sines = [sin_theta(own, np.linalg.qr(true).Q) for own, true in zip(tucker.factors_, exact)]
    assert 0.5 < np.mean(sines) / tucker.angle_errors_.mean() < 2


def test_the_core_consistency_is_that_of_the_least_squares_core(rng):
    X = np.einsum(
        "abc,ia,jb,kc->ijk", rng.random((2, 2, 2)) + np.eye(2), *oblique((5, 6, 7), 2, rng)
    )
    model = CP(2).fit(X := X + 0.01 * rng.standard_normal(X.shape))
    first, second, third = model.factors_
    design = np.kron(first * model.weights_, np.kron(second, third))
    excess = np.linalg.lstsq(design, X.ravel())[0] - [1, 0, 0, 0, 0, 0, 0, 1]
    assert model.core_consistency_ == pytest.approx(100 * (1 - excess @ excess / 2))


def test_a_fit_that_restarts_do_not_reproduce_says_so(rng):
    groups = np.kron(np.eye(12), np.ones((2, 1)))
    X = rng.poisson(outer_sum([20] * 12, [groups] * 3))
    with pytest.warns(ConvergenceWarning, match="no restart reproduced"):
        CP(5, loss="poisson").fit(X)


def test_select_rank_shows_the_evidence(rng):
    X = outer_sum([60, 40, 30], oblique((16, 12, 14), 3, rng)) + rng.standard_normal((16, 12, 14))
    evidence = select_rank(model := CP(), X, [4, 2, 3])
    table = evidence.to_frame()
    assert (evidence.best, table["held_out_error"].idxmin()) == (3, 3)
    assert table["sound"].to_dict() == {2: True, 3: True, 4: False}
    assert table["relative_error"].is_monotonic_decreasing
    assert table.loc[3, "halves"] > 0.8 > table.loc[4, "halves"]
    assert evidence.models[3].rank_ == 3
    assert not hasattr(model, "factors_")
    assert "best rank: 3" in str(evidence)
    assert len(evidence.plot().axes) == 4
    assert select_rank(Tucker(), X, [2, 3, (4, 4, 4)]).best == 3
    for bad in (MultiwayPCA(), X, [1]), (CP(), X, 3), (CP(), X, []), (CP(), X, [0]):
        with pytest.raises(ic.InvariantError):
            select_rank(*bad)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("Model", [Tucker, CP, ODECO, MultiwayPCA])
def test_outliers_that_have_taken_a_component_are_flagged(Model, rng):
    shape = 30, 10, 12
    truth = orthonormal(shape, 3, rng)
    X = outer_sum([90, 70], [f[:, :2] for f in truth]) + rng.standard_normal(shape)
    assert not Model(2).fit(X).influence(X)["outlier"].any()
    X[:4] += np.multiply.outer([80, -80, 80, -80], np.outer(truth[1][:, 2], truth[2][:, 2]))
    table = (model := Model(2).fit(X)).influence(X)
    assert np.flatnonzero(table["outlier"]).tolist() == [0, 1, 2, 3]
    assert table["leverage"].sum() == pytest.approx(2, rel=1e-2)
    residual = X - model.inverse_transform(model.transform(X))
    np.testing.assert_allclose(table["residual"], np.square(residual).sum(axis=(1, 2)))


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_with_a_component_of_its_own_is_flagged(seed):
    rng = np.random.default_rng(seed)
    factors = orthonormal((20, 10, 12), 3, rng)
    factors[0][:, 2] = np.arange(20) == 6
    X = outer_sum([90, 70, 50], factors) + rng.standard_normal((20, 10, 12))
    table = CP(3).fit(X).influence(X)
    assert table["leverage"][6] > 0.9
    assert table["outlier"][6]
    assert table["outlier"].sum() <= 2  # a refit without it spends the component on noise


def test_new_samples_are_judged_by_the_fit_and_keep_their_labels(rng):
    X = outer_sum([90, 70], oblique((30, 10, 12), 2, rng)) + rng.standard_normal((30, 10, 12))
    new = ic.LabelledTensor(X[:2].copy(), ("vial", "a", "b"), {"vial": np.array(["x", "y"])})
    new.data[1] += 3 * rng.standard_normal((10, 12))
    flags = CP(2).fit(X).influence(new)["outlier"]
    assert (flags.index.name, flags.to_dict()) == ("vial", {"x": False, "y": True})


def test_four_analytes_and_their_outlying_samples(dorrit):
    model = CP().fit(dorrit)
    assert model.rank_ == 4
    assert 0.15 < model.angle_errors_[1:].mean() < 0.58
    assert np.flatnonzero(model.influence(dorrit)["outlier"]).tolist() == [1, 2, 3, 4]
    assert CP(4, nonnegative=True).fit(dorrit).relative_error_ < 0.3135
