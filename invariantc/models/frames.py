"""The labels of a table's rows and columns, and their match with those of a fit."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import is_frame, modes_of
from invariantc.arrays.modes import Mode, first_difference, plain_labels
from invariantc.arrays.tables import is_pandas
from invariantc.errors import DataError
from invariantc.models.named_data import SHOWN_LABELS, first_labels, positions

Labels = NDArray[Any]

_BY_POSITION = "pass X.to_numpy(), which is matched by position"


def labels_along(given: Any, axis: int) -> Labels | None:
    """Those of a data frame, a ``Series`` or labelled data, if that axis has any."""
    if is_pandas(given):
        return plain_labels(given.axes[axis]) if axis < given.ndim else None
    if is_frame(given):
        names = getattr(given, "column_names", given.columns)  # Arrow's columns are the data
        return plain_labels(names) if axis else np.arange(len(given))
    modes = modes_of(given)
    return modes[axis].labels if axis < len(modes) else None


def has_feature_names(table: Any) -> bool:
    """Whether all its columns are labelled by text, which is what scikit-learn calls names."""
    labels = table.columns if is_pandas(table) else labels_along(table, 1)
    return labels is not None and all(isinstance(label, str) for label in labels)


def table_labels(given: Any, axes: tuple[int, ...]) -> dict[int, Labels]:
    """By axis, the labels that a table has along these. A frame must not repeat a column's."""
    if not is_frame(given) and len(modes_of(given)) != 2:
        return {}
    found = {axis: labels for axis in axes if (labels := labels_along(given, axis)) is not None}
    if is_frame(given) and 1 in found and len(repeated := _repeated(found[1])):
        raise DataError(
            f"X has more than one column named {str(repeated[0])!r}, so its columns cannot be "
            f"matched by name. Rename them, or {_BY_POSITION}."
        )
    return found


def _repeated(labels: Labels) -> Labels:
    distinct, counts = np.unique(labels, return_counts=True)
    repeated: Labels = distinct[counts > 1]
    return repeated


def comparable(first: Labels, second: Labels) -> tuple[Labels, Labels]:
    """In one type, since a file's header has as text the numbers or dates that a frame has."""
    kinds = {first.dtype.kind, second.dtype.kind}
    if first.dtype == second.dtype or kinds == {"U"} or kinds <= set("iu"):
        return first, second
    first, second = first.astype(str), second.astype(str)
    with suppress(ValueError):
        common = "datetime64[ns]" if "M" in kinds else "float64"
        return first.astype(common), second.astype(common)
    return first, second


def fitted_order(given: Labels, fitted: Labels, axis: int, may_move: bool) -> Labels | None:
    """Where each label of the fit is among those of a table, or ``None`` if nothing has to move.

    The numbers 0, 1, 2, … of a frame that was made from an array are not names, unless the other
    side has some of them too. The messages about columns start in scikit-learn's words.
    """
    ours, theirs = comparable(given, fitted)
    unseen, missing = given[~np.isin(ours, theirs)], fitted[~np.isin(theirs, ours)]
    if len(unseen) == len(given) and (_is_range(given) or _is_range(fitted)):
        return None
    if len(ours) == len(theirs) and not first_difference(Mode("", ours), Mode("", theirs)):
        return None
    names, parts = ("Row labels", "Feature names")[axis], ("rows", "columns")[axis]
    mismatch = _listed(f"{names} unseen at fit time", unseen)
    mismatch += _listed(f"{names} seen at fit time, yet now missing", missing)
    mismatch = mismatch or _listed(f"{names} that are repeated", _repeated(given))
    mismatch = mismatch or _listed(f"{names} that were repeated at fit time", _repeated(fitted))
    if not mismatch and may_move:
        return positions(Mode("", ours), Mode("", theirs))
    mismatch = mismatch or f"{names} must be in the same order as they were in fit.\n"
    raise DataError(
        f"The {names.lower()} should match those that were passed during fit.\n{mismatch}"
        f"Select the {parts} of the fit, in its order: {first_labels(fitted)}."
    )


def _is_range(labels: Labels) -> bool:
    return labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels)))


def _listed(title: str, labels: Labels) -> str:
    shown = [*np.sort(labels)[:SHOWN_LABELS], *["..."] * (len(labels) > SHOWN_LABELS)]
    return f"{title}:\n" + "".join(f"- {label}\n" for label in shown) if shown else ""


def check_order(given: Labels | None, wanted: Labels | None, one: str, other: str) -> None:
    """Refuse to pair by position what has the same labels in another order.

    Labels may differ, as those of lagged responses do. Integers that differ may be only row
    numbers, left by a split or a reset, so they count only if both sides have the same ones.
    """
    if given is None or wanted is None:
        return
    ours, theirs = comparable(given, wanted)
    if np.array_equal(ours, theirs):
        return
    here, there = np.isin(ours, theirs), np.isin(theirs, ours)
    if {given.dtype.kind, wanted.dtype.kind} & set("iu") and not (here.all() and there.all()):
        return
    if here.sum() == there.sum() and (differs := ours[here] != theirs[there]).any():
        found, expected = (str(each[differs.argmax()]) for each in (given[here], wanted[there]))
        raise DataError(
            f"{one} and {other} have labels in common, in different orders: {found!r} stands "
            f"where {expected!r} belongs. Put them in one order, as pandas's loc does, or pass the "
            "plain data, from to_numpy(), to pair them by position."
        )


def check_members(given: Any, name: str) -> None:
    """Refuse a list of frames, one for each sample, whose rows or columns are in other orders."""
    if not isinstance(given, list | tuple) or not given or not is_pandas(given[0]):
        return
    for axis in range(given[0].ndim):
        first = labels_along(given[0], axis)
        for at, member in enumerate(given):
            check_order(labels_along(member, axis), first, f"{name}[{at}]", f"{name}[0]")
