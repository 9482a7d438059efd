"""How Numba compiles the loops that NumPy cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first use, and keep the machine code on disk if there is a place for it."""
    try:
        return cast(Function, njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:  # a read-only installation, and no writable home
        return cast(Function, njit(nogil=True, **options)(function))


def compiled_sums(function: Function) -> Function:
    """The same for sums whose terms may be taken in any order, and so in vector registers."""
    return compiled(function, fastmath={"reassoc", "contract"})
