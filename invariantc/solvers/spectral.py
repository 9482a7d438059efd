"""Spectral starts: the leading singular vectors of a tensor's unfoldings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, TensorLike, is_streamed, source_of
from invariantc.arrays.system.blas import gram_matrix
from invariantc.compiler.ir.spec import TensorSpec
from invariantc.runtime.context import Context
from invariantc.runtime.operators import applied
from invariantc.runtime.program import Program
from invariantc.solvers.eigenpairs import (
    EIGH_FLOPS,
    completed,
    improved_eigenpairs,
    lanczos_eigenpairs,
    leading_eigenpairs,
)
from invariantc.solvers.grams import ROUGH_GRAM_RESOLVES, rough_gram
from invariantc.solvers.multilinear import gram, gram_times, largest_core, multiplied, unfolded
from invariantc.solvers.slices import slice_energies
from invariantc.solvers.streamed_spectra import Spectrum, most_values, streamed_spectra

_GRAM_RESOLVES = 1e-4  # of the top singular value; those below it have lost half their digits
_WORTH_THE_OTHER_GRAM = 1.5  # rows for each column, from which it repays its extra product
_WORTH_A_GRAM = 12  # columns; with fewer, a direct SVD of a tall matrix is as quick
_DIRECT_SVD = 256  # entries, whose SVD takes less time than a program for their Gram matrix
_KRYLOV_FROM = 100  # rows; below this a full eigendecomposition is as quick as an update
_KRYLOV_SHARE = 6  # rows for each vector: the Krylov space is then at most half of all
_LANCZOS_FROM = 600  # rows; below this a Gram matrix and LAPACK beat ARPACK's many calls
_LANCZOS_SHARE = 20  # of the eigenvectors, one in this many at most
_LANCZOS_RESTARTS = 300  # after which the Gram matrix would have been cheaper
_RANGE_STEPS = 4  # for a start, which the fit refines
_OVERSAMPLING = 5  # directions, as is usual in randomised range finders


class ModeSVD:
    """The leading singular values and left vectors of one unfolding, for tensors of one shape.

    With ``delete_diagonal`` they come from the diagonal-deleted Gram matrix, and the tensor may be
    sparse. ``tolerance`` is the relative error that Lanczos's method may leave.
    """

    def __init__(
        self,
        shape: Sequence[int],
        mode: int,
        context: Context,
        title: str,
        delete_diagonal: bool = False,
        tolerance: float = FIT_ROUNDING,
    ) -> None:
        self._shape, self._mode, self._delete_diagonal = tuple(shape), mode, delete_diagonal
        self._context, self._title, self._tolerance = context, title, tolerance
        self._gram: Program | None = None

    def __call__(
        self, tensor: TensorLike, count: int, guess: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """With a ``guess`` of the vectors, as in an iteration, it may only be improved on."""
        if is_streamed(tensor):
            counts = {self._mode: count}
            own = streamed_spectra(source_of(tensor), counts, self._context, self._delete_diagonal)[
                self._mode
            ]
            return own.values, own.vectors(count)
        size = self._shape[self._mode]
        rest = prod(self._shape) // size
        found, has_room = None, size <= rest or size**2 <= self._context.room
        side = size if self._delete_diagonal else min(size, rest)
        if size * rest <= _DIRECT_SVD and not self._delete_diagonal:
            return self._by_svd(tensor, count)
        if side > max(
            _LANCZOS_FROM * (has_room or not self._delete_diagonal), _LANCZOS_SHARE * count
        ):
            found = self._by_lanczos(tensor, count)
        is_tall = not self._delete_diagonal and size > _WORTH_THE_OTHER_GRAM * rest
        if not found and is_tall and rest >= max(count, _WORTH_A_GRAM):
            found = self._by_other_side(tensor, count)
        elif not found and (self._delete_diagonal or (has_room and not is_tall)):
            found = self._by_gram(tensor, count, guess)
        if found and (self._delete_diagonal or found[0][-1] > _GRAM_RESOLVES**2 * found[0][0]):
            return np.sqrt(np.maximum(found[0], 0)), found[1]
        return self._by_svd(tensor, count)

    def _by_svd(self, tensor: TensorLike, count: int) -> tuple[Floats, Floats]:
        unfolding = unfolded(self._context.array(tensor), self._mode)
        if unfolding.size > _DIRECT_SVD and unfolding.shape[1] > 2 * len(unfolding):
            unfolding = np.transpose(np.linalg.qr(unfolding.T, mode="r"))
        vectors, values, _ = np.linalg.svd(unfolding, full_matrices=False)
        values = np.concatenate([values[:count], np.zeros(max(count - len(values), 0))])
        return values, completed(np.ascontiguousarray(vectors[:, :count]), count)

    def _by_gram(
        self, tensor: TensorLike, count: int, guess: Floats | None
    ) -> tuple[Floats, Floats]:
        if not self._gram:
            matrix = gram(len(self._shape), self._mode, self._delete_diagonal)
            self._gram = self._context.compile(self._title, matrix, {"T": source_of(tensor).spec})
        [products] = self._gram.run({"T": tensor})
        if guess is not None and len(products) >= max(_KRYLOV_FROM, _KRYLOV_SHARE * count):
            return improved_eigenpairs(products, guess)
        return leading_eigenpairs(products, count)

    def _by_other_side(self, tensor: TensorLike, count: int) -> tuple[Floats, Floats]:
        unfolding = unfolded(self._context.array(tensor), self._mode)
        squares, right = leading_eigenpairs(gram_matrix(unfolding.T), count)
        return squares, np.ascontiguousarray(np.linalg.qr(unfolding @ right).Q)

    def _by_lanczos(self, tensor: TensorLike, count: int) -> tuple[Floats, Floats] | None:
        size = self._shape[self._mode]
        product = applied(gram(len(self._shape), self._mode, self._delete_diagonal).terms, "v")
        shapes = {"T": source_of(tensor).spec, "v": TensorSpec([size])}
        bound = self._context.compile(self._title, product, shapes).bind(copy=False, T=tensor)
        start, most = np.random.default_rng(0).standard_normal(size), _LANCZOS_RESTARTS
        return lanczos_eigenpairs(
            lambda v: bound(v=v), start, count, self._tolerance, restarts=most
        )


def mode_svd(
    tensor: TensorLike, mode: int, count: int, context: Context, delete_diagonal: bool = False
) -> tuple[Floats, Floats]:
    """The ``count`` leading singular values and left vectors of one unfolding."""
    title = f"{'diagonal-deleted ' * delete_diagonal}Gram matrix of mode {mode}"
    return ModeSVD(tensor.shape, mode, context, title, delete_diagonal)(tensor, count)


def mode_spectra(
    tensor: TensorLike,
    counts: Mapping[int, int],
    context: Context,
    delete_diagonal: bool = False,
    rough: bool = False,
    is_start: bool = False,
) -> dict[int, Spectrum]:
    """The same for several modes. The options are those of :func:`streamed_spectra`."""
    if is_streamed(tensor):
        return streamed_spectra(
            source_of(tensor), counts, context, delete_diagonal, rough, is_start
        )
    pairs = {
        k: (rough and not delete_diagonal and _in_single(tensor, k, count, context, is_start))
        or mode_svd(tensor, k, count, context, delete_diagonal)
        for k, count in counts.items()
    }
    return {k: Spectrum(values, partial(_first, own)) for k, (values, own) in pairs.items()}


def _in_single(
    tensor: TensorLike, mode: int, count: int, context: Context, is_start: bool
) -> tuple[Floats, Floats] | None:
    """A start may lose what lies below the rounding, if far more than that is left out anyway."""
    size = tensor.shape[mode]
    if size**2 > tensor.size or size > max(_LANCZOS_FROM, _LANCZOS_SHARE * count):
        return None
    if (matrix := rough_gram(tensor, mode, context, not is_start or count >= size)) is None:
        return None
    squares, vectors = leading_eigenpairs(matrix, count)
    if (
        is_start
        and count < size
        and matrix.trace() - squares.sum() <= ROUGH_GRAM_RESOLVES * squares[0]
    ):
        return None
    return np.sqrt(np.maximum(squares, 0)), vectors


def _first(vectors: Floats, count: int) -> Floats:
    return vectors[:, :count]


@dataclass(frozen=True)
class Compression:
    """A tensor in a few orthonormal directions of each mode, or all of it where ``None``."""

    core: Floats
    bases: list[Floats | None]

    def expanded(self, factors: Sequence[Floats]) -> list[Floats]:
        """Columns in the modes of the core, as columns in the modes of the tensor."""
        return [own if basis is None else basis @ own for basis, own in zip(self.bases, factors)]


def with_spare(rank: int, size: int) -> int:
    """How many directions to keep of a mode, so that they nearly hold the best ``rank``."""
    return min(2 * rank + _OVERSAMPLING, size)


def narrowed(
    shape: Sequence[int], widths: Sequence[int], least: Sequence[int], context: Context
) -> list[int]:
    """The shape of a streamed tensor's core, cut back towards ``least`` until it has room."""
    own = np.maximum(np.minimum(widths, context.room // np.array(shape)), least)
    while prod(own.tolist()) > largest_core(shape, context) and (own > least).any():
        own[(own - least).argmax()] -= 1
    return list(map(int, own))


def spare_widths(tensor: TensorLike, ranks: Sequence[int | None], context: Context) -> list[int]:
    """The ranks with spare directions, as far as there is room; 0 for ``None``."""
    wider = [with_spare(rank, size) if rank else 0 for rank, size in zip(ranks, tensor.shape)]
    if not is_streamed(tensor):
        return wider
    found = [min(width, most_values(tensor, mode, context)) for mode, width in enumerate(wider)]
    least = [min(rank or 0, size) for rank, size in zip(ranks, tensor.shape)]
    return narrowed(tensor.shape, found, least, context)


def range_finder(
    tensor: TensorLike, mode: int, count: int, context: Context, delete_diagonal: bool = False
) -> Floats:
    """Nearly the leading singular vectors of a sparse tensor's mode, by subspace iteration."""
    size, title = tensor.shape[mode], f"Gram matrix of mode {mode}, applied"
    diagonal = slice_energies(tensor, context)[mode][:, np.newaxis] * delete_diagonal
    columns = context.random.standard_normal((size, min(count + _OVERSAMPLING, size)))
    for _ in range(_RANGE_STEPS):
        basis = np.ascontiguousarray(np.linalg.qr(columns).Q)
        columns = context.run(title, gram_times(tensor.ndim, (mode,)), T=tensor, V=basis)
        columns = columns - diagonal * basis
    return np.asarray(basis @ leading_eigenpairs(basis.T @ columns, count).vectors)


def _cheapest_first(shape: Sequence[int], ranks: Sequence[int | None]) -> list[int]:
    """The modes by flops an entry: their own, and those of the others on what they leave."""
    own = [size + 2 * rank if rank else 0 for size, rank in zip(shape, ranks)]
    sides = [min(size, prod(shape) // size) for size in shape]
    solving = [EIGH_FLOPS * side**3 / prod(shape) for side in sides]  # far less for a later mode
    # Among equals an outer mode comes first, since its unfolding needs no copy.
    modes = [0, *range(len(shape) - 1, 0, -1)]
    return sorted(
        modes, key=lambda m: own[m] + solving[m] + (sum(own) - own[m]) * (ranks[m] or 0) / shape[m]
    )


def _crosses_chunks(tensor: TensorLike, context: Context, mode: int) -> bool:
    """Whether the chunks that whole fibres of this mode run through are too many to hold."""
    if not is_streamed(tensor):
        return False
    chunk = source_of(tensor).best_layout().chunk
    return prod(chunk) // chunk[mode] * tensor.shape[mode] > 2 * context.room


def compress(
    tensor: TensorLike,
    ranks: Sequence[int | None],
    context: Context,
    delete_diagonal: bool = False,
    negligible: float | None = None,
) -> Compression:
    """The sequentially truncated HOSVD: each mode is compressed before the next is looked at.

    Only one Gram matrix is then of the whole tensor.

    Parameters
    ----------
    delete_diagonal
        Delete the diagonal of each Gram matrix, against heavy tails and unequal variances.
    negligible
        Leave out the directions whose singular value is below this part of the largest.
    """
    bases: list[Floats | None] = [None] * tensor.ndim
    modes = _cheapest_first(tensor.shape, ranks)
    for mode in sorted(modes, key=partial(_crosses_chunks, tensor, context)):
        if rank := ranks[mode]:
            is_delete_diagonal = delete_diagonal and rank < tensor.shape[mode]
            found = mode_spectra(tensor, {mode: rank}, context, is_delete_diagonal, True, True)[
                mode
            ]
            values, vectors = found.values, found.vectors(rank)
            if negligible is not None and not is_delete_diagonal:
                vectors = vectors[:, : max(1, np.count_nonzero(values > negligible * values[0]))]
            bases[mode] = vectors
            tensor = multiplied(tensor, {mode: vectors}, context, f"compress mode {mode}")
    return Compression(np.ascontiguousarray(context.array(tensor)), bases)


def hosvd(
    tensor: TensorLike,
    ranks: Sequence[int | None],
    context: Context,
    delete_diagonal: bool = False,
    sequential: bool = False,
) -> list[Floats | None]:
    """The leading singular vectors of each mode, or ``None`` where the rank is ``None``.

    The options are as in :func:`compress`.

    Examples
    --------
    >>> first, second, third = hosvd(np.ones((4, 5, 6)), (1, None, 2), Context())
    >>> abs(first.T), second, third.shape
    (array([[0.5, 0.5, 0.5, 0.5]]), None, (6, 2))
    """
    if sequential:
        return compress(tensor, ranks, context, delete_diagonal).bases
    counts = {mode: rank for mode, rank in enumerate(ranks) if rank}
    spectra = mode_spectra(tensor, counts, context, delete_diagonal)
    return [spectra[mode].vectors(rank) if rank else None for mode, rank in enumerate(ranks)]
