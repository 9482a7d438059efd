"""The DataSet objects of Eigenvector's PLS_Toolbox.

Beside ``data``, a DataSet has cell arrays with a row for each mode: ``label``, ``axisscale``,
``title``, ``class`` and ``include``. Each has its values in column 1 and their name in column 2,
and further sets of both along a third axis.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays.blocks import extents
from invariantc.errors import FileError
from invariantc.io.binary.dimensions import labelled
from invariantc.io.binary.mat_tree import Cells, Node, Struct, Text, are_counts
from invariantc.io.binary.variables import Variable, check_fits

_VALUES, _NAME = 0, 1  # the columns
_MOST_SETS = 32  # that are looked at, to tell the user of them


def pls_dataset(path: Path, tree: Struct) -> Variable | None:
    """The labelled tensor of a struct or an object that has a DataSet's fields."""
    tree = {"include": tree["includ"], **tree} if "includ" in tree else tree  # its older name
    has_cells = all(isinstance(tree.get(key), Cells) for key in ("label", "axisscale", "include"))
    if not has_cells or not isinstance(data := tree.get("data"), Variable):
        return None
    if isinstance(data, Cells):
        refusal = "is a DataSet of batches, which may differ in length. Save them as one array."
        return Variable(None, refusal=refusal)
    return replace(data, read=partial(_read, path, tree, data))


@dataclass(frozen=True)
class _Mode:
    """What the fields say of one mode."""

    tree: Struct
    number: int
    size: int

    def cell(self, field: str, column: int, which: int = 0) -> Node | None:
        """None if it is absent or empty."""
        if not isinstance(cells := self.tree.get(field), Cells):
            return None
        at = self.number + cells.layout[0] * (column + math.prod(cells.layout[1:2]) * which)
        if self.number >= cells.layout[0] or at >= math.prod(cells.layout):
            return None
        found = cells.member(at)
        if isinstance(found, Text):
            return found if any(found.read()) else None
        return None if isinstance(found, Variable) and "is empty" in found.refusal else found

    def text(self, field: str, column: int) -> str:
        found = self.cell(field, column)
        return " ".join(found.read()).strip() if isinstance(found, Text) else ""

    def numbers(self, field: str) -> NDArray[Any] | None:
        """A vector with no more of them than the mode has positions."""
        found = self.cell(field, _VALUES)
        if not isinstance(found, Variable) or found.refusal:
            return None
        return np.ravel(found.read()) if math.prod(found.shape or ()) <= self.size else None

    def labels(self) -> tuple[str, NDArray[Any] | None]:
        """The field that best tells the positions apart, and its first set."""
        scale, words = self.numbers("axisscale"), self.cell("label", _VALUES)
        rows = words.read() if isinstance(words, Text) else []
        has_scale = scale is not None and len(scale) == self.size and np.isfinite(scale).all()
        if len(rows) == self.size and (
            not has_scale or np.array_equal(scale, np.arange(1, self.size + 1))  # type: ignore[arg-type]
        ):
            return "label", np.array([row.strip() for row in rows])
        return ("axisscale", scale) if has_scale else ("", None)

    def unused(self, used: str) -> list[str]:
        """The fields that have a set which does not become the labels."""
        return [
            field
            for field in ("label", "axisscale", "class")
            if any(self.cell(field, _VALUES, at) for at in range(field == used, _MOST_SETS))
        ]

    def included(self, path: Path) -> NDArray[np.intp] | None:
        """The positions that were not excluded, or None for all."""
        numbers = self.numbers("include")
        if numbers is None or not are_counts(numbers) or numbers.max() > self.size:
            raise FileError(
                f"the field include of the DataSet in {path} must list some of the positions from "
                f"1 to {self.size} of its mode {self.number + 1}. Choose its field data as the "
                "variable, to read all entries without labels."
            )
        kept = np.unique(numbers).astype(np.intp) - 1
        return kept if len(kept) < self.size else None


def _read(path: Path, tree: Struct, stored: Variable) -> Any:
    data = stored.read()
    dims, coords, takes, reading = [], [], {}, ["a PLS_Toolbox DataSet"]
    if isinstance(kind := tree.get("type"), Text) and kind.read() == ["image"]:
        reading.append("its image is unfolded, with the pixels along one mode")
    for number, size in enumerate(data.shape):
        mode = _Mode(tree, number, size)
        kept = mode.included(path)
        field, labels = mode.labels()
        name = mode.text("title", _VALUES) or mode.text(field, _NAME) or f"mode {number}"
        if kept is not None:
            takes[number] = kept
            labels = kept + 1 if labels is None else labels[kept]
            reading.append(f"dropped {size - len(kept)} of {size} along {name}, as include says")
        if unused := mode.unused(field):
            sets = (f"further {each}" if each == field else each for each in unused)
            reading.append(f"not read along {name}: {', '.join(sets)}")
        dims.append(name)
        coords.append(labels)
    return labelled(_taken(path, data, takes) if takes else data, dims, coords.__getitem__, reading)


def _taken(path: Path, data: Any, takes: dict[int, NDArray[np.intp]]) -> NDArray[Any]:
    """These positions along these modes. Only the block that spans them is read."""
    block = [slice(0, size) for size in data.shape]
    for mode, kept in takes.items():
        block[mode] = slice(kept[0], kept[-1] + 1)
    advice = "Choose the DataSet's field data as the variable, which stays in the file."
    check_fits(path, extents(tuple(block)), data.dtype, advice)
    values: NDArray[Any] = data[tuple(block)]
    for mode, kept in takes.items():
        values = values.take(kept - kept[0], axis=mode)
    return values
