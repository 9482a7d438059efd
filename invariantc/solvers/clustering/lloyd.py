"""Lloyd's algorithm and EM for a mixture of white Gaussian tensors whose centres have low rank.

Under white noise the best centre of a given rank is the truncated mean of its samples. So both
are the usual algorithms, with a truncation after each averaging.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from invariantc.arrays import Floats, energy_of
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import Labels, filled
from invariantc.solvers.clustering.spherical_em import Fit, Mixture, SphericalEM
from invariantc.solvers.descents.low_rank import Ranks, TuckerForm
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.outer_products import column_products
from invariantc.solvers.spectral import mode_svd
from invariantc.solvers.tucker import hooi

_LEAST_NOISE = 1e-12
_TRUNCATION_SWEEPS = 3
_USUAL_LUCK = 0.75
_UNMOVED = 1e-3  # a mean's squared step over its noise: twice the log-likelihood at stake
_SAME_NOISE = 0.02


class _Truncation(NamedTuple):
    average: Floats
    noise: float
    low: Floats
    ranks: Ranks


class LowRankEM(SphericalEM):
    """Centred tensors, flattened, and the ``mean`` they lost. All centres share one variance."""

    def __init__(self, centred: Floats, mean: Floats, ranks: Ranks | None) -> None:
        super().__init__(centred.reshape(len(centred), -1), Context())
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
            low, ranks = truncated(average, self.ranks, noise, self.context)
            last = self._last[cluster] = _Truncation(average, noise, low, ranks)
        return last

    def maximisation(self, shares: Floats, is_shared: bool = True) -> Mixture:
        """The likeliest mixture for these shares, among those whose centres have low rank."""
        masses, means = self.averages(shares)
        total, shape = float(self.squares.sum()), self.mean.shape
        scatter = max(total - masses @ column_products(means, means), _LEAST_NOISE * total)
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
        return Mixture(masses / masses.sum(), centres, variances, tuple(ranks), penalty)


def _penalty(ranks: Sequence[Ranks], shape: Sequence[int], n_samples: int) -> float:
    """Somewhat more log-likelihood than centres of these ranks would gain by fitting noise.

    That is a little over 1 a parameter, and more at higher orders. Schwarz's ½ log n a
    parameter is far above it, and would hide clusters that are plain to see.
    """
    free = sum(TuckerForm.freedom(own, shape) for own in ranks)
    return free * (3 / 4 + len(shape) / 2) + len(ranks) * math.log(n_samples)


def stands_out(fit: Fit, simpler: Fit) -> bool:
    """Whether it gains more over a mixture of fewer centres than it usually would on noise."""
    gain = fit.log_likelihood - simpler.log_likelihood
    return gain > _USUAL_LUCK * (fit.mixture.penalty - simpler.mixture.penalty)


def truncated(
    tensor: Floats, ranks: Ranks | None, noise: float, context: Context
) -> tuple[Floats, Ranks]:
    """The nearest tensor of these ranks, or of those that stand above noise of that variance."""
    if tensor.ndim == 1:
        return tensor, (1,)
    if tensor.ndim == 2:
        left, values, right = np.linalg.svd(tensor, full_matrices=False)
        rank = min(ranks) if ranks else _clear_rank(values, tensor.shape, noise)
        return (left[:, :rank] * values[:rank]) @ right[:rank], (rank, rank)
    ranks = ranks or _clear_ranks(tensor, noise, context)
    fit = hooi(tensor, ranks, context, max_iter=_TRUNCATION_SWEEPS)
    return multiplied(fit.core, fit.factors, context, "centre", expand=True), ranks


def _clear_ranks(tensor: Floats, noise: float, context: Context) -> Ranks:
    """Those of the unfoldings, raised while a larger core shows more through its lesser noise."""
    ranks = tuple(
        _clear_rank(mode_svd(tensor, mode, size, context)[0], (size, tensor.size // size), noise)
        for mode, size in enumerate(tensor.shape)
    )
    rank_one_level = sum(map(math.sqrt, tensor.shape))
    while True:
        larger = [min(rank + 1, size) for rank, size in zip(ranks, tensor.shape)]
        core, raised = hooi(tensor, larger, context, max_iter=_TRUNCATION_SWEEPS).core, []
        for mode, (rank, size) in enumerate(zip(larger, tensor.shape)):
            level = max(rank_one_level, math.sqrt(size) + math.sqrt(core.size / rank) + 2)
            is_clear = mode_svd(core, mode, rank, context)[0][-1] > level * math.sqrt(noise)
            raised.append(rank if is_clear else ranks[mode])
        if tuple(raised) == ranks:
            return ranks
        ranks = tuple(raised)


def _clear_rank(values: Floats, shape: Sequence[int], noise: float) -> int:
    """By Gavish and Donoho's threshold, at which a singular pair adds as much error as it saves."""
    short, long = sorted(shape)
    ratio = short / long
    squared = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    level = max(math.sqrt(squared * long), math.sqrt(short) + math.sqrt(long) + 1)
    return max(int(np.count_nonzero(values > level * math.sqrt(noise))), 1)


def lloyd(cloud: LowRankEM, labels: Labels, count: int, max_iter: int) -> Fit:
    """Truncate each cluster's mean and move each sample to the nearest, until labels recur.

    Hard labels push overlapping centres apart and ignore the weights. EM then undoes both.
    """
    seen = set()
    for _ in range(max_iter):
        seen.add(labels.tobytes())
        mixture = cloud.maximisation(np.eye(count)[:, labels])
        labels = _nearest(cloud.closeness(mixture.means))
        if labels.tobytes() in seen:
            break
    return cloud.judged(mixture, is_shared=True)


def _nearest(closeness: Floats) -> Labels:
    """Each sample's nearest centre. An empty cluster takes the worst fitted of another's."""
    return filled(closeness.argmax(axis=0), len(closeness), -closeness.max(axis=0))
