"""The labels of a mode: cleaning them, and putting them in order."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from invariantc.arrays.tables.cells import kind_of, rough_values, shown
from invariantc.errors import DataError

_IS_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch
_IS_DECIMAL = re.compile(r"[+-]?[0-9]{1,19}(?:\.[0-9]{1,19})?(?:e[+-][0-9]{1,3})?").fullmatch
_IS_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE).fullmatch
_IS_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d").match
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M%p", "%I:%M:%S%p", "%I%p")
_DAYS = (
    *("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m %d"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%d %B %Y", "%B %d %Y"),
)
_CYCLES = ("%b", "%B", "%b %d", "%B %d", "%d %b", "%d %B", *_CLOCKS)  # these lack a year or a day
_CALENDARS = (
    *_DAYS,
    *map(" ".join, product(_DAYS, _CLOCKS)),
    *("%m %Y", "%b %Y", "%B %Y", "%b %y", "%Y %b", "%Y %B", "Q%m %Y"),
    *_CYCLES,
)


def cleaned(cell: str) -> str:
    """Without padding or invisible characters, and with one spelling for accents."""
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip().strip("\0"))


def fuzzy_key(label: str) -> str:
    """The label normalised in case, spacing, Unicode form and number format, to find typos."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
    return str(Decimal(text).normalize()) if _IS_DECIMAL(text) else text


def refuse_alike(labels: Iterable[str], place_of: Callable[[str], str]) -> None:
    """Raise at two labels that may be meant as one."""
    firsts: dict[str, str] = {}
    for label in labels:
        if (first := firsts.setdefault(fuzzy_key(label), label)) != label:
            raise DataError(
                f"{place_of(first)} has {shown(first)} and {place_of(label)} has "
                f"{shown(label)}, which may be one label. Spell them alike, or give exact=True to "
                "keep them apart."
            )


def is_total(label: object) -> bool:
    """Whether this label, in the last row, marks a summary of the others."""
    return isinstance(label, str) and bool(_IS_TOTAL(label))


def are_integers(labels: Iterable[str]) -> bool:
    """Whether they can be integers without any change to how they are written."""
    return all(map(_IS_INTEGER, labels))


def as_array(labels: Sequence[str]) -> NDArray[Any]:
    """Integers if nothing is lost by that, and otherwise text."""
    if are_integers(labels):
        return np.array(list(map(int, labels)), np.int64)
    # One long label must not widen all the others.
    return np.array(labels, str if max(map(len, labels)) <= 100 else object)


def in_order(labels: list[str]) -> tuple[list[str], bool]:
    """Sort labels, given as they first appear: by size, by time, or else as a person would.

    The flag tells whether that is sure to be their order in time, should they be times.

    Examples
    --------
    >>> in_order(["1 PM", "9 AM", "12 PM", "11 AM"])
    (['9 AM', '11 AM', '12 PM', '1 PM'], True)
    >>> in_order(["janvier", "février", "mars"])
    (['février', 'janvier', 'mars'], False)
    """
    if are_integers(labels):
        return sorted(labels, key=int), True
    ordered = sorted(labels, key=natural)
    if kind_of(labels[0]).is_number and not np.isnan(sizes := rough_values(ordered)).any():
        return [ordered[at] for at in np.argsort(sizes, kind="stable")], True
    orders = [
        ([ordered[at] for at in np.argsort(times, kind="stable")], is_cycle)
        for times, is_cycle in _as_times(ordered)
    ]
    if not orders:
        return ordered, _are_numbered(ordered, labels)
    if any(order == labels for order, _ in orders):
        return labels, True
    (first, is_cycle), *others = orders
    for other, _ in others:
        if other != first:
            one, another = next(pair for pair in zip(first, other) if pair[0] != pair[1])
            raise DataError(
                f"the order of the dates {shown(one)} and {shown(another)} depends on which number "
                "is the day or the month. Write them as 2024-01-31, or give sort=False."
            )
    start = first.index(labels[0])  # October to March, or a night, starts within the cycle
    return first, not (is_cycle and first[start:] + first[:start] == labels)


def is_in_time_order(labels: list[str]) -> bool:
    """Whether automatically sorted labels run forward in time under every date format."""
    calendars = (pd.Index(times) for times, _ in _as_times(labels))
    return all(each.is_monotonic_increasing for each in calendars) and (
        in_order(labels) == (labels, True)
    )


def _as_times(labels: list[str]) -> Iterator[tuple[Any, bool]]:
    """The times by each calendar that reads all the labels, and whether that one is a cycle."""
    days = {name[:size]: at for at, name in enumerate(_WEEKDAYS) for size in (3, None)}
    if all(label.lower() in days for label in labels):
        yield [days[label.lower()] for label in labels], True
    elif all(map(_IS_ISO_DATE, labels)):
        with suppress(ValueError):
            yield pd.to_datetime(labels, format="ISO8601", utc=True), False
    else:
        for calendar in _CALENDARS:
            leap, year = ("%Y ", "2000 ") if calendar in _CYCLES else ("", "")
            with suppress(ValueError):
                datetime.strptime(year + _spaced(labels[0]), leap + calendar)  # most fail at once
                texts = [year + _spaced(label) for label in labels]
                yield pd.to_datetime(texts, format=leap + calendar), calendar in _CYCLES


def _spaced(label: str) -> str:
    text = re.sub(r"[-/.,\s]+", " ", label).strip()
    return re.sub(r"(?i)(?<=\d) ?([ap]) ?m$", r"\1m", text)


def _are_numbered(ordered: list[str], given: list[str]) -> bool:
    """Whether they differ only in one number, or in numbers that start with a year."""
    parts = [re.split(r"(\d+)", label) for label in ordered]
    if len({tuple(each[::2]) for each in parts}) > 1:
        return False
    varying = [at for at, numbers in enumerate(zip(*parts)) if len(set(numbers)) > 1]
    if len(varying) > 1:
        return all(len(each[varying[0]]) == 4 for each in parts)
    # After a minus sign or a decimal mark, the digits alone need not give the order.
    return ordered == given or not parts[0][varying[0] - 1].endswith(("-", "−", ".", ","))


def natural(label: str) -> tuple[list[tuple[int, str]], str]:
    """A key for sorting, in which runs of digits compare by size, so that U2 precedes U10."""
    parts = re.split(r"(\d+)", label.casefold())
    digits = [part.lstrip("0") for part in parts]
    return [
        (len(digits[at]), digits[at]) if at % 2 else (0, p) for at, p in enumerate(parts)
    ], label
