"""A file's contents in the form that an estimator takes, and a regression's responses."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

import invariantc as ic
from invariantc.arrays import modes_of
from invariantc.arrays.modes import Mode, plain_labels
from invariantc.cli import arguments as arg
from invariantc.cli.inputs import Reading
from invariantc.io.formats import matching
from invariantc.io.loading import is_table, text_array
from invariantc.io.mode_names import renamed
from invariantc.io.results import is_same_file
from invariantc.models.frames import comparable
from invariantc.models.named_data import positions, rearranged

_COLUMN_MODES = "column", "variable"
_FORMAT = "separator", "decimal", "encoding"  # these options hold for a table of responses too


@dataclass(frozen=True)
class DataOptions:
    """The options of ``fit`` that come between the file and the model."""

    fold: str | None
    modes: str | None
    response: Path | None = None
    response_variables: Sequence[str] = ()
    groups: str | None = None

    def refuse_reading_whole(self, file: Path) -> None:
        """For a fit that is to leave the tensor in its file. A table is read whole in any case."""
        for flag, text in ("--fold", self.fold), ("--modes", self.modes):
            if text is not None and not is_table(file):
                raise ic.InvariantError(
                    f"{flag} would read all of {file} into memory, so it does not go with a "
                    "memory limit or a cluster. Leave one of them out."
                )

    def read(
        self, file: Path, reading: Reading, layout: str | None
    ) -> tuple[Any, Any, dict[str, Any]]:
        """``X``, ``y`` and any ``groups``, for a model whose tables have this default layout."""
        wanted, source = self.response_variables, self.response or file
        if not wanted and self.response and is_same_file(source, file):
            raise ic.InvariantError(f"name the responses in {file} with --response-variable.")
        has_columns = is_table(file, bool(reading.layout))
        columns = wanted if has_columns and is_same_file(source, file) else []
        if has_columns and not (reading.layout or reading.shared):
            reading = replace(reading, layout=layout)
        if layout == "hyperedges":
            return reading.load(file), None, {}
        names = [*_FORMAT, *["header", "sheet"] * (not has_columns)]
        for_responses = Reading(**{name: getattr(reading, name) for name in names})
        if is_table(source) and not (has_columns or matching(file)):
            reading = replace(reading, **dict.fromkeys(names))
        X, found = self._without_groups(reading, bool(columns)).tensor(file), []
        is_sorted = has_columns and reading.sort is not False and _is_long(X)
        first = _column_names(X)[0] if columns else None
        for column in columns:
            X, y = split_off(X, column)
            found.append(y)
        if self.fold is not None:
            X = folded(X, self.fold)
        if self.modes is not None:
            X = reordered(X, self.modes)
        own = self._without_groups(for_responses, is_table(source))
        if not found and (self.response or wanted):
            each: list[str | None] = [*wanted] or [None]
            found = [responses(X, is_sorted, source, name, own) for name in each]
        if self.groups is None:
            return X, _side_by_side(found), {}
        if os.path.isfile(self.groups):
            groups = responses(X, is_sorted, Path(self.groups), None, for_responses)
        elif columns:
            groups = _column_of_labels(file, replace(reading, drop=None), self.groups, first)
        elif is_table(source):
            y = _response_table(source, wanted[0] if wanted else None, own, _samples_name(X))
            labels = _column_of_labels(source, for_responses, self.groups, _column_names(y)[0])
            groups = _matched(X, is_sorted, source, y, labels)
        else:
            groups = responses(X, is_sorted, source, self.groups, for_responses)
        return X, _side_by_side(found), {"groups": groups}

    def _without_groups(self, reading: Reading, has_them: bool) -> Reading:
        """For a table that may have their column, which is neither a feature nor a response."""
        if not (has_them and self.groups) or os.path.isfile(self.groups):
            return reading
        if self.groups.casefold() == (reading.index or "").casefold():
            return reading
        return replace(reading, drop=",".join(filter(None, [reading.drop, self.groups])))


def _column_of_labels(file: Path, reading: Reading, name: str, beside: str | None) -> Any:
    """One of text or numbers, in the file's order. It is read as the row names of another."""
    table = replace(reading, layout="samples", index=name, value=beside, dims=None).load(file)
    return modes_of(table)[0].labels


def _samples_name(X: Any) -> str | None:
    return next((mode.name for mode in modes_of(X)), None)


def _in_case_of(given: Sequence[str], fitted: Sequence[str]) -> list[str]:
    """Names in the letter case of the fit's, unless only that tells some of them apart."""
    known = {name.casefold(): name for name in fitted}
    found = [known.get(name.casefold(), name) for name in given]
    return found if (len(known), len(set(found))) == (len(fitted), len(given)) else list(given)


