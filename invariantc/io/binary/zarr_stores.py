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
from pathlib import Path
from typing import Any

import numpy as np

from invariantc.errors import FileError, require
from invariantc.io.binary.dimensions import Field, field_variables
from invariantc.io.binary.file_array import FileArray
from invariantc.io.binary.packing import Packing
from invariantc.io.binary.variables import Variable, Variables, reading

Folder = Path | zipfile.Path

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
    with reading(path, "Zarr store"), _root(path) as root:
        fields, refusals = {}, {}
        for name, metadata in _arrays(root, ""):
            if refusal := _refusal(metadata):
                is_numeric = metadata.get("dtype") != "|O"
                refusals[name] = tuple(metadata["shape"]) if is_numeric else (), refusal
            else:
                fields[name] = _field(path, root, name, metadata)
        dims = {dim for field in fields.values() for dim in field.dims}
        yield field_variables(fields, "zarr") | {
            name: Variable(shape, refusal=refusal, auxiliary=posixpath.basename(name) in dims)
            for name, (shape, refusal) in refusals.items()
        }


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


def _arrays(folder: Folder, name: str) -> Iterator[tuple[str, Any]]:
    if (metadata := _metadata(folder)) is not None:
        yield name, metadata
        return
    members: list[Folder] = [*folder.iterdir()]
    for inner in sorted(members, key=str):
        if inner.is_dir() and any((inner / file).exists() for file in _METADATA):
            yield from _arrays(inner, posixpath.join(name, inner.name))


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


def _field(path: Path, root: Folder, name: str, metadata: Any) -> Field:
    array = _array(path, root, name, metadata)
    attributes = dict(array.attrs)
    dims = metadata.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS")
    if not dims or len(dims) != array.ndim:
        dims, attributes = [None] * array.ndim, {}
    elif isinstance(fill := attributes.get("_FillValue"), str) and array.dtype.kind == "f":
        # xarray writes the bytes of a float in version 3, since JSON has no NaN.
        (number,) = struct.unpack("<d", b64decode(fill)) if fill.endswith("=") else (float(fill),)
        attributes["_FillValue"] = number
    elif metadata["zarr_format"] == 2 and metadata["fill_value"] is not None:
        # In version 2, xarray keeps _FillValue as the fill value. But 0 is Zarr's own default,
        # which marks nothing unless the store is packed, or consolidated as xarray leaves it.
        folders: list[Folder] = [root, *path.resolve().parents]
        is_consolidated = any((folder / ".zmetadata").exists() for folder in folders)
        if array.fill_value != 0 or is_consolidated or "scale_factor" in attributes:
            attributes.setdefault("_FillValue", array.fill_value)
    dtype = np.dtype(array.dtype)
    packing = Packing.of(dtype, attributes)
    lazy = FileArray(path, name, array.shape, dtype, array.chunks, _open, "C", packing)
    return Field(lazy, dims, attributes, lambda: array[...])


def _open(path: Path, name: str) -> Any:
    with _root(path) as root:
        metadata = _metadata(root / name if name else root)
        if metadata is None or _refusal(metadata):
            raise FileError(f"{path} has changed since it was loaded. Load it again.")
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
