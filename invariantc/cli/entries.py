"""The entries that ``predict`` asks of a completed tensor."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import invariantc as ic
from invariantc.arrays import is_sparse, modes_of
from invariantc.arrays.labels import data_and_gaps
from invariantc.cli.fit_data import places_among, with_names_like
from invariantc.cli.inputs import Reading
from invariantc.summaries.tables import Table


def listed_entries(
    model: Any, file: Path, reading: Reading, reshaping: str | None
) -> tuple[Any, NDArray[np.float64], Table]:
    """The file's tensor; the fitted value of each entry that it has; and a row for each."""
    if reshaping:
        raise ic.InvariantError("--fold and --modes do not apply to tensor-completion here.")
    X, order = with_names_like(reading.tensor(file), model), len(model.shape_)
    if len(X.shape) != order:
        raise ic.ShapeError(
            f"{file} must list entries of a tensor of order {order}, as a long table or a .tns "
            f"file does, but it was read as one of shape {X.shape}."
        )
    if is_sparse(data := data_and_gaps(X)[0]):
        places, values = data.indices, data.values
    else:
        array = np.asarray(data, float)
        places, values = np.argwhere(~np.isnan(array)), array[~np.isnan(array)]
    modes, axes = modes_of(X), [model._axis_labels(axis) for axis in range(order)]
    names = [mode.name for mode in modes]
    is_named = model.dims_ and names != list(model.dims_) and set(names) == set(model.dims_)
    columns = []
    for axis, (name, labels) in enumerate(axes):
        own = names.index(name) if is_named else axis
        given = modes[own].labels if modes else None
        is_matched = labels is not None and given is not None
        columns.append(
            places_among(given, labels, name)[places[:, own]] if is_matched else places[:, own]
        )
    places = np.column_stack(columns)
    predicted = model.predict(places)
    keys = [(k, at if own is None else own[at]) for (k, own), at in zip(axes, columns)]
    return (
        X,
        predicted,
        Table("entries", [*keys, ("value", values), ("prediction", predicted)], keys=order),
    )
