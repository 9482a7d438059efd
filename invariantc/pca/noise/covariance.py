"""The covariance of one mode's slices, perhaps of deficient rank, and the maps that whiten it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts load on first use

from invariantc.arrays import Floats
from invariantc.arrays.views import block_product
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.solvers.multilinear import unfolded
from invariantc.solvers.power import nearest_orthonormal

# A direction far below the others holds little but the rounding of the data, which is not
# correlated along the other modes as the noise is. Whitening would raise it to a false signal.
_BELOW_THE_REST = 0.1  # of the singular values' lower quartile; AR(0.95) reaches only 0.9 of it
_BELOW_THE_TOP = 1e-5  # of the largest; what three modes leave then stays above 1e-15
_LEAK = 20  # a series' ends add 2/n of its variance at every frequency; this is ten times that
_BANDS = 32  # of a spectrum, in each of which it is taken as smooth; a signal's peak is narrower
_SIGN_PROBES = 64  # random signs that estimate an operator's rows, each to within a fifth


class ModeMap(NamedTuple):
    """A matrix that multiplies a mode, and the one that takes vectors back.

    Those of a long mode are operators, which have only ``@``, ``T`` and ``shape``.
    """

    forward: Floats
    back: Floats

    def then(self, later: "ModeMap") -> "ModeMap":
        """The two in turn."""
        return ModeMap(later.forward @ self.forward, self.back @ later.back)

    def along(self, values: Floats, mode: int) -> Floats:
        """An array times the forward matrix in a mode."""
        if isinstance(self.forward, np.ndarray):
            return block_product(values, {mode: self.forward})
        others = np.delete(values.shape, mode)
        product = (self.forward @ unfolded(values, mode)).reshape(-1, *others)
        return np.ascontiguousarray(np.moveaxis(product, 0, mode))


def row_energies(matrix: Floats) -> Floats:
    """The sum of squares of each row; for an operator, Hutchinson's estimate."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(np.square(matrix).sum(axis=1))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (matrix.shape[1], _SIGN_PROBES))
    return np.square(matrix @ signs).mean(axis=1)


def scaling(deviations: Floats) -> ModeMap:
    """Divides each slice by its deviation."""
    return ModeMap(np.diag(_inverse(deviations)), np.diag(deviations))


def stationary_whitening(values: Floats, mode: int) -> ModeMap | None:
    """The cosine transform, which makes stationary slices nearly independent, over their spectrum.

    That is smoothed by a running median, so that a smooth or periodic signal stays above it. There
    is none for a steep spectrum, whose low parts hold little but what leaks from the series' ends.
    """
    size = values.shape[mode]
    spectrum = np.square(scipy.fft.dct(unfolded(values, mode), axis=0, norm="ortho")).mean(axis=1)
    spectrum = scipy.ndimage.median_filter(
        spectrum, 2 * max(size // (2 * _BANDS), 2) + 1, mode="reflect"
    )
    if spectrum.min() * size <= _LEAK * spectrum.mean():
        return None
    roots = np.sqrt(spectrum)

    def over(scales: Floats) -> Any:
        def forward(columns: Floats) -> Any:
            return (scipy.fft.dct(columns, axis=0, norm="ortho").T * scales).T

        def transposed(columns: Floats) -> Any:
            return scipy.fft.idct((columns.T * scales).T, axis=0, norm="ortho")

        return scipy.sparse.linalg.LinearOperator(
            (size, size), forward, transposed, forward, float, transposed
        )

    return ModeMap(over(_inverse(roots)), over(roots).T)


@dataclass(frozen=True)
class Covariance:
    """The slices' deviations, and the roots and vectors of their correlation matrix's range."""

    deviations: Floats
    values: Floats
    vectors: Floats

    @classmethod
    def of(cls, gram: Floats, standardise: bool = True) -> "Covariance":
        """From a Gram matrix. Without ``standardise`` the slices keep their sizes."""
        deviations = np.sqrt(gram.diagonal()) if standardise else np.ones(len(gram))
        deviations = deviations * (deviations > _BELOW_THE_TOP**2 * np.median(deviations))
        inverse = _inverse(deviations)
        squares, vectors = leading_eigenpairs(gram * inverse * inverse[:, np.newaxis], len(gram))
        rank = int(np.count_nonzero(squares > _BELOW_THE_TOP**2 * squares[0]))
        return cls(deviations, np.sqrt(squares[:rank]), vectors[:, :rank])

    @property
    def rank(self) -> int:
        """The number of directions that are not rounding."""
        return len(self.values)

    @property
    def is_deficient(self) -> bool:
        """Whether some slice is a combination of others, and not just zero."""
        return bool(self.rank < np.count_nonzero(self.deviations))

    def root(self) -> Floats:
        """Columns whose Gram matrix it is, from the strongest direction down."""
        return self.deviations[:, np.newaxis] * self.vectors * self.values

    def principal_whitener(self) -> Floats:
        """The rows that give orthonormal slices, from the strongest direction down."""
        return (self.vectors / self.values).T * _inverse(self.deviations)

    def whitening(self, power: float = 1, floor: float = 0) -> ModeMap:
        """At full rank, by the inverse root of the correlation matrix, or this power of that.

        Directions below the ``floor``, as a part of the largest, are dropped.
        """
        kept = self.values > max(
            _BELOW_THE_REST * np.quantile(self.values, 0.25), floor * self.values[0]
        )
        vectors, values = self.vectors[:, kept], self.values[kept] ** power
        turn = _towards_slices(vectors)
        forward = turn @ (vectors / values).T * _inverse(self.deviations)
        return ModeMap(forward, (self.deviations[:, np.newaxis] * vectors * values) @ turn.T)

    def projection(self) -> ModeMap:
        """Onto orthonormal coordinates of the range."""
        basis = np.linalg.qr(self.deviations[:, np.newaxis] * self.vectors).Q
        basis = basis @ _towards_slices(basis).T
        return ModeMap(basis.T, basis)


def _towards_slices(vectors: Floats) -> Floats:
    """The rotation that brings orthonormal columns nearest to single slices.

    An outlier then stays in one entry, where it can be clipped.
    """
    if (rank := vectors.shape[1]) == len(vectors):
        return vectors
    return nearest_orthonormal(
        vectors[np.sort(scipy.linalg.qr(vectors.T, mode="r", pivoting=True)[1][:rank])]
    )


def _inverse(deviations: Floats) -> Floats:
    return np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
