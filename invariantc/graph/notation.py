"""Parsing einsum text, with the position of every label, and formatting it."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from string import ascii_letters
from typing import NamedTuple

from invariantc.errors import GraphError

WORD = re.compile(r"[^\W\d]\w*'*")
STAR = "*"
"""Marks a conjugated vertex, after its labels in text and after the name in a factor."""

_LETTER = re.compile(r"[^\W\d_]")
_CONTEXT = 60  # characters shown before an error, and half as many after: one terminal line


class Token(NamedTuple):
    """A label and where it starts in the text."""

    label: str
    start: int


@dataclass(frozen=True)
class Parsed:
    """Einsum text split into vertices and open legs."""

    text: str
    vertices: tuple[tuple[Token, ...], ...]
    legs: tuple[Token, ...]
    conjugated: tuple[bool, ...]


def parse_einsum(text: str) -> Parsed:
    """Split ``text``. Labels are letters, unless some vertex has spaces between its labels."""
    if not isinstance(text, str):
        raise GraphError(f"einsum text must be a string, such as 'abc,abc'; got {text!r}.")
    if not text.strip():
        raise GraphError("the einsum text is empty. Write one group a vertex, as in 'abc,abc'.")
    inputs, arrow, output = text.partition("->")
    groups = inputs.split(",")
    labelled = [group.rstrip().removesuffix(STAR) for group in groups]
    pattern = WORD if any(len(part.split()) > 1 for part in labelled) else _LETTER
    vertices: list[tuple[Token, ...]] = []
    start = 0
    for group, part in zip(groups, labelled):
        tokens = _tokens(text, start, start + len(part), pattern)
        if not tokens:
            raise error_at(f"vertex {len(vertices)} has no indices.", text, [Token(" ", start)])
        vertices.append(tokens)
        start += len(group) + 1
    legs = _tokens(text, len(text) - len(output), len(text), pattern) if arrow else ()
    conjugated = tuple(group.rstrip().endswith(STAR) for group in groups)
    return Parsed(text, tuple(vertices), legs, conjugated)


def _tokens(text: str, position: int, end: int, pattern: re.Pattern[str]) -> tuple[Token, ...]:
    tokens = []
    while position < end:
        if text[position].isspace():
            position += 1
        elif match := pattern.match(text, position, end):
            tokens.append(Token(match.group(), position))
            position = match.end()
        else:
            raise error_at(
                f"unexpected {text[position]!r} at column {position + 1}. Labels are letters "
                "('abc,abc') or words separated by spaces ('i1 j k, i1 j k'). A star after "
                "a vertex conjugates it.",
                text,
                [Token(" ", position)],
            )
    return tuple(tokens)


def error_at(message: str, text: str, tokens: Sequence[Token]) -> GraphError:
    """An error that shows ``text`` with carets under ``tokens``."""
    carets = [" "] * (len(text) + 1)
    for label, start in tokens:
        carets[start : start + len(label)] = "^" * len(label)
    window = slice(max(tokens[-1].start - _CONTEXT, 0), tokens[-1].start + _CONTEXT // 2)
    shown = "".join(letter if letter.isprintable() else " " for letter in text[window])
    return GraphError(f"{message}\n    {shown}\n    {''.join(carets[window]).rstrip()}")


def format_einsum(
    vertices: Sequence[Sequence[str]], legs: Sequence[str] = (), conjugated: Sequence[bool] = ()
) -> str:
    """The text that :func:`parse_einsum` reads back."""
    letters = all(_LETTER.fullmatch(label) for labels in vertices for label in labels)
    space = "" if letters else " "
    starred = zip(vertices, conjugated or [False] * len(vertices))
    text = f",{space}".join(space.join(labels) + STAR * star for labels, star in starred)
    return f"{text}{space}->{space}{space.join(legs)}" if legs else text


def fresh_labels(taken: Container[str] = ()) -> Iterator[str]:
    """Labels that are not ``taken``: letters first, then words."""
    for round_ in count():
        for letter in ascii_letters:
            if (label := f"{letter}{round_ or ''}") not in taken:
                yield label


def renaming_apart(labels: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Map ``labels`` to themselves where they can, and away from ``taken`` where they must."""
    labels, taken = dict.fromkeys(labels), set(taken)
    fresh = fresh_labels(taken.union(labels))
    return {label: next(fresh) if label in taken else label for label in labels}
