"""How a file names the class of an estimator, and the class that such a name stands for.

A user's class is looked for among those that are already defined: nothing is imported.
"""

import inspect
import sys
from collections.abc import Iterator
from typing import Any

from invariantc import models
from invariantc.errors import FileError
from invariantc.models.base import ContractionEstimator
from invariantc.models.catalog import BUILT_IN


def is_built_in(estimator: type) -> bool:
    """Whether it is one of the package's estimators, and not just of the same name."""
    return estimator.__name__ in BUILT_IN and estimator is getattr(models, estimator.__name__)


def class_name(estimator: type) -> str:
    """The bare name of a built-in estimator. Any other has its module in front."""
    if is_built_in(estimator):
        return estimator.__name__
    return f"{estimator.__module__}:{estimator.__qualname__}"


def find_class(name: str) -> type:
    """The one class that a file can mean. Otherwise a ``FileError`` says what the file holds."""
    module, _, qualname = name.rpartition(":")
    if not module and name not in BUILT_IN:
        raise FileError(f"a {name!r}, which this release lacks. Upgrade it.")
    if found := _bound(module, qualname) if module else getattr(models, name):
        return found
    # It may be local to a function, or be in a module that was run as a script when it was saved.
    namesakes = {
        each
        for each in _subclasses(ContractionEstimator)
        if each.__qualname__ == qualname
        and module in (each.__module__, "__main__")
        and _bound(each.__module__, qualname) in (each, None)  # not since redefined
        and not is_built_in(each)
    }
    if len(namesakes) == 1:
        return namesakes.pop()
    raise FileError(
        f"a {qualname} of the module {module}, "
        + (
            "but several classes have that name. Give load_model the right one as estimator."
            if namesakes
            else "which is not defined. Import or define that class first, since a file never "
            "causes an import. If it has moved, give it to load_model as estimator."
        )
    )


def _bound(module: str, qualname: str) -> type | None:
    """The estimator that a loaded module defines by this name. No lazy import is triggered."""
    found: Any = sys.modules.get(module)
    for part in qualname.split("."):
        found = inspect.getattr_static(found, part, None)
    is_estimator = issubclass(type(found), type) and issubclass(found, ContractionEstimator)
    return found if is_estimator and class_name(found) == f"{module}:{qualname}" else None


def _subclasses(base: Any) -> Iterator[type]:
    for each in base.__subclasses__():
        yield each
        yield from _subclasses(each)
