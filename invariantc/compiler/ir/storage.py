"""Rewriting terms to read moment tensors through their samples."""

from collections.abc import Mapping
from itertools import chain, count
from typing import NamedTuple

from invariantc.compiler.ir.spec import Samples, TensorSpec
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term


class Group(NamedTuple):
    """The factors, by position, that stand for one factor of ``operand``."""

    operand: str
    members: frozenset[int]


def stored_term(term: Term, specs: Mapping[str, TensorSpec]) -> tuple[Term, list[Group]]:
    """The same term over the stored arrays, which keep their operands' names.

    A moment ``M[a,b,c]`` becomes ``M[s,a] * M[s,b] * M[s,c] / n``, with a new index for each copy.
    """
    fresh = (label for label in chain("s", map("s{}".format, count(2))) if label not in term.labels)
    coefficient, groups = term.coefficient, []
    factors: list[Factor] = []
    for factor in term.factors:
        match specs[factor.operand].storage:
            case Samples(samples):
                sample, first = next(fresh), len(factors)
                factors += [Factor(factor.name, (sample, label)) for label in factor.labels]
                groups.append(Group(factor.operand, frozenset(range(first, len(factors)))))
                coefficient /= samples
            case _:
                factors.append(factor)
    return Term(coefficient, tuple(factors), term.out), groups
