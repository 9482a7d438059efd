"""Graph files."""

import os
import tomllib
from pathlib import Path
from typing import NamedTuple

from invariantc.errors import FileError, cause_of

_KEYS = ("name", "description", "einsum")


class GraphFile(NamedTuple):
    """The text in a graph file. A name or description that it lacks is empty."""

    name: str
    description: str
    einsum: str


def read_graph_file(path: str | os.PathLike[str]) -> GraphFile:
    """The name, description and einsum text of a TOML graph file."""
    if not isinstance(path, str | os.PathLike):
        raise FileError(f"expected the path of a graph file; got {path!r}.")
    path = Path(path)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FileError(f"cannot read {path}: {cause_of(error)}.") from error
    except UnicodeDecodeError as error:
        raise FileError(
            f"{path} is not UTF-8 text, which TOML must be. Save it as UTF-8."
        ) from error
    except tomllib.TOMLDecodeError as error:
        raise FileError(f"{path} is not valid TOML: {error}.") from error
    for key, value in table.items():
        if key not in _KEYS:
            raise FileError(f"{path} has the key {key!r}; a graph file has {', '.join(_KEYS)}.")
        if not isinstance(value, str):
            raise FileError(f"{path}: {key} must be text in quotes; got {value!r}.")
    if "einsum" not in table:
        raise FileError(f'{path} has no einsum. Add a line such as einsum = "abc,abc".')
    return GraphFile(*(table.get(key, "") for key in _KEYS))
