"""Lloyd's algorithm and EM for a mixture of white Gaussian tensors whose centres have low rank.

Under white noise the best centre of a given rank is the truncated mean of its samples. So both
are the usual algorithms, with a truncation after each averaging.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats, energy_of
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import Labels, hard_labels
from invariantc.solvers.clustering.spherical_em import MixtureFit, SphericalEM, SphericalMixture
from invariantc.solvers.descents.low_rank import Ranks, TuckerForm
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.outer_products import column_products
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.spectral import mode_svd
from invariantc.solvers.tucker import hooi
from invariantc.theory.edge import noise_edge

_TRUNCATION_SWEEPS = 3  # of HOOI, which gains most in its first few, and runs at every step
_GAIN_ON_NOISE = 0.75  # of the penalty, which is set somewhat above what fitting noise gains
_UNMOVED = 1e-3  # a mean's squared step over its noise: twice the log-likelihood at stake
_SAME_NOISE = 0.02  # a relative change in variance; it moves a threshold on singular values by 1%


class _Truncation(NamedTuple):
    average: Floats
    noise: float
    low: Floats
    ranks: Ranks


class LowRankEM(SphericalEM):
    """EM and Lloyd's algorithm for clusters of tensors whose centres have low multilinear rank.

    All clusters share one variance. The means of a fit are flattened, and relative to ``mean``.

    Parameters
    ----------
    centred
        The samples along axis 0, less their ``mean``. It is with that added that a centre has
        low rank.
    ranks
        Of a centre, for each mode. ``None`` gives each the directions that stand above its noise.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((40, 6, 7))
    >>> X[:30] += 2
    >>> em = LowRankEM(X - X.mean(axis=0), X.mean(axis=0), (1, 1), Context())
    >>> start = em.lloyd(np.arange(40) // 20, 2)
    >>> em.run(start.responsibilities).mixture.weights.round(2)
    array([0.75, 0.25])
    """

    def __init__(
        self, centred: Floats, mean: Floats, ranks: Ranks | None, context: Context
    ) -> None:
        super().__init__(centred.reshape(len(centred), -1), context)
        self.mean, self.ranks = mean, ranks
        self._last: dict[int, _Truncation] = {}

    def _truncation(self, cluster: int, average: Floats, noise: float) -> _Truncation:
        """Truncating is the costly part of a step, and most clusters settle early."""
        last = self._last.get(cluster)
        if (
            last is None
            or not math.isclose(noise, last.noise, rel_tol=_SAME_NOISE)
            or energy_of(average - last.average) > _UNMOVED * noise
        ):
            low, ranks = low_rank_approximation(average, self.ranks, noise, self.context)
            last = self._last[cluster] = _Truncation(average, noise, low, ranks)
        return last

    def maximisation(self, responsibilities: Floats, is_shared: bool = True) -> SphericalMixture:
        """The likeliest mixture for these responsibilities, among those with low-rank centres."""
        masses, means = self.averages(responsibilities)
        total, shape = float(self.squares.sum()), self.mean.shape
        scatter = max(total - masses @ column_products(means, means), FIT_ROUNDING * total)
        noise = scatter / (max(self.length - len(masses), 1) * self.size)

        centres, ranks = np.empty_like(means), []
        for k, mass in enumerate(masses):
            average = means[:, k].reshape(shape) + self.mean
            found = self._truncation(k, average, noise / mass)
            centres[:, k] = (found.low - self.mean).ravel()
            ranks.append(found.ranks)
        scatter += masses @ np.square(centres - means).sum(axis=0)
        variances = np.full(len(masses), scatter / self.samples.size)
        penalty = _penalty(ranks, shape, self.length)
        return SphericalMixture(masses / masses.sum(), centres, variances, tuple(ranks), penalty)

    def lloyd(self, labels: Labels, count: int, max_iter: int = 300) -> MixtureFit:
        """Truncate each cluster's mean and move each sample to the nearest, until labels recur.

        Hard labels push overlapping centres apart and ignore the weights. :meth:`run` undoes both.
        """
        seen = set()
        for _ in range(max_iter):
            seen.add(labels.tobytes())
            mixture = self.maximisation(np.eye(count)[:, labels])
            labels = hard_labels(self.log_kernel(mixture.means).T)
            if labels.tobytes() in seen:
                break
        return self.evaluated(mixture, is_shared=True)


def _penalty(ranks: Sequence[Ranks], shape: Sequence[int], n_samples: int) -> float:
    """Somewhat more log-likelihood than centres of these ranks would gain by fitting noise.

    That is a little over 1 a parameter, and more at higher orders. Schwarz's ½ log n a
    parameter is far above it, and would hide clusters that are plain to see.
    """
    free = sum(TuckerForm.freedom(own, shape) for own in ranks)
    return free * (3 / 4 + len(shape) / 2) + len(ranks) * math.log(n_samples)


def improves_on(fit: MixtureFit, simpler: MixtureFit) -> bool:
    """Whether it gains more over a mixture of fewer centres than it usually would on noise."""
    gain = fit.log_likelihood - simpler.log_likelihood
    return gain > _GAIN_ON_NOISE * (fit.mixture.penalty - simpler.mixture.penalty)


def low_rank_approximation(
    tensor: Floats, ranks: Ranks | None, noise: float, context: Context
) -> tuple[Floats, Ranks]:
    """The nearest tensor of these ranks, or of those that stand above noise of that variance."""
    if tensor.ndim == 1:
        return tensor, (1,)
    if tensor.ndim == 2:
        left, values, right = np.linalg.svd(tensor, full_matrices=False)
        rank = min(ranks) if ranks else _threshold_rank(values, tensor.shape, noise)
        return (left[:, :rank] * values[:rank]) @ right[:rank], (rank, rank)
    ranks = ranks or _significant_ranks(tensor, noise, context)
    fit = hooi(tensor, ranks, context, max_iter=_TRUNCATION_SWEEPS)
    return multiplied(fit.core, fit.factors, context, "centre", expand=True), ranks


def _significant_ranks(tensor: Floats, noise: float, context: Context) -> Ranks:
    """Those of the unfoldings, raised while a larger core shows more through its lesser noise."""
    first = tuple(
        _threshold_rank(mode_svd(tensor, k, size, context)[0], (size, tensor.size // size), noise)
        for k, size in enumerate(tensor.shape)
    )

    def candidates(ranks: Ranks) -> Iterator[Candidate[Ranks]]:
        while True:
            larger = [min(rank + 1, size) for rank, size in zip(ranks, tensor.shape)]
            core, raised = hooi(tensor, larger, context, max_iter=_TRUNCATION_SWEEPS).core, []
            for mode, (rank, size) in enumerate(zip(larger, tensor.shape)):
                edge = max(noise_edge(tensor.shape), noise_edge([size, core.size / rank], 2))
                is_clear = mode_svd(core, mode, rank, context)[0][-1] > edge * math.sqrt(noise)
                raised.append(rank if is_clear else ranks[mode])
            before, ranks = ranks, tuple(raised)
            yield Candidate(ranks, ranks != before)

    return forward_selection(first, candidates(first))


def _threshold_rank(values: Floats, shape: Sequence[int], noise: float) -> int:
    """By Gavish and Donoho's threshold, at which a singular pair adds as much error as it saves."""
    short, long = sorted(shape)
    ratio = short / long
    squared = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    level = max(math.sqrt(squared * long), noise_edge(shape, deviations=1))
    return max(int(np.count_nonzero(values > level * math.sqrt(noise))), 1)
