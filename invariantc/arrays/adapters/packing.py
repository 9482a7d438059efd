"""The attributes by which the NetCDF user guide and the CF conventions pack and mask numbers."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Attributes = Mapping[str, Any]

PACKING_ATTRIBUTES = (
    *("scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value"),
    *("valid_range", "valid_min", "valid_max"),
)

# NC_FILL_* of netcdf.h. Bytes have no value to spare, so the user guide gives them none.
_DEFAULT_FILLS = {
    **{"i2": -(2**15) + 1, "i4": -(2**31) + 1, "i8": -(2**63) + 2},
    **{"u2": 2**16 - 1, "u4": 2**32 - 1, "u8": 2**64 - 2},
    **{"f4": 9.969209968386869e36, "f8": 9.969209968386869e36},
}
# Relative rounding of a float32 bound, scale and offset together.
_BOUND_SLACK = 2 * float(np.finfo(np.float32).eps)


def with_default_fill(dtype: np.dtype[Any], attributes: Attributes) -> Attributes:
    """The attributes of a NetCDF variable, with the value of entries that were never written."""
    if (fill := _DEFAULT_FILLS.get(dtype.str[1:])) is None:
        return attributes
    return {"_FillValue": dtype.type(fill), **attributes}


def names_packing(attributes: Attributes) -> bool:
    """Whether an array of another format follows these conventions.

    A scale_factor alone means other things in other fields, such as the age of a universe.
    """
    return any(name in attributes for name in PACKING_ATTRIBUTES if name != "scale_factor")


@dataclass(frozen=True)
class Packing:
    """How stored numbers become values, with NaN for the missing ones.

    ``missing``, ``least`` and ``greatest`` are stored numbers. ``reading`` tells of any choice that
    the attributes left open.
    """

    stored: np.dtype[Any]
    missing: tuple[Any, ...] = ()
    least: Any = None
    greatest: Any = None
    scale: float = 1
    offset: float = 0
    reading: tuple[str, ...] = field(default=(), compare=False)

    @staticmethod
    def of(dtype: np.dtype[Any], attributes: Attributes) -> Packing | None:
        """What the attributes ask for, or None if the stored numbers are the values."""
        if dtype.kind not in "iuf":
            return None
        scales, offsets = _factor(attributes, "scale_factor"), _factor(attributes, "add_offset")
        scale, offset = float(next(iter(scales), 1)), float(next(iter(offsets), 0))
        ends = _numbers(attributes, "valid_range")
        least = next(iter(_numbers(attributes, "valid_min") + ends[:1]), None)
        greatest = next(iter(_numbers(attributes, "valid_max") + ends[1:]), None)
        is_scaled = (scale, offset) != (1, 0)
        stored = _stored_type(dtype, attributes, least, greatest, is_scaled)
        marks = _numbers(attributes, "_FillValue") + _numbers(attributes, "missing_value")
        missing = tuple({_as_stored(mark, dtype, stored) for mark in marks})
        packing = Packing(stored, missing, least, greatest, scale, offset)
        if is_scaled and packing._has_bounds_on_values(scales + offsets):
            return packing._with_bounds_packed()
        if least is not None and (least.itemsize == dtype.itemsize or dtype.kind == "f"):
            least = _as_stored(least, dtype, stored)  # a wider -1 is below every unsigned number
        greatest = None if greatest is None else _as_stored(greatest, dtype, stored)
        packing = replace(packing, least=least, greatest=greatest)
        return None if packing == Packing(dtype) else packing

    def _has_bounds_on_values(self, factors: list[Any]) -> bool:
        """Bounds on packed integers should be integers. Many archives give floats, in either unit.

        Where both units are possible, the rule is netCDF-Java's: floats of the type of the scale
        are values.
        """
        bounds = [bound for bound in (self.least, self.greatest) if bound is not None]
        if self.stored.kind == "f" or not any(bound.dtype.kind == "f" for bound in bounds):
            return False
        limits = np.iinfo(self.stored)
        if not all(float(b).is_integer() and limits.min <= int(b) <= limits.max for b in bounds):
            return True
        reach = abs(self.scale) * 2.0**limits.bits
        centre = self.offset + self.scale * (limits.min + limits.max) / 2
        if any(abs(float(bound) - centre) > 1.5 * reach for bound in bounds):
            return False  # no value comes near
        return bool(np.result_type(*bounds) == np.result_type(*factors))

    def _with_bounds_packed(self) -> Packing:
        def packed(bound: Any, outwards: int) -> float | None:
            if bound is None:
                return None
            slack = min(_BOUND_SLACK * (abs(float(bound)) + abs(self.offset)), abs(self.scale) / 2)
            return (float(bound) + outwards * slack - self.offset) / self.scale

        ends = [packed(self.least, -1), packed(self.greatest, 1)]
        least, greatest = ends if self.scale > 0 else ends[::-1]
        reading = ("the valid range is in unpacked units",)
        return replace(self, least=least, greatest=greatest, reading=reading)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values. Unscaled floats keep theirs, which tells of their rounding."""
        is_kept = self.stored.kind == "f" and (self.scale, self.offset) == (1, 0)
        return self.stored if is_kept else np.dtype(np.float64)

    def unpack(self, block: NDArray[Any]) -> NDArray[Any]:
        """The values of a block, which may be overwritten."""
        block = self._signed_as_stored(block)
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

    def unpack_labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        """The same for a coordinate. None may be missing, so unscaled integers stay integers."""
        if (self.scale, self.offset) == (1, 0):
            return self._signed_as_stored(labels)
        return replace(self, missing=(), least=None, greatest=None).unpack(labels)

    def _signed_as_stored(self, block: NDArray[Any]) -> NDArray[Any]:
        if self.stored.kind == block.dtype.kind:
            return block
        return block.view(self.stored.newbyteorder(block.dtype.byteorder))


