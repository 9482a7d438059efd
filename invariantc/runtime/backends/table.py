"""What a back end is: a table of kernels, and the arrays that they make and add to."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Protocol

import numpy as np
from autoray import do  # type: ignore[import-untyped]

from invariantc.compiler.ir.kernels import Side
from invariantc.compiler.ir.schedule import Compute, Ref, Schedule


class Frame(Protocol):
    """What a kernel may ask of the run that calls it."""

    lead: int
    """The axes of a batch, which come before those of each value: 0 or 1."""
    dtype: Any
    """The back end's."""

    def block(self, target: Ref) -> Any:
        """The part of a total that a step writes to, or ``None`` if it makes a new value."""

    def held_bytes(self) -> int:
        """The memory of the values that the run has made and still holds."""

    def run_nested(self, schedule: Schedule, operands: Sequence[Any]) -> list[Any]:
        """The results of a schedule that is part of a kernel."""


Kernel = Callable[[Any, Compute, Sequence[Any], Frame], Any]
"""Takes the compiler's description of it, its step and the operands, and gives the step's value."""


class Backend(NamedTuple):
    """How one library does the steps of a schedule.

    Attributes
    ----------
    kernels
        By the class with which the compiler describes each.
    dtype
        Of the values that it makes, in the library's own terms.
    zeros, empty
        Take a shape, and the type by name.
    diagonal
        A view of an array with these labels, in which each repeated label has one axis.
    add
        Takes a target, a source, its coefficient, and whether the target is still zero.
    """

    name: str
    kernels: Mapping[type, Kernel]
    dtype: Any
    zeros: Callable[..., Any]
    empty: Callable[..., Any]
    diagonal: Callable[[Any, Sequence[str]], Any]
    add: Callable[[Any, Any, float, bool], None]


def result_shape(step: Compute, arrays: Sequence[Any], lead: int = 0) -> list[int]:
    """That of a dense step's value. At the end of a loop a block may be narrower than planned."""
    extents: dict[str, int] = {}
    for operand, array in zip(step.operands, arrays):
        extents.update(zip(operand.labels, array.shape[lead:]))
    batch = [max(map(len, arrays))] if lead else []
    return batch + [extents[label] for label in step.kernel.labels]


def transposed(array: Any, axes: Sequence[int]) -> Any:
    """A view of an array of any library."""
    return array.transpose(axes) if isinstance(array, np.ndarray) else do("transpose", array, axes)


def stacking(side: Side, shape: Sequence[int], lead: int = 0) -> tuple[tuple[int, ...], ...]:
    """The order of axes, and then the shape, that make an operand a stack of matrices."""
    if lead:
        side = ((0,), *(tuple(axis + 1 for axis in group) for group in side))
    axes = tuple([axis for group in side for axis in group])
    return axes, tuple([prod([shape[axis] for axis in group]) for group in side])


def matrices(array: Any, side: Side) -> Any:
    """The operand, of any library, with axes (batch..., free, summed)."""
    axes, shape = stacking(side, array.shape)
    return transposed(array, axes).reshape(shape)
