"""Nonnegative outer products as the rates of counts, or of events that are only seen to occur.

An entry is Poisson with the fit as its mean; or it is 1 if such a count is not 0, which has the
chance 1 − exp(−fit). In both, a zero adds just its rate to the loss, and the rates have a closed
sum. So a sweep of EM visits only the other entries.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice, pairwise
from math import expm1, log

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from invariantc.arrays import SUM_ROUNDING, Floats, TensorLike
from invariantc.runtime.context import Context
from invariantc.runtime.jit import compiled
from invariantc.solvers.alternating import Alternation, alternate
from invariantc.solvers.cp.least_squares import Guess, complete
from invariantc.solvers.cp.restarts import ALSOptions, InTurn, restarted
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.slices import nonzero_entries

_LEAST_ENTRY = 1e-12  # of a matrix's largest entry; EM could never raise one that is zero
_WIDE_SWEEPS, _WIDE_FALL = 40, 1e-3  # of a start with twice the components, which need not settle


@compiled
def _expected_counts(
    rows: NDArray[np.intp], values: Floats, stacked: Floats, is_binary: bool
) -> tuple[Floats, float]:
    """Share each count among the components. Gives their sums by slice, and the entries' gain."""
    counts, rates, gain = np.zeros_like(stacked), np.empty(stacked.shape[1]), 0.0
    for entry in range(len(values)):
        rates[:] = 1
        for row in rows[entry]:
            for c in range(len(rates)):
                rates[c] *= stacked[row, c]
        rate = rates.sum() + 1e-300
        share = -1 / expm1(-rate) if is_binary else values[entry] / rate
        gain += rate - log(share) if is_binary else values[entry] * (1 - log(share))
        for row in rows[entry]:
            for c in range(len(rates)):
                counts[row, c] += share * rates[c]
    return counts, gain


class CountLikelihood:
    """Half the deviance of a tensor of counts, or a binary one, and its descent by EM."""

    def __init__(
        self,
        tensor: TensorLike,
        context: Context,
        is_binary: bool = False,
        observed: TensorLike | None = None,
        fixed: Collection[int] = (),
    ) -> None:
        self._ends, (indices, self._values) = (
            np.cumsum([0, *tensor.shape]),
            nonzero_entries(tensor, context),
        )
        self._rows, self._is_binary, self._fixed = indices + self._ends[:-1], is_binary, fixed
        self._mask = None if observed is None else ImplicitTensor.of(observed, context)
        self._shape, self._random, self.total = tensor.shape, context.random, self._values.sum()

    def _exposures(self, mode: int, factors: Sequence[Floats]) -> Floats:
        """The sum of a component's rates in each slice, if its entry there were 1."""
        if self._mask:
            return self._mask.apply(mode, factors)
        return np.asarray(np.prod([f.sum(axis=0) for k, f in enumerate(factors) if k != mode], 0))

    def _sweep(self, roots: list[Floats]) -> tuple[list[Floats], float]:
        """Momentum acts on the entries' roots, so that no step leaves them negative."""
        factors = [np.square(root) for root in roots]
        free = [mode for mode in range(len(factors)) if mode not in self._fixed]
        for mode in free:
            factors[mode] += _LEAST_ENTRY * factors[mode].max()
        stacked = np.vstack(factors)
        counts, gain = _expected_counts(self._rows, self._values, stacked, self._is_binary)
        loss = float((self._exposures(0, factors) * factors[0]).sum()) - gain
        for mode, (first, end) in enumerate(pairwise(self._ends)):
            if mode in free:
                exposures, own = self._exposures(mode, factors), counts[first:end]
                factors[mode] = np.divide(own, exposures, out=0 * own, where=exposures > 0)
        return list(map(np.sqrt, factors)), loss

    def descend(self, start: Sequence[Floats], max_iter: int, tol: float) -> Alternation:
        """Accelerated sweeps from a nonnegative ``start``."""
        roots, floor = list(map(np.sqrt, start)), SUM_ROUNDING * self.total
        found = alternate(self._sweep, roots, max_iter, tol, floor, accelerate=True)
        factors = [np.square(root) for root in found.blocks]
        return Alternation(factors, found.loss, found.iterations, found.converged)

    def starts(self, rank: int, guess: Guess | None) -> Iterator[list[Floats]]:
        """Endless ones. Most random starts end with two groups in one component, and one in two.

        So a fit of twice the rank is made first, and its most similar components are merged.
        """
        while True:
            width = rank if guess else 2 * rank
            start = [self._random.random((size, width)) for size in self._shape]
            if guess:
                yield [own if given is None else given for own, given in zip(start, guess)]
            else:
                yield _merged(self.descend(start, _WIDE_SWEEPS, _WIDE_FALL).blocks, rank)


def _merged(factors: Sequence[Floats], rank: int) -> list[Floats]:
    """Down to this rank, join the pair whose expected counts lose the least likelihood by it."""
    order, sums = len(factors), [factor.sum(axis=0) + 1e-300 for factor in factors]
    counts = np.vstack([f / own * np.prod(sums, axis=0) for f, own in zip(factors, sums)]).T

    def likelihoods(own: Floats) -> Floats:
        totals = own.sum(axis=-1) / order
        return np.asarray(xlogy(own, own).sum(axis=-1) - (order - 1) * xlogy(totals, totals))

    def costs_with(one: int) -> Floats:
        costs: Floats = alone + alone[one] - likelihoods(counts + counts[one])
        costs[one] = np.inf
        return costs

    alone = likelihoods(counts)
    costs = np.array([costs_with(one) for one in range(len(counts))])
    while len(counts) > rank:
        kept, gone = sorted(np.unravel_index(costs.argmin(), costs.shape))
        counts[kept] += counts[gone]
        counts, costs = np.delete(counts, gone, 0), np.delete(np.delete(costs, gone, 0), gone, 1)
        alone = likelihoods(counts)
        costs[kept] = costs[:, kept] = costs_with(int(kept))
    blocks = np.split(counts.T, np.cumsum([len(factor) for factor in factors])[:-1])
    return [block / (block.sum(axis=0) + 1e-300) ** (1 - 1 / order) for block in blocks]


def count_cp(
    likelihood: CountLikelihood, rank: int, options: ALSOptions, guess: Guess | None = None
) -> Alternation:
    """The most likely fit that is found.

    Examples
    --------
    >>> fit = count_cp(CountLikelihood(np.full((2, 2, 2), 3.0), Context()), 1, ALSOptions())
    >>> np.prod([block[0, 0] for block in fit.blocks]).round(6)
    np.float64(3.0)
    """
    starts = islice(likelihood.starts(rank, guess), 1 if guess and complete(guess) else None)
    return restarted(InTurn(likelihood.descend, starts), options, SUM_ROUNDING * likelihood.total)
