"""``MomentTensor``: users' samples as an operand, and the program that forms it."""

from typing import Any

from numpy.typing import ArrayLike

from invariantc.arrays import Floats, as_tensor
from invariantc.arrays.conversion import complex_values
from invariantc.arrays.moments import SampleMoment
from invariantc.errors import ShapeError, whole_number
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import contract
from invariantc.runtime.program import evaluate


class MomentTensor(SampleMoment):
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

    def __init__(self, samples: ArrayLike, order: int) -> None:
        source = as_tensor(samples, "the array of samples", is_operand=True)
        if source.is_complex:
            raise complex_values("the array of samples")
        if source.ndim != 2:
            raise ShapeError(
                f"samples must be a matrix with one sample a row, but the shape is {source.shape}."
            )
        super().__init__(source, whole_number(order, "order", 1, ShapeError))

    @property
    def samples(self) -> Any:
        """The matrix of samples, which is not read if it is in a file."""
        return self.stored.operand(load=True)

    def form(self) -> Floats:
        """The tensor as an array."""
        modes = [Index(f"i{mode}") for mode in range(self.order)]
        formed: Floats = evaluate(contract(Tensor(self.order)[modes], out=modes), self)
        return formed

    def __repr__(self) -> str:
        return f"<MomentTensor of shape {self.shape}, from {self.stored.shape[0]} samples>"
