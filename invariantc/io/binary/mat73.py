"""The groups and datasets of a MATLAB v7.3 file, which is HDF5."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.io.binary.file_array import ComplexPairs, Decoding, FileArray
from invariantc.io.binary.mat_tree import KIND, Cells, Node, Struct, opaque, sparse_matrix, text
from invariantc.io.binary.variables import Variable, array_variable, attempt

ArrayOf = Callable[[Any, Decoding | None], FileArray]


@dataclass(frozen=True)
class _Logical:
    """MATLAB stores a logical array as bytes."""

    dtype = np.dtype(bool)

    def unpack(self, block: NDArray[Any]) -> NDArray[Any]:
        return block.astype(bool)


def mat73_tree(file: Any, array_of: ArrayOf) -> Struct:
    """The variables, whose entries are read on demand."""
    seen = {file["/"].id}

    def whole(dataset: Any) -> NDArray[Any]:
        """MATLAB writes all entries, so a dataset that lacks some claims a size that it has not."""
        if dataset.size and not dataset.id.get_storage_size():
            raise ValueError(f"{dataset.name!r} was never written")
        return np.asarray(array_of(dataset, None))

    def member(group: Any, key: Any) -> Node:
        return attempt(lambda: node_of(group[key]), KIND)

    def fields(group: Any) -> Struct:
        return {key: member(group, key) for key in group if not str(key).startswith("#")}

    def sparse(group: Any, dtype: np.dtype[Any]) -> Variable:
        shape = int(group.attrs["MATLAB_sparse"]), group["jc"].size - 1

        def read() -> Any:
            # A matrix of zeros has neither values nor rows.
            starts, rows, values = (
                whole(group[key]).ravel() if key in group else np.empty(0)
                for key in ("jc", "ir", "data")
            )
            return sparse_matrix(shape, starts, rows, values.astype(dtype))

        return array_variable(
            shape, group["data"].dtype if "data" in group else dtype, read, is_sparse=True
        )

    def node_of(node: Any) -> Node:
        kind = node.attrs.get("MATLAB_class", "")
        kind = kind.decode() if isinstance(kind, bytes) else str(kind)
        # 2 marks an object of the older kind, which is laid out like a struct.
        if node.attrs.get("MATLAB_object_decode", 2) != 2:
            return opaque(kind)
        if "MATLAB_sparse" in node.attrs:
            return sparse(node, np.dtype(bool if kind == "logical" else float))
        if isinstance(node, Mapping):
            if node.id in seen:  # type: ignore[attr-defined]
                raise ValueError("it is a link to another struct")
            seen.add(node.id)  # type: ignore[attr-defined]
            return fields(node)
        if node.attrs.get("MATLAB_empty", 0):
            return Variable((), lambda: np.empty(0), "is empty.")
        if kind == "char":
            return text(partial(whole, node))
        if node.dtype.kind == "O":
            return Cells(
                layout=node.shape[::-1],
                member=lambda at: member(file, node[np.unravel_index(at, node.shape)]),
            )
        decoding = _Logical() if kind == "logical" else ComplexPairs.of(node.dtype)
        return array_variable(
            node.shape[::-1], (decoding or node).dtype, partial(array_of, node, decoding)
        )

    return fields(file)
