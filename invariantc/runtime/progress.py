"""What long work shows in a terminal: one bar on stderr, which is removed at the end."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from invariantc.compiler.explain import format_seconds
from invariantc.runtime.backends.interpreter import Tick

LONG_SECONDS = 2.0  # a bar for shorter work would only flicker

_ONE_BAR = threading.Lock()


def progress_bar(flops: float, seconds: float) -> AbstractContextManager[Tick | None]:
    """For a run that is estimated to be long: that estimate, and a bar from the start."""
    return _estimated_bar(flops, seconds) if seconds >= LONG_SECONDS else nullcontext()


@contextmanager
def _estimated_bar(flops: float, seconds: float) -> Iterator[Tick | None]:
    title = f"{flops:.2g} flops, about {format_seconds(seconds)}"
    with _terminal() as is_ours, _bar(title, flops) if is_ours else nullcontext() as advance:
        yield advance


@contextmanager
def progress(description: str, total: float) -> Iterator[Tick]:
    """For work of unknown length: a bar once it has turned out long. Call with each part done."""
    with _terminal() as is_ours, ExitStack() as stack:
        start, unshown = time.monotonic(), 0.0
        advance: Tick | None = None

        def tick(done: float) -> None:
            nonlocal unshown, advance
            unshown += done
            if is_ours and not advance and time.monotonic() - start >= LONG_SECONDS:
                advance = stack.enter_context(_bar(description, total))
            if advance:
                advance(unshown)
                unshown = 0

        yield tick


@contextmanager
def _terminal() -> Iterator[bool]:
    """Whether a bar may be shown: in a terminal, and not beside or within other long work."""
    is_ours = bool(sys.stderr and sys.stderr.isatty() and _ONE_BAR.acquire(blocking=False))
    try:
        yield is_ours
    finally:
        if is_ours:
            _ONE_BAR.release()


@contextmanager
def _bar(description: str, total: float) -> Iterator[Tick]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_interactive,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)
