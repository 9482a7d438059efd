"""The cost of the Wick recursion, estimated before it starts.

It is counted in *moves*: transitions from one state to the next by one Wick contraction.
"""

from collections import Counter, defaultdict
from functools import cache
from math import exp, factorial, lgamma, log, prod, sqrt

from invariantc.graph.canonical import Symmetry

_MOVES_PER_PRODUCT = 100  # multiplying a product out takes about as long as so many moves


def order_count(symmetry: Symmetry) -> int:
    """The number of orders of the slots over which the noise is averaged."""
    return prod(map(factorial, Counter(symmetry).values()))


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
    total = float(_MOVES_PER_PRODUCT * products)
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
