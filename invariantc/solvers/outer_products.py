"""Weighted sums of outer products, held as a matrix of columns for each mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from invariantc.arrays import Floats

CANCELLING = 10  # the components' energies over the tensor's: each about three times too long
SAME = 0.95  # the congruence from which components count as equal (Lorenzo-Seva, ten Berge)
OPPOSED = -0.85  # the triple cosine that marks a degenerate pair, as in the PARAFAC literature
_SHORTEST = 1e-150  # of a column; below it the squares of its entries start to underflow


@dataclass(frozen=True)
class Components:
    """Weights, a matrix of unit columns for each mode, and how the search ended."""

    weights: Floats
    factors: list[Floats]
    iterations: int = 0
    converged: bool = True

    @classmethod
    def empty(cls, shape: Sequence[int]) -> "Components":
        """None, of a tensor of this shape."""
        return cls(np.zeros(0), [np.zeros((size, 0)) for size in shape])

    @classmethod
    def of(cls, factors: Sequence[Floats]) -> "Components":
        """From columns of any length."""
        weights = np.prod([np.linalg.norm(factor, axis=0) for factor in factors], axis=0)
        return cls(weights, [unit_columns(factor, np.eye(len(factor), 1)) for factor in factors])

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.weights)

    @property
    def strength(self) -> float:
        """The weight of the first component, without its sign."""
        return abs(float(self.weights[0]))

    @property
    def energy(self) -> float:
        """The sum of squares of the tensor that they add up to."""
        return float(self.weights @ hadamard_gram(self.factors) @ self.weights)

    def taken(self, which: Sequence[int]) -> "Components":
        """Some of them."""
        factors = [factor[:, which] for factor in self.factors]
        return replace(self, weights=self.weights[list(which)], factors=factors)

    def joined(self, later: "Components") -> "Components":
        """These and then those, with the later search's ending."""
        factors = [np.hstack(pair) for pair in zip(self.factors, later.factors)]
        return replace(later, weights=np.append(self.weights, later.weights), factors=factors)


def column_products(first: Floats, second: Floats) -> Floats:
    """The inner product of each column of one matrix with the same column of the other."""
    products: Floats = (first * second).sum(axis=0)
    return products


def unit_columns(matrix: Floats, fallback: Floats | None = None) -> Floats:
    """Each column scaled to length 1. One that is zero stays so, or is taken from ``fallback``."""
    lengths = np.sqrt(column_products(matrix, matrix))
    if lengths.min(initial=1) > _SHORTEST:
        return np.asarray(matrix / lengths)
    lengths = np.hypot.reduce(matrix, initial=0)
    units: Floats = matrix / np.where(lengths > 0, lengths, 1)
    return units if fallback is None else np.where(lengths > 0, units, fallback)


def hadamard_gram(factors: Sequence[Floats]) -> Floats:
    """The Hadamard product of the Gram matrices: the inner products of the outer products."""
    return np.asarray(reduce(np.multiply, (factor.T @ factor for factor in factors)))


def congruence(first: Sequence[Floats], second: Sequence[Floats]) -> float:
    """The least cosine of any outer product of either with the nearest of the other.

    Examples
    --------
    >>> congruence([np.eye(2)] * 3, [-2 * np.eye(2)[::-1]] * 3)
    1.0
    """
    by_mode = (unit_columns(own).T @ unit_columns(other) for own, other in zip(first, second))
    cosines = np.abs(reduce(np.multiply, by_mode))
    return float(min(cosines.max(axis=0).min(), cosines.max(axis=1).min()))


def farthest(new: Floats, old: Floats) -> float:
    """The longest way that a column has moved."""
    step = new - old
    return float(np.sqrt(column_products(step, step).max()))


def signs_of(matrix: Floats) -> Floats:
    """The sign of the largest entry of each column, by which results are made to repeat."""
    peaks = matrix[np.abs(matrix).argmax(axis=0), np.arange(matrix.shape[1])]
    return np.where(peaks < 0, -1.0, 1.0)
