"""How a driver spends its memory limit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from math import prod

import numpy as np

from invariantc.arrays import Floats, Source, SparseTensor
from invariantc.arrays.conversion import LazyTensor, grain_of, is_native, remote_of
from invariantc.arrays.derived import Compute, entrywise
from invariantc.arrays.scans import check_chunks, copied, scan_bytes
from invariantc.arrays.system.memory import resolve_limit
from invariantc.arrays.system.threads import BLAS
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import Entries, TensorSpec
from invariantc.compiler.streaming.plan import READ_SECONDS, REMOTE_SWEEP
from invariantc.errors import MemoryLimitError
from invariantc.graph.expression import operand_orders, terms_of
from invariantc.runtime.plans import Job
from invariantc.runtime.program import Compilable, Program, compile, job_for_shapes
from invariantc.runtime.programs import Programs
from invariantc.runtime.refusals import enough, rehearse
from invariantc.runtime.seeds import Seed, side_generator

Request = tuple[Compilable, Mapping[str, TensorSpec]]
"""What to compile, and the specs of at least its operands."""

_COPIES = 3
_ROOMY = 3
_SPARSE_SLOWDOWN = 300  # of an operation on a stored entry, beside one in a dense product
_SAFE_MAGNITUDE = 2.0**16


class Context(Programs):
    """Half of the limit goes to programs, three eighths to the driver, and one to scanning.

    The driver's share holds transformed copies of the tensor. Where they do not fit, they are
    computed again whenever a block is read.

    If the ``data`` are sparse, so is every operand of their order. They are scanned as one block
    of their stored entries, and copies of those are always held. If they are streamed, scans read
    them into the share that copies leave empty, and large chunks raise the programs' share to three
    quarters. Nothing on a cluster is copied.
    """

    def __init__(
        self, limit: int | None = None, rng: Seed = None, data: Source | None = None
    ) -> None:
        super().__init__()
        self._rng = rng
        self._sparse = data.spec if isinstance(data, SparseTensor) else None
        self._data = data
        self._jobs: dict[Job, None] = {}  # in the order of their first use
        self._least, self._cause = 0, ""
        self.slowdown = _SPARSE_SLOWDOWN if self._sparse else 1
        self.limit: int = limit or 2 * resolve_limit(None)
        self._scanning = 0 if data is None else scan_bytes(data)
        self.own_bytes = (5 - self._quarters(self.limit)) * self.limit // 8
        self.scan_bytes = self.limit // (3 if grain_of(data) else 8)
        if data is not None:
            check_chunks(data, self.limit)
        self._is_remote = remote_of(data) is not None
        self.pass_seconds = REMOTE_SWEEP * self._is_remote
        """What a pass over the data takes beyond its arithmetic; zero if they are in memory."""
        if data is not None and grain_of(data) and not self.can_copy(data.shape):
            self.pass_seconds += READ_SECONDS * prod(data.shape)

    @cached_property
    def random(self) -> np.random.Generator:
        """The one stream from which the call draws."""
        return side_generator(self._rng)

    @property
    def programs(self) -> Programs:
        """The programs alone, now and to come, without the data or the seed."""
        programs = Programs(self.limit)
        programs._by_title = self._by_title
        return programs

    def unrecorded(self) -> "Context":
        """For a side computation with the same limit and seed, whose programs are not listed."""
        side = copy(self)
        side.random, side._by_title = self.random, {}
        return side

    def _quarters(self, limit: int) -> int:
        """The programs' share. Where large chunks would cramp them, the driver gives up some."""
        return 3 if limit < _ROOMY * self._scanning else 2

    def _programs_share(self, limit: int) -> int:
        return max(self._quarters(limit) * limit // 4, 1)

    def reads(self, treated: Source) -> None:
        """Tell of what the programs read in place of the data, which may store other entries."""
        if isinstance(treated, SparseTensor):
            self._data = treated

    def expect(self, requests: Iterable[Request], own_bytes: int = 0) -> None:
        """Tell of what will be compiled later, so that an earlier refusal allows for it."""
        self._jobs |= dict.fromkeys(map(self._job, requests))
        self._least = max(self._least, _limit_for(own_bytes))

    def expect_result(self, size: int, cause: str) -> None:
        """The next :meth:`reserve` is refused, with this cause, unless the limit holds so much."""
        if size > self.limit:
            self._least, self._cause = max(self._least, size), cause

    def reserve(self, requests: Iterable[Request], own_bytes: int = 0) -> list[Program]:
        """Compile all requests, or name a limit under which all run, with ``own_bytes``."""
        requests = list(requests)
        jobs = list(map(self._job, requests))
        share, least = self._programs_share(self.limit), max(self._least, _limit_for(own_bytes))
        with suppress(MemoryLimitError):
            if least <= self.limit:
                programs = [
                    compile(what, dict(job.specs), memory_limit=share)
                    for (what, _), job in zip(requests, jobs)
                ]
                self._jobs |= dict.fromkeys(jobs)
                return programs
        least = self._enough(jobs, max(least, self.limit))
        raise MemoryLimitError(self.limit, least, self._cause)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Around a driver's work. A program that refuses its share names the user's limit."""
        try:
            with BLAS.capped():
                yield
        except MemoryLimitError as error:
            if error.limit >= self.limit:
                raise
            least = -(-error.least * self.limit // error.limit)
            raise MemoryLimitError(self.limit, self._enough([], least)) from None

    def _enough(self, jobs: Sequence[Job], least: int) -> int:
        """A limit from ``least`` up for these jobs and the earlier ones, on the data."""
        data = {} if self._data is None else {self._data.shape: self._data}

        def attempt(limit: int) -> None:
            share = self._programs_share(limit)
            try:
                for job in (*self._jobs, *jobs):
                    read = {k: data[s.shape] for k, s in job.specs if s.shape in data}
                    is_bound = len(job.specs) > 1  # drivers iterate the programs that take vectors
                    rehearse(job, read, is_bound, share)
            except MemoryLimitError as error:
                needed = share + error.least - error.limit
                raise MemoryLimitError(limit, -(-4 * needed // self._quarters(limit))) from None

        return enough(attempt, least)

    def _job(self, request: Request) -> Job:
        what, specs = request
        members = what if isinstance(what, Iterable) else [what]
        used = operand_orders(term for member in members for term in terms_of(member))
        return job_for_shapes(what, {name: self._stored(specs[name]) for name in used})

    def _stored(self, spec: TensorSpec) -> TensorSpec:
        data = self._sparse
        if not data or not data.storage or len(spec.shape) != len(data.shape):
            return spec
        entries = Entries(min(data.storage.count, prod(spec.shape)))
        return TensorSpec(spec.shape, spec.symmetric, entries)

    def entries(self, shape: Sequence[int]) -> int:
        """What a pass over the data, of this shape, and over a vector for each mode reads."""
        storage = self._sparse.storage if self._sparse else None
        return storage.count + sum(shape) if storage else prod(shape)

    def can_copy(self, shape: Sequence[int]) -> bool:
        """Whether tensors of this shape are held in memory."""
        return not self._is_remote and _COPIES * ENTRY_BYTES * prod(shape) <= self.own_bytes

    def held(self, tensor: Source) -> Source:
        """The tensor in memory if there is room, and otherwise as it is."""
        if not isinstance(tensor, LazyTensor) or not self.can_copy(tensor.shape):
            return tensor
        return copied(tensor, self.scan_bytes)

    def lazily(self, compute: Compute, *tensors: Source) -> Source:
        """The tensor whose small blocks are ``compute(block, *entries)``, found as they are read.

        For sparse tensors, zeros must stay as they are.
        """
        return entrywise(compute, tensors, self.scan_bytes)

    def derive(self, compute: Compute, *tensors: Source) -> Source:
        """The same, but held if there is room."""
        return self.held(self.lazily(compute, *tensors))

    def map(self, function: Callable[[Floats], Floats], tensor: Source) -> Source:
        """Apply a function to every entry."""
        return self.derive(lambda _, values: function(values), tensor)

    def rescaled(self, tensor: Source, largest: float) -> tuple[Source, float]:
        """The tensor over a scale at which its powers stay within float64, and that scale."""
        if not largest or 1 / _SAFE_MAGNITUDE < largest < _SAFE_MAGNITUDE:
            if is_native(tensor) or not self.can_copy(tensor.shape):
                return tensor, 1.0
            largest = 1.0
        return self.map(lambda values: values / largest, tensor), largest


def _limit_for(own_bytes: int) -> int:
    return -(-8 * own_bytes // 3)
