"""A sparse tensor less some spikes, which is dense, held as its stored entries and those spikes."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from invariantc.arrays import Floats, SparseTensor
from invariantc.arrays.patterns import Pattern

_Image = Callable[[int, Sequence[Floats]], Floats]


class Deflated(SparseTensor):
    """Its absent entries are minus the spikes.

    Power steps and verdicts allow for that. Other programs see the stored entries alone, which is
    enough for a start.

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


def weighted_sums(tensor: SparseTensor, vectors: Sequence[Floats]) -> tuple[float, float]:
    """The sum of all entries times the outer product of the vectors, and that of their squares."""
    weights = _at_entries(tensor.pattern, vectors)
    stored = tensor.values * weights
    total, energy = stored.sum(), stored @ stored
    if isinstance(tensor, Deflated):  # the absent entries: all of the spikes, less what is stored
        scaled = [own * vector[:, np.newaxis] for own, vector in zip(tensor.columns, vectors)]
        fitted, spikes = tensor.fitted * weights, tensor.weights
        total -= spikes @ np.prod([each.sum(0) for each in scaled], axis=0) - fitted.sum()
        whole = spikes @ np.prod([each.T @ each for each in scaled], axis=0) @ spikes
        energy += max(whole - fitted @ fitted, 0.0)
    return float(total), float(energy)


def _at_entries(pattern: Pattern, vectors: Sequence[Floats]) -> Floats:
    """The outer product of the vectors, at these entries."""
    return np.asarray(reduce(np.multiply, (v[c] for v, c in zip(vectors, pattern.columns))))


def deflated(tensor: SparseTensor, columns: Sequence[Floats], weights: Floats) -> Deflated:
    """The tensor, which may itself be deflated, less these spikes."""
    fitted = np.zeros_like(tensor.values)
    for spike, weight in enumerate(weights):
        fitted += weight * _at_entries(tensor.pattern, [c[:, spike] for c in columns])
    values = tensor.values - fitted
    if isinstance(tensor, Deflated):
        columns = [np.hstack(pair) for pair in zip(tensor.columns, columns)]
        weights, fitted = np.append(tensor.weights, weights), tensor.fitted + fitted
    result = object.__new__(Deflated)
    vars(result).update(vars(tensor), columns=list(columns), weights=weights, fitted=fitted)
    return result.holding(values)
