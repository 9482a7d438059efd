"""A result in a few lines, for a terminal and for a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from invariantc.summaries.tables import Table, record_frame
from invariantc.summaries.text import Formula, aligned, printable, shown

if TYPE_CHECKING:
    import pandas as pd

# MathJax skips these classes. Other typesetters look for delimiters within one text node, so each
# of those gets a node of its own.
_NO_TYPESETTING = "tex2jax_ignore mathjax_ignore"
_DELIMITERS = str.maketrans({each: f"<span>{each}</span>" for each in "$\\"})


class Summary(str):
    """What ``summary()`` returns: text, which a notebook shows as tables.

    Examples
    --------
    >>> Summary.of("all is well", {"shape": (2, 3), "error": 0.25, "unknown": None})
    all is well
    shape  2 x 3
    error  0.25
    """

    headline: str | None
    rows: dict[str, Any]
    tables: list[Table]
    warnings: list[str]

    @classmethod
    def of(
        cls,
        headline: object,
        rows: Mapping[str, Any],
        tables: Iterable[Table] = (),
        warnings: Iterable[str] = (),
    ) -> Summary:
        """A sentence or ``None``, values by title, tables, and what may be wrong."""
        first = None if headline is None else printable(headline)
        known = {title: value for title, value in rows.items() if shown(value)}
        tables, warnings = list(tables), list(warnings)
        blocks = [
            [*filter(None, [first]), *aligned({k: shown(value) for k, value in known.items()})],
            *(table.lines() for table in tables),
            [f"warning: {printable(each)}" for each in warnings],
        ]
        summary = cls("\n\n".join("\n".join(block) for block in blocks if block))
        summary.headline, summary.rows = first, known
        summary.tables, summary.warnings = tables, warnings
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        parts = [f"<p><strong>{_html(self.headline)}</strong></p>"] * bool(self.headline)
        rows = (_cell("th", title) + _cell("td", value) for title, value in self.rows.items())
        parts += [f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"] * bool(self.rows)
        parts += ["".join(_table_html(table)) for table in self.tables if table.visible()]
        parts += [f"<p><strong>Warning:</strong> {_html(each)}</p>" for each in self.warnings]
        return f'<div class="{_NO_TYPESETTING}">{"".join(parts)}</div>'


class Summarised:
    """A result that a notebook shows as its summary."""

    def summary(self) -> Summary:
        """The result in a few lines."""
        raise NotImplementedError

    def _repr_html_(self) -> str | None:
        return self.summary()._repr_html_()


class Record(Summarised):
    """A result that is a few named values: by default, the fields of a dataclass."""

    def _record(self) -> dict[str, Any]:
        return dict(vars(self))

    def _shown(self, value: Any) -> Any:
        return list(value) if isinstance(value, tuple) else value

    def summary(self) -> Summary:
        """Its values, as text which a notebook shows as a table."""
        rows = {name.replace("_", " "): self._shown(v) for name, v in self._record().items()}
        return Summary.of(None, rows)

    def to_frame(self) -> pd.DataFrame:
        """A pandas table of one row."""
        return record_frame(self._record())


def _html(value: Any) -> str:
    return value.html if isinstance(value, Formula) else escape(shown(value)).translate(_DELIMITERS)


def _cell(tag: str, value: Any, is_number: bool = False) -> str:
    style = f"text-align:{'right' if is_number else 'left'};white-space:pre-wrap;padding:2px 8px"
    return f'<{tag} style="{style}">{_html(value)}</{tag}>'


def _table_html(table: Table) -> Iterator[str]:
    columns = table.visible()
    if table.title:
        yield f'<p style="margin:1em 0 0">{_html(table.title)}</p>'
    yield '<table style="margin-top:0.5em"><thead><tr>'
    yield from (_cell("th", title, is_number) for title, _, is_number in columns)
    yield "</tr></thead><tbody>"
    for row in zip(
        *([_cell("td", v, is_number) for v in cells] for _, cells, is_number in columns)
    ):
        yield f"<tr>{''.join(row)}</tr>"
    yield "</tbody></table>"
    if remainder := table.remainder():
        yield f"<p>{remainder}</p>"
