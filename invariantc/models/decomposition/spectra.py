"""What the singular values of a tensor's unfoldings say about its rank, and about its noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod, sqrt
from typing import Literal

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, TensorLike, energy_of, is_streamed
from invariantc.arrays.blocks import SCAN_BYTES, small_blocks
from invariantc.models.repeats import distinct_slices, first_fibre
from invariantc.runtime.context import Context
from invariantc.solvers.grams import pass_on_grams
from invariantc.solvers.multilinear import multiplied, residual_of
from invariantc.solvers.outliers import capped_outliers
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.slices import scaled, slice_energies
from invariantc.solvers.spectral import mode_spectra, narrowed
from invariantc.solvers.streamed_spectra import Spectrum, most_values
from invariantc.theory.edge import noise_edge, tracy_widom_edge

Sides = tuple[int, int]

_MOST_DIRECTIONS = 100  # of a mode that are looked at, which bounds the cost of its eigensolver
_MASKED = 0.5  # the part of a spectrum in which strong values may hide each other
CLEAR_GAP = 1.5  # a ratio of singular values that the bulk of noise does not show
_CHASM = 5  # a ratio that not even the last, scattered values of noise often show
_NOTABLE = 0.01  # of the energy beyond the first component, as the manual states
_WEAK = 0.3  # of the energy; a signal below it leaves the slices' sizes to the noise
_MANY = 4  # directions above the edge, which no few outliers or weak spikes would give
_FAR_ABOVE = 1.25  # times the edge, which noise that was only roughly equalised stays below
_DENSE_VALUES = 10  # in ever weaker structure, no one step is as large as so many together
MOST_NOTABLE = 20  # components against a background; counts that go on past it have no end


@dataclass(frozen=True)
class SpectralRanks:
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
    sides = min(rows, columns)
    beyond = max(energy - energy_of(values), 0.0) if len(values) < sides else 0.0
    tails = beyond + np.cumsum(values[::-1] ** 2)[::-1]
    following = np.append(values[1:], values[-1])

    def candidates() -> Iterator[Candidate[int]]:
        is_above = True
        for k, (value, tail) in enumerate(zip(values[: sides - 1], tails)):
            # The last values of noise scatter widely, so there only a chasm says anything.
            is_testable = is_above or k < _MASKED * sides or value >= _CHASM * following[k]
            noise = sqrt(tail / ((rows - k) * (columns - k)))
            is_above = is_testable and value > noise * tracy_widom_edge(rows - k, columns - k)
            yield Candidate(k + 1, is_above, may_be_masked=True)

    return forward_selection(0, candidates())


def _wanted(tensor: TensorLike) -> list[int]:
    return [min(size, tensor.size // size, _MOST_DIRECTIONS) for size in tensor.shape]


def _spectra(tensor: TensorLike, context: Context) -> list[Spectrum]:
    counts = dict(enumerate(_wanted(tensor)))
    if is_streamed(tensor):
        counts = {
            k: min(count, max(most_values(tensor, k, context), 1)) for k, count in counts.items()
        }
    return list(mode_spectra(tensor, counts, context, rough=True).values())


def free_sizes(tensor: TensorLike, exact: float, context: Context) -> list[int]:
    """The dimensions, less one in each mode that was centred."""
    rounding = exact**2 * context.energy(tensor)

    def is_centred(mode: int, size: int) -> bool:
        if first_fibre(tensor, mode).sum() ** 2 > size * rounding:
            return False
        sums = multiplied(tensor, {mode: np.ones((size, 1))}, context.unlisted(), "")
        return context.energy(sums) <= size * rounding

    return [size - is_centred(mode, size) for mode, size in enumerate(tensor.shape)]


def _noise_shapes(
    tensor: TensorLike, present: Sequence[int], known: Sequence[int], exact: float, context: Context
) -> list[Sides]:
    """For each unfolding, the rows and columns that would have noise of their own.

    Centring a mode takes one direction from it, and zero or repeated fibres have none. In a long
    mode either leaves a chasm in the spectrum, and all the noise above it would count as signal.
    """
    sizes = free_sizes(tensor, exact, context)
    shapes = []
    for mode, rows in enumerate(sizes):
        columns = prod(sizes[:mode] + sizes[mode + 1 :])
        if present[mode] < min(columns, known[mode]) and columns < rows:
            others = tuple(k for k in range(tensor.ndim) if k != mode)
            distinct = len(distinct_slices(tensor, [others], context)[0])
            columns = distinct if columns / 2 < distinct < columns else columns
        shapes.append((rows, columns))
    return shapes


def _counts(energy: float, spectra: list[Floats], shapes: list[Sides]) -> list[int]:
    return [
        count_above_noise(values[: min(sides)], energy, *sides)
        for values, sides in zip(spectra, shapes)
    ]


def _recounted(
    equalised: TensorLike, shapes: list[Sides], context: Context
) -> tuple[list[int], float]:
    """The counts without isolated outliers, and the most of the energy that a mode's hold."""
    tensor = capped_outliers(equalised, context)
    spectra = [values for values, _ in _spectra(tensor, context)]
    counts = _counts(energy := context.energy(tensor), spectra, shapes)
    most = max(float(values[:count] @ values[:count]) for values, count in zip(spectra, counts))
    return counts, most / (energy or 1)


def _ends_clearly(values: Floats, count: int) -> bool:
    return not count or (count < len(values) and values[count - 1] > CLEAR_GAP * values[count])


