"""What the compiler knows of an operand, and the check that shapes suit an expression."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, TypeVar

from invariantc.errors import ShapeError, whole_number
from invariantc.graph.canonical import Symmetry, joined_modes, mode_groups
from invariantc.graph.expression import Term, operand_orders, tensor_order

Size = TypeVar("Size", bound=Hashable)


def checked_shape(shape: Any) -> tuple[int, ...]:
    """``shape`` as a tuple of positive integers."""
    if not isinstance(shape, Iterable) or isinstance(shape, str):
        raise ShapeError(f"shape must give a size for each mode, as in (5, 5, 5); got {shape!r}.")
    sizes = tuple(whole_number(size, "each size in shape", 0, ShapeError) for size in shape)
    if 0 in sizes:
        raise ShapeError(f"the tensor is empty: its shape is {sizes}.")
    return sizes


@dataclass(frozen=True)
class Samples:
    """The storage of a moment tensor: a matrix with ``count`` rows, one for each sample."""

    count: int

    def __post_init__(self) -> None:
        vars(self).update(count=whole_number(self.count, "the number of samples", 1, ShapeError))


@dataclass(frozen=True)
class Entries:
    """The storage of a sparse tensor: about ``count`` entries, each with its coordinates."""

    count: int

    def __post_init__(self) -> None:
        vars(self).update(count=whole_number(self.count, "the number of entries", 0, ShapeError))


Storage = Samples | Entries | None
"""How an operand is held. ``None`` is a dense array."""


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """The shape, symmetry and storage of an operand.

    Parameters
    ----------
    shape
        The size of each mode.
    symmetric
        ``True`` for all modes, or the modes that may be exchanged: one group such as ``(0, 1)``,
        or several such as ``[(0, 1), (2, 3)]``.
    storage
        ``None`` for an array, ``Entries(n)`` for a ``SparseTensor``, or ``Samples(n)`` for a
        ``MomentTensor``, which is always symmetric.

    Examples
    --------
    >>> TensorSpec((4, 4, 9), symmetric=(0, 1))
    TensorSpec(shape=(4, 4, 9), symmetric=((0, 1),))
    """

    shape: tuple[int, ...]
    symmetric: tuple[tuple[int, ...], ...]
    storage: Storage

    def __init__(
        self, shape: Iterable[int], symmetric: Any = False, storage: Storage = None
    ) -> None:
        sizes = checked_shape(shape)
        if isinstance(storage, Samples):
            if len(set(sizes)) != 1:
                raise ShapeError(f"a moment tensor has modes of one size; got the shape {sizes}.")
            symmetric = True
        elif isinstance(storage, Entries):
            if not sizes or max(sizes) > sys.maxsize or storage.count > prod(sizes):
                raise ShapeError(f"no sparse tensor of shape {sizes} has {storage.count} entries.")
        elif storage is not None:
            raise ShapeError(f"storage must be None, Entries(n) or Samples(n); got {storage!r}.")
        if not isinstance(symmetric, Iterable):
            symmetric = range(len(sizes)) if symmetric else ()
        given = list(symmetric)
        groups = given if all(isinstance(group, Iterable) for group in given) else [given]
        for group in groups:
            for mode in group:
                if whole_number(mode, "a symmetric mode", 0, ShapeError) >= len(sizes):
                    raise ShapeError(f"a tensor of shape {sizes} has no mode {mode}.")
            if len({sizes[mode] for mode in group}) > 1:
                raise ShapeError(
                    f"modes {tuple(group)} of shape {sizes} differ in size, so are not symmetric."
                )
        symmetric = mode_groups(joined_modes(len(sizes), groups))
        vars(self).update(shape=sizes, symmetric=symmetric, storage=storage)

    def __repr__(self) -> str:
        storage = f", storage={self.storage}" if self.storage else ""
        return f"TensorSpec(shape={self.shape}, symmetric={self.symmetric}{storage})"

    @property
    def stored(self) -> "TensorSpec":
        """What schedules read: for a moment tensor, its samples."""
        if isinstance(self.storage, Samples):
            return TensorSpec((self.storage.count, self.shape[0]))
        return self

    @property
    def is_sparse(self) -> bool:
        """Whether it is held as its entries."""
        return isinstance(self.storage, Entries)

    @property
    def symmetry(self) -> Symmetry:
        """For each mode, the lowest mode with which it may be exchanged."""
        return joined_modes(len(self.shape), self.symmetric)


def label_sizes(term: Term, shapes: Mapping[str, Sequence[Size]]) -> dict[str, Size]:
    """The size of each label that is on a factor. All its slots must agree."""
    orders = operand_orders([term])
    for name, order in orders.items():
        if len(shapes[name]) != order:
            raise ShapeError(
                f"{name} must have order {order}, but its shape {tuple(shapes[name])} "
                f"has order {len(shapes[name])}."
            )
    is_graph = len(orders) == 1 and term.is_graph
    first: dict[str, tuple[Size, str]] = {}
    for vertex, factor in enumerate(term.factors):
        for slot, (label, size) in enumerate(zip(factor.labels, shapes[factor.operand])):
            place = f"slot {slot} of {f'vertex {vertex}' if is_graph else factor} (size {size})"
            known, other_place = first.setdefault(label, (size, place))
            if known != size:
                reason = "This graph mixes colours, so it needs" if is_graph else "That needs"
                raise ShapeError(
                    f"index {label!r} joins {other_place} to {place}.\n"
                    f"{reason} those modes to have the same size."
                )
    return {label: size for label, (size, _) in first.items()}


def output_shape(terms: Sequence[Term], shapes: Mapping[str, Sequence[int]]) -> tuple[int, ...]:
    """The shape of a sum. An axis that is only on an identity takes its size from other terms."""
    found: list[set[int]] = [set() for _ in terms[0].out]
    for term in terms:
        sizes = label_sizes(term, shapes)
        for candidates, label in zip(found, term.out):
            if label in sizes:
                candidates.add(sizes[label])
    # Axes that share a label in some term are on a diagonal, and so have one size.
    diagonals = ((axis, t.out.index(label)) for t in terms for axis, label in enumerate(t.out))
    classes = joined_modes(len(found), diagonals)
    for axis, lowest in enumerate(classes):
        found[lowest] |= found[axis]
    found = [found[lowest] for lowest in classes]
    for axis, candidates in enumerate(found):
        where = f"axis {axis} of the result (index {terms[0].out[axis]!r})"
        if not candidates:
            raise ShapeError(f"no tensor gives a size to {where}.")
        if len(candidates) > 1:
            raise ShapeError(f"the terms disagree on the size of {where}: {sorted(candidates)}.")
    return tuple(size for [size] in found)


def statistic_shape(terms: Sequence[Term], shape: Sequence[int]) -> tuple[int, ...]:
    """The output shape of a sum that must be made of copies of one tensor of this shape."""
    tensor_order(terms)
    return output_shape(terms, dict.fromkeys(operand_orders(terms), shape))
