"""What drivers first ask of their data: whether they are finite, and a sample of them."""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.conversion import Floats, Slices, Source, blocks, grain_of, remote_of
from invariantc.arrays.scans import Scanned, map_reduce, scan, scanned
from invariantc.arrays.sparse import Stored
from invariantc.errors import DataError

ALL = -1
"""In a place, this stands for every index of a mode."""


class _Survey(NamedTuple):
    largest: float = 0.0
    missing: int = 0
    unusable: tuple[tuple[int, ...], float] | None = None

    def merged(self, other: "_Survey") -> "_Survey":
        largest = max(self.largest, other.largest)
        return _Survey(largest, self.missing + other.missing, self.unusable or other.unusable)


def _surveyed(allow_missing: bool, block: Slices, values: Floats) -> _Survey:
    peak = float(max(values.max(), -values.min()))
    if np.isfinite(peak):
        return _Survey(peak)
    unusable = np.isinf(values) if allow_missing else ~np.isfinite(values)
    if unusable.any():
        offset = np.unravel_index(unusable.argmax(), values.shape)
        if isinstance(block, Stored):
            where = tuple(int(column[offset]) for column in block.pattern.columns)
        else:
            where = tuple(int(cut.start + step) for cut, step in zip(block, offset))
        return _Survey(unusable=(where, float(values[offset])))
    observed = ~np.isnan(values)
    peak = float(np.abs(values).max(where=observed, initial=0.0))
    return _Survey(peak, values.size - int(np.count_nonzero(observed)))


def check_finite(
    tensor: Source, limit: int, name: str = "the tensor", allow_missing: bool = False
) -> tuple[float, int]:
    """The largest magnitude and the number of NaN. Raises at the first entry that is unusable."""
    has_failed = None if remote_of(tensor) is not None else lambda found: bool(found.unusable)
    measure = partial(_surveyed, allow_missing)
    largest, missing, unusable = map_reduce(
        measure, [tensor], limit, _Survey(), _Survey.merged, has_failed
    )
    if unusable and np.isinf(unusable[1]):
        raise DataError(f"{name} has an infinite entry at {unusable[0]}.")
    if unusable:
        raise DataError(
            f"{name} has a missing entry (NaN) at {unusable[0]}. "
            "Only detect without sigma can leave entries out."
        )
    return largest, missing


def sums_at(
    tensor: Source, places: NDArray[np.intp], limit: int
) -> tuple[Floats, Floats, float | None]:
    """The sum and the sum of squares of some entries, fibres or slices: a row of ``places`` each.

    Scattered reads of a streamed tensor would decode most chunks, so that is read once in full.
    The sum of all its squares then comes as well.
    """
    kinds, kind_of = np.unique(places == ALL, axis=0, return_inverse=True)
    columns, is_free, kind_of = places.T.copy(), places.T == ALL, kind_of.ravel()

    def summarise(parts: Iterable[Scanned]) -> Floats:
        totals = np.zeros((2, len(places) + 1))
        for block, [values] in parts:
            offsets = columns - np.array([[cut.start] for cut in block])
            is_inside = (offsets >= 0) & (offsets < np.array(values.shape)[:, np.newaxis])
            [hits] = (is_inside | is_free).all(axis=0).nonzero()
            for kind in set(kind_of[hits].tolist()):
                own = hits[kind_of[hits] == kind]
                totals[:, own] += _sums_in(values, offsets[:, own], kinds[kind], limit // 2)
            totals[1, -1] += np.vdot(entries := values.ravel(order="K"), entries)
        return totals

    if grain_of(tensor):
        sums, squares = scan(
            _quiet(summarise), _quiet(operator.add), [tensor], limit, in_tiles=True
        )
        return sums[:-1], squares[:-1], float(squares[-1])
    totals = np.zeros((2, len(places)))
    if isinstance(tensor, np.ndarray):
        for kind, free in enumerate(kinds):
            totals[:, kind_of == kind] = _sums_in(tensor, columns[:, kind_of == kind], free, limit)
        return totals[0], totals[1], None
    for index, place in enumerate(places.tolist()):
        region = tuple(
            slice(0, n) if k == ALL else slice(k, k + 1) for k, n in zip(place, tensor.shape)
        )
        for _, [values] in scanned([tensor], limit, region):
            totals[:, [index]] += _sums(values.reshape(1, -1))
    return totals[0], totals[1], None


def _sums_in(
    array: NDArray[Any], columns: NDArray[np.intp], is_free: NDArray[np.bool], limit: int
) -> Floats:
    """For places that leave the same modes free, given by a row of indices for each mode."""
    turned, fixed = array.transpose(np.argsort(is_free, kind="stable")), columns[~is_free]
    totals = np.zeros((2, columns.shape[1]))
    for some, *block in blocks((columns.shape[1], *turned.shape[len(fixed) :]), limit):
        found = np.asarray(turned[*fixed[:, some], *block], np.float64)
        totals[:, some] += _sums(found.reshape(some.stop - some.start, -1))
    return totals


def _sums(rows: Floats) -> tuple[Floats, Floats]:
    return rows.sum(1), np.vecdot(rows, rows)


def _quiet(function: Callable[..., Floats]) -> Callable[..., Floats]:
    """Wherever it runs, since the caller looks at the result."""

    def call(*arguments: object) -> Floats:
        with np.errstate(all="ignore"):
            return function(*arguments)

    return call
