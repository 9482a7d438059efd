"""The programs of one fit, kept so that the estimator can explain itself."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from invariantc.errors import MemoryLimitError
from invariantc.runtime.operands import match
from invariantc.runtime.program import Compilable, Program, Shape, compile


class Programs:
    """Compiles a model's expressions, and remembers the last program under each title.

    Each program gets half of a fit's ``limit`` in bytes.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> programs = Programs()
    >>> programs.evaluate("energy", ic.melon(), T=np.ones((2, 3, 4)))
    24.0
    >>> print(programs.explain())
    == energy ==
    compute: T[a,b,c]*T[a,b,c]
    ...
    """

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self._by_title: dict[str, Program | str] = {}

    def compile(self, title: str, what: Compilable, shapes: Mapping[str, Shape]) -> Program:
        """As :func:`invariantc.compile`. The title says what the program is for."""
        with self._share() as share:
            program = self._by_title[title] = compile(what, shapes, memory_limit=share)
        return program

    def evaluate(self, title: str, what: Compilable, /, **operands: Any) -> Any:
        """Compile for these operands' shapes and storage, and run."""
        sources: dict[str, Any] = match(list(operands), None, operands)
        program = self.compile(title, what, {name: each.spec for name, each in sources.items()})
        if any(each.layout for each in sources.values()):
            with self._share():  # its sweeps depend on the file, which a fitted model must not hold
                self._by_title[title] = program.explain(**sources)
        return program(**sources)

    @contextmanager
    def _share(self) -> Iterator[int | None]:
        try:
            yield self.limit and max(self.limit // 2, 1)
        except MemoryLimitError as error:
            if self.limit is None:
                raise
            raise MemoryLimitError(self.limit, 2 * error.least) from None

    def explain(self) -> str:
        """Each program's title, steps and costs."""
        texts = {k: p if isinstance(p, str) else p.explain() for k, p in self._by_title.items()}
        return "\n\n".join(f"== {title} ==\n{text}" for title, text in texts.items())
