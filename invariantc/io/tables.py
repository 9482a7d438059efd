"""Tables as CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

# Where a cell may start: a spreadsheet set to another separator splits within our quotes too.
# An apostrophe there is also marked, so that removing one always gives the text back.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@＝＋－＠]|')|^(?=[\t\r])""")  # noqa: RUF001


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """A header and the rows. Text that could be run as a formula gains an apostrophe.

    Examples
    --------
    >>> to_csv(["name", "value"], [{"name": "=1+1", "value": -2}]).splitlines()
    ['name,value', "'=1+1,-2"]
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    return _FORMULA_START.sub("'", value) if isinstance(value, str) else value
