"""What makes a product a graph, with errors that point at the place."""

from invariantc.graph.notation import Parsed, Token, error_at


def validate(parsed: Parsed) -> None:
    """Raise unless all vertices have one order, from 2, and each index has two ends."""
    text, order = parsed.text, len(parsed.vertices[0])
    places: dict[str, list[tuple[Token, str]]] = {}
    for vertex, tokens in enumerate(parsed.vertices):
        if len(tokens) != order:
            raise error_at(
                f"vertex {vertex} has order {len(tokens)}, but vertex 0 has order {order}. "
                "All vertices are copies of one tensor.",
                text,
                tokens,
            )
        for slot, token in enumerate(tokens):
            places.setdefault(token.label, []).append((token, f"slot {slot} of vertex {vertex}"))
    if order < 2:
        raise error_at(
            "vertex 0 has order 1; graphs need order 2 or more.", text, parsed.vertices[0]
        )

    for position, token in enumerate(parsed.legs):
        if token.label not in places:
            raise error_at(f"the open leg {token.label!r} is on no vertex.", text, [token])
        places[token.label].append((token, f"open leg {position}"))

    # An index used too often is reported first: a mistyped letter also leaves another one alone.
    for label, uses in sorted(places.items(), key=lambda item: -len(item[1])):
        marked = [token for token, _ in uses]
        if len(uses) > 2:
            raise error_at(
                f"index {label!r} is used {len(uses)} times "
                f"({', '.join(place for _, place in uses[:4])}). An edge has two ends; "
                "contract() takes indices that are shared more widely.",
                text,
                marked,
            )
        if len(uses) == 1:
            raise error_at(
                f"index {label!r} is used only once ({uses[0][1]}). "
                "Use it twice, or list it as an open leg.",
                text,
                marked,
            )
