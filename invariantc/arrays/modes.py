"""The names and labels of modes, on their way from operands to results."""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import DataError, InvariantError
from invariantc.graph.expression import Term

Coords = dict[str, NDArray[Any]]

_BATCH = "batch"


@dataclass(frozen=True, eq=False)
class Mode:
    """A named mode.

    One of an xarray has an ``axis``, all the ``Coordinates`` along it, and a ``dim``: its name
    there, which need not be text.
    """

    name: str
    labels: NDArray[Any] | None = None
    axis: Any = None
    dim: Hashable = None


Modes = tuple[Mode, ...]


def named_modes(dims: Iterable[str] | None, coords: Mapping[str, Any]) -> Modes:
    """The modes that have these names and labels."""
    return tuple(Mode(d, plain_labels(coords[d]) if d in coords else None) for d in dims or ())


def dims_and_coords(modes: Modes) -> tuple[tuple[str, ...] | None, Coords]:
    """What results show of them: plain names, or ``None``, and plain arrays by name."""
    coords = {mode.name: mode.labels.copy() for mode in modes if mode.labels is not None}
    return tuple(mode.name for mode in modes) or None, coords


def mode_title(dims: Sequence[str] | None, mode: int) -> str:
    """A mode's name if it has one, and otherwise its number."""
    return dims[mode] if dims else f"mode {mode}"


def mode_titles(dims: Sequence[str] | None, modes: Iterable[int]) -> list[str]:
    """Those of several modes."""
    return [mode_title(dims, mode) for mode in modes]


def plain_labels(labels: Any) -> NDArray[Any]:
    """An array that needs no pickle to be saved."""
    array = np.asarray(labels)
    if array.dtype.kind == "O" and all(isinstance(each, Real) for each in array.flat):
        array = np.array(array.tolist())
    return np.array(list(map(str, array))) if array.dtype.kind in "OT" else array


def first_difference(first: Mode, second: Mode) -> str | None:
    """In words, where two modes of one length are labelled differently, if they are."""
    ours, theirs = first.labels, second.labels
    if ours is None or theirs is None or len(ours) != len(theirs):
        return None
    differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
    if not differs.any():
        return None
    place = int(differs.argmax())
    one, other = str(ours[place]), str(theirs[place])
    if one == other:
        return f"they are of type {ours.dtype} in one and {theirs.dtype} in the other"
    return f"position {place} is {one!r} in one and {other!r} in the other"


def check_paired(paired: Iterable[tuple[str, Mode]]) -> None:
    """Refuse to pair up the positions of modes whose labels differ. Each comes with its operand.

    Modes of one operand that have no label in common can only be meant position by position.
    """
    labelled = [each for each in dict.fromkeys(paired) if each[1].labels is not None]
    for (one, first), (other, second) in combinations(labelled, 2):
        if difference := first_difference(first, second):
            labels = (np.asarray(mode.labels).tolist() for mode in (first, second))
            if one == other and set(next(labels)).isdisjoint(next(labels)):
                continue
            raise DataError(
                f"mode {first.name!r} of {one} is paired with mode {second.name!r} of {other}, "
                f"but their labels differ: {difference}. Put them in one order, as xarray's sel "
                "and align do, or pass the plain data to pair them by position."
            )


def leg_modes(terms: Sequence[Term], operands: Mapping[str, Modes]) -> dict[int, list[Mode]]:
    """The modes that each leg of a sum comes from, once all joins are checked. A batch's is -1."""
    legs: dict[int, list[tuple[str, Mode]]] = defaultdict(list)
    for term in terms:
        joined: dict[str, list[tuple[str, Mode]]] = defaultdict(list)
        for name, labels in term.real().factors:
            modes = operands.get(name, ())
            owner = "the tensor" if len(operands) == 1 else f"operand {name}"
            if len(modes) == len(labels) + 1:
                legs[-1].append((owner, modes[0]))
                modes = modes[1:]
            if len(modes) == len(labels):  # another order is refused with the shapes
                for label, mode in zip(labels, modes):
                    joined[label].append((owner, mode))
        for paired in joined.values():
            check_paired(paired)
        for leg, label in enumerate(term.out):
            legs[leg] += joined[label]
    for paired in legs.values():
        check_paired(paired)
    return {leg: [mode for _, mode in paired] for leg, paired in legs.items()}


