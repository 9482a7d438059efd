"""The whole search for a mixture of vectors: which starts are tried, and which numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from invariantc.arrays import Floats
from invariantc.errors import DataError
from invariantc.models.mixture.split_merge import SAMPLES_PER_FEATURE, SplitMergeSearch, Start, cost
from invariantc.runtime.context import Context
from invariantc.solvers.clustering.gaussian_em import EllipticalFit, Form, GaussianEM
from invariantc.solvers.clustering.k_means import MOST_CLUSTERS
from invariantc.solvers.rank_selection import Candidate, forward_selection

FORMS = {
    "spherical": (Form("spherical", "shared"), Form("spherical", "proportional")),
    "diagonal": tuple(Form("diagonal", each) for each in ("shared", "proportional", "separate")),
    "shared": (Form("full", "shared"),),
    "proportional": (Form("full", "proportional"),),
    "full": (Form("full", "separate"),),
}

# Samples that tell the optima of EM apart; further ones only refine the best.
_SEARCHED_PER_COMPONENT, _SEARCHED_PER_PARAMETER = 150, 5
_GROWTH_PATIENCE = 3  # numbers tried past the best, each from several starts


def is_at_limit(fit: EllipticalFit, most: int) -> bool:
    """Whether "auto" adds no more. It stops sooner with full covariances, which cost far more."""
    return fit.count >= (min(most, MOST_CLUSTERS) if fit.form.structure == "full" else most)


@dataclass(frozen=True)
class FormSearch(SplitMergeSearch):
    """Starts from round clusters, and from splits that no linear map of the features can hide."""

    @classmethod
    def of(
        cls, columns: Floats, context: Context, forms: Sequence[Form] | None = None
    ) -> "FormSearch":
        """Among Gaussians of these forms, or else all that the centred samples suffice for."""
        is_spherical = forms is not None and forms[0].structure == "spherical"
        em = GaussianEM(columns, may_have_tails=forms is None, may_have_ties=not is_spherical)
        if forms is None:
            has_room = em.length > SAMPLES_PER_FEATURE * em.size and em.has_full_rank
            forms = [f for own in FORMS.values() for f in own if has_room or f.structure != "full"]
        elif forms[0].structure == "full" and not em.has_full_rank:
            raise DataError(
                f"a full covariance needs more different samples than the {em.size} features. "
                "Use covariance='diagonal' or 'auto', or fewer features."
            )
        return cls(em, forms, context)

    def finished(self, fit: EllipticalFit, max_iter: int, tol: float) -> EllipticalFit:
        """A trial, after a full run of EM."""
        if fit.converged and fit.gain <= tol * self.em.length and fit.iterations <= max_iter:
            return fit
        return self.em.run(fit, fit.form, max_iter, tol)

    def _in_units(self, deviations: Floats | None) -> SplitMergeSearch:
        em = self.em.plain() if deviations is None else GaussianEM(self.em.columns / deviations)
        return SplitMergeSearch(em, FORMS["spherical"][1:], self.context)

    @cached_property
    def _own_units(self) -> SplitMergeSearch:
        return self._in_units(None)

    @cached_property
    def _standard_units(self) -> SplitMergeSearch:
        return self._in_units(np.sqrt(self.em.variances)[:, None])

    def _spheres(self) -> Iterator[SplitMergeSearch]:
        """Searches for round clusters: in the samples' own units, and in standard units."""
        yield self if self.is_spherical else self._own_units
        if self.em.variances.max() > 1.01 * self.em.variances.min() and not self.is_spherical:
            yield self._standard_units

    def _in_own_forms(self, fit: EllipticalFit) -> EllipticalFit:
        return fit if self.is_spherical else self.trial(fit.responsibilities)

    def with_count(self, count: int, n_init: int) -> Start:
        """The best trial with so many components.

        A start that misses a cluster leaves a component spare, and only then are moves tried.
        """
        if count == 1:
            return self._single
        name, fit = self._thinned(count, n_init) or self._from_spheres(count, n_init)
        return Start(name, self.repaired(fit) if self.has_spare(fit) else fit)

    def _from_spheres(self, count: int, n_init: int) -> Start:
        """A trial from the round clusters that one M-step in the best form explains best."""
        offers = []
        for search in self._spheres():
            name, fit = found = search.best_start(count, n_init, is_given=True)
            if self.is_spherical:
                return found
            bic, form = min(self.em.step_bics(fit.responsibilities, self.forms))
            offers.append((bic, form, found))
            if form.structure == "spherical" or fit.are_apart:
                break
        _, form, (name, fit) = min(offers, key=itemgetter(0))
        return Start(name, self.trial(fit.responsibilities, form=form))

    def _thinned(self, count: int, n_init: int) -> Start | None:
        """From a search in a random part of the samples, if there are far more than it needs."""
        parameters = max(form.parameters(count, self.em.size) for form in self.forms)
        enough = max(_SEARCHED_PER_COMPONENT * count, _SEARCHED_PER_PARAMETER * parameters)
        if self.em.length < 2 * enough:
            return None
        places = self.context.random.choice(self.em.length, enough, replace=False, shuffle=False)
        if not (part := self.em.subset(places)).has_full_rank:
            return None
        name, fit = FormSearch(part, self.forms, self.context).with_count(count, n_init)
        centre = self.em.columns.take(places, axis=1).mean(axis=1, keepdims=True)
        found = replace(fit.mixture, means=fit.mixture.means + centre)
        return Start(name, self.trial(found.posterior(self.em.columns)[0]))

    def with_any_count(self, most: int, n_init: int) -> Start:
        """The best trial with up to ``most`` components."""
        found: list[Start] = []
        for search in self._spheres():
            seen = search.spectrum.count_signals() + 1
            if seen > min(most, self.em.size // 2 + 1) and not self.is_spherical:
                continue  # there is no floor of white noise, above which eigenvalues count clusters
            name, fit = search.best_start(min(seen, most), n_init)
            if (fit := self._in_own_forms(fit)).form.structure == "full":
                continue  # the eigenvalues count no clusters then
            fit = self.resized(self.repaired(fit), most)
            if self.is_spherical or (1 < fit.count == seen and fit.form.structure == "spherical"):
                return Start(name, fit)  # the second moment and the likelihood agree
            found.append(Start(name, fit))

        best = self._grown(most, n_init)
        for other in found:
            best = other if self._is_preferred(other.fit, best.fit) else best
        return Start(best.name, self.pruned(self.repaired(best.fit)))

    def confirmed(self, fit: EllipticalFit) -> EllipticalFit:
        """With too few samples for full covariances, only the clusters that leading axes show.

        Correlated features would otherwise be tiled with components.
        """
        if fit.count == 1 or any(form.structure == "full" for form in self.forms):
            return fit
        views = [self._own_units]
        if fit.form.structure == "diagonal":
            views.append(self._in_units(1 / np.median(fit.mixture.whiteners, axis=0).T))
        clusters = max((_leading_clusters(view, fit.count) for view in views), key=len)
        if len(clusters) == fit.count:
            return fit
        # One step only: no form on offer holds, so EM would leave the clusters to tile again.
        found = self.em.run(clusters, self.em.best_form(clusters, self.forms), max_iter=1, tol=0)
        return replace(found, iterations=fit.iterations, converged=fit.converged)

    def _is_preferred(self, fit: EllipticalFit, other: EllipticalFit) -> bool:
        if fit.count == other.count:
            return not self.beats(other, fit)
        if fit.count > other.count:
            return self.is_needed(fit, other)
        return not self.is_needed(other, fit)

    @cached_property
    def _single(self) -> Start:
        return Start("splits", self.trial(np.ones((1, self.em.length))))

    def _grown(self, most: int, n_init: int) -> Start:
        """One more component at a time, by a split or afresh, while that lowers the BIC."""

        def candidates(last: Start) -> Iterator[Candidate[Start]]:
            best = last
            for count in range(2, most + 1):
                if is_at_limit(best.fit, most):
                    return
                last = Start("splits", self.split(last.fit, widest=last is not best))
                for search in self._spheres():
                    name, fit = search.best_start(count, min(n_init, 1))
                    if (fit := self.trial(fit.responsibilities, last.fit.bic)).bic <= last.fit.bic:
                        last = Start(name, fit)
                best = min(best, last, key=lambda start: cost(start.fit))
                yield Candidate(last, last is best)

        return forward_selection(self._single, candidates(self._single), _GROWTH_PATIENCE)


def _leading_clusters(view: SplitMergeSearch, most: int) -> Floats:
    """The responsibilities of a mixture of any form, fitted to a few principal components."""
    spectrum = view.spectrum
    axes = min(most + 1, spectrum.count_signals() + 2, spectrum.rank)
    scores = spectrum.vectors[:, :axes].T @ view.em.columns
    search = FormSearch.of(scores / scores.std(), view.context.unlisted())
    return search.with_any_count(most, 1).fit.responsibilities
