import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from invariantc.errors import InvariantError
from invariantc.models import TensorRegression
from invariantc.models.measurement.held_out import Folds
from tests.models.planted import oblique, outer_sum, relative_error
from tests.models.planted_measurements import linear_predictor, random_tucker, tucker_tensor

SHAPE = 4, 5, 3


@pytest.fixture
def truth(rng):
    return outer_sum([2, 1.5], oblique(SHAPE, 2, rng))


@pytest.fixture
def X(rng):
    return rng.standard_normal((120, *SHAPE))


@pytest.mark.parametrize("decomposition", ["tucker", "cp"])
def test_fewer_samples_than_entries_give_the_exact_tensor(rng, decomposition):
    truth = outer_sum([2, 1], oblique((6, 7, 5), 2, rng))
    X = rng.standard_normal((190, 6, 7, 5)) + 3
    model = TensorRegression(2, decomposition).fit(X, linear_predictor(X, truth) + 20)
    assert relative_error(truth, model.coef_) < 1e-9
    assert model.intercept_ == pytest.approx(20)
    if decomposition == "cp":
        np.testing.assert_allclose(outer_sum(model.weights_, model.factors_), truth, atol=1e-8)
    else:
        np.testing.assert_allclose(tucker_tensor(model.core_, model.factors_), truth, atol=1e-8)


def test_auto_finds_unequal_ranks_and_the_error_is_near_the_oracle(rng):
    truth = tucker_tensor(*random_tucker(SHAPE, (1, 2, 2), rng))
    X = rng.standard_normal((300, *SHAPE))
    model = TensorRegression(n_init=1)
    model.fit(X, linear_predictor(X, truth) + 0.1 * rng.standard_normal(300))
    assert model.rank_ == (1, 2, 2)
    assert np.linalg.norm(model.coef_ - truth) < 1.5 * 0.1 * np.sqrt(15 / 285)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.filterwarnings("ignore:.*predicts held-out")
def test_at_full_rank_it_is_scikit_learns_ridge_model(rng, family):
    X, alpha = rng.standard_normal((80, 2, 3)) + 1, 0.05
    y = rng.poisson(np.exp(X[:, 0, 0] - X[:, 1, 2] / 2))
    y = y > 1 if family == "binomial" else y
    peer = {
        "gaussian": Ridge(alpha * len(y)),
        "binomial": LogisticRegression(C=1 / (alpha * len(y)), tol=1e-10),
        "poisson": PoissonRegressor(alpha=alpha, tol=1e-10),
    }[family].fit(X.reshape(80, -1), y)
    model = TensorRegression(2, family=family, alpha=alpha, n_init=1, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_.ravel(), peer.coef_.ravel(), atol=1e-5)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=1e-5)
    assert model.score(X, y) == pytest.approx(peer.score(X.reshape(80, -1), y), abs=1e-5)


def test_the_penalty_on_entries_is_the_lasso(X, rng):
    y = 3 * X[:, 0, 1, 2] - 2 * X[:, 3, 3, 0] + rng.standard_normal(len(X)) + 5
    model = TensorRegression(penalty="entries", alpha=0.2, tol=1e-12).fit(X, y)
    peer = Lasso(0.2, tol=1e-12).fit(X.reshape(len(X), -1), y)
    np.testing.assert_allclose(model.coef_.ravel(), peer.coef_, atol=1e-5)
    np.testing.assert_array_equal(model.coef_.ravel() != 0, peer.coef_ != 0)


def test_the_penalty_on_fibres_keeps_or_drops_each_whole(X, rng):
    y = X[:, 1, 2] @ [2, -1, 0.01] + 0.1 * rng.standard_normal(len(X))
    model = TensorRegression(penalty="fibres", alpha=0.3).fit(X, y)
    assert np.argwhere(model.coef_).tolist() == [[1, 2, 0], [1, 2, 1], [1, 2, 2]]


