"""``recover_all``: how many spikes a tensor has, and their vectors."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from invariantc.arrays import Given, Source
from invariantc.arrays.modes import check_modes
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import DataError, InvariantError, LimitError, whole_number
from invariantc.pca.inputs import data_tensor
from invariantc.pca.noise.scales import NoiseScales
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.recovery import Recovery, recovery_of
from invariantc.pca.recover.search import MultistartSearch
from invariantc.pca.recover.significance import (
    Significance,
    noise_left,
    peak_shares,
    rescaled,
    significance_of,
)
from invariantc.runtime.seeds import Seed
from invariantc.solvers.outer_products import Components
from invariantc.solvers.rank_selection import Candidate, forward_selection

MOST_FOUND = 20  # by "auto"; tests that go on past this are seeing correlated noise
MOST_ASKED = 100  # each spike refits all, so the time grows as the cube of their number
_MASKED_SPIKES = 2  # that are fitted on trial, before a falling score ends the search
_REWEIGHTINGS = 2  # the second takes its scales from a residual that the outliers did not bend
_DIVERGED = 25  # the spikes' squared strengths over their sum's energy: each five times too long
_MASKING_SHARE = 0.05  # of the residual's energy; a weaker fit cannot have inflated the noise
_UNMASKED = 1e-3  # the p-value that counts after a rejection, since that is a second chance


def recover_all(
    X: Given,
    rank: int | Literal["auto"] = "auto",
    symmetric: bool | None = None,
    rng: Seed = None,
    memory_limit: float | None = None,
) -> list[Recovery]:
    """Estimate several spikes, the strongest first.

    Each is sought as :func:`recover` does, in what the others leave, and then all are refined
    together. They need not be orthogonal. Each result describes its spike in the tensor less the
    other spikes, so that the ``beta`` times the vectors add up to the fit.

    Parameters
    ----------
    rank
        The number of spikes, or ``"auto"`` to stop when the next is no better than noise would
        give. That is an empty list for pure noise.
    symmetric, rng, memory_limit
        As for :func:`recover`.

    Examples
    --------
    >>> import invariantc as ic, numpy as np
    >>> X, _ = ic.spiked_tensor((20, 20, 20), beta=[60, 30], rng=1)
    >>> [round(spike.beta, -1) for spike in ic.recover_all(X)]
    [60.0, 30.0]
    """
    is_auto = isinstance(rank, str) and rank == "auto"
    most = MOST_FOUND if is_auto else whole_number(rank, 'rank, unless "auto",', 0, InvariantError)
    data = data_tensor(X, "recover", limit := resolve_limit(memory_limit))
    check_modes(data.modes, symmetric=symmetric)
    problem = SpikeProblem(data, symmetric, rng, limit)
    shape = problem.compaction.shape
    enough = math.prod(shape) // max(shape)
    if not is_auto and most > min(enough, MOST_ASKED):
        raise LimitError(
            f"rank is {most}, but {enough} spikes add up to any tensor of shape {shape}."
            if most > enough
            else f"rank is {most}, but the limit is {MOST_ASKED}. Use invariantc.models.CP."
        )
    if not problem.largest:
        if is_auto or not most:
            return []
        raise DataError("every entry of the tensor is zero, so it has no spike to recover.")

    problem.expect_vectors(0 if is_auto else most)
    with problem.context.running():
        fit, reweighted = _deflated(problem, min(most, enough), is_auto)
    problem.expect_vectors(fit.rank)
    problem.reserve([])
    if is_auto and fit.rank == MOST_FOUND:
        warnings.warn(
            f"recover_all stopped at {MOST_FOUND} spikes. The tensor may have more, or noise that "
            "is correlated. Give a rank.",
            stacklevel=2,
        )
    spikes = np.argsort(-np.abs(fit.weights), kind="stable").tolist()
    results = []
    for spike in spikes:
        own, others = fit.taken([spike]), fit.taken([s for s in spikes if s != spike])
        test = significance_of(problem, _residual(problem, others), own, reweighted, fit.rank - 1)
        results.append(recovery_of(problem, own, test, data.modes))
    return results


def _deflated(problem: SpikeProblem, most: int, is_auto: bool) -> tuple[Components, bool]:
    """By deflation and joint refits. Also tells whether the last was robust, not least squares."""
    if certain := 1 if is_auto else most:
        problem.expect(problem.requests(certain, apart=True), 2 * certain)
    search = MultistartSearch(problem)
    _reserve(problem, certain)
    none, needs_robust = Components.empty(problem.shape), False

    def candidates() -> Iterator[Candidate[tuple[Components, bool]]]:
        nonlocal needs_robust
        fit, rejected = none, list[float]()
        while fit.rank < most:
            test = search.strongest(_residual(problem, fit), fit.rank)
            counts = test.p_value < _UNMASKED if rejected else test.is_significant
            is_rounding = test.fit.strength <= problem.precision * np.linalg.norm(fit.weights)
            if is_auto and (is_rounding or not (counts or _may_be_masked(problem, test, rejected))):
                return
            needs_robust |= test.is_reweighted
            fit, is_robust = _with(problem, fit, test)
            is_accepted = not is_auto or (counts and not _diverges(fit))
            yield Candidate((fit, is_robust), is_accepted, may_be_masked=not counts)
            rejected = [] if is_accepted else [*rejected, test.score]

    kept, is_robust = forward_selection((none, False), candidates(), _MASKED_SPIKES + 1)
    if is_robust and not needs_robust:
        return problem.refined(problem.tensor, kept), False
    return kept, is_robust


def _may_be_masked(problem: SpikeProblem, test: Significance, rejected: list[float]) -> bool:
    """In a small tensor the spikes not yet fitted pass for noise, and hide one another.

    Taking them out then raises the score of the next, whereas in pure noise it lowers it.
    """
    is_rising = len(rejected) < _MASKED_SPIKES or test.score > rejected[-_MASKED_SPIKES]
    return is_rising and test.score**2 > _MASKING_SHARE * problem.null_law.entries


def _diverges(fit: Components) -> bool:
    """Whether the spikes have grown by cancelling each other."""
    return bool(fit.weights @ fit.weights > _DIVERGED * fit.energy)


def _with(problem: SpikeProblem, known: Components, found: Significance) -> tuple[Components, bool]:
    """The joint fit with one more spike, and whether it is a robust one.

    In uneven noise, the errors of least squares would stand out in the quiet slices as new spikes.
    """
    fit, noise = known.joined(found.fit), found.noise
    _reserve(problem, fit.rank)
    plain = problem.refined(problem.tensor, fit)
    is_outlier = peak_shares(plain.factors).max() > 0.5
    if noise.is_plain or (not is_outlier and noise_left(problem, problem.tensor, plain).is_plain):
        return plain, False
    for again in range(_REWEIGHTINGS):
        noise = noise_left(problem, problem.tensor, fit) if again else noise
        fit, _ = rescaled(_robust_fit(problem, fit, noise), noise, 1)
    return fit, True


def _robust_fit(problem: SpikeProblem, fit: Components, noise: NoiseScales) -> Components:
    """Only the residual is winsorised, since the spikes are no outliers."""
    start, _ = rescaled(fit, noise, -1)
    residual = noise.winsorised(problem.less(problem.tensor, fit), problem.context)
    restored = problem.less(residual, replace(start, weights=-start.weights))
    return problem.refined(problem.context.held(restored), start)


def _reserve(problem: SpikeProblem, count: int) -> None:
    if count:
        problem.reserve(problem.requests(count, apart=True), 2 * count)


def _residual(problem: SpikeProblem, fit: Components) -> Source:
    return problem.context.held(problem.less(problem.tensor, fit)) if fit.rank else problem.tensor
