"""Loadings of a series of tensors from its lagged products: TIPUP and TOPUP.

Noise that is white in time drops out of those products, however it is correlated within a step.
Time is axis 0 of a series, and modes are counted without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of
from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.runtime.context import Context
from invariantc.solvers.dimension_tree import DimensionTree
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.solvers.multilinear import mode_products, multiplied
from invariantc.solvers.outer_products import signs_of

_MOST_AUTOMATIC = 20
_FEW = 4
_ROUNDS = 3
_TRIAL_SWEEPS = 5

_LEVEL = 0.01
_DOUBT = 0.15
_DEFEATS = 2
_LEAST_DRAWS = 15
_DEVIATIONS = 6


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
        climbs no objective, so it ends when no subspace turns by more than ``tol``.
        """
        modes = range(len(ranks))
        bases = [self._leading(series, m, ranks[m], f"lagged products of mode {m}") for m in modes]
        if not max_iter or len(ranks) == 1:
            return Loadings(bases, 1, True)
        others = [mode_products(series.ndim, tuple(k + 1 for k in modes if k != m)) for m in modes]
        held = DimensionTree(
            series, others, [None, *bases], self.context, "project the other modes"
        )
        for iteration in range(1, max_iter + 1):
            turn = 0.0
            for mode, old in enumerate(bases):
                projected, title = held.result(mode, [None, *bases]), f"iteration on mode {mode}"
                new = bases[mode] = self._leading(projected, mode, ranks[mode], title, old)
                turn = max(turn, float(np.linalg.norm(new - old @ (old.T @ new))))
            if turn <= tol:
                return Loadings(bases, iteration, True)
        return Loadings(bases, max_iter, False)

    def _leading(
        self, series: Floats, mode: int, rank: int, title: str, old: Floats | None = None
    ) -> Floats:
        matrix = self.gram(series, mode, title)
        if old is not None:  # directions that the data leave open stay where they were
            matrix = matrix + 1e-14 * matrix.trace() * (old @ old.T)
        vectors = leading_eigenpairs(matrix, rank)[1]
        return vectors * signs_of(vectors)

    def ranks(self, series: Floats, random: np.random.Generator) -> tuple[int, ...]:
        """How many directions of each mode are serially dependent, and at least one."""
        modes = range(series.ndim - 1)
        ranks = [max(self.count(series, mode, random), 1) for mode in modes]
        for _ in range(_ROUNDS if len(ranks) > 1 else 0):
            bases, before = self.loadings(series, ranks, _TRIAL_SWEEPS, 1e-3).bases, ranks
            ranks = [
                max(ranks[m], self.count(self._along(series, bases, m), m, random)) for m in modes
            ]
            if ranks == before:
                break
        return tuple(ranks)

    def _along(self, series: Floats, bases: Sequence[Floats], mode: int) -> Floats:
        others = {k + 1: basis for k, basis in enumerate(bases) if k != mode}
        return multiplied(series, others, self.context, f"series along mode {mode}")

    def count(self, series: Floats, mode: int, random: np.random.Generator) -> int:
        """Take away a mode's leading directions until the rest could be white noise."""
        size: int = series.shape[mode + 1]
        values, vectors = leading_eigenpairs(self.gram(series, mode, "test of the rank"), size)
        most = min(max(size // 2, _FEW), _MOST_AUTOMATIC)
        for count in range(min(most + 1, size)):
            if not self._depends(series, mode, vectors[:, count:], _LEVEL, random):
                return count
        if size <= most:
            return size
        # The noise is not white either, so only a gap can tell the factors from it.
        values = np.maximum(values[: most + 1], FIT_ROUNDING * values[0])
        return 1 + int(np.argmax(values[:-1] / values[1:]))

    def shows(self, series: Floats, mode: int, rank: int, random: np.random.Generator) -> bool:
        """Whether the last of ``rank`` directions is more autocorrelated than noise often is."""
        matrix = self.gram(series, mode, "test of the rank")
        rest = leading_eigenpairs(matrix, len(matrix))[1][:, rank - 1 :]
        return bool(rest.size) and self._depends(series, mode, rest, _DOUBT, random)

    def faint_modes(
        self, series: Floats, bases: Sequence[Floats], random: np.random.Generator
    ) -> list[int]:
        """The modes whose last loading shows neither in the series nor along the other modes'."""
        ranks = [basis.shape[1] for basis in bases]
        faint = [m for m, rank in enumerate(ranks) if not self.shows(series, m, rank, random)]
        if len(faint) == len(ranks) and not any(self.shows(series, m, 1, random) for m in faint):
            return faint  # loadings fitted to noise would vouch for each other
        return [
            m for m in faint if not self.shows(self._along(series, bases, m), m, ranks[m], random)
        ]

    def _depends(
        self, series: Floats, mode: int, basis: Floats, level: float, random: np.random.Generator
    ) -> bool:
        """Whether these directions are more autocorrelated than with each step's sign drawn anew.

        New signs keep the correlations within a step, the tails, and any change of variance over
        time. The draws stop once they have settled the matter.
        """
        projector = basis @ basis.T  # it keeps the shape, so one program serves all the tests
        rest = multiplied(series, {mode + 1: projector}, self.context, "untested directions")
        if energy_of(rest) <= FIT_ROUNDING * energy_of(series):
            return False

        def strength(data: Floats) -> float:
            top = np.linalg.eigvalsh(self.gram(data, mode, "test of the rank"))[-1]
            return float(np.sqrt(max(top, 0)))

        observed = strength(rest)
        drawn: list[float] = []
        while len(drawn) < _DEFEATS / level:
            signs = random.choice([-1.0, 1.0], (len(rest),) + (1,) * (rest.ndim - 1))
            drawn.append(strength(rest * signs))
            if sum(each >= observed for each in drawn) == _DEFEATS:
                return False
            is_far_above = observed > np.mean(drawn) + _DEVIATIONS * np.std(drawn)
            if is_far_above and len(drawn) >= _LEAST_DRAWS:
                break
        return True
