"""What a long run shows in a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from invariantc.compiler.explain import format_seconds
from invariantc.runtime.interpreter import Tick

LONG_SECONDS = 2.0

_ONE_BAR = threading.Lock()


@contextmanager
def progress_bar(flops: float, seconds: float) -> Iterator[Tick | None]:
    """Show the estimate and a bar on stderr, and remove them at the end.

    Nothing is shown for a short run, outside a terminal, or beside the bar of another run.
    """
    is_wanted = seconds >= LONG_SECONDS and sys.stderr and sys.stderr.isatty()
    if not is_wanted or not _ONE_BAR.acquire(blocking=False):
        yield None
        return
    try:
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
            task = bar.add_task(f"{flops:.2g} flops, about {format_seconds(seconds)}", total=flops)
            yield lambda done: bar.advance(task, done)
    finally:
        _ONE_BAR.release()
