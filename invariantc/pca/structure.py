"""Symmetric and centred modes, which tie entries together: recognising them, and undoing that."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from invariantc.graph.canonical import Symmetry, joined_modes, mode_groups
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import (
    Floats,
    Slices,
    Source,
    blocks,
    exchanged,
    is_symmetric,
    read,
    rounding,
)

_ENOUGH_FIBRES = 2000
_BEYOND_CHANCE = 1e-6


def stored_rounding(tensor: NDArray[Any]) -> float:
    """The rounding of the tensor's type, or of single precision, in which it may have been made."""
    return max(rounding(tensor.dtype), rounding(np.dtype(np.float32)))


def zero_filled(values: Floats) -> Floats:
    """A copy with zero for NaN."""
    return np.where(np.isnan(values), 0.0, values)


def find_symmetry(tensor: Source, largest: float, tolerance: float, space: Workspace) -> Symmetry:
    """The modes whose exchange changes the tensor by less than ``tolerance``, in norm."""
    shape = tensor.shape
    symmetry = tuple(range(len(shape)))
    for first, second in combinations(range(len(shape)), 2):
        if (
            shape[first] == shape[second] > 1
            and (symmetry[first], symmetry[second]) == (first, second)
            and is_symmetric(tensor, (first, second), largest, tolerance, space.scan_bytes)
        ):
            symmetry = joined_modes(len(shape), [*mode_groups(symmetry), (first, second)])
    return symmetry


def symmetrized(tensor: Source, symmetry: Symmetry, space: Workspace) -> Source:
    """The average over all orders of the symmetric modes, of the entries that are not missing."""
    for group in mode_groups(symmetry):
        for count, mode in enumerate(group[1:], start=1):
            tensor = space.derive(tensor.shape, partial(_average, tensor, group[: count + 1], mode))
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


@dataclass(frozen=True)
class Fibres:
    """What the fibres along one mode say of its history.

    Attributes
    ----------
    ratio
        The squared sums over the sums of squares: near 1 for independent entries, 0 if centred.
    effective, count
        The number of fibres, weighted by their energy and not.
    """

    length: int
    ratio: float
    effective: float
    count: int

    def are_centred(self, below: float) -> bool:
        """Whether the ratio is below a bound, and too small to be chance."""
        half = self.effective / 2
        return self.ratio < below and gammainc(half, self.ratio * half) < _BEYOND_CHANCE

    @property
    def have_one_norm(self) -> bool:
        """Whether the norms vary far less than those of Gaussian fibres do."""
        return self.count > 10 and self.effective > self.count * (1 - 0.01 / self.length)


def measure_fibres(tensor: Source, mode: int, space: Workspace) -> Fibres:
    """Sum along ``mode``, over as many fibres as it takes to be sure. Missing entries are zero."""
    shape = tensor.shape
    squared_sums = energy = squared_energy = 0.0
    count = 0
    sums: Any = 0.0
    norms: Any = 0.0
    for *others, along in blocks(
        (*shape[:mode], *shape[mode + 1 :], shape[mode]), space.scan_bytes
    ):
        values = zero_filled(read(tensor, (*others[:mode], along, *others[mode:])))
        sums, norms = sums + values.sum(mode), norms + np.square(values).sum(mode)
        if along.stop == shape[mode]:
            squared_sums += np.square(sums).sum()
            energy += norms.sum()
            squared_energy += np.square(norms).sum()
            count += int(np.count_nonzero(norms))
            sums = norms = 0.0
            if energy**2 > _ENOUGH_FIBRES * squared_energy:
                break
    if not squared_energy:
        return Fibres(shape[mode], 1.0, 0.0, 0)
    return Fibres(shape[mode], squared_sums / energy, energy**2 / squared_energy, count)


def whole_classes(modes: Iterable[int], classes: Symmetry) -> tuple[int, ...]:
    """``modes``, with every mode that must keep the same size as one of them."""
    names = {classes[mode] for mode in modes}
    return tuple(mode for mode, name in enumerate(classes) if name in names)


def differenced(tensor: Source, modes: Iterable[int], space: Workspace) -> Source:
    """Each slice in the first half of a mode, less its partner in the second, over root two.

    Whatever was subtracted from a whole fibre cancels, and disjoint pairs stay independent.
    """
    for mode in modes:
        shape = (*tensor.shape[:mode], tensor.shape[mode] // 2, *tensor.shape[mode + 1 :])
        tensor = space.derive(shape, partial(_difference, tensor, mode))
    return tensor


def _difference(tensor: Source, mode: int, block: Slices) -> Floats:
    half, cut = tensor.shape[mode] // 2, block[mode]
    partner = (*block[:mode], slice(cut.start + half, cut.stop + half), *block[mode + 1 :])
    result: Floats = (read(tensor, block) - read(tensor, partner)) / np.sqrt(2)
    return result