def with_names_like(tensor: Any, model: Any) -> Any:
    """With its modes' names written as the fit's are."""
    given = getattr(tensor, "dims", ())
    return renamed(tensor, _in_case_of(given, model.dims_ or ())) if given else tensor


def with_labels_like(tensor: Any, model: Any) -> Any:
    """With labels written as the fit's are, where one file has 250.0 or a date as text."""
    tensor = with_names_like(tensor, model)
    coords = dict(getattr(tensor, "coords", {}))
    for name, fitted in model.coords_.items():
        if name in coords and name != model.dims_[0]:
            given = plain_labels(coords[name])
            if name in _COLUMN_MODES and given.dtype.kind == fitted.dtype.kind == "U":
                given = np.array(_in_case_of(given.tolist(), fitted.tolist()))
            with suppress(ic.DataError):  # the model says which label is amiss
                coords[name] = fitted[places_among(given, fitted, name)]
    return replace(tensor, coords=coords) if coords else tensor


def places_among(given: Any, fitted: Any, name: str) -> Any:
    """Where each label is among those of the fit."""
    ours, theirs = comparable(given, fitted)
    if len(unknown := given[~np.isin(ours, theirs)]):
        raise ic.DataError(f"the fit has no label {str(unknown[0])!r} in the mode {name!r}.")
    order = np.argsort(theirs)
    return order[np.searchsorted(theirs, ours, sorter=order)]


def _side_by_side(found: list[Any]) -> Any:
    if len(found) < 2:
        return found[0] if found else None
    if len(lengths := sorted(set(map(len, found)))) > 1:
        raise ic.ShapeError(f"the responses need one length, but they have the lengths {lengths}.")
    return np.column_stack(found)


def _is_long(table: Any) -> bool:
    """Whether its modes come from columns of labels, unlike those of a table of samples."""
    dims = list(getattr(table, "dims", ()))
    return bool(dims) and not (len(dims) == 2 and dims[1] in _COLUMN_MODES)


def _find(names: list[str], name: str, what: str) -> int:
    """The place of a name, in any letter case unless that leaves a choice."""
    for spell in str, str.casefold:
        found = [at for at, each in enumerate(names) if spell(each) == spell(name.strip())]
        if len(found) == 1:
            return found[0]
    listed = ", ".join(map(repr, names[:12])) + ", ..." * (len(names) > 12)
    raise ic.DataError(f"{name!r} is not the name of one {what}. The names are {listed}.")


def _column_names(tensor: Any) -> list[str]:
    if tensor.ndim != 2 or isinstance(getattr(tensor, "data", tensor), ic.SparseTensor):
        raise ic.ShapeError(
            "--fold and a column of responses need a table with a row for each sample, "
            f"but this was read as a tensor of shape {tensor.shape}. Try --layout samples."
        )
    modes = modes_of(tensor)
    if modes and modes[1].labels is not None:
        return list(map(str, modes[1].labels))
    return [f"column{at + 1}" for at in range(tensor.shape[1])]


def folded(tensor: Any, text: str) -> Any:
    """A matrix with each row as a tensor, whose last mode varies fastest along the row."""
    columns = _column_names(tensor)
    parts = [part.rpartition("=") for part in text.split(",")]
    names = [name.strip() for name, _, _ in parts]
    sizes = arg.read_shape(",".join(size for _, _, size in parts))
    is_named = all(names) and len(names) == len(sizes)
    if not all(isinstance(size, int) and size > 0 for size in sizes) or any(names) != is_named:
        raise ic.ShapeError(f"write --fold like 4,5 or like site=4,band=5; got {text!r}.")
    if prod(sizes) != len(columns):
        raise ic.ShapeError(
            f"--fold {text} takes {prod(sizes)} columns, but there are {len(columns)}, from "
            f"{columns[0]!r} to {columns[-1]!r}. Leave others out with --drop."
        )
    data, modes = np.reshape(np.asarray(tensor), (-1, *sizes)), modes_of(tensor)
    if not modes and not is_named:
        return data
    first = modes[0].name if modes else "sample"
    dims = first, *(names if is_named else (f"axis {k + 1}" for k in range(len(sizes))))
    if len(set(dims)) < len(dims):
        raise ic.ShapeError(f"the modes need different names, but they would be {dims}.")
    coords = {mode.name: mode.labels for mode in modes[:1] if mode.labels is not None}
    if not modes:
        return ic.LabelledTensor(data, dims, coords)
    return replace(tensor, data=data, dims=dims, coords=coords)


