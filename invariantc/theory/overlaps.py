"""The overlap of a cut's top eigenvector with the spike: laws for large n, on exact moments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

from invariantc.errors import GraphError, InvariantError, ShapeError, number_between
from invariantc.graph.canonical import components
from invariantc.graph.expression import Algebraic, Term, terms_of
from invariantc.theory.asymptotics import leading_bisector, leading_threshold
from invariantc.theory.law import at, checked_chances, first_crossing, ratio_to_root
from invariantc.theory.matrices import OpenMoments, checked_cut, joined
from invariantc.theory.model import SpikedModel, Statistic, model_of
from invariantc.theory.power import PowerCurve
from invariantc.theory.thresholds import Threshold, growing_model


class _OutlierEigenvalue:
    """A matrix of full rank, whose top eigenvalue leaves the bulk at the BBP transition."""

    has_bulk = True

    def __init__(self, model: SpikedModel, cut: Statistic) -> None:
        moments = OpenMoments(model, [cut])
        parts, size = moments.parts(cut), moments.size
        self._model, self._size = model, model.shape[moments.mode]
        self._parts = parts.spike, parts.across.exquo(size - 1), parts.bulk.exquo(size - 1)
        self._in_beta = list(map(model.in_beta, self._parts)) if model.is_numeric else []
        self._is_gram = len(set(model.symmetry)) == model.order and _is_gram(cut)
        law = "spiked-matrix law" if self._is_gram else "law of an eigenvalue that leaves the bulk"
        self.method = f"the {law}, which holds for large n, with exact moments"

    def overlap(self, strength: float) -> float:
        theta, across, bulk = (at(part, strength) for part in self._in_beta)
        size = int(self._size)
        others = size if self._is_gram else size - 1  # the spiked-matrix law counts v's own too
        margin = theta * abs(theta) - bulk * Fraction(others, size)
        return math.sqrt(margin / (margin + across * others)) if margin > 0 else 0.0

    def asymptotic(self, overlap: float) -> Any:
        odds = Fraction(str(overlap)) ** 2 / (1 - Fraction(str(overlap)) ** 2)
        theta, across, bulk = map(self._model.expression, self._parts)
        return leading_threshold(theta, (bulk + odds * self._size * across).expand(), 0, 1)


class _Bisector:
    """A cut across a bridge is x y', and the top eigenvector of x y' + y x' bisects x and y."""

    has_bulk = False
    method = "the law of a matrix of rank one, which holds for large n, with exact moments"

    def __init__(self, model: SpikedModel, x: Statistic, y: Statistic) -> None:
        moments = OpenMoments(model, [x, y])
        self._model = model
        inner = [moments.closed(pair, [(0, 1)]) for pair in ((x, x), (y, y), (x, y))]
        self._parts = [moments.closed([x]), moments.closed([y]), *inner]
        self._in_beta = list(map(model.in_beta, self._parts)) if model.is_numeric else []

    def overlap(self, strength: float) -> float:
        x, y, xx, yy, xy = (at(part, strength) for part in self._in_beta)
        length = math.sqrt(2 + 2 * ratio_to_root(xy, xx * yy))
        return (ratio_to_root(x, xx) + ratio_to_root(y, yy)) / length

    def asymptotic(self, overlap: float) -> Any:
        x, y, xx, yy, xy = map(self._model.expression, self._parts)
        if xx == yy == xy:
            odds = overlap / math.sqrt(1 - overlap**2)
            return leading_threshold(x, (xx - x**2).expand(), 0, odds)
        return leading_bisector((x, y), (xx, yy), xy, overlap)


def _is_gram(cut: Statistic) -> bool:
    if len(cut) > 1 or len(cut[0].factors) != 2:
        return False
    return sum(a != b for a, b in zip(*(factor.labels for factor in cut[0].factors))) == 1


