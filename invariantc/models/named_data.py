"""Labelled and sparse data, put in the order and the form that an estimator computes with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from invariantc.arrays import (
    LabelledTensor,
    Source,
    SparseTensor,
    as_source,
    for_host,
    in_memory,
    is_sparse,
    is_stored,
    modes_of,
    source_of,
    unlabelled,
    whole,
)
from invariantc.arrays.labels import data_and_gaps
from invariantc.arrays.modes import Mode, Modes, check_paired, first_difference
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.views import Takes, selected, transposed
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import DataError, LimitError, ShapeError
from invariantc.runtime.context import Context

_COPIES_IN_A_FIT = 12  # of its tensor, that "auto" holds at most: scaled, capped and residuals
_COPIES_OF_FORMED = 8  # that a fit is allowed of a sparse tensor which it has to form
SHOWN_LABELS = 5  # in a message, as scikit-learn shows of feature names
_BY_POSITION = "Or pass the plain data, which are matched by position."


def first_labels(labels: NDArray[Any]) -> str:
    """For a message."""
    more = f" and {len(labels) - SHOWN_LABELS} more" * (len(labels) > SHOWN_LABELS)
    return ", ".join(repr(str(label)) for label in labels[:SHOWN_LABELS]) + more


def check_holdable(given: Any, owner: str) -> None:
    """Refuse data in a file or on a cluster that would leave a fit no room in this machine."""
    data, room = data_and_gaps(given, "X")[0], resolve_limit(None)
    is_elsewhere = is_stored(data) or (
        isinstance(data, np.ndarray) and source_of(data).within(0).layout
    )
    if is_elsewhere and (needed := ENTRY_BYTES * prod(data.shape)) > room:
        raise LimitError(
            f"{owner} holds its data in memory, but X would take {needed:.3g} bytes, and there is "
            f"room for {room:.3g}. Tucker reads a tensor block by block, as CP does: compress X "
            "with it first, or fit a part of X."
        )


def has_room_for(entries: int, limit: int) -> bool:
    """Whether a fit can work on a tensor of so many in memory."""
    return _COPIES_IN_A_FIT * ENTRY_BYTES * entries <= limit


def streamed_if_large(source: Source, limit: int) -> Source | None:
    """``None`` if a fit has room for the tensor in memory, and it is not on a cluster."""
    return None if has_room_for(source.size, limit) and not source.is_remote else source.streamed()


def plain_responses(y: Any) -> Any:
    """Responses that are labelled, in a file or in a PyTorch tensor, as an array."""
    data = unlabelled(y, "y")
    is_text = is_stored(data) and np.dtype(data.dtype).kind not in "biuf"
    return np.asarray(data) if is_text else in_memory(data, "y")


def dense_data(given: Any, owner: str, limit: int | None) -> Any:
    """For a model that reads every entry: the data without labels, formed if they are sparse.

    They are read into memory, unless the model streams them within a ``limit``.
    """
    data = unlabelled(given, "X")
    # scikit-learn's rule is that a model which is not sparse refuses SciPy's matrices.
    if not is_sparse(data) or (issparse(data) and data.ndim < 3):
        return for_host(data) if limit else in_memory(data, "X")
    tensor, room = SparseTensor.of(data), resolve_limit(limit) // _COPIES_OF_FORMED
    if (needed := ENTRY_BYTES * tensor.size) > room:
        raise LimitError(
            f"X is sparse, but {owner} computes with every entry, and an array of shape "
            f"{tensor.shape} would take {needed:.3g} bytes; it has room for {room:.3g}. "
            "CP, Tucker and ODECO fit the sparse tensor, zeros included, and TensorCompletion "
            "fits the stored entries alone."
        )
    return tensor.form().astype(tensor.dtype, copy=False)


def with_nan(given: Any) -> Any:
    """Data that list only their observed entries, as an array with NaN for the others."""
    data, gaps = data_and_gaps(given, "X")
    return data.with_attributes(has_gaps=True).to_array() if gaps else given


def aligned(given: Any, fitted: Modes, free: int | None, limit: int | None = None) -> Any:
    """New data with their named modes, and the labels along each, in the order of the fit.

    The ``free`` mode, such as that of the samples, may have any name and labels. Data that a
    fit within ``limit`` bytes would stream are rearranged as they are read.
    """
    modes = modes_of(given)
    wanted = {place: mode for place, mode in enumerate(fitted) if place != free}
    if not modes or not wanted:
        return given
    axes = _axes(modes, wanted)
    takes = {place: positions(modes[axes[place]], mode) for place, mode in wanted.items()}
    return reordered(given, axes, takes, limit)


def reordered(
    given: Any, axes: Sequence[int], takes: Mapping[int, NDArray[np.intp] | None], limit: int | None
) -> Any:
    """Named data with their modes in this order, and then permuted along some of those."""
    moved = {place: take for place, take in takes.items() if take is not None}
    if not moved and list(axes) == sorted(axes):
        return given
    modes, (data, gaps) = modes_of(given), data_and_gaps(given, "X")
    dims = tuple(modes[axis].name for axis in axes)
    coords = {
        dims[place]: labels[moved.get(place, slice(None))]
        for place, axis in enumerate(axes)
        if (labels := modes[axis].labels) is not None
    }
    named = given if isinstance(given, LabelledTensor) else LabelledTensor(data, dims, missing=gaps)
    return replace(named, data=rearranged(data, axes, moved, limit), dims=dims, coords=coords)


def _axes(modes: Modes, wanted: dict[int, Mode]) -> list[int]:
    """For each mode of the fit, the axis of the new data that it is."""
    names, rest = [mode.name for mode in modes], list(range(len(modes)))
    if all(names[place : place + 1] == [mode.name] for place, mode in wanted.items()):
        return rest
    found = {}
    for place, mode in wanted.items():
        if not (axes := [axis for axis in rest if names[axis] == mode.name]):
            raise ShapeError(
                f"the model was fitted to a mode {mode.name!r}, but X has the modes "
                f"{tuple(names)}. Rename them. {_BY_POSITION}"
            )
        found[place] = axes[0]
        rest.remove(axes[0])
    if len(modes) <= max(wanted):
        raise ShapeError(
            f"X has only the modes {tuple(names)}. It needs one more, for the samples or the time "
            "steps, even if there is just one."
        )
    return [found[place] if place in found else rest.pop(0) for place in range(len(modes))]


def positions(given: Mode, wanted: Mode, reference: str = "in the fit") -> NDArray[np.intp] | None:
    """Where each wanted label is among those given, or ``None`` if nothing has to move."""
    if given.labels is None or wanted.labels is None:
        return None
    mismatch = f"one has {len(given.labels)} and the other {len(wanted.labels)}"
    if len(given.labels) == len(wanted.labels):
        if not (difference := first_difference(given, wanted)):
            return None
        ours, theirs = np.argsort(given.labels), np.argsort(wanted.labels)
        labels, mismatch = given.labels[ours], difference
        if (labels == wanted.labels[theirs]).all() and (labels[1:] != labels[:-1]).all():
            return ours[np.argsort(theirs)]
    raise DataError(
        f"mode {given.name!r} of X must have the same labels as {reference}, in any order, "
        f"but {mismatch}. Select those, as xarray's sel and reindex do. {_BY_POSITION}"
    )


def rearranged(data: Any, axes: Sequence[int], takes: Takes, limit: int | None = None) -> Any:
    """The data with their axes in this order, and then permuted along some of those."""
    view = transposed(as_source(data, "X"), axes)
    if view.is_sparse or (view.layout and not takes):
        return selected(view, takes, 0) if takes else view
    if limit and takes and (large := streamed_if_large(view, limit)):
        return selected(large, takes, Context(limit).scan_bytes)
    return selected(source_of(view[whole(view.shape)]), takes, 0).operand(load=True)


def check_time_order(given: Any, owner: str) -> None:
    """Refuse a series whose steps, along axis 0, a reader has sorted without knowing them."""
    if not isinstance(given, LabelledTensor) or not set(given.dims[:1]) & set(given.unordered):
        return
    time = modes_of(given)[0]
    if time.labels is not None and len(time.labels) > 1:
        raise DataError(
            f"{owner} needs its steps in time order, but the labels of {time.name!r} do not tell "
            f"it, and were sorted as {first_labels(time.labels)}. Load the file with sort=False to "
            "keep its order, give several files as a list, or write the times as numbers or ISO "
            "dates. If time is another mode, put that first."
        )


def check_responses(X: Any, y: Any) -> None:
    """Refuse named responses that are not those of the samples along axis 0, in their order."""
    if (modes := modes_of(X)) and (responses := modes_of(y)):
        name = responses[0].name
        if name != modes[0].name and name in (mode.name for mode in modes):
            raise ShapeError(
                f"y lies along {name!r}, but the samples of X are its first mode, "
                f"{modes[0].name!r}. Put them first, as in X.transpose({name!r}, ...)."
            )
        check_paired([("X", modes[0]), ("y", responses[0])])
