"""The leading eigenvectors of a symmetric matrix, and orthonormal columns."""

from collections.abc import Callable

import numpy as np

from invariantc.arrays import SUM_ROUNDING, Floats

_MOST_PRODUCTS = 200


def leading_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The ``count`` largest eigenvalues of a symmetric matrix, in falling order, and vectors."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])


def improved_eigenpairs(matrix: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """The best in a short Krylov space of ``guess``: never worse than it, and quick to find."""
    image = matrix @ guess
    basis = np.linalg.qr(np.hstack([guess, image, matrix @ image])).Q
    values, vectors = leading_eigenpairs(basis.T @ matrix @ basis, guess.shape[1])
    return values, basis @ vectors


def iterated_eigenpairs(
    times: Callable[[Floats], Floats], size: int, count: int, width: int, tol: float
) -> tuple[Floats, Floats]:
    """By LOBPCG on ``width`` columns, until no value rises by the part ``tol`` of itself.

    SciPy's stops on absolute residuals, which among the close values of noise takes hundreds of
    products, and breaks down on a matrix of low rank.

    Examples
    --------
    >>> diagonal = np.arange(50.0)[:, np.newaxis]
    >>> iterated_eigenpairs(lambda columns: diagonal * columns, 50, 2, 4, 1e-12)[0].round(6)
    array([49., 48.])
    """
    new = np.random.default_rng(0).standard_normal((size, width))
    basis, image, values = np.zeros((size, 0)), np.zeros((size, 0)), np.full(width, -np.inf)
    for _ in range(_MOST_PRODUCTS):
        for _ in range(2):  # what is only rounding comes out of the first round in any direction
            new -= basis @ (basis.T @ new)
            new = np.linalg.qr(new).Q
        image = np.hstack([image, times(new)])
        basis = np.hstack([basis, new])
        before, (values, best) = values, leading_eigenpairs(basis.T @ image, width)
        # The best columns, and the step to them from the last.
        step = np.linalg.qr(np.hstack([best, np.eye(*best.shape)])).Q[:, width:]
        basis = basis @ (kept := np.hstack([best, step]))
        image = image @ kept
        if (values - before <= tol * abs(values) + SUM_ROUNDING * abs(values).max())[:count].all():
            break
        new = image[:, :width] - basis[:, :width] * values
    return values[:count], np.ascontiguousarray(basis[:, :count])


def completed(basis: Floats, count: int) -> Floats:
    """Orthonormal columns, with more of them added to make ``count``."""
    if basis.shape[1] >= count:
        return basis
    padded = np.hstack([basis, np.zeros((len(basis), count - basis.shape[1]))])
    return np.hstack([basis, np.linalg.qr(padded)[0][:, basis.shape[1] :]])
