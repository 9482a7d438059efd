"""What the singular values of a tensor's unfoldings say about its rank, and about its noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod, sqrt
from typing import Literal

import numpy as np

from invariantc.arrays import Floats, energy_of
from invariantc.arrays.streamed import Data, Streamed, first_fibre, held, scaled, slice_energies
from invariantc.models.repeats import distinct_slices
from invariantc.runtime.context import Context
from invariantc.solvers.multilinear import multiplied, residual_of
from invariantc.solvers.outliers import capped_outliers
from invariantc.solvers.spectral import mode_spectra
from invariantc.solvers.streamed_spectra import Spectrum, most_values
from invariantc.theory.edge import tracy_widom_edge

Sides = tuple[int, int]

_MOST_DIRECTIONS = 100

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
        if value > sqrt(tail / ((rows - k) * (columns - k))) * tracy_widom_edge(
            rows - k, columns - k
        ):
            count = k + 1
    return count


def _wanted(tensor: Data) -> list[int]:
    return [min(size, tensor.size // size, _MOST_DIRECTIONS) for size in tensor.shape]


def _spectra(tensor: Data, context: Context) -> list[Spectrum]:
    counts = dict(enumerate(_wanted(tensor)))
    if isinstance(tensor, Streamed):
        counts = {k: min(count, max(most_values(tensor, k), 1)) for k, count in counts.items()}
    return list(mode_spectra(tensor, counts, context, rough=True).values())


def free_sizes(tensor: Data, exact: float) -> list[int]:
    """The dimensions, less one in each mode that was centred."""
    rounding = exact**2 * energy_of(tensor)

    def is_centred(mode: int, size: int) -> bool:
        if first_fibre(tensor, mode).sum() ** 2 > size * rounding:
            return False
        if isinstance(tensor, Streamed):
            sums = multiplied(tensor, {mode: np.ones((size, 1))}, Context(tensor.limit), "")
            return energy_of(sums) <= size * rounding
        return energy_of(tensor.sum(mode)) <= size * rounding

    return [size - is_centred(mode, size) for mode, size in enumerate(tensor.shape)]


def _noise_shapes(
    tensor: Data, present: Sequence[int], known: Sequence[int], exact: float
) -> list[Sides]:
    """For each unfolding, the rows and columns that would have noise of their own.

    Centring a mode takes one direction from it, and zero or repeated fibres have none. In a long
    mode either leaves a chasm in the spectrum, and all the noise above it would count as signal.
    """
    sizes = free_sizes(tensor, exact)
    shapes = []
    for mode, rows in enumerate(sizes):
        columns = prod(sizes[:mode] + sizes[mode + 1 :])
        if present[mode] < min(columns, known[mode]) and columns < rows:
            others = tuple(k for k in range(tensor.ndim) if k != mode)
            distinct = len(distinct_slices(tensor, [others])[0])
            columns = distinct if columns / 2 < distinct < columns else columns
        shapes.append((rows, columns))
    return shapes


def _counts(tensor: Data, spectra: list[Floats], shapes: list[Sides]) -> list[int]:
    energy = energy_of(tensor)
    return [
        count_above_noise(values[: min(sides)], energy, *sides)
        for values, sides in zip(spectra, shapes)
    ]


def _recounted(equalised: Data, shapes: list[Sides], context: Context) -> tuple[list[int], float]:
    """The counts without isolated outliers, and the most of the energy that a mode's hold."""
    tensor = capped_outliers(equalised, context)
    spectra = [values for values, _ in _spectra(tensor, context)]
    counts = _counts(tensor, spectra, shapes)
    most = max(float(values[:count] @ values[:count]) for values, count in zip(spectra, counts))
    return counts, most / (energy_of(tensor) or 1)


def _ends_clearly(values: Floats, count: int) -> bool:
    return not count or (count < len(values) and values[count - 1] > _CLEAR_GAP * values[count])


