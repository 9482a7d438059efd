"""The weakest spike that a graph detects."""

import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any, Literal

import sympy

from invariantc.errors import GraphError, ShapeError
from invariantc.graph.canonical import Symmetry
from invariantc.graph.expression import Algebraic, common_classes, real_terms
from invariantc.graph.named import melon
from invariantc.theory.asymptotics import leading_threshold
from invariantc.theory.ensembles import NoiseLike, noise_symmetry
from invariantc.theory.formulas import FormulaRecord
from invariantc.theory.kac_rice import KacRiceLaw, KnownSigmaLaw
from invariantc.theory.law import checked_chances, upper_quantile
from invariantc.theory.model import SpikedModel, Statistic, spiked_model
from invariantc.theory.power import PowerCurve
from invariantc.theory.symbols import beta

_NEARLY_INFINITE = 10**9  # times the sizes; a threshold's constant then has four digits


@dataclass(frozen=True, repr=False)
class Threshold(FormulaRecord):
    """The strength at which a test reaches its power, or an eigenvector its overlap.

    Attributes
    ----------
    asymptotic
        The leading order with its constant, as a SymPy expression. It is infinite for a sum whose
        weights suit the given dimensions, but detect nothing once these grow.
    method
        The law behind it, and what of that is exact, in words.
    """

    asymptotic: Any
    method: str
    _beta: float | None

    @property
    def beta(self) -> float:
        """The threshold at the given dimensions, in units of sigma."""
        if self._beta is None:
            raise ShapeError("beta needs a numeric shape, such as shape=(100, 100, 100).")
        return self._beta

    def _record(self) -> dict[str, Any]:
        return {"beta": self._beta, "asymptotic": self.asymptotic, "method": self.method}

    def __repr__(self) -> str:
        finite = "" if self._beta is None else f"beta={self._beta:.6g}, "
        return f"Threshold({finite}asymptotic={sympy.N(self.asymptotic, 4)})"


def threshold(
    g: Algebraic | Literal["fit"],
    shape: Sequence[Any] | None = None,
    noise: NoiseLike = "iid",
    alpha: float = 0.01,
    power: float = 0.9,
) -> Threshold:
    """The smallest beta that ``detect(X, g, sigma=...)`` finds with probability ``power``.

    Parameters
    ----------
    g
        A graph, or ``"fit"`` for ``detect(X, statistic="fit")``, if its search finds the best fit.
    shape
        Integers or symbols; by default every dimension is ``ic.n``. For integers, the asymptotic
        form is in ``n`` if they are equal, and in ``n1``, ``n2``, ... if not.
    noise
        Any real one, as for :func:`mean`. For ``"fit"`` it is Gaussian, and at most symmetrised.
    alpha
        The chance of a false alarm.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.threshold(ic.melon(), shape=(100, 100, 100))
    Threshold(beta=71.5..., asymptotic=2.259*n**0.75)
    """
    alpha, power = checked_chances(alpha, power)
    if isinstance(g, str) and g == "fit":
        return _fit_threshold(shape, noise, alpha, power)
    statistic = real_terms(g)
    model = spiked_model([statistic], shape, noise)

    growing = growing_model(model, statistic)
    mean, variance = map(growing.expression, growing.cumulants(statistic, 2))
    finite, method = None, "the normal law, to leading order"
    if model.is_numeric:
        test = PowerCurve(model, statistic, alpha)
        finite, method = test.strength(power), test.method
    z_alpha, z_power = upper_quantile(alpha, 0), -upper_quantile(power, 0)
    shift = sympy.expand(mean - mean.subs(beta, 0))
    try:
        return Threshold(leading_threshold(shift, variance, z_alpha, z_power), method, finite)
    except GraphError:
        if finite is None:
            raise
        return Threshold(sympy.oo, method, finite)


def _fit_threshold(shape: Any, noise: NoiseLike, alpha: float, power: float) -> Threshold:
    """A spike's best fit is nearly Gaussian with deviation sigma, and must pass the noise's."""
    statistic = melon(len(shape) if isinstance(shape, Sized) and len(shape) > 1 else 3).terms
    model = spiked_model([statistic], shape, noise)
    symmetry = noise_symmetry(noise, len(model.shape))
    if len(model.shape) < 3:
        raise ShapeError(f"the best fit is a test for a tensor of order 3 or more; got {shape}.")
    if not model.is_numeric and len(set(model.shape)) > 1:
        raise ShapeError("the best fit's threshold needs numeric sizes, or one symbol for all.")

    def strength(law: KacRiceLaw) -> float:
        level = law.level(alpha)
        if not math.isfinite(level) or law.freedom < 1:
            raise ShapeError(f"no fit is significant in a tensor of shape {model.shape}.")
        spread = math.sqrt(1 + level**2 / (2 * law.freedom))  # sigma is estimated
        return law.strength(max(level - spread * upper_quantile(power, 0), law.edge * (1 + 1e-9)))

    sizes = tuple(map(int, model.shape)) if model.is_numeric else (1,) * len(model.shape)
    large = tuple(size * _NEARLY_INFINITE for size in sizes)
    constant = sympy.Float(strength(KnownSigmaLaw(large, symmetry)) / math.sqrt(sum(large)), 4)
    growing = growing_model(model, statistic)
    asymptotic = (constant * sympy.sqrt(sum(growing.shape))).evalf(4)
    finite = strength(KacRiceLaw(sizes, symmetry)) if model.is_numeric else None
    return Threshold(asymptotic, "the Kac-Rice law, and a normal law of the spike's fit", finite)


def size_names(statistic: Statistic, shape: Sequence[Any], symmetry: Symmetry) -> list[str]:
    """What numeric sizes are called in formulas: ``n`` if they are equal, else ``n1``, ``n2``..."""
    if len(set(shape)) == 1:
        return ["n"] * len(shape)
    return [f"n{mode + 1}" for mode in common_classes(statistic, symmetry)]


def growing_model(model: SpikedModel, statistic: Statistic) -> SpikedModel:
    """The model with symbols for its sizes, if these are numbers."""
    if not model.is_numeric:
        return model
    names = size_names(statistic, model.shape, model.ensemble.symmetry)
    return SpikedModel([statistic], names, model.ensemble, model.strengths)
