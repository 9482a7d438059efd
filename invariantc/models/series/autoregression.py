"""Least squares for the autoregression that has one matrix for each lag and mode.

The present ``Y`` has time and then the modes. The past ``P`` has the lag in front of those, and
so have the coefficients ``Am`` of mode m.
"""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import mul

import numpy as np
from scipy.linalg import solve

from invariantc.arrays import Floats, energy_of
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.solvers.alternating import Alternation, alternate
from invariantc.solvers.rows import least_squares_columns

_LOSS_ROUNDING = 1e-15  # of the energy, from which the loss is a difference: a few units of float64
# Each start is only ranked, so it gets few sweeps and a loose tolerance. The best one goes on.
_AR_START_SWEEPS, _AR_START_FALL = 20, 1e-6
_KRONECKER_STEPS = 10  # of power iteration; its result is only a start for least squares
_LARGEST_SYSTEM = 1000  # unknowns in the start's Cholesky factorisation, which costs their cube


def legs(order: int, *front: str, **renamed: str) -> list[Index]:
    """The indices ``front``, then one for each mode m, which is ``im`` unless that is renamed."""
    return [*map(Index, front), *(Index(renamed.get(f"i{m}", f"i{m}")) for m in range(order))]


@cache
def propagation(order: int, skipped: int | None = None) -> Expression:
    """The expected present, or with a mode ``skipped``, that mode's regressors at each lag.

    Examples
    --------
    >>> propagation(2)
    (P[l,t,j0,j1]*A0[l,i0,j0]*A1[l,i1,j1] -> t,i0,i1)
    """
    moved = [m for m in range(order) if m != skipped]
    past = Tensor(order + 2, name="P")[legs(order, "l", "t", **{f"i{m}": f"j{m}" for m in moved})]
    matrices = (Tensor(3, name=f"A{m}")[legs(0, "l", f"i{m}", f"j{m}")] for m in moved)
    out = legs(order, "t") if skipped is None else legs(order, "l", "t")
    return contract(reduce(mul, matrices, past), out)


@cache
def cross_products(order: int, mode: int, by_step: bool = False) -> Expression:
    """``Y`` times a mode's regressors ``Z``, summed over the other modes, and over time or not."""
    own, Z = f"i{mode}", Tensor(order + 2, name="Z")
    product = Tensor(order + 1, name="Y")[legs(order, "t", **{own: "a"})]
    out = legs(0, *["t"] * by_step, "l", "a", "b")
    return contract(product * Z[legs(order, "l", "t", **{own: "b"})], out)


@cache
def regressor_gram(order: int, mode: int) -> Expression:
    """The Gram matrix of a mode's regressors ``Z``, by lag and index on each side."""
    own, Z = f"i{mode}", Tensor(order + 2, name="Z")
    product = Z[legs(order, "l", "t", **{own: "a"})] * Z[legs(order, "m", "t", **{own: "b"})]
    return contract(product, legs(0, "l", "a", "m", "b"))


def propagated(
    past: Floats, coefficients: Sequence[Floats], context: Context, skipped: int | None = None
) -> Floats:
    """The value of :func:`propagation`."""
    matrices = {f"A{m}": each for m, each in enumerate(coefficients) if m != skipped}
    if not matrices:
        return past
    title = "expected present" if skipped is None else f"regressors of mode {skipped}"
    expression = propagation(len(coefficients), skipped)
    result: Floats = context.run(title, expression, P=past, **matrices)
    return result


def _lengths(matrices: Floats) -> Floats:
    lengths = np.linalg.norm(matrices, axis=(1, 2), keepdims=True)
    return np.where(lengths > 0, lengths, 1)


def standardised(coefficients: Sequence[Floats]) -> list[Floats]:
    """The same products, with every matrix but the last mode's of norm 1 and trace from 0."""
    *others, last = coefficients
    traces = (np.trace(each, axis1=1, axis2=2)[:, None, None] for each in others)
    scales = [np.where(t < 0, -1, 1) * _lengths(each) for t, each in zip(traces, others)]
    return [*(each / scale for each, scale in zip(others, scales)), reduce(mul, scales, last)]