def _law(model: SpikedModel, cut: Statistic) -> _OutlierEigenvalue | _Bisector:
    if model.shape[OpenMoments(model, [cut]).mode] == 1:
        raise ShapeError("the legs have size 1, so there is no direction to recover.")
    if not model.collected(cut):
        raise GraphError("the expression is zero, so it says nothing of the spike.")
    if len(cut) > 1:
        return _OutlierEigenvalue(model, cut)
    term = cut[0].open_part()
    sides = [
        tuple(term.factors[member] for member in members)
        for members in components([factor.labels for factor in term.factors])
    ]
    if len(sides) == 1:
        return _OutlierEigenvalue(model, [term])
    if term.coefficient <= 0:
        raise GraphError(
            "this matrix is not a positive multiple of a cut, so the spike is not on top."
        )
    x, y = (replace(term, coefficient=Fraction(1), factors=side) for side in sides)
    return _Bisector(model, _with_own_leg(x), _with_own_leg(y))


def _with_own_leg(side: Term) -> Statistic:
    labels = {label for factor in side.factors for label in factor.labels}
    return [replace(side, out=tuple(leg for leg in side.out if leg in labels))]


def recovery_threshold(
    cut: Algebraic, shape: Sequence[Any] | None = None, noise: str = "iid", overlap: float = 0.9
) -> Threshold:
    """The beta at which the top eigenvector of a symmetrised cut has this overlap with the spike.

    That is the start of ``recover``, before any refinement, in the mode of the cut's legs.
    ``shape`` and ``noise`` are as for :func:`threshold`.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.recovery_threshold(ic.melon().cut("a"), shape=(100, 100, 100))
    Threshold(beta=50.17..., asymptotic=1.515*n**0.75)
    """
    overlap = number_between(overlap, "overlap", 0, 1)
    model = model_of([checked_cut(terms_of(cut))], shape, noise, spike=True)
    law = _law(model, cut.terms)
    if not model.is_numeric:
        return Threshold(law.asymptotic(overlap), law.method, None)
    finite = first_crossing(lambda strength: law.overlap(strength) - overlap)
    growing = _law(growing_model(model, cut.terms), cut.terms)
    return Threshold(growing.asymptotic(overlap), law.method, finite)


@dataclass(frozen=True)
class Phase:
    """What a cut makes of a spike of one strength.

    Attributes
    ----------
    name
        ``"recovery"`` if the overlap is as high as was asked. Otherwise ``"detection only"`` if
        the power is, or if the eigenvalue stands out. Otherwise ``"nothing"``.
    power
        Of the test on the cut's trace, which is its closed graph.
    stands_out
        Whether the spike's eigenvalue has left the bulk. A cut of rank one has no bulk.
    overlap
        Of the top eigenvector with the spike.
    """

    name: Literal["nothing", "detection only", "recovery"]
    power: float
    stands_out: bool
    overlap: float

    def __str__(self) -> str:
        return f"{self.name} (power {self.power:.3f}, overlap {self.overlap:.3f})"


def phase(
    cut: Algebraic,
    beta: float,
    shape: Sequence[int],
    noise: str = "iid",
    alpha: float = 0.01,
    power: float = 0.9,
    overlap: float = 0.9,
) -> Phase:
    """Whether a cut sees nothing of a spike, only detects it, or recovers it.

    ``beta`` is in units of sigma. The other arguments are those of :func:`threshold` and
    :func:`recovery_threshold`.

    Examples
    --------
    >>> import invariantc as ic
    >>> [ic.phase(ic.melon().cut("a"), beta, (100, 100, 100)).name for beta in (20, 40, 60)]
    ['nothing', 'detection only', 'recovery']
    """
    if (beta := number_between(beta, "beta", -math.inf)) < 0:
        raise InvariantError(f"beta must not be negative; got {beta:g}.")
    alpha, power = checked_chances(alpha, power)
    overlap = number_between(overlap, "overlap", 0, 1)
    model = model_of([checked_cut(terms_of(cut))], shape, noise, spike=True)
    if not model.is_numeric:
        raise ShapeError("a phase needs a numeric shape, such as shape=(100, 100, 100).")
    law = _law(model, cut.terms)
    trace = [joined(term, [(0, 1)])[0] for term in cut.terms if term.factors]
    found_power, found_overlap = PowerCurve(model, trace, alpha).power(beta), law.overlap(beta)
    stands_out = law.has_bulk and found_overlap > 0
    if found_overlap >= overlap:
        return Phase("recovery", found_power, stands_out, found_overlap)
    is_seen = stands_out or found_power >= power
    return Phase("detection only" if is_seen else "nothing", found_power, stands_out, found_overlap)
