"""The average over one operand among others, in any ensemble, as a sum of the terms that are left.

This is the Wick recursion on labelled terms, for what the compiled one cannot hold: other operands,
several spikes, and cumulants. One copy opens a block, which takes in further copies one at a time
and closes with the cumulant of its size. Isomorphic terms are added up after each step.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term
from invariantc.theory.ensembles import Ensemble, Pairing, is_odd
from invariantc.theory.wick.effort import Effort, class_count

EXPONENT_BITS = 16  # of each variable in a monomial, which is one integer so that products add
MOVES_PER_TERM = 200  # a canonical form in Python takes as long as so many compiled moves

_RANDOM, _BLOCK, _VECTOR = "~", "#", "|"  # start the names of factors that no user can write

Weight = dict[int, int]
"""A polynomial, by monomial."""
WeightedTerm = tuple[Term, Weight]


def vector_name(spike: int, mode: int) -> str:
    """The operand that stands for a spike's unit vector. Those of two spikes are orthogonal."""
    return f"{_VECTOR}{spike},{mode}"


class Monomials(NamedTuple):
    """What the steps of an average multiply a weight by.

    Attributes
    ----------
    copy, join
        A copy of the noise, and one that is not the first of its block.
    sizes, traces, spikes
        A closed index of each mode, each trace weight, and each spike's strength.
    cumulants
        A block of each size from 3: its cumulant, over the orders in which its copies can come.
    """

    copy: int
    join: int
    sizes: Sequence[int]
    traces: Sequence[int]
    spikes: Sequence[int]
    cumulants: Sequence[int]


