"""Tables with a row for each entry: long tables and lists of edges."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, count
from math import prod
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import FileError
from invariantc.io.text.labels import (
    as_array,
    cleaned,
    in_order,
    likeness,
    refuse_alike,
    refuse_total,
)
from invariantc.io.text.layouts import Roles
from invariantc.io.text.lines import first_repeat, grouped, listed, shown
from invariantc.io.text.numbers import Kind, Numbers, column_kind
from invariantc.io.text.sheet import Sheet
from invariantc.runtime.arrays import Floats
from invariantc.runtime.labels import LabelledTensor
from invariantc.runtime.patterns import Integers, Pattern
from invariantc.runtime.sparse import SparseTensor

_ALWAYS_DENSE = 2**22
_DENSE_ENTRIES_PER_ROW = 16
_MOST_DENSE_MODES = 32
_ROWS_TO_SHOW_A_SPARE_COLUMN = 12
_IS_END = re.compile(
    r"(?:.*[ _.])?(?:from|to|source|target|src|dst|origin|destination|dest|sender|receiver"
    r"|recipient|exporter|importer|node[12]?)(?:[ _.].*)?",
    re.IGNORECASE,
).fullmatch


@dataclass(frozen=True)
class Mode:
    """A column of labels, as the position of each row's label in a list."""

    name: str
    labels: list[str]
    codes: Integers

    def relabelled(self, labels: list[str], own: list[str] | None = None) -> "Mode":
        """Against another list, which has the labels, or else what ``own`` has in their places."""
        places = {label: at for at, label in enumerate(labels)}
        moved = np.array([places[label] for label in own or self.labels], np.int32)
        return Mode(self.name, labels, moved[self.codes])

    def respelled(self, spellings: list[str]) -> "Mode":
        """With a new spelling for each label. Those that become equal are merged."""
        return self.relabelled(list(dict.fromkeys(spellings)), spellings)


