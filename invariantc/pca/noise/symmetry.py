"""Symmetric modes, which make entries copies of each other: recognising them, and imposing them."""

from collections.abc import Callable
from itertools import chain, combinations, pairwise
from operator import add, or_
from typing import Any, NamedTuple

import numpy as np

from invariantc.arrays import Floats, Slices, Source, positions, zero_filled
from invariantc.arrays.rounding import rounding
from invariantc.arrays.symmetry import averaged, is_symmetric
from invariantc.graph.canonical import Symmetry, joined_modes, mode_groups
from invariantc.graph.dsl import Index, Tensor, indices
from invariantc.graph.expression import contract
from invariantc.runtime.context import Context

_ENOUGH_PAIRS = 50_000  # a correlation is then known to 0.005
_LEAST_TIE = 0.1  # a correlation of mirror images; weak symmetric spikes give less
_TIE_BY_CHANCE = 4  # standard errors; noise passes them less than once in 10,000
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


class MirrorSums(NamedTuple):
    """Over the pairs of mirror images that two modes' exchange gives.

    Entries on the diagonal, and those whose mirror image is missing, say nothing either way.
    """

    products: float
    squares: float
    agreement: float
    pairs: float

    def are_correlated(self, correlation: float) -> bool:
        """Beyond this, on its side of zero. The signs must agree, lest a few entries decide."""
        side, of_signs = np.sign(correlation), _SIGN_SLACK * 2 / np.pi * np.arcsin(correlation)
        margins = self.products - correlation * self.squares, self.agreement - of_signs * self.pairs
        return all(side * margin > 0 for margin in margins)


def mirror_sums(
    tensor: Source, modes: tuple[int, int], least: float, context: Context
) -> MirrorSums:
    """It stops reading once the correlation is plainly below ``least`` in magnitude."""
    is_sparse, (first, second) = tensor.is_sparse, modes

    def sums(block: Slices, values: Floats, mirror: Floats) -> Floats:
        index, both = positions(block), values * mirror
        counted = (index[first] != index[second]) & ~np.isnan(both)
        # Mirror images that a sparse tensor does not store count too.
        squares = values * values + np.square(values if is_sparse else mirror)
        parts = 2 * both, squares, np.sign(both), values != 0
        return np.array([part.sum(where=counted) for part in parts], float)

    def is_hopeless(totals: Floats) -> bool:
        products, squares, _, pairs = totals
        return bool(pairs > _ENOUGH_PAIRS and abs(products) < least * squares / 2)

    mirror = [tensor.mirrored(first, second)]
    return MirrorSums(*context.map_reduce(sums, tensor, np.zeros(4), add, mirror, is_hopeless))


def near_symmetry(tensor: Source, correlation: float, context: Context) -> Symmetry:
    """The modes whose exchange leaves the tensor correlated with itself by more than this."""
    return alike_modes(
        tensor.shape,
        lambda i, j: mirror_sums(tensor, (i, j), correlation, context).are_correlated(correlation),
    )


def tied_modes(tensor: Source, symmetry: Symmetry, context: Context) -> tuple[int, ...]:
    """Those in which entries depend on each other by more than ``symmetry`` says.

    Their mirror images are correlated, as antisymmetric ones are, or they form symmetric matrices
    with a skewed spectrum.
    """

    def are_tied(first: int, second: int) -> bool:
        if symmetry[first] == symmetry[second]:
            is_matrix = matrix_modes(symmetry) == (first, second)
            return is_matrix and bool(spectral_skewness(tensor, (first, second), context))
        sums = mirror_sums(tensor, (first, second), _LEAST_TIE, context)
        least = max(_LEAST_TIE, _TIE_BY_CHANCE * np.sqrt(2 / max(sums.pairs, 1)))
        return least < 1 and (sums.are_correlated(least) or sums.are_correlated(-least))

    return tuple(sorted(chain(*mode_groups(alike_modes(tensor.shape, are_tied)))))


def matrix_modes(symmetry: Symmetry) -> tuple[int, ...]:
    """The rows and the columns, if the tensor is a stack of symmetric matrices."""
    groups = mode_groups(symmetry)
    return groups[0] if [len(group) for group in groups] == [2] else ()


def spectral_skewness(tensor: Source, pair: tuple[int, ...], context: Context) -> float:
    """That of the eigenvalues of the matrices in two symmetric modes, less what chance gives."""
    if tensor.is_sparse or not (variance := context.energy(tensor) / tensor.size):
        return 0.0
    own, size = {mode: Index(f"m{mode}") for mode in range(tensor.ndim)}, tensor.shape[pair[0]]
    i, j, k = indices("i j k")
    T = Tensor(tensor.ndim)
    first, second, third = (
        T[list((own | dict(zip(pair, ends))).values())] for ends in [(i, j), (j, k), (k, i)]
    )
    [program] = context.reserve([(contract(first * second * third), {"T": tensor.spec})])
    cubes = float(program.run({"T": tensor})[0])
    skewness = cubes * size / tensor.size / (size * variance) ** 1.5
    by_chance = _TIE_BY_CHANCE * np.sqrt(12 / tensor.size)
    return float(skewness - np.clip(skewness, -by_chance, by_chance))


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
