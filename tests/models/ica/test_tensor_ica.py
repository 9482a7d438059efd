import pickle
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, sparse, stats
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import invariantc as ic
from invariantc.models import TensorICA
from invariantc.models.ica.cumulant import cumulant_of
from invariantc.models.ica.gaussianity import effective_lengths, negentropies, negentropies_of
from invariantc.models.ica.sources import Sources
from invariantc.runtime.context import Context
from tests.helpers import seeds, traced_peak
from tests.mixtures import FOETAL_ROW, amari, independent_sources

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def mixed(rng, kind="mixed", length=2000, size=4):
    mixing = rng.standard_normal((size, size))
    return independent_sources(rng, kind, length, size) @ mixing.T, mixing


def test_the_cumulant_agrees_with_its_definition(rng):
    white, columns = rng.standard_normal((40, 3)), rng.standard_normal((3, 3))
    moment = np.mean([reduce(np.multiply.outer, [row] * 4) for row in white], axis=0)
    pairs = np.multiply.outer(np.eye(3), np.eye(3))
    cumulant = moment - pairs - pairs.transpose(0, 2, 1, 3) - pairs.transpose(0, 3, 2, 1)
    np.testing.assert_allclose(
        cumulant_of(white, Context()).apply(0, [columns] * 4),
        np.einsum("ijkm,jr,kr,mr->ir", cumulant, columns, columns, columns),
    )


