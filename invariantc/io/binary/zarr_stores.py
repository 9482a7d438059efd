"""Zarr, versions 2 and 3, in a folder or a zip file.

The metadata are read as plain JSON first. So the library never sees an array whose codecs could
run code, and such an array does not keep the others from being read.
"""

import json
import posixpath
import struct
import zipfile
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from invariantc.arrays.adapters.packing import Packing, names_packing
from invariantc.errors import FileError, require
from invariantc.io.binary.dimensions import Field, field_variables
from invariantc.io.binary.file_array import FileArray, changed
from invariantc.io.binary.variables import Variable, Variables, attempt, reading

Folder = Path | zipfile.Path

_KIND = "Zarr store"
_METADATA = ("zarr.json", ".zarray", ".zgroup")
_SAFE_CODECS = frozenset({
    "adler32", "astype", "bitround", "blosc", "bytes", "bz2", "crc32", "crc32c", "delta",
    "fixedscaleoffset", "fletcher32", "gzip", "jenkins_lookup3", "lz4", "lzma", "packbits",
    "pcodec", "quantize", "sharding_indexed", "shuffle", "transpose", "vlen-bytes", "vlen-utf8",
    "zfpy", "zlib", "zstd",
})  # fmt: skip


@contextmanager
def zarr_variables(path: Path) -> Iterator[Variables]:
    """The arrays by their paths. A store that is one array gives it no name."""
    with reading(path, _KIND), _root(path) as root:
        yield field_variables(dict(_arrays(path, root, "", set())), "zarr")


@contextmanager
def _root(path: Path) -> Iterator[Folder]:
    require("zarr", "zarr", "reading Zarr stores")
    if path.is_dir():
        if not any((path / name).exists() for name in _METADATA):
            raise FileError(
                f"cannot read {path}: it is a folder, with none of a Zarr store's {_METADATA}."
            )
        yield path
        return
    with zipfile.ZipFile(path) as archive:
        # Zipping a folder puts the store one level down.
        parts = map(posixpath.split, archive.namelist())
        folders = [folder for folder, name in parts if name in _METADATA]
        if not folders:
            raise FileError(f"{path} is a zip file, but holds no Zarr store. Unpack it first.")
        top = posixpath.commonpath(folders)
        yield zipfile.Path(archive, top and top + "/")


def _metadata(folder: Folder) -> Any:
    """An array's metadata; None for a group."""
    for name in _METADATA[:2]:
        if (folder / name).exists():
            metadata = json.loads((folder / name).read_bytes())
            return None if metadata.get("node_type") == "group" else metadata
    return None


def _arrays(
    path: Path, root: Folder, name: str, seen: set[Any]
) -> Iterator[tuple[str, Field | Variable]]:
    if (found := attempt(partial(_field, path, root, name), _KIND)) is not None:
        yield name, found
        return
    folder = root / name if name else root
    # Links may lead back to a group.
    if (place := folder.resolve() if isinstance(folder, Path) else name) in seen:
        return
    seen.add(place)
    members: list[Folder] = [*folder.iterdir()]
    for inner in sorted(members, key=str):
        if inner.is_dir() and any((inner / file).exists() for file in _METADATA):
            yield from _arrays(path, root, posixpath.join(name, inner.name), seen)


def _refusal(metadata: Any) -> str:
    def names(node: Any) -> Iterator[str]:
        if isinstance(node, dict):
            yield from (node[key] for key in ("id", "name") if isinstance(node.get(key), str))
        if isinstance(node, dict | list):
            for inner in node.values() if isinstance(node, dict) else node:
                yield from names(inner)

    codecs = [metadata.get(key) for key in ("compressor", "filters", "codecs")]
    for name in names(codecs):
        if name.removeprefix("numcodecs.") not in _SAFE_CODECS:
            return (
                f"needs the codec {name!r}, which is not one that is known to run no code from "
                "the file. Save it as numbers, with Zarr's default codecs."
            )
    return ""


def _field(path: Path, root: Folder, name: str) -> Field | Variable | None:
    """None for a group."""
    if (metadata := _metadata(root / name if name else root)) is None:
        return None
    if refusal := _refusal(metadata):
        shape = () if metadata.get("dtype") == "|O" else tuple(map(int, metadata["shape"]))
        return Variable(shape, refusal=refusal)
    array = _array(path, root, name, metadata)
    attributes, dtype = dict(array.attrs), np.dtype(array.dtype)
    dims = metadata.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS")
    is_named = isinstance(dims, list) and len(dims) == array.ndim
    if not is_named and not names_packing(attributes):
        attributes = {}
    notes: tuple[str, ...] = ()
    if isinstance(fill := attributes.get("_FillValue"), str) and fill.endswith("="):
        # xarray writes the bytes of a float in version 3, since JSON has no NaN.
        if dtype.kind == "f":
            (attributes["_FillValue"],) = struct.unpack("<d", b64decode(fill))
    elif is_named and metadata["zarr_format"] == 2 and metadata["fill_value"] is not None:
        # In version 2, xarray keeps _FillValue as the fill value. But 0 is also Zarr's own
        # default, and a value like any other unless the array is packed.
        if dtype.kind in "iuf" and array.fill_value == 0 and "_FillValue" not in attributes:
            is_packed = "scale_factor" in attributes
            notes = (f"the fill value 0 is read as {'missing' if is_packed else 'zero'}",)
            attributes |= {"_FillValue": 0} if is_packed else {}
        else:
            attributes.setdefault("_FillValue", array.fill_value)
    packing = Packing.of(dtype, attributes)
    lazy = FileArray(path, name, array.shape, dtype, array.chunks, _open, "C", packing)
    names = [
        str(dim) if dim else None for dim in (list(dims or ()) if is_named else [None] * array.ndim)
    ]
    notes += packing.reading if packing else ()
    return Field(lazy, names, attributes, lambda: array[...], notes)


def _open(path: Path, name: str) -> Any:
    with _root(path) as root:
        metadata = _metadata(root / name if name else root)
        if metadata is None or _refusal(metadata):
            raise changed(path)
        return _array(path, root, name, metadata)


def _array(path: Path, root: Folder, name: str, metadata: Any) -> Any:
    """The library's array, made from the very metadata that were checked."""
    from zarr import Array
    from zarr.storage import LocalStore, StorePath, ZipStore

    from invariantc.io.binary.zarr_chunks import WholeChunks

    attributes = root / posixpath.join(name, ".zattrs")
    if metadata["zarr_format"] == 2 and attributes.exists():
        metadata = metadata | {"attributes": json.loads(attributes.read_bytes())}
    if isinstance(root, Path):
        store = LocalStore(path, read_only=True)
    else:
        store, name = ZipStore(path, mode="r"), root.at + name
    return Array.from_dict(StorePath(WholeChunks.around(store, metadata), name), metadata)
