"""Symmetric modes, which make entries copies of each other: recognising them, and imposing them."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, pairwise
from operator import add, or_
from typing import Any

import numpy as np

from invariantc.arrays import Floats, Slices, Source, positions, zero_filled
from invariantc.arrays.rounding import rounding
from invariantc.arrays.symmetry import averaged, is_symmetric
from invariantc.graph.canonical import Symmetry, joined_modes, mode_groups
from invariantc.runtime.context import Context

_ENOUGH_PAIRS = 50_000  # a correlation is then known to 0.005
_SIGN_SLACK = 0.9  # of the agreement in sign that Gaussian entries would have


def alike_modes(shape: tuple[int, ...], are_alike: Callable[[int, int], bool]) -> Symmetry:
    """The classes of modes, given a test of two of one size."""
    symmetry = tuple(range(len(shape)))
    for first, second in combinations(range(len(shape)), 2):
        if (
            shape[first] == shape[second] > 1
            and (symmetry[first], symmetry[second]) == (first, second)
            and are_alike(first, second)
        ):
            symmetry = joined_modes(len(shape), [*mode_groups(symmetry), (first, second)])
    return symmetry


def exact_symmetry(data: Source, largest: float, context: Context) -> Symmetry:
    """The modes that are symmetric to within rounding, given the largest magnitude in ``data``.

    That is at least the rounding of single precision, in which the data may have been made.
    """
    tolerance = symmetry_tolerance(data.dtype)
    return alike_modes(
        data.shape, lambda *modes: is_symmetric(data, modes, largest, tolerance, context.scan_bytes)
    )


def symmetry_tolerance(dtype: np.dtype[Any]) -> float:
    """The relative difference that mirror images may have."""
    return max(rounding(dtype), rounding(np.dtype(np.float32)))


def near_symmetry(tensor: Source, correlation: float, context: Context) -> Symmetry:
    """The modes whose exchange leaves the tensor correlated with itself by more than this.

    Entries on the diagonal, and those whose mirror image is missing, say nothing either way.
    The signs must agree as well, or a few large entries could outvote all the others.
    """

    is_sparse = tensor.is_sparse

    def sums(first: int, second: int, block: Slices, values: Floats, mirror: Floats) -> Floats:
        index, both = positions(block), values * mirror
        counted = (index[first] != index[second]) & ~np.isnan(both)
        # Mirror images that a sparse tensor does not store count too.
        squares = values * values + np.square(values if is_sparse else mirror)
        parts = 2 * both, squares, np.sign(both), values != 0
        return np.array([part.sum(where=counted) for part in parts], float)

    def is_hopeless(totals: Floats) -> bool:
        products, squares, _, pairs = totals
        return bool(pairs > _ENOUGH_PAIRS and products < correlation * squares / 2)

    def are_alike(first: int, second: int) -> bool:
        measure, mirror = partial(sums, first, second), [tensor.mirrored(first, second)]
        totals = context.map_reduce(measure, tensor, np.zeros(4), add, mirror, is_hopeless)
        products, squares, agreement, pairs = totals
        of_signs = _SIGN_SLACK * 2 / np.pi * np.arcsin(correlation)  # as for Gaussian entries
        return bool(products > correlation * squares and agreement > of_signs * pairs)

    return alike_modes(tensor.shape, are_alike)


def symmetrized(tensor: Source, symmetry: Symmetry, context: Context) -> Source:
    """The average over all orders of the symmetric modes, of the entries that are not missing."""
    for group in mode_groups(symmetry):
        # Each pass over the average would be one over the file for each order of the modes.
        if tensor.layout and all(_is_mirrored(tensor, pair, context) for pair in pairwise(group)):
            continue
        for count, mode in enumerate(group[1:], start=1):
            tensor = context.held(averaged(tensor, group[:count], mode, context.scan_bytes))
    return tensor


def _is_mirrored(tensor: Source, modes: tuple[int, int], context: Context) -> bool:
    """Whether averaging over these two modes would change nothing but rounding."""
    tolerance = rounding(np.dtype(np.float64))

    def differs(_: Slices, values: Floats, mirror: Floats) -> bool:
        usual = float(np.median(np.abs(zero_filled(values))))
        return not np.allclose(values, mirror, tolerance, tolerance * usual, equal_nan=True)

    return not context.map_reduce(differs, tensor, False, or_, [tensor.mirrored(*modes)], bool)
