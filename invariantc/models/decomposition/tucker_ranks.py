"""The multilinear rank: from the spectra or by growing, and then without what noise can fake."""

from collections.abc import Callable, Sequence
from math import prod, sqrt

import numpy as np

from invariantc.arrays import Floats, TensorLike
from invariantc.models.decomposition.fits import Part
from invariantc.models.decomposition.problem import DecompositionProblem
from invariantc.models.decomposition.ranks import RankPath
from invariantc.models.decomposition.spectra import CLEAR_GAP, MOST_NOTABLE, least_notable
from invariantc.models.decomposition.spikes import Spikes
from invariantc.models.decomposition.tucker_fit import SubspaceFit, subspace_fit
from invariantc.models.decomposition.tucker_methods import TuckerMethod
from invariantc.runtime.context import Context
from invariantc.solvers.eigenpairs import completed
from invariantc.solvers.multilinear import multiplied
from invariantc.solvers.spectral import mode_spectra
from invariantc.solvers.tucker import possible_ranks
from invariantc.theory.edge import tracy_widom_edge

_UNEVEN_MARGIN = 1.2  # on the edge, since the noise along fitted directions is only estimated
_FEW = 4  # directions, which even a short mode may have
_OUTSIDE = 0.6  # the sine from which a vector is a new direction; a weak spike errs by up to 0.5


