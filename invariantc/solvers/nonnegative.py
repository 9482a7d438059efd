"""Nonnegative least squares for many rows at once, from their normal equations."""

import numpy as np

from invariantc.arrays import Floats
from invariantc.runtime.jit import compiled


@compiled
def _coordinate_descent(normal: Floats, products: Floats, rows: Floats, passes: int) -> None:
    for i in range(len(rows)):
        matrix, row = normal[i * len(normal) // len(rows)], rows[i]
        for _ in range(passes):
            moved = size = 0.0
            for c in range(len(row)):
                slope = products[i, c]
                for other in range(len(row)):
                    slope -= matrix[c, other] * row[other]
                new = max(row[c] + slope / matrix[c, c] if matrix[c, c] > 0 else row[c], 0.0)
                moved += matrix[c, c] * (new - row[c]) ** 2
                size += matrix[c, c] * new**2
                row[c] = new
            if moved <= 1e-28 * size:  # the square of float64's rounding, with room for sums
                break


def nonnegative_rows(normal: Floats, products: Floats, old: Floats, passes: int) -> Floats:
    """Lower ``row @ normal @ row − 2 row @ products`` over rows without a negative entry.

    By at most so many ``passes`` of coordinate descent from ``old``, as in hierarchical ALS.
    ``normal`` is one matrix, or one for each row, or one for each matrix of rows.

    Examples
    --------
    >>> nonnegative_rows(np.eye(2), np.array([[3.0, -1.0]]), np.zeros((1, 2)), 1)
    array([[3., 0.]])
    """
    rank = old.shape[-1]
    matrices = np.array(normal, order="C").reshape(-1, rank, rank)
    targets, rows = (np.array(each, order="C").reshape(-1, rank) for each in (products, old))
    _coordinate_descent(matrices, targets, rows, passes)
    return rows.reshape(old.shape)
