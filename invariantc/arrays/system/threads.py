"""Running the shares of a loop on as many threads as BLAS would use.

Whole blocks on one thread each beat a threaded BLAS, since copies and sums then run in parallel
too. Meanwhile BLAS is held to one thread, so that the total stays what the user allowed.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from invariantc.arrays.system.resources import thread_limit
from invariantc.compiler.ir.schedule import shares_in_flight

_LONGEST_WAIT = 2.0  # seconds; a call that has held BLAS for longer counts as a long one
_IN_PLACE_KERNELS = "SkylakeX", "Cooperlake", "SapphireRapids"  # OpenBLAS's for AVX-512

Task = TypeVar("Task")
Result = TypeVar("Result")


@cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> int:
    return min((each.num_threads or 1 for each in _controller().lib_controllers), default=1)


@cache
def blas_shares_buffers() -> bool:
    """Whether every product, however small, takes its buffer from one pool under a lock."""
    libraries = _controller().select(internal_api="openblas").lib_controllers
    return any(each.architecture not in _IN_PLACE_KERNELS for each in libraries)


class _Blas:
    """Its setting belongs to the whole process, so one call at a time may change it."""

    def __init__(self) -> None:
        self._lock = threading.Condition()
        self._allowed: int | None = None
        self._since = 0.0
        self._cap, self._capped_calls = ExitStack(), 0

    def threads(self) -> int:
        """What the user and the job allow; 1 if no BLAS is found whose threads can be set."""
        with self._lock:
            threads = self._allowed or _blas_threads()
        return min(threads, thread_limit() or threads)

    def capped(self) -> AbstractContextManager[None]:
        """Keep BLAS to the CPUs of the job or container, of which it knows nothing itself."""
        return self._capped(most) if (most := thread_limit()) else nullcontext()

    @contextmanager
    def _capped(self, most: int) -> Iterator[None]:
        with self._lock:
            if not self._capped_calls and _blas_threads() > most:
                self._cap.enter_context(_controller().limit(limits=most))
            self._capped_calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._capped_calls -= 1
                if not self._capped_calls:
                    self._cap.close()

    @contextmanager
    def held_to_one(self) -> Iterator[bool]:
        """Whether this caller has the hold. Only the thread that sets a limit can lift it.

        Short calls take turns, since each uses all the threads. Nobody waits for a long one.
        """
        with self._lock, ExitStack() as attempt:
            while self._allowed and (left := self._since + _LONGEST_WAIT - time.monotonic()) > 0:
                self._lock.wait(left)
            allowed, restore = _blas_threads(), None
            if self._allowed is None:
                attempt.enter_context(_controller().limit(limits=1))
                if _blas_threads() == 1:
                    self._allowed, restore = allowed, attempt.pop_all()
                    self._since = time.monotonic()
        try:
            yield restore is not None
        finally:
            if restore:
                with self._lock, restore:
                    self._allowed = None
                    self._lock.notify_all()


BLAS = _Blas()


class Team:
    """The threads of one call, none of which outlives it.

    A team of one, or one that cannot hold BLAS, does its tasks on the caller's own thread.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_dismissed = False
        self._exit: ExitStack | None = None
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> "Team":
        if self.size == 1 and not thread_limit():
            return self
        self._exit = ExitStack()
        self._exit.enter_context(BLAS.capped())
        if self.size > 1 and self._exit.enter_context(BLAS.held_to_one()):
            # Under OpenMP the limit is each thread's own.
            pool = ThreadPoolExecutor(
                self.size, "invariantc", partial(_controller().limit, limits=1)
            )
            self._pool = self._exit.enter_context(pool)
        return self

    def __exit__(self, *error: object) -> None:
        self.is_dismissed = True  # tasks look at this, so that an interrupt need not wait for them
        if self._exit:
            self._exit.close()

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The results in order, with only a few of them in memory at once."""
        if not self._pool:
            yield from map(work, tasks)
            return
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            pending.append(self._pool.submit(work, task))
            if len(pending) == shares_in_flight(self.size):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
