"""What the text of a cell looks like, and its value with a decimal point or a decimal comma."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum

import numpy as np
from numpy.typing import NDArray

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"])
"""The spellings of a missing value, in lower case."""
OTHER_MARK = {".": ",", ",": "."}

_MOST_NAMES_SHOWN = 12  # in a message: about two lines
_WORDS = dict.fromkeys(MISSING, "nan") | {"true": "1", "false": "0"}
_GAPS = " \u00a0\u202f'\u2019"


def _number(mark: str) -> str:
    """Digits may be grouped in threes, or in twos before the last three, as in India."""
    gap = f"[{OTHER_MARK[mark]}{_GAPS}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"
    return rf"[+\-−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[ed][+\-−]?\d+)?"


_IS_NUMBER = {m: re.compile(_number(m), re.IGNORECASE | re.ASCII).fullmatch for m in OTHER_MARK}
_PLAIN = {
    mark: str.maketrans({"−": "-", "d": "e", mark: "."} | dict.fromkeys(other + _GAPS))
    for mark, other in OTHER_MARK.items()
}
_IS_WHOLE = re.compile(r"[+-]?\d+(?:[.,]0*)?|true|false", re.IGNORECASE).fullmatch
_IS_FRACTION = re.compile(r"-?\d+\.0*[1-9]\d*").fullmatch
_IS_CODE = re.compile(r"\s*0\d+\s*").fullmatch
# An amount is refused as a value, but it must not pass for a label or for the name of a column.
_IS_AMOUNT = re.compile(
    rf"[(-]?[$€£¥]? ?(?:{_number('.')}|{_number(',')}) ?[$€£¥%]?[)-]?|[+-]?inf(?:inity)?",
    re.IGNORECASE,
).fullmatch


class CellKind(Enum):
    """What a cell holds, or most cells of a column."""

    MISSING = "missing"
    WHOLE = "whole"
    REAL = "real"
    TEXT = "text"

    @property
    def is_number(self) -> bool:
        """Whether it is whole or real."""
        return self in (CellKind.WHOLE, CellKind.REAL)


def kind_of(cell: str) -> CellKind:
    """What a cell looks like."""
    cell = cell.strip()
    if _IS_FRACTION(cell):  # the commonest, so first
        return CellKind.REAL
    if cell.lower() in MISSING:
        return CellKind.MISSING
    if _IS_WHOLE(cell):
        return CellKind.WHOLE
    if not _IS_AMOUNT(cell):
        return CellKind.TEXT
    with suppress(ValueError):
        if "e" in cell.lower() and float(cell).is_integer():  # as numpy.savetxt writes an index
            return CellKind.WHOLE
    return CellKind.REAL


def column_kind(cells: Iterable[str]) -> CellKind:
    """What most cells look like, so that a mistyped number is an error and not a label."""
    counts = Counter(cells)
    kinds = [CellKind.TEXT if _IS_CODE(cell) else kind_of(cell) for cell in counts]
    whole, real, text = (
        sum(count for count, own in zip(counts.values(), kinds) if own is kind)
        for kind in (CellKind.WHOLE, CellKind.REAL, CellKind.TEXT)
    )
    if text > whole + real:
        return CellKind.TEXT
    return CellKind.REAL if real else CellKind.WHOLE if whole else CellKind.MISSING


def values_of(cells: Iterable[str], mark: str) -> NDArray[np.float64]:
    """The numbers, if ``mark`` precedes decimals: NaN where missing, infinite where there is none.

    Examples
    --------
    >>> values_of(["1.234,5", "NA", "TRUE", "1.5"], ",").tolist()
    [1234.5, nan, 1.0, inf]
    """
    is_number, plain = _IS_NUMBER[mark], _PLAIN[mark]
    texts = (cell.strip().lower() for cell in cells)
    return np.array(
        [t.translate(plain) if is_number(t) else _WORDS.get(t, "inf") for t in texts], float
    )


def rough_values(cells: Sequence[str]) -> NDArray[np.float64]:
    """The numbers under the decimal mark that parses most, else NaN; for heuristics only."""
    marks = OTHER_MARK if "," in "".join(cells) else "."
    values = min((values_of(cells, mark) for mark in marks), key=lambda x: np.isinf(x).sum())
    return np.where(np.isinf(values), np.nan, values)


def is_monotone(values: NDArray[np.float64]) -> bool:
    """Whether they rise throughout, or fall throughout."""
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def is_axis(values: NDArray[np.float64]) -> bool:
    """Whether three numbers or more run one way, most of them in equal steps."""
    if len(values) < 3 or not is_monotone(values):
        return False
    steps = np.abs(np.diff(values / 2))  # halves cannot overflow
    usual = np.sort(steps)[len(steps) // 2]
    return bool(np.mean(np.abs(steps - usual) <= usual / 100) >= 2 / 3)


def is_count(values: NDArray[np.float64]) -> bool:
    """Whether they count from 0 or 1."""
    return values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values)))


def shown(text: object) -> str:
    """A cell or a name, quoted and shortened for a message."""
    text = str(text).strip()
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listed(names: Sequence[object]) -> str:
    """The first few names, for a message."""
    return ", ".join(map(shown, names[:_MOST_NAMES_SHOWN])) + ", ..." * (
        len(names) > _MOST_NAMES_SHOWN
    )
