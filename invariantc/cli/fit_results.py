"""What ``fit`` prints of a fitted estimator, and its table."""

from typing import Any

import numpy as np

from invariantc import models
from invariantc.cli.report import format_array, format_shape, printable
from invariantc.io.model_layouts import LAYOUTS
from invariantc.io.positions import Positions, numbered
from invariantc.io.results import plain

_SUMMARY = {
    "rank": "rank",
    "n_components": "components",
    "n_clusters": "clusters",
    "n_layer_clusters": "clusters of layers",
    "weights": "weights",
    "explained_variance_ratio": "shares of variance",
    "kurtosis": "kurtosis",
    "relative_error": "relative error",
    "noise": "noise",
    "noise_variance": "noise variance",
    "variances": "variances",
    "classes": "classes",
    "intercept": "intercept",
    "alpha": "alpha",
    "validation_score": "held-out score",
}
_FIRST_AXES = {
    **dict.fromkeys(("MultiwayPCA", "PrincipalSubspaces", "LowRankMixture"), "sample"),
    **dict.fromkeys(("TensorICA", "MomentMixture", "TensorRegression"), "sample"),
    **dict.fromkeys(("TensorFactorModel", "CPFactorModel", "TensorAR"), "time"),
}
_MOST_CLUSTERS, _MOST_MEMBERS = 20, 6


def results_of(model: Any) -> dict[str, Any]:
    """The public results, under the names that the saved file has for them."""
    return {
        name: getattr(model, entry.attribute)
        for name, entry in LAYOUTS[type(model).__name__].items()
        if not entry.attribute.startswith("_")
        and hasattr(model, entry.attribute)
        and name != "feature_names_in"  # which the labels of the columns repeat
    }


def summary(model: Any) -> dict[str, str | None]:
    """The few numbers that describe a fit."""
    results = results_of(model)
    rows = {title: _shown(results[name]) for name, title in _SUMMARY.items() if name in results}
    if isinstance(model, models.PrincipalSubspaces):  # which has a share for each coordinate
        del rows["shares of variance"]
        rows["share of variance"] = _shown(model.explained_variance_ratio_.sum())
    if isinstance(model, models.LowRankMixture):
        rows["ranks"] = ", ".join(str(format_shape(ranks)) for ranks in model.ranks_)
    if isinstance(model, models.TensorAR):
        rows = {"lags": str(model.lags), **rows}
    ending = {True: ", converged", False: ", did NOT converge", None: ""}[results.get("converged")]
    return {**rows, "iterations": f"{model.n_iter_}{ending}" if "n_iter" in results else None}


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return str(format_shape(value))
    if np.ndim(value):
        is_number = value.dtype.kind == "f"
        return format_array(value) if is_number else ", ".join(map(printable, plain(value)))
    return f"{value:.6g}"


def clusters(model: Any) -> list[Positions]:
    """The cluster of each position, along the modes that the model clusters."""
    if not hasattr(model, "labels_"):
        return []
    if isinstance(model, models.HypergraphCommunities):
        return [Positions("node", model.nodes_, {"cluster": model.labels_})]
    labels = dict(enumerate(model.labels_ if isinstance(model.labels_, list) else [model.labels_]))
    if len(getattr(model, "layer_labels_", ())) > 1:
        labels[2] = model.layer_labels_
    return [_along(model, mode, {"cluster": each}) for mode, each in labels.items()]


def cluster_lines(part: Positions) -> list[str]:
    """The size of each cluster, and its first members."""
    cluster = part.columns["cluster"]
    numbers, labels = np.unique(cluster), part.labels
    lines = ["", f"clusters of {printable(part.name)}"]
    for number in numbers[:_MOST_CLUSTERS]:
        members = np.flatnonzero(cluster == number)
        first = [at if labels is None else labels[at] for at in members[:_MOST_MEMBERS]]
        names = ", ".join(map(printable, plain(first))) + ", ..." * (len(members) > len(first))
        lines.append(f"{'none' if number < 0 else number:>5}  {f'({len(members)})':>7}  {names}")
    return lines + ["  ..."] * (len(numbers) > _MOST_CLUSTERS)


def table(model: Any, X: Any) -> list[Positions]:
    """Clusters, or else the factors of each mode, and the samples' scores where they match."""
    if found := clusters(model):
        return found
    if isinstance(model, models.TensorAR):
        return [
            _along(model, mode, _lag_columns(matrices))
            for mode, matrices in enumerate(zip(*model.coef_), 1)
        ]
    factors: list[Any]
    if isinstance(model, models.TensorICA):
        factors = [model.transform(X), model.mixing_]
    elif isinstance(model, models.MultiwayPCA):
        factors = [model.transform(X), *model.factors_]
    elif isinstance(model, models.CPFactorModel):
        factors = [model.factors_, *model.loadings_]
    elif isinstance(model, models.TensorFactorModel):
        factors = [None, *model.loadings_]
    elif isinstance(model, models.PrincipalSubspaces):
        factors = [None, *model.factors_]
    elif isinstance(model, models.TensorRegression):
        if model.coef_.ndim == 1:
            return [_along(model, 1, {"coef": model.coef_})]
        factors = [None, *model.factors_]
    else:
        factors = model.factors_
    return [
        _along(model, mode, numbered("component", np.asarray(factor)))
        for mode, factor in enumerate(factors)
        if factor is not None
    ]


def _lag_columns(matrices: tuple[Any, ...]) -> dict[str, Any]:
    by_lag = (numbered(f"lag_{lag}_from", matrix) for lag, matrix in enumerate(matrices, 1))
    return {name: column for columns in by_lag for name, column in columns.items()}


def _along(model: Any, axis: int, columns: dict[str, Any]) -> Positions:
    """Without names, modes are numbered as in the model's warnings, plots and saved factors."""
    if model.dims_ is None and (first := _FIRST_AXES.get(type(model).__name__)):
        return Positions(f"mode {axis - 1}" if axis else first, None, columns)
    return Positions.along(axis, model.dims_, model.coords_, columns)
