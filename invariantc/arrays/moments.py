"""A moment tensor that is held as its samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from invariantc.arrays.conversion import Floats, Source, as_source, as_tensor
from invariantc.arrays.pytorch import as_placed
from invariantc.arrays.sparse import SparseTensor
from invariantc.compiler.ir.spec import Samples, TensorSpec
from invariantc.errors import DataError, ShapeError, whole_number
from invariantc.runtime.device import is_torch


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MomentTensor:
    """The mean of x ⊗ … ⊗ x over samples x, as an operand that need never be formed.

    The compiler forms it only where that is cheaper than reading the samples.

    Parameters
    ----------
    samples
        One sample a row, of any real type. They are neither copied nor centred.
    order
        The number of modes.

    Examples
    --------
    >>> import invariantc as ic
    >>> M, v = ic.Tensor(3, name="M"), ic.Tensor(1, name="v")
    >>> i, j, k = ic.indices("i j k")
    >>> third = ic.MomentTensor([[1, 0], [1, 2]], order=3)
    >>> ic.evaluate(ic.contract(M[i, j, k] * v[j] * v[k], out=i), M=third, v=[1, 1])
    array([5., 9.])
    """

    samples: Source
    order: int

    def __init__(self, samples: ArrayLike, order: int) -> None:
        array = (as_placed if is_torch(samples) else as_tensor)(samples, "the array of samples")
        if len(array.shape) != 2:
            raise ShapeError(
                f"samples must be a matrix with one sample a row, but the shape is {array.shape}."
            )
        vars(self).update(samples=array, order=whole_number(order, "order", 1, ShapeError))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the formed tensor."""
        return self.samples.shape[1:] * self.order

    @property
    def spec(self) -> TensorSpec:
        """What :func:`invariantc.compile` takes as this operand's shape."""
        return TensorSpec(self.shape, storage=Samples(self.samples.shape[0]))

    def form(self) -> Floats:
        """The tensor as an array."""
        from invariantc.graph.dsl import Index, Tensor
        from invariantc.graph.expression import contract
        from invariantc.runtime.program import evaluate  # which itself takes moment tensors

        modes = [Index(f"i{mode}") for mode in range(self.order)]
        formed: Floats = evaluate(contract(Tensor(self.order)[modes], out=modes), self)
        return formed

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        """An array of this shape can be vast, so it is never made by accident."""
        raise DataError("a MomentTensor is held as its samples. Call its form() for an array.")

    def __repr__(self) -> str:
        return f"<MomentTensor of shape {self.shape}, from {self.samples.shape[0]} samples>"


Given = ArrayLike | MomentTensor
"""An operand as users pass it."""

Operand = Source | MomentTensor


def as_operand(given: Given, name: str) -> Operand:
    """As :func:`as_tensor`, but an operand with a storage of its own stays as it is."""
    return given if isinstance(given, MomentTensor) else as_source(given, name)


def shape_of(operand: Operand) -> tuple[int, ...] | TensorSpec:
    """What to compile for, to take this operand."""
    return operand.spec if isinstance(operand, MomentTensor | SparseTensor) else operand.shape


def held_arrays(operands: Mapping[str, Operand]) -> dict[str, Source]:
    """The arrays that schedules read."""
    return {k: v.samples if isinstance(v, MomentTensor) else v for k, v in operands.items()}
