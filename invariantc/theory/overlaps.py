"""The overlap of a cut's top eigenvector with the spike: laws for large n, on exact moments."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Real
from typing import Any, Literal

import sympy

from invariantc.errors import GraphError, InvariantError, ShapeError, number_between
from invariantc.graph.canonical import components, mode_groups
from invariantc.graph.chains import chain_of, symmetric_root
from invariantc.graph.expression import Algebraic, Term, degree_of, real_terms
from invariantc.summaries.summary import Record
from invariantc.theory.asymptotics import leading_bisector, leading_threshold
from invariantc.theory.ensembles import NoiseLike
from invariantc.theory.law import at, checked_chances, first_crossing, ratio_to_root
from invariantc.theory.matrices import OpenMoments, checked_cut, joined
from invariantc.theory.model import SpikedModel, Statistic, spiked_model
from invariantc.theory.power import PowerCurve
from invariantc.theory.series import leading
from invariantc.theory.symbols import n
from invariantc.theory.thresholds import Threshold, growing_model

_MOST_SCATTER = 0.28  # of the spike's eigenvalue; simulation then puts thresholds 5% higher
_LARGE_SIZE = 100  # from which a user would trust a law for large n


class _OutlierEigenvalue:
    """A matrix of full rank, whose top eigenvalue leaves the bulk at the BBP transition."""

    has_bulk = True

    def __init__(self, model: SpikedModel, cut: Statistic) -> None:
        moments = OpenMoments(model, [cut])
        parts, size = moments.parts(cut), moments.size
        self._model, self._size = model, moments.length
        self._parts = (
            parts.spike,
            *(model.algebra.quotient(part, size - 1) for part in (parts.across, parts.bulk)),
        )
        self._in_beta = list(map(model.in_beta, self._parts)) if model.is_numeric else []
        self._is_classical = _is_gram(model, cut) or degree_of(cut) == 1
        law = (
            "spiked-matrix law"
            if self._is_classical
            else "law of an eigenvalue that leaves the bulk"
        )
        self.method = f"the {law}, which holds for large n, with exact moments"
        self._along = parts.along

    def doubt(self, strength: float) -> str:
        """Why the law fails at this size, if it does: it takes theta as certain."""
        theta, along = (
            at(self._in_beta[0], strength),
            at(self._model.in_beta(self._along), strength),
        )
        if not theta or along <= (_MOST_SCATTER * theta) ** 2:
            return ""
        return (
            f"the law does not apply at this size, where the spike's eigenvalue scatters by "
            f"{math.sqrt(along / theta**2):.0%}, and the true threshold is higher"
        )

    def overlap(self, strength: float) -> float:
        margin, scatter = self._margin(strength)
        return math.sqrt(margin / (margin + scatter)) if margin > 0 else 0.0

    def excess(self, strength: float, overlap: float) -> float:
        """Passes zero where the overlap is reached, or for none where the eigenvalue leaves."""
        margin, scatter = self._margin(strength)
        return float(margin / (abs(margin) + scatter or 1)) - overlap**2

    def _margin(self, strength: float) -> tuple[Fraction, Fraction]:
        theta, across, bulk = (at(part, strength) for part in self._in_beta)
        size = int(self._size)
        others = size if self._is_classical else size - 1  # that law counts v's own direction too
        return theta * abs(theta) - bulk * Fraction(others, size), across * others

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

    def excess(self, strength: float, overlap: float) -> float:
        return self.overlap(strength) - overlap

    def doubt(self, strength: float) -> str:
        return ""

    def asymptotic(self, overlap: float) -> Any:
        if not overlap:  # with no bulk to leave, any spike turns the eigenvector a little
            return sympy.Integer(0)
        x, y, xx, yy, xy = map(self._model.expression, self._parts)
        if xx == yy == xy:
            odds = overlap / math.sqrt(1 - overlap**2)
            return leading_threshold(x, (xx - x**2).expand(), 0, odds)
        return leading_bisector((x, y), (xx, yy), xy, overlap)


def _is_gram(model: SpikedModel, cut: Statistic) -> bool:
    if mode_groups(model.ensemble.symmetry) or len(cut) > 1 or len(cut[0].factors) != 2:
        return False
    return sum(a != b for a, b in zip(*(factor.labels for factor in cut[0].factors))) == 1


def _law(model: SpikedModel, cut: Statistic) -> _OutlierEigenvalue | _Bisector:
    if OpenMoments(model, [cut]).length == 1:
        raise ShapeError("the legs have size 1, so there is no direction to recover.")
    if not (cut := [term for term in model.collected(cut) if term.factors]):
        raise GraphError("the expression is zero, so it says nothing of the spike.")
    if len(cut) > 1:
        return _outlier_law(model, cut)
    term = cut[0].open_part()
    sides = [
        tuple(term.factors[member] for member in members)
        for members in components([factor.labels for factor in term.factors])
    ]
    if len(sides) == 1:
        symmetries = dict.fromkeys(model.tensors, model.ensemble.unsigned_symmetry)
        root = symmetric_root(term, symmetries)  # which has the same eigenvectors
        is_even = len(term.factors) // len(root.factors) % 2 == 0
        if is_even and _null_parts(model, root)[0].could_extract_minus_sign():
            raise GraphError(
                f"the law of the overlap does not apply to {term.einsum}: it is the square of a "
                "negative matrix, whose eigenvalues it reverses."
            )
        return _outlier_law(model, [root])
    if term.coefficient <= 0:
        raise GraphError(
            "this matrix is not a positive multiple of a cut, so the spike is not on top."
        )
    x, y = (replace(term, coefficient=Fraction(1), factors=side) for side in sides)
    return _Bisector(model, _with_own_leg(x), _with_own_leg(y))


def _outlier_law(model: SpikedModel, cut: Statistic) -> _OutlierEigenvalue:
    """The law needs a semicircle, which a matrix has if no single edge splits it.

    A product keeps that only if its other factors are nearly multiples of the identity.
    """
    for term in () if _is_gram(model, cut) else cut:
        if term.out[0] == term.out[1] or not term.open_part().factors:
            continue
        is_whole = len(components([factor.labels for factor in term.open_part().factors])) == 1
        chain = chain_of(term.open_part()) if is_whole else []
        if not chain or (chain[1:] and sum(not _is_near_identity(model, k) for k in chain) > 1):
            raise GraphError(
                f"the law of the overlap does not apply to {term.einsum}: it is a product of "
                "random matrices, whose eigenvalues do not fill a semicircle. Find its threshold "
                "by simulation, with spiked_tensor and recover."
            )
    return _OutlierEigenvalue(model, cut)


def _null_parts(model: SpikedModel, matrix: Term) -> tuple[Any, Any]:
    """For large n in pure noise: its multiple of the identity, and the rest's mean square."""
    null = SpikedModel([[matrix]], None, model.ensemble)
    parts = OpenMoments(null, [[matrix]]).parts([replace(matrix, coefficient=Fraction(1))])
    return leading(null.expression(parts.identity)), leading(null.expression(parts.bulk) / n)


