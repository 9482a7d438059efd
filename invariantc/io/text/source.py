"""A text file, which pandas decompresses and parses, and the errors of reading it."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from invariantc.errors import DataError, FileError
from invariantc.io.formats import COMPRESSIONS, zipped_files

FilePath = str | PathLike[str]

_TAIL_BYTES = 2**16  # read from the end of a file: enough for its last lines, and one quick read
# Reads spread over a file to sample its rows' types; a wrong guess costs only time.
_PROBES, _PROBE_BYTES = 32, 1024
# Before 3.1, pandas' default conversion of numbers could lose their last digits.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACT = {} if _IS_EXACT else {"float_precision": "round_trip"}


@dataclass(frozen=True)
class Source:
    """Text that can be read any number of times: a file's, or some bytes in memory."""

    content: Path | bytes
    encoding: str = "utf-8"

    @contextmanager
    def _stream(self) -> Iterator[Any]:
        if isinstance(self.content, bytes):
            yield io.BytesIO(self.content)
        elif self.content.suffix.lower() == ".zip":
            with zipfile.ZipFile(self.content) as archive:
                if len(members := zipped_files(archive)) != 1:
                    raise FileError(f"it holds {len(members)} files, not one. Unpack it first.")
                with archive.open(members[0]) as member:
                    yield member
        else:
            yield str(self.content.absolute())  # so that no name is taken for a URL

    def lines(self) -> Iterator[str]:
        """With their line breaks."""
        with (
            self._stream() as stream,
            get_handle(stream, "r", encoding=self.encoding, compression="infer") as opened,
        ):
            yield opened.handle.readline().removeprefix("\ufeff")
            yield from iter(opened.handle.readline, "")

    def read_csv(self, **options: Any) -> Any:
        """A ``DataFrame`` of all rows, in which only the ``na_values`` are missing."""
        with self._stream() as stream:
            return pd.read_csv(
                stream,
                header=None,
                encoding=self.encoding,
                keep_default_na=False,
                **_EXACT | options,
            )

    def can_skip(self, count: int, separator: str) -> bool:
        """Whether pandas counts the first lines as Python does, so that ``skiprows`` is safe.

        It does not after a lone carriage return, or a quotation mark that a comment leaves open.
        """
        quoted = re.compile(rf'(?:^|(?<={re.escape(separator)}))"[^"]*"')
        lines = islice(self.lines(), count + 1)
        return not any(line.endswith("\r") or '"' in quoted.sub("", line) for line in lines)

    @property
    def plain_file(self) -> Path | None:
        """The path, if the file has its ASCII characters as bytes."""
        if isinstance(self.content, bytes) or self.content.suffix.lower() in COMPRESSIONS:
            return None
        return self.content if ",\n".encode(self.encoding).endswith(b",\n") else None

    def count(self, character: str) -> int:
        """How often an ASCII character occurs."""
        if not self.plain_file:
            return sum(line.count(character) for line in self.lines())
        with self.plain_file.open("rb") as file:
            blocks = (np.frombuffer(b, np.uint8) for b in iter(partial(file.read, 2**18), b""))
            return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)

    def spread(self) -> list[str]:
        """A few short lines from all over a plain file, without their quotation marks."""
        if not self.plain_file:
            return []
        size, pieces = self.plain_file.stat().st_size, []
        with self.plain_file.open("rb") as file:
            for start in np.linspace(0, max(size - _PROBE_BYTES, 0), _PROBES)[1:]:
                file.seek(int(start))
                pieces += file.read(_PROBE_BYTES).splitlines()[1:-1][-2:]
        return [piece.decode(self.encoding, "replace").replace('"', "") for piece in pieces]

    @cached_property
    def broken_end(self) -> list[str]:
        """The last lines of a plain file that does not end in a line break."""
        if not self.plain_file:
            return []
        with self.plain_file.open("rb") as file:
            start = file.seek(max(self.plain_file.stat().st_size - _TAIL_BYTES, 0))
            tail = file.read()
        if tail.endswith(b"\0"):
            raise FileError("it ends in zero bytes, as a file does that was not written whole.")
        lines = [line.decode(self.encoding, "replace") for line in tail.splitlines()]
        return [] if tail.endswith((b"\n", b"\r")) else lines[start > 0 :]


@contextmanager
def opened(path: FilePath, encoding: str = "utf-8") -> Iterator[Source]:
    """Whatever goes wrong while the source is in use becomes a ``FileError`` that names it."""
    try:
        "".encode(encoding)
    except (LookupError, TypeError) as error:
        raise FileError(f"{encoding!r} is not an encoding, as 'cp1252' or 'utf-16' is.") from error
    try:
        file = Path(path)
        yield Source(file.read_bytes() if file.is_fifo() else file, encoding)  # a pipe is read once
    except (FileError, DataError) as error:
        raise FileError(f"{path}: {error}") from None
    except UnicodeError as error:
        raise FileError(
            f"{path} is not text in the encoding {encoding}. Save it as UTF-8, or give its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from error
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if cause := getattr(error, "strerror", None):
            raise FileError(f"cannot read {path}: {cause}.") from error
        raise FileError(
            f"{path} is truncated, damaged, or not compressed as its name says ({error})."
        ) from error
