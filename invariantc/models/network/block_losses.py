"""The likelihoods of the tensor block model.

Times a basis of each other mode's clusters, a slice becomes a short profile. A mode's profiles are
all that a likelihood needs in order to compare its partitions.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from invariantc.arrays import Floats, energy_of
from invariantc.pca.noise.covariance import ModeMap, row_energies
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.k_means import Labels, centroids, hard_labels
from invariantc.solvers.multilinear import multiplied, unfolded

_NULL_DIRECTION = 1e-10  # of a Gram matrix's largest eigenvalue: well above its rounding


def indicators(labels: Labels, power: float = 0.5) -> Floats:
    """A column for each cluster, over its size to that power: by default, orthonormal columns."""
    sizes = np.bincount(labels)
    columns: Floats = (labels[:, None] == np.arange(len(sizes))) / sizes**power
    return columns


def block_sizes(labels: Sequence[Labels]) -> Floats:
    """The number of entries in each block."""
    return np.asarray(math.prod(np.ix_(*map(np.bincount, labels))), float)


def block_means(tensor: Floats, labels: Sequence[Labels], context: Context) -> Floats:
    """The mean of each block."""
    return multiplied(tensor, [indicators(each, 1) for each in labels], context, "block means")


def profiles(tensor: Floats, bases: Sequence[Floats], mode: int, context: Context) -> Floats:
    """A row for each slice of a mode, along the columns of the other modes."""
    others = {k: basis for k, basis in enumerate(bases) if k != mode}
    return unfolded(multiplied(tensor, others, context, f"profiles of mode {mode}"), mode)


@dataclass(frozen=True)
class BlockLoss(ABC):
    """A likelihood, and the tensor that it is fitted to.

    In its methods, ``rows`` are a mode's profiles along the bases of the other modes' ``labels``.

    Attributes
    ----------
    dispersion
        The deviance that noise adds for each parameter; in least squares, its variance.
    maps
        For each mode along which the noise is uneven or correlated, the map that whitens it.
    """

    tensor: Floats
    dispersion: float = 1.0
    maps: Mapping[int, ModeMap] = field(default_factory=dict)

    def basis(self, mode: int, labels: Labels) -> Floats:
        """The columns along which a mode's clusters have independent noise of one size."""
        return indicators(labels)

    def weighted(self, mode: int, columns: Floats) -> Floats:
        """The columns times the precision matrix of a mode."""
        if mode not in self.maps:
            return columns
        return self.maps[mode].forward.T @ (self.maps[mode].forward @ columns)

    def weights(self, mode: int) -> Floats | None:
        """The precision of each slice given the others, unless all are the same."""
        return row_energies(self.maps[mode].forward.T) if mode in self.maps else None

    def means(self, labels: Sequence[Labels], context: Context) -> Floats:
        """The likeliest mean of each block."""
        return block_means(self.tensor, labels, context)

    def whitened(self, values: Floats) -> Floats:
        """An array of the tensor's shape, times the maps."""
        for mode, each in self.maps.items():
            values = each.along(values, mode)
        return values

    @abstractmethod
    def explained(self, rows: Floats, labels: Sequence[Labels], mode: int) -> float:
        """Minus the deviance of the likeliest block means, but for a constant."""

    @abstractmethod
    def log_likelihoods(
        self, rows: Floats, centres: Floats, labels: Sequence[Labels], mode: int
    ) -> Floats:
        """Of each slice alone in each cluster, whose mean profiles are the ``centres``."""

    def reassigned(self, rows: Floats, labels: Sequence[Labels], mode: int) -> Labels:
        """The likeliest cluster of each slice of a mode, for the present block means."""
        return hard_labels(self.log_likelihoods(rows, centroids(rows, labels[mode]), labels, mode))