@dataclass(frozen=True)
class Entries:
    """The coordinates, the value and the line of each row."""

    modes: list[Mode]
    values: Floats
    lines: Integers

    @staticmethod
    def read(sheet: Sheet, roles: Roles, numbers: Numbers) -> "Entries":
        """Read all rows, holding each label once. Without a column of values, they are 1."""
        index, value = roles
        if len({sheet.names[at] for at in index}) < len(index):
            raise FileError(f"the index columns need different names: {listed(sheet.names)}.")
        seen = [defaultdict[str, int](count().__next__) for _ in index]
        codes: list[list[Integers]] = [[] for _ in index]
        values, all_lines = [], []
        for lines, rows in sheet.batches():
            for at, known, found in zip(index, seen, codes):
                cells = map(itemgetter(at), rows)
                found.append(np.fromiter(map(known.__getitem__, cells), np.int32, len(rows)))
            all_lines.append(lines)
            values.append(
                sheet.numbers(lines, rows, value, numbers) if value else np.ones(len(rows))
            )
        numbers.finish()
        modes, lines = [], np.concatenate(all_lines)
        for at, known in zip(index, seen):
            mode = Mode(sheet.names[at], list(known), np.concatenate(codes.pop(0)))
            mode = mode.respelled(list(map(cleaned, known)))
            if "" in mode.labels:
                line = lines[np.argmax(mode.codes == mode.labels.index(""))]
                raise FileError(
                    f"{sheet.place(line, at)} has no label. Fill it in, delete a row of totals or "
                    "notes, or leave the column out by naming the others with index."
                )
            modes.append(mode)
        return Entries(modes, np.concatenate(values), lines)

    @property
    def pattern(self) -> Pattern:
        """The coordinates of the rows."""
        shape = [len(mode.labels) for mode in self.modes]
        return Pattern([mode.codes for mode in self.modes], shape, len(self.values))

    def refuse_repeats(self, hint: str) -> None:
        """Raise if two rows have the same coordinates."""
        if (pair := first_repeat(grouped(self.pattern))) is not None:
            labels = [mode.labels[mode.codes[pair[0]]] for mode in self.modes]
            raise FileError(
                f"lines {self.lines[pair[0]]} and {self.lines[pair[1]]} both have the coordinates "
                f"{listed(labels)}. Give each entry once: add up or average its values.{hint}"
            )

    def refuse_spare_column(self) -> None:
        """Raise if a column only describes the entries, which the others place well enough."""
        pattern = self.pattern
        if pattern.count < _ROWS_TO_SHOW_A_SPARE_COLUMN or len(self.modes) < 3:
            return
        for at, mode in reversed(list(enumerate(self.modes))):
            others = pattern.along([other for other in range(len(self.modes)) if other != at])
            is_full = pattern.count <= prod(others.shape) <= 2 * pattern.count
            if is_full and len(mode.labels) > 1 and grouped(others).count == pattern.count:
                names = [other.name for other in self.modes if other is not mode]
                raise FileError(
                    f"the column {shown(mode.name)} is not needed to tell the entries apart, so it "
                    f"may not be a mode. Name the modes, as in index={','.join(names)!r}."
                )

    def refuse_slips(self) -> None:
        """Raise at a last row of totals, and at a label that seems to be another one, mistyped."""
        for at, mode in enumerate(self.modes):
            if np.count_nonzero(mode.codes == mode.codes[-1]) == 1:
                refuse_total(mode.labels[mode.codes[-1]], self.lines[-1])
            likenesses = list(map(likeness, mode.labels))
            if len(set(likenesses)) == len(likenesses):
                continue
            # If two of them occur with the same other coordinates, such differences are meant.
            modes = [*self.modes[:at], mode.respelled(likenesses), *self.modes[at + 1 :]]
            if grouped(replace(self, modes=modes).pattern).count == len(self.values):
                refuse_alike(mode.labels, partial(self._first_line, mode.labels))

    def arranged(self, shared: list[list[int]], sort: bool) -> "Entries":
        """With the labels in order, and one list of them for each group of ``shared`` modes."""
        modes = list(self.modes)
        alone = [[at] for at in range(len(modes)) if not any(at in group for group in shared)]
        for group in shared + alone:
            labels = list(dict.fromkeys(label for at in group for label in modes[at].labels))
            labels = in_order(labels) if sort else labels
            for at in group:
                modes[at] = modes[at].relabelled(labels)
        return replace(self, modes=modes)

    def shared_modes(self) -> list[list[int]]:
        """The groups of modes whose labels come from one set, such as the ends of edges."""
        groups = [[at] for at in range(len(self.modes))]
        for first, second in combinations(range(len(self.modes)), 2):
            if groups[first] is not groups[second] and _share(
                *itemgetter(first, second)(self.modes)
            ):
                joined = groups[first] + groups[second]
                groups = [joined if at in joined else group for at, group in enumerate(groups)]
        return [group for at, group in enumerate(groups) if group[0] == at]

    def observed(self) -> LabelledTensor:
        """The tensor in which absent entries are missing."""
        pattern, known = self.pattern, ~np.isnan(self.values)
        size, present = prod(pattern.shape), int(np.count_nonzero(known))
        if not present:
            raise FileError("all its values are missing.")
        room = max(_ALWAYS_DENSE, _DENSE_ENTRIES_PER_ROW * pattern.count)
        if size > room or len(self.modes) > _MOST_DENSE_MODES:
            return self._labelled(self._sparse(known), size - present)
        array = np.full(pattern.shape, np.nan)
        array[pattern.columns] = self.values
        return self._labelled(array, size - present)

    def network(self) -> LabelledTensor:
        """The tensor in which absent entries are zeros."""
        if (unknown := np.isnan(self.values)).any():
            raise FileError(
                f"line {self.lines[unknown.argmax()]} has no weight. Give one, or delete the line."
            )
        return self._labelled(self._sparse(~unknown), 0)

    def _sparse(self, kept: NDArray[np.bool]) -> SparseTensor:
        """Sorted, so that not even rounding depends on the order of the rows."""
        order = grouped(self.pattern).order
        order = order[kept[order]]
        return SparseTensor.on(
            self.pattern.along(range(len(self.modes)), order), self.values[order]
        )

    def _labelled(self, data: Floats | SparseTensor, missing: int) -> LabelledTensor:
        coords = {mode.name: as_array(mode.labels) for mode in self.modes}
        return LabelledTensor(data, tuple(coords), coords, missing)

    def _first_line(self, labels: list[str], label: str) -> int:
        uses = [mode.codes == labels.index(label) for mode in self.modes if mode.labels is labels]
        return int(self.lines[np.any(uses, axis=0).argmax()])


def _share(first: Mode, second: Mode) -> bool:
    common = len(set(first.labels).intersection(second.labels))
    if common and _IS_END(first.name) and _IS_END(second.name):
        return True
    # Numbers overlap by nature, and so do scales such as low, high and low, middle, high.
    fewer = min(len(first.labels), len(second.labels))
    return fewer / 2 <= common < fewer and common > 1 and column_kind(first.labels) is Kind.TEXT
