"""Listing one graph of each class, without remembering those that were listed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain

from invariantc.errors import GraphError, LimitError, whole_number
from invariantc.graph.enumeration.counting import count
from invariantc.graph.enumeration.family import Family, Partners, family_of
from invariantc.graph.enumeration.melonic import melonic_graphs
from invariantc.graph.enumeration.recoloring import is_least_recoloring, sides_of, with_either_side
from invariantc.graph.enumeration.slotted import slotted_graphs
from invariantc.graph.enumeration.unslotted import multigraphs
from invariantc.graph.graph import Graph, from_partners

# Each is built in Python, so more would take from many minutes to days.
MAX_LISTED_GRAPHS = 10_000_000
MAX_PERMUTED_MIXED_ORDER = 8  # a graph may be compared with order! recolourings: 40,320 at 8


def enumerate_graphs(
    order: int,
    degree: int,
    kind: str = "colored",
    connected: bool = True,
    *,
    permute_colors: bool = False,
    bipartite: bool = False,
    melonic: bool = False,
    loops: bool = True,
) -> Iterator[Graph]:
    """List one closed graph of each class, always in the same order.

    Parameters
    ----------
    order, degree
        The number of slots of a vertex, and the number of vertices.
    kind
        ``"colored"``: edges join equal colours. ``"mixed"``: they join any two slots.
        ``"symmetric"``: any two slots, and slots are not told apart. ``"unitary"``: they join
        equal colours of the tensor and its conjugate.
    connected
        ``False`` includes the disconnected graphs, after the connected ones.
    permute_colors
        Whether graphs are the same if one permutation of the colours, at all vertices, turns one
        into the other. It changes nothing for the symmetric kind.
    bipartite, melonic
        ``True`` keeps only such graphs; see :attr:`Graph.is_melonic`.
    loops
        ``False`` drops the graphs in which an edge joins a vertex to itself.

    Examples
    --------
    >>> [g.einsum for g in enumerate_graphs(3, 2, kind="symmetric")]
    ['aab,bcc', 'abc,abc']
    >>> [g.einsum for g in enumerate_graphs(3, 4, permute_colors=True)]
    ['abc,abd,efc,efd', 'abc,ade,fbe,fdc']
    """
    family = family_of(
        order,
        kind,
        permute_colors=permute_colors,
        bipartite=bipartite,
        melonic=melonic,
        loops=loops,
    )
    degree = whole_number(degree, "degree", 1, GraphError)
    if not (total := count(family, degree, connected)):
        return iter(())
    _check_work(family, degree, connected, total)
    graphs = chain(_connected(family, degree), () if connected else _disconnected(family, degree))
    return (
        from_partners(each, order, sides_of(each, order) if family.is_unitary else ())
        for each in graphs
    )


def _check_work(family: Family, degree: int, connected: bool, total: int) -> None:
    if total > MAX_LISTED_GRAPHS:
        raise LimitError(
            f"there are {total:,} such graphs, "
            f"past the limit of {MAX_LISTED_GRAPHS:,} for listing them."
        )
    if not family.permute_colors:
        return
    if family.kind == "mixed" and family.order > MAX_PERMUTED_MIXED_ORDER and degree > 1:
        raise LimitError(
            f"there are {total:,} such graphs, but order {family.order} is past the limit of "
            f"{MAX_PERMUTED_MIXED_ORDER} for listing mixed graphs up to permutation of colours."
        )
    # Melonic, unitary and disconnected graphs are picked from among all their recolourings.
    plain = replace(family, permute_colors=False)
    built = count(plain, degree, connected)
    if family.restriction != "melonic" and not family.is_unitary:
        built += count(family, degree, True) - count(plain, degree, True)
    if built > MAX_LISTED_GRAPHS:
        raise LimitError(
            f"there are {total:,} such graphs, but they are picked from {built:,}, "
            f"past the limit of {MAX_LISTED_GRAPHS:,} for listing."
        )


def _connected(family: Family, degree: int) -> Iterator[Partners]:
    if not family.has_parity_for(degree):
        return
    graphs: Iterable[Partners]
    if family.is_unitary:
        unsided = _connected(replace(family, permute_colors=False, is_unitary=False), degree)
        graphs = (each for partners in unsided for each in with_either_side(partners, family.order))
    elif family.restriction == "melonic":
        graphs = melonic_graphs(family, degree)
    else:
        yield from (multigraphs if family.kind == "symmetric" else slotted_graphs)(family, degree)
        return
    for partners in graphs:
        if not family.permute_colors or is_least_recoloring([partners], family):
            yield partners


def _disconnected(family: Family, degree: int) -> Iterator[Partners]:
    for parts in _unions(replace(family, permute_colors=False), degree):
        if not family.permute_colors or is_least_recoloring(parts, family):
            partners: list[int] = []
            for part in parts:
                partners += [len(partners) + partner for partner in part]
            yield tuple(partners)


def _unions(family: Family, degree: int) -> Iterator[tuple[Partners, ...]]:
    """Multisets of two or more connected graphs, largest first."""

    @cache
    def stored(size: int) -> list[Partners]:
        return list(_connected(family, size))

    def unions(left: int, largest: int, start: int) -> Iterator[tuple[Partners, ...]]:
        if not left:
            yield ()
        for size in range(min(left, largest), 0, -1):
            if size < left and not count(family, left - size, connected=False):
                continue
            first = start if size == largest else 0
            # A component of more than half the vertices comes only once, so it can be streamed.
            parts: Iterable[Partners] = (
                _connected(family, size) if 2 * size > degree else stored(size)[first:]
            )
            for position, part in enumerate(parts, first):
                for rest in unions(left - size, size, position):
                    yield (part, *rest)

    return unions(degree, degree - 1, 0)
