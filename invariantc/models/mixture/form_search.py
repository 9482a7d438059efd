"""Split-and-merge EM that chooses the form of the covariances along with the components."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from invariantc.arrays import Floats
from invariantc.errors import DataError
from invariantc.models.mixture.moments import CovarianceSpectrum
from invariantc.models.mixture.pursuit import LEAST_CUT, Cut, best_cut, best_threshold
from invariantc.models.mixture.split_merge import (
    LEAST_TRIAL_GAIN,
    TRIAL_EM_STEPS,
    TRIAL_EM_TOLERANCE,
    SplitMergeSearch,
    cut,
)
from invariantc.solvers.clustering.gaussian_em import (
    EllipticalFit,
    EllipticalMixture,
    Form,
    GaussianEM,
)
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS
from invariantc.solvers.clustering.spherical_em import MixtureFit, SphericalEM
from invariantc.solvers.rank_selection import Candidate, forward_selection

FORMS = {
    "spherical": (Form("spherical", "shared"), Form("spherical", "proportional")),
    "diagonal": tuple(Form("diagonal", each) for each in ("shared", "proportional", "separate")),
    "shared": (Form("full", "shared"),),
    "proportional": (Form("full", "proportional"),),
    "full": (Form("full", "separate"),),
}

# For a full covariance to be considered. With fewer, cuts of pure noise gain more than BIC asks.
SAMPLES_PER_FEATURE = 2
_GROWTH_PATIENCE = 3  # numbers tried past the best, each from several starts
# The fall in BIC that a component must bring, which Kass and Raftery call very strong evidence.
# Among many forms and starts, a few samples often bring a smaller one by chance.
_VERY_STRONG = 10
_BY_BIC = attrgetter("bic")

Start = tuple[str, MixtureFit]


def is_at_limit(fit: MixtureFit, most: int) -> bool:
    """Whether "auto" adds no more. It stops sooner with full covariances, which cost far more."""
    return fit.count >= (min(most, MOST_CLUSTERS) if form_of(fit).structure == "full" else most)


def _cost(fit: MixtureFit) -> float:
    return fit.bic + _VERY_STRONG * fit.count


def form_of(fit: MixtureFit) -> Form:
    """That of the fit's covariances."""
    if isinstance(fit.mixture, EllipticalMixture):
        return fit.mixture.form
    return Form("spherical", "shared" if fit.is_shared else "proportional")