def _ends_at_the_bulk(values: Floats, count: int) -> bool:
    """With a step that is more than the next values fall together, as those of noise are dense."""
    if count + _DENSE_VALUES >= len(values):
        return False
    return bool(values[count - 1] - values[count] > values[count] - values[count + _DENSE_VALUES])


def _equalising(residual: TensorLike, context: Context) -> dict[int, Floats]:
    """Factors by slice that give the slices of every mode about the same mean square, 1."""
    factors: dict[int, Floats] = {}
    squares: Floats | None = None
    for mode, size in enumerate(residual.shape):
        if not isinstance(residual, np.ndarray):
            energies = slice_energies(scaled(residual, factors, context), context)[mode]
        elif squares is None:
            energies = np.vecdot(rows := residual.reshape(size, -1), rows)
        else:  # the earlier modes have been summed with their weights
            energies = squares.reshape(size, -1).sum(axis=1)
        means, least = energies * (size / residual.size), FIT_ROUNDING * energies.max()
        factors[mode] = np.sqrt(np.divide(1, means, out=np.zeros(size), where=energies > least))
        if squares is not None:
            squares = factors[mode] ** 2 @ squares.reshape(size, -1)
        elif isinstance(residual, np.ndarray):  # without an array of all the squares
            squares = np.zeros(rows.shape[1])
            for down, across in small_blocks(rows.shape, SCAN_BYTES):
                squares[across] += factors[mode][down] ** 2 @ np.square(rows[down, across])
    return factors


def _scaled(tensor: TensorLike, factors: dict[int, Floats], context: Context) -> TensorLike:
    pass_on_grams(tensor, result := scaled(tensor, factors, context), factors, context)
    return result


def _is_structured(residual: TensorLike, context: Context) -> bool:
    """Whether several directions stand far above the unit noise that it would otherwise be."""
    sides = {mode: (size, residual.size // size) for mode, size in enumerate(residual.shape)}
    counts = {mode: _MANY for mode in sides if min(sides[mode]) > 2 * _MANY}
    return any(
        values[-1] > _FAR_ABOVE * noise_edge(sides[mode])
        for mode, (values, _) in mode_spectra(residual, counts, context, rough=True).items()
    )


def spectral_ranks(tensor: TensorLike, exact: float, context: Context) -> SpectralRanks:
    """Read the unfoldings' spectra. ``exact`` is the relative error of the tensor's entries.

    Examples
    --------
    >>> spectral_ranks(np.ones((3, 4, 5)), 1e-12, Context())
    SpectralRanks(ranks=(1, 1, 1), beyond='rounding')
    """
    pairs = _spectra(tensor, context)
    evidence = _from_spectra(tensor, pairs, exact, context)
    for mode, (rank, wanted) in enumerate(zip(evidence.ranks, _wanted(tensor))):
        if is_streamed(tensor) and wanted > (known := len(pairs[mode].values)) <= rank:
            what = f"counting more than {known - 1} directions of mode {mode}"
            context.check_room(2 * context.room, what, "give a rank")
    return evidence


def _from_spectra(
    tensor: TensorLike, pairs: list[Spectrum], exact: float, context: Context
) -> SpectralRanks:
    spectra, energy = [values for values, _ in pairs], context.energy(tensor)
    least = least_notable(energy, min(values[0] for values in spectra) ** 2)
    notable = tuple(max(int(np.count_nonzero(values**2 > least)), 1) for values in spectra)
    present = tuple(int(np.count_nonzero(values > exact * sqrt(energy))) for values in spectra)
    known = list(map(len, spectra))
    shapes = _noise_shapes(tensor, present, known, exact, context)
    full = prod(min(*sides, count) for sides, count in zip(shapes, known))
    # Noise too loses a direction or two, where a slice is a combination of others.
    if prod(present) == 1 or 2 * prod(present) <= full:
        return SpectralRanks(present, "rounding")

    counts = _counts(energy, spectra, shapes)
    unclear = [not _ends_clearly(values, count) for values, count in zip(spectra, counts)]
    if not any(unclear):
        return SpectralRanks(tuple(counts), "noise")

    # Scaling slices keeps the ranks, and noise of unequal sizes no longer passes for signal.
    # While the signal is a small part of the tensor, the tensor itself shows those sizes.
    equalised = _scaled(tensor, _equalising(tensor, context), context)
    again, explained = _recounted(equalised, shapes, context)
    if explained < _WEAK and not _is_structured(equalised, context):
        return SpectralRanks(tuple(map(min, counts, again)), "noise")

    # Otherwise a residual must. Half of each long mode is left over for it.
    widths = [min(k, max(size // 2, 2 * _MANY)) for k, size in zip(notable, tensor.shape)]
    if is_streamed(tensor):  # a background of so many directions could not be fitted
        widths = narrowed(tensor.shape, widths, [1] * tensor.ndim, context)
    bases = [vectors(width) for width, (_, vectors) in zip(widths, pairs)]
    core = context.array(multiplied(tensor, bases, context, "notable core"))
    residual = residual_of(tensor, core, bases, context)
    if context.energy(residual) <= exact**2 * energy:
        return SpectralRanks(tuple(counts), "noise")
    factors = _equalising(residual, context)
    if _is_structured(scaled(residual, factors, context), context):
        return SpectralRanks(notable, "background")
    counts = list(
        map(min, counts, _recounted(_scaled(tensor, factors, context), shapes, context)[0])
    )
    if any(
        count >= MOST_NOTABLE and is_unclear and not _ends_at_the_bulk(values, count)
        for values, count, is_unclear in zip(spectra, counts, unclear)
    ):
        return SpectralRanks(notable, "background")
    return SpectralRanks(tuple(counts), "noise")
