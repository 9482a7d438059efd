"""Values as plain text. NumPy loads on first use, since ``invariantc --help`` imports this."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

_NAMED_MEMBERS = 6  # short labels that fit on one line of a terminal


class Share(float):
    """A part of a whole, which is shown as a percentage."""

    def __str__(self) -> str:
        return f"{self:.2%}"


class PValue(float):
    """A chance, which is not shown as zero where it only underflowed."""

    def __str__(self) -> str:
        return "< 1e-300" if self <= 1e-300 else f"{self:.3g}"


@dataclass(frozen=True)
class Formula:
    """Mathematics as text, and as HTML in which whoever made it has escaped all names."""

    text: str
    html: str

    def __str__(self) -> str:
        return self.text


def printable(value: object) -> str:
    r"""A user's name or label on one line, with escapes for what a terminal would act on.

    Examples
    --------
    >>> print(printable("Zoë\x1b[2J\n"))
    Zoë\x1b[2J\n
    """
    text = str(value)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def plain(value: Any) -> Any:
    """Arrays as nested lists, ``None`` for NaN and infinities, and text for dates and the like.

    Examples
    --------
    >>> import numpy as np
    >>> plain({"x": np.array([[1, np.nan]]), "days": np.array(["2020-03-01"], "datetime64[ns]")})
    {'x': [[1.0, None]], 'days': ['2020-03-01']}
    """
    if type(value) in (int, str):
        return value
    import numpy as np

    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "M":
            value = np.datetime_as_string(np.asarray(value), "auto")
        kind = value.dtype.kind
        if kind in "biU" or (value.dtype == float and np.isfinite(value).all()):
            return value.tolist()
        value = (value.astype(str) if kind == "m" else value).tolist()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float | np.longdouble):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, complex):
        return {"real": plain(value.real), "imag": plain(value.imag)}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, int | str | None) else str(value)


def shown(value: Any, digits: int = 6) -> str:
    """A value for people, on one line. A tuple is a shape, and what is unknown is blank.

    Examples
    --------
    >>> [shown(each) for each in (1 / 3, Share(0.5), (2, 3), ["a", 2], True, math.nan)]
    ['0.333333', '50.00%', '2 x 3', 'a, 2', 'yes', '']
    >>> [shown(each, 4) for each in (22686.02, 2.5e9, PValue(0))]
    ['22686', '2.5e+09', '< 1e-300']
    """
    if hasattr(value, "dtype"):
        value = value.tolist() if value.dtype.kind == "f" else plain(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        joint = " x " if isinstance(value, tuple) else ", "
        return joint.join(shown(each, digits) for each in value)
    if isinstance(value, Real) and not isinstance(value, Share | PValue | Integral):
        text = f"{float(value):.{digits}g}"
        return f"{float(value):.0f}" if text.endswith(("e+04", "e+05")) else text
    return printable(value)


def label_text(label: Any) -> str:
    """A label in full, where :func:`shown` would round it."""
    text = str(value := plain(label))
    return f"{value:.12g}" if isinstance(value, float) else text


def first_members(labels: Sequence[Any]) -> str:
    """As many labels as fit on a line."""
    more = ["..."] * (len(labels) > _NAMED_MEMBERS)
    return ", ".join([*map(label_text, labels[:_NAMED_MEMBERS]), *more])


def aligned(rows: Mapping[str, object]) -> list[str]:
    """Names and values in two columns, without the values that are ``None``."""
    known = {printable(name): value for name, value in rows.items() if value is not None}
    width = max(map(len, known), default=0) + 2
    return [f"{name.ljust(width)}{value}" for name, value in known.items()]


def format_shape(shape: Iterable[object] | None, dims: Iterable[str] | None = None) -> str | None:
    """Sizes as ``5 x 6 x 7``, and after them any names of the modes."""
    if shape is None:
        return None
    names = list(dims or ())
    is_named = names != [f"mode {k}" for k in range(len(names))]
    return " x ".join(map(printable, shape)) + (f" ({format_shape(names)})" if is_named else "")
