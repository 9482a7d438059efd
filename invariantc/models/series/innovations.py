"""The errors of one-step forecasts: their covariance, and how they add up over later steps."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import hadamard

from invariantc.arrays import Floats
from invariantc.arrays.system.blas import gram_matrix
from invariantc.models.series.combination import Combination
from invariantc.solvers.eigenpairs import leading_eigenpairs

_MOST_SHOCKS = 20  # as many as the factors that "auto" finds in a mode
_LEAST_OWN = 0.01  # of an entry's variance, so that no few entries are taken to fix all others
_ERROR_PROBES = (
    64  # of the entries' own errors: exact for so many, and else within a fifth of a variance
)
_PATH_ENTRIES = 2**22  # of the impulse responses that are held at once: 32 MB


@dataclass(frozen=True)
class Innovations:
    """A factor analysis of the errors, with the entries of a step in a row.

    Attributes
    ----------
    scales, counts
        Each entry's root mean square, and the number of errors that it comes from.
    common
        A row for each direction in which the errors, over their scales, move together.
    """

    scales: Floats
    counts: Floats
    common: Floats

    @classmethod
    def of(cls, errors: Floats, seen: np.ndarray, series: Floats) -> Self:
        """From errors that are 0 where not ``seen``. An entry without any has its series' scale."""
        rows, counts = errors.reshape(len(errors), -1), seen.sum(axis=0).ravel()
        squares = np.square(rows).sum(axis=0) / np.maximum(counts, 1)
        scales = np.sqrt(np.where(counts, squares, series.var(axis=0).ravel()))
        rows = rows / np.where(scales > 0, scales, 1) / np.sqrt(np.maximum(counts, 1))
        narrow = rows if len(rows) < rows.shape[1] else rows.T
        values, vectors = leading_eigenpairs(gram_matrix(narrow), min(_MOST_SHOCKS, len(narrow)))
        # Independent errors reach the edge of the Marchenko-Pastur law, and add 1 + ratio to more.
        ratio = rows.shape[1] / len(rows)
        is_common = values > (1 + np.sqrt(ratio)) ** 2
        values, vectors = values[is_common, None], vectors[:, is_common].T
        directions = vectors @ rows / np.sqrt(values) if narrow is rows else vectors
        # A product of two entries is 0 unless both are seen.
        common = directions * np.sqrt((values - 1 - ratio) * len(rows) / np.maximum(counts, 1))
        common /= np.sqrt(np.maximum(np.square(common).sum(axis=0) / (1 - _LEAST_OWN), 1))
        return cls(scales, np.maximum(counts, 1.0), common)

    @property
    def _own(self) -> Floats:
        own: Floats = 1 - np.square(self.common).sum(axis=0)
        return own

    def expected(self, errors: Floats) -> Floats:
        """The common part of the errors of one step, given those that are not NaN."""
        known = ~np.isnan(errors.ravel()) & (self.scales > 0)
        weighted = self.common[:, known] / self._own[known]
        precision = np.eye(len(weighted)) + weighted @ self.common[:, known].T
        scores = np.linalg.solve(precision, weighted @ (errors.ravel()[known] / self.scales[known]))
        return np.reshape(scores @ self.common * self.scales, errors.shape)

    def variances(
        self, forecaster: Combination, shape: tuple[int, ...], steps: int, length: int
    ) -> Floats:
        """Of the forecast errors at each horizon, after a fit to a series of that ``length``.

        With impulse responses Ψ, they are the diagonal of Σ Ψⱼ C Ψⱼᵀ. The error in the mean or the
        drift, which has covariance C / length, is repeated at every step and so adds up as Σ Ψⱼ.
        """
        size = len(self.scales)
        shocks = np.vstack([self.common, _probes(size) * np.sqrt(self._own)]) * self.scales
        batch = max(_PATH_ENTRIES // ((forecaster.memory + steps) * size), 1)
        total = np.zeros((steps, *shape))
        for start in range(0, len(shocks), batch):
            some = shocks[start : start + batch].reshape(-1, *shape)
            responses = _responses(forecaster, some, steps)
            total += np.square(responses).sum(axis=1).cumsum(axis=0)
            total += np.square(responses.cumsum(axis=0)).sum(axis=1) / length
        return total


def carry(forecaster: Combination, shape: tuple[int, ...]) -> Floats:
    """The part of each entry's own error that its next forecast takes over, from -1 to 1."""
    probes = _probes(math.prod(shape)).reshape(-1, *shape)
    batches = np.array_split(
        probes, min(probes.size * forecaster.memory // _PATH_ENTRIES + 1, _ERROR_PROBES)
    )
    sums = [(some * _responses(forecaster, some, 2)[1]).sum(axis=0) for some in batches]
    parts: Floats = np.clip(np.sum(sums, axis=0), -1, 1)
    return parts


def _probes(size: int) -> Floats:
    """Rows whose Gram matrix stands for the identity: its diagonal is 1, and most else is 0."""
    signs = np.random.default_rng(0).choice([-1, 1], size)
    probes: Floats = (
        hadamard(_ERROR_PROBES)[:, np.arange(size) % _ERROR_PROBES]
        * signs
        / math.sqrt(_ERROR_PROBES)
    )
    return probes


def _responses(forecaster: Combination, shocks: Floats, steps: int) -> Floats:
    """The impulse responses at horizons from 0, with the shocks along axis 1."""
    histories = np.zeros((forecaster.memory, 1 + len(shocks), *shocks.shape[1:]))
    histories[-1, 1:] = shocks
    paths = np.concatenate([histories[-1:], forecaster.continued(histories, steps - 1)])
    return paths[:, 1:] - paths[:, :1]
