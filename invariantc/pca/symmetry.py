"""Symmetric modes, which make entries copies of each other: recognising them, and imposing them."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from invariantc.graph.canonical import Symmetry, joined_modes, mode_groups
from invariantc.pca.sparse_treatments import averaged
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import (
    Floats,
    Slices,
    Source,
    exchanged,
    positions,
    read,
)
from invariantc.runtime.sparse import SparseTensor
from invariantc.runtime.symmetry import is_symmetric, rounding

_ENOUGH_PAIRS = 50_000
_SAMPLED = 128
_MARGIN = 0.9


def _classes(shape: tuple[int, ...], are_alike: Callable[[int, int], bool]) -> Symmetry:
    symmetry = tuple(range(len(shape)))
    for first, second in combinations(range(len(shape)), 2):
        if (
            shape[first] == shape[second] > 1
            and (symmetry[first], symmetry[second]) == (first, second)
            and are_alike(first, second)
        ):
            symmetry = joined_modes(len(shape), [*mode_groups(symmetry), (first, second)])
    return symmetry


def exact_symmetry(data: Source, largest: float, space: Workspace) -> Symmetry:
    """The modes that are symmetric to within rounding, given the largest magnitude in ``data``.

    That is at least the rounding of single precision, in which the data may have been made.
    """
    tolerance = _tolerance(data.dtype)
    return _classes(
        data.shape, lambda *modes: is_symmetric(data, modes, largest, tolerance, space.scan_bytes)
    )


def sampled_symmetry(tensor: Source, dtype: np.dtype[Any], random: np.random.Generator) -> Symmetry:
    """The same, judged by a fixed number of entries."""
    places = random.integers(tensor.shape, size=(_SAMPLED, len(tensor.shape))).tolist()
    cells = [tuple(slice(index, index + 1) for index in place) for place in places]
    values = [read(tensor, cell).item() for cell in cells]
    tolerance = _tolerance(dtype) * max(map(abs, values))

    def are_alike(first: int, second: int) -> bool:
        mirrors = (exchanged(tensor, cell, first, second).item() for cell in cells)
        return tolerance > 0 and all(abs(a - b) <= tolerance for a, b in zip(values, mirrors))

    return _classes(tensor.shape, are_alike)


def _tolerance(dtype: np.dtype[Any]) -> float:
    return max(rounding(dtype), rounding(np.dtype(np.float32)))


def near_symmetry(tensor: Source, correlation: float, space: Workspace) -> Symmetry:
    """The modes whose exchange leaves the tensor correlated with itself by more than this.

    Entries on the diagonal, and those whose mirror image is missing, say nothing either way.
    The signs must agree as well, or a few large entries could outvote all the others.
    """

    def are_alike(first: int, second: int) -> bool:
        products = squares = agreement = 0.0
        pairs = 0
        for block, values in space.scan(tensor):
            index, mirror = positions(block), exchanged(tensor, block, first, second)
            both = values * mirror
            counted = (index[first] != index[second]) & ~np.isnan(both)
            products += 2 * both.sum(where=counted)
            squares += (values * values + mirror * mirror).sum(where=counted)
            if isinstance(tensor, SparseTensor):  # mirror images that are not stored count too
                squares = 2 * (values * values).sum(where=counted)
            agreement += np.sign(both).sum(where=counted)
            pairs += int(np.count_nonzero(counted & (values != 0)))
            if pairs > _ENOUGH_PAIRS and products < correlation * squares / 2:
                break
        of_signs = _MARGIN * 2 / np.pi * np.arcsin(correlation)  # as for Gaussian entries
        return bool(products > correlation * squares and agreement > of_signs * pairs)

    return _classes(tensor.shape, are_alike)


def symmetrized(tensor: Source, symmetry: Symmetry, space: Workspace) -> Source:
    """The average over all orders of the symmetric modes, of the entries that are not missing."""
    for group in mode_groups(symmetry):
        for count, mode in enumerate(group[1:], start=1):
            others = group[: count + 1]
            if isinstance(tensor, SparseTensor):
                tensor = averaged(tensor, others, mode)
            else:
                tensor = space.derive(tensor.shape, partial(_average, tensor, others, mode))
    return tensor


def _average(tensor: Source, others: Iterable[int], mode: int, block: Slices) -> Floats:
    total, observed = np.zeros((2, *(cut.stop - cut.start for cut in block)))
    for other in others:
        values = exchanged(tensor, block, other, mode)
        present = ~np.isnan(values)
        np.add(total, values, out=total, where=present)
        observed += present
    average: Floats = np.full_like(total, np.nan)
    np.divide(total, observed, out=average, where=observed > 0)
    return average
