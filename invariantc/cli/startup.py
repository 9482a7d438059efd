"""Starting quickly: most of a small job's time goes to loading libraries."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

_LOADING_SECONDS = 2.0  # twice what the heaviest libraries take


@contextmanager
def without_early_collections() -> Iterator[None]:
    """Libraries make many objects as they load, which the garbage collector would walk often.

    It stays off until they have had time to load, and skips them again as the process ends.
    """
    timer = threading.Timer(_LOADING_SECONDS, gc.enable)
    timer.daemon = True
    gc.disable()
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        gc.freeze()
        gc.enable()


class _Deferred(ModuleType):
    """Stands for a module, which is imported when any of its attributes is asked for."""

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def load_estimators() -> None:
    """Import scikit-learn's base classes, but pandas and ``scipy.stats`` only if they are used.

    Those two take longer than all the rest, and it only keeps them for later.
    """
    stand_ins = [_Deferred(name) for name in ("pandas", "scipy.stats") if name not in sys.modules]
    sys.modules.update({each.__name__: each for each in stand_ins})
    try:
        import_module("sklearn.base")
    finally:
        for each in stand_ins:
            each.withdraw()


def load_numpy() -> None:
    """Without its tools for Fortran and for tests, which SciPy loads by copying all its names."""
    names = vars(import_module("numpy"))
    for tool in "f2py", "testing":
        names.setdefault(tool, _Deferred(f"numpy.{tool}"))
