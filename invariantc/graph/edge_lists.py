"""From edges between named vertices to a label in every slot."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from invariantc.errors import GraphError, whole_number
from invariantc.graph.notation import WORD, fresh_labels

Pairs = Iterable[tuple[Hashable, Hashable]]
EdgesByColor = Sequence[Pairs] | Mapping[Any, Pairs]


class _Slots:
    """The slots of named vertices, filled one end at a time."""

    def __init__(self, vertices: Iterable[Hashable] = ()) -> None:
        self.labels: dict[Hashable, dict[int, str]] = {vertex: {} for vertex in vertices}

    def fill(self, vertex: Hashable, slot: int, label: str) -> None:
        slots = self.labels.setdefault(vertex, {})
        if slot in slots:
            raise GraphError(
                f"vertex {vertex!r} has two edge ends of colour {slot}, but only one such slot. "
                "A loop joins two different colours, such as (1, 2)."
            )
        slots[slot] = label

    def vertices(self) -> list[list[str]]:
        order = 1 + max((slot for slots in self.labels.values() for slot in slots), default=0)
        if order < 2:
            raise GraphError("a graph needs edges of two colours or more.")
        for vertex, slots in self.labels.items():
            if len(slots) < order:
                slot = next(slot for slot in range(order) if slot not in slots)
                raise GraphError(
                    f"vertex {vertex!r} has no edge of colour {slot}. "
                    f"Every vertex needs one of each colour from 0 to {order - 1}."
                )
        return [[slots[slot] for slot in range(order)] for slots in self.labels.values()]


def _slots(color: object) -> tuple[int, int]:
    ends = color if isinstance(color, tuple | list) and len(color) == 2 else (color, color)
    first, second = (whole_number(end, "a colour", 0, GraphError) for end in ends)
    return first, second


def from_colors(edges: EdgesByColor) -> list[list[str]]:
    """The labels of each vertex, from pairs of vertices listed by colour."""
    slots, fresh = _Slots(), fresh_labels()
    try:
        by_color = edges.items() if isinstance(edges, Mapping) else enumerate(edges)
        for color, pairs in by_color:
            for pair in pairs:
                if len(pair) != 2:
                    raise GraphError(f"the edge {pair!r} of colour {color} is not a pair.")
                label = next(fresh)
                for vertex, slot in zip(pair, _slots(color)):
                    slots.fill(vertex, slot, label)
    except TypeError as error:
        raise GraphError(
            "give a list of pairs of vertices for each colour, "
            f"as in [[(0, 1)], [(0, 1)], [(0, 1)]] ({error})."
        ) from error
    return slots.vertices()


def from_permutations(permutations: Iterable[Iterable[int]]) -> list[list[str]]:
    """The labels of each vertex, and then those of each conjugate."""
    try:
        images = [[whole_number(k, "a vertex", 0, GraphError) for k in p] for p in permutations]
    except TypeError:
        raise GraphError(
            f"give a permutation for each colour, as in [(1, 0), (0, 1)]; got {permutations!r}."
        ) from None
    if len(images) < 2 or not images[0]:
        raise GraphError("a graph needs a vertex, and permutations for two colours or more.")
    count, fresh = len(images[0]), fresh_labels()
    for color, image in enumerate(images):
        if sorted(image) != list(range(count)):
            raise GraphError(f"colour {color} has {image}, not a permutation of 0 to {count - 1}.")
    plain = [[next(fresh) for _ in images] for _ in range(count)]
    return plain + [[plain[p.index(k)][c] for c, p in enumerate(images)] for k in range(count)]


def from_networkx(network: Any) -> tuple[list[list[str]], list[str]]:
    """The labels of each node, and the open legs."""
    import networkx

    if not isinstance(network, networkx.Graph):
        raise GraphError(f"expected a networkx graph, not {type(network).__name__}.")
    legs = list(network.graph.get("legs", ()))
    indices = {node: list(data.get("indices", ())) for node, data in network.nodes(data=True)}
    slots = _Slots(network.nodes)
    for node, labels in indices.items():
        for slot, label in enumerate(labels):
            if label in legs:
                slots.fill(node, slot, label)

    edges = list(network.edges(data=True))
    taken = set(legs)
    fresh = fresh_labels(taken)
    for source, target, data in edges:
        color, label = data.get("color", data.get("colour")), data.get("label")
        if color is None:
            raise GraphError(f"the edge ({source!r}, {target!r}) has no 'color' attribute.")
        first, second = _slots(color)
        if first != second and source != target and not network.is_directed():
            if label not in indices[source]:
                raise GraphError(
                    f"the edge ({source!r}, {target!r}) mixes colours {first} and {second}, and an "
                    "undirected graph does not say which end has which. Use a MultiDiGraph."
                )
            if indices[source].index(label) != first:
                first, second = second, first
        if not isinstance(label, str) or not WORD.fullmatch(label) or label in taken:
            label = next(fresh)
        taken.add(label)
        slots.fill(source, first, label)
        slots.fill(target, second, label)
    return slots.vertices(), legs
