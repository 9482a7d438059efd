"""The least-squares CP fit of a tensor of any kind, from several starts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from math import inf, prod, sqrt
from operator import mul

import numpy as np

from invariantc.arrays import Floats, TensorLike, energy_of, is_streamed, source_of
from invariantc.runtime.context import Context
from invariantc.solvers.als import CANCELLED_LOSS, LeastSquares, ModeConstraints
from invariantc.solvers.alternating import Alternation
from invariantc.solvers.cp.lockstep import Lockstep
from invariantc.solvers.cp.masked import masked_components
from invariantc.solvers.cp.restarts import SCREENING_SWEEPS, ALSOptions, Descents, InTurn, restarted
from invariantc.solvers.cp.starts import core_starts
from invariantc.solvers.descents.completion import completed_tucker
from invariantc.solvers.descents.tucker_als import LIFT
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.multilinear import outer_residual, residual_of
from invariantc.solvers.outer_products import unit_columns
from invariantc.solvers.spectral import Compression, compress, range_finder, spare_widths
from invariantc.solvers.tucker import WORTH_COMPRESSING, possible_ranks

_RIDGE_SWEEPS, _RIDGE_SETTLED = 30, 1e-3  # for a start, and of a move of its columns
_SMALL_CORE = 256  # entries; a sweep then costs no more than a few of CP
_FEW_GAPS = 0.95  # of the entries; what fills the others then hardly moves a start
_LOCKSTEP_WORK = 2**20  # multiplications, which take as long as all the calls of a sweep
_SPECULATIVE_WORK = 2**15  # multiplications; a start more then adds a tenth to a sweep

Guess = Sequence[Floats | None]
"""A matrix for each mode, or ``None`` where the starts may choose."""


class CompressedALS:
    """CP fits of one tensor, up to some rank. Nearly all their sweeps are on a small core."""

    def __init__(
        self,
        tensor: TensorLike,
        most: int,
        context: Context,
        options: ALSOptions,
        delete_diagonal: bool = False,
    ) -> None:
        sizes = spare_widths(tensor, [most] * tensor.ndim, context)
        self._small = compress(tensor, sizes, context, delete_diagonal, options.exact)
        self.core, energy = self._small.core, context.energy(tensor)
        outside = energy - energy_of(self.core)
        if outside < CANCELLED_LOSS * energy:
            bases = [basis for basis in self._small.bases if basis is not None]
            outside = context.energy(residual_of(tensor, self.core, bases, context))
        self._on_core = LeastSquares(self.core, context, outside=outside)
        self._on_core.implicit = _implicit_core(self.core, context).stackable()
        self._whole = LeastSquares(tensor, context)
        self._context, self._options, self._outside = context, options, outside
        self._exact = options.exact**2 * energy

    def is_exact(self, found: Alternation) -> bool:
        """Whether rounding explains the error."""
        return found.loss <= self._exact

    def on_core(self, rank: int) -> Alternation:
        """The best fit of the core from several starts."""
        options, problem = self._options, self._on_core
        starts = core_starts(self.core, rank, problem.implicit, self._context, options.n_init < 2)
        wanted = starts if self.core.ndim > 2 else islice(starts, 1)
        descents = _descents(problem, wanted, self.core.size * rank, options, self._context)
        return restarted(descents, options, self._exact)

    def finished(self, found: Alternation) -> Alternation:
        """A fit of the core, carried over to the whole tensor and refined there."""
        found = replace(found, blocks=self._small.expanded(found.blocks))
        return (
            found if self._outside <= self._exact else _refined(self._whole, found, self._options)
        )

    def fit(self, rank: int) -> Alternation:
        """The best fit found, with fewer than ``rank`` components if those fit exactly."""
        on_core, least = self.on_core, max(self.core.shape)
        if least < rank and self._outside <= self._exact and self.is_exact(found := on_core(least)):
            return self.finished(found)
        found = on_core(rank)
        while (
            rank > least + 1 and self.is_exact(found) and self.is_exact(less := on_core(rank - 1))
        ):
            found, rank = less, rank - 1
        return self.finished(found)


def _implicit_core(core: Floats, context: Context) -> ImplicitTensor:
    return ImplicitTensor.of_core(core, context, "ALS sweep on the core")


def _descents(
    problem: LeastSquares,
    starts: Iterable[Sequence[Floats]],
    work: float,
    options: ALSOptions,
    context: Context,
) -> Descents:
    """Together, if the ``work`` of one MTTKRP, in multiplications, leaves a sweep mostly calls."""
    if work > _LOCKSTEP_WORK or 2 * options.n_init * work > context.room:
        return InTurn(problem.descend, starts)
    return Lockstep(problem, starts, options, speculates=work <= _SPECULATIVE_WORK)


def _refined(whole: LeastSquares, found: Alternation, options: ALSOptions) -> Alternation:
    # What did not settle in all those cheap sweeps will not in as many costly ones.
    sweeps = options.max_iter if found.converged else min(SCREENING_SWEEPS, options.max_iter)
    last = whole.descend(found.blocks, min(sweeps, options.max_refining or sweeps), options.tol)
    iterations = max(found.iterations, last.iterations)
    return replace(last, iterations=iterations, agreement=found.agreement)


def least_squares_cp(
    tensor: TensorLike,
    rank: int,
    context: Context,
    options: ALSOptions,
    observed: TensorLike | None = None,
    modes: ModeConstraints | None = None,
    guess: Guess | None = None,
    delete_diagonal: bool = False,
) -> Alternation:
    """The best fit found. ``observed`` and ``modes`` are as for :class:`LeastSquares`.

    Examples
    --------
    >>> fit = least_squares_cp(np.ones((2, 3, 4)), 1, Context(), ALSOptions())
    >>> [block.shape for block in fit.blocks], round(fit.loss, 9)
    ([(2, 1), (3, 1), (4, 1)], 0.0)
    """
    is_sparse, modes = source_of(tensor).is_sparse, modes or ModeConstraints()
    if not (is_sparse or modes or guess) and observed is None:
        return CompressedALS(tensor, rank, context, options, delete_diagonal).fit(rank)
    whole = LeastSquares(tensor, context, observed=observed, modes=modes)
    energy = context.energy(tensor)
    if guess and (start := complete(guess)):
        return whole.descend(start, options.max_iter, options.tol)

    share = 1 if observed is None else context.energy(observed) / tensor.size
    screened, is_thin = whole, share < 0.5  # each entry's square then biases the Gram matrices
    work = rank * tensor.size * (1 if observed is None else (rank + 3) / 2)
    work = work if isinstance(tensor, np.ndarray) else inf
    small = _completed(tensor, observed, rank, context) if is_thin else None
    if is_sparse and not small:
        starts: Iterable[list[Floats]] = _sparse_starts(tensor, rank, context, is_thin)
    else:
        sizes = spare_widths(tensor, [rank] * tensor.ndim, context)
        small = small or compress(tensor, sizes, context, delete_diagonal or is_thin)
        core = _implicit_core(small.core, context)
        own = core_starts(small.core, rank, core, context, options.n_init < 2)
        starts = map(small.expanded, own)
        is_costly = is_streamed(tensor) or tensor.size > WORTH_COMPRESSING
        if observed is None and is_costly and energy_of(small.core) < (1 - CANCELLED_LOSS) * energy:
            screened = LeastSquares(tensor, context, modes=modes)
            screened.implicit = _expanded(small, core, tensor.shape).stackable()
            work = rank * (small.core.size + sum(map(mul, tensor.shape, small.core.shape)))
    if observed is not None and is_thin:
        starts = (_shrunk(tensor, observed, start, context) for start in starts)
    length = sqrt(energy / share / rank) ** (1 / tensor.ndim)
    feasible = (_feasible(start, modes, guess, length) for start in starts)
    is_large = tensor.size > WORTH_COMPRESSING and share > _FEW_GAPS
    if is_large and isinstance(tensor, np.ndarray) and isinstance(observed, np.ndarray):
        # Filled in by a rough fit, it can be compressed for the comparison of starts.
        rough = whole.descend(next(feasible), min(_RIDGE_SWEEPS, options.max_iter), _RIDGE_SETTLED)
        filled = tensor - outer_residual(tensor, rough.blocks, context) * (1 - observed)
        found = least_squares_cp(filled, rank, context, options, None, modes, guess)
        return _refined(whole, found, options)
    descents = _descents(screened, feasible, work, options, context)
    found = restarted(descents, options, options.exact**2 * energy)
    return found if screened is whole else _refined(whole, found, options)


def complete(guess: Guess) -> list[Floats] | None:
    """Its matrices, if it has one for every mode."""
    given = [factor for factor in guess if factor is not None]
    return given if len(given) == len(guess) else None


def _expanded(small: Compression, core: ImplicitTensor, shape: tuple[int, ...]) -> ImplicitTensor:
    """The tensor that a compression stands for, whose columns can be constrained."""
    bases = [basis for basis in small.bases if basis is not None]

    def apply(mode: int, factors: Sequence[Floats]) -> Floats:
        return bases[mode] @ core.apply(mode, [b.T @ f for b, f in zip(bases, factors)])

    return ImplicitTensor(shape, apply)


def _sparse_starts(
    tensor: TensorLike, rank: int, context: Context, delete_diagonal: bool
) -> Iterator[list[Floats]]:
    """The leading singular vectors, and then by turns random mixtures of them and random columns.

    A core would hold next to nothing of a tensor whose entries seldom share a fibre.
    """
    random, modes = context.random, range(tensor.ndim)
    bases = [range_finder(tensor, mode, rank, context, delete_diagonal) for mode in modes]

    def drawn(number: int) -> list[Floats]:
        if number % 2:
            return [basis @ random.standard_normal((basis.shape[1], rank)) for basis in bases]
        return [random.random((size, rank)) for size in tensor.shape]

    first: Iterable[list[Floats]] = [bases] if min(tensor.shape) >= rank else []
    return chain(first, map(drawn, count()))


def _completed(
    tensor: TensorLike, observed: TensorLike | None, rank: int, context: Context
) -> Compression | None:
    """A Tucker fit to few entries, which has fewer poor minima, unless its core would be large."""
    ranks = possible_ranks([min(rank, size) for size in tensor.shape])
    if observed is None or is_streamed(tensor) or prod(ranks) > _SMALL_CORE:
        return None
    fit = completed_tucker(tensor, observed, ranks, context, tol=_RIDGE_SETTLED)
    return Compression(fit.core, fit.factors)


def _shrunk(
    tensor: TensorLike, observed: TensorLike, start: Sequence[Floats], context: Context
) -> list[Floats]:
    """After sweeps with a ridge, which leaves few entries far fewer poor minima."""
    first, pair = list(map(unit_columns, start)), (source_of(tensor), source_of(observed))
    found = masked_components(*pair, first, context, _RIDGE_SWEEPS, _RIDGE_SETTLED)
    return [found.factors[0] * np.copysign(1, found.weights), *found.factors[1:]]


def _feasible(
    start: Sequence[Floats], modes: ModeConstraints, guess: Guess | None, length: float
) -> list[Floats]:
    """With columns of this length, nonnegative where they must be, and the guess where it is."""
    factors = []
    for mode, factor in enumerate(map(unit_columns, start)):
        if mode in modes.nonnegative:
            factor = np.maximum(factor * np.copysign(1, (factor**3).sum(axis=0)), 0)
            factor = unit_columns(factor + LIFT / sqrt(len(factor)))
        given = guess[mode] if guess else None
        factors.append(factor * length if given is None else given)
    return factors