def _words(attributes: Attributes, name: str) -> list[str]:
    given = np.ravel(attributes.get(name, [])).tolist()
    text = " ".join(w.decode(errors="replace") if type(w) is bytes else str(w) for w in given)
    return text.replace(",", " ").lower().split()


def _numbers(attributes: Attributes, name: str) -> list[Any]:
    """Those of an attribute, even if they were written as text. NaN needs no mark."""
    given = np.ravel(attributes.get(name, []))
    if given.dtype.kind not in "iuf":
        with suppress(ValueError):
            given = np.array(_words(attributes, name), float)
    return list(given[~np.isnan(given)]) if given.dtype.kind in "iuf" else []


def _factor(attributes: Attributes, name: str) -> list[Any]:
    numbers = _numbers(attributes, name)
    if name in attributes and (len(set(numbers)) != 1 or np.isinf(numbers[0])):
        raise ValueError(f"its {name} is not one finite number")
    return numbers[:1]


def _stored_type(
    dtype: np.dtype[Any], attributes: Attributes, least: Any, greatest: Any, is_scaled: bool
) -> np.dtype[Any]:
    """Classic NetCDF has no unsigned types. ``_Unsigned`` marks them, or else the valid range."""
    if dtype.kind == "f":
        return dtype
    kind = {"true": "u", "false": "i"}.get("".join(_words(attributes, "_Unsigned")))
    has_range = greatest is not None and not (is_scaled and greatest.dtype.kind == "f")
    if kind is None and dtype.kind == "i" and has_range and (least is None or least >= 0):
        # In the type of the data, 0 to 255 is written as 0 to -1.
        top, half = greatest.item(), 2 ** (8 * dtype.itemsize - 1)
        if half <= top < 2 * half or (least is not None and top < 0):
            kind = "u"
    return np.dtype(f"{dtype.byteorder}{kind or dtype.kind}{dtype.itemsize}")


def _as_stored(number: Any, dtype: np.dtype[Any], stored: np.dtype[Any]) -> Any:
    """A float64 1e20 marks the float32 1e20, and a signed byte -1 the unsigned 255."""
    if stored.kind == "f":
        with np.errstate(over="ignore"):
            return number.astype(stored.type)
    limits = np.iinfo(dtype)
    is_entry = float(number).is_integer() and limits.min <= int(number) <= limits.max
    return dtype.type(number).astype(stored.type) if is_entry else number
