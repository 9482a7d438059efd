"""The labels of a mode: cleaning them, and putting them in order."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.errors import FileError
from invariantc.io.text.lines import shown
from invariantc.io.text.numbers import kind_of

_IS_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch
_IS_DECIMAL = re.compile(r"[+-]?[0-9]{1,19}(?:\.[0-9]{1,19})?(?:e[+-][0-9]{1,3})?").fullmatch
_IS_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE).fullmatch
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS = ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y", "%b %d %Y")
_CALENDARS = (
    *(day + time for day, time in product(_DAYS, ("", " %H:%M", " %H:%M:%S", " %I:%M %p"))),
    *("%d %B %Y", "%B %d %Y", "%m %Y", "%b %Y", "%B %Y", "%b %y", "%Y %b", "%b", "%B", "Q%m %Y"),
)


def cleaned(cell: str) -> str:
    """Without padding, and with one spelling for accents that look the same."""
    return unicodedata.normalize("NFC", cell.replace("\0", "").strip())


def likeness(label: str) -> str:
    """What is left of a label without the differences that a slip of the hand makes."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
    return str(Decimal(text).normalize()) if _IS_DECIMAL(text) else text


def refuse_alike(labels: Iterable[str], line_of: Callable[[str], int]) -> None:
    """Raise at two labels that may be meant as one."""
    firsts: dict[str, str] = {}
    for label in labels:
        if (first := firsts.setdefault(likeness(label), label)) != label:
            raise FileError(
                f"line {line_of(first)} has {shown(first)} and line {line_of(label)} has "
                f"{shown(label)}, which may be one label. Spell them alike, or give exact=True to "
                "keep them apart."
            )


def refuse_total(label: str, line: int) -> None:
    """Raise if this label of the last row marks a summary of the others."""
    if _IS_TOTAL(label):
        raise FileError(
            f"line {line}, {shown(label)}, seems to sum up the others. Delete it, or give "
            "exact=True to read it as data."
        )


def are_integers(labels: Sequence[str]) -> bool:
    """Whether they can be integers without any change to how they are written."""
    return all(map(_IS_INTEGER, labels))


def as_array(labels: Sequence[str]) -> NDArray[Any]:
    """Integers if nothing is lost by that, and otherwise text."""
    if are_integers(labels):
        return np.array(list(map(int, labels)), np.int64)
    # One long label must not widen all the others.
    return np.array(labels, str if max(map(len, labels)) <= 100 else object)


def in_order(labels: Sequence[str]) -> list[str]:
    """Sort labels, given as they first appear: by size, by date, or else as a person would."""
    if are_integers(labels):
        return sorted(labels, key=int)
    ordered = sorted(labels, key=_natural)
    if all(kind_of(label).is_number for label in labels):
        with suppress(ValueError):
            return sorted(ordered, key=lambda x: float(x.replace(",", ".").replace("−", "-")))
    days = {name[:size]: at for at, name in enumerate(_WEEKDAYS) for size in (3, None)}
    if all(label.lower() in days for label in labels):
        return sorted(ordered, key=lambda label: days[label.lower()])
    orders = []
    for calendar in _CALENDARS:
        with suppress(ValueError):
            orders.append(sorted(ordered, key=lambda label: _date(label, calendar)))
    if list(labels) in orders:
        return list(labels)
    for other in orders[1:]:
        if other != orders[0]:
            first, second = next(pair for pair in zip(orders[0], other) if pair[0] != pair[1])
            raise FileError(
                f"the order of the dates {shown(first)} and {shown(second)} depends on whether the "
                "day or the month comes first. Write them as 2024-01-31, or give sort=False."
            )
    return orders[0] if orders else ordered


def _date(label: str, calendar: str) -> datetime:
    return datetime.strptime(re.sub(r"[-/., ]+", " ", label), calendar)


def _natural(label: str) -> tuple[list[tuple[int, str]], str]:
    """Runs of digits compare by size, so that U2 precedes U10."""
    parts = re.split(r"(\d+)", label.casefold())
    digits = [part.lstrip("0") for part in parts]
    return [
        (len(digits[at]), digits[at]) if at % 2 else (0, p) for at, p in enumerate(parts)
    ], label
