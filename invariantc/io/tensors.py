"""Reading tensors."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from invariantc.errors import FileError


def load_npy(path: Path) -> NDArray[Any]:
    """Map a ``.npy`` file into memory, read-only. Nothing is ever unpickled."""
    try:
        array: NDArray[Any] = open_memmap(path, mode="r")
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise FileError(
            f"{path} is not a complete .npy file of numbers ({error}). Write one with numpy.save."
        ) from error
    return array