def as_sources(rows):
    return Sources(np.ascontiguousarray(rows)).turned(np.eye(len(rows)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_the_compiled_means_agree_with_their_definitions(dtype, tolerance, rng):
    y = stats.zscore(rng.standard_t(3, (3, 2345)), axis=1)
    t, sources = np.tanh(y), as_sources(y.astype(dtype))
    functions = [*(t**k for k in range(7)), y * t, y * t**2, y * t**3, np.log(np.cosh(y))]
    expected = np.mean([*functions, y, y**2, y**4], axis=2).T
    np.testing.assert_allclose(sources.means(), expected, tolerance, tolerance)
    np.testing.assert_allclose(negentropies_of(sources), negentropies(y.T), 100 * tolerance)


def test_a_fine_tolerance_is_reached_in_double_precision(rng):
    X, _ = mixed(rng, length=20_000)
    fine = [TensorICA(tol=1e-10, random_state=seed).fit(X).components_ for seed in (0, 1)]
    np.testing.assert_allclose(*fine, atol=1e-8 * abs(fine[0]).max())
    np.testing.assert_allclose(
        TensorICA().fit(X).components_, fine[0], atol=1e-3 * abs(fine[0]).max()
    )


def test_the_negentropy_of_gaussians_is_chi_squared(rng):
    statistics = 2 * 500 * negentropies(stats.zscore(rng.standard_normal((500, 1000))))
    assert stats.kstest(statistics, stats.chi2(3).cdf).pvalue > 0.01


@pytest.mark.parametrize("kind", ["laplace", "mixed", "student", "exponential"])
def test_it_is_as_accurate_as_fastica(kind, rng):
    X, mixing = mixed(rng, kind, size=10)
    peer = FastICA(random_state=0).fit(X)
    assert amari(TensorICA().fit(X).components_ @ mixing) < 1.05 * amari(peer.components_ @ mixing)


def test_fewer_samples_than_the_cumulant_needs(rng):
    X, mixing = mixed(rng, length=1000, size=50)
    assert amari(TensorICA().fit(X).components_ @ mixing) < 0.03


def test_kurtosis_alone_separates_less_accurately(rng):
    X, mixing = mixed(rng, "laplace", 4000, 10)
    plain = TensorICA(contrast="kurtosis").fit(X)
    assert amari(TensorICA().fit(X).components_ @ mixing) < amari(plain.components_ @ mixing) < 0.04
    np.testing.assert_allclose(plain.kurtosis_, stats.kurtosis(plain.transform(X)))


def test_skewed_sources_without_kurtosis(rng):
    X, mixing = mixed(rng, "skewed", size=10)
    assert amari(TensorICA().fit(X).components_ @ mixing) < 0.02


@settings(max_examples=5)
@given(seeds, st.sampled_from([1e-150, 1.0, 1e150]))
def test_sources_do_not_depend_on_the_mixing_the_units_or_the_origin(seed, scale):
    rng = np.random.default_rng(seed)
    sources = independent_sources(rng, "mixed", 2000, 4)
    units = scale * 10.0 ** rng.integers(-9, 9, 4)
    X = np.asfortranarray((sources @ rng.standard_normal((4, 4)) + 1000) * units)
    X.flags.writeable = False
    model = TensorICA().fit(X)
    found = model.transform(X)
    np.testing.assert_allclose(abs(found), abs(TensorICA().fit_transform(sources)), atol=1e-3)
    np.testing.assert_allclose(found.T @ found / 2000, np.eye(4), atol=1e-7)
    np.testing.assert_allclose(model.inverse_transform(found), X, rtol=1e-9)


def test_uint8(rng):
    X = np.clip(mixed(rng)[0] * 10 + 128, 0, 255).astype(np.uint8)
    np.testing.assert_allclose(TensorICA().fit(X).mixing_, TensorICA().fit(X * 1.0).mixing_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_constant_duplicated_and_dependent_channels(dtype, rng):
    X, mixing = mixed(rng)
    X = np.column_stack([X, np.full(2000, 0.1), X[:, 1], X[:, 0] + X[:, 1] + 100]).astype(dtype)
    model = TensorICA().fit(X)
    extended = np.vstack([mixing, np.zeros(4), mixing[1], mixing[0] + mixing[1]])
    assert model.n_components_ == 4
    assert amari(model.components_ @ extended) < 0.03
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-3)
    with pytest.raises(ic.DataError, match=r"rank 4.*\[4\] are constant.*\[0, 1, 5, 6\] are dup"):
        TensorICA(5).fit(X)


def test_fewer_sources_than_channels(rng):
    mixing = rng.standard_normal((12, 3))
    X = independent_sources(rng, "mixed", 3000, 3) @ mixing.T + rng.normal(0, 0.1, (3000, 12))
    for n_components in 3, "auto":
        model = TensorICA(n_components).fit(X)
        assert model.n_components_ == 3
        assert amari(model.components_ @ mixing) < 0.03
        assert amari(np.linalg.pinv(model.mixing_) @ mixing) < 0.03
    with pytest.warns(ConvergenceWarning, match="9 of the 12 sources cannot be told from Gaussian"):
        assert TensorICA().fit(X).is_gaussian_.tolist() == [False] * 3 + [True] * 9


@pytest.mark.parametrize("size", [2, 10])
def test_gaussian_sources(size, rng):
    X, _ = mixed(rng, "gaussian", size=size)
    for contrast in "robust", "kurtosis":
        with pytest.warns(ConvergenceWarning, match=f"{size} of the {size} .* Gaussian"):
            TensorICA(contrast=contrast).fit(X)
    with pytest.raises(ic.DataError, match="no source can be told from Gaussian"):
        TensorICA("auto").fit(X)


def autoregressive(rng, length, size, memory=0.98):
    return signal.lfilter([1], [1, -memory], rng.standard_normal((length + 300, size)), 0)[300:]


@pytest.mark.parametrize("memory", [0, 0.9, -0.9])
def test_effective_lengths_keep_the_statistic_of_a_gaussian_series_in_bounds(memory, rng):
    series = stats.zscore(autoregressive(rng, 3000, 100, memory))
    lengths = np.concatenate([effective_lengths(as_sources(each[None])) for each in series.T])
    assert 1.5 < np.mean(2 * lengths * negentropies(series)) < 3.7


@pytest.mark.parametrize("contrast", ["robust", "kurtosis"])
@pytest.mark.parametrize(("length", "size"), [(500, 3), (2000, 5), (3000, 10)])
def test_slow_gaussian_series_are_gaussian(length, size, contrast, rng):
    X = autoregressive(rng, length, size) @ rng.standard_normal((size, size))
    with pytest.raises(ic.DataError, match="no source can be told from Gaussian"):
        TensorICA("auto", contrast=contrast).fit(X)


def test_auto_keeps_waves_and_spikes_and_drops_slow_gaussian_series(rng):
    time = np.arange(4000) / 20
    real = np.column_stack([np.sin(time), signal.square(time / 2.3), np.cos(0.7 * time) ** 40])
    sources = stats.zscore(np.hstack([real, autoregressive(rng, 4000, 3)]))
    found = TensorICA("auto").fit_transform(sources @ rng.standard_normal((6, 6)))
    assert found.shape == (4000, 3)
    assert (abs(np.corrcoef(found.T, real.T)[:3, 3:]).max(axis=0) > 0.98).all()


def test_one_gaussian_source_is_no_obstacle(rng):
    sources = np.column_stack([rng.laplace(size=(3000, 3)) / 2**0.5, rng.standard_normal(3000)])
    mixing = rng.standard_normal((4, 4))
    assert amari(TensorICA().fit(sources @ mixing.T).components_ @ mixing) < 0.04


def test_other_bad_fits_warn(rng):
    X, _ = mixed(rng)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not TensorICA(max_iter=1).fit(X).converged_
    with pytest.warns(ConvergenceWarning, match="40 samples are few"):
        TensorICA().fit(X[:40])


def test_errors_name_the_cause(rng):
    X, _ = mixed(rng)
    for model, data, message in [
        (TensorICA(5), X, "only 4 channels"),
        (TensorICA(3), X[:3], "only 3 samples"),
        (TensorICA((2, 2)), X, "n_components must be"),
        (TensorICA(contrast="cube"), X, "contrast must be"),
        (TensorICA(tol=0), X, "tol must be"),
        (TensorICA(), np.zeros((9, 2)), "constant"),
        (TensorICA(), np.where(X > 3, np.nan, X), "NaN.*completion"),
        (TensorICA(), np.ma.masked_greater(X, 3), "masked.*completion"),
        (TensorICA(), X[:, 0], "2D array"),
        (TensorICA(), X * 1j, "Complex"),
        (TensorICA(), sparse.csr_array(X), "Sparse"),
    ]:
        with pytest.raises(ic.InvariantError, match=message):
            model.fit(data)
    with pytest.raises(ic.ShapeError, match="each of the 4 sources"):
        TensorICA().fit(X).inverse_transform(X[:, :3])


def test_memory_stays_a_few_times_the_data(rng):
    X, _ = mixed(rng, "laplace", 3000, 100)
    with pytest.warns(ConvergenceWarning):
        model, peak = traced_peak(lambda: TensorICA(contrast="kurtosis", max_iter=1).fit(X))
    assert peak < 8 * X.nbytes
    assert "(100, 100, 100, 100), held as 3000 samples: not formed" in model.explain()


def test_in_a_search_pickled_and_plotted(rng):
    X, _ = mixed(rng)
    pipeline = make_pipeline(StandardScaler(), TensorICA())
    search = GridSearchCV(pipeline, {"tensorica__n_components": [1, 4]}, cv=2).fit(X)
    model = pickle.loads(pickle.dumps(search.best_estimator_[-1]))
    assert model.get_feature_names_out().tolist() == [f"tensorica{k}" for k in range(4)]
    assert len(model.plot().axes) == 2


def test_the_foetal_heartbeat():
    path = Path(__file__).parents[4] / "shared" / "data" / "foetal_ecg.txt"
    if not path.exists():
        pytest.skip("the foetal ECG is not distributed with the project")
    X = np.loadtxt(path)
    published = X / X.std(axis=0) @ FOETAL_ROW
    hearts = TensorICA("auto").fit_transform(X)
    assert hearts.shape[1] == 6  # the other two are noise, and a slow wander of the baseline
    assert abs(np.corrcoef(published, hearts.T)[0, 1:]).max() > 0.985
