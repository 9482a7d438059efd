"""Canonical forms of networks of labelled factors.

This is the package's isomorphism test. It decides when graphs are equal, when terms are added up,
and when the compiler may share a sub-contraction.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import factorial, prod
from typing import Any, Generic, NamedTuple, TypeVar

L = TypeVar("L", bound=Hashable)

_FEW_ROOTS = 16  # factors; with more, walking from each costs far more than comparing their marks

Mark = tuple[int, ...]
"""A label's colour, which isomorphisms must preserve."""

Symmetry = tuple[int, ...]
"""For each mode of a tensor, the lowest mode with which it may be exchanged."""

Row = tuple[str, tuple[int, ...]]
Code = tuple[tuple[Row, ...], tuple[Mark, ...]]
"""A connected network with its labels numbered from 0: its factors, and each label's mark."""


class CanonicalForm(NamedTuple, Generic[L]):
    """The canonical form of a network.

    Attributes
    ----------
    codes
        One per connected component, sorted. Equal exactly for isomorphic networks.
    labels
        The network's labels in canonical order: pairing them off gives an isomorphism.
    automorphisms
        The number of ways to permute labels and factors that leave the network as it is.
    images
        The images of ``labels`` under some automorphisms. Empty unless the network is connected.
    """

    codes: tuple[Code, ...]
    labels: tuple[L, ...]
    automorphisms: int
    images: tuple[tuple[L, ...], ...] = ()


def canonical_form(
    factors: Sequence[tuple[str, tuple[L, ...]]],
    marks: Mapping[L, Mark] | None = None,
    symmetries: Mapping[str, Symmetry] | None = None,
) -> CanonicalForm[L]:
    """Canonicalise factors, each an operand's name and its labels.

    Examples
    --------
    >>> first = canonical_form([("T", ("i", "j")), ("T", ("j", "i"))])
    >>> second = canonical_form([("T", ("a", "b")), ("T", ("a", "b"))])
    >>> first.codes == second.codes
    False
    """
    marks, symmetries = marks or {}, symmetries or {}
    incidence = _incidence(labels for _, labels in factors)
    forms = []
    for members in _components([labels for _, labels in factors], incidence):
        part = [factors[member] for member in members]
        if all(_is_ordered(symmetries.get(name)) for name, _ in part) and all(
            len(incidence[label]) <= 2 for _, labels in part for label in labels
        ):
            forms.append(_least_walk(factors, members, incidence, marks))
        else:
            forms.append(_RefinementSearch(part, marks, symmetries).form())
    if len(forms) == 1:
        return forms[0]
    forms.sort(key=lambda form: form.codes)
    codes = tuple(form.codes[0] for form in forms)
    return CanonicalForm(
        codes,
        tuple(label for form in forms for label in form.labels),
        prod(form.automorphisms for form in forms) * _permutation_count(codes),
    )


def components(vertices: Sequence[Iterable[L]]) -> list[list[int]]:
    """Group the positions of ``vertices`` that are joined through shared labels."""
    return _components(vertices, _incidence(vertices))


def joined_modes(order: int, groups: Iterable[Iterable[int]]) -> Symmetry:
    """Name each mode by the lowest one to which a chain of ``groups`` joins it."""
    lowest = list(range(order))
    for group in groups:
        classes = {lowest[mode] for mode in group}
        lowest = [min(classes) if name in classes else name for name in lowest]
    return tuple(lowest)


def mode_groups(symmetry: Symmetry) -> tuple[tuple[int, ...], ...]:
    """The sets of two or more modes that ``symmetry`` joins."""
    groups = (
        tuple(mode for mode, name in enumerate(symmetry) if name == lowest)
        for lowest in sorted(set(symmetry))
    )
    return tuple(group for group in groups if len(group) > 1)


def _is_ordered(symmetry: Symmetry | None) -> bool:
    return symmetry is None or len(set(symmetry)) == len(symmetry)


def _permutation_count(items: Iterable[Hashable]) -> int:
    return prod(map(factorial, Counter(items).values()))


def _incidence(vertices: Iterable[Iterable[L]]) -> dict[L, list[int]]:
    incidence: dict[L, list[int]] = {}
    for position, labels in enumerate(vertices):
        for label in labels:
            incidence.setdefault(label, []).append(position)
    return incidence


def _components(
    vertices: Sequence[Iterable[L]], incidence: Mapping[L, list[int]]
) -> list[list[int]]:
    seen: set[int] = set()
    found, unfollowed = [], dict(incidence)
    for start in range(len(vertices)):
        if start not in seen:
            seen.add(start)
            members = [start]
            for member in members:
                for label in vertices[member]:
                    for other in unfollowed.pop(label, ()):
                        if other not in seen:
                            seen.add(other)
                            members.append(other)
            found.append(sorted(members))
    return found


