"""What ``fit`` prints of a fitted estimator, and its table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.cli.report import format_array, format_shape, printable
from invariantc.io.positions import Positions, numbered
from invariantc.io.results import plain
from invariantc.models.base import ContractionEstimator
from invariantc.models.state import fitted_state

_PRINTED_CLUSTERS = 20  # about a screen of lines; the CSV table has them all
_PRINTED_MEMBERS = 6  # short labels that fit on a cluster's line


def results_of(model: ContractionEstimator) -> dict[str, Any]:
    """The public attributes, without their final underscore."""
    return {
        name.removesuffix("_"): value
        for name, value in fitted_state(model).items()
        if name.endswith("_") and name != "feature_names_in_"  # the labels repeat those
    }


def summary(model: ContractionEstimator) -> dict[str, str | None]:
    """The few numbers that describe a fit."""
    rows = {title: _shown(each) for title, each in model._summary_rows().items()}
    converged = getattr(model, "converged_", None)
    ending = {True: ", converged", False: ", did NOT converge", None: ""}[converged]
    return {**rows, "iterations": f"{model.n_iter_}{ending}" if hasattr(model, "n_iter_") else None}


def _shown(value: Any) -> str | None:
    if isinstance(value, str | None):
        return value
    if isinstance(value, list):
        return ", ".join(str(_shown(each)) for each in value)
    if isinstance(value, tuple):
        return str(format_shape(value))
    if np.ndim(value):
        is_number = value.dtype.kind == "f"
        return format_array(value) if is_number else ", ".join(map(printable, plain(value)))
    return f"{value:.6g}"


def clusters(model: ContractionEstimator) -> list[Positions]:
    """The cluster of each position, along the modes that the model clusters."""
    return [
        Positions(*model._axis_labels(axis), {"cluster": labels})
        for axis, labels in model._cluster_labels().items()
    ]


def cluster_lines(part: Positions) -> list[str]:
    """The size of each cluster, and its first members."""
    cluster = part.columns["cluster"]
    numbers, labels = np.unique(cluster), part.labels
    lines = ["", f"clusters of {printable(part.name)}"]
    for number in numbers[:_PRINTED_CLUSTERS]:
        members = np.flatnonzero(cluster == number)
        first = [at if labels is None else labels[at] for at in members[:_PRINTED_MEMBERS]]
        names = ", ".join(map(printable, plain(first))) + ", ..." * (len(members) > len(first))
        lines.append(f"{'none' if number < 0 else number:>5}  {f'({len(members)})':>7}  {names}")
    return lines + ["  ..."] * (len(numbers) > _PRINTED_CLUSTERS)


def table(model: ContractionEstimator, X: Any) -> list[Positions]:
    """Clusters, or else the model's own columns, such as the factors of each mode."""
    return clusters(model) or [
        Positions(*model._axis_labels(axis), _as_vectors(columns))
        for axis, columns in model._result_columns(X).items()
    ]


def _as_vectors(columns: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """With the columns of each matrix numbered."""
    vectors: dict[str, NDArray[Any]] = {}
    for name, values in columns.items():
        array = np.asarray(values)
        vectors |= numbered(name, array) if array.ndim == 2 else {name: array}
    return vectors
