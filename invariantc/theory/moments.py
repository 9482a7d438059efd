"""Exact means, variances and cumulants, as SymPy expressions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy

from invariantc.errors import GraphError, InvariantError, whole_number
from invariantc.graph.dsl import Product
from invariantc.graph.expression import Algebraic, contract, terms_of
from invariantc.theory.ensembles import NoiseLike
from invariantc.theory.matrices import CutMoments, OpenMoments, checked_cut
from invariantc.theory.model import SpikedModel, Statistic, checked_variance

Noises = NoiseLike | Mapping[str, NoiseLike]
Shapes = Sequence[Any] | Mapping[str, Sequence[Any]] | None
Observable = Algebraic | Product


def statistic_of(what: Observable) -> Statistic:
    """The terms of a graph or an expression, or of a product in which no index stands alone."""
    if isinstance(what, Product) and all(
        1 not in Counter(label for factor in factors for label in factor.labels).values()
        for _, factors in what.terms
    ):
        what = contract(what)
    return terms_of(what)


def cumulant(
    g: Observable | Iterable[Observable],
    m: int | None = None,
    *,
    noise: Noises = "iid",
    spike: Any = False,
    sigma: Any = 1,
    shape: Shapes = None,
) -> Any:
    """The ``m``-th cumulant of a graph or a sum of them, or the joint cumulant of a list.

    A graph with one or two open legs has a :func:`mean` and a :func:`variance` only.

    Parameters
    ----------
    noise
        ``"iid"``, ``"symmetric"``, ``"antisymmetric"``, ``"traceless"``, ``"complex"``, ``"haar"``
        or a :class:`Noise`. Operands are independent, and a dict by name gives each its own.
    spike
        ``True`` adds a spike of strength ``ic.beta``. A number or a symbol is its strength, and a
        list of those adds orthogonal spikes.
    sigma
        The size of the noise, as a number or a symbol.
    shape
        Integers, symbols or names of symbols, or a dict of shapes by operand. By default every
        dimension is ``ic.n``.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.cumulant(ic.melon(), 3)
    8*n**3
    >>> ic.cumulant([ic.melon(), ic.melon(), ic.tetrahedron()])
    72*n**4
    """
    is_list = isinstance(g, list | tuple)
    if is_list and (m is not None or not g):
        raise InvariantError("a joint cumulant takes a list of one graph or more, and no m.")
    count = 1 if is_list else whole_number(m, "m", 1, InvariantError)
    given: Any = g if is_list else [g]
    powers = Counter(tuple(statistic_of(each)) for each in given)
    statistics, counts = list(powers), tuple(count * each for each in powers.values())
    model = SpikedModel(statistics, shape, noise, spike, sigma)
    if not any(statistic[0].out for statistic in statistics):
        return model.expression(model.joint_cumulants(*zip(statistics, counts))[counts])
    if sum(counts) > 2:
        raise GraphError(
            f"cumulant {sum(counts)} needs a closed graph, but this one has open legs."
        )
    moments = OpenMoments(model, statistics)
    if sum(counts) == 2:
        return model.expression(moments.covariance(statistics[0], statistics[-1]))
    return _matrix_mean(moments, statistics[0])


def _matrix_mean(moments: OpenMoments, statistic: Statistic) -> Any:
    model, (identity, along) = moments.model, moments.mean(statistic)
    names = ["v"] if len(along) == 1 else [f"v{k + 1}" for k in range(len(model.strengths))]
    vectors = [sympy.MatrixSymbol(name, moments.length, 1) for name in names]
    is_complex = any(tensor.ensemble.is_complex for tensor in model.tensors.values())
    parts = [model.expression(identity) * sympy.Identity(moments.length)] * (moments.legs == 2)
    for (first, *others), multiple in along.items():
        part = model.expression(multiple) * vectors[first]
        for other in others:
            part *= vectors[other].adjoint() if is_complex else vectors[other].T
        parts.append(part)
    return sum(parts[1:], parts[0])


def mean(
    g: Observable,
    *,
    noise: Noises = "iid",
    spike: Any = False,
    sigma: Any = 1,
    shape: Shapes = None,
) -> Any:
    """The exact mean. The keywords are those of :func:`cumulant`.

    For an open graph it is a SymPy matrix expression, in which ``v`` is the spike's vector, or
    ``v1``, ``v2``, ... those of several.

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
    g: Observable,
    *,
    noise: Noises = "iid",
    spike: Any = False,
    sigma: Any = 1,
    shape: Shapes = None,
) -> Any:
    """The exact variance, E|g - E g|². The keywords are those of :func:`cumulant`.

    For an open graph it is the sum over the entries: the expected squared distance from the mean.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.variance(ic.tetrahedron())
    4*n**6 + 72*n**5 + 12*n**4 + 8*n**3
    """
    return checked_variance(covariance(g, g, noise=noise, spike=spike, sigma=sigma, shape=shape))


def covariance(
    g: Observable,
    h: Observable,
    *,
    noise: Noises = "iid",
    spike: Any = False,
    sigma: Any = 1,
    shape: Shapes = None,
) -> Any:
    """The exact covariance of two graphs. The keywords are those of :func:`cumulant`.

    For open graphs it is the sum over corresponding entries. In complex noise, ``h`` is conjugated.

    Examples
    --------
    >>> import invariantc as ic
    >>> ic.covariance(ic.melon(), ic.tetrahedron())
    12*n**4
    """
    both = [statistic_of(g), statistic_of(h)]
    model = SpikedModel(both, shape, noise, spike, sigma)
    moments = OpenMoments(model, both) if both[0][0].out or both[1][0].out else model
    return model.expression(moments.covariance(*both))


def cut_moments(
    cut: Algebraic,
    *,
    noise: Noises = "iid",
    spike: Any = False,
    sigma: Any = 1,
    shape: Shapes = None,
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
    model = SpikedModel([terms_of(cut)], shape, noise, spike, sigma)
    moments = OpenMoments(model, [checked_cut(cut.terms)])
    parts = {k: model.expression(v) for k, v in vars(moments.parts(cut.terms)).items()}
    parts["bulk"] = sympy.expand(parts["bulk"] / moments.length)
    return CutMoments(**parts)
