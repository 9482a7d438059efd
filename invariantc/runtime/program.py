"""``compile``, ``evaluate`` and the ``Program`` that they make."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import prod
from typing import Any, Literal

from invariantc.arrays import Floats, Given, Source, TensorLike, source_of
from invariantc.arrays.modes import ResultNames
from invariantc.arrays.system.memory import resolve_limit
from invariantc.compiler.explain import schedule_summary
from invariantc.compiler.ir.schedule import Compute, flattened
from invariantc.compiler.ir.spec import Samples, TensorSpec
from invariantc.compiler.streaming.subexpressions import Sums
from invariantc.errors import GraphError, InvariantError, LimitError, ShapeError
from invariantc.graph.expression import Algebraic, Term, numeric_terms, operand_orders
from invariantc.runtime.batches import batched_operands, result_shapes, run_batch
from invariantc.runtime.bound import BoundProgram, IncrementalRun
from invariantc.runtime.device.calls import DeviceProgram
from invariantc.runtime.operands import (
    OperandChecker,
    are_complex,
    check_complete,
    check_known,
    is_on_device,
    match,
    operand_modes,
    stored,
)
from invariantc.runtime.plans import Job, Plan, plan_for, plan_for_caching
from invariantc.runtime.refusals import naming_least_limit
from invariantc.summaries.summary import Summarised, Summary

Compilable = Algebraic | Iterable[Algebraic]
Shape = Sequence[int] | TensorSpec
Precision = Literal["double", "single"]


class Program(Summarised):
    """A compiled graph, expression or list of them. Make one with :func:`compile`.

    Call it with the tensor, or with operands by name. An operand with one more axis in front is a
    batch, and the results then have that axis too. A program can be pickled, and called from
    several threads at once. PyTorch tensors are computed on where they live, and give PyTorch
    tensors that can be differentiated.

    Operands may be real or complex. Its costs are those for complex ones if it has a conjugate.

    Attributes
    ----------
    specs : dict
        The ``TensorSpec`` of each operand, by name.
    memory_limit : int
        The bytes that a call may use beside its operands, whatever their type and layout.
    """

    def __init__(self, job: Job, is_list: bool, is_default_limit: bool = False) -> None:
        self.specs = dict(job.specs)
        self.memory_limit, self._first = job.limit, next(iter(self.specs), "")
        self._job, self._checker = job, OperandChecker(job, is_list)
        real = job.on_numbers(are_complex=False)
        self._plan = plan_for(job.on_numbers(True) if job.is_complex else real)
        self._on_device = DeviceProgram(real, is_list, is_default_limit)

    def _plan_for(self, arrays: Mapping[str, Source]) -> Plan:
        if (is_complex := are_complex(arrays.values())) == self._job.is_complex:
            return self._plan
        return plan_for(self._job.on_numbers(is_complex))

    @property
    def flops(self) -> int:
        """The additions and multiplications of one call, after sharing and symmetry."""
        return self._plan.schedule().flops

    @property
    def exponent(self) -> int:
        """The most indices in one step: the power of n by which flops grow, if memory suffices."""
        steps = (s for s in flattened(self._plan.schedule().steps) if isinstance(s, Compute))
        return max((len({k for ref in s.operands for k in ref.labels}) for s in steps), default=0)

    @property
    def seconds(self) -> float:
        """An estimate of one call's time, on two cores that do 35 Gflop/s each."""
        return self._plan.schedule().seconds

    @property
    def peak_bytes(self) -> int:
        """The most memory that a call on contiguous float64 operands holds, results included."""
        schedule = self._plan.schedule()
        return schedule.peak_bytes(self._plan.threads(schedule))

    def explain(self, /, X: Given | None = None, **operands: Given) -> str:
        """The steps, what is shared, the flops, the time and the peak memory, as text.

        Given the operands that are in files or on a cluster, it tells of the passes over those.
        Nothing is read.
        """
        arrays = self._checker.arrays(match(list(self.specs), X, operands))
        for name, array in arrays.items():
            self._checker.check_shape(name, array)
        plan = self._plan_for(arrays) if arrays else self._plan
        if streaming_plan := plan.streaming_plan(arrays):
            return plan.explain(streaming_plan)
        schedule = plan.schedule()
        formed_later = self._repeated_plan().schedule().formed - schedule.formed
        return plan.explain(schedule, dict.fromkeys(formed_later, ", unless bound"))

    def summary(self) -> Summary:
        """The costs and the steps of :meth:`explain`, which a notebook shows as tables."""
        schedule = self._plan.schedule()
        return schedule_summary(repr(self).strip("<>"), schedule, self._plan.threads(schedule))

    def to_frame(self) -> Any:
        """A pandas table with a row for each step. Flops have three digits."""
        return self.summary().tables[0].to_frame(is_indexed=False)

    def _repeated_plan(self) -> Plan:
        """Many calls can repay forming a moment tensor where one cannot."""
        has_choice = any(isinstance(spec.storage, Samples) for spec in self.specs.values())
        return plan_for_caching(self._plan.job) if has_choice else self._plan

    def __call__(self, /, X: Given | None = None, **operands: Given) -> Any:
        """Check the operands and run. The results are those of :func:`evaluate`."""
        given = operands if X is None else {self._first: X} if not operands else {}
        if len(given) == len(self.specs) and (answer := self._brief_answer(given)) is not None:
            return answer
        arrays = match(list(self.specs), X, operands)
        check_complete(self.specs, arrays)
        names = ResultNames(self._plan.job.sums, operand_modes(arrays))
        if is_on_device(arrays.values()):
            return self._on_device.evaluate(self._checker.arrays(arrays))
        with naming_least_limit(self._plan_for(arrays).job, stored(arrays)):
            return names.on(self._evaluate(arrays))

    def _brief_answer(self, operands: Mapping[str, Any]) -> Any:
        """``None`` unless the call is brief, and needs no check but of its results."""
        results = not self._checker.needs_scan and self._plan.run_brief(operands)
        return self._checker.quick_answer(results) if results else None

    def _evaluate(self, operands: Mapping[str, Source]) -> Any:
        arrays, plan = self._checker.arrays(operands), self._plan_for(operands)
        batched = batched_operands(plan.specs, arrays)
        for name, array in arrays.items():
            self._checker.check(name, array, lead=int(name in batched))
        results = run_batch(plan, arrays, batched) if batched else plan.run(arrays)
        return self._checker.answer(results, arrays)

    def run(self, operands: Mapping[str, TensorLike]) -> list[Floats]:
        """The results as arrays, without any check, for drivers that have checked their data."""
        if results := self._plan.run_brief(operands):
            return results
        arrays = {name: source_of(operands[name]).stored for name in self.specs}
        return self._on_device.run(arrays) or self._plan_for(arrays).run(arrays)

    def bind(
        self, /, X: Given | None = None, *, copy: bool = True, **operands: Given
    ) -> BoundProgram:
        """Hold some or all operands, and keep intermediates from one call to the next.

        Binding an operand again recomputes only the steps that depend on it. That is also needed
        after an edit in place; until then the results are those of the old entries or the new.

        Parameters
        ----------
        copy
            ``False`` promises that no operand is edited without being bound again, and saves the
            memory and the time of copying them.

        Examples
        --------
        >>> import invariantc as ic, numpy as np
        >>> A, v = ic.Tensor(2, name="A"), ic.Tensor(1, name="v")
        >>> i, j = ic.indices("i j")
        >>> program = ic.compile(ic.contract(A[i, j] * v[j], out=i), {"A": (2, 2), "v": (2,)})
        >>> bound = program.bind(A=np.ones((2, 2)))
        >>> bound(v=[1, 2]), bound(v=[3, 4])
        (array([3., 3.]), array([7., 7.]))
        """
        bound = BoundProgram(self._job, self._checker, self._on_device, copy)
        return bound.bind(X, **operands)

    def memo(self, varying: Collection[str] = ()) -> IncrementalRun:
        """As :meth:`bind` without any check or copy, for drivers that never edit their data.

        The ``varying`` operands are given to each run. Without any, all may be replaced in turn.
        """
        plan = self._repeated_plan() if varying else plan_for_caching(self._plan.job)
        return IncrementalRun(plan, varying, trusted=True)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {spec.shape}" for name, spec in self.specs.items())
        return f"<Program for {shapes}, {self.flops:.3g} flops>"


