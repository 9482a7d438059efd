"""A connected cut as a product of matrices, each of which no single edge splits further."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from invariantc.graph.canonical import Symmetry, components
from invariantc.graph.expression import Term


def chain_of(cut: Term) -> list[Term]:
    """The factors of the product, from the first leg to the second."""

    def side(leg: str, without: Sequence[str]) -> set[int]:
        rows = [[k for k in f.labels if k not in without] for f in cut.factors]
        parts = (
            part for part in components(rows) if any(leg in cut.factors[m].labels for m in part)
        )
        return set(next(parts))

    first, last = cut.out
    sides = {label: side(first, [label]) for label in cut.labels if label not in cut.out}
    bridges = [label for label, own in sides.items() if own != side(last, [label])]
    bridges.sort(key=lambda label: len(sides[label]))
    reached = [set(), *map(sides.__getitem__, bridges), set(range(len(cut.factors)))]
    legs = [first, *bridges, last]
    return [
        Term(Fraction(1), tuple(cut.factors[m] for m in sorted(after - before)), (left, right))
        for before, after, left, right in zip(reached, reached[1:], legs, legs[1:])
    ]


def symmetric_root(cut: Term, symmetries: Mapping[str, Symmetry]) -> Term:
    """The least symmetric matrix of which the cut is a power, or else the cut."""
    chain = chain_of(cut)
    word = [link.form(symmetries).codes for link in chain]
    for length in range(1, len(chain)):
        if word == word[:length] * (len(word) // length):
            factors = tuple(factor for link in chain[:length] for factor in link.factors)
            root = Term(cut.coefficient, factors, (cut.out[0], chain[length].out[0]))
            if (
                root.form(symmetries).codes
                == replace(root, out=root.out[::-1]).form(symmetries).codes
            ):
                return root
    return cut
