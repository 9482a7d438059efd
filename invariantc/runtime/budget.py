"""How a call divides its memory limit among programs, copies of the data, and scans."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import prod

from invariantc.arrays import Source
from invariantc.arrays.tiles import check_chunks, least_scan_bytes
from invariantc.compiler.cost.machine import ENTRY_BYTES
from invariantc.compiler.ir.spec import Entries, TensorSpec
from invariantc.compiler.streaming.plan import READ_SECONDS, REMOTE_SWEEP
from invariantc.errors import LimitError, MemoryLimitError
from invariantc.graph.expression import operand_orders, terms_of
from invariantc.runtime.plans import Job
from invariantc.runtime.program import Compilable, Precision, Program, compile, job_for_shapes
from invariantc.runtime.refusals import dry_run, enough

Request = tuple[Compilable, Mapping[str, TensorSpec]]
"""What to compile, and the specs of at least its operands."""

_HELD_COPIES = 3  # a preprocessed tensor, its residual, and the one that is being made
_ROOMY = 3  # times the least limit of a scan; below it, chunks would fill the programs' half
_WORKING_ARRAYS = 8  # that a factorisation of one, or an eigensolver on it, may hold at once
_SPARSE_SLOWDOWN = 300  # of an operation on a stored entry, beside one in a dense product


class MemoryBudget:
    """Half of the limit goes to programs, three eighths to the driver, and one to scanning.

    The driver's share holds transformed copies of the ``data``. Where they do not fit, they are
    computed again whenever a block is read. Without ``data``, scans take the programs' half.

    If the data are sparse, so is every operand of their order. They are scanned as one block
    of their stored entries, and copies of those are always held. If they are streamed, scans read
    them into the share that copies leave empty, and large chunks raise the programs' share to three
    quarters. Nothing on a cluster is copied.

    Attributes
    ----------
    own_bytes, scan_bytes
        The shares of the driver and of a scan.
    room
        The entries of the largest array that can be worked on beside a streamed tensor.
    slowdown
        Of an operation on the data, beside one in a dense product.
    pass_seconds
        What a pass over the data takes beyond its arithmetic; zero if they are in memory.
    """

    def __init__(self, limit: int, data: Source | None = None) -> None:
        self.limit, self._data = limit, data
        layout, self._is_remote = data.layout if data else None, bool(data and data.is_remote)
        check_chunks(layout, limit)
        self._sparse = data.spec if data and data.is_sparse else None
        self._scanning = least_scan_bytes(layout)
        self._jobs: dict[Job, None] = {}  # in the order of their first use
        self._least, self._cause = 0, ""
        self.own_bytes = (5 - self._quarters(limit)) * limit // 8
        self.scan_bytes = limit // (3 if layout else 8 if data else 2)
        self.room = limit // (_WORKING_ARRAYS * ENTRY_BYTES)
        self.slowdown = _SPARSE_SLOWDOWN if self._sparse else 1
        self.pass_seconds = REMOTE_SWEEP * self._is_remote
        if data and layout and not self.can_copy(data.shape):
            self.pass_seconds += READ_SECONDS * data.size

    def _quarters(self, limit: int) -> int:
        """The programs' share. Where large chunks would cramp them, the driver gives up some."""
        return 3 if limit < _ROOMY * self._scanning else 2

    def _programs_share(self, limit: int) -> int:
        return max(self._quarters(limit) * limit // 4, 1)

    def reads(self, treated: Source) -> None:
        """Tell of what the programs read in place of the data, which may store other entries."""
        if treated.is_sparse:
            self._data = treated

    def expect(self, requests: Iterable[Request], own_bytes: int = 0) -> None:
        """Tell of what will be compiled later, so that an earlier refusal allows for it."""
        self._jobs |= dict.fromkeys(map(self._job, requests))
        self._least = max(self._least, _limit_for(own_bytes))

    def expect_result(self, size: int, cause: str) -> None:
        """The next :meth:`reserve` is refused, with this cause, unless the limit holds so much."""
        if size > self.limit:
            self._least, self._cause = max(self._least, size), cause

    def reserve(
        self, requests: Iterable[Request], own_bytes: int = 0, precision: Precision = "double"
    ) -> list[Program]:
        """Compile all requests, or name a limit under which all run, with ``own_bytes``."""
        requests = list(requests)
        jobs = list(map(self._job, requests))
        share, least = self._programs_share(self.limit), max(self._least, _limit_for(own_bytes))
        with suppress(MemoryLimitError):
            if least <= self.limit:
                programs = [
                    compile(what, dict(job.specs), memory_limit=share, precision=precision)
                    for (what, _), job in zip(requests, jobs)
                ]
                self._jobs |= dict.fromkeys(jobs)
                return programs
        least = self._enough(jobs, max(least, self.limit))
        raise MemoryLimitError(self.limit, least, self._cause)

    @contextmanager
    def naming_limit(self) -> Iterator[None]:
        """Meanwhile, a program that refuses its share names the user's limit."""
        try:
            yield
        except MemoryLimitError as error:
            if error.limit >= self.limit:
                raise
            least = -(-error.least * self.limit // error.limit)
            raise MemoryLimitError(self.limit, self._enough([], least)) from None

    def _enough(self, jobs: Sequence[Job], least: int) -> int:
        """A limit from ``least`` up for these jobs and the earlier ones, on the data."""
        data = {self._data.shape: self._data} if self._data else {}

        def attempt(limit: int) -> None:
            share = self._programs_share(limit)
            try:
                for job in (*self._jobs, *jobs):
                    read = {k: data[s.shape] for k, s in job.specs if s.shape in data}
                    is_bound = len(job.specs) > 1  # drivers iterate the programs that take vectors
                    dry_run(job, read, is_bound, share)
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
        return not self._is_remote and _HELD_COPIES * ENTRY_BYTES * prod(shape) <= self.own_bytes

    def check_room(self, entries: int, what: str, advice: str) -> None:
        """Refuse arrays that are larger than the room."""
        if entries > self.room:
            raise LimitError(
                f"{what} would need a memory_limit of {entries * _WORKING_ARRAYS * ENTRY_BYTES:,} "
                f"bytes, but it is {self.limit:,}. Raise it, or {advice}."
            )


def _limit_for(own_bytes: int) -> int:
    return -(-8 * own_bytes // 3)