def nearest_kronecker(
    present: Floats, past: Floats, start: Sequence[Floats], context: Context
) -> list[Floats]:
    """For each lag, the Kronecker product nearest to the unrestricted vector autoregression.

    That matrix is the sum over time of the present times a dual basis of the past, so the power
    iteration need not form it. A ridge makes it exist for a series that is short for its width.
    """
    if min(len(present), past[:, 0].size) > _LARGEST_SYSTEM:
        present, past = present[-_LARGEST_SYSTEM:], past[:, -_LARGEST_SYSTEM:]
    by_time = np.moveaxis(past, 1, 0)
    design = by_time.reshape(len(present), -1)
    steps, width = design.shape
    narrow = design if width <= steps else design.T
    gram = narrow.T @ narrow
    ridge = (gram.trace() or 1) / steps * min(width / steps, 1) ** 2
    dual = solve(gram + ridge * np.eye(len(gram)), narrow.T, assume_a="pos")
    dual = np.moveaxis((dual.T if width <= steps else dual).reshape(by_time.shape), 0, 1).copy()
    found = list(start)
    for _ in range(_KRONECKER_STEPS):
        for mode in range(len(found)):
            found = [each / _lengths(each) for each in found]
            regressors = propagated(dual, found, context, mode)
            title, product = "nearest Kronecker product", cross_products(len(found), mode)
            found[mode] = context.evaluate(title, product, Y=present, Z=regressors)
    return found


def _starts(present: Floats, past: Floats, context: Context) -> Iterator[list[Floats]]:
    """The nearest Kronecker products from the identity and at random, and then those starts."""
    shapes = [(len(past), size, size) for size in present.shape[1:]]
    identity = [np.tile(np.eye(size), (lags, 1, 1)) for lags, size, _ in shapes]
    yield nearest_kronecker(present, past, identity, context)
    yield nearest_kronecker(
        present, past, list(map(context.random.standard_normal, shapes)), context
    )
    yield identity
    while True:
        yield list(map(context.random.standard_normal, shapes))


def descend(
    present: Floats,
    past: Floats,
    start: Sequence[Floats],
    alpha: float,
    max_iter: int,
    tol: float,
    context: Context,
) -> Alternation:
    """Alternating least squares over the modes, for all lags at once.

    The ridge penalty is the squared norm of the Kronecker products, times ``alpha``, times the
    mean over the entries of their sum of squares.
    """
    order, energy = present.ndim - 1, energy_of(present)
    penalty = alpha * energy / present[0].size

    def sweep(blocks: list[Floats]) -> tuple[list[Floats], float]:
        for mode, size in enumerate(present.shape[1:]):
            products, gram = context.evaluate(
                f"normal equations of mode {mode}",
                [cross_products(order, mode), regressor_gram(order, mode)],
                Y=present,
                Z=propagated(past, blocks, context, mode),
            )
            products = np.hstack(products)
            gram = gram.reshape(products.shape[1], -1)
            norms = [np.square(each).sum(axis=(1, 2)) for m, each in enumerate(blocks) if m != mode]
            ridges = reduce(mul, norms, np.full(len(past), penalty))
            gram = gram + np.diag(np.repeat(ridges, size))
            rows = least_squares_columns(products, gram, np.zeros_like(products))
            blocks[mode] = np.stack(np.hsplit(rows, rows.shape[1] // size))
        return blocks, energy - float(np.vdot(rows, 2 * products - rows @ gram))

    if order == 1:
        return Alternation(*sweep(list(start)), 1, True)
    return alternate(sweep, start, max_iter, tol, _LOSS_ROUNDING * energy, accelerate=True)


def first_start(present: Floats, past: Floats, context: Context) -> list[Floats]:
    """The nearest Kronecker products. A series of vectors needs no start."""
    return [past] if present.ndim == 2 else next(_starts(present, past, context))


def least_squares(
    present: Floats,
    past: Floats,
    alpha: float,
    n_init: int,
    max_iter: int,
    tol: float,
    context: Context,
) -> Alternation:
    """:func:`descend` from ``n_init`` starts."""
    if present.ndim == 2:
        return descend(present, past, [past], alpha, 1, tol, context)
    starts = zip(range(n_init), _starts(present, past, context))
    sweeps, fall = min(_AR_START_SWEEPS, max_iter), max(tol, _AR_START_FALL)
    first, *others = (descend(present, past, s, alpha, sweeps, fall, context) for _, s in starts)
    best = min([first, *others], key=lambda trial: trial.loss)
    # The theory is about the minimum beside the consistent first start. Among minima that the
    # data cannot tell apart, keeping that one also makes the answer independent of the seed.
    gains = _errors(present, past, first, context) - _errors(present, past, best, context)
    if gains.mean() <= gains.std() / np.sqrt(len(gains)):
        best = first
    return descend(present, past, standardised(best.blocks), alpha, max_iter, tol, context)


def _errors(present: Floats, past: Floats, fit: Alternation, context: Context) -> Floats:
    """The squared error of each step."""
    squares = np.square(present - propagated(past, fit.blocks, context))
    errors: Floats = squares.reshape(len(present), -1).sum(axis=1)
    return errors
