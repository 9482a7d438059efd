"""The levels of a hierarchy of communities, and which of them is the clearest.

With enough edges, the evidence keeps rising as communities are cut into parts that differ only a
little, such as the circles of friends in a school class. Its maximum is the finest level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariantc.arrays import Floats
from invariantc.models.network.degree_corrected import BlockCounts, Partition
from invariantc.models.network.relations import Relation
from invariantc.solvers.clustering.k_means import Labels, renumbered

# What a further community gains, over the mean gain of those before it. Planted communities of one
# level give about 1, and parts of school classes 0.04 to 0.2.
_SUBORDINATE = 1 / 3


@dataclass(frozen=True)
class Level:
    """A partition, the coordinates and labels it started from, and its gain over one community."""

    relations: Sequence[Relation]
    partition: Partition
    embedding: Floats
    start: Labels
    gain: float

    @property
    def count(self) -> int:
        """The number of communities."""
        return int(self.partition.probabilities.shape[1])

    def _blocks(self) -> list[BlockCounts]:
        return [BlockCounts.of(r, self.partition.labels, self.count + 1) for r in self.relations]

    @cached_property
    def clarity(self) -> float:
        """The gain, plus the evidence of a planted partition, whose communities are all alike.

        The latter falls when a community is cut into parts that still attract each other, so such
        a cut must gain more than it blurs the contrast between inside and outside.
        """
        return self.gain + sum(blocks.pooled_evidence for blocks in self._blocks())

    def merged(self) -> Labels:
        """The labels, with the two communities joined whose edges go most nearly the same way.

        That is Ward's criterion on the Hellinger distances between their shares of each block.
        """
        gram = np.zeros((self.count, self.count))
        for relation, blocks in zip(self.relations, self._blocks()):
            roots = np.sqrt(blocks.unfolded(relation.order)[: self.count])
            gram += roots @ roots.T
        masses = gram.diagonal()
        costs = (1 - gram / np.sqrt(np.outer(masses, masses))) / (1 / masses + 1 / masses[:, None])
        np.fill_diagonal(costs, np.inf)
        kept, joined = np.unravel_index(costs.argmin(), costs.shape)
        return renumbered(np.where(self.partition.labels == joined, kept, self.partition.labels))

    def is_subdivided_by(self, finer: "Level") -> bool:
        """Whether that level is less clear than this one, and adds little to its evidence."""
        added, own = finer.count - self.count, self.count - 1
        is_slight = (finer.gain - self.gain) * own < _SUBORDINATE * self.gain * added
        return is_slight and finer.clarity < self.clarity


def clearest(levels: Sequence[Level]) -> Level:
    """Of levels from coarse to fine, the clearest that the finest only subdivides, or else that."""
    finest = levels[-1]
    coarser = [level for level in levels[:-1] if level.is_subdivided_by(finest)]
    return max(coarser, key=lambda level: level.clarity, default=finest)
