"""Split-and-merge EM for spherical mixtures: starts, repair, and the number of components."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from invariantc.arrays import Floats
from invariantc.models.mixture.moments import CovarianceSpectrum, moment_mixture
from invariantc.solvers.clustering.spherical_em import MixtureFit, SphericalEM
from invariantc.solvers.outer_products import column_products, unit_columns
from invariantc.solvers.rank_selection import Candidate, forward_selection

TRIAL_EM_STEPS = 40  # for a fit that is only compared with others; the search makes many
TRIAL_EM_TOLERANCE = 2e-4  # of such a fit, for each sample: a fifth of the least gain
_AXIS_STEPS = 8  # of the power method, for a component's longest axis; EM corrects a rough cut
_SPLIT_PATIENCE = 4  # splits tried past the best, since a square of clusters needs several to pay
# The log-likelihood that a component can gain by fitting noise alone, with a margin.
_CHANCE, _CHANCE_PER_PARAMETER = 8, 1.5
LEAST_TRIAL_GAIN = 1e-3  # for each sample: more than two trials of one optimum differ by


def cut(fit: MixtureFit, component: int, side: NDArray[np.bool_]) -> Floats:
    """The responsibilities, with those of one component divided between two."""
    halves = fit.responsibilities[component] * [side, ~side]
    return np.vstack([np.delete(fit.responsibilities, component, axis=0), halves])


@dataclass(frozen=True)
class SplitMergeSearch:
    """Compares short runs of EM on one set of samples. The caller finishes the best."""

    em: SphericalEM
    spectrum: CovarianceSpectrum
    is_shared: bool

    def trial(self, responsibilities: Floats) -> MixtureFit:
        """A short run of EM."""
        return self.em.run(responsibilities, self.is_shared, TRIAL_EM_STEPS, TRIAL_EM_TOLERANCE)

    def best_start(self, count: int, n_init: int) -> tuple[str, MixtureFit]:
        """The moments where they suffice, unless one of ``n_init`` k-means++ starts beats them."""
        starts = self._starts(count, n_init)
        best = next(starts)
        for start in starts:
            best = start if self._beats(start[1], best[1]) else best
        return best

    def _beats(self, fit: MixtureFit, other: MixtureFit) -> bool:
        return fit.log_likelihood - other.log_likelihood > LEAST_TRIAL_GAIN * len(self.em.samples)

    def _starts(self, count: int, n_init: int) -> Iterator[tuple[str, MixtureFit]]:
        if mixture := moment_mixture(self.em, self.spectrum, count):
            yield "moments", self.trial(self.em.expectation(mixture)[0])
        # Far from the span of the means, distances are mostly noise.
        points = self.em.projections(self.spectrum.vectors[:, :count]).T
        for _ in range(n_init if mixture else max(n_init, 1)):
            seed = self.em.context.random.integers(2**31)
            seeds, _ = kmeans_plusplus(points, count, random_state=seed)
            nearest = cdist(seeds, points, "sqeuclidean").argmin(axis=0)
            yield "k-means++", self.trial((nearest == np.arange(count)[:, None]).astype(float))

    def merged(self, fit: MixtureFit) -> MixtureFit:
        """With one component for the two whose merging costs the least likelihood."""
        weights, variances = fit.mixture.weights, fit.mixture.variances
        first, second = np.triu_indices(fit.count, 1)
        total = weights[first] + weights[second]
        part = weights[first] / total
        distances = fit.mixture.separations()[first, second]
        joint = part * variances[first] + (1 - part) * variances[second]
        joint += part * (1 - part) * distances / self.em.size
        entropies = weights * np.log(variances)
        pair = np.argmin(total * np.log(joint) - entropies[first] - entropies[second])
        responsibilities = np.delete(fit.responsibilities, second[pair], axis=0)
        responsibilities[first[pair]] += fit.responsibilities[second[pair]]
        return self._trial_like(fit, responsibilities)

    def _trial_like(self, fit: MixtureFit, responsibilities: Floats) -> MixtureFit:
        return self.em.run(responsibilities, fit.is_shared, TRIAL_EM_STEPS, TRIAL_EM_TOLERANCE)

    def split(self, fit: MixtureFit, widest: bool = False) -> MixtureFit:
        """With the least Gaussian component, or the widest, cut across its longest axis."""
        means, masses = fit.mixture.means, fit.responsibilities.sum(axis=1)
        weights = fit.responsibilities / masses[:, None]

        def along(axes: Floats) -> Floats:
            return self.em.projections(axes) - column_products(means, axes)[:, None]

        axes = unit_columns(self.em.context.random.standard_normal(means.shape))
        for _ in range(_AXIS_STEPS):
            scores = weights * along(axes)
            axes = unit_columns(self.em.weighted_sums(scores) - means * scores.sum(axis=1), axes)
        offsets = along(axes)
        scaled = offsets / np.sqrt(fit.mixture.variances)[:, None]
        squares = scaled * scaled
        second, third, fourth = (
            (weights * squares * factor).sum(axis=1) for factor in (1, scaled, squares)
        )
        # The divergence from the component's own Gaussian, by Gram–Charlier for the shape.
        spread = np.maximum(second, 1)
        shape = third**2 / spread**3 / 12 + (fourth / spread**2 - 3) ** 2 / 48
        divergences = (spread - 1 - np.log(spread)) / 2 + np.minimum(shape, second / 4)
        worst = np.argmax(masses * (second * fit.mixture.variances if widest else divergences))
        return self.trial(cut(fit, int(worst), offsets[worst] > 0))

    def repaired(self, fit: MixtureFit) -> MixtureFit:
        """Move a component from where two share a cluster to where one has two, while that pays."""
        for _ in range(fit.count - 1):
            moved = self.split(self.merged(fit))
            if not self._beats(moved, fit):
                break
            fit = moved
        return fit

    def resized(self, fit: MixtureFit, most: int) -> MixtureFit:
        """Add components while that lowers the BIC, and then take away those that are spare.

        The second test is the milder. With many features, BIC would merge clusters that are plain
        to see in the eigenvalues that gave the first count.
        """

        def candidates(last: MixtureFit) -> Iterator[Candidate[MixtureFit]]:
            best = last
            while last.count < most:
                # A component on a square of clusters looks Gaussian, and needs two cuts to pay.
                last = self.split(last, widest=last is not best)
                best = min(best, last, key=attrgetter("bic"))
                yield Candidate(last, last is best)

        return self.pruned(self.repaired(forward_selection(fit, candidates(fit), _SPLIT_PATIENCE)))

    def pruned(self, fit: MixtureFit) -> MixtureFit:
        """Without the components that are spare."""
        while fewer := self.without_spare(fit):
            fit = self.repaired(fewer)
        return fit

    def without_spare(self, fit: MixtureFit) -> MixtureFit | None:
        """With one component fewer, if that loses no more than fitting noise would gain."""
        if fit.count == 1:
            return None
        fewer = self.merged(fit)
        return None if self._is_needed(fit, fewer) else fewer

    def _is_needed(self, fit: MixtureFit, fewer: MixtureFit) -> bool:
        return fit.bic <= fewer.bic or self._beats_chance(fit, fewer)

    def _beats_chance(self, fit: MixtureFit, fewer: MixtureFit) -> bool:
        """Further components pay what they would gain on noise, and covariances BIC's price."""
        further = fit.count - fewer.count
        free = fit.parameters - fewer.parameters
        free -= (shapes := fit.mixture.shape_parameters - fewer.mixture.shape_parameters)
        chance = _CHANCE_PER_PARAMETER * free + _CHANCE * further
        chance += shapes * np.log(self.em.length) / 2
        return bool(fit.log_likelihood - fewer.log_likelihood >= chance)
