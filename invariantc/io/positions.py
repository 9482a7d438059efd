"""Tables of results as CSV files, with the data's own names and labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from invariantc.io.tables import rows_as_csv, to_csv
from invariantc.summaries.tables import Positions, Table
from invariantc.summaries.text import plain


def _rows(part: Positions) -> Iterator[dict[str, Any]]:
    """A cell that a row lacks is blank."""
    labels = plain(part.labels)
    for position, values in enumerate(zip(*map(plain, part.columns.values()))):
        label = labels[position] if labels else None
        place = {"mode": part.name, "position": position, "label": label}
        yield defaultdict(str, place | dict(zip(part.columns, values)))


def write_positions(path: Path, parts: Sequence[Positions]) -> None:
    """One table, in which the modes follow each other."""
    names = dict.fromkeys(name for part in parts for name in part.columns)
    rows = (row for part in parts for row in _rows(part))
    _write(path, to_csv(["mode", "position", "label", *names], rows))


def write_table(path: Path, table: Table) -> None:
    """All its rows. Titles may repeat."""
    titles, columns = zip(*table.columns)
    _write(path, rows_as_csv([titles, *zip(*map(plain, columns))]))


def _write(path: Path, text: str) -> None:
    path.write_bytes(text.encode("utf-8-sig"))  # without the mark, Excel guesses the encoding