def test_the_nuclear_penalty_beats_ridge_on_a_tensor_of_low_rank(X, rng):
    truth = outer_sum([3], oblique(SHAPE, 1, rng))
    X, y = X[:50], linear_predictor(X[:50], truth) + 0.1 * rng.standard_normal(50)
    ridge = Ridge(0.1).fit(X.reshape(50, -1), y).coef_.reshape(SHAPE)
    model = TensorRegression(penalty="nuclear").fit(X, y)
    assert relative_error(truth, model.coef_) < relative_error(truth, ridge) / 2


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-150, 1), (1e9, 1e150)])
def test_units_do_not_matter(X, truth, x_unit, y_unit):
    X, y = np.asfortranarray(X * x_unit), (linear_predictor(X, truth) + 1) * y_unit
    X.flags.writeable = y.flags.writeable = False
    model = TensorRegression(2).fit(X, y)
    assert relative_error(truth, model.coef_ * (x_unit / y_unit)) < 1e-9
    assert model.intercept_ == pytest.approx(y_unit)


def test_order_four_bytes_and_no_intercept(rng):
    X, truth = rng.integers(256, size=(60, 2, 3, 2, 3), dtype=np.uint8), np.ones((2, 3, 2, 3))
    model = TensorRegression(1, "cp", fit_intercept=False).fit(X, linear_predictor(X, truth))
    assert relative_error(truth, model.coef_) < 1e-8
    assert model.intercept_ == 0


@pytest.mark.parametrize("options", [{}, {"decomposition": "cp"}, {"penalty": "nuclear"}])
def test_a_constant_response_is_all_intercept(X, options):
    model = TensorRegression(**options).fit(X, np.full(len(X), 0.3))
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(0.3)


def test_warnings(X, truth, rng):
    noise = rng.standard_normal(len(X))
    with pytest.warns(ConvergenceWarning, match="no better than a constant"):
        TensorRegression(1, n_init=1, max_iter=3, tol=0.5).fit(X, noise)
    with pytest.warns(ConvergenceWarning, match="had not settled after 1 "):
        TensorRegression(1, max_iter=1, n_init=1, tol=0).fit(
            X, linear_predictor(X, truth) + noise / 10
        )
    with pytest.warns(ConvergenceWarning, match="the rank is too high"):
        TensorRegression(3, "cp", n_init=1, max_iter=3, tol=0.5).fit(X, X[:, 0, 0, 0] + noise / 2)
    with pytest.warns(ConvergenceWarning) as caught:
        TensorRegression(1, family="binomial", alpha=0, max_iter=3).fit(
            X[:, 0, 0], X[:, 0, 0, 0] > 0
        )
    assert any("separable" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 4}, "above the dimension 3"),
        ({"rank": (2, 2)}, "has 2 entries"),
        ({"rank": 13, "decomposition": "cp"}, "above 12"),
        ({"decomposition": "train"}, "one of 'tucker', 'cp'"),
        ({"family": "gamma"}, "family must be one of"),
        ({"family": "poisson"}, "none below zero"),
        ({"family": "binomial"}, "y is continuous"),
        ({"solver": "islet", "decomposition": "cp"}, "needs decomposition='tucker'"),
        ({"penalty": "nuclear", "rank": 2}, "takes the place of a rank"),
        ({"penalty": "entries", "alpha": 0}, "alpha must be a number"),
        ({"alpha": -1}, "alpha must be a number"),
        ({"alpha": "best"}, "'auto'"),
        ({"n_init": 0}, "n_init"),
    ],
)
def test_bad_options(X, options, message):
    with pytest.raises(InvariantError, match=message):
        TensorRegression(**options).fit(X, X[:, 0, 0, 0])


def test_bad_data(X):
    y = X[:, 0, 0, 0]
    for samples, responses, message in [
        (X, y[1:], "120 samples along axis 0, but y has 119"),
        (X, np.where(y > 1, np.nan, y), "NaN or infinite"),
        (X, np.ma.masked_greater(y, 1), "masked"),
        (X, X[:, 0], "a value or a row for each sample"),
        (np.where(X > 3, np.nan, X), y, "TensorCompletion"),
        (np.ones_like(X), y, "X is constant"),
    ]:
        with pytest.raises(InvariantError, match=message):
            TensorRegression(1).fit(samples, responses)
    with pytest.raises(InvariantError, match=r"samples of shape \(4, 5, 3\)"):
        TensorRegression(1, max_iter=2, tol=1).fit(X, y * 0).predict(X.swapaxes(1, 2))


