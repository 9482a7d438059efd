"""Spectral starts: the leading singular vectors of a tensor's unfoldings."""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy import linalg

from invariantc.models.programs import Programs
from invariantc.models.solvers.multilinear import gram, multiplied
from invariantc.runtime.arrays import Floats

# A Gram matrix squares the singular values, and so loses those below about this part of the top.
_RESOLVED = 1e-4


def leading_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The ``count`` largest eigenvalues of a symmetric matrix, in falling order, and vectors."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])


def completed(basis: Floats, count: int) -> Floats:
    """Orthonormal columns, with more of them added to make ``count``."""
    if basis.shape[1] >= count:
        return basis
    padded = np.hstack([basis, np.zeros((len(basis), count - basis.shape[1]))])
    return np.hstack([basis, np.linalg.qr(padded)[0][:, basis.shape[1] :]])


def signs_of(matrix: Floats) -> Floats:
    """The sign of the largest entry of each column, by which results are made to repeat."""
    peaks = matrix[np.abs(matrix).argmax(axis=0), np.arange(matrix.shape[1])]
    return np.where(peaks < 0, -1.0, 1.0)


class ModeSVD:
    """The leading singular values and left vectors of one unfolding, for tensors of one shape.

    With ``hollow`` they come from the Gram matrix without its diagonal.
    """

    def __init__(
        self, shape: Sequence[int], mode: int, programs: Programs, title: str, hollow: bool = False
    ) -> None:
        self._mode, self._hollow, self._gram = mode, hollow, None
        if hollow or shape[mode] ** 2 <= 4 * prod(shape):
            self._gram = programs.compile(title, gram(len(shape), mode, hollow), {"T": shape})

    def __call__(self, tensor: Floats, count: int) -> tuple[Floats, Floats]:
        if self._gram:
            squares, vectors = leading_eigenpairs(self._gram.run({"T": tensor})[0], count)
            if self._hollow or squares[-1] > _RESOLVED**2 * squares[0]:
                return np.sqrt(np.maximum(squares, 0)), vectors
        unfolding = np.moveaxis(tensor, self._mode, 0).reshape(tensor.shape[self._mode], -1)
        if unfolding.shape[1] > 2 * len(unfolding):
            unfolding = np.linalg.qr(unfolding.T, mode="r").T
        vectors, values, _ = linalg.svd(unfolding, full_matrices=False, check_finite=False)
        values = np.pad(values[:count], (0, max(count - len(values), 0)))
        return values, completed(np.ascontiguousarray(vectors[:, :count]), count)


def mode_svd(
    tensor: Floats, mode: int, count: int, programs: Programs, hollow: bool = False
) -> tuple[Floats, Floats]:
    """The ``count`` leading singular values and left vectors of one unfolding."""
    title = f"{'diagonal-deleted ' * hollow}Gram matrix of mode {mode}"
    return ModeSVD(tensor.shape, mode, programs, title, hollow)(tensor, count)


def hosvd(
    tensor: Floats,
    ranks: Sequence[int | None],
    programs: Programs,
    hollow: bool = False,
    sequential: bool = False,
) -> list[Floats | None]:
    """The leading singular vectors of each mode, or ``None`` where the rank is ``None``.

    Parameters
    ----------
    hollow
        Delete the diagonal of each Gram matrix, against heavy tails and unequal variances.
    sequential
        Compress each mode before turning to the next, the shortest first. Only one Gram matrix is
        then of the whole tensor.

    Examples
    --------
    >>> first, second, third = hosvd(np.ones((4, 5, 6)), (1, None, 2), Programs())
    >>> abs(first.T), second, third.shape
    (array([[0.5, 0.5, 0.5, 0.5]]), None, (6, 2))
    """
    factors: list[Floats | None] = [None] * tensor.ndim
    wanted = [(mode, rank) for mode, rank in enumerate(ranks) if rank is not None]
    wanted.sort(key=lambda pair: tensor.shape[pair[0]])
    for mode, rank in wanted:
        factors[mode] = vectors = mode_svd(tensor, mode, rank, programs, hollow)[1]
        if sequential and mode != wanted[-1][0]:
            tensor = multiplied(tensor, {mode: vectors}, programs, f"compress mode {mode}")
    return factors
