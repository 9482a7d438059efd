"""Matrix products that stay within what BLAS can do."""

from itertools import product
from typing import Any

import numpy as np

_WIDEST_GRAM = 2**13  # rows; from about twice that, OpenBLAS's threaded `syrk` overruns its buffer


def matmul(rows: Any, columns: Any, out: Any = None) -> Any:
    """NumPy's, which gives an array and its own transpose to ``syrk``, in bands that are safe."""
    size = rows.shape[-2]
    if size <= _WIDEST_GRAM or size != columns.shape[-1]:
        return np.matmul(rows, columns, out=out)
    if out is None:
        batch = np.broadcast_shapes(rows.shape[:-2], columns.shape[:-2])
        out = np.empty((*batch, size, size), np.result_type(rows, columns))
    is_gram = rows.__array_interface__ == columns.mT.__array_interface__
    bands = [slice(start, start + _WIDEST_GRAM) for start in range(0, size, _WIDEST_GRAM)]
    for down, across in product(bands, repeat=2):
        if is_gram and across.start < down.start:
            out[..., down, across] = out[..., across, down].mT
        else:
            np.matmul(rows[..., down, :], columns[..., across], out=out[..., down, across])
    return out


def row_products(rows: Any) -> Any:
    """The Gram matrix of the rows, where the data set how many there are."""
    return matmul(rows, rows.mT)
