"""Centring, which ties the entries of a fibre together, and how to recognise it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
from scipy.special import gammainc

from invariantc.arrays import Floats, Slices, Source
from invariantc.arrays.reductions import fibre_sums
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import DataError, LimitError
from invariantc.graph.canonical import Symmetry
from invariantc.runtime.context import Context
from invariantc.solvers.slices import scaled_block

CENTRED = 1e-3
"""With sigma nothing is missing, so centring leaves a ratio that is zero but for rounding."""

_ENOUGH_FIBRES = 20_000  # the ratio's standard error, the root of 2 over this, is then 1%
BEYOND_CHANCE = 1e-6  # of taking independent entries for centred: far below any usual alpha
_UNLIKELY = 1e-3  # the same, where missing entries would have blurred a true centring
_CONTRASTS = 24  # sets of signs; a signal of low rank cancels under some of so many
_BYTES_PER_SLICE = 32  # while signs or pairs are drawn for a mode
_CANCELS = 0.6  # a contrast's ratio that is well below the 1 of centred noise under random signs
_AS_SMALL = 0.95  # a contrast's ratio within 5% of the plain one explains it as well


@dataclass(frozen=True)
class FibreSums:
    """The sums of the fibres along some modes, which show whether those were centred.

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


def check_not_standardised(mode: int, fibres: FibreSums) -> None:
    """For the tests that are given sigma."""
    if fibres.have_one_norm:
        raise DataError(
            f"the tensor was standardised along mode {mode}, so its noise no longer has a "
            "known size. Call detect without sigma."
        )


def fibres_and_slices(order: int) -> list[tuple[int, ...]]:
    """The sets of modes over which users take means: each one, and then all but each one."""
    modes = range(order)
    return [*zip(modes), *(tuple(other for other in modes if other != mode) for mode in modes)]


def find_centring(
    tensor: Source, below: float, context: Context, missing: float = 0.0
) -> dict[int, FibreSums]:
    """The modes to take differences along, each with the fibres that showed the need.

    Where whole slices were centred, as images often are, their longest mode is enough.
    ``missing`` is the share of the entries that are NaN.
    """
    shape = tensor.shape
    found: dict[int, FibreSums] = {}
    for summed in fibres_and_slices(len(shape)):
        if found.keys().isdisjoint(summed):
            [fibres] = measure(tensor, summed, context)
            longest = max(summed, key=shape.__getitem__)
            # Losing a share of the entries after centring leaves a ratio near that share.
            chance = _UNLIKELY if fibres.ratio < 2 * missing else BEYOND_CHANCE
            if fibres.are_centred(below, chance) and not any(
                other.ratio * _AS_SMALL < fibres.ratio
                or other.are_centred(_CANCELS, _UNLIKELY / 10)
                for other in _contrasts(tensor, summed, longest, context)
            ):
                found[longest] = fibres
    return found


def _contrasts(
    tensor: Source, summed: tuple[int, ...], mode: int, context: Context
) -> Iterator[FibreSums]:
    """The same sums, with a random half of the slices of ``mode`` negated.

    A strong signal of low rank often has small sums too, and differencing it away for nothing can
    lose it. But it also cancels under some of these signs, and centred noise does not.
    """
    random, size = np.random.default_rng(0), tensor.shape[mode]
    if (needed := _BYTES_PER_SLICE * size) > max(context.limit, resolve_limit(None)):
        raise LimitError(
            f"the tensor seems centred along mode {mode}, and allowing for that takes {needed:.3g} "
            f"bytes for its {size} slices. If most are empty, call detect without sigma."
        )
    # A streamed tensor is read once for as many sets of signs as fit.
    together = (
        min(max(context.scan_bytes // (_BYTES_PER_SLICE * size), 1), _CONTRASTS)
        if tensor.layout
        else 1
    )
    for first in range(0, _CONTRASTS, together):
        signs = [
            random.permutation(size) % 2 * 2.0 - 1 for _ in range(_CONTRASTS)[first:][:together]
        ]
        yield from measure(tensor, summed, context, mode, signs)


def measure(
    tensor: Source,
    summed: tuple[int, ...],
    context: Context,
    mode: int = 0,
    signs: Sequence[Floats | None] = (None,),
) -> list[FibreSums]:
    """Sum along some modes, over as many fibres as it takes to be sure. Missing entries are 0.

    There is a result for each of ``signs``, by which the slices of ``mode`` are multiplied.
    """
    length = prod(tensor.shape[m] for m in summed)
    versions = [_unchanged if own is None else partial(scaled_block, {mode: own}) for own in signs]
    squared_sums, energy, squared_energy, count, unit = np.zeros(len(signs)), 0.0, 0.0, 0, 0.0
    for norms, *sums in fibre_sums(
        tensor, summed, versions, 2 * _ENOUGH_FIBRES, context.scan_bytes
    ):
        if unit := unit or norms.sum():  # in which the squares of the norms cannot overflow
            squared_sums += np.square(sums).sum(1) / unit
            energy += norms.sum() / unit
            squared_energy += np.square(norms / unit).sum()
            count += int(np.count_nonzero(norms))
        if energy**2 > _ENOUGH_FIBRES * squared_energy:
            break
    if not squared_energy:
        return [FibreSums(length, 1.0, 0.0, 0)] * len(signs)
    effective = energy**2 / squared_energy
    return [FibreSums(length, own / energy, effective, count) for own in squared_sums]


def _unchanged(_: Slices, values: Floats) -> Floats:
    return values


def fibres_of(length: int, sums: Floats, norms: Floats) -> FibreSums:
    """From the sum and the sum of squares of each fibre."""
    if not norms.any():
        return FibreSums(length, 1.0, 0.0, 0)
    shares, ratio = norms / norms.sum(), sums @ sums / norms.sum()
    return FibreSums(length, ratio, 1 / (shares @ shares), int(np.count_nonzero(norms)))


def whole_classes(modes: Iterable[int], classes: Symmetry) -> tuple[int, ...]:
    """``modes``, with every mode that must be treated as one of them is."""
    names = {classes[mode] for mode in modes}
    return tuple(mode for mode, name in enumerate(classes) if name in names)
