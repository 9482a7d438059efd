"""A moment tensor that is held as its samples."""

from typing import Any, NoReturn

from invariantc.arrays.blocks import Slices
from invariantc.arrays.source import Source
from invariantc.compiler.ir.spec import Samples, TensorSpec
from invariantc.errors import DataError


class SampleMoment(Source):
    """The mean of x ⊗ … ⊗ x over the rows x of a matrix. Only programs read it."""

    def __init__(self, samples: Source, order: int) -> None:
        self._samples = samples
        self.shape, self.backend = samples.shape[1:] * order, samples.backend

    @property
    def order(self) -> int:
        """The number of modes."""
        return self.ndim

    @property
    def spec(self) -> TensorSpec:
        """What :func:`invariantc.compile` takes as this operand's shape."""
        return TensorSpec(self.shape, storage=Samples(self._samples.shape[0]))

    @property
    def stored(self) -> Source:
        return self._samples

    def __getitem__(self, block: Slices) -> NoReturn:
        self.__array__()

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        """An array of this shape can be vast, so it is never made by accident."""
        raise DataError("a MomentTensor is held as its samples. Call its form() for an array.")
