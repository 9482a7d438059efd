"""The CSV file of a fit is enough to rebuild it."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, multivariate_t

import invariantc as ic
from tests.cli.running import run
from tests.io.saved_examples import EXAMPLES

X = EXAMPLES["CP"][1]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(mode, stem="component"):
    table = pd.read_csv("t.csv")
    own = table[table["mode"] == mode].dropna(axis=1)
    return own[[name for name in own if re.fullmatch(rf"{stem}(_\d+)?", name)]].to_numpy()


def entries(name, shape):
    return rows(name, "value").reshape(shape)


def factors(modes=3, stem="component"):
    return [rows(f"mode {mode}", stem) for mode in range(modes)]


def outer_products(model):
    return np.einsum("r,ir,jr,kr->ijk", rows("(weights)")[0], *factors()), model.reconstruct()


def tucker(model):
    core = entries("(core)", [each.shape[1] for each in factors()])
    return np.einsum("abc,ia,jb,kc->ijk", core, *factors()), model.reconstruct()


def multiway_pca(model):
    found = np.einsum("tr,ir,jr->tij", rows("sample"), *factors(2)) + entries("(mean)", (3, 4))
    return found, model.inverse_transform(model.transform(X))


def subspaces(model):
    basis, mean = rows("mode 0"), entries("(mean)", (3, 4))
    return basis @ basis.T @ (X - mean) + mean, model.inverse_transform(model.transform(X))


def sources(model):
    mean = entries("(mean)", 4)
    assert (X[:, 0] - mean) @ rows("mode 0", "unmixing") == pytest.approx(rows("sample"))
    return rows("sample") @ rows("mode 0").T + mean, model.inverse_transform(rows("sample"))


def mixture(model):
    data, means = EXAMPLES[type(model).__name__][1], rows("(means)").T
    if isinstance(model, ic.models.MomentMixture):
        spreads = rows("(variances)")[0]
    else:
        spreads = entries("(noise variance)", 1).repeat(2)
    logs = [multivariate_normal(m, s).logpdf(data.reshape(36, -1)) for m, s in zip(means, spreads)]
    return logsumexp(logs, 0, rows("(weights)").T), model.score_samples(data)


def regression(model):
    found = np.einsum("tij,ij->t", X, entries("(coef)", (3, 4))) + entries("(intercept)", 1)
    return found, model.decision_function(X)


def blocks(model):
    clusters = [each.ravel().astype(int) for each in factors(stem="cluster")]
    return entries("(means)", (2, 2, 2))[np.ix_(*clusters)], model.reconstruct()


def factor_series(model):
    series, mean = rows("time"), entries("(mean)", (3, 4))
    if isinstance(model, ic.models.CPFactorModel):
        return np.einsum("tr,ir,jr->tij", series, *factors(2)) + mean, model.reconstruct()
    steps = np.einsum("tab,ia,jb->tij", series.reshape(36, 2, 2), *factors(2))
    return steps + mean, model.reconstruct()


def autoregression(model):
    mean, lags = entries("(mean)", (3, 4)), [factors(2, f"lag_{lag}_from") for lag in (1, 2)]
    step = sum(left @ (X[-k] - mean) @ right.T for k, (left, right) in enumerate(lags, 1))
    return step + mean, model.forecast()[0]


def communities(model):
    return rows("node" if hasattr(model, "nodes_") else "mode 0", "membership"), model.memberships_


REBUILT = {
    **dict.fromkeys(["CP", "ODECO", "TensorCompletion"], outer_products),
    **dict.fromkeys(["MomentMixture", "LowRankMixture"], mixture),
    **dict.fromkeys(["TensorFactorModel", "CPFactorModel"], factor_series),
    **dict.fromkeys(["HypergraphCommunities", "MultilayerCommunities"], communities),
    "Tucker": tucker,
    "MultiwayPCA": multiway_pca,
    "PrincipalSubspaces": subspaces,
    "TensorICA": sources,
    "TensorRegression": regression,
    "TensorBlockModel": blocks,
    "TensorAR": autoregression,
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_fit_prints_its_summary_and_is_rebuilt_from_its_table(name):
    parameters, data, y = EXAMPLES[name]
    np.savez("x.npz", X=data, y=np.zeros(1) if y is None else y)
    options = [f"--set '{key}={value}'" for key, value in parameters.items()]
    options += ["--response-variable y"] * (y is not None)
    options += ["--set combine=false"] * (name == "TensorAR")
    result = run(f"fit {name} x.npz --variable X {' '.join(options)} -o m.npz -o t.csv")
    model = ic.load_model("m.npz")
    assert result.stdout.startswith(model.summary().split("\nwarning: ")[0])
    np.testing.assert_allclose(*REBUILT[name](model), 1e-7, 1e-9)
    table, frame = pd.read_csv("t.csv"), model.to_frame(X=data)
    assert (list(table), list(table["mode"])) == (list(frame), list(frame["mode"]))


def linked(m):
    table = pd.read_csv("t.csv")
    (formula,) = table.loc[table["mode"] == "(inverse link)", "label"]
    return eval(formula, {"m": m, "exp": np.exp, "softmax": lambda m: softmax(m, axis=1)})


def fitted(line, data, **more):
    np.savez("x.npz", X=data, **more)
    result = run(f"fit {line} x.npz --variable X -o m.npz -o t.csv")
    assert result.exit_code == 0, result.output
    return ic.load_model("m.npz")


@pytest.mark.parametrize("nonnegative", [False, True])
def test_probabilities_are_rebuilt_through_the_link(nonnegative, rng):
    options = f"--set loss=bernoulli --set nonnegative={nonnegative} --set max_iter=20"
    found, expected = outer_products(fitted(f"cp --rank 1 {options}", rng.random((9, 8, 7)) < 0.3))
    assert linked(found) == pytest.approx(expected)


@pytest.mark.parametrize("family", ["poisson", "binomial", "multinomial"])
def test_a_regression_is_rebuilt_through_the_link(family):
    y = X[:, 0, 0].argsort().argsort() // (18 if family == "binomial" else 12)
    options = f"--set family={family} --rank 1 --set alpha=0.1 --set n_init=1"
    model = fitted(f"tensor-regression {options} --response-variable y", X, y=y)
    stem, flat = "coef" if family == "multinomial" else "value", X.reshape(36, -1)
    found = linked(flat @ rows("(coef)", stem) + rows("(intercept)", stem))
    expected = model.predict(X)[:, None] if family == "poisson" else model.predict_proba(X)
    assert found == pytest.approx(expected[:, -found.shape[1] :])


@pytest.mark.parametrize("line", ["tucker --rank 2,none,2", "tensor-completion --rank 2"])
def test_a_core_is_rebuilt_with_gaps_and_whole_modes(line):
    np.testing.assert_allclose(*tucker(fitted(line, EXAMPLES["TensorCompletion"][1])), atol=1e-9)


def test_a_mixture_with_heavy_tails_and_full_covariances_is_rebuilt(rng):
    data = rng.standard_normal((400, 3)) @ rng.random((3, 3)) / rng.gamma(2, 0.5, (400, 1)) ** 0.5
    data[:200] += [30, -30, 0]
    model = fitted("moment-mixture --clusters 2", data)
    freedom, matrices = entries("(degrees of freedom)", ()), rows("(covariances)").T
    laws = map(multivariate_t, rows("(means)").T, matrices.reshape(2, 3, 3), [freedom] * 2)
    found = logsumexp([law.logpdf(data) for law in laws], 0, rows("(weights)").T)
    assert found == pytest.approx(model.score_samples(data))


def test_a_mixture_in_correlated_noise_is_rebuilt(rng):
    roots = [np.linalg.cholesky(0.8 ** np.abs(np.subtract.outer(*[range(n)] * 2))) for n in (3, 4)]
    data = roots[0] @ rng.standard_normal((300, 3, 4)) @ roots[1].T
    data[:150] += 4
    model = fitted("low-rank-mixture --clusters 2 --rank 1 --set n_init=1", data)
    whitener = np.kron(*(entries(f"(whitener of mode {k})", (k + 3, k + 3)) for k in range(2)))
    spread = entries("(noise variance)", ()) * np.linalg.inv(whitener.T @ whitener)
    logs = [multivariate_normal(m, spread).logpdf(data.reshape(300, -1)) for m in rows("(means)").T]
    assert logsumexp(logs, 0, rows("(weights)").T) == pytest.approx(model.score_samples(data))


def test_a_scaler_is_fitted_rebuilt_and_applied():
    fitted("multiway-scaler --set scale=1", X)
    run("transform m.npz x.npz --variable X -o scaled.npy")
    found = (X - entries("(mean)", (3, 4))) / rows("mode 1", "scale")
    assert found == pytest.approx(np.load("scaled.npy"))


def test_spikes_are_rebuilt_from_their_table():
    np.save("x.npy", data := ic.spiked_tensor((9, 10, 11), [60, 40])[0])
    shown, spikes = run("recover-all x.npy -o t.csv -o s.npz").stdout, ic.recover_all(data, rng=0)
    assert shown == f"{spikes.summary()}\n" == f"{ic.load_recovery('s.npz').summary()}\n"
    found = np.einsum("r,ir,jr,kr->ijk", rows("(beta)", "spike")[0], *factors(stem="spike"))
    assert found == pytest.approx(sum(s.beta * np.einsum("i,j,k", *s.vectors) for s in spikes))
    assert run("detect x.npy").stdout.startswith(ic.detect(data, rng=0).summary())
    assert run("recover x.npy").stdout == f"{ic.recover(data, rng=0).summary()}\n"