def _sums(what: Compilable) -> tuple[Sums, bool]:
    if isinstance(what, Iterable) and not isinstance(what, str):
        sums = tuple(map(numeric_terms, what))
        if not sums:
            raise GraphError("the list of graphs is empty.")
        return sums, True
    return (numeric_terms(what),), False


def _orders(sums: Sums) -> dict[str, int]:
    return operand_orders(term for terms in sums for term in terms)


def is_single(precision: str) -> bool:
    """Whether the user asks for single precision, which is one of two words."""
    if precision not in ("double", "single"):
        raise InvariantError(f"precision must be 'double' or 'single'; got {precision!r}.")
    return precision == "single"


def _job(
    sums: Sums, shapes: Mapping[str, Shape], symmetric: bool, limit: float | None, precision: str
) -> Job:
    single, specs = is_single(precision), []
    for name in _orders(sums):
        shape = shapes[name]
        if not isinstance(shape, TensorSpec):
            shape = TensorSpec(shape, symmetric)
        elif symmetric:
            promised = TensorSpec(shape.shape, symmetric).symmetric
            shape = TensorSpec(shape.shape, shape.symmetric + promised, shape.storage)
        if not shape.storage and prod(shape.shape) > sys.maxsize:
            raise LimitError(f"no array can have the shape {shape.shape}: it has too many entries.")
        specs.append((name, shape))
    job = Job(sums, tuple(specs), resolve_limit(limit), single)
    has_conjugates = any(f.is_conjugate for terms in sums for term in terms for f in term.factors)
    return job._replace(is_complex=has_conjugates and not any(spec.storage for _, spec in specs))


