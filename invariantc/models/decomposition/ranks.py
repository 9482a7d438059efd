"""``rank="auto"`` for the decompositions: spectra first, then sequential tests of spikes."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from math import prod, sqrt

import numpy as np

from invariantc.arrays import Floats, TensorLike, energy_of, is_streamed, source_of
from invariantc.errors import MemoryLimitError
from invariantc.models.decomposition.perturbation import weak_mode
from invariantc.models.decomposition.spectra import (
    MOST_NOTABLE,
    SpectralRanks,
    free_sizes,
    least_notable,
    spectral_ranks,
)
from invariantc.pca.recover.compressed_search import compressed_spikes
from invariantc.pca.recover.spikes import MOST_FOUND, recover_all
from invariantc.runtime.context import Context
from invariantc.solvers.als import ALSOptions, CompressedALS
from invariantc.solvers.alternating import Alternation
from invariantc.solvers.eigenpairs import completed
from invariantc.solvers.multilinear import multiplied, residual_of
from invariantc.solvers.rank_selection import Candidate, forward_selection
from invariantc.solvers.spectral import mode_spectra
from invariantc.solvers.tucker import all_orthogonal, check_ranks, hooi, possible_ranks
from invariantc.theory.edge import noise_edge, tracy_widom_edge

_MOST_HIDDEN = 8  # components beyond what the spectra show, each of which costs a fit to try
_DEVIATIONS = 2  # above the noise edge, which is itself an upper bound
_MASKING = 0.1  # of the loss; a component that explains more may have others hidden behind it
_TRIAL_SWEEPS = 200  # for a rank on trial, whose loss need only be near its least
_ROUGH_SWEEPS = 30  # for a fit that only serves a count
_UNEVEN_MARGIN = 1.2  # on the edge, since the noise along fitted directions is only estimated
_OUTSIDE = 0.7  # the sine from which a spike's vector is a new direction: about 45 degrees


def component_level(shape: Sequence[int]) -> float:
    """The weight, in units of the noise, above which a component counts."""
    return noise_edge([size - 1 for size in shape], _DEVIATIONS)


def significant_spikes(
    tensor: TensorLike, symmetric: bool | None, limit: int, context: Context
) -> list[Floats] | None:
    """Those of ``recover_all`` as a matrix for each mode; ``None`` if its tests never end.

    The search is a shorter one if the tensor is streamed, or ``limit`` leaves no room.
    """
    with suppress(MemoryLimitError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "recover_all stopped")
        if not is_streamed(tensor):
            spikes = recover_all(
                tensor, symmetric=symmetric, rng=context.random, memory_limit=limit
            )
            rows = ([spike.vectors[mode] for spike in spikes] for mode in range(tensor.ndim))
            factors = [np.reshape(own, (-1, size)).T for own, size in zip(rows, tensor.shape)]
            return factors if len(spikes) < MOST_FOUND else None
    with context.naming_limit():
        found = compressed_spikes(source_of(tensor), limit, context)
    return found.factors if found.rank < MOST_FOUND else None


def _is_a_matrix(tensor: TensorLike) -> bool:
    return sum(size > 1 for size in tensor.shape) < 3


def _leaves_plain_noise(parameters: int, shape: Sequence[int]) -> bool:
    """A fit takes part of the noise with it. If that is large, the rest seems to have spikes."""
    return parameters * noise_edge(shape) < prod(shape)


def multilinear_start(tensor: TensorLike, exact: float, context: Context) -> list[Floats]:
    """Orthonormal columns for each mode, as many as the tensor supports."""
    evidence = spectral_ranks(tensor, exact, context)
    is_open = evidence.beyond == "noise" and not _is_a_matrix(tensor)
    ranks = [max(rank, 1) for rank in evidence.ranks] if is_open else possible_ranks(evidence.ranks)
    check_ranks(tensor, ranks, context)
    fit = hooi(tensor, ranks, context, max_iter=_ROUGH_SWEEPS if is_open else 1, tol=1e-3)
    bases = [basis for basis in fit.factors if basis is not None]
    if not is_open:
        return bases

    if any(evidence.ranks):
        core, bases = _pruned(tensor, fit.core, bases, context)
        residual = residual_of(tensor, core, bases, context, "reconstruction")
        bases = [_seen_along(tensor, residual, bases, m, context) for m in range(tensor.ndim)]
        check_ranks(tensor, [basis.shape[1] for basis in bases], context)
        core = context.array(multiplied(tensor, bases, context, "core"))
        residual = residual_of(tensor, core, bases, context, "reconstruction")
    else:
        residual = tensor
    taken = sum(basis.size for basis in bases) + prod(basis.shape[1] for basis in bases)
    is_plain = residual is tensor or _leaves_plain_noise(taken, tensor.shape)
    if is_plain and context.energy(residual) > exact**2 * context.energy(tensor):
        # In memory, a quarter of the limit is left for the copies that are held.
        share = context.limit if is_streamed(residual) else context.limit * 3 // 4
        spikes = significant_spikes(residual, None, share, context)
        if spikes and spikes[0].size:
            known = [basis[:, : basis.shape[1] * any(evidence.ranks)] for basis in bases]
            bases = list(map(_extended, known, spikes))
    ranks = possible_ranks([basis.shape[1] for basis in bases])
    return [completed(basis[:, :rank], rank) for basis, rank in zip(bases, ranks)]


def _pruned(
    tensor: TensorLike, core: Floats, bases: list[Floats], context: Context
) -> tuple[Floats, list[Floats]]:
    """Without directions that only fit noise, as a component's do when one mode has missed it."""
    taken = core.size + sum(rank * (size - rank) for rank, size in zip(core.shape, tensor.shape))
    loss = context.energy(residual_of(tensor, core, bases, context, "reconstruction"))
    noise = sqrt(loss / max(tensor.size - taken, 1))
    while True:
        core, bases, spectra = all_orthogonal(core, bases, context)
        mode = weak_mode(core, spectra, tensor.shape, noise)
        if mode is None or core.shape[mode] == 1:
            return core, bases
        core, bases[mode] = np.delete(core, -1, axis=mode), bases[mode][:, :-1]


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


