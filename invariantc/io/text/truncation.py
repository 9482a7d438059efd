"""Signs that a file without a final line break was cut short."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from invariantc.arrays.patterns import Pattern
from invariantc.arrays.tables.cells import shown
from invariantc.errors import FileError

LAST_NUMBERS = 20
"""How many of a file's last numbers show how they are all written."""

_SEEMS_CUT = "so the file seems truncated. If it is whole, add a final line break."


def check_last_number(numbers: Sequence[str], last_line: Callable[[], object]) -> None:
    """Refuse a file that stops inside the last of these numbers, if their format shows it."""
    if len(numbers) < 6:
        return
    *others, last = (number.strip().replace(",", ".") for number in numbers[-LAST_NUMBERS:])
    if not all(others) or last.isalpha():
        return
    lengths = {len(number.partition(".")[2]) for number in others}
    is_fixed = len(lengths) == 1 and min(lengths) > max(len(last.partition(".")[2]), 2)
    # Written in full, a number lacks three of its digits only once in a thousand times.
    is_short = min(map(_digits, others)) >= max(_digits(last) + 3, 8)
    if not last or is_fixed or is_short:
        raise FileError(
            f"line {last_line()} ends in {shown(numbers[-1])}, which is shorter than the numbers "
            f"above it, {_SEEMS_CUT}"
        )


def _digits(number: str) -> int:
    return len(number.lower().partition("e")[0].replace(".", "").lstrip("+-0"))


def check_last_entry(pattern: Pattern, last_line: Callable[[], object]) -> None:
    """Refuse a file that goes through all coordinates in order, and stops early."""
    count = pattern.count
    if not LAST_NUMBERS < count < prod(pattern.shape) < 2 * count:
        return
    orders = sorted(range(len(pattern.shape)), key=lambda at: -np.argmax(pattern.columns[at] > 0))
    nested = pattern.along(orders[:64])
    if np.array_equal(np.ravel_multi_index(nested.columns, nested.shape), np.arange(count)):
        raise FileError(
            f"it lists every entry in turn, but stops at line {last_line()}, after {count} of "
            f"{prod(pattern.shape)}, {_SEEMS_CUT}"
        )
