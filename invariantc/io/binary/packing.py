"""The attributes by which the CF conventions pack numbers and mark missing ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Packing:
    """How stored numbers become values, with NaN for the missing ones."""

    stored: np.dtype[Any]
    missing: tuple[Any, ...]
    least: Any
    greatest: Any
    scale: float
    offset: float

    @staticmethod
    def of(dtype: np.dtype[Any], attributes: Attributes) -> Packing | None:
        """What the attributes ask for, or None if the stored numbers are the values."""
        if dtype.kind not in "iuf":
            return None
        stored = dtype
        if dtype.kind != "f":
            kinds = {"true": "u", "false": "i"}
            kind = kinds.get(str(attributes.get("_Unsigned")).lower(), dtype.kind)
            stored = np.dtype(f"{dtype.byteorder}{kind}{dtype.itemsize}")

        def numbers(name: str) -> list[Any]:
            given = np.ravel(attributes.get(name, []))
            return list(given[~np.isnan(given)]) if given.dtype.kind in "iuf" else []

        def as_stored(name: str) -> list[Any]:
            # A float64 1e20 marks the float32 1e20, and a signed byte -1 the unsigned 255.
            with np.errstate(over="ignore"):
                return [
                    number.astype(stored.type)
                    if stored.kind == "f" or (stored != dtype and number.dtype.kind != "f")
                    else number
                    for number in numbers(name)
                ]

        scale = float(np.ravel(attributes.get("scale_factor", 1))[0])
        offset = float(np.ravel(attributes.get("add_offset", 0))[0])

        def bounds(name: str) -> list[Any]:
            # Bounds are on the stored numbers. Some archives give them unpacked, in another type.
            unpacked = (scale, offset) != (1, 0) and stored.kind != "f"
            return [b for b in as_stored(name) if not (unpacked and b.dtype.kind == "f")]

        least = next(iter(bounds("valid_min") + bounds("valid_range")[:1]), None)
        greatest = next(iter(bounds("valid_max") + bounds("valid_range")[1:]), None)
        missing = tuple(set(as_stored("_FillValue") + as_stored("missing_value")))
        packing = Packing(stored, missing, least, greatest, scale, offset)
        return None if packing == Packing(dtype, (), None, None, 1, 0) else packing

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values. Unscaled floats keep theirs, which tells of their rounding."""
        is_kept = self.stored.kind == "f" and (self.scale, self.offset) == (1, 0)
        return self.stored if is_kept else np.dtype(np.float64)

    def unpack(self, block: NDArray[Any]) -> NDArray[Any]:
        """The values of a block, which may be overwritten."""
        block = block.view(self.stored) if self.stored.kind != block.dtype.kind else block
        absent = [block == mark for mark in self.missing]
        if self.least is not None:
            absent.append(block < self.least)
        if self.greatest is not None:
            absent.append(block > self.greatest)
        values = np.require(block, self.dtype, "W")
        for where in absent:
            np.copyto(values, np.nan, where=where)
        if (self.scale, self.offset) != (1, 0):
            values *= self.scale
            values += self.offset
        return values
