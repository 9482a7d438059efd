"""The cost of the Wick recursion: estimated before it starts, and counted as it runs.

It is counted in *moves*: transitions from one state to the next by one Wick contraction.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from math import exp, inf, lgamma, log, sqrt

from invariantc.errors import LimitError
from invariantc.graph.canonical import Symmetry
from invariantc.theory.ensembles import order_count

MAX_MOVES = 1e9  # about a quarter of an hour on one core, and several GB
MOVES_PER_PRODUCT = 100  # multiplying a product out takes about as long as so many moves
_UNWATCHED = 3e6  # moves, or a few seconds, before which the growth of the states says little
_NUMBA_SECONDS = 0.3  # to import it and load the machine code
_SMALL_MOVES = 6000  # as estimated, which is on the high side: at most about that long in Python


class Effort:
    """Counts the moves of one expectation, forecasts the rest, and refuses too many.

    Parameters
    ----------
    branching
        The moves from a state with so many vertices.
    classes
        The most states that there can be with so many vertices.
    show
        Is told each fraction of the whole that is done.
    most
        A bound on all the moves, if one is known.
    """

    def __init__(
        self,
        branching: Callable[[int], float],
        classes: Callable[[int], float],
        show: Callable[[float], None] = lambda _: None,
        most: float = inf,
    ) -> None:
        self._branching, self._classes, self._show = branching, classes, show
        self._most = most
        self._states: dict[int, int] = {}
        self._moves = self._shown = self._share = 0.0

    def level(self, vertices: int, states: int) -> None:
        """Before the moves from all states of one size."""
        self._states[vertices] = states
        moves = states * self._branching(vertices)
        if self._moves + moves > _UNWATCHED:
            left = moves + min(self._forecast(vertices), max(self._most - self._moves - moves, 0))
            check_moves(self._moves + left, max(self._states))
            self._share = (1 - self._shown) / left
        self._moves += moves

    def tick(self, moves: float) -> None:
        """After some of those."""
        self._shown += moves * self._share
        self._show(moves * self._share)

    def _forecast(self, vertices: int) -> float:
        """The states go on multiplying, by less each time, until they meet every class."""
        states: dict[int, float] = dict(self._states)
        moves = 0.0
        for left in range(vertices - 1, 0, -1):
            if last := states.get(left + 2):
                before = states.get(left + 4, last / max(left, 1))
                growth = last / before
                slowing = growth * states.get(left + 6, before / growth) / before
                growth *= min(slowing, (left + 1) / (left + 3))
                states[left] = max(min(last * growth, self._classes(left)), 1)
                moves += states[left] * self._branching(left)
        return moves


class WarmUp:
    """Small expectations do without the compiled recursion, until they have cost its loading time.

    Both recursions are exact, so no result depends on which one ran.
    """

    def __init__(self, seconds: float = _NUMBA_SECONDS) -> None:
        self._left = seconds

    def suits(self, moves: float) -> bool:
        """Whether work of this estimated size is still to be done in Python."""
        if moves > _SMALL_MOVES:
            self._left = 0  # the compiled recursion is about to load
        return self._left > 0

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Around such work."""
        start = time.process_time()
        yield
        self._left -= time.process_time() - start


def check_moves(moves: float, vertices: int, limit: float = MAX_MOVES) -> None:
    """Refuse an expectation that would take too long."""
    if moves > limit:
        raise LimitError(
            f"this is an expectation of {vertices} copies of the tensor: about {moves:.0e} steps "
            f"of the recursion, past the limit of {limit:.0e}."
        )


def class_count(
    vertices: int, spikes: int, symmetry: Symmetry, joined: Symmetry, has_sides: bool = False
) -> float:
    """Roughly the graphs whose edges join these classes of modes, beside up to so many spikes."""
    logs = (_log_classes(vertices, count, symmetry, joined) for count in {0, spikes})
    # There are 2^vertices choices of sides, and each edge joins the two sides in half of them.
    sides = has_sides * (len(symmetry) - 2) * vertices / 2 * log(2)
    return exp(min(max(logs) - sides, log(MAX_MOVES) * 2))


@cache
def estimated_moves(
    products: int, vertices: int, symmetry: Symmetry, joined: Symmetry, spike: bool
) -> float:
    """The moves of the recursion for a sum of products whose edges join these classes of modes.

    States multiply with each step, until every graph of the size that is left has been met. Of the
    orders of the slots, many lead to the same state. The estimate is meant to be on the high side.
    """
    orders = order_count(symmetry)
    arriving: dict[tuple[int, int], float] = defaultdict(float, {(vertices, 0): products})
    total = float(MOVES_PER_PRODUCT * products)
    for left in range(vertices, 0, -1):
        for spikes in range(vertices - left + 1):
            if paths := arriving[left, spikes]:
                states = exp(min(log(paths), _log_classes(left, spikes, symmetry, joined)))
                arriving[left - 2, spikes] += states * (left - 1) * sqrt(orders)
                arriving[left - 1, spikes + 1] += states * spike
                total += states * ((left - 1) * orders + spike)
    return total


def _log_classes(vertices: int, spikes: int, symmetry: Symmetry, joined: Symmetry) -> float:
    """The ways to join or cap the slots, over the ways to renumber them."""
    total = -lgamma(vertices + 1) - vertices * log(order_count(symmetry))
    for modes in Counter(joined).values():
        slots = modes * vertices
        caps = min(modes * spikes, sqrt(slots))
        edges = (slots - caps) / 2
        total += lgamma(slots + 1) - lgamma(caps + 1) - lgamma(edges + 1) - edges * log(2)
    # Loops and multiple edges have fewer renumberings, by Bender and Canfield's factor.
    total += sum((modes * modes - 1) / 4 for modes in Counter(symmetry).values())
    return max(total, vertices / 4)
