"""Centring, which ties the entries of a fibre together: recognising it, and undoing that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from invariantc.errors import DataError
from invariantc.graph.canonical import Symmetry
from invariantc.pca.sparse_treatments import fibre_sums, paired_differences
from invariantc.pca.workspace import Workspace
from invariantc.runtime.arrays import (
    Floats,
    Slices,
    Source,
    blocks,
    entrywise,
    positions,
    read,
    zero_filled,
)
from invariantc.runtime.sparse import SparseTensor

CENTRED = 1e-3
"""With sigma nothing is missing, so centring leaves a ratio that is zero but for rounding."""

_ENOUGH_FIBRES = 20_000
_BEYOND_CHANCE = 1e-6
_UNLIKELY = 1e-3
_CONTRASTS = 24
_CANCELS = 0.6
_MARGIN = 0.95
_SAMPLED = 16
_NEGLIGIBLE = 8  # centring fibres longer than this times the root of the size changes nothing
_PAIRINGS = 8
_CHANCE_LOSS = 5


@dataclass(frozen=True)
class Fibres:
    """What the fibres along some modes say of their history.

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

    def are_centred(self, below: float, chance: float) -> bool:
        """Whether the ratio is below a bound, and too small to be chance."""
        half = self.effective / 2
        return self.ratio < below and gammainc(half, self.ratio * half) < chance

    @property
    def have_one_norm(self) -> bool:
        """Whether the norms vary far less than those of Gaussian fibres do."""
        return self.count > 10 and self.effective > self.count * (1 - 0.01 / self.length)


def check_not_standardised(mode: int, fibres: Fibres) -> None:
    """For the tests that are given sigma."""
    if fibres.have_one_norm:
        raise DataError(
            f"the tensor was standardised along mode {mode}, so its noise no longer has a "
            "known size. Call detect without sigma."
        )


def _fibres_and_slices(order: int) -> list[tuple[int, ...]]:
    """The sets of modes over which users take means: each one, and then all but each one."""
    modes = range(order)
    return [*zip(modes), *(tuple(other for other in modes if other != mode) for mode in modes)]


def find_centring(
    tensor: Source, below: float, space: Workspace, missing: float = 0.0
) -> dict[int, Fibres]:
    """The modes to take differences along, each with the fibres that showed the need.

    Where whole slices were centred, as images often are, their longest mode is enough.
    ``missing`` is the share of the entries that are NaN.
    """
    shape = tensor.shape
    found: dict[int, Fibres] = {}
    for summed in _fibres_and_slices(len(shape)):
        if found.keys().isdisjoint(summed):
            fibres = _measure(tensor, summed, space)
            longest = max(summed, key=shape.__getitem__)
            # Losing a share of the entries after centring leaves a ratio near that share.
            chance = _UNLIKELY if fibres.ratio < 2 * missing else _BEYOND_CHANCE
            if fibres.are_centred(below, chance) and not any(
                other.ratio * _MARGIN < fibres.ratio or other.are_centred(_CANCELS, _UNLIKELY / 10)
                for other in _contrasts(tensor, summed, longest, space)
            ):
                found[longest] = fibres
    return found


def _contrasts(
    tensor: Source, summed: tuple[int, ...], mode: int, space: Workspace
) -> Iterator[Fibres]:
    """The same sums, with a random half of the slices of ``mode`` negated.

    A strong signal of low rank often has small sums too, and differencing it away for nothing can
    lose it. But it also cancels under some of these signs, and centred noise does not.
    """
    random = np.random.default_rng(0)
    for _ in range(_CONTRASTS):
        signs = random.permutation(tensor.shape[mode]) % 2 * 2.0 - 1

        def signed(block: Slices, signs: Floats = signs) -> Floats:
            return read(tensor, block) * signs[positions(block)[mode]]

        yield _measure(entrywise(tensor, signed), summed, space)


def _measure(tensor: Source, summed: tuple[int, ...], space: Workspace) -> Fibres:
    """Sum along some modes, over as many fibres as it takes to be sure. Missing entries are 0."""
    shape = tensor.shape
    if isinstance(tensor, SparseTensor):
        return _fibres(prod(shape[mode] for mode in summed), *fibre_sums(tensor, summed))
    order = sorted(range(len(shape)), key=lambda mode: mode in summed)
    squared_sums = energy = squared_energy = 0.0
    count = 0
    sums: Any = 0.0
    norms: Any = 0.0
    for cuts in blocks([shape[mode] for mode in order], space.scan_bytes):
        block = tuple(cuts[order.index(mode)] for mode in range(len(shape)))
        values = zero_filled(read(tensor, block))
        sums, norms = sums + values.sum(summed), norms + np.square(values).sum(summed)
        if all(block[mode].stop == shape[mode] for mode in summed):
            squared_sums += np.square(sums).sum()
            energy += norms.sum()
            squared_energy += np.square(norms).sum()
            count += int(np.count_nonzero(norms))
            sums = norms = 0.0
            if energy**2 > _ENOUGH_FIBRES * squared_energy:
                break
    length = prod(shape[mode] for mode in summed)
    if not squared_energy:
        return Fibres(length, 1.0, 0.0, 0)
    return Fibres(length, squared_sums / energy, energy**2 / squared_energy, count)


