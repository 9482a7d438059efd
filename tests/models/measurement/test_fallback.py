import numpy as np
import pytest
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeCV
from sklearn.model_selection import GroupKFold, cross_val_score, cross_validate

import invariantc as ic
from invariantc.models import TensorRegression
from invariantc.models.measurement.fallback import RidgeTrial
from invariantc.models.measurement.held_out import Folds
from invariantc.models.measurement.responses import RegressionObjective
from invariantc.runtime.context import Context
from invariantc.solvers.descents.families import FAMILIES
from tests.benchmarks.real_data import FOLDER
from tests.models.planted import oblique, outer_sum, relative_error
from tests.models.planted_measurements import linear_predictor, tucker_tensor

QUICK = {"n_init": 1, "random_state": 0}


def objective_of(X, y, family):
    return RegressionObjective(
        shape=X.shape[1:],
        samples=X,
        targets=y.astype(float),
        weights=np.full(len(X), 1 / len(X)),
        family=FAMILIES[family],
        context=Context(),
        floor=1e-24,
        has_intercept=True,
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(2, 3), (8, 9)])
def test_the_ridge_is_scikit_learns(rng, family, shape):
    X, alpha = rng.standard_normal((40, *shape)) + 1, 0.05
    y = rng.poisson(np.exp(X[:, 0, 0] - X[:, 1, 2] / 2))
    y = y > 1 if family == "binomial" else y
    peer = {
        "gaussian": Ridge(alpha * 40),
        "binomial": LogisticRegression(C=1 / (alpha * 40), tol=1e-10),
        "poisson": PoissonRegressor(alpha=alpha, tol=1e-10, max_iter=1000),
    }[family].fit(X.reshape(40, -1), y)
    last = RidgeTrial.best(Folds(objective_of(X, y, family)), alpha).refitted(100, 1e-12).last
    np.testing.assert_allclose(last.point.ravel(), peer.coef_.ravel(), atol=1e-5)
    np.testing.assert_allclose(last.intercept, peer.intercept_, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_coefficients_of_full_rank_are_found_as_well_as_by_ridge(rng, tmp_path):
    truth, X = rng.standard_normal((5, 5, 5)), rng.standard_normal((100, 5, 5, 5))
    y = linear_predictor(X, truth) + rng.standard_normal(100)
    ridge = RidgeCV(np.logspace(-2, 3, 11)).fit(X.reshape(100, -1), y).coef_.reshape(truth.shape)
    model = TensorRegression(**QUICK).fit(X, y)
    assert model.ridge_weight_ > 0.5
    assert relative_error(truth, model.coef_) < 1.1 * relative_error(truth, ridge)
    np.testing.assert_allclose(tucker_tensor(model.core_, model.factors_), model.coef_, atol=1e-6)
    ic.save_model(model, tmp_path / "model.npz")
    assert ic.load_model(tmp_path / "model.npz").ridge_weight_ == model.ridge_weight_
    for options in {"rank": 1}, {"ridge_fallback": False}:
        assert TensorRegression(**options, **QUICK).fit(X, y).ridge_weight_ == 0


@pytest.mark.parametrize("count", [60, 3000])
def test_coefficients_of_low_rank_stay_so(rng, count):
    truth, X = outer_sum([2], oblique((4, 5, 3), 1, rng)), rng.standard_normal((count, 4, 5, 3))
    y = linear_predictor(X, truth) + 0.3 * rng.standard_normal(count)
    model = TensorRegression(**QUICK).fit(X, y)
    assert (model.ridge_weight_, model.rank_) == (0, (1, 1, 1))


def test_no_fold_splits_a_group_and_each_has_both_classes(rng):
    groups = rng.permutation(np.arange(90) % 20)
    folds = Folds(objective_of(rng.standard_normal((90, 2, 2)), groups < 6, "binomial"), groups)
    held = [each.weights == 0 for each in folds.objectives]
    assert (np.sum(held, axis=0) == 1).all()
    for rows in held:
        assert not set(groups[rows]) & set(groups[~rows])
        assert set(groups[rows] < 6) == {False, True}


def test_groups_show_that_knowing_the_subject_is_no_prediction(rng):
    subjects = np.arange(60) // 5
    X = rng.standard_normal((12, 5, 6))[subjects] + 0.1 * rng.standard_normal((60, 5, 6))
    y, model = rng.standard_normal(12)[subjects], TensorRegression(**QUICK)
    assert model.fit(X, y).validation_score_ > 0.9
    with pytest.warns(ConvergenceWarning, match="no better than a constant"):
        model.fit(X, y, groups=[f"s{each}" for each in subjects])


def test_a_class_in_one_group_cannot_be_validated(rng):
    X, classes = rng.standard_normal((30, 2, 2)), np.arange(30) % 3
    with pytest.warns(ConvergenceWarning, match="no better than a constant"):
        TensorRegression(family="multinomial", **QUICK).fit(X, classes, groups=classes)


def test_scikit_learn_routes_groups_to_the_fit(rng):
    X, groups = rng.standard_normal((20, 2, 2)), np.arange(20) // 10
    with config_context(enable_metadata_routing=True):
        model = TensorRegression(1).set_fit_request(groups=True)
        with pytest.raises(ic.DataError, match="in one group"):
            cross_validate(
                model,
                X,
                X[:, 0, 0],
                cv=GroupKFold(2),
                params={"groups": groups},
                error_score="raise",
            )


def test_bad_groups(rng):
    X = rng.standard_normal((20, 2, 2))
    for groups, message in [
        (np.arange(19), "but groups has 19"),
        ([None, *range(19)], "groups is NaN or infinite for sample 0"),
        (np.ones((20, 2)), "one label for each sample"),
    ]:
        with pytest.raises(ic.InvariantError, match=message):
            TensorRegression().fit(X, X[:, 0, 0], groups)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_eeg_trials_of_new_subjects():
    if not (FOLDER / "eeg_trials.npz").exists():
        pytest.skip("the EEG data are not distributed with the project")
    data, model = np.load(FOLDER / "eeg_trials.npz"), TensorRegression(family="binomial", **QUICK)
    by_subject = {"groups": data["subject"]}
    scores = cross_val_score(
        model, data["X"], data["group"], cv=GroupKFold(), params=by_subject, **by_subject
    )
    assert scores.mean() > 0.6
