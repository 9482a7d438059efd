"""How many graphs there are, by Burnside's lemma."""

from collections import Counter, defaultdict
from functools import cache
from math import comb, factorial, perm, prod

from invariantc.errors import GraphError, LimitError, whole_number

KINDS = ("colored", "mixed", "symmetric")
MAX_DEGREE = 30
MAX_ORDER = 12
MAX_SYMMETRIC_SLOTS = 48

_Cycles = tuple[int, ...]


def count_graphs(order: int, degree: int, kind: str = "colored", connected: bool = True) -> int:
    """The number of graphs that :func:`enumerate_graphs` lists, found without listing them.

    Examples
    --------
    >>> count_graphs(3, 14)
    29359
    """
    order = whole_number(order, "order", 2, GraphError)
    degree = whole_number(degree, "degree", 1, GraphError)
    if kind not in KINDS:
        raise GraphError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}.")
    if degree > MAX_DEGREE or order > MAX_ORDER:
        raise LimitError(
            f"order {order} and degree {degree} are past the limits "
            f"of {MAX_ORDER} and {MAX_DEGREE}."
        )
    if kind == "symmetric" and order * degree > MAX_SYMMETRIC_SLOTS:
        raise LimitError(
            f"order times degree is {order * degree}, past the limit of {MAX_SYMMETRIC_SLOTS} "
            "for symmetric graphs."
        )
    return (_count_connected if connected else _count_all)(order, degree, kind)


@cache
def _count_all(order: int, degree: int, kind: str) -> int:
    """The average, over relabellings, of the number of ways to join the slots that each keeps."""
    if kind == "colored":
        types, power = _cycle_types(degree, 1, False), order
    else:
        types, power = _cycle_types(degree, order, kind == "symmetric"), 1
    fixed = sum(count * _fixed_matchings(cycles) ** power for cycles, count in types.items())
    return int(fixed // sum(types.values()))


@cache
def _count_connected(order: int, degree: int, kind: str) -> int:
    """Invert the Euler transform: any graph is a multiset of connected ones."""

    def weighted(size: int, below: int) -> int:
        divisors = (part for part in range(1, below) if size % part == 0)
        return sum(part * _count_connected(order, part, kind) for part in divisors)

    smaller = sum(
        weighted(size, size + 1) * _count_all(order, degree - size, kind)
        for size in range(1, degree)
    )
    return _count_all(order, degree, kind) - (smaller + weighted(degree, degree)) // degree


@cache
def _cycle_types(degree: int, order: int, permute_slots: bool) -> dict[_Cycles, int]:
    """Count the relabellings, of the vertices and perhaps of each one's slots, by their cycles."""
    if degree == 0:
        return {(): 1}
    vertex = _cycle_types(order, 1, False) if permute_slots else {(1,) * order: 1}
    per_vertex = factorial(order) if permute_slots else 1
    types: dict[_Cycles, int] = defaultdict(int)
    for length in range(1, degree + 1):  # of the cycle of vertices that vertex 0 is on
        ways = perm(degree - 1, length - 1) * per_vertex ** (length - 1)
        for inner, inner_count in vertex.items():
            stretched = tuple(length * cycle for cycle in inner)
            for rest, count in _cycle_types(degree - length, order, permute_slots).items():
                types[tuple(sorted(stretched + rest))] += ways * inner_count * count
    return types


def _fixed_matchings(cycles: _Cycles) -> int:
    """Cycles of equal length pair up, each in as many ways; an even one may pair with itself."""
    return prod(
        sum(
            comb(count, 2 * pairs) * prod(range(1, 2 * pairs, 2)) * length**pairs
            for pairs in range(count // 2 + 1)
            if length % 2 == 0 or 2 * pairs == count
        )
        for length, count in Counter(cycles).items()
    )
