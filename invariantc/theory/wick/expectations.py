"""Expectations of terms: which recursion counts the pairings, and what each count weighs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from math import factorial, lcm, prod
from typing import Any, NamedTuple

from invariantc.graph.canonical import Symmetry, mode_groups
from invariantc.graph.dsl import Factor
from invariantc.graph.expression import Term
from invariantc.runtime.progress import progress
from invariantc.theory.ensembles import Ensemble, order_count
from invariantc.theory.polynomials import Algebra, Polynomial
from invariantc.theory.wick.averaging import (
    EXPONENT_BITS,
    MOVES_PER_TERM,
    Average,
    Monomials,
    Weight,
    vector_name,
)
from invariantc.theory.wick.effort import Effort, WarmUp, class_count, estimated_moves
from invariantc.theory.wick.states import Counts, state_of

_TITLE = "Pairing copies of the tensor"
_WARM_UP = WarmUp()


class RandomTensor(NamedTuple):
    """The size of each mode, and the law."""

    shape: tuple[Any, ...]
    ensemble: Ensemble


class WickAverage:
    """Over independent tensors, with results in an algebra that has their sizes and cumulants.

    Parameters
    ----------
    spikes
        How many the only tensor has. In noise that is not Gaussian, moments depend on a spike's
        vectors, and those are taken to be uniform on their spheres.
    joined
        The classes of modes that edges join, if there is just one operand.
    """

    def __init__(
        self,
        tensors: Mapping[str, RandomTensor],
        spikes: int,
        joined: Symmetry | None,
        are_graphs: bool,
        algebra: Algebra,
    ) -> None:
        self._tensors, self._spikes, self._algebra = dict(tensors), spikes, algebra
        self._only = next(iter(tensors.values())) if joined is not None else None
        self._joined = joined if are_graphs and joined else (0,) * len(joined or ())
        self._is_compiled = bool(
            self._only and self._only.shape and spikes < 2 and not self._only.ensemble.cumulants
        )
        self._vectors: dict[str, RandomTensor] = {}
        self._vector_modes = (0,) * max((len(each.shape) for each in tensors.values()), default=0)
        if self._only and self._only.ensemble.cumulants:
            self._vector_modes, sphere = self._joined, Ensemble((0,), "spherical")
            for mode, size in zip(self._joined, self._only.shape):
                self._vectors[vector_name(0, mode)] = RandomTensor((size,), sphere)
        self._variables: list[Hashable] = list(algebra.keys)

    def estimated_moves(self, products: int, vertices: int) -> float:
        """For the only tensor, from the size of the work alone."""
        assert self._only
        ensemble, has_spike = self._only.ensemble, self._spikes > 0
        moves = _estimate(products, vertices, ensemble, self._joined, has_spike)
        if ensemble.cumulants and has_spike:  # the vectors make most blocks differ
            moves *= 2 ** (vertices / 2)
        return moves if self._is_compiled else moves * MOVES_PER_TERM

    def value(self, terms: Sequence[Term], spikes: Sequence[int]) -> Polynomial:
        """With the vector of one of these spikes on each open leg, by default the first's."""
        if not self._is_compiled:
            return self._labelled(terms, spikes)
        vertices = max((len(term.factors) for term in terms), default=0)
        if not _WARM_UP.suits(self.estimated_moves(len(terms), vertices)):
            return self._compiled(terms)
        with _WARM_UP.spending():
            return self._labelled(terms, spikes)

    def _labelled(self, terms: Sequence[Term], spikes: Sequence[int]) -> Polynomial:
        capped = []
        for term in terms:
            modes = {k: mode for f in term.factors for mode, k in zip(self._vector_modes, f.labels)}
            vectors = (
                Factor(vector_name(spike, modes.get(leg, 0)), (leg,))
                for spike, leg in zip(spikes or [0] * len(term.out), term.out)
            )
            capped.append(Term(term.coefficient, (*term.factors, *vectors)))
        return sum((weight for _, weight in self.terms(capped)), self._algebra.zero)

    def terms(
        self, terms: Sequence[Term], is_ordering: bool = False
    ) -> list[tuple[Term, Polynomial]]:
        """Those that are left in the other operands, each with its coefficient."""
        scale = lcm(*(Fraction(term.coefficient).denominator for term in terms))
        weighted = [(term, {0: int(term.coefficient * scale)}) for term in terms]
        for name, tensor in (self._tensors | self._vectors).items():
            monomials = self._monomials(name, tensor)
            average = Average(name, tensor.ensemble, monomials, self._vector_modes, is_ordering)
            with progress(_TITLE, 1) as show:
                weighted = average.of(weighted, show)
        return [(term, self._weighed(weight) / scale) for term, weight in weighted]

    def _compiled(self, terms: Iterable[Term]) -> Polynomial:
        assert self._only
        [name], (shape, ensemble) = self._tensors, self._only
        by_degree: dict[int, dict[bytes, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
        for term in terms:
            stars = [factor.is_conjugate for factor in term.factors if ensemble.is_complex]
            state = state_of([factor.labels for factor in term.factors], term.out, stars)
            by_degree[len(term.factors)][state] += Fraction(term.coefficient)
        total, by = self._algebra.zero, self._monomials(name, self._only)
        variables = [sum(by.spikes), *by.sizes, *by.traces]
        sizes = tuple(map(shape.index, shape))
        for degree, weights in by_degree.items():
            scale = lcm(*(weight.denominator for weight in weights.values()))
            whole = tuple((state, int(weight * scale)) for state, weight in weights.items())
            counts = _counts(whole, ensemble, self._spikes > 0, sizes, self._joined)
            weight: Weight = {}
            for powers, count in counts.items():
                noise = (degree - powers[0]) // 2 * (2 * by.copy + by.join)
                weight[noise + sum(map(int.__mul__, powers, variables))] = count
            total = total + self._weighed(weight) / scale
        return total

    def _monomial(self, key: Hashable) -> int:
        if key not in self._variables:
            self._variables.append(key)
        return 1 << EXPONENT_BITS * self._variables.index(key)

    def _monomials(self, name: str, tensor: RandomTensor) -> Monomials:
        """Beside the algebra's variables, they count what ``_weight`` turns into a factor."""
        of, is_noise = self._monomial, name in self._tensors
        cumulants = enumerate(tensor.ensemble.cumulants, 3)
        return Monomials(
            of((name, "copy", 0)) + of("sigma") * is_noise,
            of((name, "join", 0)),
            [of(("size", size)) for size in tensor.shape],
            [of((name, "trace", k)) for k in range(tensor.ensemble.most_traces)],
            [of(("spike", k)) for k in range(self._spikes * is_noise)],
            [of(("value", c)) + of((name, "block", size)) if c else 0 for size, c in cumulants],
        )

    def _weighed(self, weight: Weight) -> Polynomial:
        own, mask = len(self._algebra.keys), 2**EXPONENT_BITS - 1
        shifts = range(0, EXPONENT_BITS * own, EXPONENT_BITS)
        groups: dict[int, Counts] = defaultdict(dict)
        for monomial, count in weight.items():
            groups[monomial >> EXPONENT_BITS * own][
                tuple([monomial >> k & mask for k in shifts])
            ] = count
        total = self._algebra.zero
        for rest, counts in groups.items():
            part = self._algebra.polynomial(counts)
            for position, key in enumerate(self._variables[own:]):
                if power := rest >> EXPONENT_BITS * position & mask:
                    part = part / self._divisor(key, power)
            total = total + part
        return total

    def _divisor(self, key: Any, power: int) -> Polynomial:
        name, kind, number = key
        shape, ensemble = (self._tensors | self._vectors)[name]
        if kind in ("join", "block"):
            return (ensemble.orders if kind == "join" else factorial(number - 1)) ** power
        if ensemble.is_polynomial:
            return 1
        sizes = [self._algebra["size", size] for size in shape]
        if kind == "copy":
            return ensemble.norm_moment(prod(sizes), power)
        return ensemble.trace_weights(sizes[0])[number] ** -power


def _estimate(
    products: int, vertices: int, ensemble: Ensemble, joined: Symmetry, spike: bool
) -> float:
    symmetry = ensemble.unsigned_symmetry if spike else ensemble.symmetry
    moves = estimated_moves(products, vertices, symmetry, joined, spike)
    return moves * len(ensemble.propagator) / order_count(symmetry)


@lru_cache(maxsize=1024)
def _counts(
    weights: tuple[tuple[bytes, int], ...],
    ensemble: Ensemble,
    spike: bool,
    sizes: Symmetry,
    joined: Symmetry,
) -> Counts:
    from invariantc.theory.wick.recursion import recursion  # only now, since it loads Numba

    is_cube, top = len(set(sizes)) == 1, len(weights[0][0]) // (len(sizes) + ensemble.is_complex)
    symmetry = ensemble.unsigned_symmetry if spike else ensemble.symmetry
    recolourings = factorial(len(sizes)) if is_cube and not mode_groups(ensemble.symmetry) else 1

    def classes(left: int) -> float:
        count = class_count(left, spike * (top - left), symmetry, joined, ensemble.is_complex)
        return count / recolourings

    most = _estimate(len(weights), top, ensemble, joined, spike)
    gaussian = replace(ensemble, kind="complex") if ensemble.is_complex else ensemble
    with progress(_TITLE, 1) as show:
        effort = Effort(
            lambda left: (left - 1) * len(ensemble.propagator) + spike, classes, show, most
        )
        return recursion(gaussian, spike, is_cube).expectation(dict(weights), sizes, effort)
