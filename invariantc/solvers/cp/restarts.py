"""The best sum of outer products from several starts, and whether a second start reaches it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.solvers.alternating import Alternation
from invariantc.solvers.outer_products import SAME, congruence

SCREENING_SWEEPS = 60  # for each start: with momentum, enough to tell a swamp from a descent
_SCREENING_FALL = 1e-4  # of the loss in a sweep, below which a start is ranked as it stands
_CONFIRMING_SWEEPS = 200  # for a start that is followed only to see where it leads
# Other starts that reach the best; one often does where a better fit is yet to be found.
_ENOUGH = 2

Descend = Callable[[Sequence[Floats], int, float], Alternation]
"""Takes a start, the most sweeps, and the relative fall of the loss at which to stop."""


@dataclass(frozen=True)
class ALSOptions:
    """How hard to look: the starts to try, and when to stop.

    ``exact`` is the relative error that the rounding of the data explains.
    """

    n_init: int = 4
    max_iter: int = 2000
    tol: float = 1e-6
    exact: float = FIT_ROUNDING


def restarted(
    descend: Descend, starts: Iterable[Sequence[Floats]], options: ALSOptions, exact_loss: float
) -> Alternation:
    """Screen ``n_init`` starts and follow the best, with its ``agreement`` with the others.

    The others that differ from it are followed too, and then up to as many new ones, until two
    agree with it.
    """
    starts, max_iter, tol = iter(starts), options.max_iter, options.tol
    trials, sweeps = [], min(SCREENING_SWEEPS, max_iter)
    for start in islice(starts, options.n_init):
        trials.append(descend(start, sweeps, max(_SCREENING_FALL, tol)))
        if trials[-1].loss <= exact_loss:
            return replace(trials[-1], converged=True)

    def followed(trial: Alternation) -> Alternation:
        if trial.iterations >= max_iter:
            return trial
        found = descend(trial.blocks, max_iter - trial.iterations, tol)
        return replace(found, iterations=trial.iterations + found.iterations)

    first, *others = sorted(trials, key=lambda trial: trial.loss)
    best = followed(first)
    if not others or len(best.blocks) < 3:  # a matrix has no components of its own
        return best
    ends = [other.blocks for other in others]
    for place in range(2 * options.n_init - 1):
        agreeing = sum(congruence(best.blocks, end) >= SAME for end in ends)
        is_confirmed = agreeing >= min(_ENOUGH, len(others)) and place >= len(others)
        if is_confirmed or not best.converged or best.loss <= exact_loss:
            break
        if place == len(ends):
            ends += islice(map(list, starts), 1)
        if place < len(ends) and congruence(best.blocks, ends[place]) < SAME:
            other = descend(ends[place], min(_CONFIRMING_SWEEPS, max_iter), tol)
            if other.loss < best.loss:
                best, other = followed(other), best
            ends[place] = other.blocks
    return replace(best, agreement=max(congruence(best.blocks, end) for end in ends))
