"""Split-and-merge EM: starts, repair, and the number of components, among forms of covariance."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.models.mixture.moments import CovarianceSpectrum, moment_mixture
from invariantc.models.mixture.pursuit import LEAST_CUT, Cut, best_cut, best_threshold, longest_axes
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.densities import highest_rows
from invariantc.solvers.clustering.gaussian_em import EllipticalFit, Form, GaussianEM
from invariantc.solvers.clustering.seeds import seeded_clusters
from invariantc.solvers.rank_selection import Candidate, forward_selection

# For a full covariance to be considered. With fewer, cuts of pure noise gain more than BIC asks.
SAMPLES_PER_FEATURE = 2
# The fall in BIC that a component must bring, which Kass and Raftery call very strong evidence.
# Among many forms and starts, a few samples often bring a smaller one by chance.
_VERY_STRONG = 10
_TRIAL_EM_STEPS = 40  # for a fit that is only compared with others; the search makes many
_TRIAL_EM_TOLERANCE = 2e-4  # of such a fit, for each sample: a fifth of the least gain
_LEAST_TRIAL_GAIN = 1e-3  # for each sample: more than two trials of one optimum differ by
_SAME_CLUSTER = 0.1  # of the members may change, and leave its best cut about where it was
_SPLIT_PATIENCE = 4  # splits tried past the best, since a square of clusters needs several to pay
# The log-likelihood that a component can gain by fitting noise alone, with a margin.
_CHANCE, _CHANCE_PER_PARAMETER = 8, 1.5

BY_BIC = attrgetter("bic")


class Start(NamedTuple):
    """A trial, and the name of what started it."""

    name: str
    fit: EllipticalFit


def cost(fit: EllipticalFit) -> float:
    """The BIC, with a margin for each component."""
    return fit.bic + _VERY_STRONG * fit.count


@dataclass(frozen=True)
class SplitMergeSearch:
    """Compares short runs of EM by BIC. Each takes the best of ``forms``."""

    em: GaussianEM
    forms: Sequence[Form]
    context: Context

    @cached_property
    def spectrum(self) -> CovarianceSpectrum:
        """That of the samples."""
        return CovarianceSpectrum.of(self.em, self.context)

    @cached_property
    def is_spherical(self) -> bool:
        """Whether all the forms are."""
        return all(form.structure == "spherical" for form in self.forms)

    def trial(
        self, start: Floats, bic: float = math.inf, form: Form | None = None
    ) -> EllipticalFit:
        """EM in the form that suits the responsibilities, and again if another suits the result.

        It gives up once it is too slow to get below ``bic``. The first ``form`` may be known.
        """
        limits = _TRIAL_EM_STEPS, _TRIAL_EM_TOLERANCE, bic
        fit = self.em.run(start, form or self.em.best_form(start, self.forms), *limits)
        if (other := self.em.best_form(fit.counted, self.forms)) == fit.form:
            return fit
        return min(fit, self.em.run(fit, other, *limits), key=BY_BIC)

    def beats(self, fit: EllipticalFit, other: EllipticalFit) -> bool:
        """Whether it is a better optimum, and not just nearer to the same one."""
        return bool(other.bic - fit.bic > 2 * _LEAST_TRIAL_GAIN * self.em.length)

    def best_start(self, count: int, n_init: int, is_given: bool = False) -> Start:
        """The moments where they suffice, unless one of ``n_init`` k-means++ starts beats them.

        The search ends at an optimum that two starts reach, or whose clusters are all apart: no two
        share one, so no move would pay. If ``count`` is given, any other optimum is repaired.
        """
        spectrum = (
            CovarianceSpectrum.of(self.em, self.context, count) if is_given else self.spectrum
        )
        starts = self._starts(count, n_init, spectrum)
        name, start = next(starts)
        best = Start(name, self.trial(start))
        while not best.fit.are_apart and (other := next(starts, None)):
            if self.beats(fit := self.trial(other[1], best.fit.bic), best.fit):
                best = Start(other[0], fit)
            elif not self.beats(best.fit, fit):
                return best
        return Start(best.name, self.repaired(best.fit)) if is_given else best

    def _starts(
        self, count: int, n_init: int, spectrum: CovarianceSpectrum
    ) -> Iterator[tuple[str, Floats]]:
        if mixture := moment_mixture(self.em, spectrum, count, self.context):
            yield "moments", mixture.posterior(self.em.columns)[0]
        # Far from the span of the means, distances are mostly noise.
        points = spectrum.vectors[:, :count].T @ self.em.columns
        for _ in range(n_init if mixture else max(n_init, 1)):
            yield "k-means++", seeded_clusters(points, count, self.context.random)

    def merged(self, fit: EllipticalFit) -> EllipticalFit:
        """With one component for the two whose merging costs the least likelihood."""
        if self._last_merge and self._last_merge[0] is fit:
            return self._last_merge[1]
        weights, variances = fit.mixture.weights, fit.mixture.variances
        part = weights[:, None] / (total := weights[:, None] + weights)
        joint = part * variances[:, None] + part.T * variances
        joint += part * part.T * fit.mixture.separations() / self.em.size
        entropies = weights * np.log(variances)
        losses = total * np.log(joint) - entropies[:, None] - entropies
        np.fill_diagonal(losses, np.inf)
        fewer = self.trial(joined(fit.responsibilities, losses), fit.bic + _VERY_STRONG)
        self._last_merge[:] = fit, fewer
        return fewer

    @cached_property
    def _last_merge(self) -> list[EllipticalFit]:
        return []

    def split(
        self, fit: EllipticalFit, widest: bool = False, bic: float = math.inf
    ) -> EllipticalFit:
        """With the least Gaussian component, or the widest, cut across its longest axis.

        Unless the forms are spherical, a cut that projection pursuit finds competes with that.
        """
        offsets, divergences, spreads = longest_axes(self.em.columns, fit, self.context.random)
        worst = int(np.argmax(fit.mixture.weights * (spreads if widest else divergences)))
        found = self.trial(divided(fit.responsibilities, worst, offsets[worst] > 0), bic)
        if not self.is_spherical and (start := self.pursued(fit.responsibilities)) is not None:
            found = min(found, self.trial(start, min(bic, found.bic)), key=BY_BIC)
        return found

    def pursued(self, responsibilities: Floats) -> Floats | None:
        """After the best cut that projection pursuit finds in a cluster, if any can be cut."""
        labels = highest_rows(responsibilities)
        sizes = enumerate(np.bincount(labels))
        cuts = {k: self._cut(labels == k) for k, size in sizes if size >= LEAST_CUT}
        best = max(cuts, key=lambda k: cuts[k].gain, default=None)
        return None if best is None else divided(responsibilities, best, cuts[best].side)

    def _cut(self, members: NDArray[np.bool_]) -> Cut:
        """In any direction where the members suffice to whiten them, or else across a feature."""
        size = np.count_nonzero(members)
        for others, cut in reversed(self._known_cuts):
            if np.count_nonzero(others ^ members) <= _SAME_CLUSTER * size:
                return cut
        if size > SAMPLES_PER_FEATURE * (self.em.size + 1) and self.em.has_full_rank:
            cut = best_cut(self.em.axes("full").columns, members, self.context.random)
        else:
            cut = best_threshold(self.em.columns, members)
        self._known_cuts.append((members, cut))
        return cut

    @cached_property
    def _known_cuts(self) -> list[tuple[NDArray[np.bool_], Cut]]:
        return []

    def repaired(self, fit: EllipticalFit) -> EllipticalFit:
        """Move a component from where two share a cluster to where one has two, while that pays."""
        for _ in range(fit.count - 1):
            if fit.are_apart:
                break
            if not self.beats(moved := self.split(self.merged(fit), bic=fit.bic), fit):
                break
            fit = moved
        return fit

    def resized(self, fit: EllipticalFit, most: int) -> EllipticalFit:
        """Add components while that lowers the BIC, and then take away those that are spare.

        The second test is the milder. With many features, BIC would merge clusters that are plain
        to see in the eigenvalues that gave the first count.
        """

        def candidates(last: EllipticalFit) -> Iterator[Candidate[EllipticalFit]]:
            best = last
            while last.count < most:
                # A component on a square of clusters looks Gaussian, and needs two cuts to pay.
                last = self.split(last, widest=last is not best)
                best = min(best, last, key=BY_BIC)
                yield Candidate(last, last is best)

        return self.pruned(self.repaired(forward_selection(fit, candidates(fit), _SPLIT_PATIENCE)))

    def pruned(self, fit: EllipticalFit) -> EllipticalFit:
        """Without the components that are spare."""
        while fewer := self.without_spare(fit):
            fit = self.repaired(fewer)
        return fit

    def has_spare(self, fit: EllipticalFit) -> bool:
        """Whether one component fewer would do. Clusters that are all apart are all needed."""
        return not fit.are_apart and self.without_spare(fit) is not None

    def without_spare(self, fit: EllipticalFit) -> EllipticalFit | None:
        """With one component fewer, if that loses no more than fitting noise would gain."""
        if fit.count == 1:
            return None
        return None if self.is_needed(fit, fewer := self.merged(fit)) else fewer

    def is_needed(self, fit: EllipticalFit, fewer: EllipticalFit) -> bool:
        """Whether its further components pay BIC's price, or what they would gain on noise.

        The second is for many features and few samples, which full forms do not have.
        """
        if cost(fit) <= cost(fewer):
            return True
        if "full" in (fit.form.structure, fewer.form.structure):
            return False
        shapes = fit.mixture.shape_parameters - fewer.mixture.shape_parameters
        chance = _CHANCE_PER_PARAMETER * (fit.parameters - fewer.parameters - shapes)
        chance += _CHANCE * (fit.count - fewer.count) + shapes * math.log(self.em.length) / 2
        return fit.log_likelihood - fewer.log_likelihood >= chance


def divided(responsibilities: Floats, component: int, side: NDArray[np.bool_]) -> Floats:
    """With those of one component divided between two."""
    more = np.concatenate([responsibilities, responsibilities[[component]] * side])
    more[component] -= more[-1]
    return more


def joined(responsibilities: Floats, costs: Floats) -> Floats:
    """With one row for the two components whose entry in the matrix ``costs`` is the least."""
    first, second = sorted(divmod(int(costs.argmin()), len(costs)))
    fewer = np.delete(responsibilities, second, axis=0)
    fewer[first] += responsibilities[second]
    return fewer
