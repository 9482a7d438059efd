"""How many graphs there are, without listing them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import lgamma, log

from invariantc.errors import GraphError, LimitError, whole_number
from invariantc.graph.enumeration.burnside import fixed_classes
from invariantc.graph.enumeration.family import Family, family_of
from invariantc.graph.enumeration.polya import fixed_melonic_classes
from invariantc.graph.enumeration.twists import Twist, cycle_types

MAX_DEGREE = 30  # the terms of Burnside's sum grow with the partitions of the degree
MAX_COUNTED_ORDER = 12  # and with those of the order, when colours or slots are permuted

# Order times degree, from order 4, where Burnside's sum has many variables and grows long.
MAX_SYMMETRIC_SLOTS = {"none": 56, "loopless": 56, "bipartite": 96}
MAX_PERMUTED_MIXED_SLOTS = {"loopless": 120}

_Counts = Mapping[Twist, list[int]]
"""For each twist, the number of classes that it fixes, by degree."""


def count_graphs(
    order: int,
    degree: int,
    kind: str = "colored",
    connected: bool = True,
    *,
    permute_colors: bool = False,
    bipartite: bool = False,
    melonic: bool = False,
    loops: bool = True,
) -> int:
    """The number of graphs that :func:`enumerate_graphs` lists, found without listing them.

    Examples
    --------
    >>> count_graphs(3, 14)
    29359
    >>> count_graphs(3, 14, bipartite=True, permute_colors=True)
    533
    """
    family = family_of(
        order,
        kind,
        permute_colors=permute_colors,
        bipartite=bipartite,
        melonic=melonic,
        loops=loops,
    )
    return count(family, whole_number(degree, "degree", 1, GraphError), connected)


def count(family: Family, degree: int, connected: bool) -> int:
    """The number of classes: the mean, over colour permutations, of those that each fixes."""
    _check_limits(family, degree)
    if not family.has_parity_for(degree):
        return 0
    counts, weights = _connected(family, degree), _recolorings(family)
    fixed = sum(
        weight * (counts[twist][degree] if connected else _unions(counts, twist, degree))
        for twist, weight in weights.items()
    )
    return fixed // sum(weights.values())


def _recolorings(family: Family) -> dict[Twist, int]:
    types = cycle_types(family.order) if family.permute_colors else {(1,) * family.order: 1}
    return {Twist(colors): weight for colors, weight in types.items()}


@lru_cache(maxsize=256)
def _connected(family: Family, degree: int) -> _Counts:
    twists = list(_recolorings(family))
    can_swap = family.is_bipartite and not family.is_unitary
    swapping = [Twist(twist.colors, True) for twist in twists if can_swap]
    counts: _Counts
    if family.restriction == "melonic":
        counts = {t: fixed_melonic_classes(family.kind, t, degree) for t in twists + swapping}
    else:
        counts = _components({t: fixed_classes(family, t, degree) for t in twists + swapping})
    if not can_swap:
        return counts
    # A connected bipartite graph has its sides in just two ways, which the swap exchanges.
    return {
        twist: [(kept + swapped) // 2 for kept, swapped in zip(counts[twist], counts[swap])]
        for twist, swap in zip(twists, swapping)
    }


def _repeated(connected: _Counts, twist: Twist, size: int, least: int = 1) -> int:
    """Cycles of equal components that a twist moves round, with one of their vertices marked.

    These are the coefficients of x F'/F, where F_t(x) = exp(sum over m of f_{t^m}(x^m) / m)
    counts all classes that t keeps, and f_t the connected ones.
    """
    return sum(
        size // copies * connected[twist.power(copies)][size // copies]
        for copies in range(least, size + 1)
        if size % copies == 0
    )


def _unions(connected: _Counts, twist: Twist, degree: int) -> int:
    """The number of all classes from that of the connected ones: the Euler transform."""
    marked = [_repeated(connected, twist, size) for size in range(1, degree + 1)]
    totals = [1]
    for size in range(1, degree + 1):
        totals.append(sum(part * rest for part, rest in zip(marked, reversed(totals))) // size)
    return totals[degree]


def _components(totals: _Counts) -> _Counts:
    """The number of connected classes from that of all: the inverse Euler transform."""
    connected = {twist: [0] for twist in totals}
    marked = {twist: [0] for twist in totals}
    for size in range(1, len(next(iter(totals.values())))):
        for twist, total in totals.items():
            smaller = sum(marked[twist][part] * total[size - part] for part in range(1, size))
            marked[twist].append(size * total[size] - smaller)
            single = marked[twist][size] - _repeated(connected, twist, size, least=2)
            connected[twist].append(single // size)
    return connected


def _check_limits(family: Family, degree: int) -> None:
    order = family.order
    if degree > MAX_DEGREE or order > MAX_COUNTED_ORDER:
        limits = f"{MAX_COUNTED_ORDER} and {MAX_DEGREE}"
        reason = f"order {order} and degree {degree} are past the limits of {limits}"
    elif order * degree > (most := _most_slots(family)):
        reason = (
            f"order times degree is {order * degree}, past the limit of {most} "
            f"for {family.kind} graphs with these options"
        )
    else:
        return
    raise LimitError(f"{reason}.{_rough_size(family, degree)}")


def _most_slots(family: Family) -> int:
    limits = {}
    if family.order > 3 and family.kind == "symmetric":
        limits = MAX_SYMMETRIC_SLOTS
    elif family.kind == "mixed" and family.permute_colors:
        limits = MAX_PERMUTED_MIXED_SLOTS
    return limits.get(family.restriction, MAX_COUNTED_ORDER * MAX_DEGREE)


def _rough_size(family: Family, degree: int) -> str:
    """A sentence on the number of graphs, if there are many. It errs on the low side."""
    if not family.has_parity_for(degree):
        return ""
    try:
        digits = int(_log_classes(family, degree) / log(10))
    except OverflowError:
        return " The number of such graphs is too large to estimate."
    return f" There are roughly 10^{digits} such graphs, or more." if digits >= 6 else ""


def _log_classes(family: Family, degree: int) -> float:
    """Labelled graphs over relabellings, as if no graph had an automorphism."""
    order, half, slot_orders = family.order, degree / 2, lgamma(family.order + 1)
    if family.permute_colors:
        return _log_classes(replace(family, permute_colors=False), degree) - slot_orders
    if family.restriction == "melonic":
        if family.kind == "symmetric":  # most of these have automorphisms, so extrapolate
            known = replace(family, order=min(order, MAX_COUNTED_ORDER))
            before, last = (log(count(known, size, True)) for size in (MAX_DEGREE - 2, MAX_DEGREE))
            return last + (last - before) * (degree - MAX_DEGREE) / 2
        rooted = lgamma(order * half + 1) - lgamma(half + 1) - lgamma((order - 1) * half + 2)
        mixing = half * slot_orders + (half - 1) * log(order) if family.kind == "mixed" else 0
        return rooted - log(degree) + mixing
    groups, ends = (order, degree) if family.kind == "colored" else (1, order * degree)
    if family.is_bipartite:
        classes = groups * lgamma(ends / 2 + 1) - 2 * lgamma(half + 1) - log(2)
    else:
        matchings = lgamma(ends + 1) - lgamma(ends / 2 + 1) - ends / 2 * log(2)
        classes = groups * matchings - lgamma(degree + 1)
    if family.restriction == "loopless":
        classes -= (order - 1) / 2  # the mean number of loops
    return classes - (degree * slot_orders if family.kind == "symmetric" else 0)
