import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import invariantc as ic
from invariantc.models import LowRankMixture, MomentMixture
from tests.models.mixture.planted import matrices, vectors

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("count", ["auto", 3])
@pytest.mark.parametrize(("size", "length"), [(3, 150), (10, 600), (100, 80)])
@pytest.mark.parametrize(("outliers", "distance"), [(1, 30), (6, 1e6), (2, 1e36)])
def test_the_fit_is_that_of_the_other_samples(count, size, length, outliers, distance, rng):
    X, labels = vectors(rng, size=size, length=length, norm=8.0)
    X[:outliers] += distance * rng.standard_normal((outliers, size))
    with pytest.warns(ConvergenceWarning, match=f"{outliers} of the {length} samples lie far"):
        model = MomentMixture(count).fit(X)
    assert model.outliers_.tolist() == list(range(outliers))
    assert adjusted_rand_score(labels[outliers:], model.labels_[outliers:]) == 1
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    averages = [X[outliers:][model.labels_[outliers:] == k].mean(axis=0) for k in range(3)]
    np.testing.assert_allclose(model.means_, averages, atol=1e-3)


@pytest.mark.parametrize("count", ["auto", 2])
def test_a_matrix_that_lies_far_takes_no_centre(count, rng, tmp_path):
    X, labels = matrices(rng, length=100)
    X[7] *= 50
    with pytest.warns(ConvergenceWarning, match="1 of the 100 samples lie far"):
        ic.save_model(LowRankMixture(count, n_init=3).fit(X), tmp_path / "model.npz")
    model = ic.load_model(tmp_path / "model.npz")
    assert model.outliers_.tolist() == [7]
    assert adjusted_rand_score(np.delete(labels, 7), np.delete(model.labels_, 7)) == 1


def test_a_given_covariance_keeps_every_sample_and_warns(rng):
    X, _ = vectors(rng)
    X[7] += 100
    with pytest.warns(ConvergenceWarning, match="includes 1 far outliers, such as sample 7"):
        model = MomentMixture(4, covariance="spherical").fit(X)
    np.testing.assert_allclose(model.means_[-1], X[7])


def test_a_small_tight_cluster_and_heavy_tails_are_no_outliers(rng):
    X, _ = vectors(rng)
    X[:5] = 30 + rng.standard_normal((5, 10))
    assert MomentMixture().fit(X).weights_[-1] == pytest.approx(5 / 600)
    t = rng.standard_normal((2000, 5)) / np.sqrt(rng.chisquare(3, (2000, 1)) / 3)
    assert MomentMixture().fit(t).outliers_.size == 0


def test_a_code_for_missing_values_takes_no_component(rng):
    X, labels = vectors(rng)
    X[:4, 0] = -9999
    with pytest.warns(ConvergenceWarning, match="4 of the 600 samples"):
        assert adjusted_rand_score(labels[4:], MomentMixture(3).fit_predict(X)[4:]) > 0.98
