"""The encoding of a product of copies of the tensor as a state of the Wick recursion.

A state has a byte for each half-edge ``vertex * order + slot``. It names the next half-edge with
the same index, so that an edge is a ring of two, or it is ``CAP``: the spike's unit vector.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

CAP = 255  # the largest byte
MAX_HALF_EDGES = 255  # each is named by a byte below CAP
MAX_VERTICES = 60  # a set of vertices is the bits of one int64
MAX_ORDER = 60  # and so is a set of slots

Counts = dict[tuple[int, ...], int]
"""An expectation: the coefficient of each product of powers of some variables."""


def state_of(
    vertices: Sequence[Sequence[str]], capped: Collection[str] = (), conjugated: Sequence[bool] = ()
) -> bytes:
    """Labelled vertices as a state. A label in ``capped`` ends in the unit vector.

    With ``conjugated``, each vertex has one more slot: a cap if it is, or else a ring of one.
    """
    if conjugated:
        vertices = [[*labels, f"#{vertex}"] for vertex, labels in enumerate(vertices)]
        capped = {*capped, *(f"#{vertex}" for vertex, star in enumerate(conjugated) if star)}
    ends = defaultdict(list)
    for half, label in enumerate(label for labels in vertices for label in labels):
        ends[label].append(half)
    ring = bytearray(sum(map(len, vertices)))
    for label, halves in ends.items():
        for half, following in zip(halves, [*halves[1:], halves[0]]):
            ring[half] = CAP if label in capped else following
    return bytes(ring)
