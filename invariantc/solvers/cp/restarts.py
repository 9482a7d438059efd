"""The best sum of outer products from several starts, and whether a second start reaches it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import is_not
from typing import Protocol

from invariantc.arrays import FIT_ROUNDING, Floats
from invariantc.solvers.alternating import Alternation
from invariantc.solvers.outer_products import SAME, congruence

SCREENING_SWEEPS = 60  # for each start: with momentum, enough to tell a swamp from a descent
_SCREENING_FALL = 1e-4  # of the loss in a sweep, below which a start is ranked as it stands
CONFIRMING_SWEEPS = 200  # for a start that is followed only to see where it leads
# Other starts that reach the best; one often does where a better fit is yet to be found.
_ENOUGH = 2

Descend = Callable[[Sequence[Floats], int, float], Alternation]
"""Takes a start, the most sweeps, and the relative fall of the loss at which to stop."""


@dataclass(frozen=True)
class ALSOptions:
    """How hard to look: the starts to try, and when to stop.

    ``exact`` is the relative error that the rounding of the data explains. ``max_refining`` bounds
    the sweeps on the whole tensor that follow those on a compressed copy.
    """

    n_init: int = 4
    max_iter: int = 2000
    tol: float = 1e-6
    exact: float = FIT_ROUNDING
    max_refining: int | None = None


class Descents(Protocol):
    """Numbered descents, one from each of some starts, which are first asked for in their order."""

    def advanced(self, number: int, sweeps: int, tol: float) -> Alternation | None:
        """One of them after up to so many more sweeps; ``None`` if the starts have run out."""


class InTurn:
    """Descents that move only when they are asked to."""

    def __init__(self, descend: Descend, starts: Iterable[Sequence[Floats]]) -> None:
        self._descend, self._starts, self._ends = descend, iter(starts), dict[int, Alternation]()

    def advanced(self, number: int, sweeps: int, tol: float) -> Alternation | None:
        last = self._ends.get(number)
        if (start := last.blocks if last else next(self._starts, None)) is None:
            return None
        found = self._descend(start, sweeps, tol)
        iterations = found.iterations + (last.iterations if last else 0)
        self._ends[number] = replace(found, iterations=iterations)
        return self._ends[number]


def restarted(descents: Descents, options: ALSOptions, exact_loss: float) -> Alternation:
    """Screen ``n_init`` starts and follow the best, with its ``agreement`` with the others.

    The others that differ from it are followed too, and then up to as many new ones, until two
    agree with it.
    """
    max_iter, tol, ends = options.max_iter, options.tol, dict[int, Alternation]()

    def advance(number: int, sweeps: int, fall: float = tol) -> bool:
        if sweeps > 0 and (found := descents.advanced(number, min(sweeps, max_iter), fall)):
            ends[number] = replace(found, iterations=min(found.iterations, max_iter))
        return number in ends

    def likeness(number: int) -> float:
        pair = ends[best], ends[number]
        if number not in known or any(map(is_not, known[number][0], pair)):
            known[number] = pair, congruence(pair[0].blocks, pair[1].blocks)
        return known[number][1]

    for number in range(options.n_init):
        if not advance(number, SCREENING_SWEEPS, max(_SCREENING_FALL, tol)):
            break
        if ends[number].loss <= exact_loss:
            return replace(ends[number], converged=True)
    best, *others = sorted(ends, key=lambda number: ends[number].loss)
    advance(best, max_iter - ends[best].iterations)
    if not (screened := len(others)) or len(ends[best].blocks) < 3:
        return ends[best]  # a matrix has no components of its own
    known: dict[int, tuple[tuple[Alternation, Alternation], float]] = {}
    for place in range(2 * options.n_init - 1):
        if not ends[best].converged or ends[best].loss <= exact_loss:
            break
        if place < screened:
            if likeness(others[place]) >= SAME:
                continue
        elif sum(likeness(other) >= SAME for other in others) >= min(_ENOUGH, screened):
            break
        else:
            others.append(len(ends))
        if not advance(other := others[place], CONFIRMING_SWEEPS):
            others.pop()
            break
        if ends[other].loss < ends[best].loss:
            best, others[place] = other, best
            advance(best, max_iter - ends[best].iterations)
    return replace(ends[best], agreement=max(map(likeness, others)))
