"""Lloyd's algorithm and EM for a mixture of white Gaussian tensors whose centres have low rank.

Under white noise the best centre of a given rank is the truncated mean of its samples. So both
are the usual algorithms, with a truncation after each averaging.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

from invariantc.graph.dsl import Index, Tensor
from invariantc.graph.expression import Expression, contract
from invariantc.models.programs import Programs
from invariantc.models.solvers.hooi import hooi
from invariantc.models.solvers.multilinear import mode_products, multiplied
from invariantc.models.solvers.spectral import mode_svd
from invariantc.runtime.arrays import Floats

Labels = NDArray[np.intp]
Ranks = tuple[int, ...]

_LEAST_NOISE = 1e-12
_LEAST_SHARE = 1e-10
_TRUNCATION_SWEEPS = 3
_USUAL_LUCK = 0.75


@cache
def inner_products(order: int) -> Expression:
    """Of each sample in ``T`` with each centre in ``M``, both along axis 0 of this order."""
    sample, centre, legs = Index("n"), Index("c"), [Index(f"i{k}") for k in range(1, order)]
    product = Tensor(order)[sample, *legs] * Tensor(order, name="M")[centre, *legs]
    return contract(product, (sample, centre))


def log_joint(products: Floats, norms: Floats, centres: Floats, weights: Floats) -> Floats:
    """Log-weight less half the squared distance, by sample and centre, in units of the noise."""
    lengths = np.square(centres).reshape(len(centres), -1).sum(axis=1)
    result: Floats = np.log(weights) + products - (norms[:, None] + lengths) / 2
    return result


@dataclass(frozen=True)
class Mixture:
    """Centres less the mean of all samples, with their ranks and weights, and the noise.

    ``joint`` is :func:`log_joint` on the training samples.
    """

    centres: Floats
    ranks: list[Ranks]
    weights: Floats
    variance: float
    joint: Floats

    @property
    def log_likelihood(self) -> float:
        """Of all the samples, but for a constant."""
        volume = len(self.joint) * self.centres[0].size * math.log(self.variance) / 2
        return float(logsumexp(self.joint, axis=1).sum() - volume)

    @property
    def penalty(self) -> float:
        """Somewhat more log-likelihood than these parameters would gain by fitting noise.

        That is a little over 1 a parameter, and more at higher orders. Schwarz's ½ log n a
        parameter is far above it, and would hide clusters that are plain to see.
        """
        shape = self.centres.shape[1:]
        free = sum(
            math.prod(ranks) + sum(r * (d - r) for r, d in zip(ranks, shape))
            for ranks in self.ranks
        )
        return free * (3 / 4 + len(shape) / 2) + len(self.ranks) * math.log(len(self.joint))

    @property
    def merit(self) -> float:
        """The log-likelihood less the penalty."""
        return self.log_likelihood - self.penalty

    def stands_out_from(self, simpler: "Mixture") -> bool:
        """Whether it gains more over a mixture of fewer centres than it usually would on noise."""
        gain = self.log_likelihood - simpler.log_likelihood
        return gain > _USUAL_LUCK * (self.penalty - simpler.penalty)


class Cloud:
    """Centred samples, bound to the two contractions that a fit of ``count`` centres repeats."""

    def __init__(
        self, centred: Floats, mean: Floats, count: int, ranks: Ranks | None, programs: Programs
    ) -> None:
        self.centred, self.mean, self.count, self.ranks = centred, mean, count, ranks
        self.programs = programs
        self._norms = np.array([np.vdot(sample, sample) for sample in centred])
        shapes = {"T": centred.shape, "U0": (len(centred), count), "M": (count, *mean.shape)}
        steps = [mode_products(centred.ndim, (0,)), inner_products(centred.ndim)]
        program = programs.compile("sums by cluster, and distances", steps, shapes)
        self._bound = program.bind(None, copy=False, T=centred)

    def sums(self, shares: Floats) -> Floats:
        """The samples added up, once for each column of shares."""
        sums: Floats = self._bound.bind(None, U0=shares).result(0)
        return sums

    def products(self, centres: Floats) -> Floats:
        """The inner product of each sample with each centre."""
        products: Floats = self._bound.bind(None, M=centres).result(1)
        return products

    def mixture(self, shares: Floats) -> Mixture:
        """The best parameters, when each row divides a sample among the clusters."""
        sizes = np.maximum(shares.sum(axis=0), _LEAST_SHARE)
        means = self.sums(shares / sizes)
        total, entries = float(self._norms.sum()), self.mean.size
        scatter = total - sum(size * np.vdot(mean, mean) for size, mean in zip(sizes, means))
        scatter = max(scatter, _LEAST_NOISE * total)
        noise = scatter / (max(len(shares) - self.count, 1) * entries)

        centres, ranks = np.empty_like(means), []
        for k, (size, mean) in enumerate(zip(sizes, means)):
            low, its_ranks = truncated(mean + self.mean, self.ranks, noise / size, self.programs)
            centres[k] = low - self.mean
            scatter += size * np.square(centres[k] - mean).sum()
            ranks.append(its_ranks)
        variance, weights = float(scatter) / (len(shares) * entries), sizes / sizes.sum()
        products, norms = self.products(centres) / variance, self._norms / variance
        joint = log_joint(products, norms, centres / math.sqrt(variance), weights)
        return Mixture(centres, ranks, weights, variance, joint)


def truncated(
    tensor: Floats, ranks: Ranks | None, noise: float, programs: Programs
) -> tuple[Floats, Ranks]:
    """The nearest tensor of these ranks, or of those that stand above noise of that variance."""
    if tensor.ndim == 1:
        return tensor, (1,)
    if tensor.ndim == 2:
        left, values, right = np.linalg.svd(tensor, full_matrices=False)
        rank = min(ranks) if ranks else _clear_rank(values, tensor.shape, noise)
        return (left[:, :rank] * values[:rank]) @ right[:rank], (rank, rank)
    ranks = ranks or _clear_ranks(tensor, noise, programs)
    fit = hooi(tensor, ranks, programs, max_iter=_TRUNCATION_SWEEPS)
    return multiplied(fit.core, fit.factors, programs, "centre", expand=True), ranks


def _clear_ranks(tensor: Floats, noise: float, programs: Programs) -> Ranks:
    """Those of the unfoldings, raised while a larger core shows more through its lesser noise."""
    ranks = tuple(
        _clear_rank(mode_svd(tensor, mode, size, programs)[0], (size, tensor.size // size), noise)
        for mode, size in enumerate(tensor.shape)
    )
    rank_one_level = sum(map(math.sqrt, tensor.shape))
    while True:
        larger = [min(rank + 1, size) for rank, size in zip(ranks, tensor.shape)]
        core, raised = hooi(tensor, larger, programs, max_iter=_TRUNCATION_SWEEPS).core, []
        for mode, (rank, size) in enumerate(zip(larger, tensor.shape)):
            level = max(rank_one_level, math.sqrt(size) + math.sqrt(core.size / rank) + 2)
            is_clear = mode_svd(core, mode, rank, programs)[0][-1] > level * math.sqrt(noise)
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


def lloyd(cloud: Cloud, labels: Labels, max_iter: int) -> Mixture:
    """Truncate each cluster's mean and move each sample to the nearest, until labels recur."""
    seen = set()
    for _ in range(max_iter):
        seen.add(labels.tobytes())
        mixture = cloud.mixture(np.eye(cloud.count)[labels])
        labels = _nearest(mixture)
        if labels.tobytes() in seen:
            break
    return mixture


def _nearest(mixture: Mixture) -> Labels:
    """Each sample's nearest centre. An empty cluster takes the worst fitted of another's."""
    closeness = mixture.joint - np.log(mixture.weights)
    labels: Labels = closeness.argmax(axis=1)
    for empty in np.setdiff1d(np.arange(len(mixture.weights)), labels):
        can_spare = np.bincount(labels)[labels] > 1
        labels[np.where(can_spare, closeness.max(axis=1), np.inf).argmin()] = empty
    return labels


def soften(cloud: Cloud, start: Mixture, max_iter: int, tol: float) -> tuple[Mixture, int, bool]:
    """EM, until a step gains less than ``tol`` a sample; its steps, and whether it got there.

    Hard labels push overlapping centres apart and ignore the weights. This undoes both.
    """
    mixture = start
    for iteration in range(1, max_iter + 1):
        last, mixture = mixture, cloud.mixture(softmax(mixture.joint, axis=1))
        if mixture.merit - last.merit < tol * len(mixture.joint):
            return max(mixture, last, key=lambda each: each.merit), iteration, True
    return mixture, max_iter, False