@dataclass(frozen=True)
class FormSearch(SplitMergeSearch):
    """Each trial takes the best of ``forms``, and trials are compared by BIC."""

    gaussian: GaussianEM
    forms: Sequence[Form]

    @classmethod
    def of(cls, em: SphericalEM, covariance: str = "auto") -> "FormSearch":
        """Among the forms of that name, or all that the samples suffice for."""
        gaussian = GaussianEM(em, may_have_tails=covariance == "auto")
        has_room = em.length > SAMPLES_PER_FEATURE * em.size and gaussian.has_full_rank
        every = [f for own in FORMS.values() for f in own if has_room or f.structure != "full"]
        forms = FORMS.get(covariance, every)
        if forms[0].structure == "full" and not gaussian.has_full_rank:
            raise DataError(
                f"covariance={covariance!r} needs more different samples than the {em.size} "
                "features. Use 'diagonal' or 'auto', or fewer features."
            )
        return cls(em, CovarianceSpectrum.of(em), False, gaussian, forms)

    def run(self, responsibilities: Floats, max_iter: int, tol: float) -> MixtureFit:
        """EM in the form that suits the start, and again if another suits the result."""
        form = self.gaussian.best_form(responsibilities, self.forms)
        fit = self.gaussian.run(responsibilities, form, max_iter, tol)
        if (
            other := self.gaussian.best_form(fit.responsibilities, self.forms, fit.damping)
        ) == form:
            return fit
        return min(
            fit,
            self.gaussian.run(fit.responsibilities, other, max_iter, tol, fit.damping),
            key=_BY_BIC,
        )

    def trial(self, responsibilities: Floats) -> MixtureFit:
        """A short run of EM."""
        return self.run(responsibilities, TRIAL_EM_STEPS, TRIAL_EM_TOLERANCE)

    def finished(self, fit: MixtureFit, max_iter: int, tol: float) -> MixtureFit:
        """A trial, after a full run of EM."""
        damping = fit.damping if isinstance(fit, EllipticalFit) else 1.0
        return self.gaussian.run(fit.responsibilities, form_of(fit), max_iter, tol, damping)

    def _trial_like(self, fit: MixtureFit, responsibilities: Floats) -> MixtureFit:
        return self.trial(responsibilities)

    def _beats(self, fit: MixtureFit, other: MixtureFit) -> bool:
        return bool(other.bic - fit.bic > 2 * LEAST_TRIAL_GAIN * self.em.length)

    def _is_needed(self, fit: MixtureFit, fewer: MixtureFit) -> bool:
        """The milder test is for many features and few samples, which full forms do not have."""
        is_full = "full" in (form_of(fit).structure, form_of(fewer).structure)
        return _cost(fit) <= _cost(fewer) or (not is_full and self._beats_chance(fit, fewer))

    def split(self, fit: MixtureFit, widest: bool = False) -> MixtureFit:
        """The better of a cut across a longest axis, and one that projection pursuit finds."""
        fits, labels = [super().split(fit, widest)], fit.responsibilities.argmax(axis=0)
        cuts = {
            int(k): self._cut(labels == k) for k in np.flatnonzero(np.bincount(labels) >= LEAST_CUT)
        }
        if cuts:
            best = max(cuts, key=lambda k: cuts[k].gain)
            fits.append(self.trial(cut(fit, best, cuts[best].side)))
        return min(fits, key=_BY_BIC)

    def _cut(self, members: NDArray[np.bool_]) -> Cut:
        """In any direction where the members suffice to whiten them, or else across a feature."""
        if members.sum() > SAMPLES_PER_FEATURE * (self.em.size + 1) and self.gaussian.has_full_rank:
            return best_cut(self.gaussian.basis[0], members, self.em.context.random)
        return best_threshold(self.em.samples, members)

    @cached_property
    def _spherical(self) -> tuple[SplitMergeSearch, ...]:
        """Searches for round clusters: in the samples' own units, and in standard units."""
        own = SplitMergeSearch(self.em, self.spectrum, False)
        if np.allclose(deviations := self.em.samples.std(axis=0), 1):
            return (own,)
        em = SphericalEM(self.em.samples / deviations, self.em.context)
        return own, SplitMergeSearch(em, CovarianceSpectrum.of(em), False)

    def _from_spheres(self, search: SplitMergeSearch, count: int, n_init: int) -> Start:
        name, fit = search.best_start(count, n_init)
        return name, self.trial(fit.responsibilities)

    def best(self, count: int | None, most: int, n_init: int) -> Start:
        """The best trial with ``count`` components, or with up to ``most``, and how it began."""
        found: list[Start] = []
        for search in self._spherical:
            seen = search.spectrum.count_signals() + 1
            if not count and seen > min(most, self.em.size // 2 + 1):
                continue  # there is no floor of white noise, above which eigenvalues count clusters
            name, fit = search.best_start(count or seen, n_init)
            fit = self.trial((search.repaired(fit) if count else fit).responsibilities)
            if not count and form_of(fit).structure == "full":
                continue  # the eigenvalues count no clusters then
            fit = fit if count else self.resized(self.repaired(fit), most)
            if 1 < fit.count == seen and form_of(fit).structure == "spherical":
                return name, fit  # the second moment and the likelihood agree on round clusters
            found.append((name, fit))

        name, fit = self._divided(count) if count else self._grown(most, n_init)
        for other_name, other in found:
            if self._is_preferred(other, fit):
                name, fit = other_name, other
        fit = self.repaired(fit)
        return name, fit if count else self.pruned(fit)

    def confirmed(self, fit: MixtureFit) -> MixtureFit:
        """With too few samples for full covariances, only the clusters that leading axes show.

        Correlated features would otherwise be tiled with components.
        """
        if fit.count == 1 or any(form.structure == "full" for form in self.forms):
            return fit
        views = [self.em]
        if isinstance(fit.mixture, EllipticalMixture) and form_of(fit).structure == "diagonal":
            scales = np.median(fit.mixture.whiteners, axis=0)
            views.append(SphericalEM(self.em.samples * scales, self.em.context))
        clusters = max((_leading_clusters(em, fit.count) for em in views), key=len)
        if len(clusters) == fit.count:
            return fit
        # One step only: no form on offer holds, so EM would leave the clusters to tile again.
        form = self.gaussian.best_form(clusters, self.forms)
        found = self.gaussian.run(clusters, form, max_iter=1, tol=0)
        return replace(found, iterations=fit.iterations, converged=fit.converged)

    def _is_preferred(self, fit: MixtureFit, other: MixtureFit) -> bool:
        if fit.count == other.count:
            return not self._beats(other, fit)
        return (
            self._is_needed(fit, other)
            if fit.count > other.count
            else not self._is_needed(other, fit)
        )

    def _divided(self, count: int) -> Start:
        fit = self.trial(np.ones((1, self.em.length)))
        while fit.count < count:
            fit = self.split(fit)
        return "splits", fit

    def _grown(self, most: int, n_init: int) -> Start:
        """One more component at a time, by a split or afresh, while that lowers the BIC."""

        def candidates(last: Start) -> Iterator[Candidate[Start]]:
            best = last
            for count in range(2, most + 1):
                if is_at_limit(best[1], most):
                    return
                starts = [self._from_spheres(s, count, min(n_init, 1)) for s in self._spherical]
                starts.append(("splits", self.split(last[1], widest=last is not best)))
                last = min(starts, key=lambda start: start[1].bic)
                best = min(best, last, key=lambda start: _cost(start[1]))
                yield Candidate(last, last is best)

        single = self._divided(1)
        return forward_selection(single, candidates(single), _GROWTH_PATIENCE)


def _leading_clusters(em: SphericalEM, most: int) -> Floats:
    """The responsibilities of a mixture of any form, fitted to a few principal components."""
    spectrum = CovarianceSpectrum.of(em)
    axes = min(most + 1, spectrum.count_signals() + 2, spectrum.rank)
    scores = em.projections(spectrum.vectors[:, :axes]).T
    search = FormSearch.of(SphericalEM(scores / scores.std(), em.context.unlisted()))
    return search.best(None, most, 1)[1].responsibilities