def counted_components(
    tensor: Floats, evidence: SpectralRanks, symmetric: bool | None, context: Context
) -> tuple[int | None, list[Floats] | None]:
    """How many outer products stand above noise, and their vectors if the count came from those.

    Without vectors it is the spectra's lower bound, and against a background it is ``None``.
    """
    if evidence.beyond == "background":
        return None, None
    seen = max(evidence.ranks)
    can_test = seen < MOST_FOUND and _leaves_plain_noise(seen * sum(tensor.shape), tensor.shape)
    if evidence.beyond == "rounding" or _is_a_matrix(tensor) or not can_test:
        return max(seen, 1), None
    if not (spikes := significant_spikes(tensor, symmetric, context.limit // 2, context)):
        return None, None
    return (spikes[0].shape[1], spikes) if spikes[0].size else (1, None)


def cp_by_auto_rank(
    tensor: Floats,
    context: Context,
    options: ALSOptions,
    delete_diagonal: bool,
) -> Alternation:
    """The CP fit of as many components as the tensor supports."""
    evidence, shape = spectral_ranks(tensor, options.exact, context), tensor.shape
    rank, spikes = counted_components(tensor, evidence, None, context)
    if rank and not spikes:
        # Outer products that share their subspaces can be more than any unfolding shows.
        sides = evidence.ranks if any(evidence.ranks) or _is_a_matrix(tensor) else shape
        most = min(max(prod(sides) // max(*sides, 1), rank), rank + _MOST_HIDDEN)
        if evidence.beyond == "noise":
            return _grown(tensor, range(rank, most + 1), context, options, delete_diagonal)
        solver = CompressedALS(tensor, most, context, options)
        for trial in range(rank, most + 1):
            if solver.is_exact(found := solver.on_core(trial)):
                return solver.finished(found)
        rank = None
    rank = rank or _notable_components(tensor, context, options)
    solver = CompressedALS(tensor, rank, context, options, delete_diagonal)
    fits = [solver.fit(rank), *([solver.refined(spikes)] if spikes else [])]
    found = min(fits, key=lambda fit: fit.loss)
    # Where a fit was slow to converge, what it still missed may have passed for one more spike.
    level = noise_edge([size - 1 for size in shape]) ** 2
    for fewer in range(rank - 1, max(*evidence.ranks, 1) - 1, -1) if spikes else ():
        less = solver.fit(fewer)
        if (less.loss - found.loss) * (tensor.size - rank * sum(shape)) > level * found.loss:
            break
        found = less
    return found


def _grown(
    tensor: Floats, ranks: range, context: Context, options: ALSOptions, delete_diagonal: bool
) -> Alternation:
    """Add components while each explains more than one of noise could."""
    solver = CompressedALS(tensor, ranks[-1], context, options, delete_diagonal)
    shape = free_sizes(tensor, options.exact, context)
    first, level = solver.on_core(ranks[0]), component_level(shape) ** 2

    def candidates(last: Alternation) -> Iterator[Candidate[Alternation]]:
        for rank in ranks[1:]:
            left = prod(shape) - rank * (sum(shape) - len(shape) + 1)
            if solver.is_exact(last) or left < level / 2:
                return
            before, last = last, solver.on_core(rank, _TRIAL_SWEEPS)
            gain = before.loss - last.loss
            counts = solver.is_exact(last) or gain * left > level * last.loss
            yield Candidate(last, counts, may_be_masked=gain >= _MASKING * last.loss)

    return solver.finished(solver.continued(forward_selection(first, candidates(first))))


def _notable_components(tensor: Floats, context: Context, options: ALSOptions) -> int:
    """How many components each explain a notable part of the tensor, against a background."""
    most = min(tensor.size // max(tensor.shape), MOST_NOTABLE)
    quick = replace(options, n_init=2, max_iter=_ROUGH_SWEEPS, tol=1e-4)
    solver, energy = CompressedALS(tensor, most // 2 + 1, context, quick), energy_of(tensor)
    first = solver.on_core(1).loss
    least = least_notable(energy, energy - first)
    falls = pairwise(chain([first], (solver.on_core(rank).loss for rank in range(2, most + 1))))
    return forward_selection(1, (Candidate(k, a - b >= least) for k, (a, b) in enumerate(falls, 2)))
