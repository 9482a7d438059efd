"""Which graphs are to be listed or counted."""

from dataclasses import dataclass
from typing import Literal

from invariantc.errors import GraphError, whole_number

KINDS = ("colored", "mixed", "symmetric", "unitary")

Restriction = Literal["none", "loopless", "bipartite", "melonic"]
"""Each implies those before it, so any combination of options comes down to one."""

Partners = tuple[int, ...]
"""A closed graph: for each half-edge ``vertex * order + slot``, the one that it is joined to."""


@dataclass(frozen=True)
class Family:
    """Graphs of any degree, and what makes two of them the same.

    Unitary graphs are bipartite colored ones whose sides are told apart.
    """

    order: int
    kind: str
    restriction: Restriction
    permute_colors: bool
    is_unitary: bool = False

    @property
    def is_bipartite(self) -> bool:
        return self.restriction in ("bipartite", "melonic")

    def has_parity_for(self, degree: int) -> bool:
        """Whether the half-edges of so many vertices can be paired off at all."""
        if self.kind == "colored" or self.is_bipartite:
            return degree % 2 == 0
        return degree * self.order % 2 == 0


def check_kind(kind: str) -> None:
    """Refuse an unknown kind of graph."""
    if kind not in KINDS:
        raise GraphError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}.")


def family_of(
    order: int, kind: str, *, permute_colors: bool, bipartite: bool, melonic: bool, loops: bool
) -> Family:
    """Check a user's options, and drop those that change nothing."""
    order = whole_number(order, "order", 2, GraphError)
    check_kind(kind)
    switches = {
        "permute_colors": permute_colors,
        "bipartite": bipartite,
        "melonic": melonic,
        "loops": loops,
    }
    for name, value in switches.items():
        if value not in (True, False):
            raise GraphError(f"{name} must be True or False; got {value!r}.")
    restriction: Restriction = "none"
    if melonic and order > 2:
        restriction = "melonic"
    elif melonic or bipartite or kind == "unitary":  # at order 2, melonic means even cycles
        restriction = "bipartite"
    elif not loops and kind != "colored":
        restriction = "loopless"
    if kind == "unitary":
        return Family(order, "colored", restriction, bool(permute_colors), is_unitary=True)
    return Family(order, kind, restriction, bool(permute_colors) and kind != "symmetric")
