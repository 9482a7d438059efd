"""Exact means, variances and cumulants, as SymPy expressions."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import sympy

from invariantc.errors import GraphError, InvariantError, number_between, whole_number
from invariantc.graph.expression import Algebraic, terms_of
from invariantc.theory.matrices import CutMoments, OpenMoments, checked_cut
from invariantc.theory.model import SpikedModel, model_of


def _model(
    graphs: Sequence[Algebraic], noise: str, spike: bool, sigma: Any, shape: Sequence[Any] | None
) -> SpikedModel:
    if isinstance(sigma, sympy.Expr) and sigma.is_real and not sigma.free_symbols:
        sigma = float(sigma)
    is_symbolic = isinstance(sigma, sympy.Expr) and sigma.free_symbols
    if not is_symbolic and not (isinstance(sigma, Real) and sigma == 0):
        number_between(sigma, "sigma", 0)
    return model_of([terms_of(graph) for graph in graphs], shape, noise, bool(spike))


def cumulant(
    g: Algebraic,
    m: int,
    *,
    noise: str = "iid",
    spike: bool = False,
    sigma: Any = 1,
    shape: Sequence[Any] | None = None,
) -> Any:
    """The ``m``-th cumulant of a graph, or a sum of them, under Gaussian noise.

    A graph with one or two open legs has a :func:`mean` and a :func:`variance` only.

    Parameters
    ----------
    noise
        ``"iid"``, or ``"symmetric"`` for its average over all orders of the indices.
    spike
        Add a spike of strength ``ic.beta``.
    sigma
        The size of the noise, as a number or a symbol.
    shape
        Integers, symbols or names of symbols. By default every dimension is ``ic.n``.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.cumulant(ic.melon(), 3)
    8*n**3
    """
    m = whole_number(m, "m", 1, InvariantError)
    model = _model([g], noise, spike, sigma, shape)
    if not g.terms[0].out:
        return model.expression(model.cumulants(g.terms, m)[-1], sigma)
    if m > 2:
        raise GraphError(f"cumulant {m} needs a closed graph, but this one has open legs.")
    moments = OpenMoments(model, [g.terms])
    if m == 2:
        return model.expression(moments.covariance(g.terms, g.terms), sigma)
    a, theta = (model.expression(part, sigma) for part in moments.mean(g.terms))
    v = sympy.MatrixSymbol("v", model.shape[moments.mode], 1)
    return theta * v if moments.legs == 1 else a * sympy.Identity(v.rows) + theta * v * v.T


def mean(
    g: Algebraic,
    *,
    noise: str = "iid",
    spike: bool = False,
    sigma: Any = 1,
    shape: Sequence[Any] | None = None,
) -> Any:
    """The exact mean. The keywords are those of :func:`cumulant`.

    For an open graph it is a SymPy matrix expression, in which ``v`` is the spike's vector.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.mean(ic.tetrahedron(), spike=True)
    beta**4 + 6*beta**2*n + 3*n**4
    >>> ic.mean(ic.melon().cut("a"), spike=True)
    beta**2*v*v.T + n**2*I
    """
    return cumulant(g, 1, noise=noise, spike=spike, sigma=sigma, shape=shape)


def variance(
    g: Algebraic,
    *,
    noise: str = "iid",
    spike: bool = False,
    sigma: Any = 1,
    shape: Sequence[Any] | None = None,
) -> Any:
    """The exact variance. The keywords are those of :func:`cumulant`.

    For an open graph it is the sum over the entries: the expected squared distance from the mean.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.variance(ic.tetrahedron())
    4*n**6 + 72*n**5 + 12*n**4 + 8*n**3
    """
    return cumulant(g, 2, noise=noise, spike=spike, sigma=sigma, shape=shape)


def covariance(
    g: Algebraic,
    h: Algebraic,
    *,
    noise: str = "iid",
    spike: bool = False,
    sigma: Any = 1,
    shape: Sequence[Any] | None = None,
) -> Any:
    """The exact covariance of two graphs. The keywords are those of :func:`cumulant`.

    For open graphs it is the sum over corresponding entries.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.covariance(ic.melon(), ic.tetrahedron())
    12*n**4
    """
    model = _model([g, h], noise, spike, sigma, shape)
    moments = OpenMoments(model, [g.terms, h.terms]) if g.terms[0].out or h.terms[0].out else model
    return model.expression(moments.covariance(g.terms, h.terms), sigma)


def cut_moments(
    cut: Algebraic,
    *,
    noise: str = "iid",
    spike: bool = False,
    sigma: Any = 1,
    shape: Sequence[Any] | None = None,
) -> CutMoments[Any]:
    """The mean of a symmetrised edge-cut matrix, and its fluctuation in each direction.

    The keywords are those of :func:`cumulant`.

    Examples
    --------
    >>> import invariantc as ic
    >>> parts = ic.cut_moments(ic.melon().cut("a"), spike=True)
    >>> parts.identity, parts.spike, parts.across.factor(), parts.bulk.factor()
    (n**2, beta**2, (beta**2 + n**2)*(n - 1), n**2*(n - 1))
    """
    model = _model([cut], noise, spike, sigma, shape)
    moments = OpenMoments(model, [checked_cut(cut.terms)])
    parts = {k: model.expression(v, sigma) for k, v in vars(moments.parts(cut.terms)).items()}
    parts["bulk"] = sympy.expand(parts["bulk"] / model.shape[moments.mode])
    return CutMoments(**parts)
