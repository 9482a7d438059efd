"""``compile``, ``evaluate`` and the ``Program`` that they make."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from invariantc.compiler import machine
from invariantc.compiler.explain import describe
from invariantc.compiler.planner import check_flops, plan
from invariantc.compiler.schedule import Schedule
from invariantc.compiler.spec import TensorSpec
from invariantc.errors import DataError, GraphError, MemoryLimitError, ShapeError
from invariantc.graph.expression import Algebraic, Term, format_terms, operand_orders, terms_of
from invariantc.runtime import interpreter
from invariantc.runtime.arrays import (
    Floats,
    Source,
    as_native,
    as_tensor,
    is_native,
    is_symmetric,
    rounding,
    survey,
)
from invariantc.runtime.memory import resolve_limit

Compilable = Algebraic | Iterable[Algebraic]
Shape = Sequence[int] | TensorSpec
_Sums = tuple[tuple[Term, ...], ...]


class Program:
    """A compiled graph, expression or list of them. Make one with :func:`compile`.

    Call it with the tensor, or with operands by name. It can be pickled, and called from several
    threads at once.

    Attributes
    ----------
    specs : dict
        The ``TensorSpec`` of each operand, by name.
    memory_limit : int
        The bytes that a call may use beside its operands, whatever their type and layout.
    """

    def __init__(
        self, sums: _Sums, specs: Mapping[str, TensorSpec], memory_limit: int, is_list: bool
    ) -> None:
        self.specs = dict(specs)
        self.memory_limit = memory_limit
        self._sums, self._is_list = sums, is_list
        self._schedules: dict[bool, Schedule] = {}
        # An entry that is not finite shows in the results if some factor reads all entries.
        self._read_in_full = {
            factor.name
            for terms in sums
            for term in terms
            for factor in term.factors
            if term.coefficient and len(set(factor.labels)) == len(factor.labels)
        }
        self._check_fit()

    def _schedule(self, load: bool) -> Schedule:
        if load not in self._schedules:
            self._schedules[load] = plan(self._sums, self.specs, self.memory_limit, load)
        return self._schedules[load]

    def _check_fit(self) -> None:
        """Refuse now, not at a call, unless operands that need converting would fit as well."""
        copies = machine.ENTRY_BYTES * sum(prod(spec.shape) for spec in self.specs.values())
        try:
            self._room_to_convert = self.memory_limit - self.peak_bytes
            if self._room_to_convert < copies:
                self._schedule(load=True)
        except MemoryLimitError:
            direct, loading = (_least(self._sums, self.specs, load) for load in (False, True))
            raise MemoryLimitError(self.memory_limit, max(direct, loading)) from None

    @property
    def flops(self) -> int:
        """The additions and multiplications of one call, after sharing and symmetry."""
        return self._schedule(load=False).flops

    @property
    def peak_bytes(self) -> int:
        """The most memory that a call on contiguous float64 operands holds, results included."""
        return self._schedule(load=False).peak_bytes

    def explain(self) -> str:
        """The steps, what is shared, the flops and the peak memory, as text."""
        lines = [f"compute: {format_terms(terms)}" for terms in self._sums]
        for name, spec in self.specs.items():
            symmetry = "".join(f", symmetric in modes {group}" for group in spec.symmetric)
            lines.append(f"input: {name} of shape {spec.shape}{symmetry}")
        return "\n".join([*lines, "", describe(self._schedule(load=False))])

    def __call__(self, /, X: ArrayLike | None = None, **operands: ArrayLike) -> Any:
        return self._evaluate(_bind(list(self.specs), X, operands))

    def _evaluate(self, arrays: Mapping[str, Source]) -> Any:
        for name, array in arrays.items():
            self._check(name, array)
        results = self.run(arrays)
        if not all(np.isfinite(result.min()) and np.isfinite(result.max()) for result in results):
            for name, array in arrays.items():
                survey(array, self.memory_limit, _describe(name, self.specs))
            raise DataError("the result is too large for float64. Scale the data down.")
        values = [result if result.ndim else float(result) for result in results]
        return values if self._is_list else values[0]

    def run(self, operands: Mapping[str, Source]) -> list[Floats]:
        """The results as arrays, without any check, for drivers that have checked their data."""
        check_flops(self.flops)
        tensors = [operands[name] for name in self.specs]
        foreign = sum(prod(tensor.shape) for tensor in tensors if not is_native(tensor))
        fits = foreign * machine.ENTRY_BYTES <= self._room_to_convert
        if foreign > machine.TILE or not fits:
            try:
                schedule = self._schedule(load=True)
            except MemoryLimitError:
                pass  # then whole copies fit, or the program would not have compiled
            else:
                return interpreter.run(schedule, tensors)
        return interpreter.run(self._schedule(load=False), list(map(as_native, tensors)))

    def _check(self, name: str, array: Source) -> None:
        spec, described = self.specs[name], _describe(name, self.specs)
        if array.shape != spec.shape:
            raise ShapeError(
                f"{described} has order {len(array.shape)} and shape {array.shape}, but the "
                f"program was compiled for order {len(spec.shape)} and shape {spec.shape}."
            )
        if spec.symmetric or name not in self._read_in_full:
            largest, _ = survey(array, self.memory_limit, described)
            for modes in (pair for group in spec.symmetric for pair in pairwise(group)):
                if not is_symmetric(
                    array, modes, largest, rounding(array.dtype), self.memory_limit
                ):
                    raise DataError(
                        f"{described} is not symmetric in modes {modes[0]} and {modes[1]}. "
                        "Symmetrise it, or compile without symmetric."
                    )

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {spec.shape}" for name, spec in self.specs.items())
        return f"<Program for {shapes}, {self.flops:.3g} flops>"


def _describe(name: str, names: Sized) -> str:
    return "the tensor" if len(names) == 1 else f"operand {name}"


def _least(sums: _Sums, specs: Mapping[str, TensorSpec], load: bool) -> int:
    try:
        return plan(sums, specs, 0, load).peak_bytes
    except MemoryLimitError as error:
        return error.least


def _bind(
    names: Sequence[str], tensor: ArrayLike | None, operands: Mapping[str, ArrayLike]
) -> dict[str, Source]:
    """Match arrays to operands. One given without a name is the one operand that has none."""
    given = dict(operands)
    missing = [name for name in names if name not in given]
    if tensor is not None and ("X" in missing or len(missing) == 1):
        given["X" if "X" in missing else missing[0]] = tensor
    elif tensor is not None:
        raise GraphError(f"the operands are {', '.join(names)}; pass each once, by name.")
    _check_names(names, given, "array")
    return {name: as_tensor(given[name], _describe(name, names)) for name in names}


def _check_names(names: Sequence[str], given: Mapping[str, object], kind: str) -> None:
    for name in given:
        if name not in names:
            raise GraphError(f"there is no operand {name!r}; the operands are {', '.join(names)}.")
    for name in names:
        if name not in given:
            raise GraphError(f"no {kind} was given for the operand {name!r}.")


def _sums(what: Compilable) -> tuple[_Sums, bool]:
    if isinstance(what, Iterable) and not isinstance(what, str):
        sums = tuple(map(terms_of, what))
        if not sums:
            raise GraphError("the list of graphs is empty.")
        return sums, True
    return (terms_of(what),), False


def _operand_names(sums: _Sums) -> list[str]:
    return list(operand_orders(term for terms in sums for term in terms))


@lru_cache(maxsize=256)
def _cached(
    sums: _Sums, specs: tuple[tuple[str, TensorSpec], ...], limit: int, is_list: bool
) -> Program:
    return Program(sums, dict(specs), limit, is_list)


def _compile(
    sums: _Sums, is_list: bool, shapes: Mapping[str, Shape], symmetric: bool, limit: float | None
) -> Program:
    specs = []
    for name in _operand_names(sums):
        shape = shapes[name]
        if not isinstance(shape, TensorSpec):
            shape = TensorSpec(shape, symmetric)
        elif symmetric:
            shape = TensorSpec(shape.shape, True)
        specs.append((name, shape))
    return _cached(sums, tuple(specs), resolve_limit(limit), is_list)


def compile(
    what: Compilable,
    shape: Shape | Mapping[str, Shape],
    symmetric: bool = False,
    memory_limit: float | None = None,
) -> Program:
    """Plan the evaluation of a graph, an expression or a list of them, from shapes alone.

    Parameters
    ----------
    what
        A list becomes one program, which shares work across its members.
    shape
        A tuple or a ``TensorSpec``; for several operands, a dict of these by name.
    symmetric
        Promise that every operand is symmetric, so that more work can be shared. Each call checks.
    memory_limit
        Working memory in bytes beside the input. The default is half of the machine's.

    Raises
    ------
    MemoryLimitError
        If no plan fits, with the least limit that works.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> program = ic.compile(ic.tetrahedron(), shape=(2, 3, 4))
    >>> program(np.ones((2, 3, 4)))
    576.0
    """
    sums, is_list = _sums(what)
    names = _operand_names(sums)
    if not isinstance(shape, Mapping):
        if len(names) > 1:
            raise ShapeError(f"give shape as a dict with an entry for each of {', '.join(names)}.")
        shape = dict.fromkeys(names, shape)
    _check_names(names, shape, "shape")
    return _compile(sums, is_list, shape, symmetric, memory_limit)


def evaluate(
    what: Compilable,
    /,
    X: ArrayLike | None = None,
    *,
    symmetric: bool = False,
    memory_limit: float | None = None,
    **operands: ArrayLike,
) -> Any:
    """Compile (cached) and run, on the tensor ``X`` or on operands by name.

    Returns
    -------
    float, numpy.ndarray or list
        A float for a closed graph, an array for an open one, and a list of these for a list.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> ic.evaluate(ic.melon().cut("a"), np.ones((2, 3, 4)))
    array([[12., 12.],
           [12., 12.]])
    """
    sums, is_list = _sums(what)
    arrays = _bind(_operand_names(sums), X, operands)
    shapes = {name: array.shape for name, array in arrays.items()}
    return _compile(sums, is_list, shapes, symmetric, memory_limit)._evaluate(arrays)
