"""What the singular values of a tensor's unfoldings say about its rank, and about its noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod, sqrt
from typing import Literal

import numpy as np

from invariantc.models.programs import Programs
from invariantc.models.repeats import distinct_slices
from invariantc.models.solvers.multilinear import multiplied
from invariantc.models.solvers.outliers import without_spires
from invariantc.models.solvers.spectral import mode_svd
from invariantc.models.validation import energy_of
from invariantc.runtime.arrays import Floats

Sides = tuple[int, int]

_MOST_DIRECTIONS = 100

_TRACY_WIDOM = 3.3  # noise is past its edge by this many of its scales once in a thousand times
_MASKED = 0.5  # the part of a spectrum in which strong values may hide each other
_CLEAR_GAP = 1.5
_CHASM = 5
_NOTABLE = 0.01
_ENDLESS = 20
_WEAK = 0.3
_MANY = 4
_FAR_ABOVE = 1.25


@dataclass(frozen=True)
class Evidence:
    """A rank for each mode, and what is left beyond it.

    That is nothing but rounding, or independent noise, or a background: ever weaker structure,
    as in most measurements. There the ranks count only the notable directions.
    """

    ranks: tuple[int, ...]
    beyond: Literal["rounding", "noise", "background"]


def least_notable(energy: float, first: float) -> float:
    """What a component must explain to count against a background, given what the first does.

    The first is left out of the comparison, because it is often just the mean.
    """
    return _NOTABLE * max(energy - first, _NOTABLE * energy)


def noise_edge(rows: int, columns: int) -> float:
    """A bound on the largest singular value of a matrix of unit noise."""
    edge = sqrt(rows) + sqrt(columns)
    return sqrt(edge**2 + _TRACY_WIDOM * edge * (rows**-0.5 + columns**-0.5) ** (1 / 3))


def count_above_noise(values: Floats, energy: float, rows: int, columns: int) -> int:
    """How many leading singular values stand above noise that has the energy of the rest."""
    if rows == len(values) > 2 * _MANY and values[-2] > _CHASM * values[-1]:
        values, rows = values[:-1], rows - 1  # a direction that the noise has lost
    sides, count = min(rows, columns), 0
    beyond = max(energy - energy_of(values), 0.0) if len(values) < sides else 0.0
    tails = beyond + np.cumsum(values[::-1] ** 2)[::-1]
    following = np.append(values[1:], values[-1])
    for k, (value, tail) in enumerate(zip(values[: sides - 1], tails)):
        # The last values of noise scatter widely, so there only a chasm says anything.
        if k > count and k >= _MASKED * sides and value < _CHASM * following[k]:
            continue
        if value > sqrt(tail / ((rows - k) * (columns - k))) * noise_edge(rows - k, columns - k):
            count = k + 1
    return count


def _spectra(tensor: Floats, programs: Programs) -> list[tuple[Floats, Floats]]:
    sides = [min(size, tensor.size // size, _MOST_DIRECTIONS) for size in tensor.shape]
    return [mode_svd(tensor, mode, side, programs) for mode, side in enumerate(sides)]


def free_sizes(tensor: Floats, exact: float) -> list[int]:
    """The dimensions, less one in each mode that was centred."""
    rounding = exact**2 * energy_of(tensor)
    return [d - (energy_of(tensor.sum(k)) <= d * rounding) for k, d in enumerate(tensor.shape)]


def _noise_shapes(tensor: Floats, present: Sequence[int], exact: float) -> list[Sides]:
    """For each unfolding, the rows and columns that would have noise of their own.

    Centring a mode takes one direction from it, and zero or repeated fibres have none. In a long
    mode either leaves a chasm in the spectrum, and all the noise above it would count as signal.
    """
    sizes = free_sizes(tensor, exact)
    shapes = []
    for mode, rows in enumerate(sizes):
        columns = prod(sizes[:mode] + sizes[mode + 1 :])
        if present[mode] < min(columns, _MOST_DIRECTIONS) and columns < rows:
            fibres = np.moveaxis(tensor, mode, -1).reshape(-1, tensor.shape[mode])
            distinct = len(distinct_slices(fibres))
            columns = distinct if columns / 2 < distinct < columns else columns
        shapes.append((rows, columns))
    return shapes


def _counts(tensor: Floats, spectra: list[Floats], shapes: list[Sides]) -> list[int]:
    energy = energy_of(tensor)
    return [
        count_above_noise(values[: min(sides)], energy, *sides)
        for values, sides in zip(spectra, shapes)
    ]


def _recounted(
    equalised: Floats, shapes: list[Sides], programs: Programs
) -> tuple[list[int], float]:
    """The counts without isolated outliers, and the most of the energy that a mode's hold."""
    tensor = without_spires(equalised, programs)
    spectra = [values for values, _ in _spectra(tensor, programs)]
    counts = _counts(tensor, spectra, shapes)
    held = max(float(values[:count] @ values[:count]) for values, count in zip(spectra, counts))
    return counts, held / (energy_of(tensor) or 1)


