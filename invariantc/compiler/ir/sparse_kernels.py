"""The kernels of a program with sparse operands.

A sparse value is a *table*: the coordinates that occur along its first labels, the *keys*, with a
dense array over its other labels at each. An operand is a table with a number at each.
"""

from dataclasses import dataclass
from typing import ClassVar

from invariantc.compiler.ir.kernels import Kernel
from invariantc.compiler.ir.schedule import Schedule

SORT_WORDS = 6
"""For each entry, while a table is sorted or matched with another."""


@dataclass(frozen=True)
class SparseKernel(Kernel):
    """Its costs are for ``planned`` entries, which only the data can confirm.

    Each further entry takes ``per_entry`` words, and the run is refused past ``limit`` bytes.
    """

    title: ClassVar[str]
    planned: int
    per_entry: int
    limit: int


@dataclass(frozen=True)
class Diagonal(SparseKernel):
    """The entries of an operand whose coordinates agree where a label is repeated."""

    title = "sparse diagonal"


@dataclass(frozen=True)
class Form(SparseKernel):
    """A table as a dense array."""

    title = "form"


@dataclass(frozen=True)
class Join(SparseKernel):
    """Two tables of numbers, as a product of sparse matrices over the fibres that occur."""

    title = "sparse × sparse"


@dataclass(frozen=True)
class Gather(SparseKernel):
    """A table of numbers times what the other operands hold at its entries, summed over some keys.

    Only the last operand may hold more than a number there, so this is one sparse matrix product.
    """

    title = "sparse × dense"


@dataclass(frozen=True)
class Sweep(SparseKernel):
    """The same for any operands: a dense ``schedule`` runs on what they hold at a block of entries.

    Entries that add up to one row of the result are dealt into chunks of ``width``, the last being
    padded with zeros. A block is ``chunks`` of those, so the schedule sums within a row by BLAS.
    Its operands are those at ``positions``, since the others are the same under other labels.
    """

    schedule: Schedule
    positions: tuple[int, ...]
    width: int
    chunks: int


@dataclass(frozen=True)
class Merge(SparseKernel):
    """A weighted sum of tables of numbers, as a ``SparseTensor``."""

    title = "sparse sum"
    coefficients: tuple[float, ...]


@dataclass(frozen=True)
class Dense(SparseKernel):
    """A schedule of its own, for a part whose operands are all dense."""

    title = "dense"
    schedule: Schedule
    positions: tuple[int, ...]
