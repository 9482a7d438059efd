"""The programs of one fit, kept so that the estimator can explain itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from invariantc.runtime.program import Compilable, Program, Shape, compile
from invariantc.runtime.sparse import SparseTensor, is_sparse


class Programs:
    """Compiles a model's expressions, and remembers the last program under each title.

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

    def __init__(self) -> None:
        self._by_title: dict[str, Program] = {}

    def compile(self, title: str, what: Compilable, shapes: Mapping[str, Shape]) -> Program:
        """As :func:`invariantc.compile`. The title says what the program is for."""
        program = self._by_title[title] = compile(what, shapes)
        return program

    def evaluate(self, title: str, what: Compilable, /, **operands: Any) -> Any:
        """Compile for these operands' shapes and storage, and run."""
        operands |= {k: SparseTensor.of(each) for k, each in operands.items() if is_sparse(each)}
        shapes = {k: getattr(each, "spec", None) or np.shape(each) for k, each in operands.items()}
        return self.compile(title, what, shapes)(**operands)

    def explain(self) -> str:
        """Each program's title, steps and costs."""
        return "\n\n".join(f"== {title} ==\n{p.explain()}" for title, p in self._by_title.items())
