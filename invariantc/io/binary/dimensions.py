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

from invariantc.errors import require
from invariantc.io.binary.file_array import FileArray
from invariantc.io.binary.packing import Attributes, Packing
from invariantc.io.binary.variables import Variables, array_variable
from invariantc.runtime.labels import LabelledTensor


@dataclass(frozen=True)
class Field:
    """An array in a file that follows the CF conventions. ``stored`` reads it all, undecoded."""

    array: FileArray
    dims: Sequence[str | None]
    attributes: Attributes
    stored: Callable[[], Any]

    @property
    def is_coordinate(self) -> bool:
        """Whether it labels the dimension of its own name. Classic NetCDF spells text out."""
        dims = self.dims[:-1] if self.array.dtype == "S1" and len(self.dims) > 1 else self.dims
        return list(dims) == [posixpath.basename(self.array.variable)]


def field_variables(fields: Mapping[str, Field], extra: str) -> Variables:
    """The fields by their paths. Coordinates and the bounds of cells are auxiliary."""

    def visible(name: str, seen_from: str) -> str | None:
        groups = PurePosixPath("/", seen_from).parents
        paths = (posixpath.normpath(group / name).lstrip("/") for group in groups)
        return next((path for path in paths if path in fields), None)

    def read(name: str) -> Any:
        field = fields[name]
        found = [fields.get(visible(dim, name) or "") if dim else None for dim in field.dims]
        labels = [
            decoded_labels(c.stored(), c.attributes, extra) if c and c.is_coordinate else None
            for c in found
        ]
        return labelled(field.array, field.dims, labels)

    described = {
        visible(word, name)
        for name, field in fields.items()
        for attribute in ("coordinates", "bounds", "climatology")
        for word in str(field.attributes.get(attribute, "")).split()
    }
    return {
        name: replace(
            array_variable(field.array.shape, field.array.dtype, partial(read, name)),
            auxiliary=field.is_coordinate or name in described,
        )
        for name, field in fields.items()
    }


def labelled(data: Any, dims: Sequence[str | None], labels: Sequence[NDArray[Any] | None]) -> Any:
    """The data with the names and labels that fit it, or alone if no mode has a name."""
    if not any(dims):
        return data
    names = tuple(
        name if name and dims.count(name) == 1 else f"{name or 'mode'} {mode}"
        for mode, name in enumerate(dims)
    )
    modes = zip(names, labels, data.shape)
    coords = {name: own for name, own, size in modes if own is not None and own.shape == (size,)}
    return LabelledTensor(data, names, coords)


def decoded_labels(stored: Any, attributes: Attributes, extra: str) -> NDArray[Any]:
    """A coordinate as numbers, dates or text; never as objects, which only a pickle could save."""
    labels = np.asarray(stored)
    if labels.dtype == "S1" and labels.ndim == 2:
        labels = np.ascontiguousarray(labels).view(f"S{labels.shape[1]}")[:, 0]
    if labels.dtype.kind in "iuf":
        # No coordinate may be missing, so only the scale counts.
        wanted = {"scale_factor", "add_offset", "_Unsigned"} & attributes.keys()
        if packing := Packing.of(labels.dtype, {name: attributes[name] for name in wanted}):
            labels = packing.unpack(labels)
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