@dataclass(frozen=True)
class Average:
    """Over the operand of this name.

    Attributes
    ----------
    vector_modes
        For each mode, that after which the spikes' vectors are named.
    is_ordering
        Wick ordering: a copy may also stay as it is, and each pair counts as -1.
    """

    name: str
    ensemble: Ensemble
    monomials: Monomials
    vector_modes: Symmetry = ()
    is_ordering: bool = False

    def of(
        self, terms: Iterable[WeightedTerm], show: Callable[[float], None]
    ) -> list[WeightedTerm]:
        """The terms that are left, with their weights. Their coefficients are ignored."""
        levels: dict[int, dict[Hashable, WeightedTerm]] = {}
        for term, weight in terms:
            factors = (
                Factor(_RANDOM * (f.operand == self.name) + f.name, f.labels) for f in term.factors
            )
            self._add(levels, Term(Fraction(1), tuple(factors), term.out), weight)
        ensemble, top = self.ensemble, max(levels, default=0)
        effort = Effort(
            lambda left: MOVES_PER_TERM * left * len(ensemble.propagator),
            lambda left: class_count(
                left, top - left, ensemble.symmetry, (0,) * len(ensemble.symmetry)
            ),
            show,
        )
        for left in range(top, 0, -1):
            if states := levels.pop(left, None):
                effort.level(left, len(states))
                for term, weight in states.values():
                    for following, sign, monomial in self._moves(term):
                        self._add(levels, following, weight, sign, monomial)
                    effort.tick(MOVES_PER_TERM * left * len(ensemble.propagator))
        return list(levels.get(0, {}).values())

    def _add(
        self,
        levels: dict[int, dict[Hashable, WeightedTerm]],
        term: Term,
        weight: Weight,
        sign: int = 1,
        monomial: int = 0,
    ) -> None:
        """A term is kept in its canonical labels and order, so that like terms go on alike."""
        if (reduced := _without_inner_products(term)) is None:
            return
        ensemble, random = self.ensemble, _RANDOM + self.name
        may_be_signal = self.monomials.spikes or self.is_ordering  # which has no sign to change
        symmetry = ensemble.unsigned_symmetry if may_be_signal else ensemble.symmetry
        form = reduced.form({random: symmetry})
        numbers = {label: number for number, label in enumerate(form.labels)}
        factors = []
        for name, labels in reduced.factors:
            row = [numbers[label] for label in labels]
            for modes in mode_groups(symmetry) if name == random else ():
                own = [row[mode] for mode in modes]
                sign *= -1 if ensemble.is_signed and is_odd(own) else 1
                for mode, number in zip(modes, sorted(own)):
                    row[mode] = number
            factors.append((row, name))
        level = levels.setdefault(sum(name[0] in (_RANDOM, _BLOCK) for _, name in factors), {})
        if form.codes not in level:
            rows = (Factor(name, tuple(map(str, row))) for row, name in sorted(factors))
            out = tuple(str(numbers[label]) for label in reduced.out)
            level[form.codes] = Term(Fraction(1), tuple(rows), out), {}
        total = level[form.codes][1]
        for own_monomial, count in weight.items():
            total[own_monomial + monomial] = total.get(own_monomial + monomial, 0) + sign * count

    def _moves(self, term: Term) -> Iterator[tuple[Term, int, int]]:
        """From the open block or else the first copy: the next term, a sign and a monomial."""
        by, factors = self.monomials, list(term.factors)
        waiting = [f for f in factors if f.name[0] == _BLOCK] or [
            f for f in factors if f.name[0] == _RANDOM
        ]
        factors.remove(first := waiting[0])
        size = int(first.name[1:]) + 1 if first.name[0] == _BLOCK else 2
        if size == 2:
            if self.is_ordering:
                yield replace(term, factors=(*factors, Factor(first.name[1:], first.labels))), 1, 0
            for spike, strength in enumerate(by.spikes):
                names = (vector_name(spike, mode) for mode in self.vector_modes)
                vectors = (Factor(name, (label,)) for name, label in zip(names, first.labels))
                yield replace(term, factors=(*factors, *vectors)), 1, strength
        cumulant = by.cumulants[size - 3] if size > 2 else 0
        taken = by.join + by.copy * (2 if size == 2 else 1)
        for other, ways in Counter(f for f in factors if f.name[0] == _RANDOM).items():
            if self.ensemble.is_complex and other.is_conjugate == first.is_conjugate:
                continue
            rest = factors.copy()
            rest.remove(other)
            for pairing in self.ensemble.propagator:
                joined = _joined(first.labels + other.labels, pairing)
                left = replace(term, factors=tuple(rest)).renamed(joined)
                sign = ways * (-1 if pairing.is_odd != self.is_ordering else 1)
                monomial = taken + sum(by.traces[: pairing.traces])
                labels = tuple(joined[label] for label in first.labels)
                if size < len(by.cumulants) + 2:
                    block = Factor(f"{_BLOCK}{size}", labels)
                    yield replace(left, factors=(*left.factors, block)), sign, monomial
                if size == 2 or self.ensemble.cumulants[size - 3]:
                    ends = zip(first.labels + other.labels, [*by.sizes, *by.sizes])
                    closed = {joined[label]: each for label, each in ends}
                    loops = sum(closed[label] for label in closed.keys() - left.labels)
                    yield left, sign, monomial + cumulant + loops


def _joined(labels: Sequence[str], pairing: Pairing) -> Mapping[str, str]:
    """One name for the labels that a term of the propagator makes equal."""
    names = {label: label for label in labels}
    for first, second in pairing.joins:
        kept, dropped = names[labels[first]], names[labels[second]]
        names = {label: kept if name == dropped else name for label, name in names.items()}
    return names


def _without_inner_products(term: Term) -> Term | None:
    """Two spikes' vectors alone on an index give 1 if they are the same, and else no term."""
    if not (vectors := [factor for factor in term.factors if factor.name[0] == _VECTOR]):
        return term
    ends = Counter(label for factor in term.factors for label in factor.labels)
    pairs = {
        k for k, count in Counter(f.labels for f in vectors).items() if count == ends[k[0]] == 2
    }
    if len({factor for factor in vectors if factor.labels in pairs}) > len(pairs):
        return None
    return replace(term, factors=tuple(f for f in term.factors if f.labels not in pairs))
