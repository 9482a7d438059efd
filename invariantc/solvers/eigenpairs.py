"""The leading eigenvectors of a symmetric matrix, and orthonormal columns."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use

from invariantc.arrays import SUM_ROUNDING, Floats

EIGH_FLOPS = 8  # times the size cubed, allowing for their low rate
_MOST_PRODUCTS = 200  # of LOBPCG; each is a pass over a file, and about 20 usually do


class Eigenpairs(NamedTuple):
    """Eigenvalues in falling order, and a column for each."""

    values: Floats
    vectors: Floats


def _highest(values: Floats, vectors: Floats, count: int, by_magnitude: bool) -> Eigenpairs:
    """Of values in rising order."""
    order = np.argsort(-np.abs(values), kind="stable") if by_magnitude else slice(None, None, -1)
    return Eigenpairs(values[order][:count], np.ascontiguousarray(vectors[:, order][:, :count]))


def leading_eigenpairs(
    matrix: Floats, count: int, by_magnitude: bool = False, only_those: bool = False
) -> Eigenpairs:
    """The ``count`` largest eigenvalues of a symmetric matrix, and their vectors.

    With ``only_those`` LAPACK computes no others, which is faster for a few of many.
    """
    if only_those and not by_magnitude:
        wanted = max(len(matrix) - count, 0), len(matrix) - 1
        with suppress(np.linalg.LinAlgError):  # among equal eigenvalues it can fail, or lose some
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=wanted, check_finite=False)
            if len(values) == min(count, len(matrix)):
                return _highest(values, vectors, count, False)
    return _highest(*np.linalg.eigh(matrix), count, by_magnitude)


def lanczos_eigenpairs(
    times: Callable[[Floats], Floats],
    start: Floats,
    count: int,
    tol: float,
    by_magnitude: bool = False,
    width: int | None = None,
    restarts: int | None = None,
) -> Eigenpairs | None:
    """The same from products with vectors, by ARPACK; ``None`` if that fails to converge.

    It keeps ``width`` Lanczos vectors. ``tol`` is relative to each eigenvalue.
    """
    operator = scipy.sparse.linalg.LinearOperator((len(start),) * 2, times, dtype=np.float64)
    which = "LM" if by_magnitude else "LA"
    try:
        values, vectors = scipy.sparse.linalg.eigsh(
            operator, count, which=which, v0=start, ncv=width, tol=tol, maxiter=restarts
        )
    except scipy.sparse.linalg.ArpackError:
        return None
    rising = np.argsort(values)
    return _highest(values[rising], vectors[:, rising], count, by_magnitude)


def improved_eigenpairs(matrix: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """The best in a short Krylov space of ``guess``: never worse than it, and quick to find."""
    product = matrix @ guess
    basis = np.linalg.qr(np.hstack([guess, product, matrix @ product])).Q
    values, vectors = leading_eigenpairs(basis.T @ matrix @ basis, guess.shape[1])
    return values, basis @ vectors


def lobpcg_eigenpairs(
    times: Callable[[Floats], Floats], size: int, count: int, width: int, tol: float
) -> tuple[Floats, Floats]:
    """By LOBPCG on ``width`` columns, until no value rises by the part ``tol`` of itself.

    SciPy's stops on absolute residuals, which among the close values of noise takes hundreds of
    products, and breaks down on a matrix of low rank.

    Examples
    --------
    >>> diagonal = np.arange(50.0)[:, np.newaxis]
    >>> lobpcg_eigenpairs(lambda columns: diagonal * columns, 50, 2, 4, 1e-12)[0].round(6)
    array([49., 48.])
    """
    new = np.random.default_rng(0).standard_normal((size, width))
    basis, product, values = np.zeros((size, 0)), np.zeros((size, 0)), np.full(width, -np.inf)
    for _ in range(_MOST_PRODUCTS):
        for _ in range(2):  # what is only rounding comes out of the first round in any direction
            new -= basis @ (basis.T @ new)
            new = np.linalg.qr(new).Q
        product = np.hstack([product, times(new)])
        basis = np.hstack([basis, new])
        before, (values, best) = values, leading_eigenpairs(basis.T @ product, width)
        # The best columns, and the step to them from the last.
        step = np.linalg.qr(np.hstack([best, np.eye(*best.shape)])).Q[:, width:]
        basis = basis @ (kept := np.hstack([best, step]))
        product = product @ kept
        if (values - before <= tol * abs(values) + SUM_ROUNDING * abs(values).max())[:count].all():
            break
        new = product[:, :width] - basis[:, :width] * values
    return values[:count], np.ascontiguousarray(basis[:, :count])


def completed(basis: Floats, count: int) -> Floats:
    """Orthonormal columns, with more of them added to make ``count``."""
    if basis.shape[1] >= count:
        return basis
    padded = np.hstack([basis, np.zeros((len(basis), count - basis.shape[1]))])
    return np.hstack([basis, np.linalg.qr(padded)[0][:, basis.shape[1] :]])
