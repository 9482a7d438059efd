"""Loadings of a series of tensors from its lagged products: TIPUP and TOPUP.

Noise that is white in time drops out of those products, however it is correlated within a step.
Time is axis 0 of a series, and modes are counted without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from invariantc.arrays import FIT_ROUNDING, SUM_ROUNDING, Floats, energy_of
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.solvers.dimension_tree import DimensionTree
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.solvers.multilinear import mode_products, multiplied
from invariantc.solvers.outer_products import signs_of
from invariantc.solvers.rank_selection import Candidate, forward_selection

_MOST_FACTORS = 20  # that "auto" finds in a mode; each costs a test of up to 200 draws
_ALWAYS_TESTED = 4  # directions; beyond these, half of a mode is left to stand for the noise
_RANK_ROUNDS = 3  # of testing each mode again along the others, each at the cost of a fit
_PROJECTING_SWEEPS = 5  # for loadings that only serve to shed noise, and need not have settled

_RANK_LEVEL = 0.01  # of the test that adds a factor; low, since a series takes several tests
_WARNING_LEVEL = 0.15  # of the test of a given rank; lax, so that weak factors draw no warning
_ENDING_EXCEEDANCES = 2  # with more, each test of a true factor would need more draws
_DECISIVE_SCORE = 6  # standard deviations above the draws, which more would hardly reach
_LEAST_DRAWS = 15  # before that shortcut; they give the standard deviation to about a fifth


@cache
def lagged_gram(order: int, mode: int, outer: bool) -> Expression:
    """V Vᵀ, where V sums over time a product of the unfoldings of the past ``P`` and present ``F``.

    That is their inner product (TIPUP), or their ``outer`` one (TOPUP). The compiler decides
    whether to form V, which for TOPUP has the square of a step's entries.

    Examples
    --------
    >>> lagged_gram(2, 0, outer=False)
    (P[t,i,a1]*F[t,k,a1]*P[s,j,b1]*F[s,k,b1] -> i,j)
    """

    def legs(time: str, row: str, letter: str) -> list[Index]:
        return [Index(time), *(Index(row if m == mode else f"{letter}{m}") for m in range(order))]

    P, F = Tensor(order + 1, name="P"), Tensor(order + 1, name="F")
    first = P[legs("t", "i", "a")] * F[legs("t", "k", "b" if outer else "a")]
    second = P[legs("s", "j", "a" if outer else "b")] * F[legs("s", "k", "b")]
    return contract(first * second, (Index("i"), Index("j")))


@dataclass(frozen=True)
class Loadings:
    """Orthonormal columns for each mode, the most autocorrelated first."""

    bases: list[Floats]
    iterations: int
    converged: bool


@dataclass(frozen=True)
class LaggedProducts:
    """TOPUP if ``outer``, and else TIPUP, over the lags from 1 to ``lags``."""

    outer: bool
    lags: int
    context: Context

    def gram(self, series: Floats, mode: int, title: str) -> Floats:
        """:func:`lagged_gram` of the means over time, summed over the lags."""
        product, total = lagged_gram(series.ndim - 1, mode, self.outer), np.zeros(())
        for lag in range(1, self.lags + 1):
            shapes = dict.fromkeys("PF", series[lag:].shape)
            program = self.context.compile(title, product, shapes)
            [matrix] = program.run({"P": series[:-lag], "F": series[lag:]})
            total = total + matrix / (len(series) - lag) ** 2
        return total

    def loadings(self, series: Floats, ranks: Sequence[int], max_iter: int, tol: float) -> Loadings:
        """Each mode's leading directions, then up to ``max_iter`` sweeps of the iterated method.

        A sweep finds them again with the other modes projected on theirs, which sheds noise. It
        optimises no objective, so it ends when no subspace turns by more than ``tol``.
        """
        modes = range(len(ranks))
        bases = [self._leading(series, m, ranks[m], f"lagged products of mode {m}") for m in modes]
        if not max_iter or len(ranks) == 1:
            return Loadings(bases, 1, True)
        others = [mode_products(series.ndim, tuple(k + 1 for k in modes if k != m)) for m in modes]
        tree = DimensionTree(
            series, others, [None, *bases], self.context, "project the other modes"
        )
        for iteration in range(1, max_iter + 1):
            turn = 0.0
            for mode, old in enumerate(bases):
                projected, title = tree.result(mode, [None, *bases]), f"iteration on mode {mode}"
                new = bases[mode] = self._leading(projected, mode, ranks[mode], title, old)
                turn = max(turn, float(np.linalg.norm(new - old @ (old.T @ new))))
            if turn <= tol:
                return Loadings(bases, iteration, True)
        return Loadings(bases, max_iter, False)

    def rough_loadings(self, series: Floats, ranks: Sequence[int]) -> list[Floats]:
        """Those after a few sweeps, which are good enough to project on."""
        return self.loadings(series, ranks, _PROJECTING_SWEEPS, 1e-3).bases

    def _leading(
        self, series: Floats, mode: int, rank: int, title: str, old: Floats | None = None
    ) -> Floats:
        matrix = self.gram(series, mode, title)
        if old is not None:  # directions that the data leave open stay where they were
            matrix = matrix + SUM_ROUNDING * matrix.trace() * (old @ old.T)
        vectors = leading_eigenpairs(matrix, rank)[1]
        return vectors * signs_of(vectors)

    def ranks(self, series: Floats) -> tuple[int, ...] | None:
        """How many directions of each mode are serially dependent; ``None`` if none is."""
        modes = range(series.ndim - 1)
        if not any(counts := [self.count(series, mode) for mode in modes]):
            return None
        ranks = [max(count, 1) for count in counts]
        for _ in range(_RANK_ROUNDS if len(ranks) > 1 else 0):
            bases, before = self.rough_loadings(series, ranks), ranks
            ranks = [max(ranks[m], self.count(self._along(series, bases, m), m)) for m in modes]
            if ranks == before:
                break
        return tuple(ranks)

    def _along(self, series: Floats, bases: Sequence[Floats], mode: int) -> Floats:
        others = {k + 1: basis for k, basis in enumerate(bases) if k != mode}
        return multiplied(series, others, self.context, f"series along mode {mode}")

    def count(self, series: Floats, mode: int) -> int:
        """Take away a mode's leading directions until the rest could be white noise."""
        size: int = series.shape[mode + 1]
        values, vectors = leading_eigenpairs(self.gram(series, mode, "test of the rank"), size)
        most = min(max(size // 2, _ALWAYS_TESTED), _MOST_FACTORS)
        tests = (
            Candidate(k + 1, self._is_autocorrelated(series, mode, vectors[:, k:], _RANK_LEVEL))
            for k in range(min(most + 1, size))
        )
        if (count := forward_selection(0, tests)) <= most:
            return count
        # The noise is not white either, so take the largest ratio of successive eigenvalues.
        values = np.maximum(values[: most + 1], FIT_ROUNDING * values[0])
        return 1 + int(np.argmax(values[:-1] / values[1:]))

    def is_significant(self, series: Floats, mode: int, rank: int) -> bool:
        """Whether the last of ``rank`` directions is more autocorrelated than noise often is."""
        matrix = self.gram(series, mode, "test of the rank")
        rest = leading_eigenpairs(matrix, len(matrix))[1][:, rank - 1 :]
        return bool(rest.size) and self._is_autocorrelated(series, mode, rest, _WARNING_LEVEL)

    def is_white(self, series: Floats) -> bool:
        """Whether not even the first direction of any mode is significant."""
        return not any(self.is_significant(series, mode, 1) for mode in range(series.ndim - 1))

    def insignificant_modes(self, series: Floats, bases: Sequence[Floats]) -> list[int]:
        """The modes whose last loading is significant neither alone nor along the other modes'."""
        ranks = [basis.shape[1] for basis in bases]
        weak = [m for m, rank in enumerate(ranks) if not self.is_significant(series, m, rank)]
        if len(weak) == len(ranks) and self.is_white(series):
            return weak  # along loadings fitted to noise, the tests would be biased
        return [
            m for m in weak if not self.is_significant(self._along(series, bases, m), m, ranks[m])
        ]

    def _is_autocorrelated(self, series: Floats, mode: int, basis: Floats, level: float) -> bool:
        """A sign-flip randomisation test of these directions, with a random sign for each step.

        New signs keep the correlations within a step, the tails, and any change of variance over
        time. It is a sequential Monte Carlo test: the draws stop once the outcome is clear.
        """
        projector = basis @ basis.T  # it keeps the shape, so one program serves all the tests
        rest = multiplied(series, {mode + 1: projector}, self.context, "untested directions")
        if energy_of(rest) <= FIT_ROUNDING * energy_of(series):
            return False

        def statistic(data: Floats) -> float:
            top = np.linalg.eigvalsh(self.gram(data, mode, "test of the rank"))[-1]
            # Over the energy, of which a draw loses a step's worth when it is centred again.
            return float(np.sqrt(max(top, 0))) / (energy_of(data) or 1)

        observed = statistic(rest)
        drawn: list[float] = []
        while len(drawn) < _ENDING_EXCEEDANCES / level:
            signs = self.context.random.choice([-1.0, 1.0], (len(rest),) + (1,) * (rest.ndim - 1))
            flipped = rest * signs  # centred as the series was, which itself correlates the steps
            drawn.append(statistic(flipped - flipped.mean(axis=0)))
            if sum(each >= observed for each in drawn) == _ENDING_EXCEEDANCES:
                return False
            is_far_above = observed > np.mean(drawn) + _DECISIVE_SCORE * np.std(drawn)
            if is_far_above and len(drawn) >= _LEAST_DRAWS:
                break
        return True
