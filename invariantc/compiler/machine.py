"""A rough model of a processor, by which plans are compared.

The figures are fixed, not measured at run time, so that a plan does not depend on the machine or
its load. Times are in seconds on one core.
"""

ENTRY_BYTES = 8

CORES = 2

TILE = 2**18
"""The number of entries that stay in a core's cache between one step and the next."""

FLOP = 1 / 35e9
"""One floating-point operation in a large matrix product."""

STEP = 15e-6
"""Dispatching one step."""

TASK = 60e-6
"""Handing a share of a loop to a thread."""

BLAS_CALL = 0.4e-6
"""Starting one product of a batch."""

THREADED_FLOPS = 2e6
"""BLAS runs a smaller product on one core."""

READ = 0.45e-9
"""Streaming one entry through a product, a copy or a sum."""

EINSUM = 1e-9
"""One entry of a loop in ``numpy.einsum``."""

ROW = 15e-9
"""Starting the innermost loop of a copy or a sum."""

STRIDE = 0.7e-9
"""Extra for an entry that is read across the grain of an array in cache."""

CACHE_MISS = 3e-9
"""The same for a larger array."""

MIRROR = 1.5e-9
"""Extra for an entry of a symmetric product, half of which NumPy fills in afterwards."""

FRESH_MEMORY = 2e-9
"""Extra for an entry of a new array so large that the system must supply its pages."""


def write_seconds(entries: int) -> float:
    """The time to fill a new array."""
    return entries * (READ * (1 + (entries > 2 * TILE)) + FRESH_MEMORY * (entries > 8 * TILE))
