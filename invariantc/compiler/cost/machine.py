"""A rough model of a processor, by which plans are compared.

The figures are fixed, not measured at run time, so that a plan does not depend on the machine or
its load. Times are in seconds on one core.
"""

from typing import NamedTuple

ENTRY_BYTES = 8

CORES = 2

TILE = 2**18
"""The number of entries that stay in a core's cache between one step and the next."""

LARGE = 2**20
"""The number of entries past which an array is in no cache."""

FLOP = 1 / 35e9
"""One floating-point operation in a large matrix product."""

STEP = 25e-6
"""Dispatching one step."""

TASK = 60e-6
"""Handing a share of a loop to a thread."""

WORTH_LOOPS = 1e-3
"""Work shorter than this gains nothing from blocks or threads."""

BOUND_CALLS = 50
"""The calls that a bound program is taken to get, which share the cost of what it keeps."""

BLAS_CALL = 0.4e-6
"""Starting one product of a batch."""

THREADED_FLOPS = 2e6
"""BLAS runs a smaller product on one core."""

BLAS_SPEEDUP = 1.9
"""What BLAS makes of the cores on a larger one."""

READ = 0.45e-9
"""Streaming one entry through a product, a copy or a sum."""

EINSUM = 0.6e-9
"""One entry of a loop in ``numpy.einsum``."""

ROW = 10e-9
"""Starting the innermost loop of a copy or a sum."""

STRIDE = 0.7e-9
"""Extra for an entry that is read across the grain of an array in cache."""

CACHE_MISS = 3e-9
"""The same for a large array."""

MEMORY_LATENCY = 35e-9
"""Extra for each of the first cache lines of a stretch of entries in such an array."""

_CACHE_LINE = 8

MIRROR = 1.5e-9
"""Extra for an entry of a symmetric product, half of which NumPy fills in afterwards."""

FRESH_MEMORY = 2e-9
"""Extra for an entry of a new array so large that the system must supply its pages."""

GATHER = 5e-9
"""Fetching what an array holds at one entry of a sparse tensor."""

SORT = 60e-9
"""Sorting one such entry by its coordinates."""


class Device(NamedTuple):
    """Where one step at a time runs, on all the cores that there are.

    Plans for it are still timed on the model core, beside which dispatching costs that much more.
    """

    tile: int
    """The number of entries that keep it busy for much longer than a dispatch takes."""
    speedup: float


PROCESSOR = Device(tile=2**19, speedup=CORES)
ACCELERATOR = Device(tile=2**25, speedup=200)


def step_seconds(device: Device | None) -> float:
    """The time on the model core that dispatching one step is worth."""
    return STEP * (device.speedup if device else 1)


def tile_entries(device: Device | None) -> int:
    """The usual size of a block."""
    return device.tile if device else TILE


def read_seconds(entries: int, stretch: int, among: int) -> float:
    """The time to read entries that lie in contiguous stretches, among those of a whole array."""
    each = READ * (1 + (entries > TILE or among > LARGE))
    start = ROW + (among > LARGE) * MEMORY_LATENCY * min(1 + stretch / _CACHE_LINE, 3)
    return entries * (each + start / stretch)


def write_seconds(entries: int) -> float:
    """The time to fill a new array."""
    return entries * (READ * (1 + (entries > TILE)) + FRESH_MEMORY * (entries > LARGE))
