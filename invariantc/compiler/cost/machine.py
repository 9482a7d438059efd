"""The cost model of a processor, by which plans are compared.

The figures are round values for one core of a desktop processor running NumPy, in seconds. They are
fixed, not measured at run time, so that a plan does not depend on the machine or its load. Only
their ratios affect a plan.
"""

from typing import NamedTuple

ENTRY_BYTES = 8  # float64

CORES = 2  # the fewest for which parallel loops are planned; they run on any number of threads

TILE = 2**18
"""The entries that stay in a core's cache between one step and the next: 2 MiB."""

LARGE = 2**20
"""The entries past which an array is taken to be in no cache: 8 MiB."""

FLOP = 1 / 35e9
"""One floating-point operation in a large matrix product."""

STEP = 25e-6
"""Dispatching one step."""

LOOP_STEP = 75e-6
"""The same in a loop, whose threads may have to wait for each other to take the GIL."""

TASK = 60e-6
"""Submitting one task of a parallel loop to a thread."""

TEAM = 0.6e-3
"""Starting the threads of such a loop, and ending them."""

WORTH_LOOPS = 1e-3
"""Work shorter than this gains nothing from blocks or threads."""

BOUND_CALLS = 50
"""The assumed calls of a bound program, over which its cached values are amortised."""

BLAS_CALL = 0.1e-6
"""Starting one product of a batch."""

THREADED_FLOPS = 2e6
"""BLAS runs a smaller product on one core."""

_WELL_THREADED_FLOPS = 1e8  # below this, BLAS's threads spend much of a product waiting
_FULL_SPEEDUP = 1.9  # of BLAS on ``CORES`` cores
_PARTIAL_SPEEDUP = 1.3  # as measured for brief products and for Gram matrices of a few hundred rows

READ = 0.45e-9
"""Streaming one entry through a product, a copy or a sum."""

PACK = 0.25e-9
"""Extra for an entry of a matrix product's operand, which BLAS first copies into panels."""

TALL = 1e-9
"""Extra for an entry of a tall matrix that meets a few columns, and not, transposed, a few rows."""

FEW_COLUMNS = 48
"""Those that BLAS's kernel for large products takes at once, at most."""

UNPACKED_VOLUME = 10**6
"""The most rows × terms × columns that OpenBLAS multiplies in place, on one core with AVX-512."""

EINSUM = 0.6e-9
"""One entry of a loop in ``numpy.einsum``."""

EINSUM_ROW = 25e-9
"""Starting its innermost loop."""

ROW = 10e-9
"""Starting the innermost loop of a copy or a sum."""

STRIDE = 0.7e-9
"""Extra for an entry that is read with a non-unit stride from an array in cache."""

CACHE_MISS = 3e-9
"""The same for a large array."""

MEMORY_LATENCY = 35e-9
"""Extra for each of the first cache lines of a contiguous run in such an array."""

_CACHE_LINE = 8  # entries in a line of 64 bytes

MIRROR = 1.5e-9
"""Extra for an entry of a symmetric product, half of which NumPy fills in afterwards."""

FRESH_MEMORY = 2e-9
"""Extra for an entry of a new array so large that the system must supply its pages."""

GATHER = 5e-9
"""Fetching what an array holds at one entry of a sparse tensor."""

SORT = 60e-9
"""Sorting one such entry by its coordinates."""


class Device(NamedTuple):
    """A back end that runs one step at a time on all its cores, such as a GPU.

    Its plans are still timed on the model core, so dispatching a step costs ``speedup`` times more
    in proportion.
    """

    tile: int
    """The number of entries that keep it busy for much longer than a dispatch takes."""
    speedup: float


PROCESSOR = Device(tile=2**19, speedup=CORES)  # 4 MB: all cores share one tile, in the last cache
ACCELERATOR = Device(tile=2**25, speedup=200)  # 256 MB tiles repay a launch; 7 Tflop/s


def step_seconds(device: Device | None) -> float:
    """The cost of dispatching one step, in seconds of the model core."""
    return STEP * (device.speedup if device else 1)


def dispatch_seconds(calls: float, device: Device | None) -> float:
    """That of all the runs of a step."""
    return calls * (LOOP_STEP if calls > 1 and not device else step_seconds(device))


def tile_entries(device: Device | None, single: bool = False) -> int:
    """The usual size of a block."""
    return device.tile if device else TILE * (1 + single)


def blas_speedup(rows: int, columns: int, flops: int) -> float:
    """From threads, among which BLAS divides a product's result but never its sums."""
    if flops <= THREADED_FLOPS:
        return 1
    is_large = rows * columns >= TILE and flops > _WELL_THREADED_FLOPS
    return _FULL_SPEEDUP if is_large or min(rows, columns) == 1 else _PARTIAL_SPEEDUP


def read_seconds(entries: int, run: int, footprint: int) -> float:
    """The time to read entries in contiguous runs of this length, from a working set."""
    each = READ * (1 + (entries > TILE or footprint > LARGE))
    start = ROW + (footprint > LARGE) * MEMORY_LATENCY * min(1 + run / _CACHE_LINE, 3)
    return entries * (each + start / run)


def write_seconds(entries: int) -> float:
    """The time to fill a new array."""
    return entries * (READ * (1 + (entries > TILE)) + FRESH_MEMORY * (entries > LARGE))
