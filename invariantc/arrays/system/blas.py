"""Matrix products that stay within what BLAS can do."""

from typing import Any

import numpy as np

from invariantc.arrays.blocks import cover, whole

_WIDEST_GRAM = 2**13  # rows; OpenBLAS's threaded `syrk` has crashed on 22,500


def matmul(rows: Any, columns: Any, out: Any = None) -> Any:
    """NumPy's, which gives an array and its own transpose to ``syrk``, in blocks that are safe."""
    size = rows.shape[-2]
    if size <= _WIDEST_GRAM or size != columns.shape[-1]:
        return np.matmul(rows, columns, out=out)
    if out is None:
        batch = np.broadcast_shapes(rows.shape[:-2], columns.shape[:-2])
        out = np.empty((*batch, size, size), np.result_type(rows, columns))
    is_gram = rows.__array_interface__ == columns.mT.__array_interface__
    for down, across in cover(whole((size, size)), (_WIDEST_GRAM, _WIDEST_GRAM)):
        if is_gram and across.start < down.start:
            out[..., down, across] = out[..., across, down].mT
        else:
            np.matmul(rows[..., down, :], columns[..., across], out=out[..., down, across])
    return out


def gram_matrix(rows: Any) -> Any:
    """The inner products of the rows, however many there are."""
    return matmul(rows, rows.mT)
