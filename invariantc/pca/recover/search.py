"""The default recovery: cheap starts first, and costlier ones until a fit stands out of the noise.

Noise has countless maxima, so which one a start reaches is luck. Many starts are therefore advanced
together, as in Selective Multiple Power Iteration. Most are random mixtures of the top eigenvectors
of a cut, where a spike too weak to be the top one still leaves much of itself.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from invariantc.arrays import Floats, Source
from invariantc.errors import DataError, LimitError
from invariantc.graph.distinct import distinct
from invariantc.graph.graph import Graph
from invariantc.graph.named import melon, tadpole
from invariantc.pca.cuts import TENSOR, cut_matrices
from invariantc.pca.eigenvectors import CutSpectrum
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.significance import SIGNIFICANT, Significance, rescaled, significance_of
from invariantc.solvers.eigenpairs import leading_eigenpairs
from invariantc.solvers.grams import known_gram
from invariantc.solvers.implicit import ImplicitTensor
from invariantc.solvers.outer_products import Components
from invariantc.solvers.power import explore

_WIDTH = 16  # starts that advance together, and so share each pass over the tensor
_FEW_ENTRIES = 2**14  # that the starts may always take, however small the tensor
_EIGENVECTORS = 12  # of a cut, that starts mix; a spike below these has left little in any
_QUICK_STEPS = 8  # enough for a spike that a start already points to
_CLIMBING_STEPS = 40  # in which a random start reaches its maximum, when the modes take turns
_WANDERING_STEPS = 120  # of the symmetric step, which is one pass and not one for each mode
_SIZE_PER_ROUND = 16  # of a mode, for each round of starts: larger noise has more maxima
OVERRELAXATION = 0.75  # the best for weak spikes in 100³; at 1.4 no start settles anywhere
_OVERRELAXED_STEPS = 26  # after which few starts still meet a spike
_OVERRELAXED_SIZE = 72  # of a mode, from which those starts' rounds grow as its square: 2 at 100
_ARTEFACTS = 6  # that are set aside; scikit-learn's digits need about half as many
_SEARCH_FLOPS = 3e11  # for the tetrahedron's cuts, and again for the rounds: seconds each

Bases = dict[int, Floats]
"""Top eigenvectors by mode, the highest first. A mode without any gets plain random vectors."""


class MultistartSearch:
    """For the strongest spike in the problem's tensor, or in what other spikes leave of it."""

    def __init__(self, problem: SpikeProblem, refine: bool = True) -> None:
        self._problem, self._refine, shape = problem, refine, problem.shape
        room = max(math.prod(shape) // 4, _FEW_ENTRIES) // sum(shape)
        self._width = min(max(room, 2), _WIDTH)
        # One mode's vector follows from the others', so the longest needs no matrix.
        self._free = None if problem.symmetric else int(np.argmax(shape))
        self._melons = self._spectra(melon(problem.order))
        self._required = [
            *problem.requests(self._width),
            *(each.request for each in self._melons.values()),
        ]

    def expect(self) -> None:
        """Tell of what it will need, so that an earlier refusal of a limit allows for that."""
        self._problem.expect([*self._required, *self._problem.requests(1)], self._width)

    def quick(self, tensor: Source, is_hasty: bool = False) -> Components:
        """The best fit that the cheap starts lead to."""
        found = self._unrefined(tensor, is_rough=self._refine and not is_hasty)
        return found if is_hasty else self._refined(tensor, found)

    def _unrefined(self, tensor: Source, is_rough: bool) -> Components:
        self._problem.reserve(self._required, self._width)
        bases, traces = self._of_melons(tensor), self._traces(tensor)
        implicit = self._problem.implicit(tensor, is_rough=is_rough)
        return self._explored(implicit, self._starts(bases, implicit, traces), _QUICK_STEPS)

    def strongest(self, tensor: Source, earlier: int = 0, is_hasty: bool = False) -> Significance:
        """The best fit, unless an outlier or a noisy slice made it and another is significant.

        ``earlier`` is the number of spikes that were already taken from the tensor. A search that
        ``is_hasty`` takes a few dozen passes, and so may miss a weak spike.
        """
        problem, rest = self._problem, tensor
        first = found = self._best(tensor, earlier, is_hasty)
        # Whitening raises every local artefact to a large fit, and a spike may lie behind those.
        for _ in range(_ARTEFACTS if problem.noise.white.maps else 0):
            if found.is_significant or problem.null_law.p_value(found.raw_score) > SIGNIFICANT:
                break
            rest = problem.context.held(problem.less(rest, found.fit))
            found = significance_of(problem, rest, self.quick(rest, is_hasty), earlier=earlier)
        return found if found.is_significant else first

    def _best(self, tensor: Source, earlier: int, is_hasty: bool) -> Significance:
        problem = self._problem
        tested = partial(significance_of, problem, tensor, earlier=earlier)
        quick = self._unrefined(tensor, is_rough=self._refine and not is_hasty)
        # A fit of noise is slow to refine, and the deep search will better it anyway.
        is_deferred = self._refine and not is_hasty and self._is_faint(tensor, quick)
        first = tested(quick if is_hasty or is_deferred else self._refined(tensor, quick))
        if is_deferred and (first.is_significant or not first.noise.is_plain):
            first, is_deferred = tested(self._refined(tensor, quick)), False
        if is_hasty or first.is_dominant or (first.is_significant and first.noise.is_plain):
            return first

        winsorised = first.noise.winsorised(tensor, problem.context)
        level = math.inf  # in sparse noise, no size makes a fit significant by itself
        if not tensor.is_sparse:
            level = problem.null_law.level(SIGNIFICANT) * problem.null_law.shortfall(earlier)
        found = self._deep(winsorised, level * first.noise.sigma)
        found, is_robust = self._refined(winsorised, found), winsorised is not tensor
        del winsorised
        if is_robust:
            found, _ = rescaled(found, first.noise, 1)
            second = tested(found, is_reweighted=True)
            if second.is_significant and not second.noise.is_plain:
                return second
            found = self._refined(tensor, problem.implicit(tensor).on(found.factors))
            if second.is_significant:
                return tested(found)
        if found.strength > first.fit.strength:
            return tested(found)
        return tested(self._refined(tensor, quick)) if is_deferred else first

    def _is_faint(self, tensor: Source, fit: Components) -> bool:
        """Whether even noise of the tensor's mean square has better fits."""
        if tensor.is_sparse:
            return False
        deviation = math.sqrt(self._problem.context.energy(tensor) / tensor.size)
        return fit.strength < self._problem.null_law.edge * deviation

    def _deep(self, tensor: Source, goal: float) -> Components:
        problem = self._problem
        steps = _WANDERING_STEPS if problem.symmetric else _CLIMBING_STEPS
        is_overrelaxed = not (problem.symmetric or tensor.is_sparse)
        steps = _OVERRELAXED_STEPS if is_overrelaxed else steps
        passes = steps if problem.symmetric else 2 * steps
        entries = problem.context.slowdown * problem.context.entries(problem.shape)
        flops = 2 * entries * self._width * passes
        size = math.prod(problem.shape) ** (1 / problem.order)
        wanted = (size / _OVERRELAXED_SIZE) ** 2 if is_overrelaxed else size / _SIZE_PER_ROUND
        rounds = round(max(min(max(wanted, 2), _SEARCH_FLOPS / flops), 1)) if self._refine else 0
        # Overrelaxed starts find as much for their flops as the tetrahedron does.
        for_cuts = (
            min(rounds * flops, _SEARCH_FLOPS) if is_overrelaxed and rounds else _SEARCH_FLOPS
        )

        fits, implicit = [], problem.implicit(tensor, is_rough=self._refine)
        further = OVERRELAXATION * is_overrelaxed
        with problem.context.progress("searching for a weak spike", rounds + 1) as tick:
            most = max(rounds, 1) if tensor.is_sparse else None
            for starts in islice(self._rounds(tensor, implicit, rounds, for_cuts), most):
                fits.append(self._explored(implicit, starts, steps, goal, further))
                tick(1)
                if fits[-1].strength >= goal:
                    break
        return max(fits, key=lambda fit: fit.strength)

    def _rounds(
        self, tensor: Source, implicit: ImplicitTensor, count: int, most_flops: float
    ) -> Iterator[list[Floats]]:
        order = self._problem.order
        bases = self._of_melons(tensor, are_distinct=True)
        yield self._starts(bases, implicit, self._traces(tensor))
        # The tetrahedron, or at a higher order the graph that repeats its three pairings.
        pairings = [(0, 1), (2, 3)], [(0, 2), (1, 3)], [(0, 3), (1, 2)]
        spectra = self._spectra(Graph.from_edges([pairings[mode % 3] for mode in range(order)]))
        with suppress(LimitError):
            flops = sum(each.flops for each in spectra.values())
            if flops * self._problem.context.slowdown**2 <= most_flops:
                bases = self._bases(spectra, tensor)
        yield self._starts(bases, implicit)
        for _ in range(count - 1):
            yield self._starts(bases, implicit, lead=False)

    def _spectra(self, graph: Graph, are_distinct: bool = False) -> dict[int, CutSpectrum]:
        problem = self._problem
        cuts = cut_matrices(graph.terms, problem.order, problem.symmetric)
        return {
            mode: problem.spectrum(distinct(cut) if are_distinct else cut)
            for mode, cut in cuts.items()
            if mode != self._free and problem.shape[mode] > 1
        }

    def _of_melons(self, tensor: Source, are_distinct: bool = False) -> Bases:
        """Their cuts are Gram matrices, which the model of noise may have made already."""
        problem, spectra = self._problem, self._melons
        known = {k: g for k in spectra if (g := known_gram(tensor, k, problem.context)) is not None}
        if len(known) < len(spectra):
            spectra = self._spectra(melon(problem.order), True) if are_distinct else spectra
            return self._bases(spectra, tensor)
        cuts = {k: gram - are_distinct * np.diag(gram.diagonal()) for k, gram in known.items()}
        return {k: leading_eigenpairs(cut, _EIGENVECTORS).vectors for k, cut in cuts.items()}

    def _bases(self, spectra: dict[int, CutSpectrum], tensor: Source) -> Bases:
        bases = {}
        for mode, spectrum in spectra.items():
            with suppress(DataError, LimitError):  # the search can do without any one start
                top = spectrum.top({TENSOR: tensor}, self._problem.context.random, _EIGENVECTORS)
                bases[mode] = top.vectors
        return bases

    def _traces(self, tensor: Source) -> Floats | None:
        """The tadpole's vector, which serves all modes."""
        problem = self._problem
        if len(set(problem.shape)) > 1:
            return None
        [cut] = cut_matrices(tadpole(problem.order).terms, problem.order, True).values()
        vectors = self._bases({0: problem.spectrum(cut)}, tensor).get(0)
        return vectors[:, 0] if vectors is not None and vectors.size else None

    def _starts(
        self, bases: Bases, tensor: ImplicitTensor, traces: Floats | None = None, lead: bool = True
    ) -> list[Floats]:
        """Mixtures of ever more eigenvectors; the last quarter are plain random vectors.

        With ``lead``, the first column is the top eigenvectors themselves.
        """
        problem, width, random = self._problem, self._width, self._problem.context.random
        columns = []
        for mode, size in enumerate(problem.shape[: 1 if problem.symmetric else None]):
            starts = random.standard_normal((size, width))
            if (basis := bases.get(mode)) is not None and basis.size:
                mixed = width - width // 4 if self._refine else width
                decay = np.arange(basis.shape[1])[:, np.newaxis] / np.geomspace(2, 16, mixed)
                starts[:, :mixed] = basis @ (np.exp(-decay) * random.standard_normal(decay.shape))
                starts[:, : lead if self._refine else width] = basis[:, :1]
            if traces is not None:
                starts[:, 1] = traces
            columns.append(problem.unit(starts))
        if self._free is None:
            return columns * problem.order
        columns[self._free] = problem.unit(tensor.apply(self._free, columns))
        return columns

    def _explored(
        self,
        tensor: ImplicitTensor,
        starts: list[Floats],
        steps: int,
        goal: float = math.inf,
        overrelaxation: float = 0.0,
    ) -> Components:
        steps = steps if self._refine else 1
        return explore(tensor, starts, steps, goal, self._problem.restart, overrelaxation)

    def _refined(self, tensor: Source, start: Components) -> Components:
        if not self._refine:
            return Components(start.weights, start.factors)
        return self._problem.climbed(tensor, start)
