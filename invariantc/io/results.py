"""Writing results: whole or not at all, and never over an input."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from invariantc.errors import FileError

FORMAT_VERSION = 1


def check_destination(path: Path, suffixes: Collection[str], inputs: Iterable[Path]) -> None:
    """Refuse a destination before the work starts, rather than after."""
    if path.suffix.lower() not in suffixes:
        raise FileError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    with _writing(path):
        if not path.parent.is_dir():
            raise FileError(f"cannot write {path}: there is no folder {path.parent}.")
        if path.is_dir():
            raise FileError(f"cannot write {path}: it is a folder.")
        if path.exists() and any(os.path.exists(i) and path.samefile(i) for i in inputs):
            raise FileError(f"will not write over the input {path}. Choose another name.")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which replaces ``path`` only if all goes well."""
    target = Path(os.path.realpath(path))
    with _writing(path), TemporaryDirectory(dir=target.parent) as folder:
        scratch = Path(folder, path.name.lower())  # NumPy knows only lower-case suffixes
        yield scratch
        scratch.replace(target)


def to_json(record: Mapping[str, Any]) -> str:
    """The record with its format version. Arrays become nested lists."""
    versioned = {"format_version": FORMAT_VERSION, **record}
    return json.dumps(versioned, indent=2, allow_nan=False, default=lambda array: array.tolist())


def save_figure(path: Path, figure: Any) -> None:
    """Write a matplotlib figure in the format that the suffix names."""
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)


def save(path: Path, record: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Write a result in the format that the suffix names."""
    with replacing(path) as scratch:
        match scratch.suffix:
            case ".json":
                scratch.write_text(to_json(record) + "\n", encoding="utf-8")
            case ".npy":
                np.save(scratch, record["value"])
            case ".npz":
                arrays = {k: v for k, v in record.items() if k != "vectors" and v is not None}
                arrays.update({f"vector_{m}": v for m, v in enumerate(record["vectors"])})
                np.savez(scratch, format_version=FORMAT_VERSION, **arrays)
            case _:
                scratch.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
