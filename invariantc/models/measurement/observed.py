"""The observed entries of a tensor, from whatever form they come in, and what they can pin down."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from invariantc.arrays import Floats, SparseTensor, as_tensor, is_sparse, unmasked
from invariantc.arrays.labels import data_and_gaps
from invariantc.compiler.ir.spec import checked_shape
from invariantc.errors import DataError, ShapeError
from invariantc.models.named_data import plain_responses
from invariantc.models.real_data import real_array, sample_weights


def checked_indices(given: ArrayLike, shape: Sequence[int] | None = None) -> NDArray[np.intp]:
    """Coordinates with a row for each entry, within ``shape`` if that is known."""
    indices = np.asarray(real_array(given, "indices"))
    if indices.ndim != 2 or (shape and indices.shape[1] != len(shape)):
        raise ShapeError(
            f"the indices need a row for each entry and a column for each "
            f"{f'of the {len(shape)} modes' if shape else 'mode'}; their shape is {indices.shape}."
        )
    with np.errstate(invalid="ignore"):
        whole = indices.astype(np.intp, copy=False) if indices.dtype.kind in "iuf" else None
    if whole is None or (whole != indices).any():
        raise DataError("the indices must be whole numbers.")
    if (outside := (whole < 0) | (whole >= (shape or np.inf))).any():
        row = int(outside.any(axis=1).argmax())
        raise ShapeError(
            f"the indices {tuple(whole[row].tolist())} in row {row} are out of range"
            f"{f' for the shape {tuple(shape)}' if shape else ''}. They count from 0."
        )
    return whole


def observed_entries(X: Any, y: ArrayLike | None, shape: Sequence[int] | None) -> SparseTensor:
    """From an array with NaN or a mask, a COO array, or coordinates ``X`` with values ``y``."""
    shape = None if shape is None else checked_shape(shape)
    X, _ = data_and_gaps(X)
    if y is not None and is_sparse(X):
        raise DataError("X is sparse, so it holds its own values. Leave y out.")
    if y is not None:
        indices = checked_indices(X, shape)
        sizes = shape or (indices.max(axis=0, initial=0) + 1).tolist()
        entries = SparseTensor(indices, real_array(plain_responses(y), "y"), sizes)
    elif is_sparse(X):
        entries = SparseTensor.of(X)
    else:
        tensor = as_tensor(real_array(X, "X")).to_array()
        is_seen = ~np.isnan(tensor)
        entries = SparseTensor(np.argwhere(is_seen), tensor[is_seen], tensor.shape)
    if (is_infinite := np.isinf(entries.values)).any():
        where = tuple(entries.indices[is_infinite.argmax()].tolist())
        raise DataError(f"the tensor has an infinite entry at {where}. Mark missing ones by NaN.")
    if not (is_seen := ~np.isnan(entries.values)).all():
        entries = SparseTensor(entries.indices[is_seen], entries.values[is_seen], entries.shape)
    if len(entries.shape) < 2:
        raise ShapeError(f"the tensor needs at least 2 axes; its shape is {entries.shape}.")
    if shape and tuple(entries.shape) != shape:
        raise ShapeError(f"the tensor has the shape {entries.shape}, but {shape} is expected.")
    return entries


def entry_weights(X: Any, y: ArrayLike, sample_weight: ArrayLike, shape: Sequence[int]) -> Floats:
    """The weights of the rows of coordinates, in the order of their :func:`observed_entries`."""
    values = unmasked(real_array(plain_responses(y), "y"))
    weights = np.asarray(sample_weights(sample_weight, len(values)))
    return observed_entries(X, np.where(np.isnan(values), np.nan, weights), shape).values


def slice_counts(entries: SparseTensor) -> list[NDArray[np.intp]]:
    """For each mode, the number of entries in each slice. Refuses a slice without any."""
    if len(entries.values) < 2:
        raise DataError(f"at least 2 entries must be observed; there are {len(entries.values)}.")
    counts = []
    for mode, (column, size) in enumerate(zip(entries.indices.T, entries.shape)):
        # Among the first n + 1 slices one is empty, so a huge dimension need not be counted.
        most = min(size, len(column) + 1)
        counts.append(np.bincount(column[column < most], minlength=most))
        if not counts[-1].all():
            raise DataError(
                f"slice {counts[-1].argmin()} of mode {mode} has no observed entry, so nothing "
                "can be said of it. Drop the empty slices, or observe some entries in each."
            )
    return counts


def group_count(entries: SparseTensor) -> int:
    """Into how many groups the slices fall, such that no observed entry joins two."""
    starts = np.cumsum([0, *entries.shape])
    labels, size = np.arange(starts[-1]), int(starts[-1])
    for mode in range(1, len(entries.shape)):
        ends = labels[entries.indices[:, 0]], labels[entries.indices[:, mode] + starts[mode]]
        graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(size, size))
        size, merged = connected_components(graph, directed=False)
        labels = merged[labels]
    return size
