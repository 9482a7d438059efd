"""Finding Zarr chunks that were cut short. This module needs the extra ``zarr``.

Most codecs notice by themselves. But Blosc reads past the end of a short chunk, and the library
takes an empty shard, or the lost end of one, for chunks that were never written.
"""

import math
from typing import Any, Self

import numpy as np
from zarr.abc.store import RangeByteRequest
from zarr.storage import WrapperStore

# The offset of an empty chunk in a shard's index, by the Zarr 3 specification.
_UNWRITTEN = 2**64 - 1


class WholeChunks(WrapperStore):  # type: ignore[misc]
    """The store of one array's chunks, which raises at any that is shorter than it says."""

    _metadata: Any

    @classmethod
    def around(cls, store: Any, metadata: Any) -> Self:
        """Wrap a store, given the array's metadata as JSON."""
        wrapped = cls(store)
        wrapped._metadata = metadata
        return wrapped

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        """The bytes of a chunk, or some of those of a shard."""
        await self._ensure_open()
        value = await self._store.get(key, prototype, byte_range)
        if value is None:
            return None
        if isinstance(byte_range, RangeByteRequest):
            is_short = len(value) < byte_range.end - byte_range.start
        else:  # all of it, or the index at the end of a shard
            needed = _stated_length(value.as_numpy_array(), self._metadata)
            is_short = len(value) < needed and await self._store.getsize(key) < needed
        if is_short:
            raise EOFError(f"its chunk {key} is cut short")
        return value


def _stated_length(chunk: Any, metadata: Any) -> int:
    """The least length that agrees with the chunk's own header or index."""
    outermost = metadata["codecs"][-1] if "codecs" in metadata else metadata["compressor"] or {}
    name = outermost.get("name", outermost.get("id"))
    if name in ("blosc", "numcodecs.blosc"):
        return max(16, int.from_bytes(chunk[12:16].tobytes(), "little"))
    if name != "sharding_indexed":
        return 1
    layout = outermost["configuration"]
    shard = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    length = 16 * math.prod(shard) // math.prod(layout["chunk_shape"])
    numbers, *checksums = layout["index_codecs"]
    at_start = layout.get("index_location") == "start"
    if len(chunk) < length or (checksums and not at_start):
        return length  # a checksum at the end is lost with the end
    order = ">" if numbers.get("configuration", {}).get("endian") == "big" else "<"
    index = (chunk[:length] if at_start else chunk[-length:]).view(f"{order}u8").reshape(-1, 2)
    ends = index[index[:, 0] != _UNWRITTEN].sum(axis=1, dtype=np.float64)
    return int(ends.max(initial=0)) + (0 if at_start else length)