def job_for_shapes(what: Compilable, shapes: Mapping[str, Shape]) -> Job:
    """The job that :func:`compile` makes of these, with its defaults."""
    return _job(_sums(what)[0], shapes, False, None, "double")


def one_off_job(
    term: Term, shapes: Mapping[str, Shape], limit: float | None, precision: str
) -> Job:
    """As :func:`compile` would make it, but to be planned only for as long as one call repays."""
    return _job(((term,),), shapes, False, limit, precision)._replace(is_one_off=True)


def job_for_arrays(
    sums: Sums,
    tensor: Given | None,
    operands: Mapping[str, Given],
    symmetric: bool,
    limit: float | None,
    precision: str,
    batch: bool = False,
) -> tuple[Job, dict[str, Source]]:
    """The job that suits the user's arrays, and those arrays by name."""
    orders = _orders(sums)
    arrays = match(list(orders), tensor, operands)
    check_complete(orders, arrays)
    specs = {name: array.spec for name, array in arrays.items()}
    if batch:
        shapes = {name: spec.shape for name, spec in specs.items()}
        batched = [k for k in specs if len(shapes[k]) == orders[k] + 1 and not specs[k].storage]
        if not batched:
            raise ShapeError(f"a batch needs one more axis in front, but the shapes are {shapes}.")
        specs |= {name: TensorSpec(shapes[name][1:]) for name in batched}
    job = _job(sums, specs, symmetric, limit, precision)
    return job.on_numbers(are_complex(arrays.values())), arrays


def compile(
    what: Compilable,
    shape: Shape | Mapping[str, Shape],
    symmetric: bool = False,
    memory_limit: float | None = None,
    precision: Precision = "double",
) -> Program:
    """Plan the evaluation of a graph, an expression or a list of them, from shapes alone.

    Parameters
    ----------
    what
        A list becomes one program, which shares work across its members.
    shape
        A tuple or a ``TensorSpec``; for several operands, a dict of these by name. For a
        ``SparseTensor`` or a ``MomentTensor``, give its ``spec``.
    symmetric
        Promise that every operand is symmetric, so that more work can be shared. Each call checks.
    memory_limit
        Working memory in bytes beside the input. The default is half of the machine's, the
        container's or the Slurm job's, or for PyTorch tensors half of their device's.
    precision
        ``"single"`` does matrix products in float32 where that is faster, and long sums in float64.

    Raises
    ------
    MemoryLimitError
        If no plan fits, with the least limit that works; for sparse operands, on even scatter.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> program = ic.compile(ic.tetrahedron(), shape=(2, 3, 4))
    >>> program(np.ones((2, 3, 4)))
    576.0
    """
    sums, is_list = _sums(what)
    names = list(_orders(sums))
    if not isinstance(shape, Mapping):
        if len(names) > 1:
            raise ShapeError(f"give shape as a dict with an entry for each of {', '.join(names)}.")
        shape = dict.fromkeys(names, shape)
    check_known(names, shape)
    check_complete(names, shape, "shape")
    job = _job(sums, shape, symmetric, memory_limit, precision)
    return Program(job, is_list, memory_limit is None)


def evaluate(
    what: Compilable,
    /,
    X: Given | None = None,
    *,
    symmetric: bool = False,
    memory_limit: float | None = None,
    precision: Precision = "double",
    batch: bool = False,
    **operands: Given,
) -> Any:
    """Compile (cached) and run, on the tensor ``X`` or on operands by name.

    With ``batch``, operands that have one more axis in front hold many tensors each. The other
    options are those of :func:`compile`.

    Returns
    -------
    float, numpy.ndarray or list
        A float for a closed graph, an array for an open one, and a list of these for a list. They
        are complex if an operand is. A result that has exactly the indices of a sparse operand is
        a ``SparseTensor``. PyTorch operands give float64 tensors on their device.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> ic.evaluate(ic.melon().cut("a"), np.ones((2, 3, 4)))
    array([[12., 12.],
           [12., 12.]])
    """
    sums, is_list = _sums(what)
    job, arrays = job_for_arrays(sums, X, operands, symmetric, memory_limit, precision, batch)
    try:
        result_shapes(job)
    except ShapeError as error:
        orders = _orders(sums)
        if batch or all(len(arrays[name].shape) != order + 1 for name, order in orders.items()):
            raise
        raise ShapeError(
            f"{error} For many tensors along the first axis, say batch=True."
        ) from None
    names = ResultNames(sums, operand_modes(arrays))
    if is_on_device(arrays.values()):
        return DeviceProgram(job, is_list, memory_limit is None).evaluate(stored(arrays))
    with naming_least_limit(job, stored(arrays)):
        program = Program(job._replace(is_one_off=not batch), is_list)
        return names.on(program._evaluate(arrays))
