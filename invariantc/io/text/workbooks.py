"""A sheet of an Excel or OpenDocument workbook, as the CSV that it would be saved as."""

import csv
import io
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import Any

from invariantc.arrays.tables.cells import listed
from invariantc.errors import FileError, require
from invariantc.io.binary.variables import reading
from invariantc.io.text.source import Source


def sheet_text(path: Path, sheet: str | int | None) -> tuple[str, Source]:
    """The name and the text of that sheet, or else of the only visible one that has any cells."""
    calamine = require("python_calamine", "excel", "reading workbooks")
    with reading(path, "workbook"), path.open("rb") as file:
        merges = path.suffix.lower() != ".ods"  # the library knows those of Excel's formats only
        book = calamine.CalamineWorkbook.from_filelike(file)
        read = partial(book.get_sheet_by_name, load_merged_cells=merges)
        worksheets = [m for m in book.sheets_metadata if m.typ == calamine.SheetTypeEnum.WorkSheet]
        if sheet is None:
            visible = [m.name for m in worksheets if m.visible == calamine.SheetVisibleEnum.Visible]
            found = [each for each in map(read, visible) if each.start]
        else:
            found = [read(_named([m.name for m in worksheets], sheet, path))]
        if len(found) > 1:
            choices = "".join(f"\n  sheet={each.name!r}" for each in found[:30])
            raise FileError(f"{path} has several sheets. Choose one:{choices}")
        if not found or not found[0].start:
            raise FileError(f"{path}: it is empty.")
        return found[0].name, _as_csv(found[0])


def _named(names: list[str], sheet: str | int, path: Path) -> str:
    """Sheets are numbered from 0, as in pandas."""
    matches = [name for name in names if name.casefold() == str(sheet).casefold()]
    numbered = [name for at, name in enumerate(names) if str(at) == str(sheet)]
    if not (found := numbered if isinstance(sheet, int) and numbered else matches or numbered):
        raise FileError(f"{path} has no sheet {sheet!r}. Its sheets are {listed(names)}.")
    return found[0]


def _as_csv(sheet: Any) -> Source:
    """Its lines are numbered as the rows are. A label that spans several rows stands in each."""
    rows, (top, left) = sheet.to_python(), sheet.start
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if top <= first < top + len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    text = io.StringIO()
    text.write("\n" * top)
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_text, row) for row in rows)
    return Source(text.getvalue().encode())


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return " ".join(str(cell).splitlines())
