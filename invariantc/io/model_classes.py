"""How a file names the class of an estimator, and the class that such a name stands for.

A user's class is looked for among those that are already defined: nothing is imported.
"""

import dis
import inspect
import sys
from collections.abc import Iterator
from hashlib import sha256
from types import CodeType
from typing import Any

from invariantc import models
from invariantc.errors import FileError
from invariantc.models.base import ContractionEstimator
from invariantc.models.catalog import ESTIMATORS

_OPERAND_OPCODES = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}
_SETTING_TYPES = type(None), bool, int, float, str


def is_built_in(estimator: type) -> bool:
    """Whether it is one of the package's estimators, and not just of the same name."""
    return estimator.__name__ in ESTIMATORS and estimator is getattr(models, estimator.__name__)


def class_name(estimator: type) -> str:
    """The bare name of a built-in estimator. Any other has its module in front."""
    if is_built_in(estimator):
        return estimator.__name__
    return f"{estimator.__module__}:{estimator.__qualname__}"


def class_digest(estimator: type) -> str | None:
    """A hash of the code of a class that a script, a notebook or a function defines."""
    module = estimator.__module__
    is_importable = module != "__main__" and _bound(module, estimator.__qualname__) is estimator
    return None if is_importable else _code_digest(estimator)


def _code_digest(estimator: type) -> str:
    """Of the methods and plain class attributes of a user's class and of its bases.

    Comments, docstrings, line numbers and the module do not enter. The release of Python may.
    """
    tokens: list[Any] = []
    for base in estimator.__mro__:
        if base.__module__.partition(".")[0] in ("invariantc", "sklearn", "builtins"):
            tokens += [base.__name__] * is_built_in(base)
            continue
        for name, member in sorted(vars(base).items()):
            function = getattr(member, "fget", None) or inspect.unwrap(member)
            if inspect.isfunction(function) and "sklearn." not in str(function.__module__):
                tokens += [name, *_operands(function.__code__)]
            elif type(member) in _SETTING_TYPES and not name.startswith("__"):
                tokens += [name, member]
    return sha256(repr(tokens).encode()).hexdigest()


def find_class(name: str, digest: str | None) -> type:
    """The one class that a file can mean. Otherwise a ``FileError`` says what the file holds."""
    module, _, qualname = name.rpartition(":")
    if not module:
        if name not in ESTIMATORS:
            raise FileError(f"a {name!r}, which this release lacks. Upgrade it.")
        built_in: type = getattr(models, name)
        return built_in
    if digest is None and (bound := _bound(module, qualname)):
        return bound
    namesakes = [
        each
        for each in dict.fromkeys(_subclasses(ContractionEstimator))
        if each.__qualname__ == qualname
        and _bound(each.__module__, qualname) in (each, None)  # not since redefined
        and not is_built_in(each)
    ]
    candidates = [each for each in namesakes if each.__module__ == module]
    if module == "__main__" and not candidates:  # the class may since have moved into a module
        candidates = namesakes
    matches = [each for each in candidates if _code_digest(each) == digest]
    if len(matches) == 1:
        return matches[0]
    held = f"a {qualname} of the module {module}"
    if not namesakes:
        raise FileError(
            f"{held}, which is not defined. Import or define that class first: a file never "
            "causes an import."
        )
    if matches:
        doubt = "several classes fit that description"
    elif candidates:
        doubt = f"the {qualname} that is defined now has other code"
    else:
        doubt = f"the {qualname} that is defined is of {namesakes[0].__module__}"
    raise FileError(f"{held}, but {doubt}. Give load_model the right one as estimator.")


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


def _operands(code: CodeType) -> Iterator[Any]:
    """The names, constants and operators of a function, in order.

    The bytecode itself will not do: it depends on what else the module imports.
    """
    for instruction in dis.get_instructions(code):
        operand = instruction.argval
        if isinstance(operand, CodeType):
            yield from _operands(operand)
        elif instruction.opcode in _OPERAND_OPCODES:
            yield sorted(map(repr, operand)) if isinstance(operand, frozenset) else operand
        elif instruction.opname.startswith(("UNARY_", "BINARY_", "IS_OP", "CONTAINS_OP")):
            yield instruction.opname, instruction.argrepr
