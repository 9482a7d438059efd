"""Tables as CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

# Where a cell may start: a spreadsheet set to another separator splits within our quotes too.
# An apostrophe there is also marked, so that removing one always gives the text back.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@＝＋－＠]|')|^(?=[\t\r])""")  # noqa: RUF001
# Codes that a spreadsheet would turn into another thing: a number, a date or a truth value.
_IS_CONVERTED = re.compile(
    r"0\d+|\d{16,}|\d+e\d+|\d\d?[-/]\d\d?|true|false"
    r"|(?:jan|feb|mar(?:ch)?|apr|may|jun|jul|aug|sept?|oct|nov|dec)-?\d\d?",
    re.IGNORECASE,
).fullmatch


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """A header and the rows. Text that a spreadsheet would run or convert gains an apostrophe.

    Examples
    --------
    >>> to_csv(["name", "value"], [{"name": "=1+1", "value": -2}]).splitlines()
    ['name,value', "'=1+1,-2"]
    """
    return rows_as_csv([columns, *([row[column] for column in columns] for row in rows)])


def rows_as_csv(rows: Iterable[Iterable[object]]) -> str:
    """As :func:`to_csv`, from the cells of the header and of each row."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return f"'{value}" if _IS_CONVERTED(value) else _FORMULA_START.sub("'", value)
