"""Low-rank centres in noise with any covariance, for samples that outnumber their entries."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.solvers.clustering.covariances import whiten
from invariantc.solvers.clustering.low_rank_em import LowRankEM
from invariantc.solvers.clustering.spherical_em import SphericalMixture


class JointNoiseEM(LowRankEM):
    """For samples that a separable noise has whitened. It fits the covariance that is left.

    That is shrunk towards white by as many samples as there are entries, the least for which the
    inverse Wishart prior is proper.
    """

    @cached_property
    def columns(self) -> Floats:
        """The flat samples."""
        return self.samples.T.copy()

    @cached_property
    def _covariance(self) -> Floats:
        covariance: Floats = self.columns @ self.samples / self.length
        return covariance

    def maximisation(self, responsibilities: Floats, is_shared: bool = True) -> SphericalMixture:
        """The centres as in white noise, and the covariance of what they leave."""
        white = super().maximisation(responsibilities)
        centres, means = white.means, self.averages(responsibilities)[1]
        mixed = centres * white.weights @ (centres - 2 * means).T
        prior = self.size / (self.size + self.length)
        covariance = (1 - prior) * (self._covariance + (mixed + mixed.T) / 2)
        covariance.flat[:: self.size + 1] += prior * white.variances[0]
        whiteners = np.zeros((1, self.size, self.size))
        variance = whiten(
            covariance, np.full(self.size, FIT_ROUNDING * white.variances[0]), whiteners[0]
        )
        # Akaike's price, which is twice what the parameters gain where the noise is separable.
        penalty = white.penalty + math.comb(self.size + 1, 2)
        variances = np.full(len(white.weights), variance)
        return replace(white, variances=variances, penalty=penalty, whiteners=whiteners)

    def expectation(self, mixture: SphericalMixture) -> tuple[Floats, Floats]:
        """The E-step."""
        return mixture.posterior(self.columns)
