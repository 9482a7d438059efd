"""The second derivative of a generalised linear model's misfit by its measurements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats


@dataclass(frozen=True)
class Hessian:
    """Times a change of the measurements, it is ``curvatures * contrasts(change)``.

    Attributes
    ----------
    curvatures
        For each sample, its weight times the family's curvature; or a row, for several responses.
    shares
        For classes that exclude each other, their probabilities p: a sample's Hessian is then its
        weight times diag(p) − p pᵀ.
    has_intercept
        Whether the intercepts follow every change, so as to stay the best ones.
    """

    curvatures: Floats
    shares: Floats | None
    has_intercept: bool

    @property
    def diagonal(self) -> Floats:
        """With the intercepts held still."""
        return self.curvatures if self.shares is None else self.curvatures * (1 - self.shares)

    @cached_property
    def _by_intercepts(self) -> Floats:
        """The inverse of the Hessian by the intercepts, or without ``shares`` its diagonal."""
        totals = self.curvatures.sum(axis=0)
        if self.shares is None:
            return np.asarray(1 / totals)
        matrix = np.diag(totals * (1 + FIT_ROUNDING)) - self.curvatures.T @ self.shares
        # A shift of all classes changes nothing, so any curvature will do for it.
        return np.linalg.inv(matrix + matrix.trace() / matrix.size)

    def contrasts(self, change: Floats) -> Floats:
        """A change less what has no effect. One more axis, the last, holds several changes."""
        if self.shares is None:
            if not self.has_intercept:
                return change
            weights = self.curvatures * self._by_intercepts
            return np.asarray(change - _weighted(weights, change).sum(axis=0))
        common = _weighted(self.shares, change).sum(axis=1)
        if self.has_intercept:
            pull = _weighted(self.curvatures, change).sum(axis=0) - self.curvatures.T @ common
            shift = self._by_intercepts @ pull
            change, common = change - shift, common - self.shares @ shift
        return np.asarray(change - common[:, None])


def _weighted(weights: Floats, change: Floats) -> Floats:
    """Each of several changes along a last axis, or just one, times the weights."""
    return np.asarray((change.T * weights.T).T)
