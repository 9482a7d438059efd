"""Writing results: whole or not at all, and never over an input."""

import json
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from invariantc.errors import FileError, cause_of
from invariantc.io.archives import FORMAT_VERSION
from invariantc.io.permissions import copy_permissions
from invariantc.runtime.scratch import scratch_folder
from invariantc.summaries.text import plain


def check_destination(path: Path, suffixes: Collection[str], inputs: Iterable[Path]) -> None:
    """Refuse a destination before the work starts, rather than after."""
    if path.suffix.lower() not in suffixes:
        raise FileError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    with _writing(path):
        if not path.parent.is_dir():
            raise FileError(f"cannot write {path}: there is no folder {path.parent}.")
        folders = {*Path(os.path.realpath(path)).parents, *Path(os.path.abspath(path)).parents}
        for given in filter(os.path.exists, inputs):
            if is_same_file(path, given):
                raise FileError(f"will not write over the input {path}. Choose another name.")
            if any(is_same_file(folder, given) for folder in folders):
                raise FileError(f"will not write {path} inside the input {given}. Put it beside.")
        _check_replaceable(path)


def _check_replaceable(path: Path) -> None:
    """Renaming a file onto ``path`` would succeed where writing to it must not."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "a device, a pipe or a socket"
        raise FileError(f"cannot write {path}: it is {kind}.")
    if not os.access(path, os.W_OK):
        raise FileError(f"cannot write {path}: it is read-only. Choose another name, or remove it.")


def is_same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, which need not exist yet."""
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot write {path}: {cause_of(error)}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A private path to write to, which replaces ``path`` only if all goes well.

    It then has the permissions of the file that it replaces. A symbolic link is followed.
    """
    target = Path(os.path.realpath(path))
    with _writing(path), scratch_folder(target.parent) as folder:
        _check_replaceable(path)
        scratch = folder / path.name.lower()  # NumPy knows only lower-case suffixes
        try:
            yield scratch
        except OSError as error:
            if error.errno is None:
                _check_room(scratch)
            raise
        _check_room(scratch)
        if target.exists():
            copy_permissions(target, scratch)
        scratch.replace(target)


def _check_room(path: Path) -> None:
    """Raise the system's own error if the file has run into a full disk, a quota or a size limit.

    ``numpy.save`` then reports only a count of bytes, or nothing if its last buffer was lost.
    """
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        file.write(b"\0")
        file.truncate(size)


def to_json(record: Mapping[str, Any]) -> str:
    """The record with its format version, as strict JSON."""
    return json.dumps(plain({"format_version": FORMAT_VERSION, **record}), indent=2)


def save_figure(path: Path, figure: Any) -> None:
    """Write a matplotlib figure in the format that the suffix names."""
    with replacing(path) as scratch:
        figure.savefig(scratch)
