"""The search among spherical mixtures: starts, repair by merging and splitting, and their count."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from invariantc.arrays import Floats
from invariantc.models.mixture.moments import Spectrum, moment_mixture
from invariantc.solvers.clustering.spherical_em import Fit, SphericalEM
from invariantc.solvers.outer_products import column_products, unit_columns

_TRIAL_STEPS = 40
_TRIAL_TOLERANCE = 2e-4
_POWER_STEPS = 8
_PATIENCE = 4
# The log-likelihood that a component can gain by fitting noise alone, with a margin.
_CHANCE, _CHANCE_PER_PARAMETER = 8, 1.5
_LEAST_GAIN = 1e-3  # for each sample: more than two trials of one optimum differ by


@dataclass(frozen=True)
class Search:
    """Rough fits to one cloud, which are compared with each other and then finished by EM."""

    cloud: SphericalEM
    spectrum: Spectrum
    is_shared: bool
    random: np.random.Generator

    def trial(self, shares: Floats) -> Fit:
        """A short run of EM."""
        return self.cloud.em(shares, self.is_shared, _TRIAL_STEPS, _TRIAL_TOLERANCE)

    def best_start(self, count: int, n_init: int) -> tuple[str, Fit]:
        """The moments where they suffice, unless one of ``n_init`` k-means++ starts beats them."""
        starts = self._starts(count, n_init)
        best = next(starts)
        for start in starts:
            best = start if self._beats(start[1], best[1]) else best
        return best

    def _beats(self, fit: Fit, other: Fit) -> bool:
        return fit.log_likelihood - other.log_likelihood > _LEAST_GAIN * len(self.cloud.samples)

    def _starts(self, count: int, n_init: int) -> Iterator[tuple[str, Fit]]:
        if mixture := moment_mixture(self.cloud, self.spectrum, count, self.random):
            yield "moments", self.trial(self.cloud.expectation(mixture)[0])
        # Far from the span of the means, distances are mostly noise.
        points = self.cloud.projections(self.spectrum.vectors[:, :count]).T
        for _ in range(n_init if mixture else max(n_init, 1)):
            seeds, _ = kmeans_plusplus(points, count, random_state=self.random.integers(2**31))
            nearest = cdist(seeds, points, "sqeuclidean").argmin(axis=0)
            yield "k-means++", self.trial((nearest == np.arange(count)[:, None]).astype(float))

    def merged(self, fit: Fit) -> Fit:
        """With one component for the two whose merging costs the least likelihood."""
        weights, means, variances = fit.mixture.weights, fit.mixture.means, fit.mixture.variances
        first, second = np.triu_indices(fit.count, 1)
        total = weights[first] + weights[second]
        part = weights[first] / total
        distances = cdist(means.T, means.T, "sqeuclidean")[first, second]
        joint = part * variances[first] + (1 - part) * variances[second]
        joint += part * (1 - part) * distances / self.cloud.size
        entropies = weights * np.log(variances)
        pair = np.argmin(total * np.log(joint) - entropies[first] - entropies[second])
        shares = np.delete(fit.shares, second[pair], axis=0)
        shares[first[pair]] += fit.shares[second[pair]]
        return self.cloud.em(shares, fit.is_shared, _TRIAL_STEPS, _TRIAL_TOLERANCE)

    def split(self, fit: Fit, widest: bool = False) -> Fit:
        """With the least Gaussian component, or the widest, cut across its longest axis."""
        means, masses = fit.mixture.means, fit.shares.sum(axis=1)
        shares = fit.shares / masses[:, None]

        def along(axes: Floats) -> Floats:
            return self.cloud.projections(axes) - column_products(means, axes)[:, None]

        axes = unit_columns(self.random.standard_normal(means.shape))
        for _ in range(_POWER_STEPS):
            pulls = shares * along(axes)
            axes = unit_columns(self.cloud.weighted_sums(pulls) - means * pulls.sum(axis=1), axes)
        offsets = along(axes)
        scaled = offsets / np.sqrt(fit.mixture.variances)[:, None]
        squares = scaled * scaled
        second, third, fourth = (
            (shares * squares * factor).sum(axis=1) for factor in (1, scaled, squares)
        )
        # The divergence from the component's own Gaussian, by Gram–Charlier for the shape.
        spread = np.maximum(second, 1)
        shape = third**2 / spread**3 / 12 + (fourth / spread**2 - 3) ** 2 / 48
        divergences = (spread - 1 - np.log(spread)) / 2 + np.minimum(shape, second / 4)
        worst = np.argmax(masses * (second * fit.mixture.variances if widest else divergences))
        halves = fit.shares[worst] * [offsets[worst] > 0, offsets[worst] <= 0]
        return self.trial(np.vstack([np.delete(fit.shares, worst, axis=0), halves]))

    def repaired(self, fit: Fit) -> Fit:
        """Move a component from where two share a cluster to where one has two, while that pays."""
        for _ in range(fit.count - 1):
            moved = self.split(self.merged(fit))
            if not self._beats(moved, fit):
                break
            fit = moved
        return fit

    def resized(self, fit: Fit, most: int) -> Fit:
        """Add components while that lowers the BIC, and then take away those that are spare.

        The second test is the milder. With many features, BIC would merge clusters that are plain
        to see in the eigenvalues that gave the first count.
        """
        best = fit
        while fit.count < min(best.count + _PATIENCE, most):
            # A component on a square of clusters looks Gaussian, and needs two cuts to pay.
            fit = self.split(fit, widest=fit is not best)
            best = min(best, fit, key=attrgetter("bic"))
        best = self.repaired(best)
        while fewer := self.without_spare(best):
            best = self.repaired(fewer)
        return best

    def without_spare(self, fit: Fit) -> Fit | None:
        """With one component fewer, if that loses no more than fitting noise would gain."""
        if fit.count == 1:
            return None
        fewer = self.merged(fit)
        chance = _CHANCE_PER_PARAMETER * (fit.parameters - fewer.parameters) + _CHANCE
        is_spare = fewer.bic < fit.bic and fit.log_likelihood - fewer.log_likelihood < chance
        return fewer if is_spare else None
