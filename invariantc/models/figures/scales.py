"""The modes of a fit as the axes of figures, and a user's choice of positions along them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from invariantc.arrays import modes_of
from invariantc.arrays.modes import mode_positions, plain_labels
from invariantc.errors import InvariantError
from invariantc.models.frames import labels_along
from invariantc.models.named_data import first_labels
from invariantc.plot.scales import Scale

if TYPE_CHECKING:
    pass

Picks = int | Sequence[int] | None


def scale_of(model: Any, axis: int, size: int) -> Scale:
    """An axis of the data of the fit, with its name and labels."""
    name, labels = model._axis_labels(axis)
    if labels is None and getattr(model, "dims_", None) is None:
        columns = getattr(model, "feature_names_in_", getattr(model, "_column_labels", None))
        labels = {0: getattr(model, "_row_labels", None), 1: columns}.get(axis)
    labels = None if labels is None or len(labels) != size else plain_labels(labels)
    return Scale(name, size, labels, "" if axis else _role(model))


def scales_of(model: Any, shape: Sequence[int], first: int = 1) -> list[Scale]:
    """Those from the axis ``first`` on, which have this shape."""
    return [scale_of(model, axis, size) for axis, size in enumerate(shape, first)]


def feature_scale(model: Any, size: int, what: str) -> Scale:
    """The columns of a table, which are called ``what`` unless their mode has a name."""
    scale = scale_of(model, 1, size)
    return scale if model._modes() else replace(scale, name=what)


def _role(model: Any) -> Any:
    return "time" if model._first_axis == "time" else "samples"


def sample_scale(model: Any, X: Any, size: int) -> Scale:
    """The samples or time steps of new data, whose named modes may be in any order."""
    given = model._unstacked(X, None)
    names, fitted = [mode.name for mode in modes_of(given)], getattr(model, "dims_", None) or ()
    axis = next((k for k, name in enumerate(names) if name not in fitted[1:]), 0)
    name = names[axis] if names else model._first_axis or "sample"
    return Scale(name, size, labels_along(given, axis), _role(model))


def picked(given: Picks, count: int, name: str = "components") -> list[int]:
    """One or several numbers below ``count``. ``None`` is all of them."""
    if given is None:
        return list(range(count))
    numbers = np.ravel(np.array(list(given) if np.iterable(given) else given, object))
    is_whole = all(isinstance(k, int | np.integer) and not isinstance(k, bool) for k in numbers)
    if not (len(numbers) and is_whole and all(-count <= k < count for k in numbers)):
        raise InvariantError(f"{name} must be numbers from 0 to {count - 1}; got {given!r}.")
    return list(dict.fromkeys(int(k) % count for k in numbers))


def mode_pair(given: Any, scales: Sequence[Scale]) -> tuple[int, ...]:
    """Two of these, by position or by name: for the rows of an image, and for its columns."""
    names = [scale.name for scale in scales]
    keys = given if np.shape(given) == (2,) and len(scales) > 1 else ()
    pair = sum((mode_positions(k, len(names), names, "modes must be") for k in keys), ())
    if len(set(pair)) != 2:
        raise InvariantError(f"an image needs two different modes, of {names}; got {given!r}.")
    return pair


def position(given: Any, scale: Scale, name: str) -> int:
    """That of a label, or else the number itself."""
    if scale.labels is not None:
        wanted = given
        if scale.labels.dtype.kind == "M" and not isinstance(given, int | np.integer):
            with suppress(ValueError):
                wanted = np.datetime64(given)
        if np.ndim(given) == 0 and len(found := np.flatnonzero(scale.labels == wanted)):
            return int(found[0])
    if isinstance(given, int | np.integer) and -scale.size <= given < scale.size:
        return int(given) % scale.size
    known = "" if scale.labels is None else f"a label, of {first_labels(scale.labels)}, or "
    raise InvariantError(
        f"{name} must be {known}a position along {scale.name!r} from 0 to {scale.size - 1}; got "
        f"{given!r}."
    )
