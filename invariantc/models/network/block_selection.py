"""Blocks and the noise around them, each estimated from the other; and the tests of the blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from invariantc.models.decomposition.spectra import spectral_ranks
from invariantc.models.decomposition.tucker_ranks import signal_subspaces
from invariantc.models.network.block_losses import Poisson
from invariantc.models.network.block_means import BlockPartition, BlockSearch
from invariantc.models.network.block_noise import BlockNoise, large_deviation
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS, are_separated, label_cost

_NOISELESS = 1e-6  # a relative error that counts as none: above the rounding of single precision
_COUNTING_ROUNDS = 5  # of counting clusters and fitting them, if the counts do not recur sooner
_LOG_TEST_LEVEL = -3  # noise passes the test of the blocks with a chance below exp(-3), or 5%


@dataclass(frozen=True)
class Blocks:
    """A partition, and the search whose likelihood suits its residual."""

    partition: BlockPartition
    search: BlockSearch

    def gain(self) -> float:
        """The log-likelihood over that of a single block, within the bound of its entries' law."""
        loss, labels = self.search.loss, self.partition.labels
        gain, context = self.search.gain(labels), self.search.context
        centred = loss.tensor - loss.means([0 * each for each in labels], context)
        if not (entries := loss.whitened(centred)).std():
            return gain
        fitted = replace(loss, tensor=centred).means(labels, context)[np.ix_(*labels)]
        return min(gain, large_deviation(entries, loss.whitened(fitted)))

    def is_significant(self) -> bool:
        """Whether it explains more than the best of all such labels would of pure noise."""
        free = math.prod(self.partition.counts) - 1
        tail = sum(map(label_cost, self.partition.labels)) - _LOG_TEST_LEVEL
        # Laurent and Massart's bound on the chi-squared quantile of probability exp(-tail).
        return 2 * self.gain() > free + 2 * math.sqrt(free * tail) + 2 * tail

    def are_separated(self, mode: int) -> bool:
        """Whether every two clusters of a mode differ by more than noise would make them."""
        loss, labels = self.search.loss, self.partition.labels
        rows = self.search.profiles(labels, mode)
        if isinstance(loss, Poisson):
            rows = loss.stabilised(rows, labels, mode)
        return are_separated(rows, labels[mode], loss.dispersion, loss.weights(mode))


def find_blocks(
    noise: BlockNoise, counts: Sequence[int] | None, n_init: int, max_iter: int
) -> Blocks:
    """With those numbers of clusters, or for ``None`` as many as are shortest to describe."""
    shape, context = noise.tensor.shape, noise.context

    def around(found: BlockPartition, search: BlockSearch) -> Blocks:
        return Blocks(found, replace(search, loss=noise.around(found.labels, search.loss)))

    search = BlockSearch(noise.plain(), n_init, max_iter, context)
    single = around(search.fit([1] * len(shape), ()), search)
    if counts and max(counts) == 1:
        return single
    search = single.search
    centred = search.loss.tensor - search.loss.tensor.mean()
    is_whitened = bool(search.loss.maps)
    if counts and not is_whitened:
        seen = spectral_ranks(centred, _NOISELESS, context).ranks
    else:
        bases = signal_subspaces(centred, _NOISELESS, context)
        seen = tuple(basis.shape[1] for basis in bases)
        if is_whitened:  # so far the blocks have been taken for part of the noise
            search = replace(search, loss=noise.beyond(bases, search.loss))
    # Less their mean, the blocks of k clusters may have only k - 1 directions.
    first = counts or [min(rank + 1, size, MOST_CLUSTERS) for rank, size in zip(seen, shape)]
    blocks = around(search.fit(first, seen), search)
    if counts and not noise.is_adaptive:
        return blocks
    if counts:
        search, labels = blocks.search, blocks.partition.labels
        if is_whitened or search.loss.maps:
            return around(search.fit(counts, seen, labels), search)
        return around(search.lloyd(labels, counts), search)
    tried: dict[tuple[int, ...], Blocks] = {}
    for _ in range(_COUNTING_ROUNDS):
        search = blocks.search
        labels = [search.recounted(blocks.partition.labels, mode) for mode in range(len(shape))]
        if (counts := tuple(int(each.max()) + 1 for each in labels)) in tried:
            break
        blocks = tried[counts] = around(search.fit(counts, seen, labels), search)
    # Splits of noise in different modes reinforce each other, so all are tested together.
    return next(filter(Blocks.is_significant, reversed(tried.values())), single)
