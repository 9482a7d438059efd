"""``recover_all``: how many spikes a tensor has, and their vectors."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from invariantc.arrays import Given, Source
from invariantc.arrays.modes import check_modes
from invariantc.arrays.system.memory import resolve_limit
from invariantc.errors import InvariantError, LimitError, whole_number
from invariantc.pca.inputs import data_tensor
from invariantc.pca.noise.model import Correlated, given_modes
from invariantc.pca.recover.problem import SpikeProblem
from invariantc.pca.recover.recovery import recovery_of
from invariantc.pca.recover.refit import joint_fit
from invariantc.pca.recover.reports import Spikes
from invariantc.pca.recover.search import MultistartSearch
from invariantc.pca.recover.significance import Significance, significance_of
from invariantc.pca.recover.whitening import WhitenedProblem, with_verdicts
from invariantc.runtime.seeds import Seed
from invariantc.solvers.outer_products import OPPOSED, Components, hadamard_gram
from invariantc.solvers.rank_selection import Candidate, forward_selection

MOST_FOUND = 20  # by "auto"; tests that go on past this are seeing noise that no mode explains
MOST_ASKED = 100  # each spike refits all, so the time grows as the cube of their number
_MASKED_SPIKES = 2  # that are fitted on trial, before a falling score ends the search
_DIVERGED = 25  # the spikes' squared strengths over their sum's energy: each five times too long
_MASKING_SHARE = 0.05  # of the residual's energy; a weaker fit cannot have inflated the noise
_UNMASKED = 1e-3  # the p-value that counts after a rejection, since that is a second chance

Retest = Callable[[Significance, Source], Significance]
"""Takes a spike, and what the earlier ones left of the tensor."""


def recover_all(
    X: Given,
    rank: int | Literal["auto"] = "auto",
    symmetric: bool | None = None,
    rng: Seed = None,
    memory_limit: float | None = None,
    *,
    correlated: Correlated = "auto",
    beyond: Any = None,
) -> Spikes:
    """Estimate several spikes, the strongest first.

    Each is sought as :func:`recover` does, in what the others leave, and then all are refined
    together. They need not be orthogonal. Each result describes its spike in the tensor less the
    other spikes, so that the ``beta`` times the vectors add up to the fit.

    Parameters
    ----------
    rank
        The number of spikes, or ``"auto"`` to stop when the next is no better than noise would
        give. That is an empty list for pure noise.
    symmetric, rng, memory_limit, correlated, beyond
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
    data = data_tensor(X, "recover", limit := resolve_limit(memory_limit), allow_absent=True)
    check_modes(data.modes, symmetric=symmetric)
    whitened = WhitenedProblem(data, given_modes(correlated, data), beyond, symmetric, rng, limit)
    enough = data.size // max(data.shape)
    if not is_auto and most > min(enough, MOST_ASKED):
        raise LimitError(
            f"rank is {most}, but {enough} spikes add up to any tensor of shape {data.shape}."
            if most > enough
            else f"rank is {most}, but the limit is {MOST_ASKED}. Use invariantc.models.CP."
        )
    if not whitened.data.largest:
        if is_auto or not most:
            return Spikes([], data.shape, data.modes)
        raise whitened.emptiness()

    spikes = leading_spikes(whitened, min(most, enough), is_auto)
    doubts = [
        f"recover_all stopped at {MOST_FOUND} spikes. The tensor may have more, or noise that "
        "no product of covariances describes. Give a rank."
    ] * (is_auto and len(spikes) == MOST_FOUND)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    found = [recovery_of(whitened, spike, data.modes) for spike in spikes]
    return Spikes(found, data.shape, data.modes, doubts)


def leading_spikes(whitened: WhitenedProblem, most: int, is_auto: bool) -> list[Significance]:
    """So many, the strongest first; or with ``is_auto`` those of them that are significant."""
    problem = whitened.data
    problem.expect_vectors(0 if is_auto else most)
    with problem.context.running():
        spikes = _spikes(whitened, most, is_auto)
    problem.expect_vectors(len(spikes))
    problem.reserve([])
    return sorted(spikes, key=lambda spike: -spike.fit.strength)


def _spikes(problem: WhitenedProblem, most: int, is_auto: bool) -> list[Significance]:
    """Those of the whitened tensor, or those of least squares if they are more or preferred."""
    data, working = problem.data, problem.working
    fit, is_robust = _deflated(working, most, is_auto)
    white = [
        problem.in_data(significance_of(working, rest, own, is_robust, fit.rank - 1), rest)
        for own, _, rest in _each(working, fit)
    ]
    if not problem.is_whitened:
        return white

    def retested(found: Significance, others: Components, rest: Source) -> Significance:
        whitened = _residual(working, problem.forward(others))
        return problem.as_least_squares(found, rest, whitened, others.rank)

    def stand_alone(fit: Components, is_robust: bool) -> bool:
        """Least squares may have fitted the noise first, on its way to a spike."""
        tests = (
            problem.against_residual(
                significance_of(data, rest, own, is_robust, fit.rank - 1), rest, others
            )
            for own, others, rest in _each(data, fit)
        )
        signs = np.sign(np.outer(fit.weights, fit.weights))
        is_cancelling = (hadamard_gram(fit.factors) * signs).min() < OPPOSED
        return not is_cancelling and all(test.is_significant for test in tests)

    # Whitening magnifies the errors of least squares, so its further spikes must stand without it.
    fit, is_robust = _deflated(data, most, is_auto, problem.against_residual)
    if fit.rank != len(white) and not (fit.rank > len(white) and stand_alone(fit, is_robust)):
        fit, is_robust = _deflated(data, len(white), is_auto=False)
    plain = [
        retested(significance_of(data, rest, own, is_robust, fit.rank - 1), others, rest)
        for own, others, rest in _each(data, fit)
    ]
    if len(plain) > len(white):
        return plain
    return with_verdicts(plain, white) if white and problem.prefers(plain, white) else white


