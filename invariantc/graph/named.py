"""Graphs that have names."""

from itertools import islice

from invariantc.errors import GraphError, whole_number
from invariantc.graph.graph import Graph
from invariantc.graph.notation import format_einsum, fresh_labels


def melon(order: int = 3) -> Graph:
    """Two vertices joined in every slot: the sum of the squared entries.

    Examples
    --------
    >>> melon(4)
    Graph.parse('abcd,abcd')
    """
    labels = list(islice(fresh_labels(), whole_number(order, "order", 2, GraphError)))
    return Graph.parse(format_einsum([labels, labels]))


def tadpole(order: int = 3) -> Graph:
    """Two vertices joined by one edge (odd order) or two (even order), the other slots in loops.

    Examples
    --------
    >>> tadpole(), tadpole(4)
    (Graph.parse('abb,acc'), Graph.parse('abcc,abdd'))
    """
    order = whole_number(order, "order", 2, GraphError)
    fresh = fresh_labels()
    shared = list(islice(fresh, 2 - order % 2))

    def vertex() -> list[str]:
        return shared + [label for label in islice(fresh, (order - 1) // 2) for _ in range(2)]

    return Graph.parse(format_einsum([vertex(), vertex()]))


def pillow(color: int = 0, order: int = 3) -> Graph:
    """Two melons that exchange their edges of one colour: the squared norm of its Gram matrix.

    Examples
    --------
    >>> pillow(2) == Graph.parse("abc,abd,efc,efd")
    True
    """
    order = whole_number(order, "order", 2, GraphError)
    if whole_number(color, "color", 0, GraphError) >= order:
        raise GraphError(f"color must be below the order, {order}; got {color}.")
    across, within = [(0, 2), (1, 3)], [(0, 1), (2, 3)]
    return Graph.from_edges(
        [across if slot == color else within for slot in range(order)]
    ).canonical()


def tetrahedron() -> Graph:
    """Four vertices of order 3, each joined to every other.

    Examples
    --------
    >>> tetrahedron()
    Graph.parse('abc,ade,fbe,fdc')
    """
    return Graph.parse("abc,ade,fbe,fdc")


def k33() -> Graph:
    """The complete bipartite graph K₃,₃, whose colours are the three rotations. It has genus 1.

    Examples
    --------
    >>> k33()
    Graph.parse('abc,ade,fbg,hic,hdg,fie')
    """
    return Graph.parse("abc,ade,fbg,hic,hdg,fie")


def prism() -> Graph:
    """Two triangles joined by three edges.

    Examples
    --------
    >>> prism()
    Graph.parse('abc,ade,fbg,hdc,fie,hig')
    """
    return Graph.parse("abc,ade,fbg,hdc,fie,hig")


def cube() -> Graph:
    """The eight corners of a cube, with a colour for each direction.

    Examples
    --------
    >>> cube().faces
    {(0, 1): 2, (0, 2): 2, (1, 2): 2}
    """
    return Graph.from_edges(
        [[(corner, corner | bit) for corner in range(8) if not corner & bit] for bit in (1, 2, 4)]
    ).canonical()
