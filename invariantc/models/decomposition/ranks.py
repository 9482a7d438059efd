"""``rank="auto"`` for the decompositions: spectra first, then sequential tests of spikes."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod, sqrt

import numpy as np

from invariantc.arrays import Floats, Source, energy_of
from invariantc.arrays.streamed import Data, Streamed, held
from invariantc.errors import MemoryLimitError
from invariantc.models.decomposition.hidden_spikes import hidden_spikes
from invariantc.models.decomposition.perturbation import weak_mode
from invariantc.models.decomposition.spectra import (
    Evidence,
    free_sizes,
    least_notable,
    weigh_spectra,
)
from invariantc.pca.recover.spikes import MOST_FOUND, recover_all
from invariantc.runtime.context import Context
from invariantc.solvers.als import ALSOptions, CompressedALS
from invariantc.solvers.alternating import Alternation
from invariantc.solvers.eigenpairs import completed
from invariantc.solvers.hooi import all_orthogonal, check_room, hooi, possible_ranks
from invariantc.solvers.multilinear import multiplied, residual_of
from invariantc.solvers.spectral import mode_spectra
from invariantc.theory.edge import noise_edge, tracy_widom_edge

MOST_NOTABLE = 20

_MOST_HIDDEN = 8
_DEVIATIONS = 2
_MASKING = 0.1
_TRIAL_SWEEPS = 200
_SWEEPS = 30
_MARGIN = 1.2
_OUTSIDE = 0.7  # the sine from which a spike's vector is a new direction


def significant_spikes(
    tensor: Floats, symmetric: bool | None, random: np.random.Generator, limit: int | None = None
) -> list[Floats] | None:
    """Their vectors as a matrix for each mode, or ``None`` if the tests never come to an end."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "recover_all stopped")
        spikes = recover_all(tensor, symmetric=symmetric, rng=random, memory_limit=limit)
    if len(spikes) >= MOST_FOUND:
        return None
    return [
        np.array([spike.vectors[mode] for spike in spikes]).reshape(-1, size).T
        for mode, size in enumerate(tensor.shape)
    ]


def _spikes_left(
    residual: Data, random: np.random.Generator, context: Context
) -> list[Floats] | None:
    """The same, or a shorter search if the tensor is streamed or the limit leaves no room."""
    source: Source
    if isinstance(residual, Streamed):
        source, share = residual.source, context.limit
    else:
        source, share = residual, context.limit * 3 // 4  # beside the copies that are held
        with suppress(MemoryLimitError):
            return significant_spikes(residual, None, random, share)
    try:
        return hidden_spikes(source, share, random, context)
    except MemoryLimitError as error:
        least = error.least * context.limit // error.limit
        raise MemoryLimitError(context.limit, least) from None


def _is_a_matrix(tensor: Data) -> bool:
    return sum(size > 1 for size in tensor.shape) < 3


def _leaves_plain_noise(parameters: int, shape: Sequence[int]) -> bool:
    """A fit takes part of the noise with it. If that is large, the rest seems to have spikes."""
    return parameters * sum(map(sqrt, shape)) < prod(shape)


def multilinear_start(
    tensor: Data, exact: float, random: np.random.Generator, context: Context
) -> list[Floats]:
    """Orthonormal columns for each mode, as many as the tensor supports."""
    evidence = weigh_spectra(tensor, exact, context)
    is_open = evidence.beyond == "noise" and not _is_a_matrix(tensor)
    ranks = [max(rank, 1) for rank in evidence.ranks] if is_open else possible_ranks(evidence.ranks)
    check_room(tensor, ranks)
    fit = hooi(tensor, ranks, context, max_iter=_SWEEPS if is_open else 1, tol=1e-3)
    bases = [basis for basis in fit.factors if basis is not None]
    if not is_open:
        return bases

    if any(evidence.ranks):
        core, bases = _pruned(tensor, fit.core, bases, context)
        residual = residual_of(tensor, core, bases, context, "reconstruction")
        bases = [_seen_along(tensor, residual, bases, m, context) for m in range(tensor.ndim)]
        check_room(tensor, [basis.shape[1] for basis in bases])
        core = held(multiplied(tensor, bases, context, "core"))
        residual = residual_of(tensor, core, bases, context, "reconstruction")
    else:
        residual = tensor
    taken = sum(basis.size for basis in bases) + prod(basis.shape[1] for basis in bases)
    is_plain = residual is tensor or _leaves_plain_noise(taken, tensor.shape)
    if is_plain and energy_of(residual) > exact**2 * energy_of(tensor):
        spikes = _spikes_left(residual, random, context)
        if spikes and spikes[0].size:
            known = [basis[:, : basis.shape[1] * any(evidence.ranks)] for basis in bases]
            bases = list(map(_extended, known, spikes))
    ranks = possible_ranks([basis.shape[1] for basis in bases])
    return [completed(basis[:, :rank], rank) for basis, rank in zip(bases, ranks)]