def _equalising(residual: Data) -> list[Floats]:
    """Factors by slice that give the slices of every mode about the same mean square, 1."""
    factors: list[Floats] = []
    for mode, size in enumerate(residual.shape):
        means = slice_energies(scaled(residual, factors), [mode])[0] * (size / residual.size)
        inverse = np.divide(1, means, out=np.zeros_like(means), where=means > 1e-12 * means.max())
        factors.append(np.sqrt(inverse))
    return factors


def _is_structured(residual: Data, context: Context) -> bool:
    """Whether several directions stand far above the unit noise that it would otherwise be."""
    sides = {mode: (size, residual.size // size) for mode, size in enumerate(residual.shape)}
    counts = {mode: _MANY for mode in sides if min(sides[mode]) > 2 * _MANY}
    return any(
        values[-1] > _FAR_ABOVE * sum(map(sqrt, sides[mode]))
        for mode, (values, _) in mode_spectra(residual, counts, context, rough=True).items()
    )


def weigh_spectra(tensor: Data, exact: float, context: Context) -> Evidence:
    """Read the unfoldings' spectra. ``exact`` is the relative error of the tensor's entries.

    Examples
    --------
    >>> weigh_spectra(np.ones((3, 4, 5)), 1e-12, Context())
    Evidence(ranks=(1, 1, 1), beyond='rounding')
    """
    pairs = _spectra(tensor, context)
    evidence = _weighed(tensor, pairs, exact, context)
    for mode, (rank, wanted) in enumerate(zip(evidence.ranks, _wanted(tensor))):
        if isinstance(tensor, Streamed) and wanted > (known := len(pairs[mode].values)) <= rank:
            what = f"counting more than {known - 1} directions of mode {mode}"
            tensor.reserve(2 * tensor.room, what, "give a rank")
    return evidence


def _weighed(tensor: Data, pairs: list[Spectrum], exact: float, context: Context) -> Evidence:
    spectra, energy = [values for values, _ in pairs], energy_of(tensor)
    least = least_notable(energy, min(values[0] for values in spectra) ** 2)
    notable = tuple(max(int(np.count_nonzero(values**2 > least)), 1) for values in spectra)
    present = tuple(int(np.count_nonzero(values > exact * sqrt(energy))) for values in spectra)
    known = list(map(len, spectra))
    shapes = _noise_shapes(tensor, present, known, exact)
    full = prod(min(*sides, count) for sides, count in zip(shapes, known))
    # Noise too loses a direction or two, where a slice is a combination of others.
    if prod(present) == 1 or 2 * prod(present) <= full:
        return Evidence(present, "rounding")

    counts = _counts(tensor, spectra, shapes)
    unclear = [not _ends_clearly(values, count) for values, count in zip(spectra, counts)]
    if not any(unclear):
        return Evidence(tuple(counts), "noise")

    # Scaling slices keeps the ranks, and noise of unequal sizes no longer passes for signal.
    # While the signal is a small part of the tensor, the tensor itself shows those sizes.
    equalised = scaled(tensor, _equalising(tensor))
    again, explained = _recounted(equalised, shapes, context)
    if explained < _WEAK and not _is_structured(equalised, context):
        return Evidence(tuple(map(min, counts, again)), "noise")

    # Otherwise a residual must. Half of each long mode is left over for it.
    widths = [min(k, max(size // 2, 2 * _MANY)) for k, size in zip(notable, tensor.shape)]
    if isinstance(tensor, Streamed):  # a background of so many directions could not be fitted
        widths = tensor.narrowed(widths, [1] * tensor.ndim)
    bases = [vectors(width) for width, (_, vectors) in zip(widths, pairs)]
    core = held(multiplied(tensor, bases, context, "notable core"))
    residual = residual_of(tensor, core, bases, context, "notable part")
    if energy_of(residual) <= exact**2 * energy:
        return Evidence(tuple(counts), "noise")
    factors = _equalising(residual)
    if _is_structured(scaled(residual, factors), context):
        return Evidence(notable, "background")
    counts = list(map(min, counts, _recounted(scaled(tensor, factors), shapes, context)[0]))
    if any(count >= _ENDLESS and is_unclear for count, is_unclear in zip(counts, unclear)):
        return Evidence(notable, "background")
    return Evidence(tuple(counts), "noise")
