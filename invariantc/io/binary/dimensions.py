"""Named dimensions and their coordinates, as NetCDF, Zarr and HDF5 files give them."""

import posixpath
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import LabelledTensor
from invariantc.arrays.adapters.packing import Attributes, Packing
from invariantc.errors import MissingExtraError, cause_of, require
from invariantc.io.binary.file_array import FileArray
from invariantc.io.binary.variables import Variable, Variables, array_variable, check_fits


@dataclass(frozen=True)
class Field:
    """An array in a file that follows the CF conventions.

    ``stored`` reads it all, undecoded. ``reading`` tells of choices that the file left open.
    """

    array: FileArray
    dims: Sequence[str | None]
    attributes: Attributes
    stored: Callable[[], Any]
    reading: tuple[str, ...] = ()

    @property
    def is_coordinate(self) -> bool:
        """Whether it labels the dimension of its own name. Classic NetCDF spells text out."""
        dims = self.dims[:-1] if self.array.dtype == "S1" and len(self.dims) > 1 else self.dims
        return list(dims) == [posixpath.basename(self.array.variable)]


def field_variables(listed: Mapping[str, Field | Variable], extra: str) -> Variables:
    """The fields by their paths. Coordinates and the bounds of cells are auxiliary.

    A ``Variable`` stands for a field that cannot be read.
    """
    fields = {name: field for name, field in listed.items() if isinstance(field, Field)}

    def visible(name: str | None, seen_from: str) -> str | None:
        groups = PurePosixPath("/", seen_from).parents if name else ()
        paths = (posixpath.normpath(group / str(name)).lstrip("/") for group in groups)
        return next((path for path in paths if path in listed), None)

    def labels(name: str, mode: int) -> NDArray[Any] | None:
        if (path := visible(fields[name].dims[mode], name)) is None:
            return None
        if isinstance(found := listed[path], Variable):
            raise ValueError(f"{path!r} is unreadable")
        if not found.is_coordinate or len(found.array) != fields[name].array.shape[mode]:
            return None
        check_fits(found.array.path, found.array.shape, found.array.dtype, "")
        return decoded_labels(found.stored(), found.attributes, extra)

    def read(name: str) -> Any:
        field = fields[name]
        return labelled(field.array, field.dims, partial(labels, name), field.reading)

    described = {
        visible(word, name)
        for name, field in fields.items()
        for attribute in ("coordinates", "bounds", "climatology")
        for word in str(field.attributes.get(attribute, "")).split()
    }
    dims = {visible(dim, name) for name, field in fields.items() for dim in field.dims}

    def variable(name: str) -> Variable:
        if isinstance(field := listed[name], Variable):
            return replace(field, auxiliary=name in dims or name in described)
        array = array_variable(field.array.shape, field.array.dtype, partial(read, name))
        return replace(array, auxiliary=field.is_coordinate or name in described)

    return {name: variable(name) for name in listed}


def labelled(
    data: Any,
    dims: Sequence[str | None],
    labels_of: Callable[[int], NDArray[Any] | None],
    reading: Sequence[str] = (),
) -> Any:
    """The data with the names and labels that fit it, or alone if no mode has a name.

    Labels that cannot be read are left out, and the tensor says so.
    """
    if not any(dims):
        return data
    names = tuple(
        name if name and dims.count(name) == 1 else f"{name or 'mode'} {mode}"
        for mode, name in enumerate(dims)
    )
    coords, notes = {}, list(reading)
    for mode, (name, size) in enumerate(zip(names, data.shape)):
        try:
            if (labels := labels_of(mode)) is not None and labels.shape == (size,):
                coords[name] = labels
        except MissingExtraError:
            raise
        except Exception as error:
            notes.append(f"{name} has no labels, since they cannot be read ({cause_of(error)})")
    return LabelledTensor(data, names, coords, reading=tuple(notes))


def decoded_labels(stored: Any, attributes: Attributes, extra: str) -> NDArray[Any]:
    """A coordinate as numbers, dates or text; never as objects, which only a pickle could save."""
    labels = np.asarray(stored)
    if labels.dtype == "S1" and labels.ndim == 2:
        labels = np.ascontiguousarray(labels).view(f"S{labels.shape[1]}")[:, 0]
    if labels.dtype.kind in "iuf":
        if packing := Packing.of(labels.dtype, attributes):
            labels = packing.unpack_labels(labels)
        if " since " in str(attributes.get("units")):
            labels = _dates(labels, attributes, extra)
    if labels.dtype.kind in "OSTV":
        words = labels.tolist()
        return np.array([w.decode(errors="replace") if type(w) is bytes else str(w) for w in words])
    return labels


def _dates(numbers: NDArray[Any], attributes: Attributes, extra: str) -> NDArray[Any]:
    """Units of no fixed length, such as months, stay numbers."""
    xarray = require("xarray", extra, "reading dates")
    units = {name: attributes[name] for name in ("units", "calendar") if name in attributes}
    with suppress(ValueError, OverflowError), warnings.catch_warnings():
        warnings.simplefilter("ignore", xarray.SerializationWarning)  # on dates beyond NumPy's
        numbers = xarray.decode_cf(xarray.Dataset({"t": ("position", numbers, units)}))["t"].values
    return numbers
