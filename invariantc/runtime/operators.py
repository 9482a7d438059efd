"""An edge-cut matrix that is only ever applied to vectors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from invariantc.arrays import Given, as_tensor
from invariantc.arrays.modes import leg_modes
from invariantc.compiler.ir.spec import TensorSpec, output_shape
from invariantc.errors import GraphError
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Algebraic, Expression, Term, terms_of
from invariantc.runtime.bound import IncrementalRun, run_checked
from invariantc.runtime.operands import OperandChecker, operand_modes
from invariantc.runtime.plans import plan_for_caching
from invariantc.runtime.program import Precision, job_for_arrays

PROBE = "the vector"  # no tensor's name, since those are identifiers
_LEFT_PROBE = "the left vector"


def applied(terms: Sequence[Term], probe: str = PROBE) -> Expression:
    """A matrix times the vector named ``probe``, which can be far cheaper than the matrix."""
    return Expression(
        Term(term.coefficient, (*term.factors, Factor(probe, term.out[1:])), term.out[:1])
        for term in terms
    )


def linear_operator(
    cut: Algebraic,
    /,
    X: Given | None = None,
    *,
    symmetric: bool = False,
    memory_limit: float | None = None,
    precision: Precision = "double",
    copy: bool = True,
    **operands: Given,
) -> Any:
    """A graph or expression with two legs, as a ``scipy.sparse.linalg.LinearOperator``.

    The matrix is never formed. What does not depend on the vector is computed once and kept, so
    make a new operator after editing the tensor. ``copy`` is that of :meth:`Program.bind`, and the
    other arguments are those of :func:`evaluate`.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> operator = ic.linear_operator(ic.melon().cut("a"), np.ones((2, 3, 4)))
    >>> operator @ np.array([1.0, 2.0])
    array([36., 36.])
    """
    terms = terms_of(cut)
    if len(terms[0].out) != 2:
        raise GraphError(
            f"an operator needs two open legs, not {len(terms[0].out)}. Make them with g.cut(edge)."
        )
    job, arrays = job_for_arrays((terms,), X, operands, symmetric, memory_limit, precision)
    rows, columns = output_shape(terms, {name: spec.shape for name, spec in job.specs})
    leg_modes(terms, operand_modes(arrays))  # refuses labels that do not line up
    checker = OperandChecker(job, is_list=False)
    for name, array in checker.arrays(arrays).items():
        checker.check(name, array)

    # The two directions share one plan, so that they share its values and its memory limit.
    probes = {PROBE: TensorSpec([columns]), _LEFT_PROBE: TensorSpec([rows])}
    job = job._replace(
        sums=(applied(terms).terms, applied(Expression(terms).T.terms, _LEFT_PROBE).terms),
        specs=(*job.specs, *probes.items()),
    )
    memo = IncrementalRun(plan_for_caching(job), varying=probes, trusted=not copy)
    memo.hold(arrays)
    forward, transposed = (partial(_apply, memo, OperandChecker(job, True), k) for k in range(2))
    return LinearOperator((rows, columns), forward, transposed, dtype=np.float64)


def _apply(memo: IncrementalRun, checker: OperandChecker, direction: int, vector: Any) -> Any:
    if np.iscomplexobj(vector):
        real, imaginary = (_apply(memo, checker, direction, v) for v in (vector.real, vector.imag))
        return real + 1j * imaginary
    given = {(PROBE, _LEFT_PROBE)[direction]: as_tensor(np.ravel(vector), PROBE)}
    results = run_checked(memo, checker, [direction], given)
    return checker.values(results, memo.operands | given)[0]
