"""Private temporary folders, which a termination signal does not leave behind."""

import ctypes
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TERMINATIONS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_FOLDERS: set[Path] = set()

# Unlike signal.getsignal, this also sees handlers that were set in C, as by MPI or faulthandler.
_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder that only this user can enter, and that is removed at the end."""
    folder = parent / f".invariantc-{uuid.uuid4().hex[:12]}"
    with _removal_on_termination():
        _FOLDERS.add(folder)  # before it exists, since a signal can come at any time
        try:
            folder.mkdir(0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            _FOLDERS.discard(folder)


@contextmanager
def _removal_on_termination() -> Iterator[None]:
    """Borrow the signals that would end the process at once. Only the main thread can.

    One that is ignored, as under ``nohup``, or that the user handles, is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    borrowed = [number for number in _TERMINATIONS if is_main and not _handler(number)]
    try:
        for number in borrowed:
            signal.signal(number, _terminate)
        yield
    finally:
        for number in borrowed:
            signal.signal(number, signal.SIG_DFL)


def _terminate(number: int, frame: object) -> None:
    """End by the signal itself: an exception could be caught, or could interrupt the removal."""
    for folder in list(_FOLDERS):
        shutil.rmtree(folder, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # the first process of a container is immune to the signal
