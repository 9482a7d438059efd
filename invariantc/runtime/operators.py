"""An edge-cut matrix that is only ever applied to vectors."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import scipy  # its parts load on first use

from invariantc.arrays import Given, as_source
from invariantc.arrays.modes import leg_modes
from invariantc.compiler.ir.spec import TensorSpec, output_shape
from invariantc.errors import GraphError
from invariantc.graph.dsl import Factor, Index
from invariantc.graph.expression import Algebraic, Expression, Term, numeric_terms
from invariantc.runtime.bound import IncrementalRun, run_checked
from invariantc.runtime.operands import OperandChecker, operand_modes
from invariantc.runtime.plans import plan_for_caching
from invariantc.runtime.program import Precision, job_for_arrays

PROBE = "the vector"  # no tensor's name, since those are identifiers
_LEFT_PROBE = "the left vector"

Legs = int | str | Index | Iterable[int | str | Index]


def applied(
    terms: Sequence[Term],
    probe: str = PROBE,
    rows: Sequence[int] = (0,),
    cols: Sequence[int] = (1,),
) -> Expression:
    """A matrix times the vector named ``probe``, which can be far cheaper than the matrix.

    ``rows`` and ``cols`` are positions among the open legs. The vector has a mode for each column.
    """
    return Expression(
        Term(
            term.coefficient,
            (*term.factors, Factor(probe, tuple(term.out[leg] for leg in cols))),
            tuple(term.out[leg] for leg in rows),
        )
        for term in terms
    )


def linear_operator(
    cut: Algebraic,
    /,
    X: Given | None = None,
    *,
    rows: Legs | None = None,
    cols: Legs | None = None,
    symmetric: bool = False,
    memory_limit: float | None = None,
    precision: Precision = "double",
    copy: bool = True,
    **operands: Given,
) -> Any:
    """A graph or expression with open legs, as a ``scipy.sparse.linalg.LinearOperator``.

    The matrix is never formed. What does not depend on the vector is computed once and kept, so
    make a new operator after editing the tensor. ``copy`` is that of :meth:`Program.bind`, and the
    other arguments are those of :func:`evaluate`.

    Parameters
    ----------
    rows, cols
        The legs that make up each, by label or by position, the last varying fastest. One that is
        left out has the remaining legs. A graph with two legs needs neither.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> operator = ic.linear_operator(ic.melon().cut("a"), np.ones((2, 3, 4)))
    >>> operator @ np.array([1.0, 2.0])
    array([36., 36.])
    >>> g = ic.Graph.parse("abe,cde->abcd")
    >>> ic.linear_operator(g, np.ones((2, 3, 4)), rows=["a", "c"]).shape
    (4, 9)
    """
    terms = numeric_terms(cut)
    sides = _sides(terms[0].out, rows, cols)
    job, arrays = job_for_arrays((terms,), X, operands, symmetric, memory_limit, precision)
    sizes = output_shape(terms, {name: spec.shape for name, spec in job.specs})
    left, right = ([sizes[leg] for leg in legs] for legs in sides)
    leg_modes(terms, operand_modes(arrays))  # refuses labels that do not line up
    checker = OperandChecker(job, is_list=False)
    for name, array in checker.arrays(arrays).items():
        checker.check(name, array)

    # The two directions share one plan, so that they share its values and its memory limit.
    probes, [terms] = {PROBE: TensorSpec(right), _LEFT_PROBE: TensorSpec(left)}, job.sums
    adjoint = applied(
        [term.conj() for term in terms] if job.is_complex else terms, _LEFT_PROBE, *sides[::-1]
    )
    job = job._replace(
        sums=(applied(terms, PROBE, *sides).terms, adjoint.terms),
        specs=(*job.specs, *probes.items()),
    )
    memo = IncrementalRun(plan_for_caching(job), varying=probes, trusted=not copy)
    memo.hold(arrays)
    products = (partial(_apply, memo, OperandChecker(job, True), k) for k in range(2))
    dtype = np.complex128 if job.is_complex else np.float64
    return scipy.sparse.linalg.LinearOperator((prod(left), prod(right)), *products, dtype=dtype)


def _sides(legs: Sequence[str], rows: Legs | None, cols: Legs | None) -> list[list[int]]:
    if len(legs) < 2:
        raise GraphError(
            f"an operator needs two open legs, not {len(legs)}. Make them with g.cut(edge)."
        )
    if rows is None and cols is None:
        if len(legs) > 2:
            raise GraphError(
                f"an operator needs two open legs, or rows and cols to divide {', '.join(legs)}."
            )
        rows = 0
    sides = [_positions(legs, given) for given in (rows, cols)]
    rest = [leg for leg in range(len(legs)) if leg not in sides[0] + sides[1]]
    sides = [rest if given is None else side for given, side in zip((rows, cols), sides)]
    if not all(sides) or sorted(sides[0] + sides[1]) != list(range(len(legs))):
        raise GraphError(
            f"rows and cols must each have some of the legs {', '.join(legs)}, and each leg once."
        )
    return sides


def _positions(legs: Sequence[str], given: Any) -> list[int]:
    if isinstance(given, str) and given not in legs:  # several labels, as in einsum text
        given = given.replace(",", " ").split() if " " in given or "," in given else list(given)
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    positions = []
    for leg in () if given is None else given if is_several else [given]:
        leg = leg.name if isinstance(leg, Index) else leg
        if isinstance(leg, int | np.integer) and -len(legs) <= leg < len(legs):
            positions.append(int(leg) % len(legs))
        elif isinstance(leg, str) and leg in legs:
            positions.append(legs.index(leg))
        else:
            raise GraphError(f"{leg!r} is not one of the open legs {', '.join(legs)}.")
    return positions


def _apply(memo: IncrementalRun, checker: OperandChecker, direction: int, vector: Any) -> Any:
    if np.iscomplexobj(vector) and not memo.job.is_complex:
        real, imaginary = (_apply(memo, checker, direction, v) for v in (vector.real, vector.imag))
        return real + 1j * imaginary
    name = (PROBE, _LEFT_PROBE)[direction]
    probe = np.asarray(vector).reshape(dict(memo.job.specs)[name].shape)
    given = {name: as_source(probe, PROBE, is_operand=True)}
    results = run_checked(memo, checker, [direction], given)
    return checker.values(results, memo.operands | given)[0].ravel()
