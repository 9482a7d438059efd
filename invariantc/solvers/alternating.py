"""Alternating minimisation: sweep over blocks of parameters until the loss stops falling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from invariantc.arrays import Floats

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


def alternate(
    sweep: Sweep,
    start: Sequence[Floats],
    max_iter: int,
    tol: float,
    floor: float = 0.0,
    accelerate: bool = False,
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
    blocks, loss = sweep(list(start))
    previous, run = blocks, 0
    for iteration in range(2, max_iter + 1):
        momentum = run / (run + 3) if accelerate else 0.0
        ahead = blocks
        if momentum:
            ahead = [new + momentum * (new - old) for new, old in zip(blocks, previous)]
        proposal, its_loss = sweep(list(ahead))
        scale = min(abs(loss), weakest() if weakest else np.inf)
        is_stalled = not loss - its_loss > tol * scale + floor
        if its_loss <= loss or (not momentum and np.isfinite(its_loss)):
            previous, blocks, loss = blocks, proposal, its_loss
        if is_stalled and not momentum:
            return Alternation(blocks, loss, iteration, bool(np.isfinite(its_loss)))
        run = 0 if is_stalled else run + 1
    return Alternation(blocks, loss, max_iter, False)