def _pruned(
    tensor: Data, core: Floats, bases: list[Floats], context: Context
) -> tuple[Floats, list[Floats]]:
    """Without directions that only fit noise, as a component's do when one mode has missed it."""
    taken = core.size + sum(rank * (size - rank) for rank, size in zip(core.shape, tensor.shape))
    loss = energy_of(residual_of(tensor, core, bases, context, "reconstruction"))
    noise = sqrt(loss / max(tensor.size - taken, 1))
    while True:
        core, bases, spectra = all_orthogonal(core, bases, context)
        mode = weak_mode(core, spectra, tensor.shape, noise)
        if mode is None or core.shape[mode] == 1:
            return core, bases
        core, bases[mode] = np.delete(core, -1, axis=mode), bases[mode][:, :-1]


def _seen_along(
    tensor: Data, residual: Data, bases: Sequence[Floats], mode: int, context: Context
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
    overall = energy_of(residual) / max(tensor.size - sum(b.size for b in bases) - rest * rank, 1)
    noise = sqrt(max(overall, (energy_of(left) - values[0] ** 2) / (size * rest)))
    edge = _MARGIN * noise * tracy_widom_edge(size - rank, rest)
    return _extended(bases[mode], vectors(int(np.count_nonzero(values > edge))))


def _extended(basis: Floats, vectors: Floats) -> Floats:
    for vector in vectors.T:
        rest = vector - basis @ (basis.T @ vector)
        if (length := np.linalg.norm(rest)) > _OUTSIDE:
            basis = np.column_stack([basis, rest / length])
    return basis


def counted_components(
    tensor: Floats, evidence: Evidence, symmetric: bool | None, random: np.random.Generator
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
    if not (spikes := significant_spikes(tensor, symmetric, random)):
        return None, None
    return (spikes[0].shape[1], spikes) if spikes[0].size else (1, None)


def cp_by_auto_rank(
    tensor: Floats,
    random: np.random.Generator,
    context: Context,
    options: ALSOptions,
    delete_diagonal: bool,
) -> Alternation:
    """The CP fit of as many components as the tensor supports."""
    evidence, shape = weigh_spectra(tensor, options.exact, context), tensor.shape
    rank, spikes = counted_components(tensor, evidence, None, random)
    if rank and not spikes:
        # Outer products that share their subspaces can be more than any unfolding shows.
        sides = evidence.ranks if any(evidence.ranks) or _is_a_matrix(tensor) else shape
        most = min(max(prod(sides) // max(*sides, 1), rank), rank + _MOST_HIDDEN)
        if evidence.beyond == "noise":
            return _grown(tensor, range(rank, most + 1), random, context, options, delete_diagonal)
        solver = CompressedALS(tensor, most, context, options)
        for trial in range(rank, most + 1):
            if solver.is_exact(found := solver.on_core(trial)):
                return solver.finished(found)
        rank = None
    rank = rank or _notable_components(tensor, random, context, options)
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
    tensor: Floats,
    ranks: range,
    random: np.random.Generator,
    context: Context,
    options: ALSOptions,
    delete_diagonal: bool,
) -> Alternation:
    """Add components while each explains more than one of noise could."""
    solver = CompressedALS(tensor, ranks[-1], context, options, delete_diagonal)
    shape = free_sizes(tensor, options.exact)
    level = (noise_edge([size - 1 for size in shape]) + _DEVIATIONS) ** 2
    kept = last = solver.on_core(ranks[0])
    for rank in ranks[1:]:
        left = prod(shape) - rank * (sum(shape) - len(shape) + 1)
        if solver.is_exact(last) or left < level / 2:
            break
        before, last = last, solver.on_core(rank, _TRIAL_SWEEPS)
        gain = before.loss - last.loss
        if solver.is_exact(last) or gain * left > level * last.loss:
            kept = last
        elif gain < _MASKING * last.loss:  # else components not yet fitted may pass for noise
            break
    return solver.finished(solver.continued(kept))


def _notable_components(
    tensor: Floats, random: np.random.Generator, context: Context, options: ALSOptions
) -> int:
    most = min(tensor.size // max(tensor.shape), MOST_NOTABLE)
    quick = replace(options, n_init=2, max_iter=_SWEEPS, tol=1e-4)
    solver, energy = CompressedALS(tensor, most // 2 + 1, context, quick), energy_of(tensor)
    loss = solver.on_core(1).loss
    least = least_notable(energy, energy - loss)
    for rank in range(2, most + 1):
        before, loss = loss, solver.on_core(rank).loss
        if before - loss < least:
            return rank - 1
    return most
