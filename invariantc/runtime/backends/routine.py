"""Steps without loops, linked once to the NumPy calls that do them, for work that is brief."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from invariantc.arrays.system.resources import thread_limit
from invariantc.compiler.cost import machine
from invariantc.compiler.ir.schedule import Compute, Free, Loop, Step, count_flops
from invariantc.runtime.backends.interpreter import State
from invariantc.runtime.backends.numpy_kernels import NUMPY, prepared
from invariantc.runtime.backends.table import Backend

_BRIEF = 1e9  # flops; beside more, interpreting the steps costs nothing, and a bar may be due

Values = dict[int, Any]
_Action = Callable[[Values], None]


class Routine:
    """``interpreter.execute`` for whole arrays of one type. Make one with :func:`linked`."""

    def __init__(self, steps: Sequence[Step], backend: Backend, actions: Sequence[_Action]) -> None:
        self._linked, self._actions = (steps, backend), actions

    def __reduce__(self) -> tuple[Any, ...]:
        return linked, self._linked

    @np.errstate(all="ignore")  # the caller looks at the results
    def execute(self, values: Values) -> Values:
        """Change these values into those that are left after the steps."""
        for action in self._actions:
            action(values)
        return values


def linked(steps: Sequence[Step], backend: Backend = NUMPY) -> Routine | None:
    """Unless the steps need the interpreter, for loops, threads, conjugates or sparse values."""
    if count_flops(steps) > (machine.THREADED_FLOPS if thread_limit() else _BRIEF):
        return None
    actions = []
    for step in steps:
        if not (action := _action(step, backend)):
            return None
        actions.append(action)
    return Routine(steps, backend, actions)


def _action(step: Step, backend: Backend) -> _Action | None:
    if isinstance(step, Free):
        freed = step.values

        def free(values: Values) -> None:
            for value in freed:
                del values[value]

        return free
    if isinstance(step, Loop):
        return None
    if not isinstance(step, Compute):
        return lambda values: State(values, backend=backend).run([step])
    if not (function := prepared(step)):
        return None
    target, first, last = step.target.value, step.operands[0].value, step.operands[-1].value

    def unary(values: Values) -> None:
        values[target] = function(values[first])

    def binary(values: Values) -> None:
        values[target] = function(values[first], values[last])

    return unary if len(step.operands) == 1 else binary
