"""Cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from math import isinf, nan

import numpy as np

from invariantc.errors import FileError
from invariantc.io.text.lines import shown
from invariantc.runtime.arrays import Floats

_MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"])
_AS_NAN = {spell(word): "nan" for word in _MISSING for spell in (str.lower, str.upper)}
_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f'\u2019"
_PLAIN = r"[+\-−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eEdD][+\-−]?\d+)?"
_GROUPED = (
    rf"[+\-−]?[1-9]\d{{0,2}}(?P<gap>[.,{_SPACES}])\d{{3}}(?:(?P=gap)\d{{3}})*"
    r"(?:(?!(?P=gap))[.,]\d*)?"
)
_IS_PLAIN, _IS_GROUPED = re.compile(_PLAIN).fullmatch, re.compile(_GROUPED).fullmatch
_IS_WHOLE = re.compile(r"[+-]?\d+(?:[.,]0*)?").fullmatch
_IS_CODE = re.compile(r"\s*0\d+\s*").fullmatch
_IS_UNSURE = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}").fullmatch
# An amount is refused as a value, but it must not pass for a label or for the name of a column.
_IS_AMOUNT = re.compile(
    rf"[(-]?[$€£¥]? ?(?:{_PLAIN}|{_GROUPED}) ?[$€£¥%]?[)-]?|[+-]?inf(?:inity)?", re.IGNORECASE
).fullmatch


class Kind(Enum):
    """What a cell holds, or most cells of a column."""

    MISSING = "missing"
    WHOLE = "whole"
    REAL = "real"
    TEXT = "text"

    @property
    def is_number(self) -> bool:
        """Whether it is whole or real."""
        return self in (Kind.WHOLE, Kind.REAL)


def kind_of(cell: str) -> Kind:
    """What a cell looks like."""
    cell = cell.strip()
    if cell.lower() in _MISSING:
        return Kind.MISSING
    if _IS_WHOLE(cell):
        return Kind.WHOLE
    if not _IS_AMOUNT(cell):
        return Kind.TEXT
    with suppress(ValueError):
        if "e" in cell.lower() and float(cell).is_integer():  # as numpy.savetxt writes an index
            return Kind.WHOLE
    return Kind.REAL


def column_kind(cells: Sequence[str]) -> Kind:
    """What most cells look like, so that a mistyped number is an error and not a label."""
    kinds = [Kind.TEXT if _IS_CODE(cell) else kind_of(cell) for cell in cells]
    whole, real, text = (kinds.count(kind) for kind in (Kind.WHOLE, Kind.REAL, Kind.TEXT))
    if text > whole + real:
        return Kind.TEXT
    return Kind.REAL if real else Kind.WHOLE if whole else Kind.MISSING


class Numbers:
    """Converts the cells of one file, and sees to it that they agree on a decimal mark."""

    def __init__(self, separator: str, decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise FileError(f"decimal must be '.' or ','; got {decimal!r}.")
        self._decimal, self._usual = decimal, "," if separator == ";" else "."
        self._first: dict[str, str] = {}
        self._is_sure = decimal is not None

    def convert(self, cells: Sequence[str], where: Callable[[int], str]) -> Floats:
        """NaN stands for a missing value. ``where`` describes the place of a cell."""
        text = "\0".join(cells)
        if self._decimal is None:
            self._note_marks(cells, text, where)
        is_plain = "_" not in text and not (self._decimal and _OTHER[self._decimal] in text)
        if is_plain:
            with suppress(ValueError):
                pointed = [cell.replace(",", ".") for cell in cells] if "," in text else cells
                floats = map(float, map(_AS_NAN.get, pointed, pointed))
                values = np.fromiter(floats, np.float64, len(cells))
                if not np.isinf(values).any():
                    return values
        return np.array([self._number(cell.strip(), at, where) for at, cell in enumerate(cells)])

    def finish(self) -> None:
        """Raise if every mark in the file could as well separate thousands."""
        mark = _OTHER[self._usual]
        if mark in self._first and not self._is_sure:
            raise FileError(
                f"{self._first[mark]}, where {mark!r} may mark decimals or thousands. Give "
                f"decimal={mark!r} for the first, or decimal={self._usual!r} for the second."
            )

    def _note_marks(self, cells: Sequence[str], text: str, where: Callable[[int], str]) -> None:
        for mark in _OTHER:
            for at, cell in enumerate(map(str.strip, cells) if mark in text else ()):
                if mark in self._first and (self._is_sure or mark == self._usual):
                    break
                if mark in cell and (_IS_PLAIN(cell) or _IS_GROUPED(cell)):
                    if mark not in self._first:
                        self._first[mark] = f"{where(at)} has {shown(cell)}"
                    self._is_sure |= not _IS_UNSURE(cell)
        if len(self._first) > 1:
            raise FileError(
                f"{' and '.join(dict.fromkeys(self._first.values()))}, so numbers have both points "
                "and commas. If one separates thousands, give the other as decimal='.' or "
                "decimal=','."
            )

    def _number(self, cell: str, at: int, where: Callable[[int], str]) -> float:
        if cell.lower() in _MISSING:
            return nan
        text, thousands = cell, _OTHER.get(self._decimal or "", "")
        if (found := _IS_GROUPED(text)) and found["gap"] in _SPACES + thousands:
            text = text.replace(found["gap"], "")
        if _IS_PLAIN(text) and not (thousands and thousands in text):
            value = float(text.lower().translate({0x2C: ".", 0x2212: "-", 0x64: "e"}))
            if not isinf(value):
                return value
        raise FileError(
            f"{where(at)} has {shown(cell)}, which is not a finite number"
            + f" with the decimal mark {self._decimal!r}" * bool(self._decimal)
            + ". Write a plain number, or nothing or NA for a missing one. If the column holds "
            "labels, or if you do not want it, choose the columns with index and value."
        )