def test_in_scikit_learns_tools(X, truth):
    y = linear_predictor(X, truth)
    model = TensorRegression(1, alpha=0.1, n_init=1, max_iter=2, tol=0.5)
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(np.negative), model),
        {"tensorregression__rank": [1, 2]},
        cv=2,
    )
    best = search.fit(X, y).best_estimator_[-1]
    assert best.rank_ == (2, 2, 2)
    assert is_regressor(best)
    assert not hasattr(best, "predict_proba")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))
    assert "design of each block" in best.explain()
    assert len(best.plot().axes) == 3

    classifier = clone(model).set_params(family="binomial", alpha=0.02)
    labels = np.where(X[:, 1, :, 2].sum(axis=1) > 0, "yes", "no")
    assert is_classifier(classifier)
    assert cross_val_score(classifier, X, labels, cv=2, scoring="roc_auc").mean() > 0.85


def test_eeg_data():
    folder = Path(__file__).parents[4] / "shared" / "data"
    if not (folder / "eeg_alcohol_X.npy").exists():
        pytest.skip("the EEG data are not distributed with the project")
    X, y = (np.load(folder / f"eeg_alcohol_{part}.npy") for part in "Xy")
    model = TensorRegression(1, family="binomial", n_init=1, max_iter=3, tol=0.1)
    model.fit(X, y.ravel())
    assert model.validation_score_ > 0.15


def test_luck_on_a_few_held_out_samples_is_no_fit():
    rng = np.random.default_rng(5)
    X, noise = rng.standard_normal((15, 3, 4)), rng.standard_normal(15)
    with pytest.warns(ConvergenceWarning, match="no better than a constant"):
        assert TensorRegression(1, n_init=1).fit(X, noise).validation_score_ > 0.1


def test_a_high_score_on_eight_samples_of_noise_is_called_luck():
    rng = np.random.default_rng(5)
    X, noise = rng.standard_normal((8, 3, 3)), rng.standard_normal(8)
    with pytest.warns(ConvergenceWarning, match="but for luck: 8 independent"):
        assert TensorRegression(1, n_init=1).fit(X, noise).validation_score_ > 0.6


@pytest.mark.parametrize(("decomposition", "family"), [("cp", "gaussian"), ("tucker", "poisson")])
def test_given_rank_and_alpha_the_score_is_that_of_leaving_one_out(decomposition, family, rng):
    X = rng.standard_normal((50, 2, 3))
    predictor = X[:, 0].sum(axis=1) / 2 + 2
    y = rng.poisson(np.exp(predictor)) if family == "poisson" else rng.normal(predictor, 0.4)
    model = TensorRegression(1, decomposition, family, alpha=1e-4)
    left_out = cross_val_predict(model, X, y, cv=LeaveOneOut())
    expected = d2_tweedie_score(y, left_out, power=int(family == "poisson"))
    assert 1 - model.fit(X, y).validation_score_ == pytest.approx(1 - expected, rel=0.1)


def test_given_rank_and_alpha_only_doubtful_components_cost_folds(X, truth, rng, monkeypatch):
    trials, trial = [], Folds.trial
    monkeypatch.setattr(Folds, "trial", lambda *a, **k: trials.append(1) or trial(*a, **k))
    y = linear_predictor(X, truth) + 0.1 * rng.standard_normal(len(X))
    direct = TensorRegression(2, alpha=1e-3, tol=1e-10).fit(X, y)
    assert not trials
    by_folds = clone(direct).fit(X, y, groups=np.arange(len(X)))
    np.testing.assert_allclose(direct.coef_, by_folds.coef_, atol=1e-5)
    with pytest.warns(ConvergenceWarning, match="the rank is too high"):
        clone(direct).set_params(n_init=1).fit(X, X[:, 0, 0, 0] + 0.1 * rng.standard_normal(len(X)))