class SubspacePath(RankPath[SubspaceFit]):
    """The fits of ``Tucker``."""

    def _from(self, bases: Sequence[Floats]) -> SubspaceFit:
        ranks = possible_ranks([basis.shape[1] for basis in bases])
        start = [completed(basis[:, :rank], rank) for basis, rank in zip(bases, ranks)]
        return self.solve(self.problem, tuple(ranks), start)

    def highest(self) -> SubspaceFit:
        problem = self.problem
        if not problem.is_whole:
            return self._refitted(grown := self._grown(), _pruned(grown, _stands_out))
        tensor, context = problem.tensor, problem.context
        spectra = self.spectra
        fit = self.solve(problem, tuple(possible_ranks(spectra.ranks)))
        if spectra.beyond != "noise" or problem.is_matrix or not any(spectra.ranks):
            return fit
        # A mode with far more fibres than the signal has may show it only once those are gone.
        lean = _pruned(fit, _stands_out) if fit.noise.is_white else fit
        residual, bases = lean.form.residual(tensor), lean.factors
        bases = [_seen_along(tensor, residual, bases, mode, context) for mode in range(tensor.ndim)]
        return fit if tuple(basis.shape[1] for basis in bases) == fit.rank else self._from(bases)

    def _grown(self) -> SubspaceFit:
        """With one more direction in every mode, until those bring next to nothing."""
        problem, width = self.problem, 1
        fit = self.solve(problem, (1,) * len(problem.shape))
        notable = least_notable(problem.energy, problem.energy - fit.loss)
        while fit.deviation and width < MOST_NOTABLE:
            width += 1 + width // 6
            ranks = tuple(possible_ranks([min(width, size) for size in problem.shape]))
            wider = fit if ranks == fit.rank else self.solve(problem, ranks)
            is_lost = 2 * wider.parameters > problem.count and wider.deviation
            gain, is_new = fit.loss - wider.loss, any(map(_stands_out, wider.parts))
            is_new = is_new or 2 * wider.loss < fit.loss
            if (
                is_lost
                or not is_new
                or gain <= notable * (problem.is_sparse or not wider.noise.is_white)
            ):
                break
            fit = wider
        return fit

    def _refitted(self, fit: SubspaceFit, lean: SubspaceFit) -> SubspaceFit:
        return fit if lean is fit else self._from(lean.factors)

    def clear(self, highest: SubspaceFit) -> SubspaceFit | None:
        def is_clear(part: Part) -> bool:
            return part.is_clear

        first = highest
        if self.spectra.beyond == "background":  # the noise must show beside the subspaces
            most = (max(len(basis) // 3, _FEW) for basis in highest.factors)
            bases = [basis[:, :count] for basis, count in zip(highest.factors, most)]
            first = (
                highest if tuple(b.shape[1] for b in bases) == highest.rank else self._from(bases)
            )
        if first.is_in_even_noise and all(map(_stands_out, first.parts)):
            return first
        lean = _pruned(first, is_clear)
        return self._refitted(first, lean) if lean.is_clear else None

    def notable(self, highest: SubspaceFit, clear: SubspaceFit | None) -> SubspaceFit:
        # A gap and then a plateau are a signal and its noise, however uneven that is.
        pairs = zip(highest.spectra, clear.rank if clear else ())
        rests = [values[rank - 1 :] for values, rank in pairs if len(values) >= rank + _FEW]
        if (
            clear
            and rests
            and all(v[0] > CLEAR_GAP * v[1] and v[1] < CLEAR_GAP * v[_FEW] for v in rests)
        ):
            return clear
        first = min(values[0] for values in highest.spectra) ** 2
        least = least_notable(self.problem.energy, first)
        counts = [np.count_nonzero(values**2 > least) for values in highest.spectra]
        counts = np.maximum(counts, clear.rank if clear else 1).tolist()
        bases = [basis[:, :count] for basis, count in zip(highest.factors, counts)]
        return highest if tuple(counts) == highest.rank else self._from(bases)

    def up_to(self, spikes: Spikes, clear: SubspaceFit | None) -> SubspaceFit:
        found = spikes.fit
        if not found.rank:
            return clear or self.solve(self.problem, (1,) * len(self.problem.shape))
        if clear and clear.leaves_white_noise:
            bases = list(map(_extended, clear.factors, found.factors))
            is_new = tuple(possible_ranks([basis.shape[1] for basis in bases])) != clear.rank
            return self._from(bases) if is_new else clear
        # Vectors that are apart in the noise may be nearly parallel in the data, or the reverse.
        both = zip(found.factors, spikes.white_factors)
        ranks = possible_ranks(
            [max(_extended(f[:, :0], f).shape[1] for f in pair) for pair in both]
        )
        if clear and max(ranks) <= max(clear.rank):
            return clear
        spans = (np.linalg.svd(own * found.weights, full_matrices=False).U for own in found.factors)
        bases = [span[:, :rank] for span, rank in zip(spans, ranks)]
        return self.weighted(spikes, tuple(ranks)) or self._from(bases)


def signal_subspaces(tensor: Floats, exact: float, context: Context) -> list[Floats]:
    """Orthonormal columns for each mode, as many as ``Tucker`` would find."""
    problem = DecompositionProblem(tensor, None, exact, context)
    return SubspacePath(TuckerMethod().fit, problem).best().factors


def _stands_out(part: Part) -> bool:
    return part.strength > part.level


def _pruned(fit: SubspaceFit, is_needed: Callable[[Part], bool]) -> SubspaceFit:
    """Without one last direction after another, while it is not needed or only rounding."""
    problem = fit.problem
    rounding = sqrt(problem.exact * problem.energy) * (not fit.deviation)
    while True:
        doubtful = {
            mode: part.strength / (part.level or 1)
            for mode, part in fit.last_directions.items()
            if fit.rank[mode] > 1 and (not is_needed(part) or part.strength <= rounding)
        }
        if not doubtful:
            return fit
        mode = min(doubtful, key=doubtful.__getitem__)
        form = fit.form.with_block(mode, fit.factors[mode][:, :-1])
        fit = subspace_fit(problem, form.with_block(len(fit.rank), np.delete(fit.core, -1, mode)))


def _seen_along(
    tensor: TensorLike, residual: TensorLike, bases: Sequence[Floats], mode: int, context: Context
) -> Floats:
    """A mode's basis, with the directions that show once the other modes shed their noise."""
    others = {k: basis for k, basis in enumerate(bases) if k != mode}
    size, rank = bases[mode].shape
    rest = prod(basis.shape[1] for basis in others.values())
    if min(size, rest) <= rank:
        return bases[mode]
    left = multiplied(residual, others, context, f"residual along mode {mode}")
    values, vectors = mode_spectra(left, {mode: min(size, rest) - rank}, context)[mode]
    # The noise may be larger along these directions than on average, and then shows in the rest.
    overall = context.energy(residual) / max(
        tensor.size - sum(b.size for b in bases) - rest * rank, 1
    )
    noise = sqrt(max(overall, (context.energy(left) - values[0] ** 2) / (size * rest)))
    edge = _UNEVEN_MARGIN * noise * tracy_widom_edge(size - rank, rest)
    return _extended(bases[mode], vectors(int(np.count_nonzero(values > edge))))


def _extended(basis: Floats, vectors: Floats) -> Floats:
    for vector in vectors.T:
        rest = vector - basis @ (basis.T @ vector)
        if (length := np.linalg.norm(rest)) > _OUTSIDE:
            basis = np.column_stack([basis, rest / length])
    return basis
