"""The model of noise: independent entries times a matrix in some modes, and how it is found."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from invariantc.arrays import Source, epsilon
from invariantc.arrays.modes import mode_positions
from invariantc.errors import LimitError
from invariantc.graph.canonical import Symmetry
from invariantc.pca.inputs import formed
from invariantc.pca.noise.centring import CENTRED, whole_classes
from invariantc.pca.noise.correlation import correlated_modes, is_white_in_range, mode_tests
from invariantc.pca.noise.covariance import Covariance
from invariantc.pca.noise.fibres import independent_fibres
from invariantc.pca.noise.flip_flop import (
    Whitened,
    Whitening,
    covariance_of,
    has_gram,
    reserve_grams,
)
from invariantc.pca.noise.imputation import whitened_with_gaps
from invariantc.pca.noise.sampling import spot_check
from invariantc.pca.noise.symmetry import symmetrized
from invariantc.runtime.context import Context
from invariantc.solvers.outliers import capped_outliers

Correlated = str | int | Sequence[str | int]
"""``"auto"``, or modes by position or by name."""

_SMALL_TENSOR = 600  # entries; in fewer, the correlation of one mode often hides that of another
_FEWEST_ENTRIES = 200  # in fewer, a correlation that raises alarms often goes unseen itself
_TOO_SMALL_TENSOR = 50  # for that: whitening every mode leaves noise that any spike fits
_FEW_SLICES = 4  # a slice's entries over their number, from which its lost mean moves no fit


@dataclass(frozen=True)
class NoiseModel:
    """The noise that was found in a tensor.

    Attributes
    ----------
    white
        The tensor with the correlations undone, and the maps that did that.
    modes
        Those along which the noise is taken to be correlated.
    fibre_modes
        Those whose fibres may be independent, each with a covariance of its own.
    has_lone_fibres
        Whether one of those may be far larger than the rest, even if they are all alike.
    """

    white: Whitened
    modes: tuple[int, ...]
    fibre_modes: tuple[int, ...]
    has_lone_fibres: bool = False

    @classmethod
    def independent(cls, tensor: Source) -> "NoiseModel":
        """With no correlation."""
        return cls(Whitened(tensor), (), tuple(range(tensor.ndim)))


def given_modes(correlated: Any, tensor: Source, can_seek: bool = True) -> tuple[int, ...] | None:
    """The positions of the modes that the user named; ``None`` if they are to be found."""
    if isinstance(correlated, str) and correlated == "auto":
        return None if can_seek else ()
    names = [mode.name for mode in tensor.modes]
    return mode_positions(correlated, tensor.ndim, names, "correlated must be 'auto', or")


def noise_model(
    tensor: Source,
    observed: Source | None,
    given: tuple[int, ...] | None,
    symmetry: Symmetry,
    near: Symmetry,
    context: Context,
    evens_slices: bool = False,
) -> NoiseModel:
    """With the ``given`` modes correlated, or for ``None`` those that are found to be.

    The tensor is zero where it is not ``observed``. It has ``symmetry`` exactly, which whitening
    keeps, and the ``near`` one roughly. With ``evens_slices``, slices of unequal size are scaled
    even if nothing is correlated.
    """
    independent = NoiseModel.independent(tensor)
    if given == () or sum(size > 1 for size in tensor.shape) < 2:
        return independent
    if given is None and tensor.is_sparse and not context.can_copy((2, *tensor.shape)):
        return independent
    if tensor.is_sparse:
        why = "undoing a correlation makes a sparse tensor a dense one {}."
        observed = observed and formed(observed, context, why)[0]
        tensor, context = formed(tensor, context, why)

    reserve_grams(tensor, context)
    if not (centring := spot_check(tensor, context).centring(CENTRED)):  # or it would be lost
        with suppress(LimitError):  # so many outliers that there is no room to list them
            tensor = context.held(capped_outliers(tensor, context))
    short = [mode for mode in range(tensor.ndim) if has_gram(tensor, mode)]
    axes = {k: covariance_of(tensor, k, context) for k in short if symmetry[k] == k}
    axes |= {mode: axes[symmetry[mode]] for mode in short}
    # A tensor of low multilinear rank, with too small a core to test, is taken for an exact signal.
    halved = sum(2 * each.rank <= tensor.shape[mode] for mode, each in axes.items())
    if given is None and halved >= 2 and max(a.rank for a in axes.values()) ** 3 < _FEWEST_ENTRIES:
        return independent
    if given is None and tensor.size < _FEWEST_ENTRIES:
        given = tuple(mode for mode, size in enumerate(tensor.shape) if size > 1)
        if tensor.size < _TOO_SMALL_TENSOR:
            return NoiseModel(Whitened(tensor, is_identifiable=False), given, ())
    tests = mode_tests(tensor, axes, near, context)
    deficient = {mode for mode, each in axes.items() if each.is_deficient}
    # A mode with more slices than fibres has no covariance to estimate but a stationary one.
    long = {k for k, size in enumerate(tensor.shape) if size * size > tensor.size and not given}
    deficient |= {mode for mode in long if mode in tests and tests[mode].is_low_rank}
    long -= deficient
    # Rounding leaves a centred mode its full rank.
    known = deficient | {summed[0] for summed in centring if len(summed) == 1} & {*axes}
    found = correlated_modes(tests, long, known) if given is None else set(given)
    fibres = independent_fibres(tensor, context) & found if len(found) > 1 else found
    if given is None and len(fibres) == 1:  # unlike fibres made the other modes look correlated
        found = known | fibres
    if given is None and found and tensor.size < _SMALL_TENSOR:
        found |= tests.keys() - long
    # A slice that outweighs the others would mislead the whitening of the other modes.
    uneven = {mode for mode, test in tests.items() if test.unevenness > 1} - found
    if not (found or (uneven and evens_slices)):
        return independent

    if near != symmetry:  # a map of one of those modes alone would hide their symmetry
        tensor = symmetrized(tensor, near, context).with_attributes(
            dtype=independent.white.tensor.dtype
        )
        model = noise_model(tensor, observed, given, near, near, context, evens_slices)
        return model if model.white.maps else independent

    found = set(whole_classes(found, near))
    projected = {
        k for k in deficient & {*axes} if near[k] in tests and is_white_in_range(tests[near[k]])
    }
    # A projection takes few directions. A mode that has lost more was resampled or filtered.
    projected = {k for k in projected if 4 * axes[k].rank >= 3 * tensor.shape[k]}
    projections = {mode: axes[mode].projection() for mode in found & projected}
    for mode in _centred_slices(centring, tensor.shape) & (found - deficient):
        size = tensor.shape[mode]
        projections[symmetry[mode]] = Covariance.of(np.eye(size) - 1 / size).projection()
    plan = Whitening(
        symmetry,
        projected=projections,
        stationary=found & long,
        scaled=set(whole_classes(uneven, near)) - found,
        free=found - projected - long,
        rounding=epsilon(independent.white.tensor.dtype),
    )
    white = whitened_with_gaps(plan, tensor, observed, context)
    fibre_modes = tuple(k for k in range(tensor.ndim) if k in fibres | long or k not in found)
    return NoiseModel(white, tuple(sorted(found)), fibre_modes)


def _centred_slices(centring: Iterable[tuple[int, ...]], shape: tuple[int, ...]) -> set[int]:
    """Centring many small slices is no map of one mode, but centring these modes as well is."""
    return {
        max(summed, key=shape.__getitem__)
        for summed in centring
        if len(summed) > 1 and prod(shape[k] for k in summed) ** 2 < _FEW_SLICES * prod(shape)
    }
