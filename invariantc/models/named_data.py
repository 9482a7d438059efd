"""Labelled and sparse data, put in the order and the form that an estimator computes with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from invariantc.arrays import LabelledTensor, SparseTensor, is_sparse
from invariantc.arrays.conversion import LazyTensor, as_tensor, has_chunks, whole, within
from invariantc.arrays.labels import data_and_gaps, unlabelled
from invariantc.arrays.modes import Mode, Modes, check_paired, first_difference, modes_of
from invariantc.arrays.pytorch import as_array
from invariantc.arrays.streamed import streamed_if_large
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.views import Takes, selected, transposed
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.errors import DataError, LimitError, ShapeError
from invariantc.runtime.device import is_torch

_COPIES = 8  # of its data, that a fit may hold
_SHOWN_LABELS = 5
_BY_POSITION = "Or pass the plain data, which are matched by position."


def is_frame(given: Any) -> bool:
    """Whether this is a data frame of any library, such as pandas, Polars or Arrow."""
    return hasattr(type(given), "columns")


def first_labels(labels: NDArray[Any]) -> str:
    """For a message."""
    more = f" and {len(labels) - _SHOWN_LABELS} more" * (len(labels) > _SHOWN_LABELS)
    return ", ".join(repr(str(label)) for label in labels[:_SHOWN_LABELS]) + more


def is_stored(data: Any) -> bool:
    """Whether these are data without labels that are read on demand, as from a file."""
    # A frame's columns are attributes too, and one may be named chunks.
    return (has_chunks(data) and not is_frame(data)) or isinstance(data, LazyTensor)


def check_holdable(given: Any, owner: str) -> None:
    """Refuse data in a file or on a cluster that would leave a fit no room in this machine."""
    data, room = data_and_gaps(given, "X")[0], resolve_limit(None)
    if not (is_stored(data) or (isinstance(data, np.ndarray) and within(data, 0) is not data)):
        return
    if (needed := ENTRY_BYTES * prod(data.shape)) > room:
        raise LimitError(
            f"{owner} holds its data in memory, but X would take {needed:.3g} bytes, and there is "
            f"room for {room:.3g}. Tucker reads a tensor block by block: compress X with it first, "
            "or fit a part of X."
        )


def in_memory(data: Any) -> Any:
    """Data without labels, read once and in their own type if they are not in memory."""
    if not is_stored(data):
        return data
    source = as_tensor(data, "X")
    return source[whole(source.shape)]


def plain_responses(y: Any) -> Any:
    """Responses that are labelled, in a file or in a PyTorch tensor, as an array."""
    data = unlabelled(y, "y")
    if is_torch(data):
        return as_array(data, "y")
    if not is_stored(data):
        return data
    return in_memory(data) if np.dtype(data.dtype).kind in "biuf" else np.asarray(data)  # or text


def dense_data(given: Any, owner: str, memory_limit: float | None) -> Any:
    """For a model that reads every entry: the data without labels, formed if they are sparse."""
    data = unlabelled(given, "X")
    if is_torch(data):
        return as_array(data, "X")
    # scikit-learn's rule is that a model which is not sparse refuses SciPy's matrices.
    if not is_sparse(data) or (issparse(data) and data.ndim < 3):
        return data
    tensor, room = SparseTensor.of(data), resolve_limit(memory_limit) // _COPIES
    if (needed := ENTRY_BYTES * prod(tensor.shape)) > room:
        raise LimitError(
            f"X is sparse, but {owner} computes with every entry, and an array of shape "
            f"{tensor.shape} would take {needed:.3g} bytes; it has room for {room:.3g}. "
            "recover_all fits spikes to the sparse tensor, zeros included, and TensorCompletion "
            "fits the stored entries alone."
        )
    return tensor.form().astype(tensor.dtype, copy=False)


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
    trouble = f"one has {len(given.labels)} and the other {len(wanted.labels)}"
    if len(given.labels) == len(wanted.labels):
        if not (difference := first_difference(given, wanted)):
            return None
        ours, theirs = np.argsort(given.labels), np.argsort(wanted.labels)
        labels, trouble = given.labels[ours], difference
        if (labels == wanted.labels[theirs]).all() and (labels[1:] != labels[:-1]).all():
            return ours[np.argsort(theirs)]
    raise DataError(
        f"mode {given.name!r} of X must have the same labels as {reference}, in any order, "
        f"but {trouble}. Select those, as xarray's sel and reindex do. {_BY_POSITION}"
    )


def rearranged(data: Any, axes: Sequence[int], takes: Takes, limit: int | None = None) -> Any:
    """The data with their axes in this order, and then permuted along some of those."""
    if is_sparse(data):
        tensor = SparseTensor.of(data)
        indices = tensor.indices[:, list(axes)]
        for place, take in takes.items():
            indices[:, place] = np.argsort(take)[indices[:, place]]
        return SparseTensor(indices, tensor.values, [tensor.shape[axis] for axis in axes])
    source = as_tensor(data, "X")
    if is_stored(source) and not takes:
        return transposed(source, axes)
    if limit and takes and (large := streamed_if_large(source, limit)):
        return selected(transposed(source, axes), takes, large.scan_bytes)
    array = in_memory(source).transpose(axes)
    for place, take in takes.items():
        array = array.take(take, axis=place)
    return array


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