def _each(
    problem: SpikeProblem, fit: Components
) -> Iterator[tuple[Components, Components, Source]]:
    """Every spike, with the others and the tensor less those."""
    for spike in range(fit.rank):
        others = fit.taken([other for other in range(fit.rank) if other != spike])
        yield fit.taken([spike]), others, _residual(problem, others)


def _deflated(
    problem: SpikeProblem, most: int, is_auto: bool, retested: Retest | None = None
) -> tuple[Components, bool]:
    """By deflation and joint refits. Also tells whether the last was robust, not least squares."""
    if certain := 1 if is_auto else most:
        problem.expect(problem.requests(certain, apart=True), 2 * certain)
    (search := MultistartSearch(problem)).expect()
    _reserve(problem, certain)
    none, needs_robust = Components.empty(problem.shape), False
    # So few entries beside exact zeros are no outliers, since there is no noise for them to be in.
    entries = problem.context.map_reduce(
        lambda _, v: int(np.count_nonzero(v)), problem.tensor, 0, is_enough=lambda n: n > most
    )
    if is_auto and entries <= most:
        return _exact(problem, search, entries), False

    def tested(others: Components, find: Callable[[Source], Significance]) -> Significance:
        found = find(rest := _residual(problem, others))
        return retested(found, rest) if retested and is_auto else found

    def is_unmasked(fit: Components, is_robust: bool) -> bool:
        """Whether the newest spike counts, once the others' errors no longer pass for noise."""
        others, own = fit.taken(range(fit.rank - 1)), fit.taken([fit.rank - 1])
        test = partial(
            significance_of, problem, fit=own, is_reweighted=is_robust, earlier=others.rank
        )
        return others.rank > 0 and tested(others, test).p_value < _UNMASKED

    def candidates() -> Iterator[Candidate[tuple[Components, bool]]]:
        nonlocal needs_robust
        fit, rejected = none, list[float]()
        while fit.rank < most:
            test = tested(fit, partial(search.strongest, earlier=fit.rank))
            counts = test.p_value < _UNMASKED if rejected else test.is_significant
            is_rounding = test.fit.strength <= problem.precision * np.linalg.norm(fit.weights)
            if (
                is_auto
                and is_rounding
                and rejected
                and 2 * fit.rank * sum(problem.shape) < problem.null_law.entries
            ):
                yield Candidate(
                    (fit, False), not _diverges(fit)
                )  # exact, however doubtful its parts
            if is_auto and (is_rounding or not (counts or _may_be_masked(problem, test, rejected))):
                return
            needs_robust |= test.is_reweighted
            _reserve(problem, fit.rank + 1)
            fit, is_robust = joint_fit(problem, fit, test)
            counts = counts or (is_auto and test.is_dominant and is_unmasked(fit, is_robust))
            is_accepted = not is_auto or (counts and not _diverges(fit))
            yield Candidate((fit, is_robust), is_accepted, may_be_masked=not counts)
            rejected = [] if is_accepted else [*rejected, test.raw_score]

    kept, is_robust = forward_selection((none, False), candidates(), _MASKED_SPIKES + 1)
    if is_robust and not needs_robust:
        return problem.refined(problem.tensor, kept), False
    return kept, is_robust


def _exact(problem: SpikeProblem, search: MultistartSearch, most: int) -> Components:
    """Least-squares spikes until only rounding is left."""
    fit = Components.empty(problem.shape)
    while fit.rank < most:
        found = search.quick(_residual(problem, fit))
        if found.strength <= problem.precision * np.linalg.norm(fit.weights):
            break
        _reserve(problem, fit.rank + 1)
        fit = problem.refined(problem.tensor, fit.joined(found))
    return fit


def _may_be_masked(problem: SpikeProblem, test: Significance, rejected: list[float]) -> bool:
    """In a small tensor the spikes not yet fitted pass for noise, and hide one another.

    Taking them out then raises the score of the next, whereas in pure noise it lowers it.
    """
    is_rising = len(rejected) < _MASKED_SPIKES or test.raw_score > rejected[-_MASKED_SPIKES]
    return is_rising and test.raw_score**2 > _MASKING_SHARE * problem.null_law.entries


def _diverges(fit: Components) -> bool:
    """Whether the spikes have grown by cancelling each other."""
    return bool(fit.weights @ fit.weights > _DIVERGED * fit.energy)


def _reserve(problem: SpikeProblem, count: int) -> None:
    if count:
        problem.reserve(problem.requests(count, apart=True), 2 * count)


def _residual(problem: SpikeProblem, fit: Components) -> Source:
    return problem.context.held(problem.less(problem.tensor, fit)) if fit.rank else problem.tensor
