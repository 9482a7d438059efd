"""A small problem for every estimator, and all that a fitted one can be asked.

``python -m tests.io.saved_examples FOLDER`` writes the models, with their data and answers, into a
new folder. That is how ``version1`` was made. Its files stand for users' own: never change them.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import invariantc as ic

DIMS = "day", "site", "band"
_METHODS = "predict", "predict_proba", "transform", "score_samples", "bic", "decision_function"


def _examples():
    rng = np.random.default_rng(0)
    wave = np.column_stack([3 * np.sin(np.arange(36) / 2), 2 * np.cos(np.arange(36) / 1.1)])
    left, right = (np.linalg.qr(rng.standard_normal((size, 2))).Q for size in (3, 4))
    noise = 0.05 * rng.standard_normal((36, 3, 4))
    series = np.einsum("tr,ir,jr->tij", wave, left, right) + noise
    blocks = noise + np.multiply.outer(np.arange(36) % 2, np.outer([1, 1, 3], [1, 1, 2, 2]))
    gaps = np.where(rng.random(series.shape) < 0.1, np.nan, series)
    together = np.kron(np.eye(2), np.ones((4, 4)))
    edges = np.array([rng.permutation(5)[:3] + 5 * (k % 2) for k in range(30)])
    quick = {"rank": 2, "alpha": 1e-4, "n_init": 1}
    return {
        "Tucker": ({"rank": (2, 2, 2)}, series, None),
        "CP": ({"rank": 2}, series, None),
        "ODECO": ({"rank": 2}, series, None),
        "MultiwayPCA": ({"n_components": 2}, series, None),
        "PrincipalSubspaces": ({"rank": (1, 0)}, series, None),
        "LowRankMixture": ({"n_components": 2, "rank": 1, "n_init": 1}, blocks, None),
        "TensorICA": ({"n_components": 2}, series[:, 0], None),
        "MomentMixture": ({"n_components": 2}, blocks[:, 0], None),
        "TensorCompletion": ({**quick, "decomposition": "cp"}, gaps, None),
        "TensorRegression": (
            {**quick, "rank": 1, "family": "binomial"},
            series,
            np.where(wave[:, 0] > 0, "up", "down"),
        ),
        "HypergraphCommunities": ({"n_clusters": 2, "sweeps": 5}, edges, None),
        "MultilayerCommunities": (
            {"n_clusters": 2, "n_layer_clusters": 2, "sweeps": 5},
            np.dstack([together, 1 - together, together]),
            None,
        ),
        "TensorBlockModel": ({"n_clusters": 2, "n_init": 1}, blocks, None),
        "TensorFactorModel": ({"rank": 2}, series, None),
        "CPFactorModel": ({"rank": 2}, series, None),
        "TensorAR": ({"lags": 2, "n_init": 1, "tol": 1e-4}, series, None),
    }


EXAMPLES = _examples()


def labelled(X):
    """With dates, text and nothing for labels. Networks stay plain."""
    if len(X) != 36:
        return X
    days = np.datetime64("2020-03-01") + np.arange(36)
    sites = np.array(["north", "Zürich", "=1+1", "east"][: X.shape[1]])
    return ic.LabelledTensor(X, DIMS[: X.ndim], {"day": days, "site": sites})


def fitted(name):
    parameters, X, y = EXAMPLES[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return getattr(ic.models, name)(**parameters).fit(labelled(X), y)


def answers(model, X, y):
    """The result of each method that the model has."""
    new = np.argwhere(np.isnan(X)) if type(model).__name__ == "TensorCompletion" else X
    found = {name: getattr(model, name)(new) for name in _METHODS if hasattr(model, name)}
    found["score"] = model.score(X, y)
    if hasattr(model, "inverse_transform"):
        found["inverse_transform"] = model.inverse_transform(found["transform"])[:2]
    if hasattr(model, "reconstruct"):
        found["reconstruct"] = model.reconstruct()[:2]
    if hasattr(model, "forecast"):
        found["forecast"] = model.forecast(3)
    if hasattr(model, "confidence_intervals"):
        found["intervals"] = np.hstack([np.vstack(side) for side in model.confidence_intervals()])
    return found


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    folder.mkdir()
    for name, (_, X, y) in EXAMPLES.items():
        ic.save_model(model := fitted(name), folder / f"{name}.npz")
        X = X if name in ("MultilayerCommunities", "TensorCompletion") else X[:6]
        given = {"X": X} if y is None else {"X": X, "y": (y := y[:6])}
        expected |= {f"{name}.{key}": each for key, each in (given | answers(model, X, y)).items()}
    np.savez_compressed(folder / "answers.npz", **expected)
