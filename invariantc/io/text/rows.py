"""A file's rows one by one, each with its own length and line, which pandas does not tell."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, groupby, islice, takewhile
from typing import NamedTuple

from invariantc.errors import FileError
from invariantc.io.text.source import Source

_SEPARATORS = "\t;,"  # a semicolon outranks the decimal commas that come with it
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"(?<!\S)-?\d+,\d+(?:[eE][-+]?\d+)?(?!\S)")
_HEAD_LINES, _LONGEST = 200, 2000  # so much of a file shows its separator


class Row(NamedTuple):
    """The cells of a row that is not blank, its first line, and how many rows precede it."""

    cells: list[str]
    line: int
    position: int


def is_comment(line: str) -> bool:
    """Whether it is a remark. A label such as ``#1`` or ``#ff0000`` is not."""
    return line.strip()[:2] in ("#", "# ", "##")


def is_preamble(line: str) -> bool:
    """Whether it may stand above a table, and is no part of it."""
    return not line.strip() or is_comment(line) or bool(_DECLARED.fullmatch(line))


def extent_of(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)


def separator_of(source: Source, given: str | None) -> str:
    """The one that is given or declared, or else the one that divides most of the first lines."""
    if given is None:
        head = source.lines()
        declared = filter(None, map(_DECLARED.fullmatch, takewhile(is_preamble, head)))
        given = next((found[1] for found in declared), None)
        given = given or _commonest(
            list(islice(dropwhile(is_preamble, source.lines()), _HEAD_LINES))
        )
    separator = _NAMED.get(given, given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise FileError(f"separator must be an ASCII character, 'tab' or 'space'; got {given!r}.")
    return separator


def _commonest(head: list[str]) -> str:
    """Blank lines may set the table apart from settings above it and from notes below it."""
    blocks = [list(block) for is_filled, block in groupby(head, _is_filled) if is_filled]
    largest = max(blocks, key=lambda block: sum(map(len, block)), default=[])
    head = largest if len(largest) > 2 else head
    lines = [re.sub(r'"[^"]*"', "x", line)[:_LONGEST] for line in head if _is_filled(line)]
    lines = [re.sub(r"(?<=[,;])\s+", "", line).strip() for line in lines]
    if all(" " in line and "," not in _DECIMAL_COMMA.sub("", line) for line in lines):
        lines = [line.replace(",", ".") for line in lines]
    later = lines[len(lines) // 2 :]  # below any title
    common = [each for each in _SEPARATORS if 2 * sum(each in x for x in later) > len(later)]
    if common:
        # One that is only inside labels or numbers does not reach up to the header.
        return max(common, key=lambda each: len(list(takewhile(lambda x: each in x, lines[::-1]))))
    if any(" " in line for line in later):
        return " "
    return next((each for each in _SEPARATORS if any(each in line for line in lines)), " ")


def _is_filled(line: str) -> bool:
    return bool(line.strip(' \t\r\n,;"'))


def rows_of(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Those after the preamble. A space as the separator stands for any spaces and tabs."""
    lines, skipped = iter(lines), 0
    for skipped, line in enumerate(lines):  # noqa: B007
        if not is_preamble(line):
            break
    else:
        return
    # The added line is an empty row, unless a quotation that was never closed swallows it.
    lines = chain([line], lines, ["\n"])
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start, held = skipped + 1, None
    try:
        for position, cells in enumerate(reader, skipped):
            if held:
                yield held
            held = Row(cells, start, position) if any(map(str.strip, cells)) else None
            is_open, opened_at, start = bool(cells), start, skipped + reader.line_num + 1
    except csv.Error as error:
        raise FileError(
            f"a cell that runs to line {skipped + reader.line_num} is too long ({error}). Look for "
            "a quotation mark that is never closed."
        ) from error
    if is_open:
        raise FileError(
            f"line {opened_at} has a quotation mark that is never closed. Is the file truncated?"
        )
