"""Running the shares of a loop on as many threads as BLAS would use.

Whole blocks on one thread each beat a threaded BLAS, since copies and sums then run in parallel
too. Meanwhile BLAS is held to one thread, so that the total stays what the user allowed.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from invariantc.compiler.schedule import shares_in_flight

Task = TypeVar("Task")
Result = TypeVar("Result")


@cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _Blas:
    """Its setting belongs to the process, so overlapping calls share one hold on it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders = self._allowed = 0
        self._restore = ExitStack()

    def threads(self) -> int:
        """The threads that the user allows; 1 for a BLAS that cannot be held."""
        with self._lock:
            if self._holders:
                return self._allowed
            return min((each.num_threads or 1 for each in _controller().lib_controllers), default=1)

    @contextmanager
    def held_to_one(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._allowed = self.threads()
                self._restore.enter_context(_controller().limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._restore.close()


BLAS = _Blas()


class Team:
    """The threads of one call. None outlives it, and one alone is the caller's own."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_dismissed = False
        self._exit = ExitStack()

    def __enter__(self) -> "Team":
        if self.size > 1:
            self._exit.enter_context(BLAS.held_to_one())
            self._pool = self._exit.enter_context(ThreadPoolExecutor(self.size, "invariantc"))
        return self

    def __exit__(self, *error: object) -> None:
        self.is_dismissed = True  # tasks look at this, so that an interrupt need not wait for them
        self._exit.close()

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The results in order, with only a few of them in memory at once."""
        if self.size == 1:
            yield from map(work, tasks)
            return
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            pending.append(self._pool.submit(work, task))
            if len(pending) == shares_in_flight(self.size):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
