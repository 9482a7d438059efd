"""A sparse tensor less some spikes, which is dense, held as its stored entries and those spikes."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from invariantc.runtime.arrays import Floats
from invariantc.runtime.patterns import Pattern
from invariantc.runtime.sparse import SparseTensor

_Image = Callable[[int, Sequence[Floats]], Floats]


class Deflated(SparseTensor):
    """Programs see only its stored entries, which is enough for a start. Elsewhere it is minus
    the spikes, which power steps and verdicts allow for.

    Attributes
    ----------
    columns, weights
        The spikes that were taken away.
    fitted
        Their sum at the stored entries.
    """

    columns: list[Floats]
    weights: Floats
    fitted: Floats

    def image(self, image_of: Callable[[SparseTensor], _Image]) -> _Image:
        """The power step, given that of a plain sparse tensor."""
        whole = image_of(SparseTensor.on(self.pattern, self.values + self.fitted))

        def image(mode: int, columns: Sequence[Floats]) -> Floats:
            cosines = [
                own.T @ c for m, (own, c) in enumerate(zip(self.columns, columns)) if m != mode
            ]
            pulls = reduce(np.multiply, cosines, self.weights[:, np.newaxis])
            return np.asarray(whole(mode, columns) - self.columns[mode] @ pulls)

        return image

    def weighted_sums(self, vectors: Sequence[Floats], weights: Floats) -> tuple[float, float]:
        """Over all entries, stored or not: the sum of each times its weight, and of the squares.

        The weights are the outer product of ``vectors``, and are given at the stored entries.
        """
        scaled = [own * vector[:, np.newaxis] for own, vector in zip(self.columns, vectors)]
        stored, fitted = self.values * weights, self.fitted * weights
        total = self.weights @ np.prod([each.sum(0) for each in scaled], axis=0)
        energy = self.weights @ np.prod([each.T @ each for each in scaled], axis=0) @ self.weights
        absent = max(float(energy - fitted @ fitted), 0.0)
        return float(stored.sum() + fitted.sum() - total), float(stored @ stored) + absent


def at_entries(pattern: Pattern, vectors: Sequence[Floats]) -> Floats:
    """The outer product of the vectors, at these entries."""
    return np.asarray(reduce(np.multiply, (v[c] for v, c in zip(vectors, pattern.columns))))


def deflated(tensor: SparseTensor, columns: Sequence[Floats], weights: Floats) -> Deflated:
    """The tensor, which may itself be deflated, less these spikes."""
    fitted = np.zeros_like(tensor.values)
    for spike, weight in enumerate(weights):
        fitted += weight * at_entries(tensor.pattern, [c[:, spike] for c in columns])
    values = tensor.values - fitted
    if isinstance(tensor, Deflated):
        columns = [np.hstack(pair) for pair in zip(tensor.columns, columns)]
        weights, fitted = np.append(tensor.weights, weights), tensor.fitted + fitted
    result = object.__new__(Deflated)
    vars(result).update(vars(tensor), columns=list(columns), weights=weights, fitted=fitted)
    return result.holding(values)
