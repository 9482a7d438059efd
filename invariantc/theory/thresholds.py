"""The weakest spike that a graph detects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from invariantc.errors import ShapeError, number_between
from invariantc.graph.expression import Algebraic, common_classes, tensor_order, terms_of
from invariantc.theory.asymptotics import leading_threshold
from invariantc.theory.law import first_crossing, laws, ratio_to_root, upper_quantile
from invariantc.theory.model import Model, Statistic, beta, noise_symmetry


@dataclass(frozen=True, repr=False)
class Threshold:
    """The strength at which a test reaches its power.

    Attributes
    ----------
    asymptotic
        The leading order with its constant, as a SymPy expression.
    method
        The approximation behind ``beta``, in words.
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

    def __repr__(self) -> str:
        finite = "" if self._beta is None else f"beta={self._beta:.6g}, "
        return f"Threshold({finite}asymptotic={sympy.N(self.asymptotic, 4)})"


def threshold(
    g: Algebraic,
    shape: Sequence[Any] | None = None,
    noise: str = "iid",
    alpha: float = 0.01,
    power: float = 0.9,
) -> Threshold:
    """The smallest beta that ``detect(X, g, sigma=...)`` finds with probability ``power``.

    Parameters
    ----------
    shape
        Integers or symbols; by default every dimension is ``ic.n``. For integers, the asymptotic
        form is in ``n`` if they are equal, and in ``n1``, ``n2``, ... if not.
    noise
        ``"iid"`` or ``"symmetric"``.
    alpha
        The chance of a false alarm.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.threshold(ic.melon(), shape=(100, 100, 100))
    Threshold(beta=71.5..., asymptotic=2.259*n**0.75)
    """
    alpha = number_between(alpha, "alpha", 0, 1)
    power = number_between(power, "power", alpha, 1)
    statistic = terms_of(g)
    symmetry = noise_symmetry(noise, tensor_order(statistic))
    model = Model([statistic], shape, symmetry, spike=True)

    growing, finite, method = model, None, "the normal law, to leading order"
    if all(size.is_Integer for size in model.shape):
        growing = Model([statistic], _growing_shape(model, statistic), symmetry, spike=True)
        finite, method = _finite_threshold(model, statistic, alpha, power)
    mean, variance = map(growing.expression, growing.cumulants(statistic, 2))
    z_alpha, z_power = upper_quantile(alpha, 0), -upper_quantile(power, 0)
    shift = mean - mean.subs(beta, 0)
    return Threshold(leading_threshold(shift, variance, z_alpha, z_power), method, finite)


def _growing_shape(model: Model, statistic: Statistic) -> tuple[Any, ...] | None:
    if len(set(model.shape)) == 1:
        return None
    return tuple(sympy.Symbol(f"n{mode + 1}") for mode in common_classes(statistic, model.symmetry))


def _finite_threshold(
    model: Model, statistic: Statistic, alpha: float, power: float
) -> tuple[float, str]:
    spiked = laws(model, statistic)
    null = laws(Model([statistic], model.shape, model.symmetry, spike=False), statistic)(0)
    critical = upper_quantile(alpha, null.skewness or 0)

    def excess(strength: float) -> float:
        law = spiked(strength)
        skewness = null.skewness if law.skewness is None else law.skewness
        spread = ratio_to_root(law.variance, law.variance * null.variance)
        return null.z_score(law.mean) + spread * upper_quantile(power, skewness or 0) - critical

    if null.skewness is None:
        method = "the normal law with the exact mean and variance"
    elif spiked(0).skewness is None:
        method = "a shifted gamma with the exact mean and variance, and the skewness of pure noise"
    else:
        method = "a shifted gamma with the exact mean, variance and skewness"
    return first_crossing(excess), method