class Squares(BlockLoss):
    """Generalised least squares, for a covariance that is a product over the modes."""

    def _normal_equations(self, mode: int, labels: Labels) -> tuple[Floats, Floats]:
        """The precision times the indicators, and an inverse root of their Gram matrix in it."""
        members = indicators(labels, 0)
        weighted = self.weighted(mode, members)
        values, vectors = np.linalg.eigh(members.T @ weighted)
        values[values <= _NULL_DIRECTION * values[-1]] = np.inf
        return weighted, vectors / np.sqrt(values)

    def basis(self, mode: int, labels: Labels) -> Floats:
        if mode not in self.maps:
            return indicators(labels)
        weighted, root = self._normal_equations(mode, labels)
        return weighted @ root

    def _averaging(self, mode: int, labels: Labels) -> Floats:
        if mode not in self.maps:
            return indicators(labels, 1)
        weighted, root = self._normal_equations(mode, labels)
        return weighted @ root @ root.T

    def means(self, labels: Sequence[Labels], context: Context) -> Floats:
        averaging = [self._averaging(mode, each) for mode, each in enumerate(labels)]
        return multiplied(self.tensor, averaging, context, "block means")

    def explained(self, rows: Floats, labels: Sequence[Labels], mode: int) -> float:
        return energy_of(self.basis(mode, labels[mode]).T @ rows)

    def log_likelihoods(
        self, rows: Floats, centres: Floats, labels: Sequence[Labels], mode: int
    ) -> Floats:
        logs: Floats = -cdist(rows, centres, "sqeuclidean") / 2
        return logs

    def reassigned(self, rows: Floats, labels: Sequence[Labels], mode: int) -> Labels:
        if (weights := self.weights(mode)) is None:
            return super().reassigned(rows, labels, mode)
        own = labels[mode].copy()
        centres = self._averaging(mode, own).T @ rows
        # Correlated slices move one at a time, since each changes what the others expect.
        gram, slices = centres @ centres.T, np.arange(len(own))
        distances = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
        pulls = self.weighted(mode, rows @ centres.T - gram[own])
        for _ in slices:
            gains = 2 * (pulls - pulls[slices, own][:, None]) - weights[:, None] * distances[own]
            gains[np.bincount(own)[own] == 1] = 0
            moved, new = np.unravel_index(gains.argmax(), gains.shape)
            if gains[moved, new] <= 0:
                break
            coupling = self.weighted(mode, 1.0 * (slices == moved)[:, None])
            pulls -= coupling * (gram[new] - gram[own[moved]])
            own[moved] = new
        return own


class Poisson(BlockLoss):
    """For counts. With its dispersion it is a quasi-likelihood, which allows for clumps."""

    def variance(self, means: Floats) -> Floats:
        """That of an entry, over the dispersion."""
        return means

    def _outcomes(self, means: Floats) -> Floats:
        """The rate of each kind of event, from a row of means for each slice or cluster."""
        return means

    def _rates(self, rows: Floats, labels: Sequence[Labels], mode: int) -> tuple[Floats, Floats]:
        """Those of each slice, and the number of entries that each column stands for."""
        widths = block_sizes([*labels[:mode], *labels[mode + 1 :]]).ravel()
        rates = self._outcomes(rows / np.sqrt(widths)).clip(0)
        return rates, np.resize(widths, rates.shape[1])

    def stabilised(self, rows: Floats, labels: Sequence[Labels], mode: int) -> Floats:
        """The profiles as twice the roots of counts, whose variance is the dispersion."""
        rates, widths = self._rates(rows, labels, mode)
        return 2 * np.sqrt(rates * widths)

    def explained(self, rows: Floats, labels: Sequence[Labels], mode: int) -> float:
        rates, widths = self._rates(rows, labels, mode)
        centres = centroids(rates, labels[mode])
        return 2 * float(np.bincount(labels[mode]) @ xlogy(centres, centres) @ widths)

    def log_likelihoods(
        self, rows: Floats, centres: Floats, labels: Sequence[Labels], mode: int
    ) -> Floats:
        (rates, widths), (means, _) = (self._rates(each, labels, mode) for each in (rows, centres))
        # Half an event more (Jeffreys's prior), or no slice with one could join an empty block.
        means = means + self.dispersion / 2 / np.outer(np.bincount(labels[mode]), widths)
        logs: Floats = rates @ (widths * np.log(means)).T - means @ widths
        return logs


class Bernoulli(Poisson):
    """For 0 and 1. Its likelihood is Poisson's for the counts of both."""

    def variance(self, means: Floats) -> Floats:
        return means * (1 - means)

    def _outcomes(self, means: Floats) -> Floats:
        return np.hstack([means, 1 - means])


FAMILIES: dict[str, type[BlockLoss]] = {
    "gaussian": Squares,
    "poisson": Poisson,
    "bernoulli": Bernoulli,
}
