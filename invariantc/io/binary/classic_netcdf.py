"""The header of a classic NetCDF file, which the library trusts.

It would pad a short file with zeros, and allocate whatever a damaged count asks for.
"""

import math
import os
from collections.abc import Iterator
from typing import BinaryIO

_TYPE_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))  # by type code
_FIRST_TYPES = 6  # the others came with CDF-5
_LONGEST_NAME = 256  # NC_MAX_NAME
_MOST_DIMENSIONS = 1024  # NC_MAX_VAR_DIMS


def check_header(file: BinaryIO) -> None:
    """Raise unless the header after the letters CDF is sound, and all its entries are there."""
    length = os.fstat(file.fileno()).st_size

    def number(width: int) -> int:
        if len(digits := file.read(width)) < width:
            raise EOFError("it ends within its header")
        return int.from_bytes(digits, "big")

    def checked(value: int, least: int, greatest: int) -> int:
        if not least <= value <= greatest:
            raise ValueError(f"its header is damaged before byte {file.tell()}")
        return value

    def count(least: int = 0, greatest: int = 2**63 - 1) -> int:
        return checked(number(8 if version == 5 else 4), least, greatest)

    def width() -> int:
        return _TYPE_BYTES[
            checked(number(4), 1, len(_TYPE_BYTES) if version == 5 else _FIRST_TYPES)
        ]

    def skip(size: int) -> None:
        file.seek(min(_padded(size), length), os.SEEK_CUR)

    def named_items() -> Iterator[None]:
        number(4)  # what kind of list this is
        for _ in range(count()):
            skip(count(1, _LONGEST_NAME))
            yield

    def skip_attributes() -> None:
        for _ in named_items():
            skip(width() * count())

    version = number(1)
    records = count()
    sizes = [count() for _ in named_items()]  # 0 for the dimension that counts the records
    skip_attributes()
    fixed: list[tuple[int, int]] = []
    recorded: list[tuple[int, int]] = []
    for _ in named_items():
        shape = [sizes[count(0, len(sizes) - 1)] for _ in range(count(0, _MOST_DIMENSIONS))]
        skip_attributes()
        size = checked(width() * math.prod(filter(None, shape)), 1, 2**63 - 1)
        number(8 if version == 5 else 4)  # the size again, which overflows for large variables
        (recorded if 0 in shape else fixed).append((number(4 if version == 1 else 8), size))
    stride = sum(size if len(recorded) == 1 else _padded(size) for _, size in recorded)
    last = [(start + (records - 1) * stride, size) for start, size in recorded if records]
    if length < (needed := max(map(sum, fixed + last), default=0)):
        raise EOFError(f"it has {length} bytes of the {needed} that its header describes")


def _padded(size: int) -> int:
    return size + -size % 4
