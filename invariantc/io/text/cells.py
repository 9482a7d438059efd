"""Lines as rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from operator import itemgetter

from invariantc.errors import FileError
from invariantc.io.text.lines import Lines

Row = list[str]
Rows = tuple[list[int], list[Row]]
"""Rows, after the number of the line on which each starts."""

_SEPARATORS = "\t;,"  # a semicolon outranks the decimal commas that come with it
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_HEAD_LINES = 200
_MOST_ROWS = 500  # longer batches make Python's garbage collector do more work than the parser
_MOST_CELLS = 2**15


def is_comment(line: str) -> bool:
    """Whether it is a remark. A label such as ``#1`` or ``#ff0000`` is not."""
    return line.strip()[:2] in ("#", "# ", "##")


def is_filled(row: Iterable[str]) -> bool:
    """Whether any cell holds more than white space."""
    return any(map(str.strip, row))


class Cells:
    """The rows of a file that are not blank, after any comments at its top."""

    def __init__(self, lines: Lines, separator: str | None) -> None:
        self.lines, self._skipped, declared = lines, 0, None
        for line in lines.head:
            if found := _DECLARED.fullmatch(line):
                declared = found[1]
            elif line.strip() and not is_comment(line):
                break
            self._skipped += 1
        if separator is None:
            separator = declared or _separator(lines.head[self._skipped :][:_HEAD_LINES])
        self.separator = _NAMED.get(separator, separator)
        if len(self.separator) != 1 or self.separator in '"\r\n':
            raise FileError(f"separator must be a character, 'tab' or 'space'; got {separator!r}.")

    def __iter__(self) -> Iterator[Rows]:
        # The added line is an empty row, unless a quotation that was never closed swallows it.
        lines = chain(islice(self.lines, self._skipped, None), ["\n"])
        reader = csv.reader(
            _spaced(lines) if self.separator == " " else lines,
            delimiter=self.separator,
            skipinitialspace=True,
        )
        count, start, open_at = 1, self._skipped + 1, None
        try:
            while rows := list(islice(reader, count)):
                stop = self._skipped + reader.line_num + 1
                numbers = _numbered(rows, start, stop)
                start, open_at = stop, numbers[-1] if rows[-1] else None
                count = min(_MOST_ROWS, 2 * count, _MOST_CELLS // (len(rows[-1]) + 1) + 1)
                if not all(rows) or not all(map(str.strip, map(itemgetter(0), rows))):
                    kept = [at for at, row in enumerate(rows) if is_filled(row)]
                    numbers, rows = [numbers[at] for at in kept], [rows[at] for at in kept]
                if rows:
                    yield numbers, rows
        except csv.Error as error:
            raise FileError(
                f"a cell that runs to line {self._skipped + reader.line_num} is too long "
                f"({error}). Look for a quotation mark that is never closed."
            ) from error
        if open_at:
            raise FileError(
                f"line {open_at} has a quotation mark that is never closed. Is the file truncated?"
            )


def _spaced(lines: Iterable[str]) -> Iterator[str]:
    return (line.replace("\t", " ").strip() + "\n" for line in lines)


def _numbered(rows: list[Row], start: int, stop: int) -> list[int]:
    if stop - start == len(rows):
        return list(range(start, stop))
    numbers = []
    for row in rows:
        numbers.append(start)
        start += 1 + sum(cell.count("\n") for cell in row)
    return numbers


def _separator(head: list[str]) -> str:
    """What divides most of the lines that lie below any title."""
    lines = [re.sub(r'"[^"]*"', "x", line) for line in head if line.strip(' \t\n,;"')]
    lines = [re.sub(r"(?<=[,;])\s+", "", line).strip() for line in lines]
    later = lines[len(lines) // 2 :]
    common = [each for each in _SEPARATORS if 2 * sum(each in x for x in later) > len(later)]
    if common:
        # One that is only inside labels or numbers does not reach up to the header.
        return max(common, key=lambda each: len(list(takewhile(lambda x: each in x, lines[::-1]))))
    if any(" " in line for line in later):
        return " "
    return next((each for each in _SEPARATORS if any(each in line for line in lines)), " ")
