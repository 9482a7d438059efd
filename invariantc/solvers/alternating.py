"""Alternating minimisation: sweep over blocks of parameters until the loss stops falling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from typing import Literal

import numpy as np

from invariantc.arrays import Floats

_BRISK = 0.1  # of the last fall; momentum would overshoot a descent whose falls shrink faster

Acceleration = bool | Literal["if slow"]
Sweep = Callable[[list[Floats]], tuple[list[Floats], float]]
"""Updates each block in turn given the others. Returns new blocks, and the loss at them."""


@dataclass(frozen=True)
class Alternation:
    """The last blocks, the loss there, and how the search ended.

    ``agreement`` is their congruence with the nearest fit from another start, if any was tried.
    """

    blocks: list[Floats]
    loss: float
    iterations: int
    converged: bool
    agreement: float = np.nan


class Course:
    """Of one descent: how far ahead its next sweep starts, which sweeps count, and when it ends.

    The options are those of :func:`alternate`.
    """

    def __init__(self, tol: float, floor: float, accelerate: Acceleration) -> None:
        self._tol, self._floor, self._accelerate = tol, floor, accelerate
        self._run, self._fall = 0, inf
        self.loss, self.iterations, self.momentum = inf, 0, 0.0
        self.is_over = self.converged = False

    def keeps(self, loss: float, weakest: float = inf) -> bool:
        """Whether to go on from a sweep that has led to this loss."""
        self.iterations += 1
        if self.iterations == 1:
            self.loss = loss
            return True
        fall, is_plain = self.loss - loss, not self.momentum
        is_stalled = not fall > self._tol * min(abs(self.loss), weakest) + self._floor
        if is_kept := fall >= 0 or (is_plain and isfinite(loss)):
            self.loss = loss
        if is_stalled and is_plain:
            self.is_over, self.converged = True, isfinite(loss)
        is_brisk = self._accelerate == "if slow" and is_plain and fall < _BRISK * self._fall
        self._fall = fall
        self._run = 0 if is_stalled or is_brisk or not self._accelerate else self._run + 1
        self.momentum = self._run / (self._run + 3)
        return is_kept

    def at(self, blocks: list[Floats]) -> Alternation:
        """So far, with the blocks that were kept last."""
        return Alternation(blocks, self.loss, self.iterations, self.converged)


def alternate(
    sweep: Sweep,
    start: Sequence[Floats],
    max_iter: int,
    tol: float,
    floor: float = 0.0,
    accelerate: Acceleration = False,
    weakest: Callable[[], float] | None = None,
) -> Alternation:
    """Repeat ``sweep`` until it lowers the loss by less than the part ``tol`` of it.

    Parameters
    ----------
    floor
        A fall in the loss that rounding could explain. It too ends the search.
    accelerate
        Start each sweep further along the last step, as long as that pays. The blocks must then
        be free of constraints, and must not jump in sign or scale from one sweep to the next.
        ``"if slow"`` waits until a sweep gains over a tenth of what the last did.
    weakest
        What the weakest component explains, as of the last sweep. If that is less than the loss,
        falls are measured against it: a loss that is nearly all noise would hide them.

    Examples
    --------
    >>> def sweep(blocks):  # for (x - y)² + (y - 3)² + 1
    ...     x = blocks[1]
    ...     y = (x + 3) / 2
    ...     return [x, y], float((x - y) ** 2 + (y - 3) ** 2 + 1)
    >>> found = alternate(sweep, [np.array(0.0), np.array(0.0)], max_iter=100, tol=1e-12)
    >>> found.converged, round(found.loss, 9)
    (True, 1.0)
    """
    course, blocks, previous = Course(tol, floor, accelerate), list(start), list(start)
    while not course.is_over and course.iterations < max(max_iter, 1):
        ahead = blocks
        if course.momentum:
            ahead = [new + course.momentum * (new - old) for new, old in zip(blocks, previous)]
        proposal, loss = sweep(list(ahead))
        if course.keeps(loss, weakest() if weakest else inf):
            previous, blocks = blocks, proposal
    return course.at(blocks)
