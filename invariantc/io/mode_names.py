"""Names and labels for the modes of a tensor, from arrays or lists that are kept beside it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import LabelledTensor
from invariantc.arrays.modes import mode_title, plain_labels
from invariantc.errors import FileError, ShapeError
from invariantc.io.loading import load, text_array, variable_shapes


def with_mode_names(
    tensor: Any, file: Path, names: Sequence[str], encoding: str = "utf-8"
) -> LabelledTensor:
    """The tensor of this file, with a name for each of its first modes. A blank changes nothing.

    A name may be followed by ``=`` and the source of its labels: an array of the file, or another
    file. As in NetCDF, a vector that has the name of a mode is its source by default.
    """
    shape, shapes = tuple(tensor.shape), variable_shapes(file)
    if len(names) > len(shape):
        raise ShapeError(f"dims must name at most {len(shape)} modes; got {len(names)}.")
    if not isinstance(tensor, LabelledTensor):
        tensor = LabelledTensor(tensor, tuple(mode_title(None, k) for k in range(len(shape))))
    dims, labels, sources = list(tensor.dims), list(map(tensor.coords.get, tensor.dims)), []
    for mode, given in enumerate(names):
        name, _, source = (part.strip() for part in given.partition("="))
        dims[mode] = name or dims[mode]
        is_vector = name in shapes and sum(size > 1 for size in shapes[name]) <= 1
        if source := source or name * is_vector:
            found = _array(file, source) if source in shapes else _listed(Path(source), encoding)
            if found.size != shape[mode] or shape[mode] not in (*found.shape, 1):
                raise ShapeError(
                    f"mode {mode} has {shape[mode]} positions, but {source!r} has "
                    f"{found.size} labels. The shape is {shape}."
                )
            labels[mode] = plain_labels(found.ravel())
            sources.append(repr(source))
    reading = [f"labels from {', '.join(dict.fromkeys(sources))}"] * bool(sources)
    coords = {name: own for name, own in zip(tensor.dims, labels) if own is not None}
    return renamed(replace(tensor, coords=coords, reading=(*tensor.reading, *reading)), dims)


def renamed(tensor: LabelledTensor, dims: Sequence[str]) -> LabelledTensor:
    """With these names for its modes, which keep their labels."""
    if len(set(dims)) < len(dims):
        raise ShapeError(f"the modes need different names, but they would be {tuple(dims)}.")
    new = dict(zip(tensor.dims, dims))
    return replace(
        tensor,
        dims=tuple(dims),
        coords={new[name]: labels for name, labels in tensor.coords.items()},
        unordered=tuple(new[name] for name in tensor.unordered),
    )


def _array(file: Path, variable: str | None) -> NDArray[Any]:
    text = text_array(file, variable)
    return np.asarray(load(file, variable) if text is None else text)


def _listed(file: Path, encoding: str) -> NDArray[Any]:
    """From a NumPy file, or from text with a label on each line, which stays as it is written."""
    if not os.path.exists(file):
        raise FileError(f"{str(file)!r} is no array beside the tensor, and no file of labels.")
    if file.suffix.lower() == ".npy":
        return _array(file, None)
    from invariantc.io.text.source import opened  # it loads pandas

    with opened(file, encoding) as source:
        return np.array([label for line in source.lines() if (label := line.strip())])