def _is_near_identity(model: SpikedModel, matrix: Term) -> bool:
    identity, bulk = _null_parts(model, matrix)
    return bool(identity != 0 and (bulk / identity**2).as_coeff_exponent(n)[1] < 0)


def _with_own_leg(side: Term) -> Statistic:
    labels = {label for factor in side.factors for label in factor.labels}
    return [replace(side, out=tuple(leg for leg in side.out if leg in labels))]


def _checked_overlap(overlap: float) -> float:
    return (
        0.0
        if isinstance(overlap, Real) and overlap == 0
        else number_between(overlap, "overlap", 0, 1)
    )


def recovery_threshold(
    cut: Algebraic,
    shape: Sequence[Any] | None = None,
    noise: NoiseLike = "iid",
    overlap: float = 0.9,
) -> Threshold:
    """The beta at which the top eigenvector of a symmetrised cut has this overlap with the spike.

    That is the start of ``recover``, before any refinement, in the mode of the cut's legs.
    ``overlap=0`` gives the transition at which the eigenvalue leaves the bulk. ``shape`` and
    ``noise`` are as for :func:`threshold`. A cut that no law here describes is refused.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.recovery_threshold(ic.melon().cut("a"), shape=(100, 100, 100))
    Threshold(beta=50.17..., asymptotic=1.515*n**0.75)
    """
    overlap, terms = _checked_overlap(overlap), checked_cut(real_terms(cut))
    model = spiked_model([terms], shape, noise)
    law = _law(model, terms)
    if not model.is_numeric:
        return Threshold(law.asymptotic(overlap), law.method, None)
    finite = first_crossing(lambda strength: law.excess(strength, overlap))
    growing = _law(growing_model(model, terms), terms)
    doubt = law.doubt(finite) if overlap else ""
    if doubt and min(model.shape) >= _LARGE_SIZE:
        warnings.warn(f"For this cut {doubt}.", stacklevel=2)
    return Threshold(
        growing.asymptotic(overlap), "; ".join(filter(None, [law.method, doubt])), finite
    )


@dataclass(frozen=True)
class Phase(Record):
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
    noise: NoiseLike = "iid",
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
    overlap, terms = _checked_overlap(overlap), checked_cut(real_terms(cut))
    model = spiked_model([terms], shape, noise)
    if not model.is_numeric:
        raise ShapeError("a phase needs a numeric shape, such as shape=(100, 100, 100).")
    law = _law(model, terms)
    trace = [joined(term, [(0, 1)])[0] for term in terms if term.factors]
    found_power, found_overlap = PowerCurve(model, trace, alpha).power(beta), law.overlap(beta)
    stands_out = law.has_bulk and found_overlap > 0
    if found_overlap >= overlap and found_overlap > 0:
        return Phase("recovery", found_power, stands_out, found_overlap)
    is_seen = stands_out or found_power >= power
    return Phase("detection only" if is_seen else "nothing", found_power, stands_out, found_overlap)