def _ends_clearly(values: Floats, count: int) -> bool:
    return not count or (count < len(values) and values[count - 1] > _CLEAR_GAP * values[count])


def _equalising(residual: Floats) -> Floats:
    """Factors by slice that give the slices of every mode about the same mean square, 1."""
    squares, factors = np.square(residual), np.ones((1,) * residual.ndim)
    for mode in range(residual.ndim):
        means = squares.mean(tuple(set(range(residual.ndim)) - {mode}), keepdims=True)
        inverse = np.divide(1, means, out=np.zeros_like(means), where=means > 1e-12 * means.max())
        squares *= inverse
        factors = factors * np.sqrt(inverse)
    return factors


def _is_structured(residual: Floats, programs: Programs) -> bool:
    """Whether several directions stand far above the unit noise that it would otherwise be."""
    return any(
        mode_svd(residual, mode, _MANY, programs)[0][-1]
        > _FAR_ABOVE * (sqrt(size) + sqrt(residual.size / size))
        for mode, size in enumerate(residual.shape)
        if min(size, residual.size // size) > 2 * _MANY
    )


def weigh_spectra(tensor: Floats, exact: float, programs: Programs) -> Evidence:
    """Read the unfoldings' spectra. ``exact`` is the relative error of the tensor's entries.

    Examples
    --------
    >>> weigh_spectra(np.ones((3, 4, 5)), 1e-12, Programs())
    Evidence(ranks=(1, 1, 1), beyond='rounding')
    """
    pairs, energy = _spectra(tensor, programs), energy_of(tensor)
    spectra = [values for values, _ in pairs]
    least = least_notable(energy, min(values[0] for values in spectra) ** 2)
    notable = tuple(max(int(np.count_nonzero(values**2 > least)), 1) for values in spectra)
    present = tuple(int(np.count_nonzero(values > exact * sqrt(energy))) for values in spectra)
    shapes = _noise_shapes(tensor, present, exact)
    full = prod(min(*sides, _MOST_DIRECTIONS) for sides in shapes)
    # Noise too loses a direction or two, where a slice is a combination of others.
    if prod(present) == 1 or 2 * prod(present) <= full:
        return Evidence(present, "rounding")

    counts = _counts(tensor, spectra, shapes)
    unclear = [not _ends_clearly(values, count) for values, count in zip(spectra, counts)]
    if not any(unclear):
        return Evidence(tuple(counts), "noise")

    # Scaling slices keeps the ranks, and noise of unequal sizes no longer passes for signal.
    # While the signal is a small part of the tensor, the tensor itself shows those sizes.
    equalised = tensor * _equalising(tensor)
    again, explained = _recounted(equalised, shapes, programs)
    if explained < _WEAK and not _is_structured(equalised, programs):
        return Evidence(tuple(map(min, counts, again)), "noise")

    # Otherwise a residual must. Half of each long mode is left over for it.
    widths = [min(k, max(size // 2, 2 * _MANY)) for k, size in zip(notable, tensor.shape)]
    bases = [vectors[:, :width] for width, (_, vectors) in zip(widths, pairs)]
    core = multiplied(tensor, bases, programs, "notable core")
    residual = tensor - multiplied(core, bases, programs, "notable part", expand=True)
    if energy_of(residual) <= exact**2 * energy:
        return Evidence(tuple(counts), "noise")
    factors = _equalising(residual)
    if _is_structured(residual * factors, programs):
        return Evidence(notable, "background")
    counts = list(map(min, counts, _recounted(tensor * factors, shapes, programs)[0]))
    if any(count >= _ENDLESS and is_unclear for count, is_unclear in zip(counts, unclear)):
        return Evidence(notable, "background")
    return Evidence(tuple(counts), "noise")