def check_modes(modes: Modes, terms: Sequence[Term] | None = None, symmetric: Any = None) -> None:
    """Refuse a tensor whose labels differ where a graph or a symmetric spike pairs modes up."""
    if modes and terms:
        leg_modes(terms, {factor.name: modes for term in terms for factor in term.factors})
    if symmetric:
        check_paired(("the tensor", mode) for mode in modes)


def named_array(values: Any, modes: Sequence[Mode]) -> Any:
    """A ``DataArray`` with these modes if any is an xarray's, and otherwise ``values``.

    xarray needs distinct names, so a second ``time`` becomes ``time_2``.
    """
    if not isinstance(values, np.ndarray) or all(mode.axis is None for mode in modes):
        return values
    own = [mode.name if mode.axis is None else mode.dim for mode in modes]
    taken = {*own, *(name for mode in modes for name in mode.axis or ())}
    dims: list[Hashable] = []
    for dim in own:
        spare = (name for k in count(2) if (name := f"{dim}_{k}") not in {*taken, *dims})
        dims.append(next(spare) if dim in dims else dim)
    array = sys.modules["xarray"].DataArray(values, dims=dims)
    for dim, mode in zip(dims, modes):
        coords = mode.axis or {}
        if coords and dim == mode.dim and ({*dims, *array.coords} - {dim}).isdisjoint(coords):
            array = array.assign_coords(coords)
        elif mode.labels is not None:  # its other coordinates' names belong to another mode
            labels = coords[mode.dim].to_index().to_flat_index() if coords else mode.labels
            array = array.assign_coords({dim: ((dim,), labels)})
    return array


class ResultNames:
    """The names for the results of some sums. Making it refuses operands that do not line up."""

    def __init__(self, sums: Sequence[Sequence[Term]], operands: Mapping[str, Modes]) -> None:
        self._sums = sums
        self._legs = [leg_modes(terms, operands) for terms in sums if any(operands.values())]

    def on(self, answer: Any) -> Any:
        """What a call returns, with ``DataArray`` for the arrays whose axes come from one."""
        if isinstance(answer, list):
            return [self._named(index, value) for index, value in enumerate(answer)]
        return self._named(0, answer)

    def _named(self, index: int, value: Any) -> Any:
        """An axis without a name takes that of its index."""
        if not self._legs or not isinstance(value, np.ndarray):
            return value
        out = self._sums[index][0].out
        modes = []
        for leg in range(len(out) - value.ndim, len(out)):
            known = self._legs[index].get(leg) or [Mode(_BATCH if leg < 0 else out[leg])]
            modes.append(min(known, key=lambda mode: (mode.axis is None, mode.labels is None)))
        return named_array(value, modes)


def mode_positions(given: Any, order: int, names: Sequence[str], refusal: str) -> tuple[int, ...]:
    """Of one mode or several, given by position or by name. ``refusal`` begins the error."""
    found, is_several = set(), np.iterable(given) and not isinstance(given, str)
    for each in given if is_several else [given]:
        is_position = isinstance(each, int | np.integer) and not isinstance(each, bool)
        if is_position and -order <= each < order:
            found.add(int(each) % order)
        elif isinstance(each, str) and each in names:
            found.add(names.index(each))
        else:
            raise InvariantError(
                f"{refusal} modes by position from 0 to {order - 1}"
                f"{f' or by name, of {list(names)}' * bool(names)}; got {each!r}."
            )
    return tuple(sorted(found))
