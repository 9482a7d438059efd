"""The sources of HDF5's virtual datasets. The library gives fill values for any that it lacks."""

import math
from pathlib import Path
from typing import Any

from invariantc.errors import FileError
from invariantc.io.binary.file_array import changed
from invariantc.io.binary.variables import reading, require_h5py


class VirtualDataset:
    """A virtual dataset whose sources are checked at each read, as HDF5 opens them lazily."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._lengths = dataset, source_lengths(dataset)
        self.shape, self.dtype = dataset.shape, dataset.dtype

    def __getitem__(self, block: tuple[slice, ...]) -> Any:
        entries = self._dataset[block]
        for source, length in self._lengths.items():
            if not source.exists() or source.stat().st_size < length:
                raise changed(source)
        return entries


def source_lengths(dataset: Any) -> dict[Path, int]:
    """The files that a dataset is built on, at any depth. A source that falls short is an error."""
    h5py, top = require_h5py(), Path(dataset.file.filename)
    shapes: dict[tuple[Path, str], tuple[int, ...] | None] = {}  # None while it is being checked

    def refusal(path: Path, name: str, fault: str) -> FileError:
        return FileError(f"the virtual dataset in {top} is built on {name!r} in {path}, {fault}.")

    def shape_of(path: Path, name: str) -> tuple[int, ...]:
        if (key := (path.resolve(), "/" + name.strip("/"))) not in shapes:
            shapes[key] = None
            with reading(path, f"source of the virtual dataset in {top}"), h5py.File(path) as file:
                if not isinstance(source := file.get(name), h5py.Dataset):
                    raise refusal(path, name, "which that file lacks")
                if source.external:
                    raise refusal(path, name, "which keeps its entries in yet another file")
                check(source)
                shapes[key] = source.shape or ()
        if (shape := shapes[key]) is None:
            raise refusal(path, name, "which is built on itself")
        return shape

    def check(virtual: Any) -> None:
        if not virtual.is_virtual:
            return
        own = Path(virtual.file.filename)
        for target, file, name, taken in virtual.virtual_sources():
            # A percent sign is written twice, since one begins a pattern.
            file, name = file.replace("%%", "%"), name.replace("%%", "%")
            shape = shape_of(path := own if file == "." else own.parent / file, name)
            if _selected(taken, shape) < _selected(target, virtual.shape):
                raise refusal(path, name, f"whose shape {shape} is too small for its part")

    check(dataset)
    return {path: path.stat().st_size for path, _ in shapes}


def _selected(space: Any, shape: tuple[int, ...]) -> int:
    """How many entries of an array of this shape a selection holds. It may have no end."""
    h5s = require_h5py().h5s
    if (kind := space.get_select_type()) != h5s.SEL_HYPERSLABS:
        return math.prod(shape) if kind == h5s.SEL_ALL else 0
    if len(space.shape) != len(shape):
        return 0
    if not space.is_regular_hyperslab():
        is_within = all(last < size for last, size in zip(space.get_select_bounds()[1], shape))
        return int(space.get_select_npoints()) if is_within else 0
    total = 1
    for size, start, stride, count, block in zip(shape, *space.get_regular_hyperslab()):
        steps, rest = divmod(max(size - start, 0), stride if count > 1 else size + 1)
        total *= min(steps * block + min(rest, block), count * block)
    return total
