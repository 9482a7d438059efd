"""A rough model of a processor, by which plans are compared.

The figures are fixed, not measured at run time, so that a plan does not depend on the machine's
load. Only their ratios matter.
"""

ENTRY_BYTES = 8

TILE = 2**19
"""The number of entries that stay in cache between the step that makes them and the next."""

FLOP = 1 / 70e9
"""Seconds for one floating-point operation in a large matrix product."""

STEP = 8e-6
"""Seconds to dispatch one step."""

BLAS_CALL = 0.2e-6
"""Seconds to start one product of a batch."""

THREADED_FLOPS = 2e6
"""Products smaller than this run on one core."""

READ = 0.4e-9
"""Seconds to stream one entry through a kernel."""

ELEMENTWISE = 0.9e-9
"""Seconds for one entry of a copy, or of a loop outside BLAS."""

CACHE_MISS = 3e-9
"""Extra seconds for one entry that is read across the grain of a large array."""

FRESH_MEMORY = 2e-9
"""Extra seconds for one entry of a new array that is too large for the cache."""


def write_seconds(entries: int) -> float:
    """The time to fill a new array."""
    return entries * (READ + FRESH_MEMORY * (entries > 2 * TILE))
