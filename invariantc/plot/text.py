"""Users' labels as text that is shown, and never interpreted."""

from typing import Any

import numpy as np

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The properties with which matplotlib takes a text for neither a formula nor TeX."""

LONGEST_TITLE = 48  # characters that fit over or under a panel
_LONGEST_LABEL = 24  # characters; a longer one would take half a panel's height


def printable(text: str) -> str:
    """Without control characters, most of which XML and TeX have no way to write."""
    return "".join(
        c if c.isprintable() else " " if c.isspace() else "\N{REPLACEMENT CHARACTER}" for c in text
    )


def shortened(label: Any, longest: int = _LONGEST_LABEL) -> str:
    """On one line, and without its middle if it is too long.

    Examples
    --------
    >>> shortened(np.datetime64("2020-03-01T00:00")), shortened("a very long label", 8)
    ('2020-03-01', 'a ve…bel')
    """
    if isinstance(label, np.datetime64):
        label = np.datetime_as_string(label, "auto")
    text = printable(f"{label:.7g}" if isinstance(label, np.floating) else str(label))
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"