def _least_walk(
    factors: Sequence[tuple[str, tuple[L, ...]]],
    roots: Sequence[int],
    incidence: Mapping[L, list[int]],
    marks: Mapping[L, Mark],
) -> CanonicalForm[L]:
    """The least breadth-first code; with ordered slots and two-ended labels, a root fixes it."""
    if marks and len(roots) > _FEW_ROOTS:
        own = [[marks.get(label, ()) for label in factors[root][1]] for root in roots]
        greatest = max(own)  # which an isomorphism preserves
        roots = [root for root, each in zip(roots, own) if each == greatest]
    best: list[Row] = []
    best_marks: tuple[Mark, ...] = ()
    ties: list[tuple[L, ...]] = []
    for root in roots:
        numbers: dict[L, int] = {}
        queue, seen = [root], {root}
        rows: list[Row] = []
        tied = bool(best)
        for position in queue:
            name, labels = factors[position]
            numbered = []
            for label in labels:
                number = numbers.get(label)
                if number is None:
                    number = numbers[label] = len(numbers)
                    for other in incidence[label]:
                        if other not in seen:
                            seen.add(other)
                            queue.append(other)
                numbered.append(number)
            row = (name, tuple(numbered))
            if tied and row != best[len(rows)]:
                if row > best[len(rows)]:
                    break
                tied = False
            rows.append(row)
        else:
            marked = tuple([marks.get(label, ()) for label in numbers])
            if not tied or marked < best_marks:
                best, best_marks, ties = rows, marked, [tuple(numbers)]
            elif marked == best_marks:
                ties.append(tuple(numbers))
    return CanonicalForm(((tuple(best), best_marks),), ties[0], len(ties), tuple(ties[1:]))


def _ranks(values: Sequence[Any]) -> list[int]:
    rank = {value: position for position, value in enumerate(sorted(set(values)))}
    return [rank[value] for value in values]


class _RefinementSearch(Generic[L]):
    """Individualisation and refinement, as in nauty, for symmetric slots and hyperedges.

    Colour refinement partitions the labels. Where a cell has several, each is individualised in
    turn, except those that a known automorphism maps to one already tried.
    """

    def __init__(
        self,
        factors: Sequence[tuple[str, tuple[L, ...]]],
        marks: Mapping[L, Mark],
        symmetries: Mapping[str, Symmetry],
    ) -> None:
        self.labels = list(dict.fromkeys(label for _, labels in factors for label in labels))
        self.marks = [marks.get(label, ()) for label in self.labels]
        number = {label: position for position, label in enumerate(self.labels)}
        self.factors = [
            (name, symmetries.get(name) or range(len(labels)), [number[label] for label in labels])
            for name, labels in factors
        ]
        self.ends: list[list[tuple[int, int]]] = [[] for _ in self.labels]
        for position, (_, slots, labels) in enumerate(self.factors):
            for slot, label in zip(slots, labels):
                self.ends[label].append((slot, position))
        self.leaves: dict[Code, list[int]] = {}
        self.generators: list[list[int]] = []

    def form(self) -> CanonicalForm[L]:
        code, count = self._explore(self._refine(_ranks(self.marks)), ())
        labels = tuple(self.labels[label] for label in self.leaves[code])
        images = (
            tuple(self.labels[generator[k]] for k in self.leaves[code])
            for generator in self.generators
        )
        return CanonicalForm((code,), labels, count * _permutation_count(code[0]), tuple(images))

    def _refine(self, colours: list[int]) -> list[int]:
        while max(colours) + 1 < len(colours):
            kinds = _ranks(
                [
                    (name, *sorted(zip(slots, [colours[label] for label in labels])))
                    for name, slots, labels in self.factors
                ]
            )
            refined = _ranks(
                [
                    (colour, *sorted([(slot, kinds[position]) for slot, position in ends]))
                    for colour, ends in zip(colours, self.ends)
                ]
            )
            if refined == colours:
                break
            colours = refined
        return colours

    def _individualise(self, colours: list[int], chosen: int) -> list[int]:
        tie = colours[chosen]
        return self._refine(
            [colour + (colour >= tie and label != chosen) for label, colour in enumerate(colours)]
        )

    @staticmethod
    def _target_cell(colours: list[int]) -> list[int]:
        tied = [colour for colour, count in Counter(colours).items() if count > 1]
        first = min(tied, default=None)
        return [label for label, colour in enumerate(colours) if colour == first]

    def _leaf(self, colours: list[int]) -> Code:
        """Break the remaining ties arbitrarily; a code seen before yields an automorphism."""
        while tie := self._target_cell(colours):
            colours = self._individualise(colours, tie[0])
        rows = []
        for name, slots, labels in self.factors:
            row = [0] * len(labels)
            ordered = sorted(zip(slots, [colours[label] for label in labels]))
            for mode, (_, colour) in zip(sorted(range(len(row)), key=slots.__getitem__), ordered):
                row[mode] = colour
            rows.append((name, tuple(row)))
        order = sorted(range(len(colours)), key=colours.__getitem__)
        code = tuple(sorted(rows)), tuple(self.marks[label] for label in order)
        known = self.leaves.setdefault(code, order)
        if known != order:
            self.generators.append([known[colour] for colour in colours])
        return code

    def _equivalent(self, label: int, tried: Iterable[int], fixed: Sequence[int]) -> int | None:
        stabiliser = [
            generator
            for generator in self.generators
            if all(generator[point] == point for point in fixed)
        ]
        orbit = [label]
        for point in orbit:
            orbit.extend({generator[point] for generator in stabiliser}.difference(orbit))
        return next((other for other in tried if other in orbit), None)

    def _explore(self, colours: list[int], fixed: tuple[int, ...]) -> tuple[Code, int]:
        """The least code below this colouring, and the number of leaves that reach it."""
        tie = self._target_cell(colours)
        if not tie:
            return self._leaf(colours), 1
        results: dict[int, tuple[Code, int]] = {}
        for label in tie:
            equivalent = self._equivalent(label, results, fixed)
            if equivalent is None:
                child = self._individualise(colours, label)
                if results:
                    self._leaf(child)
                    equivalent = self._equivalent(label, results, fixed)
            results[label] = (
                self._explore(child, (*fixed, label)) if equivalent is None else results[equivalent]
            )
        least = min(code for code, _ in results.values())
        return least, sum(count for code, count in results.values() if code == least)
