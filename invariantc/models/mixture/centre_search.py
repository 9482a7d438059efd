"""The search for low-rank centres: their number, and the noise around them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.linalg import polar

from invariantc.arrays import Floats
from invariantc.arrays.views import block_product
from invariantc.models.mixture.cluster_starts import starting_labels
from invariantc.models.mixture.form_search import FormSearch
from invariantc.models.mixture.joint_noise import JointNoiseEM
from invariantc.models.mixture.separable_noise import LONGEST_FULL, SeparableNoise, outlier_ridges
from invariantc.models.mixture.split_merge import SAMPLES_PER_FEATURE, joined
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.densities import squared_distances
from invariantc.solvers.clustering.gaps import GAP_BETWEEN, are_all_apart, cluster_gaps
from invariantc.solvers.clustering.low_rank_em import LowRankEM, improves_on, low_rank_approximation
from invariantc.solvers.clustering.spherical_em import MixtureFit
from invariantc.solvers.descents.low_rank import Ranks, TuckerForm
from invariantc.solvers.rank_selection import Candidate, forward_selection

_CENTRES_PATIENCE = 2  # numbers tried past the best: each is a whole fit, and one may fail by luck
_MASKING_CENTRES = 5  # that variation within clusters may take before a first cluster shows
_LEAST_CLUSTER = 2.5  # samples; one or two that lie apart are outliers
_FINALISTS = 3  # starts that EM finishes, since Lloyd's iterations may rank close ones wrongly
_NOISE_ROUNDS = 5  # between the centres and the noise; the labels seldom move after the second
_NOISE_SETTLED = 0.01  # a round's gain for each sample, which is too little to move labels
_GAP_ERROR = 0.5  # standard deviations; about two standard errors, between clusters of 50
_LINEAR_STEPS = 10  # of subspace iteration
_BY_OBJECTIVE = attrgetter("objective")


class Centres(NamedTuple):
    """A fit to the samples after whitening. Its penalty includes that of the noise.

    ``are_apart`` says that gaps part all the clusters, so that no other start is needed.
    """

    fit: MixtureFit
    noise: SeparableNoise
    are_apart: bool = False

    @property
    def objective(self) -> float:
        """The log-likelihood less the penalties."""
        return self.fit.objective

    @property
    def is_joint(self) -> bool:
        """Whether the noise has a covariance beyond the separable one."""
        return self.fit.mixture.whiteners.size > 1


@dataclass(frozen=True)
class CentreSearch:
    """Fits to one set of samples. With ``is_white``, the noise is taken to be so."""

    centred: Floats
    mean: Floats
    ranks: Ranks | None
    is_white: bool
    n_init: int
    max_iter: int
    tol: float
    context: Context

    @cached_property
    def _plain(self) -> LowRankEM:
        return LowRankEM(self.centred, self.mean, self.ranks, self.context)

    @cached_property
    def _ridges(self) -> list[Floats]:
        return outlier_ridges(self.centred, self.context)

    @cached_property
    def single(self) -> Centres:
        """With one centre."""
        return self.finished(np.ones((1, len(self.centred))), SeparableNoise.white(self.mean.ndim))

    def _em(self, noise: SeparableNoise, kind: type[LowRankEM] = LowRankEM) -> LowRankEM:
        if noise.is_white and kind is LowRankEM:
            return self._plain
        mean = noise.whitened(self.mean[np.newaxis], self.context)[0]
        return kind(noise.whitened(self.centred, self.context), mean, self.ranks, self.context)

    def means(self, centres: Centres) -> Floats:
        """Along axis 0, before whitening, and less the mean of all samples."""
        white = np.ascontiguousarray(centres.fit.mixture.means.T).reshape(-1, *self.mean.shape)
        return centres.noise.inverse().whitened(white, self.context)

    def distances(self, centres: Centres) -> Floats:
        """Squared, from each centre (a row) to each sample, where the noise is white."""
        columns, mixture = self._em(centres.noise).samples.T.copy(), centres.fit.mixture
        return squared_distances(columns, mixture.means.T.copy(), mixture.whiteners)

    def _run(self, em: LowRankEM, responsibilities: Floats, noise: SeparableNoise) -> Centres:
        fit = em.run(responsibilities, True, self.max_iter, self.tol)
        mixture = replace(fit.mixture, penalty=fit.mixture.penalty + noise.penalty)
        return Centres(replace(fit, mixture=mixture), noise)

    def finished(self, responsibilities: Floats, noise: SeparableNoise) -> Centres:
        """EM from these responsibilities and this noise."""
        return self._with_own_noise(self._run(self._em(noise), responsibilities, noise))

    def widened(self, centres: Centres) -> Centres:
        """With a joint covariance of all entries, if the samples suffice for it and it pays."""
        size, length = self.mean.size, len(self.centred)
        has_room = SAMPLES_PER_FEATURE * size < length and size <= LONGEST_FULL
        if self.is_white or not has_room or size == max(self.mean.shape):
            return centres  # a vector's covariance is always separable
        joint = self._em(centres.noise, JointNoiseEM)
        found = self._run(joint, centres.fit.responsibilities, centres.noise)
        return max(centres, found._replace(are_apart=centres.are_apart), key=_BY_OBJECTIVE)

    def _with_own_noise(self, best: Centres) -> Centres:
        """Fit the noise to the residuals, and the centres to the noise, while that pays."""
        for _ in range(0 if self.is_white else _NOISE_ROUNDS):
            noise = best.noise.refitted(
                self._residuals(best), len(self.centred), self._ridges, self.context
            )
            if noise.is_white and best.noise.is_white:
                break
            last, found = best, self._run(self._em(noise), best.fit.responsibilities, noise)
            best = max(last, found, key=_BY_OBJECTIVE)
            if found.objective - last.objective < _NOISE_SETTLED * len(self.centred):
                break
        return best

    def _residuals(self, centres: Centres) -> Floats:
        """From each sample's expected centre, and then rows that add its uncertainty."""
        chances, means = centres.fit.responsibilities, self.means(centres)
        values, axes = np.linalg.eigh(np.diag(chances.sum(axis=1)) - chances @ chances.T)
        weights = np.hstack([-chances, axes * np.sqrt(np.maximum(values, 0))])
        residuals = block_product(means, {0: weights.T})
        residuals[: len(self.centred)] += self.centred
        return residuals

    def fitted(self, count: int, rival: Centres | None = None) -> Centres:
        """From starts in white noise, and in that of a ``rival`` with fewer centres.

        The rival's noise includes what its centres miss, so whitening it may hide those that lack.
        """
        if count == 1:
            return self.single
        white = self._refined(count, SeparableNoise.white(self.mean.ndim), rival)
        if white.are_apart or (noise := (rival or self.single).noise).is_white:
            return white
        return max(self._refined(count, noise, rival), white, key=_BY_OBJECTIVE)

    def _refined(self, count: int, noise: SeparableNoise, rival: Centres | None) -> Centres:
        start = self._started(count, noise, rival)
        return self._with_own_noise(start)._replace(are_apart=start.are_apart)

    def _started(self, count: int, noise: SeparableNoise, rival: Centres | None) -> Centres:
        em, hard = self._em(noise), []
        for labels in starting_labels(em, count, self.n_init):
            hard.append(fit := em.lloyd(labels, count, self.max_iter))
            if are_all_apart(em.samples.T, fit):
                return self._run(em, fit.responsibilities, noise)._replace(are_apart=True)
        finalists = sorted(hard, key=_BY_OBJECTIVE, reverse=True)[:_FINALISTS]
        fits = (self._run(em, each.responsibilities, noise) for each in finalists)
        first = next(fits)
        if rival and not improves_on(first.fit, rival.fit):
            return first  # a surplus centre, which EM is slowest to settle
        return max([first, *fits], key=_BY_OBJECTIVE)

    def selected(self, most: int) -> Centres:
        """With up to ``most`` centres: those that pay, as far as they are separate clusters."""
        if self.is_white:
            return [self.single, *self._paying(most)][-1]

        def candidates() -> Iterator[Candidate[tuple[Centres, Floats]]]:
            count = 1
            for centres in self._paying(most):
                groups = self._clusters(centres)
                clusters = groups[groups.sum(axis=1) > _LEAST_CLUSTER]
                may_be_masked = count == 1 and centres.fit.count <= _MASKING_CENTRES
                yield Candidate((centres, clusters), len(clusters) > count, may_be_masked)
                count = max(count, len(clusters))

        first = self.single, self.single.fit.responsibilities
        centres, clusters = forward_selection(first, candidates(), _CENTRES_PATIENCE)
        if len(clusters) < centres.fit.count:
            centres = self.finished(clusters, centres.noise)
        centres = self.widened(centres)
        return self._apart(centres) if self._may_be_styles(centres) else centres

    def _may_be_styles(self, centres: Centres) -> bool:
        """Whether the clusters differ in spread, or may do so unseen in noise that is not white."""
        if (count := centres.fit.count) <= 2:
            return False
        if len(self.centred) / count < SAMPLES_PER_FEATURE * count and not centres.noise.is_white:
            return True  # too few members for a covariance each, even in the centres' span
        return not self._in_span(centres).trial(centres.fit.responsibilities).is_shared

    def _apart(self, centres: Centres) -> Centres:
        """The closest centres are joined until gaps part them all.

        Where the noise is not as modelled, likelihood cannot tell clusters from styles of one. If
        no number has such gaps, the largest whose least gap is about the widest is taken.
        """
        em, levels = self._em(centres.noise, JointNoiseEM if centres.is_joint else LowRankEM), []
        while True:
            fit = centres.fit
            low = max(TuckerForm.freedom(each, self.mean.shape) for each in fit.mixture.ranks)
            freedom = em.size if centres.is_joint else low
            gaps = cluster_gaps(em.samples.T, fit.responsibilities, fit.mixture, freedom)
            if gaps.min() > GAP_BETWEEN:
                return centres
            levels.append((gaps.min(), centres))
            if fit.count == 2:
                widest = max(gap for gap, _ in levels)
                return next(each for gap, each in levels if gap > widest - _GAP_ERROR)
            centres = self._run(em, joined(fit.responsibilities, gaps), centres.noise)

    def _in_span(self, centres: Centres) -> FormSearch:
        """Among mixtures of any form, in the few dimensions that the centres span."""
        scores = _linear_scores(self._em(centres.noise), centres.fit)
        return FormSearch.of(scores.T / scores.std(), self.context.unlisted())

    def _paying(self, most: int) -> Iterator[Centres]:
        """Fits with ever more centres, each better than the last."""
        best = self.single
        for count in range(2, most + 1):
            if count > best.fit.count + _CENTRES_PATIENCE:
                return
            if (found := self.fitted(count, best)).objective > best.objective:
                yield (best := found)

    def _clusters(self, centres: Centres) -> Floats:
        """Responsibilities after merging the centres that only tile one cluster.

        Variation that no separable noise describes also pays for centres. In the few dimensions
        that those span, a cluster can be given any covariance, and heavy tails.
        """
        search = self._in_span(centres)
        fit = search.pruned(search.trial(centres.fit.responsibilities))
        if (masses := fit.responsibilities.sum(axis=1)).min() < _LEAST_CLUSTER < masses.max():
            fit = search.pruned(search.trial(fit.responsibilities[masses > _LEAST_CLUSTER]))
        return fit.responsibilities


def _linear_scores(em: LowRankEM, fit: MixtureFit) -> Floats:
    """The samples' coordinates near the span of the centres, found from second moments alone.

    Centres were fitted to make the samples look clustered, and along them even noise does. So the
    responsibilities are replaced by linear functions of the samples, as in subspace iteration.
    """
    masses, means = fit.responsibilities.sum(axis=1, keepdims=True), fit.mixture.means
    contrasts = fit.responsibilities - masses / em.length
    root = polar(contrasts, side="left")[1]  # keeps their sizes and angles

    def along(means: Floats) -> Floats:
        return em.projections(np.linalg.qr(means[:, 1:] - means[:, :1]).Q).T

    scores = along(means)
    for _ in range(_LINEAR_STEPS):
        basis = np.linalg.qr(scores).Q
        linear = root @ polar(contrasts @ basis)[0] @ basis.T
        averages = em.weighted_sums(linear / masses).T.reshape(-1, *em.mean.shape) + em.mean
        low = [
            low_rank_approximation(average, ranks, 0, em.context)[0].ravel()
            for average, ranks in zip(averages, fit.mixture.ranks)
        ]
        scores = along(np.column_stack(low))
    return scores
