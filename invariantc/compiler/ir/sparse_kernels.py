"""The kernels of a program with sparse operands.

A sparse value is a semi-sparse tensor, called a *table*: coordinates (COO) over its first labels,
the *keys*, with a dense array over its other labels at each coordinate. A sparse operand is a table
with a scalar at each coordinate.
"""

from dataclasses import dataclass
from typing import ClassVar

from invariantc.compiler.ir.kernels import Kernel
from invariantc.compiler.ir.schedule import Schedule

SORT_WORDS = 6
"""The 8-byte words of scratch per entry while a table is sorted or joined: an allowance for the
sort keys, the permutation and NumPy's temporaries.
"""


@dataclass(frozen=True)
class SparseKernel(Kernel):
    """A kernel whose costs assume ``planned`` entries; the true count is known at run time.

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
class Densify(SparseKernel):
    """Convert a table to a dense array."""

    title = "form"


@dataclass(frozen=True)
class Join(SparseKernel):
    """The product of two scalar tables, as a sparse matrix product over their non-empty fibres."""

    title = "sparse × sparse"


@dataclass(frozen=True)
class Gather(SparseKernel):
    """A scalar table times other operands gathered at its coordinates, summed over some keys.

    The operands with free dense axes come last, and all have the same ones. With one such operand,
    this is a sparse-dense matrix product.
    """

    title = "sparse × dense"


@dataclass(frozen=True)
class BlockedGather(SparseKernel):
    """The general gather: a dense ``schedule`` runs on the operands at each block of entries.

    The entries that add to one row of the result are split into chunks of ``width``, the last
    padded with zeros. A block is ``chunks`` of those, so the schedule sums within a row by BLAS.
    Its operands are those at ``positions``; the others are the same arrays under other labels.
    """

    schedule: Schedule
    positions: tuple[int, ...]
    width: int
    chunks: int


@dataclass(frozen=True)
class Merge(SparseKernel):
    """A weighted sum of scalar tables, as a ``SparseTensor``."""

    title = "sparse sum"
    coefficients: tuple[float, ...]


@dataclass(frozen=True)
class NestedDense(SparseKernel):
    """A nested dense schedule, for a subexpression whose operands are all dense."""

    title = "dense"
    schedule: Schedule
    positions: tuple[int, ...]
