"""``recover_all``: how many spikes a tensor has, and their vectors."""

import math
import warnings
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from invariantc.errors import DataError, InvariantError, LimitError, whole_number
from invariantc.pca.power import Fit, alternate, gram, inner, measured, unit
from invariantc.pca.problem import Problem
from invariantc.pca.randomness import Seed
from invariantc.pca.recovery import Recovery, recovery_of
from invariantc.pca.scales import NoiseScales
from invariantc.pca.search import Search
from invariantc.pca.verdicts import Verdict, judge, less, rescaled
from invariantc.runtime.arrays import Source, read

MOST_FOUND = 20
MOST_ASKED = 100

_EXACT = 1e-8  # of the tensor's norm: what a converged fit may leave of an exact sum of spikes
_LOOK_AHEAD = 3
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
    problem = Problem(X, symmetric, rng, memory_limit)
    enough = math.prod(problem.shape) // max(problem.shape)
    if not is_auto and most > min(enough, MOST_ASKED):
        raise LimitError(
            f"rank is {most}, but {enough} spikes add up to any tensor of shape {problem.shape}."
            if most > enough
            else f"rank is {most}, but the limit is {MOST_ASKED}. Use invariantc.models.CP."
        )
    if not problem.largest:
        if is_auto or not most:
            return []
        raise DataError("every entry of the tensor is zero, so it has no spike to recover.")

    fit, reweighted = _deflate(problem, min(most, enough), is_auto)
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
        verdict = judge(problem, _residual(problem, others), own, reweighted)
        results.append(recovery_of(problem, own, verdict))
    return results


def _deflate(problem: Problem, most: int, is_auto: bool) -> tuple[Fit, bool]:
    """The spikes, and whether they were fitted to the tamed tensor."""
    search = Search(problem)
    kept = fit = Fit([np.zeros((size, 0)) for size in problem.shape], np.zeros(0))
    taming: NoiseScales | None = None
    is_reweighted = False
    rounding = float(np.finfo(problem.dtype).eps) if problem.dtype.kind == "f" else 0.0
    while len(fit.weights) < most:
        residual = _residual(problem, fit)
        verdict = search.strongest(residual)
        doubts = len(fit.weights) - len(kept.weights)
        counts = not is_auto or (verdict.p_value < _UNMASKED if doubts else verdict.is_significant)
        is_rounding = verdict.fit.size <= max(_EXACT, rounding) * np.linalg.norm(fit.weights)
        if is_auto and (is_rounding or not (counts or _may_be_masked(problem, verdict, doubts))):
            break
        taming = verdict.noise if verdict.is_reweighted else taming
        if taming is None:
            del residual
            fit = _refined(problem, problem.tensor, fit, verdict.fit)
        else:
            # Only the residual is clipped, since the spikes found so far are no outliers.
            known, new = (rescaled(each, taming, -1)[0] for each in (fit, verdict.fit))
            tamed = taming.tamed(residual, problem.space)
            del residual
            tamed = _held(problem, less(tamed, known._replace(weights=-known.weights)))
            fit, _ = rescaled(_refined(problem, tamed, known, new), taming, 1)
            del tamed
        if counts:
            kept, is_reweighted = fit, taming is not None
    return kept, is_reweighted


def _may_be_masked(problem: Problem, verdict: Verdict, doubts: int) -> bool:
    """In a small tensor the spikes not yet fitted can pass for noise, and hide one another."""
    ceiling = problem.ceiling
    fitted = (doubts + 2) * (ceiling.entries - ceiling.freedom)
    share = (verdict.fit.size / verdict.noise.sigma) ** 2 / ceiling.entries
    return doubts < _LOOK_AHEAD and share > _MASKING_SHARE and 2 * fitted <= ceiling.entries


def _refined(problem: Problem, tensor: Source, known: Fit, new: Fit) -> Fit:
    """The least-squares fit of all the spikes together."""
    if not len(known.weights):
        return new
    columns = [np.hstack(pair) for pair in zip(known.columns, new.columns)]
    image = problem.steps(len(known.weights) + 1, apart=True).on(tensor)
    fit = alternate(image, columns, problem.random)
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
    return _held(problem, less(problem.tensor, fit)) if len(fit.weights) else problem.tensor


def _held(problem: Problem, tensor: Source) -> Source:
    return problem.space.derive(tensor.shape, lambda block: read(tensor, block))
