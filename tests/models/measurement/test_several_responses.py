import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

import invariantc as ic
from invariantc.models import TensorRegression
from invariantc.solvers.descents.families import Multinomial
from invariantc.solvers.descents.hessian import Hessian
from tests.models.planted import oblique, outer_sum, relative_error
from tests.models.planted_measurements import tucker_tensor

pytestmark = pytest.mark.filterwarnings("ignore:.*predicts held-out")


def predictors(X, truth):
    return np.tensordot(X, truth, ([1, 2], [1, 2]))


@pytest.mark.parametrize("options", [{}, {"decomposition": "cp"}, {"rank": "auto"}])
def test_responses_in_any_units_share_one_exact_tensor(rng, options):
    truth, units = outer_sum([2, 1], oblique((3, 6, 7), 2, rng)), np.array([1e-6, 1, 1e6])
    X = rng.standard_normal((36, 6, 7)) + 3
    model = TensorRegression(**{"rank": 2, **options}).fit(X, (predictors(X, truth) + 5) * units)
    found = outer_sum if options.get("decomposition") else tucker_tensor
    whole = found(getattr(model, "core_", getattr(model, "weights_", None)), model.factors_)
    assert relative_error(model.coef_, whole) < 1e-9
    assert relative_error(truth, model.coef_ / units[:, None, None]) < 1e-7
    np.testing.assert_allclose(model.intercept_, 5 * units, rtol=1e-6)


@pytest.mark.parametrize("kind", ["numbers", "counts", "classes", "labels"])
def test_at_full_rank_it_is_scikit_learns_ridge_model(rng, kind, tmp_path):
    X, alpha = rng.standard_normal((80, 2, 3)) + 1, 0.05
    counts, flat = rng.poisson(np.exp(X[:, 0] - X[:, 1] / 2)), X.reshape(80, -1)
    logistic = LogisticRegression(C=1 / (alpha * 80), tol=1e-10)
    family, y, peer = {
        "numbers": ("gaussian", counts * [1, 10, 100], Ridge(alpha * 80)),
        "counts": (
            "poisson",
            counts,
            MultiOutputRegressor(PoissonRegressor(alpha=alpha, tol=1e-10)),
        ),
        "classes": ("binomial", np.array(list("abc"))[counts.argmax(axis=1)], logistic),
        "labels": ("binomial", counts > 1, MultiOutputClassifier(logistic)),
    }[kind]
    model = TensorRegression((2, 3), family=family, alpha=alpha, n_init=1, tol=1e-12).fit(X, y)
    parts = getattr(peer.fit(flat, y), "estimators_", [peer])
    coefficients = np.vstack([part.coef_ for part in parts])
    np.testing.assert_allclose(model.coef_.reshape(3, -1), coefficients, atol=1e-4)
    np.testing.assert_allclose(
        model.intercept_, np.hstack([p.intercept_ for p in parts]), atol=1e-4
    )
    if kind == "classes":
        np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(flat), atol=1e-4)
    if kind != "counts":
        assert model.score(X, y) == pytest.approx(peer.score(flat, y))
    ic.save_model(model, tmp_path / "model.npz")
    for copy in ic.load_model(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def test_vectors_give_reduced_rank_regression(rng):
    X, noise = rng.standard_normal((60, 5)), rng.standard_normal((60, 4))
    y = np.outer(X[:, 0], [1, 2, -1, 3]) + noise
    X, y = X - X.mean(axis=0), (y - y.mean(axis=0)) / y.std(axis=0)
    full = np.linalg.lstsq(X, y)[0]
    leading = np.linalg.svd(X @ full).Vh[0]
    model = TensorRegression(1, alpha=0, fit_intercept=False, tol=1e-14).fit(X, y)
    np.testing.assert_allclose(model.coef_, np.outer(leading, full @ leading), atol=1e-6)
    assert len(model.plot().axes) == 1


def test_the_penalty_on_entries_is_a_lasso_for_each_response(rng):
    X = rng.standard_normal((50, 2, 3))
    y = X[:, 0, :2] * [1, 5] + rng.standard_normal((50, 2))
    model = TensorRegression(penalty="entries", alpha=0.2, tol=1e-12).fit(X, y)
    peer = Lasso(0.2, tol=1e-12).fit(X.reshape(50, -1), y)
    np.testing.assert_allclose(model.coef_.reshape(2, -1), peer.coef_, atol=1e-5)


@settings(max_examples=15)
@given(st.integers(0, 999), st.floats(0.1, 5))
def test_the_hessian_of_classes_is_that_of_the_loss_at_its_best_intercepts(seed, scale):
    rng, family, weights = np.random.default_rng(seed), Multinomial(), np.full(20, 1 / 20)
    y, (measured, change) = np.eye(4)[np.arange(20) % 4], rng.standard_normal((2, 20, 4))

    def at(length):
        moved = scale * measured + length * change
        return moved + family.intercepts(y, moved, weights)

    losses = [np.sum(weights @ family.losses(y, at(length))) for length in (-0.01, 0, 0.01)]
    hessian = Hessian(family.curvature(at(0)) / 20, family.shares(at(0)), True)
    bend = np.vdot(change, hessian.curvatures * hessian.contrasts(change))
    assert np.diff(losses, 2)[0] / 0.01**2 == pytest.approx(bend, rel=1e-3)


def test_bad_responses(rng):
    X, y = rng.standard_normal((30, 3, 4)), rng.integers(3, size=(30, 2))
    with pytest.raises(ic.InvariantError, match="must share two classes"):
        TensorRegression(family="binomial").fit(X, y)
    with pytest.raises(ic.InvariantError, match="takes one response"):
        TensorRegression(solver="islet").fit(X, y)
    with pytest.raises(ic.InvariantError, match="not all zero"):
        TensorRegression(family="poisson").fit(X, y * [1, 0])
    with pytest.raises(ic.ShapeError, match=r"the fit predicts \(30, 2\)"):
        TensorRegression(3).fit(X, X[:, 0, :2]).score(X, y[:, 0])
