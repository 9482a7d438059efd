"""``recover_all``: how many spikes a tensor has, and their vectors."""

import math
import warnings
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from invariantc.arrays import Source
from invariantc.arrays.modes import checked_modes
from invariantc.arrays.tables import unstacked
from invariantc.errors import DataError, InvariantError, LimitError, whole_number
from invariantc.pca.noise.scales import NoiseScales
from invariantc.pca.power import Fit, alternate, climb, gram, inner, measured, unit
from invariantc.pca.recover.problem import Problem
from invariantc.pca.recover.recovery import Recovery, recovery_of
from invariantc.pca.recover.search import Search
from invariantc.pca.recover.significance import (
    Significance,
    judge,
    less,
    noise_left,
    peak_shares,
    rescaled,
)
from invariantc.runtime.seeds import Seed

MOST_FOUND = 20
MOST_ASKED = 100

_PATIENCE = 2
_REWEIGHTINGS = 2
_CANCELLING = 25
_MASKING_SHARE = 0.05
_UNMASKED = 1e-3


def recover_all(
    X: ArrayLike,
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
    X = unstacked(X)
    modes = checked_modes(X, symmetric=symmetric)
    problem = Problem(X, symmetric, rng, memory_limit)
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

    problem.compaction.expect_vectors(0 if is_auto else most, problem.context)
    with problem.context.in_use():
        fit, reweighted = _deflate(problem, min(most, enough), is_auto)
    problem.compaction.expect_vectors(len(fit.weights), problem.context)
    problem.reserve([])
    if is_auto and len(fit.weights) == MOST_FOUND:
        warnings.warn(
            f"recover_all stopped at {MOST_FOUND} spikes. The tensor may have more, or noise that "
            "is correlated. Give a rank.",
            stacklevel=2,
        )
    spikes = np.argsort(-np.abs(fit.weights), kind="stable").tolist()
    results = []
    for spike in spikes:
        own, others = _some(fit, [spike]), _some(fit, [s for s in spikes if s != spike])
        significance = judge(problem, _residual(problem, others), own, reweighted, len(spikes) - 1)
        results.append(recovery_of(problem, own, significance, modes))
    return results


def _deflate(problem: Problem, most: int, is_auto: bool) -> tuple[Fit, bool]:
    """The spikes, and whether they were fitted to the tamed tensor."""
    if certain := 1 if is_auto else most:
        problem.expect(problem.steps(certain, apart=True).requests, 2 * certain)
    search = Search(problem)
    _reserve(problem, certain)
    kept = fit = Fit([np.zeros((size, 0)) for size in problem.shape], np.zeros(0))
    is_tamed = needs_taming = False
    doubted: list[float] = []
    while (count := len(fit.weights)) < most:
        significance = search.strongest(_residual(problem, fit), count)
        counts = significance.p_value < _UNMASKED if doubted else significance.is_significant
        is_rounding = significance.fit.size <= problem.precision * np.linalg.norm(fit.weights)
        if is_auto and (
            is_rounding or not (counts or _may_be_masked(problem, significance, doubted))
        ):
            break
        needs_taming |= significance.is_reweighted
        fit, was_tamed = _with(problem, fit, significance)
        if not is_auto or (counts and not _diverges(fit)):
            kept, is_tamed, doubted = fit, was_tamed, []
        elif counts and len(doubted) >= _PATIENCE:
            break
        else:
            doubted.append(significance.score)
    if is_tamed and not needs_taming:
        return _refined(problem, problem.tensor, kept), False
    return kept, is_tamed


def _may_be_masked(problem: Problem, significance: Significance, doubted: list[float]) -> bool:
    """In a small tensor the spikes not yet fitted pass for noise, and hide one another.

    Taking them out then raises the score of the next, whereas in pure noise it lowers it.
    """
    is_rising = len(doubted) < _PATIENCE or significance.score > doubted[-_PATIENCE]
    return is_rising and significance.score**2 > _MASKING_SHARE * problem.null_law.entries


def _diverges(fit: Fit) -> bool:
    """Whether the spikes have grown by cancelling each other."""
    weights = fit.weights
    return bool(weights @ weights > _CANCELLING * (weights @ gram(fit.columns) @ weights))


def _with(problem: Problem, known: Fit, found: Significance) -> tuple[Fit, bool]:
    """The joint fit with one more spike, and whether it is to the tamed tensor.

    In uneven noise, the errors of least squares would stand out in the quiet slices as new spikes.
    """
    new, noise = found.fit, found.noise
    columns = [np.hstack(pair) for pair in zip(known.columns, new.columns)]
    fit = new._replace(columns=columns, weights=np.append(known.weights, new.weights))
    _reserve(problem, len(fit.weights))
    plain = _refined(problem, problem.tensor, fit)
    is_outlier = peak_shares(plain.columns).max() > 0.5
    if noise.is_plain or (not is_outlier and noise_left(problem, problem.tensor, plain).is_plain):
        return plain, False
    for again in range(_REWEIGHTINGS):
        noise = noise_left(problem, problem.tensor, fit) if again else noise
        fit, _ = rescaled(_tamed_fit(problem, fit, noise), noise, 1)
    return fit, True


def _tamed_fit(problem: Problem, fit: Fit, noise: NoiseScales) -> Fit:
    """Only the residual is clipped, since the spikes are no outliers."""
    start, _ = rescaled(fit, noise, -1)
    residual = noise.tamed(less(problem.tensor, fit, problem.context), problem.context)
    tamed = problem.context.held(
        less(residual, start._replace(weights=-start.weights), problem.context)
    )
    return _refined(problem, tamed, start)


def _reserve(problem: Problem, count: int) -> None:
    if count:
        problem.reserve(problem.steps(count, apart=True).requests, 2 * count)


def _refined(problem: Problem, tensor: Source, start: Fit) -> Fit:
    """The least-squares fit of all the spikes together."""
    if len(start.weights) == 1:
        return climb(problem.single.on(tensor), start, problem.symmetric, problem.random)
    image = problem.steps(len(start.weights), apart=True).on(tensor)
    fit = alternate(image, start.columns, problem.random)
    if not problem.symmetric:
        return fit
    # The modes of a symmetric tensor come to agree, up to signs and what is left to converge.
    agreed = sum(c * np.copysign(1, inner(c, fit.columns[0])) for c in fit.columns)
    columns = [unit(np.asarray(agreed), problem.random)] * problem.order
    weights = np.linalg.lstsq(gram(columns), measured(image, columns).weights)[0]
    return fit._replace(columns=columns, weights=np.asarray(weights, float))


def _some(fit: Fit, which: list[int]) -> Fit:
    return fit._replace(columns=[c[:, which] for c in fit.columns], weights=fit.weights[which])


def _residual(problem: Problem, fit: Fit) -> Source:
    context = problem.context
    return context.held(less(problem.tensor, fit, context)) if len(fit.weights) else problem.tensor
