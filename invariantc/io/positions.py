"""Results that have a row for each position along a mode, as a table with the file's own names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from invariantc.arrays.modes import mode_title
from invariantc.io.results import plain
from invariantc.io.tables import to_csv


@dataclass(frozen=True)
class Positions:
    """Named columns of numbers, with an entry for each position along a mode."""

    name: str
    labels: Sequence[Any] | NDArray[Any] | None
    columns: Mapping[str, NDArray[Any]]

    @classmethod
    def along(
        cls,
        mode: int,
        dims: Sequence[str] | None,
        coords: Mapping[str, NDArray[Any]],
        columns: Mapping[str, NDArray[Any]],
    ) -> "Positions":
        """With the name and the labels that this mode has among those of a result."""
        return cls(name := mode_title(dims, mode), coords.get(name), columns)

    def rows(self) -> Iterator[dict[str, Any]]:
        """A cell that a row lacks is blank."""
        labels = plain(self.labels)
        for position, values in enumerate(zip(*map(plain, self.columns.values()))):
            label = labels[position] if labels else None
            place = {"mode": self.name, "position": position, "label": label}
            yield defaultdict(str, place | dict(zip(self.columns, values)))


def numbered(name: str, matrix: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """The columns of a matrix, as ``name_0``, ``name_1`` and so on."""
    return {f"{name}_{number}": column for number, column in enumerate(matrix.T)}


def write_positions(path: Path, parts: Sequence[Positions]) -> None:
    """One CSV table, in which the modes follow each other."""
    names = dict.fromkeys(name for part in parts for name in part.columns)
    rows = (row for part in parts for row in part.rows())
    text = to_csv(["mode", "position", "label", *names], rows)
    path.write_bytes(text.encode("utf-8-sig"))  # without the mark, Excel guesses the encoding