def sampled_centring(
    tensor: Source, below: float, random: np.random.Generator, space: Workspace
) -> dict[tuple[int, ...], Fibres]:
    """The sets of modes whose ratio is below a bound, judged by a few fibres of each."""
    shape = tensor.shape
    found: dict[tuple[int, ...], Fibres] = {}
    for summed in _fibres_and_slices(len(shape)):
        length = prod(shape[mode] for mode in summed)
        is_new = not any(set(other) <= set(summed) for other in found)
        if is_new and 1 < length <= _NEGLIGIBLE * sqrt(prod(shape)):
            fibres = _sampled(tensor, summed, random, space)
            if fibres.are_centred(below, _BEYOND_CHANCE):
                found[summed] = fibres
    return found


def _sampled(
    tensor: Source, summed: tuple[int, ...], random: np.random.Generator, space: Workspace
) -> Fibres:
    if isinstance(tensor, SparseTensor):
        return _measure(tensor, summed, space)
    one = [size if mode in summed else 1 for mode, size in enumerate(tensor.shape)]
    places = [size // length for size, length in zip(tensor.shape, one)]
    chosen = random.choice(prod(places), min(_SAMPLED, prod(places)), replace=False)
    sums, norms = np.zeros((2, len(chosen)))
    for fibre, place in enumerate(zip(*np.unravel_index(chosen, places))):
        for cuts in blocks(one, space.scan_bytes):
            values = read(
                tensor, tuple(slice(c.start + p, c.stop + p) for c, p in zip(cuts, place))
            )
            sums[fibre] += values.sum()
            norms[fibre] += np.square(values).sum()
    return _fibres(prod(one), sums, norms)


def _fibres(length: int, sums: Floats, norms: Floats) -> Fibres:
    if not norms.any():
        return Fibres(length, 1.0, 0.0, 0)
    shares, ratio = norms / norms.sum(), sums @ sums / norms.sum()
    return Fibres(length, ratio, 1 / (shares @ shares), int(np.count_nonzero(norms)))


def whole_classes(modes: Iterable[int], classes: Symmetry) -> tuple[int, ...]:
    """``modes``, with every mode that must be treated as one of them is."""
    names = {classes[mode] for mode in modes}
    return tuple(mode for mode, name in enumerate(classes) if name in names)


def differenced(tensor: Source, modes: tuple[int, ...], space: Workspace) -> Source:
    """The differences of disjoint pairs of slices along ``modes``, over root two.

    Whatever was subtracted from a whole fibre cancels, and disjoint pairs stay independent. But so
    does a signal that is equal within each pair: a smooth one for neighbours, a periodic one for
    any regular pairing. So the pairs are drawn at random, and drawn again if they cancel more
    energy than they would in noise. Modes of one size are paired alike.
    """
    if not modes:
        return tensor

    def paired(seed: int) -> Source:
        result = tensor
        for mode in modes:
            size = result.shape[mode]
            pairs = np.random.default_rng(seed).permutation(size)[size % 2 :].reshape(2, -1)
            shape = (*result.shape[:mode], size // 2, *result.shape[mode + 1 :])
            if isinstance(result, SparseTensor):
                result = paired_differences(result, mode, pairs)
            else:
                result = space.derive(shape, partial(_difference, result, mode, pairs))
        return result

    expected, _ = _mean_square(tensor, space)
    for seed in range(_PAIRINGS):
        result = paired(seed)
        kept, count = _mean_square(result, space)
        if kept >= expected * max(1 - _CHANCE_LOSS / sqrt(count), 0.5):
            return result
        del result
    return paired(0)


def _mean_square(tensor: Source, space: Workspace) -> tuple[float, int]:
    total, count = 0.0, prod(tensor.shape)
    for _, values in space.scan(tensor):
        total += float(np.square(zero_filled(values)).sum())
        count -= int(np.count_nonzero(np.isnan(values)))
    return total / max(count, 1), max(count, 1)


def _difference(tensor: Source, mode: int, pairs: NDArray[np.intp], block: Slices) -> Floats:
    def slices(chosen: NDArray[np.intp]) -> Floats:
        before, after = block[:mode], block[mode + 1 :]
        if isinstance(tensor, np.ndarray):
            index: Any = (*before, chosen, *after)
            return np.asarray(tensor[index], dtype=np.float64)
        parts = [read(tensor, (*before, slice(k, k + 1), *after)) for k in chosen]
        return np.concatenate(parts, axis=mode)

    first, second = pairs[:, block[mode]]
    result: Floats = (slices(first) - slices(second)) / np.sqrt(2)
    return result