def reordered(tensor: Any, text: str) -> Any:
    """The tensor with these modes first, which are given by name or number."""
    dims, numbers = list(getattr(tensor, "dims", ())), list(map(str, range(tensor.ndim)))
    axes = [
        _find(dims if dims and name.strip() not in numbers else numbers, name, "mode")
        for name in text.split(",")
    ]
    if len(set(axes)) < len(axes):
        raise ic.ShapeError(f"--modes {text} names a mode twice.")
    axes += [axis for axis in range(tensor.ndim) if axis not in axes]
    if not dims:
        return rearranged(tensor, axes, {})
    data = rearranged(tensor.data, axes, {})
    return replace(tensor, data=data, dims=tuple(dims[axis] for axis in axes))


def split_off(table: Any, name: str) -> tuple[Any, Any]:
    """A table of samples without its column of responses, and those. They may be its row names."""
    names, modes = _column_names(table), modes_of(table)
    if modes and modes[0].labels is not None and modes[0].name.casefold() == name.casefold():
        return table, modes[0].labels
    place = _find(names, name, "column that was read")
    X, y = np.delete(table, place, axis=1), np.asarray(table)[:, place]
    if modes:
        columns = np.delete(table.coords.get(modes[1].name, names), place)
        coords = {**table.coords, modes[1].name: columns}
        X = replace(table, data=X, coords=coords, missing=int(np.isnan(X).sum()))
    return X, y


def responses(X: Any, is_sorted: bool, file: Path, name: str | None, reading: Reading) -> Any:
    """One, or an array's row, for each sample of ``X``; matched by label if both have labels."""
    if is_table(file):
        y = _response_table(file, name, reading, _samples_name(X))
    elif (y := text_array(file, name)) is None:
        y = Reading(variable=name).tensor(file)
    sizes = [size for size in y.shape if size > 1]
    has_rows = len(sizes) == 2 and sizes[0] == X.shape[0] and not is_table(file)
    if not (len(sizes) == 1 or has_rows) or isinstance(y, ic.SparseTensor):
        raise ic.ShapeError(
            f"the responses in {file} have shape {y.shape}, but one for each sample is needed, "
            "or an array of rows. Pick columns or arrays with --response-variable."
        )
    return _matched(X, is_sorted, file, y, np.asarray(y).reshape(sizes))


def _matched(X: Any, is_sorted: bool, file: Path, y: Any, values: Any) -> Any:
    """Values that lie along the responses ``y``, in the order of the samples."""
    samples = modes_of(X)[:1]
    own = [mode for mode, size in zip(modes_of(y), y.shape) if size > 1]
    if own and samples and own[0].name in X.dims[1:] and own[0].name != samples[0].name:
        raise ic.ShapeError(
            f"the responses lie along {own[0].name!r}, but the samples are the first mode, "
            f"{samples[0].name!r}. Give --modes {own[0].name!r}."
        )
    if own and samples and own[0].labels is not None and samples[0].labels is not None:
        ours, theirs = comparable(own[0].labels, samples[0].labels)
        try:
            order = positions(Mode("", ours), Mode("", theirs))
        except ic.DataError:
            odd = np.setxor1d(ours, theirs)
            raise ic.DataError(
                f"the responses in {file} need the labels of the samples, once each, but "
                + (f"only one side has {str(odd[0])!r}." if len(odd) else "some are repeated.")
            ) from None
        return values if order is None else values[order]
    if is_sorted:
        raise ic.DataError(
            f"the samples were sorted by {samples[0].name!r}, but the responses have no labels to "
            f"match. Give them a column {samples[0].name!r}, or --no-sort to take the samples as "
            "they first appear."
        )
    return values


def _response_table(file: Path, name: str | None, reading: Reading, samples: str | None) -> Any:
    from invariantc.arrays.tables.reading import AmbiguousTableError  # these load pandas
    from invariantc.arrays.tables.table import NotANumberError

    own = replace(reading, layout="samples", value=name)
    if samples is not None:
        with suppress(ic.FileError):  # it need not have a column that names the samples
            return replace(own, index=samples).load(file)
    try:
        return own.load(file)
    except ic.FileError as error:
        if _is_due_to(
            error, AmbiguousTableError
        ):  # the options that it lists would apply to the other file
            raise ic.FileError(f"name the responses in {file} with --response-variable.") from error
        if not _is_due_to(error, NotANumberError):
            raise
        raise ic.FileError(f"{error} Write the classes of responses as 0 and 1.") from error


def _is_due_to(error: BaseException | None, kind: type[Exception]) -> bool:
    """Whether it is of this kind, or was raised in place of one, to add the file's name."""
    return error is not None and (isinstance(error, kind) or _is_due_to(error.__context__, kind))
