"""Nonnegative least squares for many rows at once, from their normal equations."""

import numpy as np

from invariantc.arrays import Floats
from invariantc.runtime.jit import compiled


@compiled
def _coordinate_descent(normal: Floats, products: Floats, rows: Floats, passes: int) -> None:
    for i in range(len(rows)):
        matrix, row = normal[i if len(normal) > 1 else 0], rows[i]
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
    ``normal`` is one matrix, or one for each row.

    Examples
    --------
    >>> nonnegative_rows(np.eye(2), np.array([[3.0, -1.0]]), np.zeros((1, 2)), 1)
    array([[3., 0.]])
    """
    rows, matrices = np.array(old, order="C"), normal.reshape(-1, *normal.shape[-2:])
    _coordinate_descent(np.array(matrices, order="C"), np.array(products, order="C"), rows, passes)
    return rows
